//! A type with less range than f32, to and from f32, where the CPU has no instruction for it.
//!
//! An f32 addition does what would take a shift by another count in each lane. No operand or sum
//! that matters is subnormal as an f32, so flushing changes nothing.

use super::words::{SIGN, Words};
use crate::arch::Lanes;
use crate::types::dtype::Dtype;
use crate::types::layout::BitLayout;

const SINGLE: BitLayout = Dtype::F32.layout();
const EXPONENT_ONE: u32 = SINGLE.min_normal() as u32;
pub(super) const INFINITE: u32 = SINGLE.infinity() as u32;

/// Where a narrow type's values lie among those of f32.
#[derive(Clone, Copy)]
pub(super) struct Embedding {
    /// Fraction bits that an f32 has and the type lacks.
    pub(super) dropped: u32,
    rebias: u32,
    /// From a value's power of two to the one that rounds it.
    lift: u32,
}

pub(super) struct Embedded<L: Lanes> {
    /// The narrow type's bits in the low half of the word, under anything.
    pub(super) bits: Words<L>,
    /// Positive if rounding made the magnitude greater, and negative if less.
    pub(super) gain: Words<L>,
}

impl Embedding {
    #[inline(always)]
    pub(super) const fn of(layout: BitLayout) -> Self {
        let dropped = SINGLE.fraction_bits - layout.fraction_bits;
        let rebias = (SINGLE.bias() - layout.bias()) as u32 * EXPONENT_ONE;
        let lift = dropped * EXPONENT_ONE;
        // Carried along in the power's fraction, it cancels the exponent of the smallest power.
        let offset = ((rebias + EXPONENT_ONE + lift) >> dropped).wrapping_neg() & 0xFFFF;
        Self { dropped, rebias, lift: lift + offset }
    }

    /// The f32 of a magnitude, read as a normal number.
    #[inline(always)]
    pub(super) const fn single(self, magnitude: u32) -> u32 {
        self.rebias + (magnitude << self.dropped)
    }

    /// The value nearest to each magnitude, after clamping it to the f32 `limit`.
    ///
    /// Adding the power of two whose last bit weighs as much as the result's rounds the value, and
    /// leaves its significand at the bottom. Subnormal results share the smallest such power. To f16:
    ///
    /// ```text
    /// x           0 eeeeeeee ffffffffff ddddddddddddd
    /// power       0 EEEEEEEE 0000000000 0000000000000   E = max(e, 113) + 13
    /// x + power   0 EEEEEEEE 0000000000 001ffffffffff   rounded to nearest even
    /// ```
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn round<L: Lanes>(self, singles: Words<L>, limit: u32) -> Embedded<L> {
        let magnitude = (singles & !SIGN).min(limit);
        let power = (magnitude & INFINITE).max(self.rebias + EXPONENT_ONE) + self.lift;
        let sum = magnitude.add_floats(power);
        Embedded {
            bits: sum + (power >> (self.dropped % 32)),
            gain: sum.add_floats(power | SIGN) - magnitude,
        }
    }

    /// The f32 of each finite magnitude, which is given shifted left by `dropped`.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn widen<L: Lanes>(self, aligned: Words<L>) -> Words<L> {
        // Read as normal, a subnormal `0.f` is `1.f / 2`. Twice that, less 1, is its value, and is the
        // smaller of the two only then.
        let normal = aligned + self.rebias;
        normal.min((normal + EXPONENT_ONE).add_floats(SIGN | (self.rebias + EXPONENT_ONE)))
    }
}
