//! Transposing values of one width.

use core::marker::PhantomData;

use super::Operation;
use super::backend::Backend;
use crate::reference;
use crate::types::transposition::Transposition;
use crate::types::view::{Bytes, Sink};
#[cfg(hand_written)]
use crate::{arch::Simd, kernel::driver::squares};

/// Both sides have the same width, and the slices hold the matrix.
pub(crate) type TransposeRoute = fn(&[u8], &mut [Sink], &Transposition, Backend);

/// `width` is 1, 2, 4 or 8 bytes.
pub(crate) const fn route(width: usize) -> TransposeRoute {
    macro_rules! route {
        ($type:ty) => {{
            #[inline(never)]
            fn route(src: &[u8], dst: &mut [Sink], matrix: &Transposition, backend: Backend) {
                const N: usize = 16 / size_of::<$type>();
                if !backend.run(Transpose::<$type, N>(src, dst, matrix, PhantomData)) {
                    reference::transpose::<$type>(src, dst, matrix);
                }
            }
            route
        }};
    }
    match width {
        ..2 => route!(u8),
        2..4 => route!(u16),
        4..8 => route!(u32),
        8.. => route!(u64),
    }
}

/// `N` values make 16 bytes. The output says whether a kernel took the matrix.
#[cfg_attr(not(vector), expect(dead_code))]
struct Transpose<'a, T, const N: usize>(
    &'a [u8],
    &'a mut [Sink],
    &'a Transposition,
    PhantomData<T>,
);

impl<T: Bytes + Default, const N: usize> Operation for Transpose<'_, T, N> {
    type Output = bool;

    #[inline(always)]
    fn scalar(self) -> bool {
        false
    }

    /// Values of 4 or 8 bytes gain nothing from vectors that go through memory.
    #[cfg(vector)]
    #[inline(never)]
    fn portable(self) -> bool {
        size_of::<T>() < 4 && crate::kernel::transpose::portable::<T>(self.0, self.1, self.2)
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) -> bool {
        let Self(src, dst, matrix, _) = self;
        transpose_in::<_, N>(lanes.lighter(), src, dst, matrix)
            || transpose_in::<_, N>(lanes.narrowest(), src, dst, matrix)
    }
}

/// A function of its own, so that two backends which use the same vectors share one loop.
#[cfg(hand_written)]
fn transpose_in<L: Simd, const N: usize>(
    lanes: L,
    src: &[u8],
    dst: &mut [Sink],
    matrix: &Transposition,
) -> bool {
    lanes.enter(
        src,
        dst,
        matrix,
        (),
        #[inline(always)]
        |src, dst, matrix, ()| squares::transpose::<L, N>(lanes, src, dst, matrix),
    )
}

/// Asks for bytes that will soon be read, on a backend that can.
struct Prefetch<'a>(#[cfg_attr(not(hand_written), expect(dead_code))] &'a [u8]);

impl Operation for Prefetch<'_> {
    type Output = ();

    #[inline(always)]
    fn scalar(self) {}

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) {}

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) {
        for byte in self.0.iter().step_by(64).chain(self.0.last()) {
            lanes.prefetch(byte);
        }
    }
}

impl Backend {
    #[inline(always)]
    pub(crate) fn prefetch(self, bytes: &[u8]) {
        self.run(Prefetch(bytes));
    }
}
