//! From f32 to samples of 8 or 16 bits, as one scaled block.

use super::blocks::encode::quotient;
use super::driver::Batch;
use super::driver::blocks::{Course, Pass, walk};
use super::driver::slices::load;
use crate::arch::Simd;

/// What `(x − offset) ÷ scale` is rounded to. The scale is ordinary.
#[derive(Clone, Copy)]
pub(crate) struct Sampling {
    pub(crate) scale: f32,
    pub(crate) offset: f32,
    pub(crate) is_unsigned: bool,
    pub(crate) is_big_endian: bool,
}

struct ToSamples<L: Simd, const BITS: usize> {
    lanes: L,
    sampling: Sampling,
    least: L::Vector,
}

impl<L: Simd, const BITS: usize> Pass<L> for ToSamples<L, BITS> {
    const BITS: [usize; 2] = [32, BITS];
    const TAKES_SHORT_BLOCKS: bool = false;
    type Entry = ();
    type Prepared = ();

    #[inline(always)]
    fn prepare<const N: usize>(&self, _: [&[()]; 2]) {}

    #[cfg_attr(not(unoptimised), inline(always))]
    fn begin<const N: usize>(&mut self, (): &(), src: &[u8]) -> Batch<L> {
        let (lanes, Sampling { scale, offset, .. }, mut quotients) =
            (self.lanes, self.sampling, [self.least; 4]);
        let divisor = [lanes.splat(scale.to_bits()), lanes.splat((1.0 / scale).to_bits())];
        unrolled!(i < 4 => {
            let moved = lanes.add_floats(load(lanes, src, i * size_of::<L::Vector>()), lanes.splat((-offset).to_bits()));
            quotients[i] = quotient(lanes, i, moved, divisor);
        });
        quotients
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn finish<const N: usize>(&mut self, mut words: Batch<L>) -> Batch<L> {
        let (lanes, Sampling { is_unsigned, is_big_endian, .. }) = (self.lanes, self.sampling);
        unrolled!(i < 4 => words[i] = lanes.float_to_int(words[i]));
        let [a, b, c, d] = words;
        if const { BITS == 8 } {
            let halves = [lanes.pack_words([a, b]), lanes.pack_words([c, d])];
            self.least = lanes.min_halves(self.least, lanes.min_halves(halves[0], halves[1]));
            let bytes = if is_unsigned {
                lanes.pack_unsigned(halves, 8)
            } else {
                lanes.pack_halves(halves)
            };
            return [lanes.after_packing(bytes, 4); 4];
        }
        self.least = lanes.min(self.least, lanes.min(lanes.min(a, b), lanes.min(c, d)));
        let [front, back] = match is_unsigned {
            true => [lanes.pack_unsigned([a, b], 16), lanes.pack_unsigned([c, d], 16)],
            false => [lanes.pack_words([a, b]), lanes.pack_words([c, d])],
        };
        (words[0], words[1]) = (lanes.after_packing(front, 2), lanes.after_packing(back, 2));
        if is_big_endian {
            unrolled!(i < 2 => words[i] = lanes.shuffle(words[i], lanes.reversal(2)));
        }
        words
    }
}

/// Returns false if the row is less than a step, or a quotient is a NaN or far out of range. For a
/// backend that `MARKS_INVALID_INTEGERS`.
#[inline(always)]
pub(crate) fn encode<L: Simd, const BITS: usize>(
    lanes: L,
    sampling: Sampling,
    course: Course<'_>,
) -> bool {
    let mut pass = ToSamples::<L, BITS> { lanes, sampling, least: lanes.splat(0) };
    let done = walk(lanes, &mut pass, [&[()]; 2], course);
    // Of 8-bit samples the least was taken in 16 bits, so the low halves move up too.
    let least =
        if BITS == 8 { lanes.min(pass.least, lanes.shl(pass.least, 16)) } else { pass.least };
    done > 0 && !lanes.any(lanes.gt(lanes.splat(0x8001_0000), least))
}
