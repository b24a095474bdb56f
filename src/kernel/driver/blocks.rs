//! The loop that every pass over a tile of scaled blocks shares. A step has as many values as a vector
//! has bytes.
//!
//! No step is partial. The last one of a block goes back to end with the block, and the step of a
//! short block runs on into the next blocks, which write those values again.

use core::slice::{from_raw_parts, from_raw_parts_mut};

use super::Batch;
use super::slices::{load, store, stream};
use crate::arch::{Simd, Two};
use crate::types::tile::{Rows, narrowest_block};
use crate::types::view::{Sink, Streaming, slice_as};

/// The fewest values that share a scale in a step, unless each has its own.
pub(crate) const GROUP: usize = narrowest_block(4);
/// As a number of blocks in a step, it says that each value is one.
const EACH: usize = 0;

/// Turns codes into values, or values into codes. `N` blocks of equal length make a step.
pub(crate) trait Pass<L: Simd> {
    /// The bits of one value in the source and in the destination. They are 4, 8, 16 or 32.
    const BITS: [usize; 2];
    // Each loop costs time to build, so beside the one for any width a pass has only those that it names.
    /// Blocks of 32, and of 16 if its codes have 4 bits.
    const TAKES_SHORT_BLOCKS: bool = true;
    const TAKES_EACH: bool = false;
    /// Blocks of just one step, for a step so short that the loop's own instructions count.
    const TAKES_ONE_STEP: bool = false;
    /// Whether `finish` does anything.
    const IS_SPLIT: bool = true;
    /// What it is told of each block.
    type Entry;
    /// What the steps of some blocks share.
    type Prepared;

    /// Takes the entries of a step's blocks.
    fn prepare<const N: usize>(&self, entries: [&[Self::Entry]; 2]) -> Self::Prepared;
    /// The first half of a step.
    fn begin<const N: usize>(&mut self, prepared: &Self::Prepared, src: &[u8]) -> Batch<L>;
    /// The second half, which comes after the next step has begun. A whole step is so long a chain
    /// that its waiting instructions would fill the CPU's queues.
    #[inline(always)]
    fn finish<const N: usize>(&mut self, begun: Batch<L>) -> Batch<L> {
        begun
    }
}

/// The slices of a tile, and how to go through them.
pub(crate) struct Course<'a> {
    pub(crate) src: &'a [u8],
    pub(crate) dst: &'a mut [Sink],
    pub(crate) rows: Rows,
    /// The values in a row of a block.
    pub(crate) width: usize,
    /// How many bytes ahead the source is fetched.
    pub(crate) ahead: usize,
    pub(crate) streaming: Option<&'a Streaming>,
}

/// The two entries for each of the four vectors of f32s in a step.
#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) fn spread<L: Simd, const N: usize>(
    lanes: L,
    [first, second]: [&[u32]; 2],
) -> [Two<L>; 4] {
    let mut spread = [[lanes.splat(0); 2]; 4];
    unrolled!(i < 4 => {
        let at = i * size_of::<L::Vector>();
        spread[i] = match const { N == EACH } {
            true => [load(lanes, slice_as(first), at), load(lanes, slice_as(second), at)],
            false => [lanes.splat(first[i * N / 4]), lanes.splat(second[i * N / 4])],
        };
    });
    spread
}

/// Returns how many values of each row it has done. The rest start with a block and are fewer than a
/// step, and if there are any it stops after the first row. Second entries that are fewer than the first
/// serve every step.
#[inline(always)]
pub(crate) fn walk<L: Simd, P: Pass<L>>(
    lanes: L,
    pass: &mut P,
    entries: [&[P::Entry]; 2],
    course: Course<'_>,
) -> usize {
    let (step, width) = (size_of::<L::Vector>(), course.width);
    /// The most blocks in a step, short of `EACH`.
    const fn most_blocks<L: Simd, P: Pass<L>>() -> usize {
        let least_width =
            narrowest_block(if P::BITS[0] < P::BITS[1] { P::BITS[0] } else { P::BITS[1] });
        if P::TAKES_SHORT_BLOCKS { size_of::<L::Vector>() / least_width } else { 1 }
    }
    if const { P::TAKES_EACH } && width == 1 {
        in_spans::<L, P, EACH>(lanes, pass, entries, course)
    } else if const { most_blocks::<L, P>() >= 4 } && width == step / 4 {
        in_spans::<L, P, 4>(lanes, pass, entries, course)
    } else if const { most_blocks::<L, P>() >= 2 } && width == step / 2 {
        in_spans::<L, P, 2>(lanes, pass, entries, course)
    } else if const { P::TAKES_ONE_STEP } && width == step {
        in_spans::<L, P, 1>(lanes, pass, entries, Course { width: step, ..course })
    } else {
        in_spans::<L, P, 1>(lanes, pass, entries, course)
    }
}

/// The bytes that some values take, without a last half.
#[inline(always)]
const fn bytes(values: usize, bits: usize) -> usize {
    if bits == 4 { values / 2 } else { values.wrapping_mul(bits / 8) }
}

#[inline(always)]
const fn values(bytes: usize, bits: usize) -> usize {
    if bits == 4 { bytes.wrapping_mul(2) } else { bytes / (bits / 8) }
}

/// A span is one block, or the blocks of one step. The first round takes the whole spans, and the
/// second what is left.
#[cfg_attr(not(unoptimised), inline(always))]
fn in_spans<L: Simd, P: Pass<L>, const N: usize>(
    lanes: L,
    pass: &mut P,
    [first, second]: [&[P::Entry]; 2],
    Course { src, dst, rows, width, ahead, streaming }: Course<'_>,
) -> usize {
    let (step, [source, target]) = (size_of::<L::Vector>(), P::BITS);
    let blocks_in_span = if N == EACH { step } else { N };
    let width = if N == 1 { width } else { step / blocks_in_span };
    let (count, room) = (rows.len, values(src.len(), source).min(values(dst.len(), target)));
    let has_entries = count <= first.len().saturating_mul(width) && second.len() >= blocks_in_span;
    if count < step || rows.span() > room || !has_entries {
        return 0;
    }
    let (second_stride, dst) = (usize::from(second.len() >= first.len()), dst.as_mut_ptr());
    // What has passed the caches must not be written again before a fence, so no steps may overlap.
    let is_even = count.is_multiple_of(step) && (N != 1 || width.is_multiple_of(step));
    // Stores of both kinds to one line would be slow.
    let streaming = streaming.filter(|_| is_even && bytes(rows.stride, target).is_multiple_of(16));

    let (mut row, mut base) = (1, 0usize);
    let (mut start, mut block, mut span) = (0usize, 0usize, if N == 1 { width } else { step });
    // The first step writes over whatever these zeros give, so they are not streamed.
    let (mut begun, mut place, mut allowed) = ([lanes.splat(0); 4], 0, None);
    // SAFETY: every place is that of a step, and each of these slices is gone before the next is made.
    let room =
        |place| unsafe { from_raw_parts_mut(dst.add(bytes(place, target)), bytes(step, target)) };
    loop {
        let last = span.saturating_sub(step);
        while start.saturating_add(last) <= count.wrapping_sub(step) {
            // SAFETY: a step from the start of the span lies within the row, so its blocks have entries.
            let prepared = pass.prepare::<N>(unsafe {
                [
                    from_raw_parts(first.as_ptr().add(block), blocks_in_span),
                    from_raw_parts(
                        second.as_ptr().add(block.wrapping_mul(second_stride)),
                        blocks_in_span,
                    ),
                ]
            });
            let mut at = base.wrapping_add(start);
            let last = at.wrapping_add(last);
            loop {
                // SAFETY: no step starts after `last`, and the row has a step from there.
                let src = unsafe {
                    from_raw_parts(src.as_ptr().add(bytes(at, source)), bytes(step, source))
                };
                unrolled!(line < bytes(size_of::<L::Vector>(), P::BITS[0]).div_ceil(64) => {
                    lanes.prefetch(src.as_ptr().wrapping_add(ahead).wrapping_add(64 * line));
                });
                let next = pass.begin::<N>(&prepared, src);
                let (results, dst, may_stream) = match const { P::IS_SPLIT } {
                    true => (pass.finish::<N>(begun), room(place), allowed),
                    false => (next, room(at), streaming),
                };
                match const { P::BITS[1] > 8 } {
                    true => stream(lanes, dst, results, may_stream),
                    false => store(lanes, dst, results),
                }
                (begun, place, allowed) = (next, at, streaming);
                if N != 1 || at == last {
                    break;
                }
                at = at.wrapping_add(step).min(last);
            }
            (start, block) = (start.wrapping_add(span), block.wrapping_add(blocks_in_span));
        }
        let left = count.wrapping_sub(start);
        if N == 1 && width > step && left >= step {
            span = left;
        } else if N != 1 && left >= width {
            block = count.wrapping_sub(step) / width;
            start = block.wrapping_mul(width);
        } else if left == 0 && row < rows.count {
            (row, base) = (row.wrapping_add(1), base.wrapping_add(rows.stride));
            (start, block, span) = (0, 0, if N == 1 { width } else { step });
        } else {
            if const { P::IS_SPLIT } {
                store(lanes, room(place), pass.finish::<N>(begun));
            }
            return start;
        }
    }
}
