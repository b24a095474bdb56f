//! A stretch of one row in scaled blocks, small enough that its scales fit arrays on the stack.

use core::ops::Range;

use super::piece::{Grid, Piece};
use super::view;

/// A microcontroller has no stack for large buffers, and nor has a debug build.
const HAS_ROOM: bool = cfg!(all(vector, not(unoptimised)));
/// The most blocks in a tile.
pub(crate) const BLOCKS: usize = if HAS_ROOM { 512 } else { 16 };
/// The most values that go through a buffer at a time.
pub(crate) const BUFFERED: usize = if HAS_ROOM { 4096 } else { 256 };
/// The most values in a block that is searched.
pub(crate) const SEARCHED_BLOCK: usize = 256;
/// How many blocks the search rates at once.
pub(crate) const ABREAST: usize = BUFFERED / SEARCHED_BLOCK;
/// The most values in a step of any kernel.
pub(crate) const LONGEST_STEP: usize = 64;

/// It starts with a block, or else it lies within one. Its last block may be cut short.
#[derive(Clone)]
pub(crate) struct Tile {
    /// Both are counted from the first of the piece.
    pub(crate) values: Range<usize>,
    pub(crate) scales: Range<usize>,
    /// The values in a block.
    pub(crate) width: usize,
}

impl Tile {
    /// Consecutive tiles of at `most` so many values, which is an even number.
    #[inline]
    pub(crate) fn cut(&self, most: usize) -> impl Iterator<Item = Self> + use<> {
        let (Self { mut values, mut scales, width }, mut inside) = (self.clone(), 0);
        let blocks = if values.len() <= most { scales.len() } else { (most / width).max(1) };
        core::iter::from_fn(move || {
            let count = (blocks * width - inside).min(most).min(values.len());
            let tile = Self {
                values: values.start..values.start + count,
                scales: scales.start..scales.end.min(scales.start + blocks),
                width,
            };
            (values.start, inside) = (tile.values.end, inside + count);
            if inside >= width {
                (scales.start, inside) = (tile.scales.end, 0);
            }
            (count > 0).then_some(tile)
        })
    }
}

impl Piece {
    /// The piece fits in memory.
    pub(crate) fn tiles(&self) -> impl Iterator<Item = Tile> + use<> {
        let (grid @ Grid { rows, columns, height, width, .. }, values) = (self.grid, self.values());
        // Counters take the place of divisions, which would cost as much as a short tile.
        let [mut first_in_row, mut row, mut depth, mut column, mut block, mut inside] = [0; 6];
        if values.start > 0 {
            (row, column) = (values.start / columns, values.start % columns);
            first_in_row = grid.first_scale(row).wrapping_sub(self.scales().start);
            (row, depth) = (row % rows, row % rows % height);
            (block, inside) = (column / width, column % width);
        }
        let (mut done, len) = (0, (values.end - values.start) as usize);
        core::iter::from_fn(move || {
            let room = (columns - column).min((len - done) as u64);
            let (count, blocks) = match room {
                0 => return None,
                _ if inside > 0 || room <= width => (room.min(width - inside), 1),
                _ if room / BLOCKS as u64 >= width => (BLOCKS as u64 * width, BLOCKS),
                _ if room == columns => (room, grid.blocks_in_a_row as usize),
                _ => (room, room.div_ceil(width) as usize),
            };
            let first = first_in_row.wrapping_add(block) as usize;
            let tile = Tile {
                values: done..done + count as usize,
                scales: first..first + blocks,
                width: width.min(count) as usize,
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

/// What the values of a tile's blocks have in common.
#[derive(Clone, Copy)]
pub(crate) struct Factors<'a> {
    pub(crate) width: usize,
    /// The bits of f32s, with any global scale applied.
    pub(crate) scales: &'a [u32],
    /// Another f32 for each block, or none. For reading it is the `Integers::offset` of a stored zero
    /// point, and for writing the scale's reciprocal.
    pub(crate) partners: &'a [u32],
}

/// A tile's plain values in one of the two types that are quantised directly.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) is_bf16: bool,
}

impl Values<'_> {
    /// The bytes of one.
    pub(crate) fn size(self) -> usize {
        if self.is_bf16 { 2 } else { 4 }
    }

    /// Gives each value as the bits of an f32.
    pub(crate) fn singles(self) -> impl Iterator<Item = u32> {
        let (halves, singles) =
            if self.is_bf16 { (self.bytes, &[][..]) } else { (&[][..], self.bytes) };
        view::each::<u16>(halves).map(|bits| u32::from(bits) << 16).chain(view::each(singles))
    }
}

/// The magnitudes, as the bits of f32s, that the kernels take without a second look. Among such
/// scales and values no product, quotient or remainder that matters is subnormal or infinite.
pub(crate) const ORDINARY: [u32; 2] = [(127 - 50) << 23, (127 + 50) << 23];

/// What some f32s have in common, as their bits.
#[derive(Clone, Copy)]
pub(crate) struct Extremes {
    /// The least magnitude other than zero.
    pub(crate) least: u32,
    pub(crate) greatest: u32,
    pub(crate) has_zero: bool,
    /// The bits that any of them has set.
    bits: u32,
}

impl Extremes {
    #[inline(always)]
    pub(crate) fn of(singles: &[u32]) -> Self {
        let (mut least, mut below_least, mut greatest, mut bits) = (u32::MAX, u32::MAX, 0, 0);
        for &single in singles {
            let magnitude = single << 1 >> 1;
            (least, below_least) =
                (least.min(magnitude), below_least.min(magnitude.wrapping_sub(1)));
            (greatest, bits) = (greatest.max(magnitude), bits | single);
        }
        Self { least: below_least.saturating_add(1), greatest, has_zero: least == 0, bits }
    }

    pub(crate) fn has_negative(self) -> bool {
        self.bits >> 31 == 1
    }

    /// Whether none has a fraction.
    #[inline(always)]
    pub(crate) fn are_powers(self) -> bool {
        self.bits << 9 == 0
    }

    /// Zeros do not count.
    #[inline(always)]
    pub(crate) fn lie_within(self, [least, greatest]: [u32; 2]) -> bool {
        least <= self.least && self.greatest <= greatest
    }
}

/// The results of 16 codes under each scale of one byte, as a backend saves them. All tiles share them.
pub(crate) type SharedTables = [[[u8; 16]; 2]; 256];
