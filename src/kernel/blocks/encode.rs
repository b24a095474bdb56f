//! From f32 or bf16 to codes in one pass: widen, divide, round, pack. The scales must be positive,
//! and they and the values must be ordinary.

use core::marker::PhantomData;

use crate::arch::{Simd, Two};
use crate::kernel::driver::Batch;
use crate::kernel::driver::blocks::{Course, Pass, spread, walk};
use crate::kernel::driver::slices::load;
use crate::kernel::small::batch::narrow_numbers;
use crate::kernel::small::{EACH_BYTE, Narrowing};
use crate::kernel::words::Words;
use crate::types::block_encoding::Integers;
use crate::types::encoding::Encoding;
use crate::types::tile::Factors;

const EACH_HALF: u32 = 0x0001_0001;

/// The only part of quantising that depends on the code.
pub(crate) trait Round: Copy {
    const BITS: usize;
    /// Whether it takes quotients that are dealt out as by `interleave_with_zeros`.
    const TAKES_DEALT: bool = true;

    /// The codes of a step, in order. `width` is 2 if the quotients are dealt out, and else 4.
    fn codes<L: Simd>(&self, lanes: L, quotients: Batch<L>, width: usize) -> L::Vector;
}

/// Integers of so many bits. No quotient may be beyond 32 bits.
#[derive(Clone, Copy)]
pub(crate) struct ToIntegers<const BITS: usize>(pub(crate) Integers);

impl<const BITS: usize> Round for ToIntegers<BITS> {
    const BITS: usize = BITS;

    #[cfg_attr(not(unoptimised), inline(always))]
    fn codes<L: Simd>(&self, lanes: L, [a, b, c, d]: Batch<L>, width: usize) -> L::Vector {
        let front = lanes.pack_words([lanes.float_to_int(a), lanes.float_to_int(b)]);
        let back = lanes.pack_words([lanes.float_to_int(c), lanes.float_to_int(d)]);
        if BITS == 8 {
            let middle = lanes.splat(u32::from_ne_bytes([self.0.middle; 4]));
            return lanes.after_packing(lanes.xor(lanes.pack_halves([front, back]), middle), width);
        }
        let least = lanes.splat(u32::from(-8i16 as u16) * EACH_HALF);
        let signed =
            lanes.pack_halves([lanes.max_halves(front, least), lanes.max_halves(back, least)]);
        let codes = lanes.min_bytes(
            lanes.add_bytes(signed, lanes.splat(8 * EACH_BYTE)),
            lanes.splat(15 * EACH_BYTE),
        );
        pack_nibbles(
            lanes,
            if width == 2 {
                codes
            } else {
                lanes.before_interleaving(lanes.after_packing(codes, 4), 2)
            },
        )
    }
}

impl Round for Narrowing {
    const BITS: usize = 8;

    #[cfg_attr(not(unoptimised), inline(always))]
    fn codes<L: Simd>(&self, lanes: L, quotients: Batch<L>, width: usize) -> L::Vector {
        lanes.after_packing(narrow_numbers(lanes, quotients, self), width)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ToFp4;

impl Round for ToFp4 {
    const BITS: usize = 4;
    const TAKES_DEALT: bool = false;

    #[cfg_attr(not(unoptimised), inline(always))]
    fn codes<L: Simd>(&self, lanes: L, [a, b, c, d]: Batch<L>, _: usize) -> L::Vector {
        let halves = [to_odd(lanes, [a, b]), to_odd(lanes, [c, d])];
        pack_nibbles(lanes, to_fp4(lanes, halves, [1f32.to_bits(); 2]))
    }
}

/// Divides the vector with this `index` in a step by a scale, given its reciprocal too.
#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) fn quotient<L: Simd>(
    lanes: L,
    index: usize,
    values: L::Vector,
    divisor: Two<L>,
) -> L::Vector {
    // The divider would stand idle, so it takes a share.
    if index == 0 {
        lanes.divide_floats(values, divisor[0])
    } else {
        lanes.divide_quickly(values, divisor)
    }
}

struct Divide<L, S, R> {
    lanes: L,
    round: R,
    source: PhantomData<S>,
}

impl<L: Simd, S: Encoding, R: Round> Divide<L, S, R> {
    /// Dealing bf16s out is the cheapest way to widen them, if each vector of them has one scale.
    const fn deals(blocks: usize) -> bool {
        S::BYTES == 2 && R::TAKES_DEALT && matches!(blocks, 1 | 2)
    }
}

impl<L: Simd, S: Encoding, R: Round> Pass<L> for Divide<L, S, R> {
    const BITS: [usize; 2] = [8 * S::BYTES, R::BITS];
    const TAKES_EACH: bool = R::BITS == 8;
    type Entry = u32;
    type Prepared = [Two<L>; 4];

    #[inline(always)]
    fn prepare<const N: usize>(&self, entries: [&[u32]; 2]) -> Self::Prepared {
        spread::<L, N>(self.lanes, entries)
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn begin<const N: usize>(&mut self, divisors: &Self::Prepared, src: &[u8]) -> Batch<L> {
        let lanes = self.lanes;
        let mut quotients = [lanes.splat(0); 4];
        unrolled!(index < 4 => {
            let loaded = load(lanes, src, index * S::BYTES / 4 * size_of::<L::Vector>());
            let values = match S::BYTES {
                _ if const { Self::deals(N) } => lanes.interleave_with_zeros(loaded)[index % 2],
                2 => lanes.spread_halves(loaded)[index % 2],
                _ => loaded,
            };
            quotients[index] = quotient(lanes, index, values, divisors[index]);
        });
        quotients
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn finish<const N: usize>(&mut self, quotients: Batch<L>) -> Batch<L> {
        [self.round.codes(self.lanes, quotients, if const { Self::deals(N) } { 2 } else { 4 }); 4]
    }
}

/// Returns what `walk` does.
#[inline(always)]
pub(crate) fn divide<L: Simd, S: Encoding, R: Round>(
    lanes: L,
    round: R,
    factors: Factors<'_>,
    course: Course<'_>,
) -> usize {
    let entries = [factors.scales, factors.partners];
    walk(lanes, &mut Divide { lanes, round, source: PhantomData::<S> }, entries, course)
}

/// Dividing a bf16 by a power of two only changes its exponent, so the thresholds move instead.
struct ShiftToFp4<L>(L);

impl<L: Simd> Pass<L> for ShiftToFp4<L> {
    const BITS: [usize; 2] = [16, 4];
    type Entry = u32;
    type Prepared = [u32; 2];

    #[inline(always)]
    fn prepare<const N: usize>(&self, [powers, _]: [&[u32]; 2]) -> [u32; 2] {
        [powers[0], powers[N / 2]]
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn begin<const N: usize>(&mut self, powers: &[u32; 2], src: &[u8]) -> Batch<L> {
        let lanes = self.0;
        let halves = [load(lanes, src, 0), load(lanes, src, size_of::<L::Vector>())];
        [to_fp4(lanes, halves, *powers); 4]
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn finish<const N: usize>(&mut self, [codes, ..]: Batch<L>) -> Batch<L> {
        [pack_nibbles(self.0, codes); 4]
    }
}

/// As `divide`, for MXFP4 and its like from bf16. The blocks must not be 16 wide.
#[inline(always)]
pub(crate) fn shift_to_fp4<L: Simd>(lanes: L, powers: &[u32], course: Course<'_>) -> usize {
    walk(lanes, &mut ShiftToFp4(lanes), [powers; 2], course)
}

/// The bf16 of each f32, made odd if it is not exact. That rounds to FP4 as the f32 does.
#[cfg_attr(not(unoptimised), inline(always))]
fn to_odd<L: Simd>(lanes: L, singles: Two<L>) -> L::Vector {
    let [high, low] = lanes.split_halves_briefly(singles);
    lanes.order_halves(lanes.or(high, lanes.nonzero_halves(low)))
}

/// The E2M1 of each bf16 ÷ its vector's power of two, in a byte each and before `after_packing`.
///
/// All thresholds lie at quarters of a binade, so a table gives the code for a magnitude's quarter,
/// counted from 0.25. A tie goes down in the first half of a binade and up in the second, so
/// magnitudes in the first half are made one less.
///
/// ```text
/// magnitude ..0.25  ..0.75  ..1.25  ..1.75  ..2.5  ..3.5  ..5    5..
/// quarter   0       1-6     7-9     10-11   12-13  14-15  16-17  18..
/// code      0       1       2       3       4      5      6      7
/// ```
#[cfg_attr(not(unoptimised), inline(always))]
fn to_fp4<L: Simd>(lanes: L, halves: Two<L>, powers: [u32; 2]) -> L::Vector {
    const FROM_THE_THIRD: [u8; 16] = [1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7];
    let mut quarters = halves;
    for (quarter, power) in quarters.iter_mut().zip(powers) {
        let magnitudes = Words::new(lanes, *quarter) & (0x7FFF * EACH_HALF);
        let adjusted = magnitudes + (magnitudes >> 6 & EACH_HALF);
        let start = (power >> 16).wrapping_sub((2 << 7) + 31).wrapping_mul(EACH_HALF);
        let above =
            Words::new(lanes, lanes.saturating_sub_halves(adjusted.raw, lanes.splat(start)));
        *quarter = (above >> 5 & (0x07FF * EACH_HALF)).raw;
    }
    let quarters = lanes.min_bytes(lanes.pack_halves(quarters), lanes.splat(18 * EACH_BYTE));
    let indices = lanes.sub(quarters, lanes.min_bytes(quarters, lanes.splat(3 * EACH_BYTE)));
    let codes = lanes.min_bytes(quarters, lanes.shuffle(lanes.repeat(FROM_THE_THIRD), indices));
    (Words::new(lanes, lanes.pack_halves(halves)) >> 4 & (8 * EACH_BYTE) | Words::new(lanes, codes))
        .raw
}

/// Joins each two bytes into one, in the first half of the result. They come as `pack_halves` leaves them.
#[cfg_attr(not(unoptimised), inline(always))]
fn pack_nibbles<L: Simd>(lanes: L, codes: L::Vector) -> L::Vector {
    const EVEN: [u8; 16] = [0, 2, 4, 6, 8, 10, 12, 14, 0, 2, 4, 6, 8, 10, 12, 14];
    let codes = Words::new(lanes, codes);
    lanes.after_packing(lanes.shuffle((codes | codes >> 4).raw, lanes.repeat(EVEN)), 4)
}
