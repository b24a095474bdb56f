//! Where the elements of an array lie.

use std::ops::Range;

use smallvec::SmallVec;

/// Something for each axis. An allocation would be a good part of a short call.
pub(crate) type Axes<T> = SmallVec<[T; 4]>;

#[derive(Default, PartialEq)]
pub(crate) struct Memory {
    pub(crate) start: *mut u8,
    /// Bytes in an element.
    pub(crate) width: usize,
    pub(crate) shape: Axes<usize>,
    /// The strides count bytes.
    pub(crate) strides: Axes<isize>,
    count: usize,
    /// The elements follow each other in C order.
    pub(crate) is_contiguous: bool,
}

/// The strides that leave no gaps. `order` has each axis once, the innermost first.
pub(super) fn dense_strides(
    shape: &[usize],
    order: impl Iterator<Item = usize>,
    width: usize,
) -> Axes<isize> {
    let (mut strides, mut stride) = (Axes::from_elem(0, shape.len()), width as isize);
    for axis in order {
        (strides[axis], stride) = (stride, stride.saturating_mul(shape[axis].max(1) as isize));
    }
    strides
}

impl Memory {
    /// Fills in a default one. `axes` are extents and strides, the outermost first.
    #[inline]
    pub(super) fn describe(
        &mut self,
        start: *mut u8,
        width: usize,
        axes: impl Iterator<Item = (usize, isize)>,
    ) {
        let (mut count, mut is_contiguous, mut outer) = (1usize, true, None);
        for (extent, stride) in axes {
            self.shape.push(extent);
            self.strides.push(stride);
            if extent != 1 {
                is_contiguous &= outer.is_none() || outer == stride.checked_mul(extent as isize);
                (count, outer) = (count.saturating_mul(extent), Some(stride));
            }
        }
        is_contiguous &= outer.is_none_or(|innermost| innermost == width as isize);
        (self.start, self.width, self.count, self.is_contiguous) =
            (start, width, count, is_contiguous || count == 0);
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// The axes from the least stride to the greatest, and in C order where strides are equal.
    pub(crate) fn order(&self) -> Axes<usize> {
        let mut order = Axes::from_iter((0..self.shape.len()).rev());
        if !self.is_contiguous {
            order.sort_by_key(|&axis| self.strides[axis].unsigned_abs());
        }
        order
    }

    /// From the lowest address of an element to beyond the highest.
    pub(super) fn bytes(&self) -> Range<usize> {
        if self.count == 0 {
            return 0..0;
        } else if self.is_contiguous {
            return self.start.addr()
                ..self.start.addr().saturating_add(self.count.saturating_mul(self.width));
        }
        let mut bytes = self.start.addr()..self.start.addr().saturating_add(self.width);
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            let end = if stride < 0 { &mut bytes.start } else { &mut bytes.end };
            *end = end.saturating_add_signed(stride.saturating_mul(extent as isize - 1));
        }
        bytes
    }

    /// Whether each stride steps over all that the smaller ones reach, so that no elements overlap.
    pub(super) fn is_spread_out(&self) -> bool {
        let step = |reach: usize, axis: usize| {
            let (stride, extent) = (self.strides[axis].unsigned_abs(), self.shape[axis]);
            (extent == 1 || stride >= reach)
                .then(|| reach.saturating_add(stride.saturating_mul(extent - 1)))
        };
        self.is_contiguous || self.order().into_iter().try_fold(self.width, step).is_some()
    }
}
