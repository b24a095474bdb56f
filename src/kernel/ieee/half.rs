//! f16 to and from f32, where the CPU has no instruction for it.

use super::floats::TopWord;
use crate::arch::Lanes;
use crate::kernel::embedding::{Embedded, Embedding};
use crate::kernel::words::{SIGN, Words};
use crate::{Dtype, F16};

const HALF: Embedding = Embedding::of(Dtype::F16.layout());

/// The f16 nearest to each magnitude. A NaN gives infinity.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn round_magnitudes<L: Lanes>(singles: Words<L>) -> Embedded<L> {
    HALF.round(singles, const { HALF.single(F16::INFINITE >> 16) })
}

/// What to set in those results so that each NaN is one again.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn narrow_payloads<L: Lanes>(singles: Words<L>) -> Words<L> {
    (singles & !SIGN).gt(f32::INFINITE).select(singles >> HALF.dropped & 0x3FF | 0x200, 0)
}

/// The f32 of each finite top word.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn widen_finite<L: Lanes>(tops: Words<L>) -> Words<L> {
    HALF.widen((tops & !SIGN) >> (16 - HALF.dropped)) | tops & SIGN
}

/// What to set in those results for the infinities and the NaNs.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn widen_others<L: Lanes>(tops: Words<L>) -> Words<L> {
    let magnitude = tops & !SIGN;
    magnitude.gt(F16::LARGEST).select(f32::INFINITE, 0)
        | magnitude.gt(F16::INFINITE).select(f32::MIN_NORMAL / 2, 0)
}
