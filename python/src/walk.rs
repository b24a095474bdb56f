//! The elements of an array in one order, as slices: its own memory where they lie together, and
//! else a buffer.
#![expect(unsafe_code, reason = "reads and writes memory that Python owns")]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

use crate::array::Array;

pub(crate) struct Walk<'a> {
    start: *mut u8,
    width: usize,
    count: usize,
    /// Extents and strides, the innermost first. Those that continue each other are joined.
    axes: Vec<(usize, isize)>,
    array: PhantomData<&'a ()>,
}

// SAFETY: it only describes memory, which stays alive for `'a`. Whoever writes vouches for the rest.
unsafe impl Sync for Walk<'_> {}
// SAFETY: as above.
unsafe impl Send for Walk<'_> {}

/// The axes of `array`, from the least stride to the greatest.
pub(crate) fn memory_order(array: &Array<'_>) -> Vec<usize> {
    let mut order = Vec::from_iter(0..array.shape.len());
    order.sort_unstable_by_key(|&axis| array.strides[axis].unsigned_abs());
    order
}

impl<'a> Walk<'a> {
    /// `order` has each axis once, the innermost first.
    pub(crate) fn new(array: &'a Array<'_>, order: impl Iterator<Item = usize>) -> Self {
        let (count, mut axes) = (array.count(), Vec::<(usize, isize)>::new());
        for axis in order.filter(|&axis| count > 0 && array.shape[axis] > 1) {
            let (extent, stride) = (array.shape[axis], array.strides[axis]);
            match axes.last_mut() {
                Some((inner, step)) if step.checked_mul(*inner as isize) == Some(stride) => {
                    *inner *= extent
                }
                _ => axes.push((extent, stride)),
            }
        }
        if axes.is_empty() {
            axes.push((1, array.width as isize));
        }
        Self { start: array.start, width: array.width, count, axes, array: PhantomData }
    }

    pub(crate) fn in_c_order(array: &'a Array<'_>) -> Self {
        Self::new(array, (0..array.shape.len()).rev())
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        self.axes.len() == 1 && self.axes[0].1 == self.width as isize
    }

    /// The first of `elements`, and how many of them follow each other along the innermost axis.
    fn run(&self, elements: &Range<usize>) -> (*mut u8, usize) {
        assert!(elements.start < elements.end && elements.end <= self.count);
        let (mut rest, mut offset) = (elements.start, 0);
        for &(extent, stride) in &self.axes {
            (rest, offset) = (rest / extent, offset + (rest % extent) as isize * stride);
        }
        let inner = self.axes[0].0;
        (self.start.wrapping_offset(offset), elements.len().min(inner - elements.start % inner))
    }

    fn together(&self, elements: &Range<usize>) -> Option<*mut u8> {
        let (first, len) = self.run(elements);
        (len == elements.len() && self.axes[0].1 == self.width as isize).then_some(first)
    }

    /// Visits each run with its place in a buffer that holds `elements`.
    fn for_each_run(
        &self,
        mut elements: Range<usize>,
        mut visit: impl FnMut(*mut u8, usize, usize),
    ) {
        let (inner, (outer, stride)) = (self.axes[0].0, *self.axes.get(1).unwrap_or(&(1, 0)));
        let mut offset = 0;
        while !elements.is_empty() {
            let (first, len) = self.run(&elements);
            // Whole runs follow each other along the next axis, and need no division to be found.
            let room = outer - elements.start / inner % outer;
            for index in 0..if len == inner { room.min(elements.len() / inner) } else { 1 } {
                visit(first.wrapping_offset(index as isize * stride), offset, len);
                (offset, elements.start) = (offset + len * self.width, elements.start + len);
            }
        }
    }

    /// `elements` is not empty.
    pub(crate) fn read<'b>(&'b self, elements: Range<usize>, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        let (len, stride) = (elements.len() * self.width, self.axes[0].1);
        if let Some(first) = self.together(&elements) {
            // SAFETY: they are elements of the array, and no writer of ours has them.
            return unsafe { slice::from_raw_parts(first, len) };
        }
        buffer.resize(len, 0);
        self.for_each_run(elements, |first, offset, len| {
            let to = buffer[offset..].as_mut_ptr();
            // SAFETY: the run lies in the array, and the buffer has room for it.
            unsafe { copy((first, stride), (to, self.width as isize), len, self.width) };
        });
        buffer
    }

    /// Stores what `fill` leaves in its slice. `elements` is not empty.
    ///
    /// # Safety
    /// The array has passed [`Array::check_out`], nothing else uses these elements meanwhile, and
    /// `fill` writes only initialised bytes.
    pub(crate) unsafe fn write<R>(
        &self,
        elements: Range<usize>,
        buffer: &mut Vec<u8>,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]) -> R,
    ) -> R {
        let (len, stride) = (elements.len() * self.width, self.axes[0].1);
        if let Some(first) = self.together(&elements) {
            // SAFETY: they are elements of the array, and the caller has them to itself.
            return fill(unsafe { slice::from_raw_parts_mut(first.cast(), len) });
        }
        buffer.resize(len, 0);
        // SAFETY: the same memory, and the caller leaves it initialised.
        let result = fill(unsafe { slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), len) });
        self.for_each_run(elements, |first, offset, len| {
            let from = buffer[offset..].as_ptr();
            // SAFETY: as above, and the buffer holds the run.
            unsafe { copy((from, self.width as isize), (first, stride), len, self.width) };
        });
        result
    }

    /// As [`write`](Self::write), with the elements as they are in the slice at first.
    ///
    /// # Safety
    /// The same.
    pub(crate) unsafe fn update<R>(
        &self,
        elements: Range<usize>,
        buffer: &mut Vec<u8>,
        change: impl FnOnce(&mut [u8]) -> R,
    ) -> R {
        // Wherever the buffer is used, this leaves them in it.
        self.read(elements.clone(), buffer);
        // SAFETY: the caller's promise. These are the bytes of an input, which `read` takes as such too.
        unsafe {
            self.write(elements, buffer, |dst| change(&mut *(ptr::from_mut(dst) as *mut [u8])))
        }
    }
}

/// Each side is an address and a stride.
///
/// # Safety
/// Each has `count` elements of `width` bytes, and they do not overlap.
unsafe fn copy(
    (from, step): (*const u8, isize),
    (to, stride): (*mut u8, isize),
    count: usize,
    width: usize,
) {
    let each = |count: usize, width: usize| {
        for index in 0..count as isize {
            // SAFETY: the caller's promise.
            unsafe {
                ptr::copy_nonoverlapping(
                    from.offset(index * step),
                    to.offset(index * stride),
                    width,
                )
            };
        }
    };
    // A constant width is one load and one store.
    match width {
        _ if step == stride => each(1, count * width),
        1 => each(count, 1),
        2 => each(count, 2),
        4 => each(count, 4),
        8 => each(count, 8),
        _ => each(count, width),
    }
}

/// Consecutive parts of `range`, each of `len` but the last.
pub(crate) fn cut(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start.saturating_add(len)))
}
