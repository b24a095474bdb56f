//! Slices of numbers as their bytes, and buffers that fail softly.
#![expect(unsafe_code, reason = "`Plain` promises that a type is nothing but bytes")]

use std::alloc::{Layout, alloc_zeroed};
use std::hint::black_box;
use std::slice;

use anyhow::{Result, ensure};

use super::findings::Kind;
use crate::Plain;

/// What must be left after a buffer has grown, since the small allocations that follow cannot fail softly.
const SLACK: usize = 2 << 20;

/// Makes room for `len` elements in all. A buffer that must grow loses its content, since copying it would
/// take twice the memory meanwhile.
pub(crate) fn make_room<T>(buffer: &mut Vec<T>, len: usize) -> Result<()> {
    if len > buffer.capacity() {
        *buffer = Vec::new();
        let is_small = len.saturating_mul(size_of::<T>()) < SLACK / 64;
        let has_slack = || black_box(&mut Vec::<u8>::new()).try_reserve_exact(SLACK).is_ok();
        ensure!(
            buffer.try_reserve_exact(len).is_ok() && (is_small || has_slack()),
            Kind::OutOfMemory.because("out of memory")
        );
    }
    Ok(())
}

/// Gives a buffer `len` elements, whose values are unspecified.
pub(crate) fn resize<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> Result<()> {
    make_room(buffer, len).map(|()| buffer.resize(len, T::default()))
}

pub(crate) fn bytes_of<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: a `Plain` type has no padding.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

pub(crate) fn bytes_of_mut<T: Plain>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: a `Plain` type has no padding, and any bytes are a valid value of it.
    unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

/// Unlike `vec!`, it leaves fresh pages untouched for every type. `None` if there is no room.
pub(crate) fn zeroed<T: Plain>(count: usize) -> Option<Vec<T>> {
    let layout = Layout::array::<T>(count).ok()?;
    if layout.size() == 0 {
        return Some(Vec::new());
    }
    // SAFETY: the size is not zero.
    let start = unsafe { alloc_zeroed(layout) }.cast::<T>();
    // SAFETY: the global allocator gave it with the layout of `count` values, and zeros are valid.
    (!start.is_null()).then(|| unsafe { Vec::from_raw_parts(start, count, count) })
}
