//! The portable backend's tables of results, and its loop to codes. The latter also takes what the
//! other backends' kernels leave.

use core::array::from_fn;
use core::ops::Range;

use super::loops::{keep_in_lanes, with_scales};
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
            results.entries[table][entry] =
                (from_single::<D>(product.to_bits()) as u16).wrapping_add(bias);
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
    let entries = |index: usize| &results.entries[granules.block_of(index)];
    match reading {
        Reading::Nibbles([0, _]) => in_sixteens(codes, dst, entries, |pair| [pair & 15, pair >> 4]),
        Reading::Nibbles(_) => in_sixteens(codes, dst, entries, |pair| [pair >> 4, pair & 15]),
        Reading::Floats(shift) => {
            let (len, mut all) = (1 << granules.shift, [[0u16; 8]; 32]);
            for (granule, (codes, dst)) in
                codes.chunks(len).zip(dst.chunks_mut(2 * len)).enumerate()
            {
                spread_out(entries(granule * len), shift, &mut all);
                in_sixteens(codes, dst, |_| all.as_flattened(), |code| [code]);
            }
        }
    }
}

/// Gives every 8-bit float its result.
#[inline(never)]
fn spread_out(entries: &[u16; 16], shift: u32, all: &mut [[u16; 8]; 32]) {
    let moved = |at: usize| entries[at].wrapping_add((at as u16).wrapping_mul(1 << shift));
    let (least, first_normal): ([u16; 8], [u16; 8]) = (from_fn(moved), from_fn(|at| moved(8 + at)));
    let mut added = 0u16;
    (all[0], all[16]) = (least, least.map(|bits| bits ^ 0x8000));
    for row in 1..16 {
        keep_in_lanes();
        all[row] = first_normal.map(|bits| bits.wrapping_add(added));
        all[16 + row] = first_normal.map(|bits| bits.wrapping_add(added ^ 0x8000));
        added = added.wrapping_add(8 << shift);
    }
}

/// Looks up the `N` `indices` of each byte, in the `table` for the value at which their run starts.
#[inline(always)]
fn in_sixteens<'a, const N: usize, T: AsRef<[u16]> + ?Sized + 'a>(
    codes: &[u8],
    dst: &mut [Sink],
    table: impl Fn(usize) -> &'a T,
    indices: impl Fn(u8) -> [u8; N],
) {
    let look_up = |run: usize, codes: &[u8], dst: &mut [Sink]| {
        let table = table(16 * run).as_ref();
        for (&byte, dst) in codes.iter().zip(dst.chunks_exact_mut(2 * N)) {
            for (index, dst) in indices(byte).into_iter().zip(dst.chunks_exact_mut(2)) {
                // Gathered into vectors or words, the results would take twice the instructions.
                keep_in_lanes();
                Sink::copy(&table[usize::from(index)].to_ne_bytes(), dst);
            }
        }
    };
    let whole = codes.len() / (16 / N);
    for (run, (codes, dst)) in codes.chunks_exact(16 / N).zip(dst.chunks_exact_mut(32)).enumerate()
    {
        look_up(run, codes, dst);
    }
    look_up(whole, &codes[whole * 16 / N..], &mut dst[whole * 32..]);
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
        with_scales::<S::Bits>(src, Sink::of(quotients), (granules, first), |bits, block| {
            let value = f32::from_bits(to_single::<S>(view::to_bits(bits) as u32));
            value / f32::from_bits(scales[block])
        });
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
