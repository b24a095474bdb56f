//! The reference: one value, in plain integer code that shares no arithmetic with the kernels.

use crate::format::{Dtype, Layout};
use crate::options::{NanEdit, Options, Overflow, Rounding};

/// A result, and the counters of a [`Report`](crate::Report) that it adds to.
pub(crate) struct Outcome {
    pub(crate) bits: u64,
    pub(crate) nan: bool,
    pub(crate) overflowed: bool,
    pub(crate) underflowed: bool,
    pub(crate) inexact: bool,
}

const EXACT: Outcome =
    Outcome { bits: 0, nan: false, overflowed: false, underflowed: false, inexact: false };

/// Always inlined, so that the two types fold into constants.
#[inline(always)]
pub(crate) const fn convert(bits: u64, from: Dtype, to: Dtype, options: Options) -> Outcome {
    let (source, target) = (from.layout(), to.layout());
    let magnitude = bits & (source.sign() - 1);
    let nan = magnitude > source.infinity();
    if from.is(to) {
        return Outcome { bits, nan, ..EXACT };
    }
    if nan {
        let bits = convert_nan(bits, source, target, options.nan.edit(from, to));
        return Outcome { bits, nan, ..EXACT };
    }

    let negative = bits & source.sign() != 0;
    let sign = resize(bits & source.sign(), source.bits(), target.bits());
    let direction = match (options.rounding, negative) {
        (Rounding::NearestEven, _) => Direction::Nearest,
        (Rounding::TowardPositive, false) | (Rounding::TowardNegative, true) => Direction::Outward,
        _ => Direction::Inward,
    };
    let (rounded, inexact) = round_magnitude(magnitude, source, target, direction);

    let too_large = from.can_round_to(to) && rounded == target.infinity();
    let overflowed = too_large && magnitude != source.infinity();
    let stays_finite = too_large && matches!(options.overflow, Overflow::Saturate)
        || overflowed && matches!(direction, Direction::Inward);
    Outcome {
        bits: sign | (rounded - stays_finite as u64),
        nan,
        overflowed,
        underflowed: inexact && rounded == 0,
        inexact: inexact || overflowed || stays_finite,
    }
}

#[derive(Clone, Copy)]
enum Direction {
    Nearest,
    /// Toward zero.
    Inward,
    /// Away from zero.
    Outward,
}

/// A magnitude in the target's encoding, infinite if it is too large, and whether digits were lost.
#[inline(always)]
const fn round_magnitude(
    magnitude: u64,
    source: Layout,
    target: Layout,
    direction: Direction,
) -> (u64, bool) {
    // Work with a fraction field that is wide enough for both types.
    let excess = source.fraction_bits.saturating_sub(target.fraction_bits);
    let width = target.fraction_bits + excess;
    let aligned = magnitude << (width - source.fraction_bits);
    let exponent = (magnitude >> source.fraction_bits) as u32;
    let rebias = source.bias().abs_diff(target.bias());

    if rebias == 0 {
        round_off(aligned, excess, direction)
    } else if target.bias() > source.bias() {
        if magnitude == source.infinity() {
            (target.infinity(), false)
        } else if exponent != 0 {
            round_off(aligned + ((rebias as u64) << width), excess, direction)
        } else if magnitude == 0 {
            (0, false)
        } else {
            // A subnormal becomes normal: its leading one moves up into the exponent field.
            let shift = source.fraction_bits - (magnitude as u32).ilog2();
            let significand = ((magnitude as u32) << shift) as u64;
            let normal = significand + (rebias - shift) as u64 * source.min_normal();
            round_off(normal << (width - source.fraction_bits), excess, direction)
        }
    } else if exponent as i32 > source.bias() + target.bias() {
        (target.infinity(), false)
    } else if exponent > rebias {
        round_off(aligned - ((rebias as u64) << width), excess, direction)
    } else if exponent >= rebias - target.fraction_bits {
        // The result is subnormal, so more digits go.
        let significand = aligned & ((1 << width) - 1) | 1 << width;
        round_off(significand, excess + rebias + 1 - exponent, direction)
    } else {
        // Less than half of the smallest subnormal.
        ((magnitude != 0 && matches!(direction, Direction::Outward)) as u64, magnitude != 0)
    }
}

/// `value / 2^dropped` as a whole number, and whether that was inexact.
#[inline(always)]
const fn round_off(value: u64, dropped: u32, direction: Direction) -> (u64, bool) {
    if dropped == 0 {
        return (value, false);
    }
    let fraction = (1 << dropped) - 1;
    let nudge = match direction {
        Direction::Nearest => fraction / 2 + (value >> dropped & 1),
        Direction::Inward => 0,
        Direction::Outward => fraction,
    };
    ((value + nudge) >> dropped, value & fraction != 0)
}

#[inline(always)]
const fn convert_nan(bits: u64, source: Layout, target: Layout, edit: NanEdit) -> u64 {
    const SINGLE: Layout = Dtype::F32.layout();
    let edited = move_nan(bits, source, SINGLE) & edit.keep as u64 | edit.set as u64;
    move_nan(edited, SINGLE, target)
}

/// Moves the sign and the top of the payload to their places in another type.
#[inline(always)]
const fn move_nan(bits: u64, source: Layout, target: Layout) -> u64 {
    let payload = bits & (source.min_normal() - 1);
    resize(bits & source.sign(), source.bits(), target.bits())
        | target.infinity()
        | resize(payload, source.fraction_bits, target.fraction_bits)
}

/// Widens or narrows a field at its low end.
#[inline(always)]
const fn resize(field: u64, from_bits: u32, to_bits: u32) -> u64 {
    field << to_bits.saturating_sub(from_bits) >> from_bits.saturating_sub(to_bits)
}
