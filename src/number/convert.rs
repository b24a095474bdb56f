//! Conversions of single values.

use super::{Bf16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16, integer};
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
    ($type:ident, $bits:ty) => {
        /// Conversions.
        impl $type {
            /// The nearest value, ties to even. A type with no infinity saturates. For slices,
            /// [`convert`](crate::convert) is much faster.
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
            #[doc = example!($type: "assert_eq!(T::from_f64(1.0001), T::ONE);")]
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
            #[doc = example!($type: "assert_eq!(T::from_f32(-2.5).to_int::<i32>(), -2);" "assert_eq!(T::MAX.to_int::<i8>(), 127);")]
            #[inline]
            #[must_use]
            pub const fn to_int<I: Integer>(self) -> I {
                integer::from_f32(self.to_f32())
            }
        }

        from!($type => f32, $type::to_f32);
        from!($type => f64, $type::to_f64);
        from!(bool => $type, |flag| if flag { Self::ONE } else { Self::ZERO });
    };
}
for_each_float!(conversions);

macro_rules! sixteen_bit_conversions {
    (@const $($name:ident = $same:ident($($parameter:tt)*) -> $output:ty: $argument:ident;)*) => {$(
        #[doc = concat!("The same as [`", stringify!($same), "`](Self::", stringify!($same), ").")]
        #[inline]
        #[must_use]
        pub const fn $name($($parameter)*) -> $output {
            Self::$same($argument)
        }
    )*};
    ($type:ident, $half:ty) => {
        /// `half`'s names for the conversions that are `const`, as all are here.
        #[doc = example!($type: "assert_eq!(T::from_f32_const(1.0).to_f64_const(), 1.0);")]
        impl $type {
            sixteen_bit_conversions! { @const
                from_f32_const = from_f32(value: f32) -> Self: value;
                from_f64_const = from_f64(value: f64) -> Self: value;
                to_f32_const = to_f32(self) -> f32: self;
                to_f64_const = to_f64(self) -> f64: self;
            }
        }

        from!(u8 => $type, Self::from_int);
        from!(i8 => $type, Self::from_int);
        #[cfg(feature = "half")]
        from!($half => $type, crate::bit_cast);
        #[cfg(feature = "half")]
        from!($type => $half, crate::bit_cast);
    };
}
sixteen_bit_conversions!(F16, half::f16);
sixteen_bit_conversions!(Bf16, half::bf16);

impl super::E8M0 {
    /// The same value as an `f32`. The least is a subnormal one.
    #[doc = example!(E8M0: "assert_eq!(T::from_bits(0).to_f32(), f32::MIN_POSITIVE / 2.0);")]
    #[inline]
    #[must_use]
    pub const fn to_f32(self) -> f32 {
        // The first bit of the fraction makes 2^-127 of a zero, and a NaN of an infinity.
        let is_end = (self.0 == 0) | (self.0 == u8::MAX);
        f32::from_bits((self.0 as u32) << 23 | (is_end as u32) << 22)
    }
}
