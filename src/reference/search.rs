//! The search for the best scale. The arithmetic is that of f32, in exactly this order.

use super::blocks::{NAN, dequantize, quantize, value};
use super::scales::Scaling;
use crate::types::block_encoding::{Meaning, Numbers};

/// Where a sum of squares starts. It swallows every term that a flushing CPU could change.
pub(crate) const FLOOR: f32 = 1.0 / (1u64 << 40) as f32;

/// A NaN unless the scale lies from 2^-90 to below 2^120, so that any other one never wins or loses.
#[inline(always)]
pub(crate) fn inverse(scale: u32) -> f32 {
    let is_usable = ((127 - 90) << 23..(127 + 120) << 23).contains(&scale);
    1.0 / f32::from_bits(scale | if is_usable { 0 } else { NAN })
}

/// The stored scale for a block of `values`, given their `largest` magnitude.
pub(crate) fn best(scaling: Scaling, values: &[u32], largest: u32) -> u32 {
    let plain = scaling.plain(largest);
    let base = scaling.applied(plain);
    let (mut best, mut least) =
        (plain, bar(squared_error(values, scaling.numbers, base), scaling.limit));
    for &trial in scaling.trials() {
        let stored = scaling.candidate(plain, trial, |a, b| dequantize(a, b.to_bits()).0);
        let scale = scaling.applied(stored);
        let error = rescaled(squared_error(values, scaling.numbers, scale), scale, base);
        if error < least && !scaling.overflows(largest, scale) {
            (best, least) = (stored, error);
        }
    }
    best
}

/// The squared error of a block under `scale`, in units of the square of that scale.
fn squared_error(values: &[u32], numbers: Numbers, scale: u32) -> f32 {
    values.iter().fold(FLOOR, |sum, &bits| {
        let quotient = f32::from_bits(bits) * inverse(scale);
        let code = quantize(quotient.to_bits(), numbers, 1f32.to_bits());
        let error = quotient - f32::from_bits(value(code, Meaning::Numbers(numbers), None));
        sum + error * error
    })
}

/// That error in units of the square of the `plain` scale.
#[inline(always)]
pub(crate) fn rescaled(error: f32, scale: u32, plain: u32) -> f32 {
    let ratio = f32::from_bits(scale) * inverse(plain);
    error * (ratio * ratio)
}

/// What a candidate must get below. The margin exceeds all rounding errors in the two figures, so the
/// winner's true error is never the greater. `limit` is the codes' `MAX`.
#[inline(always)]
pub(crate) fn bar(plain_error: f32, limit: u32) -> f32 {
    let reach = f32::from_bits(limit) + 1.0;
    plain_error * (1.0 - 1.0 / 1024.0) - reach * reach * f32::EPSILON
}
