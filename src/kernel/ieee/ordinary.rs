//! Batches in which no value is a NaN, overflows or underflows. Of all the options only the rounding
//! direction matters to them, and of all the counts only `inexact`.

use super::floats::{EXCESS, TopWord, can_flush};
use super::half;
use super::narrow::rebias;
use super::packing::unpack;
use super::rules::Rules;
use super::shortcut::{any_subnormal, to_singles, truncate_to_f32, with_signs};
use crate::arch::{F16Instructions, Optional, Simd, Two};
use crate::kernel::driver::Batch;
use crate::kernel::words::{Mask, SIGN, Words};
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;
use crate::types::options::Rounding;

/// Whether no value needs `exact`. A pair that cannot round has only its NaNs to fear, and a
/// flushing CPU.
///
/// For the others, magnitudes sort as their top words do. These are the limits from f32 to f16:
///
/// ```text
/// 0 00000000 00000000000000000000000   zero          ordinary
/// 0 00000000 00000000000000000000001                   may become zero, or be flushed
/// 0 01100111 00000000000000000000000   `least`       ordinary: f16's smallest subnormal
/// 0 10001110 11111111101111111111111   `greatest`    ordinary
/// 0 10001110 11111111110000000000000   f16's MAX       may overflow, or is not finite
/// ```
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn all_ordinary<L: Simd, S: Encoding, D: Encoding>(lanes: L, batch: Batch<L>) -> bool {
    if const { S::DTYPE.is(D::DTYPE) } {
        let [a, b] = unpack::<L, S>(lanes, batch);
        !lanes.any(a.magnitude::<S>().max(b.magnitude::<S>()).gt(S::INFINITE).raw)
    } else if const { S::DTYPE.is(Dtype::F64) } {
        let [a, b] = unpack::<L, S>(lanes, batch);
        in_range::<L, f64, D>(a.magnitude::<S>(), b.magnitude::<S>())
    } else if const { S::DTYPE.can_round_to(D::DTYPE) } {
        let [a, b] = to_singles::<L, S, D>(lanes, batch);
        in_range::<L, f32, D>(Words::new(lanes, a) & !SIGN, Words::new(lanes, b) & !SIGN)
    } else {
        let singles = to_singles::<L, S, D>(lanes, batch);
        !(lanes.any_nan(singles) || const { can_flush::<S, D>() } && any_subnormal(lanes, singles))
    }
}

/// The magnitudes are top words of `S`, which is f64 or f32.
#[cfg_attr(not(unoptimised), inline(always))]
fn in_range<L: Simd, S: Encoding, D: Encoding>(a: Words<L>, b: Words<L>) -> bool {
    let (least, greatest) = const {
        // A result that is subnormal is ordinary too, as long as it is normal as an f32.
        let below_normal = if D::BIAS < f32::BIAS { D::DTYPE.layout().fraction_bits } else { 0 };
        let largest = D::LARGEST >> D::EXPONENT_AT.saturating_sub(S::EXPONENT_AT);
        let rebias = rebias::<S, D>();
        (
            rebias.wrapping_add(S::MIN_NORMAL).wrapping_sub(below_normal << S::EXPONENT_AT),
            rebias.wrapping_add(largest - 1),
        )
    };
    !a.lanes.any_of([a.max(b).gt(greatest).raw, a.either_tiny(b, least).raw])
}

/// Also returns how many values changed. The pair can round.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn round<L: Simd, S: Encoding, D: Encoding>(
    lanes: L,
    batch: Batch<L>,
    rules: &Rules,
) -> (Batch<L>, u32) {
    // An f64 that was rounded to odd is inexact in 16 bits if it was as an f32.
    let singles = to_singles::<L, S, D>(lanes, batch);
    let ([a, b], exact) = if const { D::DTYPE.is(Dtype::F32) } {
        f64_to_f32(lanes, batch, singles, rules)
    } else if const { D::DTYPE.is(Dtype::F16) } {
        let (halves, exact) = f32_to_f16(lanes, singles, rules);
        ([halves; 2], exact)
    } else {
        let (halves, exact) = f32_to_bf16(lanes, singles, rules);
        ([halves; 2], exact)
    };
    let values = (size_of::<Two<L>>() / size_of::<u32>()) as u32;
    ([a, b, a, b], values - lanes.count_both([exact[0].raw, exact[1].raw]))
}

/// This and the next two also return the lanes whose value did not change.
#[cfg_attr(not(unoptimised), inline(always))]
fn f64_to_f32<L: Simd>(
    lanes: L,
    batch: Batch<L>,
    mut singles: Two<L>,
    rules: &Rules,
) -> (Two<L>, [Mask<L>; 2]) {
    let [a, b] = unpack::<L, f64>(lanes, batch);
    let exact = [(a.low & EXCESS).eq(0), (b.low & EXCESS).eq(0)];
    if rules.rounding != Rounding::NearestEven {
        for (index, top) in [a.top, b.top].into_iter().enumerate() {
            let doubles = [
                truncate_to_f32(lanes, batch[2 * index]),
                truncate_to_f32(lanes, batch[2 * index + 1]),
            ];
            singles[index] = (step_outward(top, exact[index], rules)
                + Words::new(lanes, lanes.f64_to_f32(doubles)))
            .raw;
        }
    }
    (singles, exact)
}

#[cfg_attr(not(unoptimised), inline(always))]
fn f32_to_bf16<L: Simd>(lanes: L, [a, b]: Two<L>, rules: &Rules) -> (L::Vector, [Mask<L>; 2]) {
    let (a, b) = (Words::new(lanes, a), Words::new(lanes, b));
    let rounded = [(a + rules.increment(a)).raw, (b + rules.increment(b)).raw];
    (lanes.order_halves(lanes.split_halves(rounded)[0]), [(a & 0xFFFF).eq(0), (b & 0xFFFF).eq(0)])
}

#[cfg_attr(not(unoptimised), inline(always))]
fn f32_to_f16<L: Simd>(lanes: L, singles: Two<L>, rules: &Rules) -> (L::Vector, [Mask<L>; 2]) {
    let (a, b) = (Words::new(lanes, singles[0]), Words::new(lanes, singles[1]));
    if let Some(instructions) = L::F16::of(lanes)
        && let Some(halves) = instructions.f32_to_f16_toward(singles, rules.rounding)
    {
        let back = instructions.f16_to_f32(halves);
        return (halves, [a.eq(Words::new(lanes, back[0])), b.eq(Words::new(lanes, back[1]))]);
    }
    let (first, second) = (half::round_magnitudes(a), half::round_magnitudes(b));
    let (mut magnitudes, exact) =
        ([first.bits, second.bits], [first.gain.eq(0), second.gain.eq(0)]);
    if rules.rounding != Rounding::NearestEven {
        magnitudes[0] =
            first.bits - first.gain.gt(0).select(1, 0) + step_outward(a, exact[0], rules);
        magnitudes[1] =
            second.bits - second.gain.gt(0).select(1, 0) + step_outward(b, exact[1], rules);
    }
    (with_signs(lanes, [magnitudes[0].raw, magnitudes[1].raw], singles), exact)
}

/// What to add to a truncated magnitude, under a rounding direction: 1 or 0.
#[cfg_attr(not(unoptimised), inline(always))]
fn step_outward<L: Simd>(top: Words<L>, exact: Mask<L>, rules: &Rules) -> Words<L> {
    exact.select(0, rules.increment(top).min_unsigned(1))
}
