//! Traits that no other crate can name, and so cannot implement.

use lanecast::{Bf16, F16, Float};

/// The slices and vectors that have this crate's traits.
pub trait Sealed {}

impl Sealed for [u16] {}
impl<H: Half> Sealed for [H] {}
#[cfg(feature = "alloc")]
impl<T> Sealed for alloc::vec::Vec<T> where [T]: Sealed {}

/// The two float types.
pub trait Half: Float {
    fn values(bits: &[u16]) -> &[Self];
    fn values_mut(bits: &mut [u16]) -> &mut [Self];
    fn bits(values: &[Self]) -> &[u16];
    fn bits_mut(values: &mut [Self]) -> &mut [u16];
}

macro_rules! half {
    ($($type:ident)*) => {$(
        impl Half for $type {
            #[inline]
            fn values(bits: &[u16]) -> &[Self] {
                Self::slice_from_bits(bits)
            }

            #[inline]
            fn values_mut(bits: &mut [u16]) -> &mut [Self] {
                Self::slice_from_bits_mut(bits)
            }

            #[inline]
            fn bits(values: &[Self]) -> &[u16] {
                Self::slice_to_bits(values)
            }

            #[inline]
            fn bits_mut(values: &mut [Self]) -> &mut [u16] {
                Self::slice_to_bits_mut(values)
            }
        }
    )*};
}
half!(F16 Bf16);
