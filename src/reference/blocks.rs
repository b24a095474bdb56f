//! The arithmetic of scaled blocks, on the bits of f32s.
//!
//! It is done in f64, where nothing is subnormal, so that a flushing CPU changes nothing. A product
//! is exact there, and a quotient has enough digits to be rounded again.

use super::{convert_ieee, in_32_bits, small};
use crate::types::blocks::ScaleRule;
use crate::types::dtype::Dtype;
use crate::types::layout::Layout;
use crate::types::options::{Options, Overflow};

const SINGLE: Layout = Dtype::F32.layout();
const NAN: u32 = SINGLE.nan() as u32;
const INFINITY: u32 = SINGLE.infinity() as u32;

fn to_double(single: u32) -> f64 {
    f64::from_bits(convert_ieee(single.into(), Dtype::F32, Dtype::F64, Options::DEFAULT).bits)
}

fn to_single(double: f64) -> u32 {
    let rounded = convert_ieee(double.to_bits(), Dtype::F64, Dtype::F32, Options::DEFAULT);
    if double.is_nan() { NAN } else { rounded.bits as u32 }
}

/// `code × scale`, and whether that overflowed.
pub(crate) fn dequantize(code: u8, layout: Layout, scale: u32) -> (u32, bool) {
    let value = if layout.is_nan(code.into()) { NAN } else { small::widen(code, layout) };
    let exact = to_double(value) * to_double(scale);
    let product = to_single(exact);
    (product, exact.is_finite() && product << 1 == INFINITY << 1)
}

pub(crate) fn quantize(value: u32, layout: Layout, scale: u32) -> u8 {
    const SATURATING: Options = Options { overflow: Overflow::Saturate, ..Options::DEFAULT };
    match to_single(to_double(value) / to_double(scale)) {
        NAN => layout.nan() as u8,
        quotient => in_32_bits::value::narrow(quotient, SINGLE, layout, SATURATING).bits as u8,
    }
}

/// How a block's largest magnitude gives its scale. Every backend uses this.
#[derive(Clone, Copy)]
pub(crate) struct Scaling {
    /// The code type's `MAX`.
    limit: u32,
    /// What makes a magnitude carry into its exponent if it needs the next scale.
    nudge: u32,
}

impl Scaling {
    pub(crate) fn new(layout: Layout, rule: ScaleRule) -> Self {
        const FRACTION: u32 = SINGLE.min_normal() as u32 - 1;
        let limit = small::widen(layout.largest() as u8, layout);
        let nudge = match rule {
            ScaleRule::Ocp => 0,
            ScaleRule::RoundUp => FRACTION - (limit & FRACTION),
        };
        Self { limit, nudge }
    }

    /// Whatever a CPU would flush lies below the least scale.
    #[inline]
    pub(crate) fn single(self, largest: u32) -> f32 {
        let quotient = f32::from_bits(largest) / f32::from_bits(self.limit);
        match largest {
            0 => 1.0,
            INFINITY.. => f32::from_bits(NAN),
            _ => f32::from_bits(quotient.to_bits().max(f32::MIN_POSITIVE.to_bits())),
        }
    }

    /// The bits of an `E8M0`. They never fall as `largest` grows.
    #[inline]
    pub(crate) fn power_of_two(self, largest: u32) -> u8 {
        let exponent = |bits: u32| (bits >> SINGLE.fraction_bits) as u8;
        let headroom = exponent(self.limit).wrapping_sub(SINGLE.bias() as u8);
        let scale = exponent(largest.wrapping_add(self.nudge)).saturating_sub(headroom);
        if largest >= INFINITY { u8::MAX } else { scale }
    }
}
