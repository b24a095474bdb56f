//! Some consecutive values of a quantised tensor, and which codes and scales are theirs.

use core::ops::Range;

use super::block_encoding::BlockEncoding;
use super::error::{Error, ErrorKind};

/// Consecutive values of a stack of matrices in scaled blocks, in row-major order.
///
/// A tensor that does not fit in memory, or that threads share, is cut into pieces. Each says which
/// of the tensor's codes and scales it needs, and a call on it takes just those.
///
/// ```
/// use lanecast::{BlockEncoding, Code, Piece, ScaleType};
///
/// let mxfp4 = Piece::new(BlockEncoding::new(Code::F4x2, ScaleType::E8M0, [1, 32]), &[4, 64])?;
/// let rows = mxfp4.part(64..192)?;
/// assert_eq!((rows.codes(), rows.scales()), (32..96, 2..6));
/// assert_eq!(mxfp4.cut(100).map(|piece| piece.values().end).collect::<Vec<_>>(), [96, 192, 256]);
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Piece {
    pub(crate) encoding: BlockEncoding,
    pub(crate) grid: Grid,
    start: u64,
    end: u64,
    /// They are kept, since finding them takes a dozen divisions.
    scales: (u64, u64),
}

/// The blocks of a stack, with no extent of 0. Rows and matrices are joined wherever that gives each
/// value the same scale, so blocks that follow each other in memory lie in one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grid {
    /// The rows and the columns of one matrix.
    pub(crate) rows: u64,
    pub(crate) columns: u64,
    /// The rows and the columns of one block.
    pub(crate) height: u64,
    pub(crate) width: u64,
    pub(crate) blocks_in_a_row: u64,
}

impl Grid {
    /// Also returns how many blocks there are.
    #[inline(always)]
    fn new(
        count: u64,
        [mut rows, mut columns]: [u64; 2],
        [height, width]: [u64; 2],
    ) -> (Self, u64) {
        let (mut height, mut width) = (height.min(rows), width.min(columns));
        // One short row would spend most of its time in the divisions.
        if height * width == count {
            return (
                Self { rows: 1, columns: count, height: 1, width: count, blocks_in_a_row: 1 },
                1,
            );
        }
        if width == columns {
            (rows, columns, height, width) = (1, rows * columns, 1, height * width);
        }
        if height == 1 && columns % width == 0 {
            (rows, columns) = (1, count);
        }
        let grid = Self { rows, columns, height, width, blocks_in_a_row: columns.div_ceil(width) };
        (grid, grid.first_scale(count / columns))
    }

    /// The index of the first scale of a row, which is counted through the whole stack.
    #[inline]
    pub(crate) fn first_scale(self, row: u64) -> u64 {
        (row / self.rows * self.rows.div_ceil(self.height) + row % self.rows / self.height)
            * self.blocks_in_a_row
    }

    fn scale_of(&self, index: u64) -> u64 {
        self.first_scale(index / self.columns) + index % self.columns / self.width
    }

    /// The least run of scales that has all those of some values.
    fn scales_of(self, Range { start, end }: Range<u64>) -> (u64, u64) {
        if start == end {
            return (0, 0);
        }
        let (mut first, mut after) = (self.scale_of(start), self.scale_of(end - 1) + 1);
        let (top, bottom) = (start / self.columns, (end - 1) / self.columns);
        if top < bottom {
            // The second row and the last but one may share their blocks with the outer ones.
            first = first.min(self.first_scale(top + 1));
            after = after.max(self.first_scale(bottom - 1) + self.blocks_in_a_row);
        }
        (first, after)
    }

    /// The least run of whole blocks that holds a value: a block of one row, or a row of blocks.
    fn band_of(&self, index: u64) -> Range<u64> {
        let (unit, all) = match self.height {
            1 => (self.width, self.columns),
            height => (height * self.columns, self.rows * self.columns),
        };
        let (first, inside) = (index - index % all, index % all / unit * unit);
        first + inside..first + inside + unit.min(all - inside)
    }
}

impl Piece {
    /// A whole tensor of `shape`, counted in values. Blocks lie on its last two axes, and those at
    /// the edges may be smaller. A tensor with one axis is one row.
    ///
    /// # Errors
    /// If a block is empty, a row or a block would end inside a byte, or the count of values overflows.
    #[inline(always)]
    pub fn new(encoding: BlockEncoding, shape: &[u64]) -> Result<Self, Error> {
        let mut extents = shape.iter().rev().copied();
        let [columns, rows] = [(); 2].map(|()| extents.next().unwrap_or(1));
        let (block, is_paired) = (encoding.block, encoding.code.values_in_a_byte() == 2);
        let count = match shape.contains(&0) {
            true => Some(0),
            false => shape.iter().try_fold(1u64, |count, &extent| count.checked_mul(extent)),
        };
        Err(Error::new(if block.contains(&0) {
            ErrorKind::EmptyBlock { block: block.map(narrowed) }
        } else if is_paired && (columns % 2 != 0 || block[1] % 2 != 0 && block[1] != u64::MAX) {
            ErrorKind::OddWidth { columns: narrowed(columns), block_columns: narrowed(block[1]) }
        } else if let Some(count) = count {
            let matrix = if count == 0 { [1, 1] } else { [rows, columns] };
            let (grid, blocks) = Grid::new(count.max(1), matrix, block);
            return Ok(Self {
                encoding,
                grid,
                start: 0,
                end: count,
                scales: (0, blocks.min(count)),
            });
        } else {
            ErrorKind::TooManyValues
        }))
    }

    /// The piece of these `values`, which are counted from the start of the tensor.
    ///
    /// # Errors
    /// If they do not lie within this piece, or split a byte of codes.
    #[inline(always)]
    pub fn part(&self, values: Range<u64>) -> Result<Self, Error> {
        let (Range { start, end }, odd) = (values, self.in_a_byte() - 1);
        match [self.start, start, end, self.end].is_sorted() && (start | end) & odd == 0 {
            true => Ok(self.with_values(start..end)),
            false => Err(Error::new(ErrorKind::UnusablePart { start, end })),
        }
    }

    #[inline(always)]
    pub(crate) fn with_values(&self, values @ Range { start, end }: Range<u64>) -> Self {
        let scales =
            if values == self.values() { self.scales } else { self.grid.scales_of(values) };
        Self { start, end, scales, ..*self }
    }

    #[inline]
    fn in_a_byte(&self) -> u64 {
        self.encoding.code.values_in_a_byte() as u64
    }

    /// The indices of the piece's values within the tensor.
    pub const fn values(&self) -> Range<u64> {
        self.start..self.end
    }

    /// Its bytes, among the codes of the tensor.
    #[inline]
    pub fn codes(&self) -> Range<u64> {
        let shift = self.in_a_byte() / 2;
        self.start >> shift..self.end >> shift
    }

    /// The least run of the tensor's scales, and of its zero points, that has all of this piece's.
    pub const fn scales(&self) -> Range<u64> {
        self.scales.0..self.scales.1
    }

    #[inline]
    pub(crate) fn has_whole_blocks(&self) -> bool {
        self.start == self.end
            || self.values() == (0..self.grid.rows * self.grid.columns)
            || self.grid.band_of(self.start).start == self.start
                && self.grid.band_of(self.end - 1).end == self.end
    }

    /// Consecutive pieces of at most `most` values, but at least a byte of codes. None has many more
    /// scales than values.
    pub fn cut(&self, most: u64) -> impl Iterator<Item = Self> + use<> {
        let (Grid { columns, height, width, .. }, unit) = (self.grid, self.in_a_byte());
        let most = (most - most % unit).max(unit);
        self.cut_at(move |start| {
            let row_end = (start - start % columns).saturating_add(columns);
            let end = start.saturating_add(most);
            let end = if height > 1 && columns > most { end.min(row_end) } else { end };
            // The kernels are fastest on whole blocks.
            Some(end - end % columns % width).filter(|&end| end > start).unwrap_or(end)
        })
    }

    /// Consecutive pieces that split no block, so that each can be quantised by itself. One has more
    /// than `most` values only if a block, or a row of tall blocks, does.
    pub fn cut_between_blocks(&self, most: u64) -> impl Iterator<Item = Self> + use<> {
        let (grid, last) = (self.grid, self.end);
        self.cut_at(move |start| match start.saturating_add(most) {
            end if end >= last => last,
            end => grid.band_of(end).start.max(grid.band_of(start).end),
        })
    }

    fn cut_at<F: Fn(u64) -> u64>(&self, end_of: F) -> impl Iterator<Item = Self> + use<F> {
        let mut rest = *self;
        core::iter::from_fn(move || {
            let start = Some(rest.start).filter(|&start| start < rest.end)?;
            rest.start = end_of(start).min(rest.end);
            Some(rest.with_values(start..rest.start))
        })
    }
}

/// Fits a count into a `usize` for an error's message.
#[inline]
pub(crate) fn narrowed(count: u64) -> usize {
    count.try_into().unwrap_or(usize::MAX)
}
