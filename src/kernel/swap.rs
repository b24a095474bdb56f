//! Reversing the bytes of each element.

#[cfg(x86_simd)]
use multiversion::multiversion;

use crate::types::encoding::Unsigned;
use crate::types::view::{self, Sink};
#[cfg(hand_written)]
use {
    super::driver::{Batch, Kernel, Shape},
    crate::arch::Simd,
    core::marker::PhantomData,
};

// A CPU that is too old for `sse4` may still have SSSE3, whose shuffle is three times as fast.
#[inline(never)]
#[cfg_attr(x86_simd, multiversion(targets("x86_64+ssse3", "x86+ssse3")))]
pub(crate) fn portable<U: Unsigned>(src: &[u8], dst: &mut [Sink]) {
    view::map(src, dst, |element: U| element.swapped_if(true));
}

#[inline(never)]
#[cfg_attr(x86_simd, multiversion(targets("x86_64+ssse3", "x86+ssse3")))]
pub(crate) fn portable_in_place<U: Unsigned>(data: &mut [u8]) {
    view::map_in_place(data, |element: U| element.swapped_if(true));
}

#[cfg(hand_written)]
#[derive(Clone, Copy)]
pub(crate) struct SwapKernel<L, U>(pub(crate) L, pub(crate) PhantomData<U>);

#[cfg(hand_written)]
impl<L: Simd, U: Unsigned> Kernel for SwapKernel<L, U> {
    type Lanes = L;
    const SHAPE: Shape =
        Shape::new(size_of::<U>(), size_of::<U>(), 1).unrolled(4).without_byte_order();

    #[inline(always)]
    fn lanes(self) -> L {
        self.0
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(self, batch: Batch<L>) -> Batch<L> {
        [self.0.shuffle(batch[0], self.0.reversal(size_of::<U>())); 4]
    }
}
