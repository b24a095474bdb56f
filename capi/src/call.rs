//! What every call does with its pointers and its options.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::{Pod, pod_collect_to_vec, try_cast_slice};
use lanecast::{Converter, Endian};

use crate::backend;
use crate::types::*;

pub(crate) type Checked<T> = Result<T, lanecast_status>;
pub(crate) type Room = [MaybeUninit<u8>];

#[inline(always)]
pub(crate) fn guarded(call: impl FnOnce() -> Checked<()>) -> lanecast_status {
    let result = catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(LANECAST_ERROR_INTERNAL));
    result.err().unwrap_or(LANECAST_OK)
}

/// The converter, and the byte orders of the source and of the destination.
///
/// # Safety
/// `options` is null, or points to options.
#[inline(always)]
pub(crate) unsafe fn settings(
    options: *const lanecast_options,
) -> Checked<(Converter, [Endian; 2])> {
    // SAFETY: as the caller promises. Any bytes are options.
    let Some(options) =
        NonNull::new(options.cast_mut()).map(|options| unsafe { options.read_unaligned() })
    else {
        return Ok((backend::converter(), [Endian::NATIVE; 2]));
    };
    let converter = converter(&options)?.with_backend(backend::current());
    Ok((converter, [endian(options.src_endian)?, endian(options.dst_endian)?]))
}

/// Some of the caller's bytes. The pointer is not null, and their end is an address.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Span {
    start: NonNull<u8>,
    len: usize,
}

impl Span {
    /// Describes `count` elements of `width` bytes each.
    pub(crate) fn new<T>(
        start: *const T,
        count: impl TryInto<usize>,
        width: usize,
    ) -> Checked<Self> {
        let count = count.try_into().or(Err(LANECAST_ERROR_SIZE))?;
        if count == 0 {
            return Ok(Self { start: NonNull::dangling(), len: 0 });
        }
        let start = NonNull::new(start.cast_mut().cast()).ok_or(LANECAST_ERROR_NULL)?;
        let fits =
            |&len: &usize| isize::try_from(len).is_ok() && start.addr().checked_add(len).is_some();
        Ok(Self { start, len: count.checked_mul(width).filter(fits).ok_or(LANECAST_ERROR_SIZE)? })
    }

    /// Describes one struct, or nothing if the pointer is null.
    pub(crate) fn optional<T>(start: *const T) -> Checked<Self> {
        Self::new(start, !start.is_null(), size_of::<T>())
    }

    fn overlaps(self, other: Self) -> bool {
        let [a, b] = [self, other].map(|span| span.start.addr().get());
        a.max(b) < (a + self.len).min(b + other.len)
    }
}

/// Refuses a span that is `written` if it overlaps any other.
///
/// # Safety
/// Each span is memory that can be read or written, and that nothing else changes during `'a`.
#[inline(always)]
pub(crate) unsafe fn slices<'a, const R: usize, const W: usize>(
    read: [Span; R],
    written: [Span; W],
) -> Checked<([&'a [u8]; R], [&'a mut Room; W])> {
    for (index, span) in written.iter().enumerate() {
        let overlaps = |others: &[Span]| others.iter().any(|other| other.overlaps(*span));
        if overlaps(&read) || overlaps(&written[..index]) {
            return Err(LANECAST_ERROR_OVERLAP);
        }
    }
    // SAFETY: as the caller promises. What is written lies apart, and is taken as uninitialised.
    Ok(unsafe {
        (
            read.map(|span| from_raw_parts(span.start.as_ptr(), span.len)),
            written.map(|span| from_raw_parts_mut(span.start.as_ptr().cast(), span.len)),
        )
    })
}

/// The caller's array, or a copy of it if it is not aligned.
pub(crate) fn aligned<T: Pod>(bytes: &[u8]) -> Cow<'_, [T]> {
    try_cast_slice(bytes).map_or_else(|_| pod_collect_to_vec(bytes).into(), Cow::from)
}

/// Does nothing unless the `room` is that of a `T`.
pub(crate) fn store<T>(room: &mut Room, value: T) {
    if room.len() == size_of::<T>() {
        // SAFETY: it fits, and the room may hold any bytes.
        unsafe { room.as_mut_ptr().cast::<T>().write_unaligned(value) }
    }
}
