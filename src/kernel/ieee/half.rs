//! f16 to and from f32, where the CPU has no instruction for it.
//!
//! An f32 addition does what would take a shift by another count in each lane. No operand or sum
//! that matters is subnormal as an f32, so flushing changes nothing.

use super::floats::TopWord;
use super::narrow::rebias;
use crate::F16;
use crate::arch::Lanes;
use crate::kernel::words::{SIGN, Words};

const REBIAS: u32 = rebias::<f32, F16>();
/// f16's smallest normal value, as an f32.
const MIN_NORMAL: u32 = REBIAS + f32::MIN_NORMAL;
/// How far an f16's exponent lies above an f32's, in a top word.
const UP: u32 = F16::EXPONENT_AT - f32::EXPONENT_AT;
/// Fraction bits that an f32 has and an f16 lacks.
const DROPPED: u32 = 16 - UP;

pub(super) struct Rounded<L: Lanes> {
    /// An f16 in the low half of the word, under anything.
    pub(super) bits: Words<L>,
    /// Positive if rounding made the magnitude greater, and negative if less.
    #[cfg_attr(not(hand_written), expect(dead_code))]
    pub(super) gain: Words<L>,
}

/// The f16 nearest to each magnitude. A NaN gives infinity.
///
/// Adding the power of two whose last bit weighs as much as the result's rounds the value, and
/// leaves its significand at the bottom. Subnormal results share the smallest such power.
///
/// ```text
/// x           0 eeeeeeee ffffffffff ddddddddddddd
/// power       0 EEEEEEEE 0000000000 0000000000000   E = max(e, 113) + 13
/// x + power   0 EEEEEEEE 0000000000 001ffffffffff   rounded to nearest even
/// ```
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn round_magnitudes<L: Lanes>(singles: Words<L>) -> Rounded<L> {
    const OVERFLOWS: u32 = REBIAS + (F16::INFINITE >> UP);
    const LIFT: u32 = DROPPED * f32::MIN_NORMAL;
    // Carried along in the power's fraction, it cancels the exponent of the smallest power.
    const OFFSET: u32 = ((MIN_NORMAL + LIFT) >> DROPPED).wrapping_neg() & 0xFFFF;
    let magnitude = (singles & !SIGN).min(OVERFLOWS);
    let power = (magnitude & f32::INFINITE).max(MIN_NORMAL) + (LIFT + OFFSET);
    let sum = magnitude.add_floats(power);
    Rounded { bits: sum + (power >> DROPPED), gain: sum.add_floats(power | SIGN) - magnitude }
}

/// What to set in those results so that each NaN is one again.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn narrow_payloads<L: Lanes>(singles: Words<L>) -> Words<L> {
    (singles & !SIGN).gt(f32::INFINITE).select(singles >> DROPPED & 0x3FF | 0x200, 0)
}

/// The f32 of each finite top word.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn widen_finite<L: Lanes>(tops: Words<L>) -> Words<L> {
    // Read as normal, a subnormal `0.f` is `1.f / 2`. Twice that, less 1, is its value, and is the
    // smaller of the two only then.
    let normal = ((tops & !SIGN) >> UP) + REBIAS;
    normal.min((normal + f32::MIN_NORMAL).add_floats(SIGN | MIN_NORMAL)) | tops & SIGN
}

/// What to set in those results for the infinities and the NaNs.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn widen_others<L: Lanes>(tops: Words<L>) -> Words<L> {
    let magnitude = tops & !SIGN;
    magnitude.gt(F16::LARGEST).select(f32::INFINITE, 0)
        | magnitude.gt(F16::INFINITE).select(f32::MIN_NORMAL / 2, 0)
}
