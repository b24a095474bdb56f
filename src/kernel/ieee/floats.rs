//! Floats of any type as 32-bit words.

use crate::arch::Lanes;
use crate::kernel::words::{SIGN, Words};
use crate::types::encoding::Encoding;

/// A type's fields as they lie in its top word: the first 32 bits, padded with zeros. Every type
/// then has its sign in the same place, and bf16 is an f32.
///
/// ```text
///       top word                              low word
/// f64   seeeeeee eeeeffff ffffffff ffffffff   ffffffff ffffffff ffffffff ffffffff
/// f32   seeeeeee efffffff ffffffff ffffffff
/// bf16  seeeeeee efffffff 00000000 00000000
/// f16   seeeeeff ffffffff 00000000 00000000
/// ```
pub(super) trait TopWord: Encoding {
    const BIAS: i32 = Self::DTYPE.layout().bias();
    /// The position of the exponent's lowest bit.
    const EXPONENT_AT: u32 = 31 - Self::DTYPE.layout().exponent_bits;
    const MIN_NORMAL: u32 = 1 << Self::EXPONENT_AT;
    const INFINITE: u32 = SIGN - Self::MIN_NORMAL;
    /// The lowest bit of the top word that belongs to the value.
    const LAST_BIT: u32 = 1 << 32u32.saturating_sub(Self::DTYPE.layout().bits());
    const LARGEST: u32 = Self::INFINITE - Self::LAST_BIT;
}

impl<E: Encoding> TopWord for E {}

/// Floats of one type, one in each lane. `low` is zero for all types but f64.
#[derive(Clone, Copy)]
pub(super) struct Floats<L: Lanes> {
    pub(super) top: Words<L>,
    pub(super) low: Words<L>,
}

impl<L: Lanes> Floats<L> {
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn from_top(top: Words<L>) -> Self {
        Self { top, low: top.splat(0) }
    }

    /// The top word without its sign, made odd if any lower bit is set. It compares with zero,
    /// infinity and every other even word as the whole value does.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn magnitude<S: Encoding>(self) -> Words<L> {
        if const { S::BYTES == 8 } {
            self.top & !SIGN | self.low.min_unsigned(1)
        } else {
            self.top & !SIGN
        }
    }
}

/// Whether the pair passes a subnormal f32 to or from f64. An f16 never is one: what is subnormal
/// as an f32 is zero as an f16, however it was rounded.
pub(super) const fn can_flush<S: Encoding, D: Encoding>() -> bool {
    S::BYTES == 8 && D::BIAS == f32::BIAS || D::BYTES == 8 && S::BIAS == f32::BIAS
}

/// The bits of an f64's low word that an f32 has no room for.
pub(super) const EXCESS: u32 = (1 << 29) - 1;
