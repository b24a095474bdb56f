//! Conversions whose two sides lie together along different axes. They are stacks of matrices, which
//! the library transposes.
#![expect(unsafe_code, reason = "reads and writes memory that Python owns")]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use lanecast::{Converter, Format, Threads};
use pyo3::prelude::*;

use crate::array::{Array, Axes};
use crate::elements::{Axis, joined_axes};
use crate::options::refused;
use crate::running::{LONGEST_STEP, Watch, cut};
use crate::runs::pays_to_transpose;

/// Each pair is for the source and for the destination.
pub(crate) struct Matrices<'a> {
    starts: [*mut u8; 2],
    widths: [usize; 2],
    /// The axes in the destination's order, the innermost first. The first counts the source's rows.
    axes: Axes<Axis<2>>,
    /// The axis along which the source lies together.
    columns: usize,
    arrays: PhantomData<&'a ()>,
}

// SAFETY: it only describes memory, which stays alive for `'a`. Whoever writes vouches for the rest.
unsafe impl Sync for Matrices<'_> {}

impl<'a> Matrices<'a> {
    /// The arrays have one shape.
    pub(crate) fn of(src: &'a Array<'_>, dst: &'a Array<'_>) -> Option<Self> {
        let (axes, widths) =
            (joined_axes([src, dst], dst.order().into_iter()), [src.width, dst.width]);
        let lies_together =
            |axis: &Axis<2>, side: usize| axis.strides[side] == widths[side] as isize;
        let columns =
            axes.iter().position(|axis| lies_together(axis, 0)).filter(|&axis| axis > 0)?;
        let (down, across) = (axes[0], axes[columns]);
        let fits = lies_together(&down, 1)
            && across.strides[1] > 0
            && (across.strides[1] as usize).is_multiple_of(widths[1])
            && pays_to_transpose([down.extent, across.extent], down.strides[0], widths[0]);
        fits.then_some(Self {
            starts: [src.start, dst.start],
            widths,
            axes,
            columns,
            arrays: PhantomData,
        })
    }

    /// Whether the library would share a single matrix between threads.
    pub(crate) fn are_large(&self) -> bool {
        let values = self.axes[0].extent * self.axes[self.columns].extent;
        Threads::can_share(values.saturating_mul(self.widths[0] + self.widths[1]))
    }

    /// The places along the destination's outermost axis that make a slab. Fewer columns than these
    /// would use only a part of each cache line.
    fn slab(&self) -> usize {
        if self.columns == self.axes.len() - 1 { 64 } else { 1 }
    }

    /// Slabs lie apart from each other in the destination.
    pub(crate) fn slabs(&self) -> usize {
        self.axes[self.axes.len() - 1].extent.div_ceil(self.slab())
    }

    /// # Safety
    /// The destination has passed its checks, and nothing else uses these `slabs` of it meanwhile.
    pub(crate) unsafe fn convert(
        &self,
        slabs: Range<usize>,
        converter: Converter,
        [from, to]: [Format; 2],
        watch: &Watch,
    ) -> PyResult<()> {
        let mut ranges = Axes::from_iter(self.axes.iter().map(|axis| 0..axis.extent));
        let outermost = &mut ranges[self.axes.len() - 1];
        *outermost = slabs.start * self.slab()..outermost.end.min(slabs.end * self.slab());
        let [rows, columns] =
            [0, self.columns].map(|axis| std::mem::replace(&mut ranges[axis], 0..1));
        let (down, across) = (self.axes[0].strides, self.axes[self.columns].strides);
        let pitches = [down[0] as usize, across[1] as usize];
        let strides = [0, 1].map(|side| pitches[side] / self.widths[side]);
        let width = columns.len().min(LONGEST_STEP.isqrt());
        for matrix in 0..ranges.iter().map(Range::len).product() {
            let (mut rest, mut starts) = (matrix, self.starts);
            for (axis, range) in self.axes.iter().zip(&ranges) {
                let index = (range.start + rest % range.len()) as isize;
                starts =
                    [0, 1].map(|side| starts[side].wrapping_offset(index * axis.strides[side]));
                rest /= range.len();
            }
            for (rows, columns) in cut(columns.clone(), width).flat_map(|columns| {
                cut(rows.clone(), LONGEST_STEP / width).map(move |rows| (rows, columns.clone()))
            }) {
                watch.check()?;
                let [(src, src_len), (dst, dst_len)] = [(0, &rows, &columns), (1, &columns, &rows)]
                    .map(|(side, outer, inner)| {
                        let (pitch, width) = (pitches[side], self.widths[side]);
                        let first =
                            starts[side].wrapping_add(outer.start * pitch + inner.start * width);
                        (first, (outer.len() - 1) * pitch + inner.len() * width)
                    });
                // SAFETY: each runs from one element of its array to another. That of the destination is
                // within the caller's slabs, and apart from the source.
                let (src, dst) = unsafe {
                    (
                        slice::from_raw_parts(src, src_len),
                        slice::from_raw_parts_mut(dst.cast::<MaybeUninit<u8>>(), dst_len),
                    )
                };
                let shape = [rows.len(), columns.len()];
                converter
                    .convert_bytes_transposed(src, from, dst, to, shape, strides)
                    .map_err(refused)?;
            }
        }
        Ok(())
    }
}
