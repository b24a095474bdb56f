//! Cuts any slice into the parts that the loops take. It is compiled once, for all kernels.

use core::ptr;

use super::shape::Shape;
use crate::tuning::Tuning;
use crate::types::encoding::Foreign;
use crate::types::request::Request;

pub(super) const CACHE_LINE: usize = 64;
/// Bytes of the wider side that are handled in one region before moving to the next.
const RUN_BYTES: usize = 512;
/// Room for either side of a batch on any backend that has no masks.
pub(super) const STAGE_BYTES: usize = 128;

/// The same element's place in the source and in the destination.
///
/// Elements are *at* a place if they are readable at `src` and writable at `dst`, and the two
/// ranges are either disjoint or identical.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) src: *const u8,
    pub(super) dst: *mut u8,
}

impl Place {
    #[inline(always)]
    pub(super) fn after(self, count: usize, shape: &Shape) -> Self {
        let src = self.src.wrapping_add(count * shape.source_width);
        Self { src, dst: self.dst.wrapping_add(count * shape.target_width) }
    }
}

/// A kernel's shape, and the elements in a batch and in a run. Both are powers of two.
pub(super) struct Geometry {
    pub(super) shape: Shape,
    pub(super) batch: usize,
    /// Whole batches, and whole cache lines on both sides.
    pub(super) run: usize,
}

impl Geometry {
    pub(super) const fn new(shape: Shape, vector_bytes: usize) -> Self {
        let Shape { source_width, target_width, inputs, .. } = shape;
        let batch = inputs * vector_bytes / source_width;
        let run = RUN_BYTES / if source_width > target_width { source_width } else { target_width };
        assert!(batch.is_power_of_two() && run >= batch && vector_bytes <= CACHE_LINE);
        assert!(run * source_width >= CACHE_LINE && run * target_width >= CACHE_LINE);
        Self { shape, batch, run }
    }
}

/// How the loop over whole batches goes through memory. Lengths are in elements.
///
/// ```text
/// region 0        region 1
/// | 0 | 2 | 4 | 6 | 1 | 3 | 5 | 7 |   runs, in the order of their turns
/// |<-- stride --->|
/// ```
#[derive(Clone, Copy)]
pub(super) struct Walk {
    pub(super) foreign: Foreign,
    /// Write past the caches.
    pub(super) stream: bool,
    pub(super) run: usize,
    pub(super) runs: usize,
    pub(super) stride: usize,
    /// How far ahead to prefetch, or 0.
    pub(super) ahead: usize,
}

impl Walk {
    fn in_order(count: usize, foreign: Foreign) -> Self {
        Self { foreign, stream: false, run: count, runs: 1, stride: count, ahead: 0 }
    }
}

/// A kernel, with its type left out.
pub(super) trait Loops {
    fn geometry(&self) -> &'static Geometry;

    /// # Safety
    /// `count` elements are at `start`. The walk's runs are whole batches, and tile them. To
    /// stream, the destination starts at a cache line.
    unsafe fn whole(&self, start: Place, count: usize, walk: &Walk);

    /// # Safety
    /// `count` elements are at `start`, and they are fewer than a batch.
    unsafe fn partial(&self, start: Place, count: usize, foreign: Foreign);
}

/// A head that aligns the destination, a far part if there is that much data, and the rest.
///
/// # Safety
/// `count` elements are at `start`.
#[inline(never)]
pub(super) unsafe fn in_parts(
    kernel: &dyn Loops,
    start: Place,
    count: usize,
    request: Request,
    tuning: &Tuning,
) {
    let geometry = kernel.geometry();
    let (shape, run) = (&geometry.shape, geometry.run);
    let (read, written) = (count * shape.source_width, count * shape.target_width);
    let to_next_line = start.dst.addr().wrapping_neg() % CACHE_LINE;
    let head =
        if count >= 16 * run { to_next_line >> shape.target_width.trailing_zeros() } else { 0 };
    let (body, foreign) = (start.after(head, shape), request.foreign);
    // SAFETY: the head is part of the caller's elements.
    unsafe { whole_then_partial(kernel, geometry, start, head, foreign) };

    let mut far = 0;
    if read + written >= tuning.far_from
        && let Some(runs @ 3..) =
            ((count - head) >> run.trailing_zeros()).checked_div(tuning.regions)
    {
        // A length that sets the regions apart within a page keeps them out of each other's cache sets.
        let runs = runs - (runs - 3) % 8;
        let stream = read + written >= tuning.streaming_from
            && (tuning.streams_widenings || written <= read)
            && !request.cached
            && body.dst.addr().is_multiple_of(CACHE_LINE);
        let (stride, ahead) = (runs * run, tuning.prefetch_runs * run);
        far = stride * tuning.regions;
        // SAFETY: the regions follow the head within the caller's elements, and are whole runs.
        unsafe {
            kernel.whole(
                body,
                far,
                &Walk { foreign, stream, run, runs: runs * tuning.regions, stride, ahead },
            )
        };
    }
    // SAFETY: this is what is left of the caller's elements.
    unsafe {
        whole_then_partial(kernel, geometry, body.after(far, shape), count - head - far, foreign)
    };
}

/// # Safety
/// `count` elements are at `start`, and `geometry` is the kernel's.
#[inline(always)]
unsafe fn whole_then_partial(
    kernel: &dyn Loops,
    geometry: &Geometry,
    start: Place,
    count: usize,
    foreign: Foreign,
) {
    let whole = count & !(geometry.batch - 1);
    // SAFETY: the two parts are consecutive and add up to `count`.
    unsafe {
        if whole > 0 {
            kernel.whole(start, whole, &Walk::in_order(whole, foreign));
        }
        if whole < count {
            kernel.partial(start.after(whole, &geometry.shape), count - whole, foreign);
        }
    }
}

/// Passes less than a batch through the stack, padded with zeros.
///
/// # Safety
/// As for [`Loops::partial`], and each side of a batch fits in `STAGE_BYTES`.
#[inline(never)]
pub(super) unsafe fn staged(kernel: &dyn Loops, start: Place, count: usize, foreign: Foreign) {
    let Geometry { shape, batch, .. } = kernel.geometry();
    let mut stage = [0u128; STAGE_BYTES / 16];
    let stage = stage.as_mut_ptr().cast::<u8>();
    // SAFETY: the stage has room for a batch of either side. One batch is loaded whole before it is
    // stored, so input and output may share it.
    unsafe {
        ptr::copy_nonoverlapping(start.src, stage, count * shape.source_width);
        kernel.whole(Place { src: stage, dst: stage }, *batch, &Walk::in_order(*batch, foreign));
        ptr::copy_nonoverlapping(stage, start.dst, count * shape.target_width);
    }
}
