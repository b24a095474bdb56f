//! Rounding an f64 or an f32 to a smaller type.

use super::floats::{Floats, TopWord};
use super::rules::{Rules, guard_bits};
use crate::arch::Lanes;
use crate::kernel::words::{SIGN, Words};
use crate::types::encoding::Encoding;

pub(super) struct Rounded<L: Lanes> {
    /// A `D`, with anything below its last bit. It is infinite if the value overflowed.
    pub(super) bits: Words<L>,
    /// Positive if rounding changed the value.
    pub(super) dropped: Words<L>,
}

/// What to subtract from the top word of an `S` to give its exponent the bias of `D`.
pub(super) const fn rebias<S: Encoding, D: Encoding>() -> u32 {
    ((S::BIAS - D::BIAS) as u32) << S::EXPONENT_AT
}

/// Rounds the finite lanes. With `ORDINARY`, every lane is zero or within `D`'s normal range.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn narrow<L: Lanes, S: Encoding, D: Encoding, const ORDINARY: bool>(
    source: Floats<L>,
    rules: &Rules,
) -> Rounded<L> {
    let up = D::EXPONENT_AT - S::EXPONENT_AT;
    let rebias = rebias::<S, D>();
    let guard = guard_bits::<D>();
    // An f32 result takes the low word as it is; a 16-bit one only asks whether it is zero.
    let magnitude =
        if const { D::BYTES == 4 } { source.magnitude::<D>() } else { source.magnitude::<S>() };
    // The fraction with its implicit one, which zero and the subnormals lack.
    let significand = magnitude.min(magnitude & (S::MIN_NORMAL - 1) | S::MIN_NORMAL);

    // The value in `D`'s encoding is `(exponent << guard) + unrounded`, less a subnormal's shift.
    // Only an f32 result has to keep the two apart for want of room.
    let (exponent, mut unrounded) = if const { D::BYTES == 4 } {
        let mut exponent = (magnitude - significand - rebias).max(0);
        if !ORDINARY {
            exponent = exponent.min((D::INFINITE - D::MIN_NORMAL) >> up);
        }
        let taken = up + guard;
        let sticky = (source.low << taken).min_unsigned(1);
        (exponent << up, significand << taken | source.low >> (32 - taken) | sticky)
    } else if const { S::BIAS == D::BIAS } {
        (magnitude.splat(0), magnitude)
    } else if ORDINARY {
        (magnitude.splat(0), (magnitude - rebias).max(0) << up)
    } else {
        (magnitude.splat(0), (magnitude - rebias).max(significand).min(D::INFINITE >> up) << up)
    };

    if const { !ORDINARY && S::BIAS != D::BIAS } {
        let first_normal = magnitude.splat((rebias >> S::EXPONENT_AT) + 1);
        let shift = (first_normal - (magnitude >> S::EXPONENT_AT)).max(0).min(31);
        let shifted = unrounded.shr_each(shift);
        unrounded = shifted | (unrounded - shifted.shl_each(shift)).min_unsigned(1);
    }

    let sign = source.top & SIGN;
    let signed = unrounded | sign;
    let increment =
        (signed & rules.selector).eq(0).select(rules.increments[0], rules.increments[1]);
    let bits = if const { D::BYTES == 4 } {
        (exponent + ((unrounded + increment) >> guard)).min_unsigned(D::INFINITE) | sign
    } else {
        signed + increment
    };
    Rounded { bits, dropped: unrounded & ((1 << guard) - 1) }
}
