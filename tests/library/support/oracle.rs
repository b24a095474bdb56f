//! The right results, from rustc_apfloat, the lists of 8-bit values and the documented table of NaNs.

use lanecast::{Dtype, NanPolicy, Overflow, Report, Rounding};
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use super::Options;
use super::calls::Pair;
use super::small::Small;

/// The library's enums can grow, and a new member must not pass for an old one.
fn unknown(member: impl std::fmt::Debug) -> ! {
    panic!("the oracle does not know {member:?}")
}

fn small(dtype: Dtype) -> Small {
    Small::of(dtype).unwrap_or_else(|| unknown(dtype))
}

/// The value of `bits`, exactly.
pub(crate) fn value(dtype: Dtype, bits: u64) -> Quad {
    fn widen<F: FloatConvert<Quad>>(bits: u64) -> Quad {
        F::from_bits(bits.into()).convert(&mut false).value
    }
    match dtype {
        Dtype::F64 => widen::<Double>(bits),
        Dtype::F32 => widen::<Single>(bits),
        Dtype::F16 => widen::<Half>(bits),
        Dtype::Bf16 => widen::<BFloat>(bits),
        _ => widen::<Double>(small(dtype).value(bits).to_bits()),
    }
}

pub(crate) fn round(value: Quad, dtype: Dtype, rounding: Rounding) -> u64 {
    fn narrow<F: Float>(value: Quad, round: Round) -> u64
    where
        Quad: FloatConvert<F>,
    {
        value.convert_r(round, &mut false).value.to_bits() as u64
    }
    let round = match rounding {
        Rounding::NearestEven => Round::NearestTiesToEven,
        Rounding::TowardZero => Round::TowardZero,
        Rounding::TowardPositive => Round::TowardPositive,
        Rounding::TowardNegative => Round::TowardNegative,
        _ => unknown(rounding),
    };
    match dtype {
        Dtype::F64 => narrow::<Double>(value, round),
        Dtype::F32 => narrow::<Single>(value, round),
        Dtype::F16 => narrow::<Half>(value, round),
        Dtype::Bf16 => narrow::<BFloat>(value, round),
        _ => unknown(dtype),
    }
}

/// The bits after those of `MAX`.
pub(crate) fn infinity(dtype: Dtype) -> u64 {
    match dtype {
        Dtype::F64 => 0x7FF0 << 48,
        Dtype::F32 => 0x7F80_0000,
        Dtype::F16 => 0x7C00,
        Dtype::Bf16 => 0x7F80,
        _ => small(dtype).largest + 1,
    }
}

pub(crate) fn sign(dtype: Dtype) -> u64 {
    1 << (8 * dtype.size() - 1)
}

pub(crate) fn convert(Pair { from, to, .. }: Pair, options: Options, bits: u64) -> (u64, Report) {
    convert_types(from, to, options, bits)
}

pub(crate) fn convert_types(from: Dtype, to: Dtype, options: Options, bits: u64) -> (u64, Report) {
    let mut report = Report::default();
    let input = value(from, bits);
    report.nan = input.is_nan().into();
    if from == to {
        return (bits, report);
    }
    if input.is_nan() {
        return (nan_from_f32(to, options.nan, nan_to_f32(from, options.nan, bits)), report);
    }
    if let Some(small) = Small::of(to) {
        return small.round(round(input, Dtype::F64, Rounding::NearestEven), options);
    }

    let mut result = round(input, to, options.rounding);
    let can_round = to.size() <= from.size();
    if can_round && options.overflow == Overflow::Saturate && result & !sign(to) == infinity(to) {
        result -= 1;
    }
    let output = value(to, result);
    if input.is_finite() && result & !sign(to) >= infinity(to) - 1 {
        // Half the value has room in the exponent, or else overflows all the more.
        let halved = value(to, round(input.scalbn(-1), to, options.rounding));
        report.overflowed = (halved.abs().scalbn(1) > value(to, infinity(to) - 1)).into();
    }
    report.underflowed = (!input.is_zero() && output.is_zero()).into();
    report.inexact = (input != output).into();
    (result, report)
}

fn nan_to_f32(from: Dtype, policy: NanPolicy, bits: u64) -> u64 {
    const QUIET: u64 = 0x7FC0_0000;
    let shifted_f16 = (bits & 0x8000) << 16 | 0x7F80_0000 | (bits & 0x3FF) << 13;
    match (from, policy) {
        (Dtype::F32, _) => bits,
        (_, NanPolicy::CANONICAL) | (Dtype::Bf16, NanPolicy::ONNX_RUNTIME) => QUIET,
        (Dtype::Bf16, _) => bits << 16,
        (Dtype::F16, NanPolicy::ONNX_RUNTIME | NanPolicy::EIGEN) => shifted_f16,
        (Dtype::F16, NanPolicy::CUDA) => 0x7FFF_FFFF,
        (Dtype::F16, _) => shifted_f16 | QUIET,
        (Dtype::F64, _) => bits >> 63 << 31 | QUIET | bits >> 29 & 0x7F_FFFF,
        (_, NanPolicy::CUDA) => 0x7FFF_FFFF,
        _ => (bits & small(from).sign) << 24 | QUIET,
    }
}

fn nan_from_f32(to: Dtype, policy: NanPolicy, bits: u64) -> u64 {
    let sign = bits >> 31 << 15;
    match (to, policy) {
        (Dtype::F32, _) => bits,
        (Dtype::F64, NanPolicy::CANONICAL) => 0x7FF8 << 48,
        (Dtype::F64, _) => (sign | 0x7FF8) << 48 | (bits & 0x7F_FFFF) << 29,
        (Dtype::F16 | Dtype::Bf16, NanPolicy::CUDA) | (Dtype::Bf16, NanPolicy::PADDLE) => 0x7FFF,
        (Dtype::Bf16, NanPolicy::CANONICAL) => 0x7FC0,
        (Dtype::Bf16, NanPolicy::ONNX_RUNTIME) => 0x7FC1,
        (Dtype::Bf16, NanPolicy::EIGEN) => sign | 0x7FC0,
        (Dtype::Bf16, _) => bits >> 16 | 0x40,
        (Dtype::F16, NanPolicy::CANONICAL) => 0x7E00,
        (Dtype::F16, NanPolicy::ONNX_RUNTIME | NanPolicy::EIGEN) => sign | 0x7E00,
        (Dtype::F16, _) => sign | 0x7E00 | bits >> 13 & 0x3FF,
        (Dtype::F8E4M3, NanPolicy::CANONICAL)
        | (Dtype::F8E4M3 | Dtype::F8E5M2, NanPolicy::CUDA) => 0x7F,
        (Dtype::F8E5M2, NanPolicy::CANONICAL) => 0x7E,
        (Dtype::F8E5M2, NanPolicy::PADDLE | NanPolicy::ONNX_RUNTIME) | (Dtype::F8E4M3, _) => {
            sign >> 8 | 0x7F
        }
        (Dtype::F8E5M2, _) => sign >> 8 | 0x7E,
        (Dtype::F8E4M3Fnuz | Dtype::F8E5M2Fnuz, _) => 0x80,
        _ => unknown(to),
    }
}
