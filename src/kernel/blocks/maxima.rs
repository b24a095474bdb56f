//! The largest magnitude in each block of f32s or bf16s. Magnitudes sort as their bits do.

use crate::arch::Simd;
use crate::kernel::driver::slices::{load, load_strided, store};
use crate::kernel::words::{HIGH_HALF, Words};
use crate::types::encoding::Encoding;
use crate::types::tile::Rows;
use crate::types::view::{Sink, each, slice_as, to_bits};

/// A vector from this is a mask for its first bytes.
const FRONT: [[u8; 64]; 2] = [[0xFF; 64], [0; 64]];

/// Raises the `maxima` of as many blocks as it returns. Less than a vector of each row is left then.
#[inline(always)]
pub(crate) fn raise<L: Simd, S: Encoding>(
    lanes: L,
    src: &[u8],
    (rows, width): (Rows, usize),
    maxima: &mut [u32],
) -> usize {
    let [row_len, stride, block_len] = [rows.len, rows.stride, width].map(
        #[inline(always)]
        |len| len.wrapping_mul(S::BYTES),
    );
    let from = |row: usize, at: usize| {
        src.get(row.wrapping_mul(stride).wrapping_add(at)..).unwrap_or_default()
    };
    if width == 1 {
        for row in 0..rows.count {
            for (largest, bits) in maxima.iter_mut().zip(each::<S::Bits>(from(row, 0))) {
                *largest = (*largest).max((to_bits(bits) as u32) << (33 - 8 * S::BYTES) >> 1);
            }
        }
        return rows.len;
    }
    let (len, mut start, mut done) = (size_of::<L::Vector>(), 0usize, 0usize);
    let magnitude = lanes.splat(if S::BYTES == 2 { 0x7FFF_7FFF } else { 0x7FFF_FFFF });
    let mask =
        lanes.and(magnitude, load(lanes, FRONT.as_flattened(), 64usize.saturating_sub(block_len)));

    // As many blocks at a time as a vector has lanes. The last vector of a block ends with it.
    let (abreast, last) = (len / 4, block_len.saturating_sub(len));
    let span = block_len.saturating_mul(abreast);
    while row_len.wrapping_sub(start) >= span.saturating_add(len.saturating_sub(block_len))
        && let Some(maxima) = maxima.get_mut(done..).and_then(|rest| rest.get_mut(..abreast))
    {
        let mut vectors = [lanes.splat(0); 16];
        for row in 0..rows.count {
            for turn in 0..block_len.div_ceil(len) {
                let more = load_strided(
                    lanes,
                    from(row, start.wrapping_add(last.min(turn.wrapping_mul(len)))),
                    block_len,
                );
                for index in 0..abreast {
                    vectors[index] = raised::<L, S>(lanes, vectors[index], more[index], mask);
                }
            }
        }
        let largest = lanes.max(reduce::<L, S>(lanes, vectors), load(lanes, slice_as(maxima), 0));
        store(lanes, Sink::of(maxima), [largest; 4]);
        (start, done) = (start.wrapping_add(span), done.wrapping_add(abreast));
    }

    while row_len.wrapping_sub(start) >= len
        && let Some(largest) = maxima.get_mut(done)
    {
        // Two at a time, since each comparison waits for the one before.
        let (own, mut found, mut word) =
            (block_len.min(row_len.wrapping_sub(start)), [lanes.splat(0); 2], [0u32]);
        for row in 0..rows.count {
            let src = from(row, start);
            let mut pairs = src.get(..own).unwrap_or_default().chunks_exact(2 * len);
            for pair in &mut pairs {
                found = [
                    raised::<L, S>(lanes, found[0], load(lanes, pair, 0), mask),
                    raised::<L, S>(lanes, found[1], load(lanes, pair, len), mask),
                ];
            }
            found[0] = raised::<L, S>(lanes, found[0], load(lanes, pairs.remainder(), 0), mask);
            found[1] =
                raised::<L, S>(lanes, found[1], load(lanes, src, own.saturating_sub(len)), mask);
        }
        store(
            lanes,
            Sink::of(&mut word),
            [reduce::<L, S>(lanes, [larger::<L, S>(lanes, found[0], found[1]); 16]); 4],
        );
        (*largest, start, done) =
            (word[0].max(*largest), start.wrapping_add(own), done.wrapping_add(1));
    }
    done
}

/// Gives each lane the largest element of one vector, as an f32. Each round halves two vectors into one:
/// first within their groups of 16 bytes, and then across those.
#[cfg_attr(not(unoptimised), inline(always))]
fn reduce<L: Simd, S: Encoding>(lanes: L, vectors: [L::Vector; 16]) -> L::Vector {
    let (mut fours, groups) = ([vectors[0]; 4], size_of::<L::Vector>() / 16);
    for (four, &[a, b, c, d]) in fours.iter_mut().zip(vectors.as_chunks().0).take(groups) {
        let (front, back) = (lanes.interleave(a, c, 4), lanes.interleave(b, d, 4));
        let (front, back) =
            (larger::<L, S>(lanes, front[0], front[1]), larger::<L, S>(lanes, back[0], back[1]));
        let [first, second] = lanes.interleave(front, back, 4);
        *four = larger::<L, S>(lanes, first, second);
    }
    for round in 1..=groups.ilog2() {
        let half = groups >> round;
        for index in 0..half {
            let [first, second] = lanes.after_interleaving([fours[index], fours[half + index]]);
            fours[index] = larger::<L, S>(lanes, first, second);
        }
    }
    let found = Words::new(lanes, fours[0]);
    if S::BYTES == 2 { (found << 16).max(found & HIGH_HALF).raw } else { found.raw }
}

#[inline(always)]
fn larger<L: Simd, S: Encoding>(lanes: L, a: L::Vector, b: L::Vector) -> L::Vector {
    if S::BYTES == 2 { lanes.max_halves(a, b) } else { lanes.max(a, b) }
}

#[inline(always)]
fn raised<L: Simd, S: Encoding>(
    lanes: L,
    old: L::Vector,
    new: L::Vector,
    mask: L::Vector,
) -> L::Vector {
    larger::<L, S>(lanes, old, lanes.and(new, mask))
}
