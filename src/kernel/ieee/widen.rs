//! Conversion to a type with a wider exponent and at least as wide a fraction.

use super::floats::{Floats, TopWord};
use crate::arch::Lanes;
use crate::kernel::words::SIGN;
use crate::types::encoding::Encoding;

/// Exact. A NaN keeps every bit.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn widen<L: Lanes, S: Encoding, D: Encoding>(source: Floats<L>) -> Floats<L> {
    let down = S::EXPONENT_AT - D::EXPONENT_AT;
    let rebias = ((D::BIAS - S::BIAS) as u32) << D::EXPONENT_AT;
    let magnitude = source.magnitude::<S>();
    let mut top = (magnitude >> down) + rebias;
    let mut low = magnitude << (32 - down);

    top = magnitude.gt(S::INFINITE - 1).select(top | D::INFINITE, top);

    // A subnormal is an integer times a power of two, and converting that integer to f32
    // normalises it.
    let normalized = magnitude.int_to_float();
    let down = f32::EXPONENT_AT - D::EXPONENT_AT;
    let power = 1 - S::BIAS - S::EXPONENT_AT as i32;
    let rebias = ((D::BIAS - f32::BIAS + power) as u32) << D::EXPONENT_AT;
    let subnormal = magnitude.lt(S::MIN_NORMAL);
    top = subnormal.select((normalized >> down) + rebias, top);
    if const { S::BYTES == 4 } {
        low = subnormal.select(normalized << (32 - down), low);
    }

    let top = magnitude.eq(0).select(0, top) | source.top & SIGN;
    if const { S::BYTES == 4 } { Floats { top, low } } else { Floats::from_top(top) }
}
