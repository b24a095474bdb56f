//! Rounding an f64 or an f32 to a smaller type, in three steps: align, denormalise, round.
//!
//! To a 16-bit type the whole result fits one word, with 16 guard bits below it. From f32 to f16:
//!
//! ```text
//! source        s eeeeeeee ffffffffff ddddddddddddd
//! aligned       0 EEEEE ffffffffff ddddddddddddd000   E = e - 112
//! denormalised  0 00000 001fffffff fffddddddddddddS   if E < 1, moved right; S = any bit lost
//! + increment   s RRRRR RRRRRRRRRR ................   a carry rounds up, into the exponent too
//! ```
//!
//! To f32 there is room for only 7 guard bits, and none for the exponent, which joins at the end:
//!
//! ```text
//! source        s eeeeeeeeeee ffffffffffffffffffff   fff ddddddddddddddddddddddddddddd
//! aligned       0 1 fffffffffffffffffffffff ddddddS
//! rounded       s EEEEEEEE RRRRRRRRRRRRRRRRRRRRRRR   the leading 1 adds to the exponent
//! ```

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

/// Rounds the finite lanes.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn narrow<L: Lanes, S: Encoding, D: Encoding>(
    source: Floats<L>,
    rules: &Rules,
) -> Rounded<L> {
    let (up, rebias, guard) =
        (D::EXPONENT_AT - S::EXPONENT_AT, rebias::<S, D>(), guard_bits::<D>());
    let sign = source.top & SIGN;
    let (aligned, bits);
    if const { D::BYTES == 2 } {
        let magnitude = source.magnitude::<S>();
        aligned = if const { S::BIAS == D::BIAS } {
            magnitude
        } else {
            let rebiased = (magnitude - rebias).max(significand::<L, S>(magnitude));
            denormalise::<L, S, D>(rebiased.min(D::INFINITE >> up) << up, magnitude)
        };
        bits = (aligned | sign) + rules.increment(aligned | sign);
    } else {
        let (magnitude, taken) = (source.top & !SIGN, up + guard);
        let significand = significand::<L, S>(magnitude);
        let exponent =
            (magnitude - significand - rebias).max(0).min((D::INFINITE - D::MIN_NORMAL) >> up);
        let sticky = (source.low << taken).min_unsigned(1);
        aligned = denormalise::<L, S, D>(
            significand << taken | source.low >> (32 - taken) | sticky,
            magnitude,
        );
        let rounded = (aligned + rules.increment(aligned | sign)) >> guard;
        bits = ((exponent << up) + rounded).min_unsigned(D::INFINITE) | sign;
    }
    Rounded { bits, dropped: aligned & ((1 << guard) - 1) }
}

/// The fraction with its implicit one, which zero and the subnormals lack.
#[cfg_attr(not(unoptimised), inline(always))]
fn significand<L: Lanes, S: Encoding>(magnitude: Words<L>) -> Words<L> {
    magnitude.min(magnitude & (S::MIN_NORMAL - 1) | S::MIN_NORMAL)
}

/// Moves `aligned` right by as much as `magnitude` lies below `D`'s normal range.
#[cfg_attr(not(unoptimised), inline(always))]
fn denormalise<L: Lanes, S: Encoding, D: Encoding>(
    aligned: Words<L>,
    magnitude: Words<L>,
) -> Words<L> {
    let first_normal = magnitude.splat((rebias::<S, D>() >> S::EXPONENT_AT) + 1);
    let shift = (first_normal - (magnitude >> S::EXPONENT_AT)).max(0).min(31);
    let shifted = aligned.shr_each(shift);
    shifted | (aligned - shifted.shl_each(shift)).min_unsigned(1)
}
