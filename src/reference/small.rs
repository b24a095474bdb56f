//! Floats of 8 bits or fewer. Each of their values is exact in every wider type, so they widen by
//! way of f32, and narrow from an f32 or an f64.

use super::in_32_bits::value::{self, Direction};
use super::{EXACT, Outcome, convert_ieee, in_64_bits};
use crate::types::dtype::Dtype;
use crate::types::layout::BitLayout;
use crate::types::options::Options;

const SINGLE: BitLayout = Dtype::F32.layout();

/// One of the types has 8 bits.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) const fn convert(bits: u64, from: Dtype, to: Dtype, options: Options) -> Outcome {
    let (source, target) = (from.layout(), to.layout());
    let nan = source.is_nan(bits);
    if from.is(to) {
        return Outcome { bits, nan, ..EXACT };
    }
    let single = if nan {
        options.nan.edit(from, to).without_payload(bits & source.sign() != 0)
    } else if from.is(Dtype::F64) {
        return in_64_bits::value::narrow(bits, source, target, options);
    } else if from.small().is_some() {
        widen(bits as u8, source)
    } else {
        convert_ieee(bits, from, Dtype::F32, Options::DEFAULT).bits as u32
    };
    match to.small() {
        None => convert_ieee(single as u64, Dtype::F32, to, Options::DEFAULT),
        Some(_) if nan => Outcome { bits: target.nan_like(single) as u64, nan, ..EXACT },
        Some(_) => value::narrow(single, SINGLE, target, options),
    }
}

/// The f32 of a value that is not a NaN.
#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) const fn widen(bits: u8, source: BitLayout) -> u32 {
    let magnitude = bits & (source.sign() as u8 - 1);
    let (widened, _) = value::round_magnitude(magnitude as u32, source, SINGLE, Direction::Nearest);
    ((bits != magnitude) as u32) << 31 | widened
}
