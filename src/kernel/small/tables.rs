//! A small type to f16 or bf16, a vector of bytes at a time.
//!
//! A normal value moves left and gets another bias. Each of the eight least magnitudes, the
//! subnormal ones among them, needs a correction of its own, which a byte shuffle looks up:
//!
//! ```text
//! E4M3          s eeee fff
//! moved         0 0000eeee fff0000
//! + correction  s EEEEEEEE FFFFFFF   the table's entry for min(magnitude, 8), with the sign
//! ```

use super::EACH_BYTE;
use crate::arch::{Simd, Two};
use crate::kernel::words::Words;
use crate::types::encoding::Encoding;
use crate::types::layout::{BitLayout, Small};

/// The first magnitude that is normal in every small type, and in both targets.
const FIRST_NORMAL: usize = 8;

#[derive(Clone, Copy)]
pub(in crate::kernel) struct Corrections {
    /// The low and the high bytes of the corrections.
    corrections: [[u8; 16]; 2],
    pub(in crate::kernel) shift: u32,
    /// Added to a magnitude, it sets bit 7 if that is infinite or a NaN. In a type whose NaN has the
    /// place of −0, it sets that bit unless the magnitude is zero.
    probe: u32,
    /// Bit 7, in such a type.
    lone_nan: u32,
}

impl Corrections {
    /// `D` has 16 bits.
    #[inline(always)]
    pub(in crate::kernel) fn of<D: Encoding>(small: Small) -> Self {
        macro_rules! tables {
            ($($small:ident)*) => {
                match small {
                    $(Small::$small => const { Self::new(Small::$small.layout(), D::DTYPE.layout()) },)*
                }
            };
        }
        tables!(E4M3 E5M2 E4M3Fnuz E5M2Fnuz E2M1)
    }

    const fn new(source: BitLayout, target: BitLayout) -> Self {
        let shift = target.fraction_bits - source.fraction_bits;
        // The source's least value, in the units that give an f32 the target's bias.
        let power = 1 - source.bias() - source.fraction_bits as i32 + target.bias() - 127;
        let least = f64::from_bits(((1023 + power) as u64) << 52);
        let (mut corrections, mut index) = ([[0; 16]; 2], 0);
        while index <= FIRST_NORMAL {
            let doublings = (index >> source.fraction_bits).saturating_sub(1);
            let multiple = (index - (doublings << source.fraction_bits)) << doublings;
            let bits = ((least * multiple as f64) as f32).to_bits() >> (23 - target.fraction_bits);
            let correction = (bits as u16).wrapping_sub((index as u16) << shift);
            [corrections[0][index], corrections[1][index]] = correction.to_le_bytes();
            index += 1;
        }
        let (probe, lone_nan) = match source.has_negative_zero() {
            true => (0x7F - source.largest() as u32, 0),
            false => (0x7F, 0x80),
        };
        Self { corrections, shift, probe: probe * EACH_BYTE, lone_nan: lone_nan * EACH_BYTE }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn any_special<L: Simd>(&self, codes: Words<L>) -> bool {
        let lanes = codes.lanes;
        let probed = (codes & (0x7F * EACH_BYTE)) + self.probe;
        let suspects = Words::new(lanes, lanes.xor(probed.raw, lanes.splat(self.lone_nan)));
        lanes.any_negative_byte((suspects & (codes | !self.lone_nan)).raw)
    }

    /// Takes finite values, in the order that `before_interleaving` gives.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(in crate::kernel) fn widen<L: Simd>(&self, codes: Words<L>) -> Two<L> {
        let (lanes, magnitudes) = (codes.lanes, (codes & (0x7F * EACH_BYTE)).raw);
        let indices = lanes.min_bytes(magnitudes, lanes.splat(FIRST_NORMAL as u32 * EACH_BYTE));
        let low = lanes.shuffle(lanes.repeat(self.corrections[0]), indices);
        let high = lanes.shuffle(lanes.repeat(self.corrections[1]), indices);
        let signs = (codes & (0x80 * EACH_BYTE)).raw;
        self.corrected(codes, lanes.interleave_bytes(low, lanes.xor(high, signs)))
    }

    /// Moves each magnitude left, and adds its correction.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(in crate::kernel) fn corrected<L: Simd>(
        &self,
        codes: Words<L>,
        corrections: Two<L>,
    ) -> Two<L> {
        let lanes = codes.lanes;
        let halves = lanes.interleave_bytes((codes & (0x7F * EACH_BYTE)).raw, lanes.splat(0));
        [
            lanes.add_halves(lanes.shl(halves[0], self.shift), corrections[0]),
            lanes.add_halves(lanes.shl(halves[1], self.shift), corrections[1]),
        ]
    }
}
