//! Which scales a stretch of a tensor needs.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::PIECE;
use crate::cli::tensor::count_elements;
use crate::{Blocks, Error};

/// The rows and the columns that share a scale.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Block([u64; 2]);

impl Block {
    const ALL: u64 = u64::MAX;
    pub(crate) const TENSOR: Self = Self([Self::ALL; 2]);
    pub(crate) const ROW: Self = Self([1, Self::ALL]);

    /// Neither extent is 0.
    pub(crate) const fn of(rows: u64, columns: u64) -> Self {
        Self([rows, columns])
    }

    pub(crate) fn divides(self, shape: [u64; 2]) -> bool {
        (0..2).all(|axis| self.0[axis] == Self::ALL || shape[axis].is_multiple_of(self.0[axis]))
    }

    /// Blocks lie on the last two axes.
    pub(crate) fn scale_shape(self, shape: &[u64]) -> Option<Vec<u64>> {
        let (outer, &[rows, columns]) = shape.split_last_chunk()?;
        Some([outer, &[rows.div_ceil(self.0[0]), columns.div_ceil(self.0[1])]].concat())
    }
}

impl FromStr for Block {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let extent = |text: &str| text.parse().ok().filter(|&extent| extent > 0);
        let extents = text.split_once(['x', 'X', '×']);
        let block = extents.and_then(|(rows, columns)| Some([extent(rows)?, extent(columns)?]));
        block.map(Self).ok_or("it must be rows and columns, such as 128x128")
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TENSOR => f.write_str("one scale for the tensor"),
            Self::ROW => f.write_str("one scale for each row"),
            Self([rows, columns]) => write!(f, "blocks of {rows}x{columns}"),
        }
    }
}

/// A stack of matrices in blocks. Two are equal if they give each value the same scale.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Grid {
    pub(super) count: u64,
    shape: [u64; 2],
    block: [u64; 2],
}

/// Values that lie together, and that the library can take as one matrix.
pub(super) struct Piece {
    pub(super) values: Range<u64>,
    pub(super) scales: Range<u64>,
    pub(super) blocks: Blocks,
}

impl Grid {
    /// `None` unless `scale_shape` is what `block` makes of `shape`.
    pub(crate) fn new(shape: &[u64], block: Block, scale_shape: &[u64]) -> Option<Self> {
        let (count, expected) = (count_elements(shape)?, block.scale_shape(shape));
        let is_one = |shape: &[u64]| shape.iter().all(|&extent| extent == 1);
        let is_whole = is_one(scale_shape)
            && (block == Block::TENSOR || expected.as_deref().is_some_and(is_one));
        let fits = is_whole
            || expected? == scale_shape
            || block == Block::ROW && shape.len() == 2 && scale_shape == &shape[..1];
        let matrix = match shape.last_chunk() {
            Some(&matrix) if !is_whole && count > 0 => matrix,
            _ => [1, count.max(1)],
        };
        let block =
            if is_whole { matrix } else { [0, 1].map(|axis| block.0[axis].min(matrix[axis])) };
        fits.then(|| Self { count, shape: matrix, block }.simplified())
    }

    /// As one tall matrix, and with a row for each block, wherever that changes nothing.
    fn simplified(self) -> Self {
        let Self { count, shape: [rows, columns], block: [height, width] } = self;
        let shape = match (rows % height, height, columns % width) {
            (_, 1, 0) => [count / width, width],
            (0, ..) => [count / columns, columns],
            _ => self.shape,
        };
        Self { shape, ..self }
    }

    /// Whole rows of blocks, in order. Small ones are joined to fill a piece.
    pub(super) fn stripes(self) -> impl Iterator<Item = Range<u64>> {
        let stripe = self.block[0] * self.shape[1];
        cut(0..self.count, (PIECE / stripe).max(1) * stripe)
    }

    pub(super) fn pieces(self, values: Range<u64>) -> impl Iterator<Item = Result<Piece, Error>> {
        let mut start = values.start;
        std::iter::from_fn(move || {
            let most = Some(PIECE.min(values.end - start)).filter(|&most| most > 0)?;
            let piece = self.piece(start, most);
            start = piece.as_ref().map_or(values.end, |piece| piece.values.end);
            Some(piece)
        })
    }

    /// The index of a value's scale.
    pub(super) fn scale_of(self, index: u64) -> u64 {
        let ([rows, columns], [height, width]) = (self.shape, self.block);
        let (matrix, row, column) =
            (index / columns / rows, index / columns % rows, index % columns);
        (matrix * rows.div_ceil(height) + row / height) * columns.div_ceil(width) + column / width
    }

    /// Whole rows, or a part of one. Along each axis it starts with a block or stays within one.
    fn piece(self, start: u64, most: u64) -> Result<Piece, Error> {
        let ([rows, columns], [height, width]) = (self.shape, self.block);
        let (row, column) = (start / columns % rows, start % columns);
        let reach = |at: u64, extent: u64, block: u64| match at % block {
            0 => extent - at,
            inside => (block - inside).min(extent - at),
        };
        let shape = match column == 0 && most >= columns {
            true => [reach(row, rows, height).min(most / columns), columns],
            false => [1, reach(column, columns, width).min(most)],
        };
        let block = [height.min(shape[0]), width.min(shape[1])];
        let blocks = Blocks::new(shape.map(|n| n as usize), block.map(|n| n as usize))?;
        let first = self.scale_of(start);
        let scales = first..first + blocks.scale_shape().iter().product::<usize>() as u64;
        Ok(Piece { values: start..start + shape[0] * shape[1], scales, blocks })
    }
}

/// Consecutive parts of `range`, each of `len` but the last.
pub(super) fn cut(range: Range<u64>, len: u64) -> impl Iterator<Item = Range<u64>> {
    let parts = 0..(range.end - range.start).div_ceil(len);
    parts.map(move |part| range.start + part * len).map(move |at| at..range.end.min(at + len))
}

/// Of a range that is known to be short.
pub(super) fn len(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

/// The indices of `part` in a slice that starts at `origin`.
pub(super) fn within(part: &Range<u64>, origin: u64) -> Range<usize> {
    (part.start - origin) as usize..(part.end - origin) as usize
}
