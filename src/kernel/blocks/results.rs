//! Tables of 16 results, one for each scale, from which 4-bit and 8-bit float codes are looked up.
//!
//! A block of 4-bit codes has only 16 results. So has one of 8-bit floats, nearly: a magnitude from 16
//! on is one of those from 8 to 15 times a power of two, which is an addition to its result's exponent.
//! There the table holds what to add to the magnitude once that is moved left, as in `small/tables.rs`.

use crate::types::tile::{BLOCKS, PerBlock};

/// One byte of each entry of every table.
#[cfg(hand_written)]
pub(crate) type Plane = [[u8; 16]; BLOCKS];

/// The results are f16 or bf16.
#[repr(align(64))]
pub(crate) struct Results {
    /// The portable backend keeps whole entries. The others keep a plane of their low bytes here,
    /// and then one of their high bytes.
    pub(super) entries: [[u16; 16]; BLOCKS],
    /// Bit 7 is set if an entry was rounded. It is filled in only if asked for.
    #[cfg(hand_written)]
    pub(super) inexact: Plane,
}

impl Results {
    pub(crate) const EMPTY: Self = Self {
        entries: [[0; 16]; BLOCKS],
        #[cfg(hand_written)]
        inexact: [[0; 16]; BLOCKS],
    };
}

/// What the entries are made of: `(value + offset) × scale`, rounded, plus the `bias`. No product is
/// subnormal as an f32, and none overflows or underflows its result.
#[derive(Clone, Copy)]
pub(crate) struct Factors<'a> {
    pub(crate) values: &'a [u32; 16],
    pub(crate) biases: &'a [u16; 16],
    pub(crate) offsets: &'a PerBlock,
    pub(crate) scales: &'a PerBlock,
}

/// How a byte of codes finds its results.
#[derive(Clone, Copy)]
pub(crate) enum Reading {
    /// With the shifts that give the first and the second code.
    Nibbles([u32; 2]),
    /// Finite 8-bit floats to bf16, with the shift that moves a magnitude into place.
    Floats(u32),
}
