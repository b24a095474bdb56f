//! From f32 or bf16 to codes, with vectors. No quotient may be a NaN.

use crate::arch::{Simd, Two};
use crate::kernel::driver::slices::{load, store, store_front};
use crate::kernel::ieee::to_singles;
use crate::kernel::small::batch::{in_order, narrow_numbers, spread};
use crate::kernel::small::{EACH_BYTE, Narrowing};
use crate::kernel::words::Words;
use crate::types::block_encoding::{Integers, Numbers};
use crate::types::encoding::Encoding;
use crate::types::layout::Small;
use crate::types::tile::{Granules, PerBlock};
use crate::types::view::Sink;

const EACH_HALF: u32 = 0x0001_0001;

/// One pass over a tile. Each granule has at least half as many values as a vector has bytes.
#[derive(Clone, Copy)]
pub(crate) struct Encode<'a> {
    pub(crate) numbers: Numbers,
    /// These rules are used only for float codes.
    pub(crate) rules: &'a Narrowing,
    pub(crate) scales: &'a PerBlock,
    pub(crate) granules: Granules<'a>,
    /// The scales are safe powers of two.
    pub(crate) has_powers: bool,
    /// How many bytes further on the values lie that will be read next.
    pub(crate) ahead: usize,
}

/// Runs `$body` on each step of a tile. That has as many values as a vector has bytes, and each half
/// of them has one of the two `$scales`.
macro_rules! for_each_step {
    (($encode:ident, $lanes:ident, $src:ident, $dst:ident / $in_a_byte:literal), |$batch:ident, $scales:ident| $body:expr) => {{
        let len = size_of::<L::Vector>();
        let steps = $src.chunks_exact(len * S::BYTES).zip($dst.chunks_exact_mut(len / $in_a_byte));
        for (step, (src, $dst)) in steps.enumerate() {
            let mut $batch = [$lanes.splat(0); 4];
            for (index, vector) in $batch.iter_mut().enumerate().take(S::BYTES) {
                *vector = load($lanes, src, index * len);
                if index * len % 64 == 0 {
                    $lanes.prefetch(
                        src.as_ptr().wrapping_add($encode.ahead).wrapping_add(index * len),
                    );
                }
            }
            let (first, second) = (step * len, step * len + len / 2);
            let $scales = [
                $encode.scales[$encode.granules.block_of(first)],
                $encode.scales[$encode.granules.block_of(second)],
            ];
            $body
        }
    }};
}

impl Encode<'_> {
    /// Takes all the whole steps of `src`, and returns how many values those are.
    #[inline(always)]
    pub(crate) fn run<L: Simd, S: Encoding>(self, lanes: L, src: &[u8], dst: &mut [Sink]) -> usize {
        match self.numbers {
            // Dividing a bf16 by a power of two only changes its exponent, so the thresholds move instead.
            Numbers::Float(Small::E2M1) if S::BYTES == 2 && self.has_powers => {
                for_each_step!((self, lanes, src, dst / 2), |batch, scales| {
                    let codes = to_fp4(lanes, [batch[0], batch[1]], scales);
                    store_front(lanes, dst, pack_nibbles(lanes, codes));
                });
            }
            Numbers::Float(Small::E2M1) => {
                for_each_step!((self, lanes, src, dst / 2), |batch, scales| {
                    let [a, b, c, d] = batch;
                    let (front, back) =
                        if S::BYTES == 2 { ([a; 4], [b; 4]) } else { ([a, b, a, b], [c, d, c, d]) };
                    let front = to_odd(
                        lanes,
                        divide(lanes, to_singles::<L, S, f32>(lanes, front), scales[0]),
                    );
                    let back = to_odd(
                        lanes,
                        divide(lanes, to_singles::<L, S, f32>(lanes, back), scales[1]),
                    );
                    store_front(
                        lanes,
                        dst,
                        pack_nibbles(lanes, to_fp4(lanes, [front, back], [1f32.to_bits(); 2])),
                    );
                })
            }
            Numbers::Float(Small::E4M3 | Small::E5M2 | Small::E4M3Fnuz | Small::E5M2Fnuz) => {
                let rules = *self.rules;
                for_each_step!((self, lanes, src, dst / 1), |batch, scales| {
                    let codes =
                        narrow_numbers(lanes, quotients::<L, S>(lanes, batch, scales), &rules);
                    store(lanes, dst, [in_order::<L, S>(lanes, codes)[0]], None);
                });
            }
            Numbers::Integer(integers) if self.numbers.values_in_a_byte() == 2 => {
                for_each_step!((self, lanes, src, dst / 2), |batch, scales| {
                    let codes = to_integers::<L, S>(lanes, batch, scales, integers);
                    store_front(
                        lanes,
                        dst,
                        pack_nibbles(lanes, lanes.before_interleaving(codes, 2)),
                    );
                });
            }
            Numbers::Integer(integers) => {
                for_each_step!((self, lanes, src, dst / 1), |batch, scales| {
                    store(lanes, dst, [to_integers::<L, S>(lanes, batch, scales, integers)], None);
                })
            }
        }
        let count = src.len() / S::BYTES;
        count - count % size_of::<L::Vector>()
    }
}

#[cfg_attr(not(unoptimised), inline(always))]
fn divide<L: Simd>(lanes: L, [a, b]: Two<L>, scale: u32) -> Two<L> {
    [lanes.divide_floats(a, lanes.splat(scale)), lanes.divide_floats(b, lanes.splat(scale))]
}

/// The quotients come in the order of `spread`.
#[cfg_attr(not(unoptimised), inline(always))]
fn quotients<L: Simd, S: Encoding>(
    lanes: L,
    batch: [L::Vector; 4],
    scales: [u32; 2],
) -> [L::Vector; 4] {
    let [a, b, c, d] = spread::<L, S>(lanes, batch);
    let ([a, b], [c, d]) = (divide(lanes, [a, b], scales[0]), divide(lanes, [c, d], scales[1]));
    [a, b, c, d]
}

#[cfg_attr(not(unoptimised), inline(always))]
fn to_integers<L: Simd, S: Encoding>(
    lanes: L,
    batch: [L::Vector; 4],
    scales: [u32; 2],
    integers: Integers,
) -> L::Vector {
    let mut words = quotients::<L, S>(lanes, batch, scales);
    for word in &mut words {
        *word = super::portable::nearest_integers(Words::new(lanes, *word), integers).raw;
    }
    in_order::<L, S>(lanes, lanes.low_bytes(words))[0]
}

/// The bf16 of each f32, made odd if it is not exact. That rounds to FP4 as the f32 does.
#[cfg_attr(not(unoptimised), inline(always))]
fn to_odd<L: Simd>(lanes: L, singles: Two<L>) -> L::Vector {
    let [high, low] = lanes.split_halves(singles);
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
