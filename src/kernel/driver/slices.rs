//! Vectors from and to slices, for kernels that have loops of their own. A slice that is too short
//! gives zeros or takes nothing. Where its length is a constant, that test compiles to nothing.

use crate::arch::{self, Simd};
use crate::types::view::Sink;

/// Allows stores past the caches. It must be dropped before their memory is used in any other way.
pub(crate) struct Streaming;

impl Drop for Streaming {
    fn drop(&mut self) {
        arch::fence();
    }
}

#[inline(always)]
pub(crate) fn load<L: Simd>(lanes: L, src: &[u8], at: usize) -> L::Vector {
    match src.get(at..).filter(|rest| rest.len() >= size_of::<L::Vector>()) {
        // SAFETY: that many bytes are there.
        Some(rest) => unsafe { lanes.load(rest.as_ptr()) },
        None => lanes.splat(0),
    }
}

#[inline(always)]
pub(crate) fn store<L: Simd, const N: usize>(
    lanes: L,
    dst: &mut [Sink],
    vectors: [L::Vector; N],
    streaming: Option<&Streaming>,
) {
    let (start, len) = (dst.as_mut_ptr().cast::<u8>(), size_of::<L::Vector>());
    if dst.len() < N * len {
    } else if streaming.is_some() && start.addr().is_multiple_of(16) {
        for (index, vector) in vectors.into_iter().enumerate() {
            // SAFETY: the slice has room and is aligned, and `Streaming` ends with the fence.
            unsafe { lanes.stream_in_sixteens(start.add(index * len), vector) };
        }
    } else {
        for (index, vector) in vectors.into_iter().enumerate() {
            // SAFETY: the slice has room.
            unsafe { lanes.store(start.add(index * len), vector) };
        }
    }
}

/// Stores the first half of a vector.
#[inline(always)]
pub(crate) fn store_front<L: Simd>(_: L, dst: &mut [Sink], vector: L::Vector) {
    let len = size_of::<L::Vector>() / 2;
    if dst.len() >= len {
        // SAFETY: the slice has room, and `Simd` promises that a vector is nothing but bytes.
        unsafe {
            dst.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping((&raw const vector).cast(), len)
        };
    }
}
