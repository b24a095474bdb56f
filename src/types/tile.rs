//! A stretch of one row in scaled blocks, small enough that its scales fit arrays on the stack.

use core::ops::Range;

use super::piece::{Grid, Piece};

/// The most blocks, and the most granules, in a tile. A microcontroller has no stack for many.
pub(crate) const BLOCKS: usize = if cfg!(vector) { 256 } else { 16 };
/// The most values in a tile that goes through a buffer. A debug build has no stack for many either.
pub(crate) const BUFFERED: usize = if cfg!(all(vector, not(unoptimised))) { 4096 } else { 256 };
/// No tile is longer than one granule of `1 << LONGEST` values.
pub(crate) const LONGEST: u32 = 14;

/// The bits of an f32 for each block of a tile.
pub(crate) type PerBlock = [u32; BLOCKS];

/// The numbers 0, 1, 2 and so on.
pub(crate) static IDENTITY: [u8; BLOCKS] = {
    let (mut indices, mut index) = ([0; BLOCKS], 0);
    while index < BLOCKS {
        (indices[index], index) = (index as u8, index + 1);
    }
    indices
};

/// Which block each value of a tile lies in. A *granule* is a run of values within one block. All
/// have the same length, which is a power of two.
#[derive(Clone, Copy)]
pub(crate) struct Granules<'a> {
    /// The logarithm of their length.
    pub(crate) shift: u32,
    /// The block of each.
    pub(crate) blocks: &'a [u8; BLOCKS],
}

impl Granules<'_> {
    #[inline(always)]
    pub(crate) fn block_of(self, index: usize) -> usize {
        usize::from(self.blocks[index.wrapping_shr(self.shift) % BLOCKS]) % BLOCKS
    }

    /// Whether each is a whole block.
    #[inline(always)]
    #[cfg(vector)]
    pub(crate) fn are_blocks(self) -> bool {
        self.blocks[1] == 1
    }
}

pub(crate) struct Tile<'a> {
    /// Both are counted from the first of the piece.
    pub(crate) values: Range<usize>,
    pub(crate) scales: Range<usize>,
    pub(crate) granules: Granules<'a>,
}

/// How the pieces of one tensor are cut into tiles.
pub(crate) struct Tiling {
    most_values: usize,
    most_blocks: usize,
    shift: u32,
    blocks: [u8; BLOCKS],
}

impl Tiling {
    pub(crate) fn new(&Grid { width, .. }: &Grid, most_values: usize) -> Self {
        let shift = width.trailing_zeros();
        let in_a_block = width >> shift;
        // A long block is better off alone than in granules that are too short for vectors.
        let most_blocks = match shift < 4 && width >= 128 {
            true => 1,
            false => (BLOCKS as u64 / in_a_block).min(most_values as u64 / width).max(1) as usize,
        };
        let mut blocks = IDENTITY;
        if in_a_block > 1 && most_blocks > 1 {
            blocks.iter_mut().for_each(|block| *block /= in_a_block as u8);
        }
        Self { most_values, most_blocks, shift, blocks }
    }

    /// A tile lies within one block, or else it starts with a block. The piece fits in memory.
    pub(crate) fn tiles<'a>(&'a self, piece: &Piece) -> impl Iterator<Item = Tile<'a>> + use<'a> {
        let (grid @ Grid { rows, columns, height, width, .. }, values) =
            (piece.grid, piece.values());
        let (row, mut column) = (values.start / columns, values.start % columns);
        // Counters take the place of divisions, which would cost as much as a short tile.
        let mut first_in_row = grid.first_scale(row).wrapping_sub(piece.scales().start);
        let (mut row, mut depth) = (row % rows, row % rows % height);
        let (mut block, mut inside) = (column / width, column % width);
        let (mut done, len) = (0, (values.end - values.start) as usize);
        core::iter::from_fn(move || {
            let room = (columns - column).min((len - done).min(self.most_values) as u64);
            let (count, blocks, shift) = match room {
                0 => return None,
                _ if inside > 0 || self.most_blocks == 1 => (room.min(width - inside), 1, LONGEST),
                _ if room >= self.most_blocks as u64 * width => {
                    (self.most_blocks as u64 * width, self.most_blocks, self.shift)
                }
                _ => (room, (room as usize).div_ceil(width as usize), self.shift),
            };
            let first = first_in_row.wrapping_add(block) as usize;
            let tile = Tile {
                values: done..done + count as usize,
                scales: first..first + blocks,
                granules: Granules { shift, blocks: &self.blocks },
            };
            (done, column, inside) = (tile.values.end, column + count, inside + count);
            if inside >= width {
                (block, inside) = (block + blocks as u64, 0);
            }
            if column == columns {
                (row, depth, column, block, inside) = (row + 1, depth + 1, 0, 0, 0);
                if depth == height || row == rows {
                    (first_in_row, depth) = (first_in_row.wrapping_add(grid.blocks_in_a_row), 0);
                    row = if row == rows { 0 } else { row };
                }
            }
            Some(tile)
        })
    }
}
