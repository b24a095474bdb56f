//! The two byte swaps.

use core::marker::PhantomData;

use super::{Call, Operation};
#[cfg(vector)]
use crate::kernel::swap;
use crate::reference;
use crate::tuning::Tuning;
use crate::types::encoding::Unsigned;
#[cfg(hand_written)]
use {
    crate::arch::Simd,
    crate::kernel::{driver, swap::SwapKernel},
};

/// The call's byte orders mean nothing to it.
pub(super) struct Swap<'a, U>(pub(super) Call<'a>, pub(super) PhantomData<U>);

impl<U: Unsigned> Operation for Swap<'_, U> {
    type Output = ();

    #[inline(always)]
    fn scalar(self) {
        reference::swap::<U>(self.0.src, self.0.dst);
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) {
        swap::portable::<U>(self.0.src, self.0.dst);
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) {
        let Self(call, element) = self;
        if const { L::HAS_LIGHTER } && call.tuning.prefers_lighter(2 * call.src.len(), true) {
            call.drive(SwapKernel(lanes.lighter(), element));
        } else {
            call.drive(SwapKernel(lanes, element));
        }
    }
}

pub(super) struct SwapInPlace<'a, U>(
    pub(super) &'a mut [u8],
    #[cfg_attr(not(hand_written), expect(dead_code))] pub(super) &'a Tuning,
    pub(super) PhantomData<U>,
);

impl<U: Unsigned> Operation for SwapInPlace<'_, U> {
    type Output = ();

    #[inline(always)]
    fn scalar(self) {
        reference::swap_in_place::<U>(self.0);
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) {
        swap::portable_in_place::<U>(self.0);
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) {
        let Self(data, tuning, element) = self;
        if const { L::HAS_LIGHTER } && tuning.prefers_lighter(data.len(), true) {
            driver::run_in_place(SwapKernel(lanes.lighter(), element), data, tuning);
        } else {
            driver::run_in_place(SwapKernel(lanes, element), data, tuning);
        }
    }
}
