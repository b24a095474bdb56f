//! Slices of numbers as their bytes.
#![expect(unsafe_code, reason = "`Plain` promises that a type is nothing but bytes")]

use std::alloc::{Layout, alloc_zeroed};
use std::slice;

use crate::Plain;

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
