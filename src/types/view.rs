//! Values and slices seen as other types, with no copy.
#![expect(unsafe_code, reason = "reinterprets memory")]

use core::mem::{MaybeUninit, transmute_copy};
use core::{ptr, slice};

/// A type that is nothing but bytes.
///
/// # Safety
/// It has no padding and no interior mutability, and every bit pattern is a valid value.
pub(crate) unsafe trait Bytes: Copy {}

/// A byte of a destination. It can be written but not read, as it may be uninitialised.
#[repr(transparent)]
pub(crate) struct Sink(MaybeUninit<u8>);

/// `u8` or `MaybeUninit<u8>`: a byte of a destination that is never read. After a call has
/// succeeded, all of its destination is initialised, except for gaps that strides leave. Sealed.
///
/// ```
/// let mut swapped = [core::mem::MaybeUninit::uninit(); 2];
/// lanecast::swap_raw(&[1, 2], &mut swapped, 2)?;
/// # Ok::<(), lanecast::Error>(())
/// ```
#[expect(private_bounds, reason = "a private supertrait seals it")]
pub trait OutputByte: Copy + AsSink {}

pub(crate) trait AsSink: Sized {
    fn as_sinks(dst: &mut [Self]) -> &mut [Sink];
}

impl OutputByte for u8 {}
impl AsSink for u8 {
    fn as_sinks(dst: &mut [Self]) -> &mut [Sink] {
        Sink::of(dst)
    }
}

impl OutputByte for MaybeUninit<u8> {}
impl AsSink for MaybeUninit<u8> {
    fn as_sinks(dst: &mut [Self]) -> &mut [Sink] {
        Sink::of_uninit(dst)
    }
}

impl Sink {
    #[inline(always)]
    pub(crate) fn of_output(dst: &mut [impl OutputByte]) -> &mut [Self] {
        AsSink::as_sinks(dst)
    }

    #[inline(always)]
    pub(crate) fn of<T: Bytes>(dst: &mut [T]) -> &mut [Self] {
        // SAFETY: the same memory, and a `Sink` takes only initialised bytes, which make valid `T`s.
        unsafe { slice::from_raw_parts_mut(dst.as_mut_ptr().cast(), size_of_val(dst)) }
    }

    #[inline(always)]
    pub(crate) fn of_uninit<T: Bytes>(dst: &mut [MaybeUninit<T>]) -> &mut [Self] {
        // SAFETY: the same memory, and neither type asks anything of its content.
        unsafe { slice::from_raw_parts_mut(dst.as_mut_ptr().cast(), size_of_val(dst)) }
    }

    #[inline(always)]
    pub(crate) fn copy(src: &[u8], dst: &mut [Self]) {
        let len = src.len().min(dst.len());
        // SAFETY: both slices have `len` bytes, and a shared and a mutable slice never overlap.
        unsafe { ptr::copy_nonoverlapping(src.as_ptr(), dst.as_mut_ptr().cast(), len) }
    }
}

/// Room on the stack that costs nothing until it is used.
pub(crate) struct Scratch<T, const N: usize> {
    elements: MaybeUninit<[T; N]>,
    initialised: usize,
}

impl<T: Bytes, const N: usize> Scratch<T, N> {
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(crate) const fn new() -> Self {
        Self { elements: MaybeUninit::uninit(), initialised: 0 }
    }

    /// At most `len` elements, which are zero or as they were left.
    #[inline(always)]
    pub(crate) fn first(&mut self, len: usize) -> &mut [T] {
        let (start, len) = (self.elements.as_mut_ptr().cast::<T>(), len.min(N));
        if len > self.initialised {
            // SAFETY: the elements lie within the array.
            unsafe { start.add(self.initialised).write_bytes(0, len - self.initialised) };
            self.initialised = len;
        }
        // SAFETY: that many are initialised, and zero bytes are a valid `T`.
        unsafe { slice::from_raw_parts_mut(start, len) }
    }
}

/// Writes `change` of each `A` in `src` to `dst`, as many as both hold, at any alignment.
#[inline(always)]
pub(crate) fn map<A: Bytes, B: Bytes>(
    src: &[u8],
    dst: &mut [Sink],
    mut change: impl FnMut(A) -> B,
) {
    let (from, to) = (src.as_ptr().cast::<A>(), dst.as_mut_ptr().cast::<B>());
    for index in 0..(src.len() / size_of::<A>()).min(dst.len() / size_of::<B>()) {
        // SAFETY: both elements lie within their slices, and any bytes are a valid `A`.
        unsafe { to.add(index).write_unaligned(change(from.add(index).read_unaligned())) }
    }
}

/// All the whole `T`s in `src`, at any alignment.
#[inline(always)]
pub(crate) fn each<T: Bytes>(src: &[u8]) -> impl Iterator<Item = T> {
    // SAFETY: each chunk has the size of a `T`, and any bytes are a valid one.
    src.chunks_exact(size_of::<T>()).map(
        #[inline(always)]
        |bytes| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() },
    )
}

#[inline(always)]
pub(crate) fn map_in_place<T: Bytes>(data: &mut [u8], change: impl Fn(T) -> T) {
    let start = data.as_mut_ptr().cast::<T>();
    for index in 0..data.len() / size_of::<T>() {
        // SAFETY: the element lies within the slice, and any bytes are a valid `T`.
        unsafe { start.add(index).write_unaligned(change(start.add(index).read_unaligned())) }
    }
}

/// The memory of `values` as all the whole `B`s that fit.
#[inline(always)]
pub(crate) const fn slice_as<A: Bytes, B: Bytes>(values: &[A]) -> &[B] {
    const { assert!(align_of::<B>() <= align_of::<A>()) };
    // SAFETY: aligned, no longer than `values`, and any bytes are valid `B`s.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values) / size_of::<B>()) }
}

#[inline(always)]
pub(crate) const fn slice_as_mut<A: Bytes, B: Bytes>(values: &mut [A]) -> &mut [B] {
    const { assert!(align_of::<B>() <= align_of::<A>()) };
    let len = size_of_val(values) / size_of::<B>();
    // SAFETY: as in `slice_as`, and any `B`s that are written are valid `A`s.
    unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), len) }
}

/// The first bytes of `value` as a `B`, or zero bytes if it is too short for that.
#[inline(always)]
pub(crate) const fn prefix<A: Bytes, B: Bytes>(value: A) -> B {
    if size_of::<B>() <= size_of::<A>() {
        // SAFETY: `value` is long enough, and any bytes are a valid `B`.
        unsafe { transmute_copy(&value) }
    } else {
        // SAFETY: any bytes are a valid `B`.
        unsafe { core::mem::zeroed() }
    }
}

/// The bits of a number, zero-extended.
#[inline(always)]
pub(crate) const fn to_bits<T: Bytes>(number: T) -> u128 {
    const { assert!(matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16)) };
    match size_of::<T>() {
        1 => prefix::<T, u8>(number) as u128,
        2 => prefix::<T, u16>(number) as u128,
        4 => prefix::<T, u32>(number) as u128,
        8 => prefix::<T, u64>(number) as u128,
        _ => prefix(number),
    }
}

/// The number that has the low bits of `bits`.
#[inline(always)]
pub(crate) const fn from_bits<T: Bytes>(bits: u128) -> T {
    const { assert!(matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16)) };
    match size_of::<T>() {
        1 => prefix(bits as u8),
        2 => prefix(bits as u16),
        4 => prefix(bits as u32),
        8 => prefix(bits as u64),
        _ => prefix(bits),
    }
}

/// Allows stores past the caches. It must be dropped before their memory is used in any other way: where
/// the kernels make such stores, that is a fence.
pub(crate) struct Streaming;
