//! Gathers the elements of a view, such as a transposed tensor, in few reads.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::Result;

use crate::checkpoint::memory::resize;

/// The most bytes that are read before they are picked from, while they lie in the L2 cache.
const WINDOW_BYTES: u64 = 512 << 10;
/// Reading this many unwanted bytes costs about as much as a read of its own.
const GAP_BYTES: u64 = 2 << 10;

#[derive(Clone, Copy)]
struct Axis {
    extent: u64,
    /// The elements from one index to the next, in the file and in the result.
    stored: u64,
    made: u64,
}

pub(crate) struct Strides {
    /// The bytes in an element: 1, 2, 4 or 8.
    pub(super) width: usize,
    /// The outermost comes first. Each has several indexes.
    axes: Box<[Axis]>,
}

type Read<'a> = &'a mut dyn FnMut(u64, &mut [u8]) -> Result<()>;

/// The elements from the first of a box to its last.
fn span(axes: &[Axis]) -> u64 {
    1 + axes.iter().map(|axis| (axis.extent - 1) * axis.stored).sum::<u64>()
}

impl Strides {
    /// Returns `None` if the elements lie in order. Their count and their span must fit 64 bits.
    pub(crate) fn new(shape: &[u64], strides: &[u64], width: usize) -> Option<Self> {
        if shape.contains(&0) {
            return None;
        }
        let (mut axes, mut made) = (Vec::<Axis>::new(), 1);
        for (&extent, &stored) in shape.iter().zip(strides).rev().filter(|(extent, _)| **extent > 1)
        {
            match axes.last_mut() {
                Some(inner) if inner.stored.checked_mul(inner.extent) == Some(stored) => {
                    inner.extent *= extent
                }
                _ => axes.push(Axis { extent, stored, made }),
            }
            made *= extent;
        }
        axes.reverse();
        (!matches!(axes[..], [] | [Axis { stored: 1, .. }]))
            .then(|| Self { width, axes: axes.into() })
    }

    /// Fills `made` with the `elements`, which count with the last axis fastest.
    pub(super) fn gather(
        &self,
        elements: Range<u64>,
        read: Read<'_>,
        window: &mut Vec<u8>,
        made: &mut [u8],
    ) -> Result<()> {
        let mut at = elements.start;
        while at < elements.end {
            // The largest box that starts here takes some indexes of one axis, and all of those within it.
            let left = elements.end - at;
            let is_whole = |axis: &Axis| at.is_multiple_of(axis.made) && axis.made <= left;
            let mut axes = self.axes[self.axes.iter().position(is_whole).unwrap_or(0)..].to_vec();
            let Axis { extent, made: step, .. } = axes[0];
            axes[0].extent = (extent - at / step % extent).min(left / step);
            let count = axes[0].extent * step;
            let first =
                self.axes.iter().map(|axis| at / axis.made % axis.extent * axis.stored).sum();
            axes.sort_by_key(|axis| Reverse(axis.stored));
            let made = &mut made[(at - elements.start) as usize * self.width..];
            self.gather_box(&mut axes, first, read, window, made)?;
            at += count;
        }
        Ok(())
    }

    /// The `axes` have the widest stride first. The box is halved until it fits the window with little waste.
    fn gather_box(
        &self,
        axes: &mut [Axis],
        first: u64,
        read: Read<'_>,
        window: &mut Vec<u8>,
        made: &mut [u8],
    ) -> Result<()> {
        let (width, widest) =
            (self.width as u64, axes.iter().position(|axis| axis.extent > 1).unwrap_or(0));
        let is_dense = |at: usize| {
            axes[at].extent == 1
                || axes[at].stored.saturating_sub(span(&axes[at + 1..])) * width <= GAP_BYTES
        };
        // The window leaves out the gaps along the widest axis, if each index takes a read of its own.
        let (reads, run) = if is_dense(widest) {
            (1, span(axes))
        } else {
            (axes[widest].extent, span(&axes[widest + 1..]))
        };
        if reads.saturating_mul(run * width) <= WINDOW_BYTES
            && (widest + 1..axes.len()).all(is_dense)
        {
            resize(window, (reads * run * width) as usize)?;
            for (part, at) in window.chunks_mut((run * width) as usize).zip(0..) {
                read((first + at * axes[widest].stored) * width, part)?;
            }
            let mut held = axes.to_vec();
            if reads > 1 {
                held[widest].stored = run;
            }
            match self.width {
                1 => pick::<1>(&held, window, made),
                2 => pick::<2>(&held, window, made),
                4 => pick::<4>(&held, window, made),
                _ => pick::<8>(&held, window, made),
            }
            return Ok(());
        }
        let whole = axes[widest];
        for part in [0..whole.extent / 2, whole.extent / 2..whole.extent] {
            axes[widest].extent = part.end - part.start;
            let made = &mut made[(part.start * whole.made * width) as usize..];
            self.gather_box(axes, first + part.start * whole.stored, read, window, made)?;
        }
        axes[widest] = whole;
        Ok(())
    }
}

/// Copies the elements of a box from its window.
fn pick<const WIDTH: usize>(axes: &[Axis], stored: &[u8], made: &mut [u8]) {
    fn nest<T: Copy>(outer: &[Axis], inner: Axis, stored: &[T], made: &mut [T]) {
        let (axis, rest) =
            outer.split_first().map_or((inner, None), |(&axis, rest)| (axis, Some(rest)));
        let places = (0..axis.extent as usize)
            .map(|at| (at * axis.stored as usize, at * axis.made as usize));
        match rest {
            Some(rest) => {
                places.for_each(|(from, to)| nest(rest, inner, &stored[from..], &mut made[to..]))
            }
            None => places.for_each(|(from, to)| made[to] = stored[from]),
        }
    }
    // The inner loop writes neighbours, unless that would make it short.
    let rank = |&at: &usize| (axes[at].extent.min(16), Reverse(axes[at].made));
    let Some(inner) = (0..axes.len()).max_by_key(rank) else { return };
    let outer = Vec::from_iter(
        (0..axes.len()).filter(|&at| at != inner && axes[at].extent > 1).map(|at| axes[at]),
    );
    nest(&outer, axes[inner], stored.as_chunks::<WIDTH>().0, made.as_chunks_mut::<WIDTH>().0);
}
