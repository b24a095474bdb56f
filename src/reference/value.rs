//! The reference: one value, in plain integer code that shares no arithmetic with the kernels.
//! An optimised build inlines everything, so that the two types fold into constants.

#![allow(clippy::unnecessary_cast, reason = "each cast is needed for one of the two widths")]

use super::Bits;
use crate::reference::{EXACT, Outcome};
use crate::types::dtype::Dtype;
use crate::types::layout::BitLayout;
use crate::types::options::{NanEdit, Options, Rounding};

#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) const fn convert(bits: Bits, from: Dtype, to: Dtype, options: Options) -> Outcome {
    let (source, target) = (from.layout(), to.layout());
    let magnitude = bits & (source.sign() as Bits - 1);
    let nan = magnitude > source.infinity() as Bits;
    if from.is(to) {
        return Outcome { bits: bits as _, nan, ..EXACT };
    }
    if nan {
        let bits = convert_nan(bits, source, target, options.nan.edit(from, to));
        return Outcome { bits: bits as _, nan, ..EXACT };
    }

    let direction = Direction::of(options.rounding, bits != magnitude);
    let (signed, inexact) = if source.exponent_bits == target.exponent_bits {
        // Only the fraction differs, and a carry out of it never reaches the sign.
        round_off(bits, source, target, 0, direction)
    } else {
        let (rounded, inexact) = round_magnitude(magnitude, source, target, direction);
        (move_sign(bits, source, target) | rounded, inexact)
    };

    let rounded = signed & (target.sign() as Bits - 1);
    let too_large = from.can_round_to(to) & (rounded == target.infinity() as Bits);
    let overflowed = too_large & (magnitude != source.infinity() as Bits);
    let stays_finite = too_large & options.overflow.saturates(target)
        | overflowed & matches!(direction, Direction::Inward);
    Outcome {
        bits: (signed - stays_finite as Bits) as _,
        nan,
        overflowed,
        underflowed: inexact & (rounded == 0),
        inexact: inexact | overflowed | stays_finite,
    }
}

/// To a type of 8 bits or fewer, from an f32 or an f64 that is not a NaN.
#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) const fn narrow(
    bits: Bits,
    source: BitLayout,
    target: BitLayout,
    options: Options,
) -> Outcome {
    let magnitude = bits & (source.sign() as Bits - 1);
    let direction = Direction::of(options.rounding, bits != magnitude);
    let (rounded, inexact) = round_magnitude(magnitude, source, target, direction);
    let too_large = rounded > target.largest() as Bits;
    let overflowed = too_large && magnitude != source.infinity() as Bits;
    let stays_finite =
        options.overflow.saturates(target) || overflowed && matches!(direction, Direction::Inward);
    let result = if too_large { target.infinity() as Bits - stays_finite as Bits } else { rounded };
    let is_signed = result != 0 || target.has_negative_zero();
    Outcome {
        bits: (result | if is_signed { move_sign(bits, source, target) } else { 0 }) as _,
        nan: false,
        overflowed,
        underflowed: inexact && result == 0,
        inexact: inexact || overflowed || too_large && (stays_finite || !target.has_infinity()),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Nearest,
    /// Toward zero.
    Inward,
    /// Away from zero.
    Outward,
}

impl Direction {
    #[cfg_attr(not(unoptimised), inline(always))]
    const fn of(rounding: Rounding, negative: bool) -> Self {
        match (rounding, negative) {
            (Rounding::NearestEven, _) => Self::Nearest,
            (Rounding::TowardPositive, false) | (Rounding::TowardNegative, true) => Self::Outward,
            _ => Self::Inward,
        }
    }
}

/// A magnitude in the target's encoding, or one beyond its largest, and whether digits were lost.
#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) const fn round_magnitude(
    magnitude: Bits,
    source: BitLayout,
    target: BitLayout,
    direction: Direction,
) -> (Bits, bool) {
    let exponent = (magnitude >> source.fraction_bits) as u32;
    let rebias = source.bias().abs_diff(target.bias());
    let one = source.min_normal() as Bits;

    if target.bias() > source.bias() {
        let (normal, rebias) = if exponent != 0 && exponent <= source.top_exponent() {
            (magnitude, rebias)
        } else if exponent != 0 {
            return (target.infinity() as Bits, false);
        } else if magnitude == 0 {
            return (0, false);
        } else {
            // A subnormal becomes normal: its leading one moves up into the exponent field.
            let shift = source.fraction_bits - magnitude.ilog2();
            (magnitude << shift, rebias - shift)
        };
        let (rounded, inexact) = round_off(normal, source, target, 0, direction);
        (rounded + ((rebias as Bits) << target.fraction_bits), inexact)
    } else if exponent > rebias && exponent <= rebias + target.top_exponent() {
        round_off(magnitude - rebias as Bits * one, source, target, 0, direction)
    } else if exponent > rebias {
        (target.infinity() as Bits, false)
    } else if exponent >= rebias - target.fraction_bits {
        // The result is subnormal, so more digits go.
        round_off(magnitude % one + one, source, target, rebias + 1 - exponent, direction)
    } else {
        // Less than half of the smallest subnormal.
        ((magnitude != 0 && matches!(direction, Direction::Outward)) as Bits, magnitude != 0)
    }
}

/// Gives `value` the target's fraction width, less `extra` bits, and says whether that was inexact.
#[cfg_attr(not(unoptimised), inline(always))]
const fn round_off(
    value: Bits,
    source: BitLayout,
    target: BitLayout,
    extra: u32,
    direction: Direction,
) -> (Bits, bool) {
    let value = value << target.fraction_bits.saturating_sub(source.fraction_bits);
    let dropped = source.fraction_bits.saturating_sub(target.fraction_bits) + extra;
    let rest = (1 << dropped) - 1;
    let nudge = match direction {
        Direction::Nearest => rest / 2 + (value >> dropped & rest & 1),
        Direction::Inward => 0,
        Direction::Outward => rest,
    };
    ((value + nudge) >> dropped, value & rest != 0)
}

#[cfg_attr(not(unoptimised), inline(always))]
const fn convert_nan(bits: Bits, source: BitLayout, target: BitLayout, edit: NanEdit) -> Bits {
    const SINGLE: BitLayout = Dtype::F32.layout();
    let edited = move_nan(bits, source, SINGLE) & edit.keep as Bits | edit.set as Bits;
    move_nan(edited, SINGLE, target)
}

/// Moves the sign and the top of the payload to their places in another type.
#[cfg_attr(not(unoptimised), inline(always))]
const fn move_nan(bits: Bits, source: BitLayout, target: BitLayout) -> Bits {
    let moved = resize(bits, source.fraction_bits, target.fraction_bits);
    if source.exponent_bits == target.exponent_bits {
        return moved;
    }
    move_sign(bits, source, target)
        | target.infinity() as Bits
        | (moved % target.min_normal() as Bits)
}

#[cfg_attr(not(unoptimised), inline(always))]
const fn move_sign(bits: Bits, source: BitLayout, target: BitLayout) -> Bits {
    resize(bits, source.bits(), target.bits()) & target.sign() as Bits
}

/// Widens or narrows a field at its low end.
#[cfg_attr(not(unoptimised), inline(always))]
const fn resize(field: Bits, from_bits: u32, to_bits: u32) -> Bits {
    field << to_bits.saturating_sub(from_bits) >> from_bits.saturating_sub(to_bits)
}
