//! Conversions of single values, and views of slices as bits.

use super::{Bf16, F16, integer};
use crate::types::view;
use crate::{Converter, Integer};

macro_rules! from {
    ($source:ty => $target:ty, $convert:expr) => {
        impl From<$source> for $target {
            #[inline]
            fn from(value: $source) -> Self {
                $convert(value)
            }
        }
    };
}

macro_rules! conversions {
    ($type:ident, $half:ty) => {
        /// Conversions.
        impl $type {
            /// The value with these bits.
            #[doc = example!($type: "assert_eq!(T::from_bits(0x8000), T::NEG_ZERO);")]
            #[inline]
            #[must_use]
            pub const fn from_bits(bits: u16) -> Self {
                Self(bits)
            }

            /// The bits of this value.
            #[doc = example!($type: "assert_eq!(T::NEG_ZERO.to_bits(), 0x8000);")]
            #[inline]
            #[must_use]
            pub const fn to_bits(self) -> u16 {
                self.0
            }

            /// The nearest value, ties to even. For slices, [`convert`](crate::convert) is much faster.
            #[doc = example!($type: "assert_eq!(T::from_f32(1.0001), T::ONE);")]
            #[inline]
            #[must_use]
            pub const fn from_f32(value: f32) -> Self {
                Converter::new().convert_one(value)
            }

            /// The same value as an `f32`.
            #[doc = example!($type: "assert_eq!(T::NEG_ONE.to_f32(), -1.0);")]
            #[inline]
            #[must_use]
            pub const fn to_f32(self) -> f32 {
                Converter::new().convert_one(self)
            }

            /// The nearest value, ties to even, rounded once.
            #[doc = example!($type: "assert_eq!(T::from_f64(1e300), T::INFINITY);")]
            #[inline]
            #[must_use]
            pub const fn from_f64(value: f64) -> Self {
                Converter::new().convert_one(value)
            }

            /// The same value as an `f64`.
            #[doc = example!($type: "assert_eq!(T::NEG_ONE.to_f64(), -1.0);")]
            #[inline]
            #[must_use]
            pub const fn to_f64(self) -> f64 {
                Converter::new().convert_one(self)
            }

            /// The value nearest to an integer, ties to even, rounded once.
            #[doc = example!($type: "assert_eq!(T::from_int(-3i64).to_f32(), -3.0);")]
            #[inline]
            #[must_use]
            pub const fn from_int<I: Integer>(integer: I) -> Self {
                Self::from_f64(integer::to_f64_odd(integer))
            }

            /// Converts as `as` does: toward zero, saturating, and NaN to 0.
            #[doc = example!($type: "assert_eq!(T::from_f32(-2.5).to_int::<i32>(), -2);" "assert_eq!(T::MAX.to_int::<u8>(), 255);")]
            #[inline]
            #[must_use]
            pub const fn to_int<I: Integer>(self) -> I {
                integer::from_f32(self.to_f32())
            }

            /// The value with these bytes, in little-endian order.
            #[doc = example!($type: "assert!(T::from_le_bytes([0x00, 0x80]).is_sign_negative());")]
            #[inline]
            #[must_use]
            pub const fn from_le_bytes(bytes: [u8; 2]) -> Self {
                Self(u16::from_le_bytes(bytes))
            }

            /// The bytes of this value, in little-endian order.
            #[doc = example!($type: "assert_eq!(T::NEG_ZERO.to_le_bytes(), [0x00, 0x80]);")]
            #[inline]
            #[must_use]
            pub const fn to_le_bytes(self) -> [u8; 2] {
                self.0.to_le_bytes()
            }

            /// The value with these bytes, in big-endian order.
            #[doc = example!($type: "assert!(T::from_be_bytes([0x80, 0x00]).is_sign_negative());")]
            #[inline]
            #[must_use]
            pub const fn from_be_bytes(bytes: [u8; 2]) -> Self {
                Self(u16::from_be_bytes(bytes))
            }

            /// The bytes of this value, in big-endian order.
            #[doc = example!($type: "assert_eq!(T::NEG_ZERO.to_be_bytes(), [0x80, 0x00]);")]
            #[inline]
            #[must_use]
            pub const fn to_be_bytes(self) -> [u8; 2] {
                self.0.to_be_bytes()
            }

            /// The value with these bytes, in native order.
            #[doc = example!($type: "assert!(T::from_ne_bytes(0x8000u16.to_ne_bytes()).is_sign_negative());")]
            #[inline]
            #[must_use]
            pub const fn from_ne_bytes(bytes: [u8; 2]) -> Self {
                Self(u16::from_ne_bytes(bytes))
            }

            /// The bytes of this value, in native order.
            #[doc = example!($type: "assert_eq!(T::NEG_ZERO.to_ne_bytes(), 0x8000u16.to_ne_bytes());")]
            #[inline]
            #[must_use]
            pub const fn to_ne_bytes(self) -> [u8; 2] {
                self.0.to_ne_bytes()
            }

            /// The value with its two bytes exchanged.
            #[doc = example!($type: "assert_eq!(T::from_bits(0x1234).swap_bytes().to_bits(), 0x3412);")]
            #[inline]
            #[must_use]
            pub const fn swap_bytes(self) -> Self {
                Self(self.0.swap_bytes())
            }

            /// Views bits as values, with no copy.
            #[doc = example!($type: "assert_eq!(T::slice_from_bits(&[0]), [T::ZERO]);")]
            #[inline]
            #[must_use]
            pub const fn slice_from_bits(bits: &[u16]) -> &[Self] {
                view::slice_as(bits)
            }

            /// Views bits as values that can be changed, with no copy.
            #[doc = example!($type: "let mut bits = [0];" "T::slice_from_bits_mut(&mut bits)[0] = T::NEG_ZERO;" "assert_eq!(bits, [0x8000]);")]
            #[inline]
            #[must_use]
            pub const fn slice_from_bits_mut(bits: &mut [u16]) -> &mut [Self] {
                view::slice_as_mut(bits)
            }

            /// Views values as bits, with no copy.
            #[doc = example!($type: "assert_eq!(T::slice_to_bits(&[T::NEG_ZERO]), [0x8000]);")]
            #[inline]
            #[must_use]
            pub const fn slice_to_bits(values: &[Self]) -> &[u16] {
                view::slice_as(values)
            }

            /// Views values as bits that can be changed, with no copy.
            #[doc = example!($type: "let mut values = [T::ONE];" "T::slice_to_bits_mut(&mut values)[0] |= 0x8000;" "assert_eq!(values, [T::NEG_ONE]);")]
            #[inline]
            #[must_use]
            pub const fn slice_to_bits_mut(values: &mut [Self]) -> &mut [u16] {
                view::slice_as_mut(values)
            }
        }

        from!($type => f32, $type::to_f32);
        from!($type => f64, $type::to_f64);
        from!(u8 => $type, Self::from_int);
        from!(i8 => $type, Self::from_int);
        from!(bool => $type, |flag| if flag { Self::ONE } else { Self::ZERO });
        #[cfg(feature = "half")]
        from!($half => $type, crate::bit_cast);
        #[cfg(feature = "half")]
        from!($type => $half, crate::bit_cast);
    };
}
conversions!(F16, half::f16);
conversions!(Bf16, half::bf16);
