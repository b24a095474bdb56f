//! A stretch of a matrix in scaled blocks that fits the L1 cache, with its scales at hand.

use core::ops::Range;

use super::layout::Small;
use super::view::Sink;

/// Values in a tile. A microcontroller and a debug build have no stack to spare for a long one.
pub(crate) const TILE: usize = match (cfg!(vector), cfg!(unoptimised)) {
    (true, false) => 2048,
    (true, true) => 256,
    (false, _) => 32,
};
/// Values that are worth quantising in one go. They stay in the cache between the two passes.
pub(crate) const STRIPE: usize = 16 << 10;
/// The most lanes that a vector has.
pub(crate) const LANES: usize = 16;

/// The bits of one f32 for each granule, and room for a vector to be read from the last.
pub(crate) type TileScales = [u32; TILE + LANES];

/// A *granule* is a run of values that lies within one block. All have the same length: 1, or a
/// power of two from `LANES` on.
#[derive(Clone, Copy)]
pub(crate) struct Tile<'a> {
    pub(crate) small: Small,
    pub(crate) scales: &'a TileScales,
    /// The logarithm of a granule's length.
    pub(crate) shift: u8,
    #[cfg_attr(not(hand_written), expect(dead_code))]
    pub(crate) kind: ScaleKind,
}

/// What all the scales of a tile have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScaleKind {
    Any,
    /// They lie between 2^-100 and 2^100. So a finite code's product is neither subnormal nor
    /// infinite as an f32, and no subnormal value or quotient can change a code.
    Safe,
    /// They are positive powers of two as well, so each product is exact even as a bf16.
    SafePowers,
}

impl ScaleKind {
    pub(crate) fn of(scales: &[u32]) -> Self {
        const SAFE: Range<u32> = (127 - 100) << 24..(127 + 100) << 24;
        const SIGN_AND_FRACTION: u32 = !f32::INFINITY.to_bits();
        // With no early way out, this vectorises.
        let note = |(all_safe, bits), &scale: &u32| {
            (all_safe & SAFE.contains(&(scale << 1)), bits | scale)
        };
        match scales.iter().fold((true, 0), note) {
            (false, _) => Self::Any,
            (true, bits) if bits & SIGN_AND_FRACTION == 0 => Self::SafePowers,
            (true, _) => Self::Safe,
        }
    }
}

impl<'a> Tile<'a> {
    #[inline(always)]
    pub(crate) fn scale_of(self, index: usize) -> u32 {
        self.scales[index.wrapping_shr(self.shift.into()) % TILE]
    }

    /// Where granules have one value.
    #[cfg(hand_written)]
    #[inline(always)]
    pub(crate) fn scales_from(self, index: usize) -> &'a [u32; LANES] {
        self.scales[index % TILE..].first_chunk().unwrap_or(&[0; LANES])
    }

    /// Cuts two slices, each given with its width, into granules, and adds their scales. They start
    /// at the index `first`, which is the start of a granule unless they end within that one.
    #[inline(always)]
    pub(crate) fn granules<'s>(
        self,
        first: usize,
        (src, source_width): (&'s [u8], usize),
        (dst, target_width): (&'s mut [Sink], usize),
    ) -> impl Iterator<Item = (&'s [u8], &'s mut [Sink], u32)> {
        let pairs =
            src.chunks(source_width << self.shift).zip(dst.chunks_mut(target_width << self.shift));
        pairs.enumerate().map(move |(granule, (src, dst))| {
            (src, dst, self.scale_of(first + (granule << self.shift)))
        })
    }
}
