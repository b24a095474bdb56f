//! Integers to and from floats, with no floating-point instruction.

use crate::types::element::{ElementKind, Integer};
use crate::types::view;

const fn is_signed<I: Integer>() -> bool {
    matches!(I::ELEMENT_KIND, ElementKind::Signed)
}

/// All ones, as wide as `I`.
const fn ones<I: Integer>() -> u128 {
    u128::MAX >> (128 - 8 * size_of::<I>())
}

#[inline]
pub(super) const fn to_f64_odd<I: Integer>(integer: I) -> f64 {
    let bits = view::to_bits(integer);
    let negative = is_signed::<I>() && bits > ones::<I>() / 2;
    let magnitude = if negative { bits.wrapping_neg() & ones::<I>() } else { bits };
    scale_to_f64_odd(negative, magnitude, 0)
}

/// `magnitude * 2^power`, rounded to odd: rounding that to 16 bits gives what a single rounding
/// would. The result must be zero or normal.
#[inline]
pub(super) const fn scale_to_f64_odd(negative: bool, magnitude: u128, power: i32) -> f64 {
    let sign = (negative as u64) << 63;
    if magnitude == 0 {
        return f64::from_bits(sign);
    }
    let normalized = magnitude << magnitude.leading_zeros();
    let significand = (normalized >> 75) as u64 | (normalized << 53 != 0) as u64;
    // The significand's leading one adds 1 to the exponent.
    let exponent = (1022 + magnitude.ilog2() as i32 + power) as u64;
    f64::from_bits(sign | ((exponent << 52) + significand))
}

/// What `value as I` gives.
#[inline]
pub(super) const fn from_f32<I: Integer>(value: f32) -> I {
    let (negative, bits) = (value.to_bits() >> 31 == 1, value.to_bits() & 0x7FFF_FFFF);
    let significand = (bits & 0x007F_FFFF | 0x0080_0000) as u128;
    let magnitude = match bits >> 23 {
        ..127 => 0,
        exponent @ 127..150 => significand >> (150 - exponent),
        exponent @ 150..255 => significand << (exponent - 150),
        _ if bits == f32::INFINITY.to_bits() => u128::MAX,
        _ => 0,
    };
    let limit = match (is_signed::<I>(), negative) {
        (true, _) => ones::<I>() / 2 + negative as u128,
        (false, true) => 0,
        (false, false) => ones::<I>(),
    };
    let clamped = if magnitude < limit { magnitude } else { limit };
    view::from_bits(if negative { clamped.wrapping_neg() } else { clamped })
}
