//! Vectors from and to slices, for kernels that have loops of their own. Where the length of a slice
//! is a constant, the tests of it compile to nothing.

use super::Batch;
use crate::arch::{self, Simd};
use crate::kernel::rarely;
use crate::types::view::{Sink, Streaming};

impl Drop for Streaming {
    fn drop(&mut self) {
        arch::fence();
    }
}

/// A slice that is too short gives zeros.
#[inline(always)]
pub(crate) fn load<L: Simd>(lanes: L, src: &[u8], at: usize) -> L::Vector {
    match at <= src.len() && src.len().wrapping_sub(at) >= size_of::<L::Vector>() {
        // SAFETY: that many bytes are there.
        true => unsafe { lanes.load(src.as_ptr().add(at)) },
        false => lanes.splat(0),
    }
}

/// As many vectors as one has words, each `stride` bytes after the last. The others are zeros, as all
/// are if the slice is too short.
#[inline(always)]
pub(crate) fn load_strided<L: Simd>(lanes: L, src: &[u8], stride: usize) -> [L::Vector; 16] {
    let (mut vectors, len) = ([lanes.splat(0); 16], size_of::<L::Vector>());
    if src.len() >= stride.saturating_mul(len / 4 - 1).saturating_add(len) {
        for (index, vector) in vectors.iter_mut().enumerate().take(len / 4) {
            // SAFETY: the last of them ends within the slice.
            *vector = unsafe { lanes.load(src.as_ptr().add(index.wrapping_mul(stride))) };
        }
    }
    vectors
}

/// Loads the first half of a vector.
#[inline(always)]
pub(crate) fn load_front<L: Simd>(lanes: L, src: &[u8]) -> L::Vector {
    let (mut vector, len) = (lanes.splat(0), size_of::<L::Vector>() / 2);
    if src.len() >= len {
        // SAFETY: that many bytes are there, and `Simd` promises that any bytes are a vector.
        unsafe { (&raw mut vector).cast::<u8>().copy_from_nonoverlapping(src.as_ptr(), len) };
    }
    vector
}

/// Fills `dst`, whose length should be a constant, with the first bytes of `vectors`.
#[inline(always)]
pub(crate) fn store<L: Simd>(_: L, dst: &mut [Sink], vectors: Batch<L>) {
    let len = dst.len().min(size_of::<Batch<L>>());
    // SAFETY: both have that many bytes, and `Simd` promises that a vector is nothing but bytes.
    unsafe { dst.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(vectors.as_ptr().cast(), len) };
}

/// As `store` for whole vectors, but past the caches if that is allowed and `dst` is aligned.
#[inline(always)]
pub(crate) fn stream<L: Simd>(
    lanes: L,
    dst: &mut [Sink],
    vectors: Batch<L>,
    streaming: Option<&Streaming>,
) {
    let (start, len) = (dst.as_mut_ptr().cast::<u8>(), size_of::<L::Vector>());
    if rarely(streaming.is_some()) && start.addr().is_multiple_of(16) {
        // SAFETY: the slice has room and is aligned, and `Streaming` ends with the fence.
        unrolled!(i < 4 => if i < dst.len() / len { unsafe { lanes.stream_in_sixteens(start.add(i * len), vectors[i]) } });
    } else {
        // SAFETY: the slice has room.
        unrolled!(i < 4 => if i < dst.len() / len { unsafe { lanes.store(start.add(i * len), vectors[i]) } });
    }
}
