//! The default options by way of f32, with the CPU's conversion instructions.

use super::driver::Block;
use super::narrow::rebias;
use super::words::{Mask, SIGN, TopWord, Words};
use crate::arch::Simd;
use crate::format::Dtype;
use crate::task::{Double, Encoding, Single};

/// Whether [`convert`] can be used for this pair at all.
pub(super) const fn exists<L: Simd, S: Encoding, D: Encoding>() -> bool {
    L::HAS_F16 || !(S::DTYPE.is(Dtype::F16) || D::DTYPE.is(Dtype::F16))
}

/// Converts a block, unless it holds a value that a CPU set to flush subnormals would lose.
#[inline(always)]
pub(super) fn convert<L: Simd, S: Encoding, D: Encoding>(
    lanes: L,
    block: Block<L>,
) -> Option<Block<L>> {
    let singles = match S::BYTES {
        8 => from_f64::<L, D>(lanes, [block[0], block[1]], [block[2], block[3]])?,
        4 => [block[0], block[1]],
        _ if const { S::DTYPE.is(Dtype::F16) } => lanes.f16_to_f32(block[0]),
        _ => lanes.spread_halves(block[0]),
    };
    Some(match D::BYTES {
        8 => {
            if const { S::BIAS == Single::BIAS } && rarely(any_subnormal(lanes, singles)) {
                return None;
            }
            let ([a, b], [c, d]) = (lanes.f32_to_f64(singles[0]), lanes.f32_to_f64(singles[1]));
            [a, b, c, d]
        }
        4 => [singles[0], singles[1], singles[0], singles[1]],
        _ if const { D::DTYPE.is(Dtype::F16) } => [lanes.f32_to_f16(singles); 4],
        _ => [f32_to_bf16::<L, S>(lanes, singles); 4],
    })
}

/// Also true for the smallest normal value, which does no harm.
#[inline(always)]
fn any_subnormal<L: Simd>(lanes: L, [a, b]: [L::Vector; 2]) -> bool {
    // Subtracting 1 fills the exponent of a zero, and leaves that of a subnormal empty.
    let (a, b) = (Words::new(lanes, a) - 1, Words::new(lanes, b) - 1);
    lanes.any(((a & Single::INFINITY).eq(0) | (b & Single::INFINITY).eq(0)).raw)
}

/// Tells the compiler to move the code that calls it out of the loop's way.
#[cold]
#[inline(always)]
fn cold() {}

#[inline(always)]
fn rarely(condition: bool) -> bool {
    if condition {
        cold();
    }
    condition
}

#[inline(always)]
fn from_f64<L: Simd, D: Encoding>(
    lanes: L,
    first: [L::Vector; 2],
    second: [L::Vector; 2],
) -> Option<[L::Vector; 2]> {
    const SMALLEST_NORMAL: u32 = rebias::<Double, Single>() + Double::MIN_NORMAL;
    // A value whose top word is zero rounds to zero in any case.
    let tops = [lanes.split_words(first)[0], lanes.split_words(second)[0]];
    if D::BYTES == 4 {
        let singles = [lanes.f64_to_f32(first), lanes.f64_to_f32(second)];
        let lost = flushed(lanes, tops[0], singles[0]) | flushed(lanes, tops[1], singles[1]);
        return if rarely(lanes.any(lost.raw)) { None } else { Some(singles) };
    }
    // What is subnormal as an f32 is zero as an f16, however it was rounded.
    if const { D::DTYPE.is(Dtype::Bf16) } {
        let (a, b) = (Words::new(lanes, tops[0]) & !SIGN, Words::new(lanes, tops[1]) & !SIGN);
        if rarely(lanes.any(a.either_tiny(b, SMALLEST_NORMAL).raw)) {
            return None;
        }
    }
    // After rounding to odd, a second rounding gives what a single one would.
    Some([
        lanes.f64_to_f32([round_to_odd(lanes, first[0]), round_to_odd(lanes, first[1])]),
        lanes.f64_to_f32([round_to_odd(lanes, second[0]), round_to_odd(lanes, second[1])]),
    ])
}

/// Lanes that became zero although they are at least half the smallest subnormal f32.
#[inline(always)]
fn flushed<L: Simd>(lanes: L, top: L::Vector, single: L::Vector) -> Mask<L> {
    const HALF_SMALLEST: u32 =
        rebias::<Double, Single>() - Single::EXPONENT_AT * Double::MIN_NORMAL;
    (Words::new(lanes, single) & !SIGN).eq(0)
        & (Words::new(lanes, top) & !SIGN).gt(HALF_SMALLEST - 1)
}

/// Clears the bits that an f32 has no room for, and sets the one above them if any was set.
#[inline(always)]
fn round_to_odd<L: Simd>(lanes: L, doubles: L::Vector) -> L::Vector {
    const EXCESS: u128 = ((1 << 29) - 1) * (1 << 64 | 1);
    let excess = Words::new(lanes, lanes.repeat(EXCESS.to_le_bytes()));
    let kept = Words::new(lanes, lanes.repeat((!EXCESS).to_le_bytes()));
    let doubles = Words::new(lanes, doubles);
    ((doubles | ((doubles & excess) + excess)) & kept).raw
}

#[inline(always)]
fn f32_to_bf16<L: Simd, S: Encoding>(lanes: L, mut singles: [L::Vector; 2]) -> L::Vector {
    // From f64 or f16, no subnormal gets this far.
    if L::HAS_BF16 {
        if S::BYTES != 4 || !any_subnormal(lanes, singles) {
            return lanes.f32_to_bf16_flushing(singles);
        }
        cold();
    }
    if rarely(lanes.any_nan(singles)) {
        singles = [truncate_nans(lanes, singles[0]), truncate_nans(lanes, singles[1])];
    }
    // Round ties away from zero, which leaves their low half zero, and then make those even. That
    // step takes both vectors at once, as 16-bit halves.
    let half = lanes.splat(0x8000);
    let [high, low] =
        lanes.split_halves([lanes.add(singles[0], half), lanes.add(singles[1], half)]);
    let kept = lanes.or(lanes.nonzero_halves(low), lanes.splat(0xFFFE_FFFE));
    lanes.order_halves(lanes.and(high, kept))
}

/// Quiets each NaN and clears its low half, so that rounding leaves it alone.
#[inline(always)]
fn truncate_nans<L: Simd>(lanes: L, singles: L::Vector) -> L::Vector {
    let singles = Words::new(lanes, singles);
    let quieted = singles & 0xFFFF_0000 | (Single::MIN_NORMAL / 2);
    (singles & !SIGN).gt(Single::INFINITY).select(quieted, singles).raw
}
