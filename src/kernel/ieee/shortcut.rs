//! The default options by way of f32, with the CPU's conversion instructions.

use super::floats::{EXCESS, TopWord};
use super::half;
use super::narrow::rebias;
use crate::F16;
use crate::arch::{Bf16Instruction, F16Instructions, Lanes, Optional, Simd, Two};
use crate::kernel::driver::Batch;
use crate::kernel::rarely;
use crate::kernel::words::{Mask, SIGN, Words};
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;
use crate::types::layout::Wide;

/// Right for every batch but those that [`would_flush`].
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn convert<R: ToBf16, S: Encoding, D: Encoding>(
    rounder: R,
    batch: Batch<R::Lanes>,
) -> Batch<R::Lanes> {
    let lanes = rounder.lanes();
    let singles = to_singles::<R::Lanes, S, D>(lanes, batch);
    match D::WIDE {
        Wide::F64 => {
            let ([a, b], [c, d]) = (lanes.f32_to_f64(singles[0]), lanes.f32_to_f64(singles[1]));
            [a, b, c, d]
        }
        Wide::F32 => [singles[0], singles[1], singles[0], singles[1]],
        Wide::F16 => [f32_to_f16(lanes, singles); 4],
        Wide::Bf16 => [rounder.f32_to_bf16::<S>(singles); 4],
    }
}

#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) fn to_singles<L: Simd, S: Encoding, D: Encoding>(
    lanes: L,
    [a, b, c, d]: Batch<L>,
) -> Two<L> {
    match S::WIDE {
        Wide::F64 if D::DTYPE.is(Dtype::F32) => {
            [lanes.f64_to_f32([a, b]), lanes.f64_to_f32([c, d])]
        }
        // After rounding to odd, a second rounding gives what a single one would.
        Wide::F64 => [
            lanes.f64_to_f32([round_to_odd(lanes, a), round_to_odd(lanes, b)]),
            lanes.f64_to_f32([round_to_odd(lanes, c), round_to_odd(lanes, d)]),
        ],
        Wide::F32 => [a, b],
        Wide::F16 => f16_to_f32(lanes, a),
        Wide::Bf16 => lanes.spread_halves(a),
    }
}

/// Converts f32s to f16 or bf16.
#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) fn from_singles<L: Simd, D: Encoding>(lanes: L, [a, b]: Two<L>) -> L::Vector {
    convert::<_, f32, D>(ByIntegers(lanes), [a, b, a, b])[0]
}

/// Whether a batch holds a value that a CPU set to flush subnormals would lose. For a pair that
/// [`can_flush`](super::floats::can_flush).
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn would_flush<L: Simd, S: Encoding, D: Encoding>(lanes: L, batch: Batch<L>) -> bool {
    const SMALLEST_NORMAL: u32 = rebias::<f64, f32>() + f64::MIN_NORMAL;
    if const { D::DTYPE.is(Dtype::F64) } {
        return any_subnormal(lanes, to_singles::<L, S, D>(lanes, batch));
    }
    // A value whose top word is zero rounds to zero in any case.
    let a = Words::new(lanes, lanes.split_words([batch[0], batch[1]])[0]) & !SIGN;
    let b = Words::new(lanes, lanes.split_words([batch[2], batch[3]])[0]) & !SIGN;
    if !rarely(lanes.any(a.either_tiny(b, SMALLEST_NORMAL).raw)) {
        return false;
    }
    // The instruction's own results for f32 are right unless they were in fact flushed.
    let singles = to_singles::<L, S, D>(lanes, batch);
    !D::DTYPE.is(Dtype::F32) || lanes.any((flushed(a, singles[0]) | flushed(b, singles[1])).raw)
}

/// Also true for the smallest normal value, which does no harm.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn any_subnormal<L: Simd>(lanes: L, [a, b]: Two<L>) -> bool {
    // Subtracting 1 fills the exponent of a zero, and leaves that of a subnormal empty.
    let (a, b) = (Words::new(lanes, a) - 1, Words::new(lanes, b) - 1);
    lanes.any(((a & f32::INFINITE).eq(0) | (b & f32::INFINITE).eq(0)).raw)
}

/// Lanes that became zero although they are at least half the smallest subnormal f32.
#[cfg_attr(not(unoptimised), inline(always))]
fn flushed<L: Simd>(magnitude: Words<L>, singles: L::Vector) -> Mask<L> {
    const HALF_SMALLEST: u32 = rebias::<f64, f32>() - f32::EXPONENT_AT * f64::MIN_NORMAL;
    (Words::new(magnitude.lanes, singles) & !SIGN).eq(0) & magnitude.gt(HALF_SMALLEST - 1)
}

/// Clears the bits that an f32 has no room for, and sets the one above them if any was set.
#[cfg_attr(not(unoptimised), inline(always))]
fn round_to_odd<L: Simd>(lanes: L, doubles: L::Vector) -> L::Vector {
    let excess = in_each_double(lanes, EXCESS.into());
    truncate_to_f32(lanes, lanes.or(doubles, lanes.add(lanes.and(doubles, excess), excess)))
}

/// Clears the bits that an f32 has no room for.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn truncate_to_f32<L: Simd>(lanes: L, doubles: L::Vector) -> L::Vector {
    lanes.and(doubles, in_each_double(lanes, !u64::from(EXCESS)))
}

#[cfg_attr(not(unoptimised), inline(always))]
fn in_each_double<L: Simd>(lanes: L, bits: u64) -> L::Vector {
    lanes.repeat((u128::from(bits) << 64 | u128::from(bits)).to_le_bytes())
}

#[cfg_attr(not(unoptimised), inline(always))]
fn f16_to_f32<L: Simd>(lanes: L, halves: L::Vector) -> Two<L> {
    if let Some(instructions) = L::F16::of(lanes) {
        return instructions.f16_to_f32(halves);
    }
    let [a, b] = lanes.spread_halves(halves);
    let (a, b) = (Words::new(lanes, a), Words::new(lanes, b));
    let (first, second) = (half::widen_finite(a), half::widen_finite(b));
    if rarely(lanes.any((a & !SIGN).max(b & !SIGN).gt(F16::LARGEST).raw)) {
        return [(first | half::widen_others(a)).raw, (second | half::widen_others(b)).raw];
    }
    [first.raw, second.raw]
}

#[cfg_attr(not(unoptimised), inline(always))]
fn f32_to_f16<L: Simd>(lanes: L, [a, b]: Two<L>) -> L::Vector {
    if let Some(instructions) = L::F16::of(lanes) {
        return instructions.f32_to_f16([a, b]);
    }
    let (a, b) = (Words::new(lanes, a), Words::new(lanes, b));
    let (mut first, mut second) = (half::round_magnitudes(a).bits, half::round_magnitudes(b).bits);
    if rarely(lanes.any_nan([a.raw, b.raw])) {
        (first, second) = (first | half::narrow_payloads(a), second | half::narrow_payloads(b));
    }
    with_signs(lanes, [first.raw, second.raw], [a.raw, b.raw])
}

/// Packs the low halves of `magnitudes`, and gives them the signs of `singles`.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn with_signs<L: Simd>(lanes: L, magnitudes: Two<L>, singles: Two<L>) -> L::Vector {
    let signs = lanes.and(lanes.split_halves(singles)[0], lanes.splat(0x8000_8000));
    lanes.order_halves(lanes.or(lanes.split_halves(magnitudes)[1], signs))
}

/// A backend's lanes, and its way to round f32 to bf16.
pub(crate) trait ToBf16: Copy {
    type Lanes: Simd;

    fn lanes(self) -> Self::Lanes;
    /// The values were converted from `S`.
    fn f32_to_bf16<S: Encoding>(self, singles: Two<Self::Lanes>) -> <Self::Lanes as Lanes>::Vector;
    /// For values of which none is a NaN or subnormal.
    fn ordinary_to_bf16(self, singles: Two<Self::Lanes>) -> <Self::Lanes as Lanes>::Vector;
}

#[derive(Clone, Copy)]
pub(crate) struct ByIntegers<L>(pub(crate) L);

impl<L: Simd> ToBf16 for ByIntegers<L> {
    type Lanes = L;

    #[cfg_attr(not(unoptimised), inline(always))]
    fn lanes(self) -> L {
        self.0
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn f32_to_bf16<S: Encoding>(self, mut singles: Two<L>) -> L::Vector {
        let lanes = self.0;
        if rarely(lanes.any_nan(singles)) {
            singles = [truncate_nans(lanes, singles[0]), truncate_nans(lanes, singles[1])];
        }
        lanes.order_halves(ties_to_even(lanes, lanes.split_halves(plus_half(lanes, singles))))
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn ordinary_to_bf16(self, singles: Two<L>) -> L::Vector {
        let lanes = self.0;
        lanes.order_halves(ties_to_even(
            lanes,
            lanes.split_halves_briefly(plus_half(lanes, singles)),
        ))
    }
}

/// Adds half of a bf16's last place.
#[cfg_attr(not(unoptimised), inline(always))]
fn plus_half<L: Simd>(lanes: L, [a, b]: Two<L>) -> Two<L> {
    [lanes.add(a, lanes.splat(0x8000)), lanes.add(b, lanes.splat(0x8000))]
}

/// Takes the high and the low halves of f32s to which 8000 was added. That has rounded ties away
/// from zero, and left their low half zero.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn ties_to_even<L: Simd>(lanes: L, [high, low]: Two<L>) -> L::Vector {
    let is_tie = lanes.saturating_sub_halves(lanes.splat(0x0001_0001), low);
    lanes.and(high, lanes.xor(is_tie, lanes.splat(u32::MAX)))
}

/// Quiets each NaN and clears its low half, so that rounding leaves it alone.
#[cfg_attr(not(unoptimised), inline(always))]
fn truncate_nans<L: Simd>(lanes: L, singles: L::Vector) -> L::Vector {
    let singles = Words::new(lanes, singles);
    let quieted = singles & 0xFFFF_0000 | (f32::MIN_NORMAL / 2);
    (singles & !SIGN).gt(f32::INFINITE).select(quieted, singles).raw
}

/// Unless the values are ordinary, only for an instruction that `keeps_subnormals`.
#[derive(Clone, Copy)]
pub(crate) struct ByInstruction<B>(pub(crate) B);

impl<B: Bf16Instruction> ToBf16 for ByInstruction<B> {
    type Lanes = B::Lanes;

    #[cfg_attr(not(unoptimised), inline(always))]
    fn lanes(self) -> B::Lanes {
        self.0.lanes()
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn f32_to_bf16<S: Encoding>(self, singles: Two<B::Lanes>) -> <B::Lanes as Lanes>::Vector {
        // From f64 or f16, no subnormal gets this far.
        match const { S::DTYPE.is(Dtype::F32) } {
            true => self.0.f32_to_bf16(singles),
            false => self.0.normal_to_bf16(singles),
        }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn ordinary_to_bf16(self, singles: Two<B::Lanes>) -> <B::Lanes as Lanes>::Vector {
        self.0.normal_to_bf16(singles)
    }
}
