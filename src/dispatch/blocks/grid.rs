//! Which scale belongs to which value.

use core::ops::Range;

use crate::types::blocks::Blocks;
use crate::types::tile::{STRIPE, TILE};

/// The lengths that a granule can have.
pub(super) const GRANULES: [usize; 4] = [128, 32, 16, 1];

/// The blocks of a matrix that is not empty. Where they follow each other in memory, it is one row.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    columns: usize,
    /// Of a block.
    height: usize,
    width: usize,
    is_one_row: bool,
    blocks_in_a_row: usize,
    /// The logarithm of a granule's length.
    pub(super) shift: u8,
}

impl Grid {
    pub(super) fn new(Blocks { shape: [rows, columns], block, .. }: Blocks) -> Self {
        let (count, height, width) = (rows * columns, block[0].min(rows), block[1].min(columns));
        let (columns, height, width) = if width == columns {
            (count, 1, height * width)
        } else if height == 1 && columns % width == 0 {
            (count, 1, width)
        } else {
            (columns, height, width)
        };
        let is_one_row = columns == count;
        let fits = |&granule: &usize| {
            granule <= TILE
                && (width == count || width % granule == 0)
                && (is_one_row || columns % granule == 0)
        };
        let shift = GRANULES.into_iter().find(fits).map_or(0, usize::ilog2) as u8;
        Self { columns, height, width, is_one_row, blocks_in_a_row: columns.div_ceil(width), shift }
    }

    /// The values and the scales in a stripe: whole blocks that lie together, and are laid out as
    /// the start of the matrix is.
    pub(super) fn stripe(self) -> (usize, usize) {
        let (values, scales) = match self.is_one_row {
            true => (self.width, 1),
            false => (self.height * self.columns, self.blocks_in_a_row),
        };
        let repeats = (STRIPE / values).max(1);
        (repeats * values, repeats * scales)
    }

    /// Goes through the granules of a tile, which are counted from its start. `visit` takes some of
    /// them, and the indices of their scales: one for each, or one for all.
    #[inline(always)]
    pub(super) fn for_each_run(
        self,
        tile: Range<usize>,
        mut visit: impl FnMut(Range<usize>, Range<usize>),
    ) {
        let (granule, one_for_each) = (1 << self.shift, self.width == 1 << self.shift);
        let (mut row, mut column) = (tile.start / self.columns, tile.start % self.columns);
        let (mut block, mut done) = (column / self.width, 0);
        while done < tile.len() {
            let first_in_row = row / self.height * self.blocks_in_a_row;
            let row_end = self.columns.min(column + tile.len() - done);
            while column < row_end {
                let end =
                    if one_for_each { row_end } else { row_end.min((block + 1) * self.width) };
                let granules =
                    done >> self.shift..(done + end - column + granule - 1) >> self.shift;
                let (first, scales) =
                    (first_in_row + block, if one_for_each { granules.len() } else { 1 });
                visit(granules, first..first + scales);
                (done, column, block) = (done + end - column, end, block + 1);
            }
            (row, column, block) = (row + 1, 0, 0);
        }
    }
}
