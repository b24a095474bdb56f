//! Options turned into the constants that the lane algorithms add, clamp to and mask with.

use super::floats::TopWord;
use crate::arch::Lanes;
use crate::kernel::words::{SIGN, Words};
use crate::types::encoding::Encoding;
use crate::types::options::{Options, Overflow, Rounding};

/// How many bits below a result's last one `narrow` keeps until it rounds.
pub(super) const fn guard_bits<D: Encoding>() -> u32 {
    if D::BYTES == 2 { 16 } else { 7 }
}

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    #[cfg_attr(not(hand_written), expect(dead_code))]
    pub(super) rounding: Rounding,
    /// The bit that picks the increment: the sign, or to make ties even the result's last bit.
    selector: u32,
    /// Added to the guard bits before they are dropped, if that bit is clear and if it is set.
    increments: [u32; 2],
    /// What a positive and a negative overflow become.
    pub(super) limits: [u32; 2],
    /// What an infinity becomes in a conversion that can round.
    pub(super) infinity: u32,
    /// The top and the low word of the bits that a NaN keeps.
    pub(super) nan_keep: [u32; 2],
    /// The top and the low word of the bits that are set in a NaN, the whole exponent among them.
    pub(super) nan_set: [u32; 2],
}

impl Rules {
    #[inline(never)]
    pub(crate) const fn new<S: Encoding, D: Encoding>(options: Options) -> Self {
        let unit = 1 << guard_bits::<D>();
        let (selector, increments) = match options.rounding {
            Rounding::NearestEven => (unit, [unit / 2 - 1, unit / 2]),
            Rounding::TowardZero => (0, [0, 0]),
            Rounding::TowardPositive => (SIGN, [unit - 1, 0]),
            Rounding::TowardNegative => (SIGN, [0, unit - 1]),
        };
        let infinity = match options.overflow {
            Overflow::Auto | Overflow::Ieee => D::INFINITE,
            Overflow::Saturate => D::LARGEST,
        };
        let edit = options.nan.edit(S::DTYPE, D::DTYPE);
        Self {
            rounding: options.rounding,
            selector,
            increments,
            limits: [
                if increments[0] == 0 { D::LARGEST } else { infinity },
                if increments[1] == 0 { D::LARGEST } else { infinity },
            ],
            infinity,
            nan_keep: nan_bits::<D>(edit.keep),
            nan_set: nan_bits::<D>(edit.set),
        }
    }

    /// Under a rounding direction, 1 if it takes a positive value away from zero, and if a negative one.
    #[cfg(hand_written)]
    #[inline(always)]
    pub(super) fn outward(&self) -> [u32; 2] {
        [self.increments[0] & 1, self.increments[1] & 1]
    }

    /// What to add to a signed value before its guard bits are dropped. In a rounding direction, it
    /// is zero in the lanes that go toward zero.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn increment<L: Lanes>(&self, signed: Words<L>) -> Words<L> {
        (signed & self.selector).eq(0).select(self.increments[0], self.increments[1])
    }
}

/// Moves the sign and the payload of an f32 NaN to their places in a `D`, around a full exponent.
#[inline(always)]
const fn nan_bits<D: Encoding>(single: u32) -> [u32; 2] {
    let payload = ((single % f32::MIN_NORMAL) as u64) << (32 + D::EXPONENT_AT - f32::EXPONENT_AT);
    [single & SIGN | D::INFINITE | (payload >> 32) as u32, payload as u32]
}
