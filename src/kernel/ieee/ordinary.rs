//! Batches in which no value is a NaN, overflows or underflows. Of all the options only the rounding
//! direction matters to them, and of all the counts only `inexact`.

use super::floats::{EXCESS, TopWord, can_flush};
use super::half;
use super::narrow::rebias;
use super::packing::unpack;
use super::rules::Rules;
use super::shortcut::{self, ByIntegers, any_subnormal, to_singles, truncate_to_f32, with_signs};
use crate::arch::{F16Instructions, Optional, Simd, Two};
use crate::kernel::driver::Batch;
use crate::kernel::embedding::Embedded;
use crate::kernel::rarely;
use crate::kernel::words::{SIGN, Words};
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;
use crate::types::options::Rounding;

/// The results, and how many of them are inexact. `None` if the batch is not ordinary.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn convert<L: Simd, S: Encoding, D: Encoding>(
    lanes: L,
    batch: Batch<L>,
    rules: &Rules,
) -> Option<(Batch<L>, u32)> {
    if const { S::DTYPE.is(D::DTYPE) } {
        let [a, b] = unpack::<L, S>(lanes, batch);
        let nans = a.magnitude::<S>().max(b.magnitude::<S>()).gt(S::INFINITE);
        return if rarely(lanes.any(nans.raw)) { None } else { Some((batch, 0)) };
    }
    // An f64 that was rounded to odd is inexact in 16 bits if it was as an f32.
    let singles = to_singles::<L, S, D>(lanes, batch);
    if const { !S::DTYPE.can_round_to(D::DTYPE) } {
        if rarely(
            lanes.any_nan(singles)
                || const { can_flush::<S, D>() } && any_subnormal(lanes, singles),
        ) {
            return None;
        }
        return Some((shortcut::convert::<_, S, D>(ByIntegers(lanes), batch), 0));
    }

    if const { S::DTYPE.is(Dtype::F64) } {
        let [a, b] = unpack::<L, S>(lanes, batch);
        all_ordinary::<L, f64, D>(a.magnitude::<S>(), b.magnitude::<S>()).then_some(())?;
    } else if const { D::DTYPE.is(Dtype::F16) } {
        let (a, b) = (Words::new(lanes, singles[0]), Words::new(lanes, singles[1]));
        all_ordinary::<L, f32, D>(a & !SIGN, b & !SIGN).then_some(())?;
    }
    if const { D::DTYPE.is(Dtype::F32) } {
        Some(f64_to_f32(lanes, batch, singles, rules))
    } else if const { D::DTYPE.is(Dtype::F16) } {
        Some(f32_to_f16(lanes, singles, rules))
    } else {
        f32_to_bf16(lanes, singles, rules)
    }
}

/// Takes the magnitudes of top words of `S`, which is f64 or f32.
///
/// Magnitudes sort as their top words do. These are the limits from f32 to f16:
///
/// ```text
/// 0 00000000 00000000000000000000000   zero          ordinary
/// 0 00000000 00000000000000000000001                   may become zero, or be flushed
/// 0 01100111 00000000000000000000000   `least`       ordinary: f16's smallest subnormal
/// 0 10001110 11111111101111111111111   `greatest`    ordinary
/// 0 10001110 11111111110000000000000   f16's MAX       may overflow, or is not finite
/// ```
#[cfg_attr(not(unoptimised), inline(always))]
fn all_ordinary<L: Simd, S: Encoding, D: Encoding>(a: Words<L>, b: Words<L>) -> bool {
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
    !rarely(a.lanes.any((a.max(b).gt(greatest) | a.either_tiny(b, least)).raw))
}

#[cfg_attr(not(unoptimised), inline(always))]
fn f64_to_f32<L: Simd>(
    lanes: L,
    batch: Batch<L>,
    mut singles: Two<L>,
    rules: &Rules,
) -> (Batch<L>, u32) {
    let floats = unpack::<L, f64>(lanes, batch);
    let lost = [floats[0].low & EXCESS, floats[1].low & EXCESS];
    if rules.rounding != Rounding::NearestEven {
        for i in 0..2 {
            let doubles =
                [truncate_to_f32(lanes, batch[2 * i]), truncate_to_f32(lanes, batch[2 * i + 1])];
            singles[i] = lanes
                .add(lanes.f64_to_f32(doubles), step_outward(floats[i].top, lost[i], rules).raw);
        }
    }
    (
        [singles[0], singles[1], singles[0], singles[1]],
        lanes.count_nonzero([lost[0].raw, lost[1].raw]),
    )
}

#[cfg_attr(not(unoptimised), inline(always))]
fn f32_to_f16<L: Simd>(lanes: L, singles: Two<L>, rules: &Rules) -> (Batch<L>, u32) {
    if let Some(instructions) = L::F16::of(lanes)
        && let Some(halves) = instructions.f32_to_f16_toward(singles, rules.rounding)
    {
        let back = instructions.f16_to_f32(halves);
        let lost = [lanes.sub(singles[0], back[0]), lanes.sub(singles[1], back[1])];
        return ([halves; 4], lanes.count_nonzero(lost));
    }
    let (mut magnitudes, mut lost) = (singles, singles);
    for i in 0..2 {
        let single = Words::new(lanes, singles[i]);
        let Embedded { mut bits, gain } = half::round_magnitudes(single);
        if rules.rounding != Rounding::NearestEven {
            bits = bits - gain.max(0).min(1) + step_outward(single, gain, rules);
        }
        (magnitudes[i], lost[i]) = (bits.raw, gain.raw);
    }
    ([with_signs(lanes, magnitudes, singles); 4], lanes.count_nonzero(lost))
}

/// What a rounding direction adds to a truncated magnitude: 1 or 0.
#[cfg_attr(not(unoptimised), inline(always))]
fn step_outward<L: Simd>(top: Words<L>, lost: Words<L>, rules: &Rules) -> Words<L> {
    rules.increment(top).min_unsigned(lost).min_unsigned(1)
}

/// Tests and rounds both vectors at once, as the high and the low halves of their words. A word then
/// holds two values, and no sum below carries from one into the other unless the batch is refused.
#[cfg_attr(not(unoptimised), inline(always))]
fn f32_to_bf16<L: Simd>(lanes: L, singles: Two<L>, rules: &Rules) -> Option<(Batch<L>, u32)> {
    const BOTH: u32 = 0x0001_0001;
    let [high, low] = lanes.split_halves_briefly(singles);
    let (high, inexact) = (Words::new(lanes, high), Words::new(lanes, lanes.nonzero_halves(low)));
    // The sum's sign flips from `MAX` upward, and the difference's where all that is not zero lies
    // in the low half. No value does both.
    let flipped = lanes.xor((high + (0x8000 - 0x7F7F) * BOTH).raw, (high - inexact).raw);
    if rarely(lanes.any_negative_half(flipped)) {
        return None;
    }
    let step = if rules.rounding == Rounding::NearestEven {
        // The carry out of `low + 0x7FFF + odd`. The average adds the missing 1, and has room for it.
        let average = lanes.average_halves(low, (high & BOTH | (0x7FFE * BOTH)).raw);
        Words::new(lanes, average) >> 15 & BOTH
    } else {
        let negative = high >> 15;
        let [if_positive, if_negative] = rules.outward();
        inexact
            & (negative & (if_negative * BOTH) | (high.splat(!0) - negative) & (if_positive * BOTH))
    };
    Some(([lanes.order_halves((high + step).raw); 4], lanes.count_nonzero_halves(low)))
}
