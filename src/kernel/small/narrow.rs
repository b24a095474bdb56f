//! f32 to a small type, in lanes.

use super::EACH_BYTE;
use crate::arch::Lanes;
use crate::kernel::counts::{Counts, count};
use crate::kernel::embedding::{Embedded, Embedding, INFINITE};
use crate::kernel::words::{SIGN, Words};
use crate::types::dtype::Dtype;
use crate::types::layout::{BitLayout, Small};
use crate::types::options::{Options, Overflow, Rounding};

/// A type and options, as constants. Pairs are for a positive and for a negative value.
#[derive(Clone, Copy)]
pub(crate) struct Narrowing {
    embedding: Embedding,
    largest: u32,
    pub(super) is_nearest: bool,
    /// 1 if a rounding direction leads away from zero.
    outward: [u32; 2],
    /// What an overflow becomes.
    limits: [u32; 2],
    /// What an infinity becomes.
    infinity: u32,
    keeps_infinity: bool,
    nans: [u32; 2],
    /// Added to a magnitude, it sets bit 7 if that value can have a sign.
    signable: u32,
}

impl Narrowing {
    #[inline(never)]
    pub(crate) fn new((from, to): (Dtype, Dtype), options: Options) -> Self {
        let (layout, edit) = (to.layout(), options.nan.edit(from, to));
        let nans =
            [false, true].map(|negative| layout.nan_like(edit.without_payload(negative)).into());
        Self::with_nans(layout, options, nans)
    }

    /// To nearest even, saturating, and with one NaN.
    #[inline(never)]
    pub(crate) fn for_blocks(small: Small) -> Self {
        let options = Options { overflow: Overflow::Saturate, ..Options::DEFAULT };
        Self::with_nans(small.layout(), options, [small.layout().nan() as u32; 2])
    }

    #[inline(always)]
    fn with_nans(
        layout: BitLayout,
        Options { rounding, overflow, .. }: Options,
        nans: [u32; 2],
    ) -> Self {
        let (largest, saturates) = (layout.largest() as u32, overflow.saturates(layout));
        let infinity = largest + u32::from(!saturates);
        let is_nearest = rounding == Rounding::NearestEven;
        let outward =
            [Rounding::TowardPositive, Rounding::TowardNegative].map(|way| way == rounding);
        Self {
            embedding: Embedding::of(layout),
            largest,
            is_nearest,
            outward: outward.map(u32::from),
            limits: outward.map(|outward| if outward || is_nearest { infinity } else { largest }),
            infinity,
            keeps_infinity: layout.has_infinity() && !saturates,
            nans,
            signable: if layout.has_negative_zero() { 0x80 } else { 0x7F } * EACH_BYTE,
        }
    }

    /// To nearest even, in the low byte of each word and under anything. A NaN acts as an infinity.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn nearest_magnitudes<L: Lanes>(&self, singles: Words<L>) -> Words<L> {
        self.embedding.round(singles, self.embedding.single(self.infinity)).bits
    }

    /// The f32 of the largest finite value.
    #[cfg(hand_written)]
    #[inline(always)]
    pub(super) fn largest_single(&self) -> u32 {
        self.embedding.single(self.largest)
    }

    /// As `nearest_magnitudes` for values within the range, and words that are negative where
    /// rounding changed the value.
    #[cfg(hand_written)]
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn nearest_and_changed<L: Lanes>(&self, singles: Words<L>) -> [Words<L>; 2] {
        let Embedded { bits, gain } = self.embedding.round(singles, !SIGN);
        [bits, gain.min_unsigned(1) + !SIGN]
    }

    /// Gives each byte of `magnitudes` the top bit of that byte of `signs`.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn with_signs<L: Lanes>(&self, magnitudes: Words<L>, signs: Words<L>) -> Words<L> {
        magnitudes | (magnitudes + self.signable) & signs & (0x80 * EACH_BYTE)
    }

    /// Gives the low bytes of `magnitudes` the signs of `singles`, and puts in the NaNs.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn finish<L: Lanes>(&self, magnitudes: Words<L>, singles: Words<L>) -> Words<L> {
        let nans = singles.lt(0).select(self.nans[1], self.nans[0]);
        (singles & !SIGN).gt(INFINITE).select(nans, self.with_signs(magnitudes, singles >> 24))
    }

    /// Any value under any options, with no branch on the data.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn exactly<L: Lanes>(&self, singles: Words<L>, counts: &mut Counts) -> Words<L> {
        let beyond = self.embedding.single(self.largest + 1);
        let Embedded { bits, gain } = self.embedding.round(singles, beyond);
        let (negative, mut rounded) = (singles.lt(0), bits & 0xFF);
        if !self.is_nearest {
            let step = negative.select(self.outward[1], self.outward[0]).min_unsigned(gain);
            rounded = rounded - gain.max(0).min(1) + step;
        }

        let magnitude = singles & !SIGN;
        let (finite, changed) = (magnitude.lt(INFINITE), gain.min_unsigned(1).gt(0));
        let overflowed = finite & rounded.gt(self.largest);
        // No magnitude is `SIGN`.
        let lost_infinity = magnitude.eq(if self.keeps_infinity { SIGN } else { INFINITE });
        count(&mut counts.nan, magnitude.gt(INFINITE));
        count(&mut counts.overflowed, overflowed);
        count(&mut counts.underflowed, changed & rounded.eq(0));
        count(&mut counts.inexact, changed | overflowed | lost_infinity);

        let limit = finite.select(negative.select(self.limits[1], self.limits[0]), self.infinity);
        self.finish(rounded.min(limit), singles)
    }
}
