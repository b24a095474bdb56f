//! A small type to f32, in lanes.

use crate::arch::Lanes;
use crate::kernel::counts::{Counts, count};
use crate::kernel::embedding::{Embedding, INFINITE};
use crate::kernel::words::{SIGN, Words};
use crate::types::layout::Small;
use crate::types::options::NanEdit;

/// A type and a NaN policy, as constants. Values are in the top byte of a word.
#[derive(Clone, Copy)]
pub(crate) struct Widening {
    embedding: Embedding,
    largest: u32,
    /// The greatest magnitude that is not a NaN.
    greatest_number: u32,
    /// The NaN that has the place of −0, or a word that holds no value.
    lone_nan: u32,
    /// What a positive and a negative NaN become.
    nans: [u32; 2],
}

impl Widening {
    #[inline(never)]
    pub(crate) fn new(small: Small, edit: NanEdit) -> Self {
        let nans = [false, true].map(|negative| edit.without_payload(negative));
        let layout = small.layout();
        let largest = layout.largest() as u32;
        Self {
            embedding: Embedding::of(layout),
            largest: largest << 24,
            greatest_number: (largest + u32::from(layout.has_infinity())) << 24,
            lone_nan: if layout.has_negative_zero() { 1 } else { SIGN },
            nans,
        }
    }

    /// Widens any value, with no branch.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn exactly<L: Lanes>(&self, tops: Words<L>, counts: &mut Counts) -> Words<L> {
        let magnitude = tops & !SIGN;
        let finite = self.embedding.widen(magnitude >> (24 - self.embedding.dropped));
        let number = magnitude.gt(self.largest).select(INFINITE, finite) | tops & SIGN;
        let nan = magnitude.gt(self.greatest_number) | tops.eq(self.lone_nan);
        count(&mut counts.nan, nan);
        nan.select(tops.lt(0).select(self.nans[1], self.nans[0]), number)
    }
}
