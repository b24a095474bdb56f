//! A stretch of some rows in scaled blocks, small enough that its scales fit arrays on the stack.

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

/// The same stretch of some rows, which have the same scales. Lengths count values.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub(crate) count: usize,
    pub(crate) len: usize,
    pub(crate) stride: usize,
}

impl Rows {
    #[inline(always)]
    pub(crate) const fn one(len: usize) -> Self {
        Self { count: 1, len, stride: len }
    }

    /// From the first value to the end of the last.
    #[inline(always)]
    pub(crate) const fn span(self) -> usize {
        self.count.saturating_sub(1).saturating_mul(self.stride).saturating_add(self.len)
    }
}

/// Each row starts with a block, or else it lies within one. Its last block may be cut short.
#[derive(Clone)]
pub(crate) struct Tile {
    /// Both are counted from the first of the piece.
    pub(crate) start: usize,
    pub(crate) scales: Range<usize>,
    pub(crate) rows: Rows,
    /// The values in a row of a block.
    pub(crate) width: usize,
}

impl Tile {
    /// The values from its first to its last.
    #[inline(always)]
    pub(crate) fn values(&self) -> Range<usize> {
        self.start..self.start + self.rows.span()
    }

    /// Whether the steps of every kernel cover it without overlapping, if its codes have so many `bits`.
    pub(crate) fn is_even(&self, bits: usize) -> bool {
        let is_short =
            LONGEST_STEP.is_multiple_of(self.width) && self.width >= narrowest_block(bits);
        self.rows.len.is_multiple_of(LONGEST_STEP)
            && (is_short || self.width.is_multiple_of(LONGEST_STEP))
    }

    /// Tiles without gaps, of at `most` so many values, which is an even number.
    pub(crate) fn runs(&self, most: usize) -> impl Iterator<Item = Self> {
        let rows @ Rows { count, len, stride } = self.rows;
        let together = if stride == len { (most / len).max(1) } else { 1 };
        (0..count).step_by(together).flat_map(move |row| {
            let rows = Rows { count: together.min(count - row), ..rows };
            Self { start: self.start + row * stride, rows, ..self.clone() }.cut(most)
        })
    }

    /// Tiles side by side whose rows have at `most` so many values, which is an even number.
    #[inline]
    pub(crate) fn cut(&self, most: usize) -> impl Iterator<Item = Self> + use<> {
        let (Self { mut start, mut scales, mut rows, width }, mut inside) = (self.clone(), 0);
        let blocks = if rows.len <= most { scales.len() } else { (most / width).max(1) };
        core::iter::from_fn(move || {
            let len = (blocks * width - inside).min(most).min(rows.len);
            let own = scales.start..scales.end.min(scales.start + blocks);
            let tile = Self { start, scales: own, rows: Rows { len, ..rows }, width };
            (start, rows.len, inside) = (start + len, rows.len - len, inside + len);
            if inside >= width {
                (scales.start, inside) = (tile.scales.end, 0);
            }
            (len > 0).then_some(tile)
        })
    }
}

impl Piece {
    /// Tiles of at `most` so many rows, or of more if those are short. The piece fits in memory.
    pub(crate) fn tiles(&self, most: u64) -> impl Iterator<Item = Tile> + use<> {
        let (grid @ Grid { rows, columns, height, width, .. }, values) = (self.grid, self.values());
        let most = most.saturating_mul((BLOCKS as u64 / columns).max(1));
        let (first, mut next, mut tall) = (self.scales().start, values.start, 1);
        core::iter::from_fn(move || {
            let left = Some(values.end - next).filter(|&left| left > 0)?;
            let (row, column) = (next / columns, next % columns);
            if column == 0 {
                let below = (height - row % rows % height).min(rows - row % rows);
                tall = below.min(most).min(left / columns).max(1);
            }
            let (room, inside) = ((columns - column).min(left), column % width);
            let len = room.min(if inside > 0 {
                width - inside
            } else {
                width.saturating_mul(BLOCKS as u64)
            });
            let scale = (grid.first_scale(row) + column / width - first) as usize;
            let tile = Tile {
                start: (next - values.start) as usize,
                scales: scale..scale + len.div_ceil(width) as usize,
                rows: Rows {
                    count: tall as usize,
                    len: len as usize,
                    stride: if tall > 1 { columns } else { len } as usize,
                },
                width: width.min(len) as usize,
            };
            next += len + if column + len == columns { (tall - 1) * columns } else { 0 };
            Some(tile)
        })
    }
}

/// A tile's shape, and what the values of each block have in common.
#[derive(Clone, Copy)]
pub(crate) struct Factors<'a> {
    pub(crate) rows: Rows,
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

/// The kernels have loops that take several blocks in a step, for the powers of two from this width up.
pub(crate) const fn narrowest_block(code_bits: usize) -> usize {
    if code_bits == 4 { 16 } else { 32 }
}
