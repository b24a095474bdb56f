//! The portable backend's tables of results, and its loop to codes. The latter also takes what the
//! other backends' kernels leave.

use core::array::from_fn;
use core::ops::Range;

use super::results::{Factors, Reading, Results};
use crate::arch::Lanes;
use crate::kernel::ieee::portable::{from_single, to_single};
use crate::kernel::small::Narrowing;
use crate::kernel::small::portable::narrow_one;
use crate::kernel::words::{Words, word};
use crate::types::block_encoding::{Integers, Numbers};
use crate::types::encoding::Encoding;
use crate::types::tile::{BLOCKS, Granules, PerBlock};
use crate::types::view::{self, Sink};

#[inline(never)]
pub(crate) fn make<D: Encoding>(factors: Factors<'_>, tables: Range<usize>, results: &mut Results) {
    for table in tables.map(|table| table % BLOCKS) {
        let [offset, scale] =
            [factors.offsets, factors.scales].map(|all| f32::from_bits(all[table]));
        for (entry, (&value, &bias)) in factors.values.iter().zip(factors.biases).enumerate() {
            let product = (f32::from_bits(value) + offset) * scale;
            let result = (from_single::<D>(product.to_bits()) as u16).wrapping_add(bias);
            (results.low[table][entry], results.high[table][entry]) =
                (result as u8, (result >> 8) as u8);
        }
    }
}

#[inline(never)]
pub(crate) fn look_up(
    reading: Reading,
    results: &Results,
    granules: Granules<'_>,
    codes: &[u8],
    dst: &mut [Sink],
) {
    let len = 1 << granules.shift;
    let entries = |granule: usize| -> [u16; 16] {
        let table = granules.block_of(granule * len);
        from_fn(|entry| {
            u16::from(results.low[table][entry]) | u16::from(results.high[table][entry]) << 8
        })
    };
    match reading {
        Reading::Nibbles([first, _]) => {
            for (granule, (codes, dst)) in
                codes.chunks(len / 2).zip(dst.chunks_mut(2 * len)).enumerate()
            {
                let entries = entries(granule);
                let both =
                    |pair: u8| [entries[usize::from(pair & 15)], entries[usize::from(pair >> 4)]];
                match first {
                    0 => in_eights(codes, dst, both),
                    _ => in_eights(codes, dst, |pair| both(pair.rotate_left(4))),
                }
            }
        }
        Reading::Floats(shift) => {
            let mut all = [[0u16; 8]; 32];
            for (granule, (codes, dst)) in
                codes.chunks(len).zip(dst.chunks_mut(2 * len)).enumerate()
            {
                let entries = entries(granule);
                let (first, mut row): ([u16; 8], [u16; 8]) = (
                    from_fn(|at| entries[at].wrapping_add((at as u16) << shift)),
                    from_fn(|at| entries[8 + at].wrapping_add((8 + at as u16) << shift)),
                );
                (all[0], all[16]) = (first, first.map(|bits| bits ^ 0x8000));
                for at in 1..16 {
                    (all[at], all[16 + at]) = (row, row.map(|bits| bits ^ 0x8000));
                    row = row.map(|bits| bits.wrapping_add(8 << shift));
                }
                in_eights(codes, dst, |code| all.as_flattened()[usize::from(code)]);
            }
        }
    }
}

/// Unrolled, a lookup is two loads and a store.
#[inline(always)]
fn in_eights<R: view::Bytes>(codes: &[u8], dst: &mut [Sink], result: impl Fn(u8) -> R) {
    let whole = codes.len() - codes.len() % 8;
    view::map(codes, dst, |eight: [u8; 8]| from_fn::<R, 8, _>(|at| result(eight[at])));
    view::map(&codes[whole..], &mut dst[whole * size_of::<R>()..], result);
}

/// The code of each f32 that is no NaN, in the low byte of its word. From 2^23 on an f32 has no
/// fraction, so an addition rounds to nearest even, and the sums sort as signed integers.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn nearest_integers<L: Lanes>(
    singles: Words<L>,
    Integers { max, middle }: Integers,
) -> Words<L> {
    let zero = ((3 << 22) as f32).to_bits() | u32::from(middle);
    let (least, greatest) =
        (zero.wrapping_sub(max as u32).wrapping_sub(1), zero.wrapping_add(max as u32));
    singles.add_floats(zero).max(least).min(greatest)
}

/// The slices start at the tile's value `first`, which is even.
#[inline(never)]
pub(crate) fn encode<S: Encoding>(
    (numbers, rules): (Numbers, &Narrowing),
    (scales, granules, first): (&PerBlock, Granules<'_>, usize),
    src: &[u8],
    dst: &mut [Sink],
) {
    const RUN: usize = 128;
    let (mut quotients, mut codes, in_a_byte) =
        ([0u32; RUN], [0u8; RUN], numbers.values_in_a_byte());
    let runs = src.chunks(RUN * S::BYTES).zip(dst.chunks_mut(RUN / in_a_byte));
    for ((src, dst), first) in runs.zip((first..).step_by(RUN)) {
        let quotients = &mut quotients[..src.len() / S::BYTES];
        super::loops::with_scales::<S::Bits>(
            src,
            Sink::of(quotients),
            (granules, first),
            |bits, block| {
                let value = f32::from_bits(to_single::<S>(view::to_bits(bits) as u32));
                value / f32::from_bits(scales[block])
            },
        );
        let (quotients, bytes) = (
            view::slice_as(quotients),
            if in_a_byte == 2 { Sink::of(&mut codes) } else { &mut *dst },
        );
        match numbers {
            Numbers::Float(_) => {
                view::map(quotients, bytes, |quotient| narrow_one(quotient, rules))
            }
            Numbers::Integer(integers) => view::map(quotients, bytes, |quotient: f32| {
                let quotient = if quotient.is_nan() { 0.0 } else { quotient };
                nearest_integers(word(quotient.to_bits()), integers).raw as u8
            }),
        }
        if in_a_byte == 2 {
            // A float has its sign in bit 7 here.
            view::map(&codes, dst, |both: u16| {
                let nibbles = (u16::from_le(both) | u16::from_le(both) >> 4) & 0x0F0F;
                (nibbles | nibbles >> 4) as u8
            });
        }
    }
}
