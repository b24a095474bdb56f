//! Values and slices as bits, and values as bytes.

use super::{Bf16, E8M0, F4x2, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};
use crate::types::view;

macro_rules! bits {
    ($type:ident, $bits:ty) => {
        /// Bits.
        impl $type {
            /// The value with these bits.
            #[doc = example!($type: "assert_eq!(T::from_bits(7).to_bits(), 7);")]
            #[inline]
            #[must_use]
            pub const fn from_bits(bits: $bits) -> Self {
                Self(bits)
            }

            /// The bits of this value.
            #[doc = example!($type: "assert_eq!(T::default().to_bits(), 0);")]
            #[inline]
            #[must_use]
            pub const fn to_bits(self) -> $bits {
                self.0
            }

            /// Views bits as values, with no copy.
            #[doc = example!($type: "assert_eq!(T::slice_from_bits(&[7]), [T::from_bits(7)]);")]
            #[inline]
            #[must_use]
            #[doc(alias = "reinterpret_cast")]
            pub const fn slice_from_bits(bits: &[$bits]) -> &[Self] {
                view::slice_as(bits)
            }

            /// Views bits as values that can be changed, with no copy.
            #[doc = example!($type: "let mut bits = [0];" "T::slice_from_bits_mut(&mut bits)[0] = T::from_bits(7);" "assert_eq!(bits, [7]);")]
            #[inline]
            #[must_use]
            #[doc(alias = "reinterpret_cast_mut")]
            pub const fn slice_from_bits_mut(bits: &mut [$bits]) -> &mut [Self] {
                view::slice_as_mut(bits)
            }

            /// Views values as bits, with no copy.
            #[doc = example!($type: "assert_eq!(T::slice_to_bits(&[T::from_bits(7)]), [7]);")]
            #[inline]
            #[must_use]
            pub const fn slice_to_bits(values: &[Self]) -> &[$bits] {
                view::slice_as(values)
            }

            /// Views values as bits that can be changed, with no copy.
            #[doc = example!($type: "let mut values = [T::default()];" "T::slice_to_bits_mut(&mut values)[0] = 7;" "assert_eq!(values, [T::from_bits(7)]);")]
            #[inline]
            #[must_use]
            pub const fn slice_to_bits_mut(values: &mut [Self]) -> &mut [$bits] {
                view::slice_as_mut(values)
            }
        }
    };
}
for_each_float!(bits);
bits!(F4x2, u8);
bits!(E8M0, u8);

macro_rules! bytes {
    ($type:ident, $bits:ty) => {
        /// Bytes.
        impl $type {
            /// The value with these bytes, in little-endian order.
            #[doc = example!($type: "assert_eq!(T::from_le_bytes(T::ONE.to_bits().to_le_bytes()), T::ONE);")]
            #[inline]
            #[must_use]
            pub const fn from_le_bytes(bytes: [u8; size_of::<$bits>()]) -> Self {
                Self(<$bits>::from_le_bytes(bytes))
            }

            /// The bytes of this value, in little-endian order.
            #[doc = example!($type: "assert_eq!(T::ONE.to_le_bytes(), T::ONE.to_bits().to_le_bytes());")]
            #[inline]
            #[must_use]
            pub const fn to_le_bytes(self) -> [u8; size_of::<$bits>()] {
                self.0.to_le_bytes()
            }

            /// The value with these bytes, in big-endian order.
            #[doc = example!($type: "assert_eq!(T::from_be_bytes(T::ONE.to_bits().to_be_bytes()), T::ONE);")]
            #[inline]
            #[must_use]
            pub const fn from_be_bytes(bytes: [u8; size_of::<$bits>()]) -> Self {
                Self(<$bits>::from_be_bytes(bytes))
            }

            /// The bytes of this value, in big-endian order.
            #[doc = example!($type: "assert_eq!(T::ONE.to_be_bytes(), T::ONE.to_bits().to_be_bytes());")]
            #[inline]
            #[must_use]
            pub const fn to_be_bytes(self) -> [u8; size_of::<$bits>()] {
                self.0.to_be_bytes()
            }

            /// The value with these bytes, in native order.
            #[doc = example!($type: "assert_eq!(T::from_ne_bytes(T::ONE.to_bits().to_ne_bytes()), T::ONE);")]
            #[inline]
            #[must_use]
            pub const fn from_ne_bytes(bytes: [u8; size_of::<$bits>()]) -> Self {
                Self(<$bits>::from_ne_bytes(bytes))
            }

            /// The bytes of this value, in native order.
            #[doc = example!($type: "assert_eq!(T::ONE.to_ne_bytes(), T::ONE.to_bits().to_ne_bytes());")]
            #[inline]
            #[must_use]
            pub const fn to_ne_bytes(self) -> [u8; size_of::<$bits>()] {
                self.0.to_ne_bytes()
            }

            /// The value with its bytes reversed.
            #[doc = example!($type: "assert_eq!(T::ONE.swap_bytes().to_le_bytes(), T::ONE.to_be_bytes());")]
            #[inline]
            #[must_use]
            pub const fn swap_bytes(self) -> Self {
                Self(self.0.swap_bytes())
            }
        }
    };
}
for_each_float!(bytes);
