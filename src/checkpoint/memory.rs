//! Buffers that fail softly.

use std::hint::black_box;

use anyhow::{Result, ensure};

use super::findings::Kind;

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
