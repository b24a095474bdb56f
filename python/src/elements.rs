//! The elements of an array in one order, as slices: its own memory where they lie together, and
//! else a buffer.
#![expect(unsafe_code, reason = "reads and writes memory that Python owns")]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

use smallvec::smallvec;

use crate::array::{Array, Axes};
use crate::running::LONGEST_STEP;
use crate::runs::Runs;

/// An axis that `N` arrays of one shape have.
#[derive(Clone, Copy)]
pub(crate) struct Axis<const N: usize> {
    pub(crate) extent: usize,
    /// The strides count bytes.
    pub(crate) strides: [isize; N],
}

/// The axes in `order`, which has each once and the innermost first. Those that continue each other
/// in all the arrays are joined. There is at least one.
pub(crate) fn joined_axes<const N: usize>(
    arrays: [&Array<'_>; N],
    order: impl Iterator<Item = usize>,
) -> Axes<Axis<N>> {
    let (shape, mut axes) = (&arrays[0].shape, Axes::<Axis<N>>::new());
    for axis in order.filter(|&axis| arrays[0].count() > 0 && shape[axis] > 1) {
        let (extent, strides) = (shape[axis], arrays.map(|array| array.strides[axis]));
        match axes.last_mut() {
            Some(inner)
                if inner.strides.map(|step| step.checked_mul(inner.extent as isize))
                    == strides.map(Some) =>
            {
                inner.extent *= extent
            }
            _ => axes.push(Axis { extent, strides }),
        }
    }
    if axes.is_empty() {
        axes.push(Axis { extent: 1, strides: arrays.map(|array| array.width as isize) });
    }
    axes
}

/// How many elements to take at a time. Those that go through buffers stay in the L2 cache.
pub(crate) fn step(is_direct: bool) -> usize {
    if is_direct { LONGEST_STEP } else { 16 << 10 }
}

/// A transposed source is best read many runs at once.
pub(crate) fn step_for([reader, _]: &[Elements<'_>; 2], is_direct: bool) -> usize {
    if reader.is_transposed() && !is_direct { 128 << 10 } else { step(is_direct) }
}

pub(crate) struct Elements<'a> {
    start: *mut u8,
    width: usize,
    count: usize,
    /// Extents and strides, the innermost first.
    axes: Axes<(usize, isize)>,
    array: PhantomData<&'a ()>,
}

// SAFETY: it only describes memory, which stays alive for `'a`. Whoever writes vouches for the rest.
unsafe impl Sync for Elements<'_> {}
// SAFETY: as above.
unsafe impl Send for Elements<'_> {}

impl<'a> Elements<'a> {
    /// `order` has each axis once, the innermost first.
    fn new(array: &'a Array<'_>, order: impl Iterator<Item = usize>) -> Self {
        let axes = joined_axes([array], order);
        Self::along(array, axes.iter().map(|axis| (axis.extent, axis.strides[0])).collect())
    }

    #[inline]
    fn along(array: &'a Array<'_>, axes: Axes<(usize, isize)>) -> Self {
        Self {
            start: array.start,
            width: array.width,
            count: array.count(),
            axes,
            array: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn in_c_order(array: &'a Array<'_>) -> Self {
        match array.is_contiguous {
            true => Self::along(array, smallvec![(array.count().max(1), array.width as isize)]),
            false => Self::new(array, (0..array.shape.len()).rev()),
        }
    }

    /// Both arrays, which have one shape, in the order of the destination's memory.
    #[inline]
    pub(crate) fn in_step(src: &'a Array<'_>, dst: &'a Array<'_>) -> [Self; 2] {
        if dst.is_contiguous {
            return [Self::in_c_order(src), Self::in_c_order(dst)];
        }
        let order = dst.order();
        [src, dst].map(|array| Self::new(array, order.iter().copied()))
    }

    /// The same memory with each byte as an element, if it is contiguous.
    pub(crate) fn into_bytes(self) -> Option<Self> {
        let count = self.count * self.width;
        let axes = smallvec![(count.max(1), 1)];
        self.is_contiguous().then_some(Self { width: 1, count, axes, ..self })
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        self.axes.len() == 1 && self.axes[0].1 == self.width as isize
    }

    /// Whether the elements lie together along the second axis, so that many runs are best read at once.
    pub(crate) fn is_transposed(&self) -> bool {
        self.axes.get(1).is_some_and(|&(_, stride)| stride == self.width as isize)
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

    /// Visits all runs, with their place in a buffer that holds `elements`.
    fn for_all_runs(&self, mut elements: Range<usize>, mut visit: impl FnMut(Runs, usize)) {
        let (inner, (outer, stride)) = (self.axes[0].0, *self.axes.get(1).unwrap_or(&(1, 0)));
        let mut offset = 0;
        while !elements.is_empty() {
            let (first, len) = self.run(&elements);
            // Whole runs follow each other along the next axis, and need no division to be found.
            let room = outer - elements.start / inner % outer;
            let count = if len == inner { room.min(elements.len() / inner) } else { 1 };
            let runs = Runs {
                first,
                width: self.width,
                counts: [len, count],
                strides: [self.axes[0].1, stride],
            };
            visit(runs, offset);
            (offset, elements.start) = (offset + runs.bytes(), elements.start + count * len);
        }
    }

    /// `elements` is not empty.
    pub(crate) fn read<'b>(&'b self, elements: Range<usize>, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        let len = elements.len() * self.width;
        if let Some(first) = self.together(&elements) {
            // SAFETY: they are elements of the array, and no writer of ours has them.
            return unsafe { slice::from_raw_parts(first, len) };
        }
        buffer.resize(len, 0);
        // SAFETY: as above. A destination lies apart from all that its sources span.
        self.for_all_runs(elements, |runs, offset| unsafe { runs.gather(&mut buffer[offset..]) });
        buffer
    }

    /// Stores what `fill` leaves in its slice. `elements` is not empty.
    ///
    /// # Safety
    /// The array has passed its checks as a destination, nothing else uses these elements meanwhile, and
    /// `fill` writes only initialised bytes.
    pub(crate) unsafe fn write<R>(
        &self,
        elements: Range<usize>,
        buffer: &mut Vec<u8>,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]) -> R,
    ) -> R {
        let len = elements.len() * self.width;
        if let Some(first) = self.together(&elements) {
            // SAFETY: they are elements of the array, and the caller has them to itself.
            return fill(unsafe { slice::from_raw_parts_mut(first.cast(), len) });
        }
        buffer.resize(len, 0);
        // SAFETY: the same memory, and the caller leaves it initialised.
        let result = fill(unsafe { slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), len) });
        // SAFETY: they are elements of the array, and the caller has them to itself.
        self.for_all_runs(elements, |runs, offset| unsafe { runs.scatter(&buffer[offset..]) });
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
