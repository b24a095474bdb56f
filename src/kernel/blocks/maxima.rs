//! The largest magnitude in each block of f32s or bf16s. Magnitudes sort as their bits do.

use crate::arch::Simd;
use crate::kernel::driver::slices::{load, load_strided, store};
use crate::kernel::words::{HIGH_HALF, Words};
use crate::types::encoding::Encoding;
use crate::types::view::{Sink, each, slice_as, to_bits};

/// A vector from this is a mask for its first bytes.
static FRONT: [[u8; 64]; 2] = [[0xFF; 64], [0; 64]];

/// Raises the `maxima` of as many blocks as it returns. Less than a vector of `src` is left then.
#[inline(always)]
pub(crate) fn raise<L: Simd, S: Encoding>(
    lanes: L,
    mut src: &[u8],
    width: usize,
    maxima: &mut [u32],
) -> usize {
    let (len, block_len, mut done) = (size_of::<L::Vector>(), width.wrapping_mul(S::BYTES), 0usize);
    if width == 1 {
        for (largest, bits) in maxima.iter_mut().zip(each::<S::Bits>(src)) {
            *largest = (*largest).max((to_bits(bits) as u32) << (33 - 8 * S::BYTES) >> 1);
        }
        return src.len() / S::BYTES;
    }
    let (abreast, last) = (len / 4, block_len.saturating_sub(len));
    let magnitude = lanes.splat(if S::BYTES == 2 { 0x7FFF_7FFF } else { 0x7FFF_FFFF });
    let mask =
        lanes.and(magnitude, load(lanes, FRONT.as_flattened(), 64usize.saturating_sub(block_len)));

    // As many blocks at a time as a vector has lanes. The last vector of a block ends with it.
    let span = block_len.saturating_mul(abreast);
    while src.len() >= span.saturating_add(len.saturating_sub(block_len))
        && let Some(maxima) = maxima.get_mut(done..).and_then(|rest| rest.get_mut(..abreast))
    {
        let mut vectors = load_strided(lanes, src.get(last..).unwrap_or_default(), block_len);
        for vector in &mut vectors[..abreast] {
            *vector = lanes.and(*vector, mask);
        }
        let mut at = 0;
        while at < last {
            let more = load_strided(lanes, src.get(at..).unwrap_or_default(), block_len);
            for index in 0..abreast {
                vectors[index] =
                    larger::<L, S>(lanes, vectors[index], lanes.and(more[index], mask));
            }
            at = at.wrapping_add(len);
        }
        let raised = lanes.max(reduce::<L, S>(lanes, vectors), load(lanes, slice_as(maxima), 0));
        store(lanes, Sink::of(maxima), [raised; 4]);
        (src, done) = (src.get(span..).unwrap_or_default(), done.wrapping_add(abreast));
    }

    while src.len() >= len
        && let Some(largest) = maxima.get_mut(done)
    {
        let (block, later) = src.split_at(block_len.min(src.len()));
        let mut found = [lanes.and(load(lanes, src, block.len().saturating_sub(len)), mask); 2];
        // Two at a time, since each comparison waits for the one before.
        let mut pairs = block.chunks_exact(2 * len);
        for pair in &mut pairs {
            for (index, found) in found.iter_mut().enumerate() {
                *found =
                    larger::<L, S>(lanes, *found, lanes.and(load(lanes, pair, index * len), mask));
            }
        }
        let odd = lanes.and(load(lanes, pairs.remainder(), 0), mask);
        let (found, mut word) =
            (larger::<L, S>(lanes, larger::<L, S>(lanes, found[0], odd), found[1]), [0u32]);
        store(lanes, Sink::of(&mut word), [reduce::<L, S>(lanes, [found; 16]); 4]);
        (*largest, src, done) = (word[0].max(*largest), later, done.wrapping_add(1));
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
