//! Runs a kernel over slices: alignment, tails, byte order, prefetching and streaming.
//!
//! No byte outside the slices is accessed, and the destination is never read.
#![expect(unsafe_code, reason = "moves vectors through raw pointers")]

pub(crate) mod blocks;
mod loops;
mod shape;
pub(crate) mod slices;
mod split;
pub(crate) mod squares;

use crate::arch::{Lanes, Simd};
use crate::tuning::Tuning;
use crate::types::request::Request;
use crate::types::view::Sink;
use loops::Sizes;
pub(crate) use shape::Shape;
use split::Place;

/// The vectors of one step. Those beyond a kernel's count hold anything, and compile to nothing.
pub(crate) type Batch<L> = [<L as Lanes>::Vector; shape::MOST_VECTORS];

/// Turns one batch into another. It holds its own parameters, or points to them and to whatever it
/// counts. The driver never makes one.
pub(crate) trait Kernel: Copy {
    type Lanes: Simd;
    const SHAPE: Shape;

    fn lanes(self) -> Self::Lanes;
    fn step(self, batch: Batch<Self::Lanes>) -> Batch<Self::Lanes>;
}

/// Runs `kernel` on as many whole elements as both slices hold.
#[inline(always)]
pub(crate) fn run<K: Kernel>(
    kernel: K,
    src: &[u8],
    dst: &mut [Sink],
    request: Request,
    tuning: &Tuning,
) {
    let count = (src.len() / K::SHAPE.source_width).min(dst.len() / K::SHAPE.target_width);
    let start = Place { src: src.as_ptr(), dst: dst.as_mut_ptr().cast() };
    // SAFETY: the slices hold `count` elements each, and cannot overlap.
    unsafe { choose_loop(kernel, start, count, request, tuning) }
}

#[inline(always)]
pub(crate) fn run_in_place<K: Kernel>(kernel: K, data: &mut [u8], tuning: &Tuning) {
    const { assert!(K::SHAPE.source_width == K::SHAPE.target_width && K::SHAPE.unroll > 1) };
    let (count, start) = (data.len() / K::SHAPE.source_width, data.as_mut_ptr());
    // SAFETY: the slice holds `count` elements, and source and destination coincide exactly.
    unsafe { choose_loop(kernel, Place { src: start, dst: start }, count, Request::CACHED, tuning) }
}

/// Every way out is a jump with its arguments in registers, so a short call needs no stack frame.
///
/// # Safety
/// `count` elements are at `start`. In place, the kernel is unrolled.
#[inline(always)]
unsafe fn choose_loop<K: Kernel>(
    kernel: K,
    start: Place,
    count: usize,
    request: Request,
    tuning: &Tuning,
) {
    let is_near = || {
        count * (K::SHAPE.source_width + K::SHAPE.target_width) < tuning.far_from
            && !loops::foreign_to::<K>(request.foreign).any()
    };
    // SAFETY: each loop gets the caller's elements, in the numbers that it asks for.
    unsafe {
        if count < K::BATCH {
            loops::partial(kernel, start, count, request.foreign)
        } else if const { !K::SHAPE.counts } && is_near() {
            loops::near(kernel, start, count, tuning)
        } else {
            loops::in_parts(kernel, start, count, request, tuning)
        }
    }
}
