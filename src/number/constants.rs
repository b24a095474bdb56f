//! Special values and limits.

use super::{Bf16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};
use crate::types::dtype::Dtype;
use crate::types::layout::BitLayout;

macro_rules! constants {
    ($type:ident($bits:ty), digits: $digits:literal, powers_of_ten: $min_10_exp:literal..=$max_10_exp:literal) => {
        /// Special values and limits.
        #[doc = example!($type:
            "assert_eq!(T::from_bits(T::ONE.to_bits() + 1).to_f32(), 1.0 + T::EPSILON.to_f32());"
            "assert_eq!(T::MIN_POSITIVE.to_f64(), 2f64.powi(T::MIN_EXP - 1));"
        )]
        impl $type {
            pub(super) const LAYOUT: BitLayout = Dtype::$type.layout();
            pub(super) const SIGN: $bits = Self::LAYOUT.sign() as $bits;

            const fn power_of_two(exponent: i32) -> Self {
                Self(((Self::LAYOUT.bias() + exponent) as $bits) << Self::LAYOUT.fraction_bits)
            }

            /// +0.
            pub const ZERO: Self = Self(0);
            /// 1.
            pub const ONE: Self = Self::power_of_two(0);
            /// −1.
            pub const NEG_ONE: Self = Self(Self::SIGN | Self::ONE.0);
            /// The quiet NaN with no payload, positive if the type has the choice.
            pub const NAN: Self = Self(Self::LAYOUT.nan() as $bits);
            /// The most negative finite value.
            pub const MIN: Self = Self(Self::SIGN | Self::MAX.0);
            /// The largest finite value.
            pub const MAX: Self = Self(Self::LAYOUT.largest() as $bits);
            /// The smallest positive normal value.
            pub const MIN_POSITIVE: Self = Self(Self::LAYOUT.min_normal() as $bits);
            /// The smallest positive value.
            pub const MIN_POSITIVE_SUBNORMAL: Self = Self(1);
            /// The largest subnormal value.
            pub const MAX_SUBNORMAL: Self = Self(Self::MIN_POSITIVE.0 - 1);
            /// The distance from 1 to the next larger value.
            pub const EPSILON: Self = Self::power_of_two(-(Self::LAYOUT.fraction_bits as i32));
            /// The base of the exponent.
            pub const RADIX: u32 = 2;
            /// Significant bits, the implicit one included.
            pub const MANTISSA_DIGITS: u32 = Self::LAYOUT.fraction_bits + 1;
            /// Decimal digits that always survive a round trip through this type.
            pub const DIGITS: u32 = $digits;
            /// One more than the exponent of the smallest normal power of two.
            pub const MIN_EXP: i32 = 2 - Self::LAYOUT.bias();
            /// One more than the exponent of the largest finite power of two.
            pub const MAX_EXP: i32 = Self::LAYOUT.top_exponent() as i32 - Self::LAYOUT.bias() + 1;
            /// The exponent of the smallest normal power of ten.
            pub const MIN_10_EXP: i32 = $min_10_exp;
            /// The exponent of the largest finite power of ten.
            pub const MAX_10_EXP: i32 = $max_10_exp;
        }
    };
}
constants!(F16(u16), digits: 3, powers_of_ten: -4..=4);
constants!(Bf16(u16), digits: 2, powers_of_ten: -37..=38);
constants!(F8E4M3(u8), digits: 0, powers_of_ten: -1..=2);
constants!(F8E5M2(u8), digits: 0, powers_of_ten: -4..=4);
constants!(F8E4M3Fnuz(u8), digits: 0, powers_of_ten: -2..=2);
constants!(F8E5M2Fnuz(u8), digits: 0, powers_of_ten: -4..=4);

macro_rules! signed_specials {
    ($($type:ident)*) => {$(
        impl $type {
            /// −0.
            pub const NEG_ZERO: Self = Self(Self::SIGN);
            /// [`NAN`](Self::NAN) with its sign bit set.
            pub const NEG_NAN: Self = Self(Self::SIGN | Self::NAN.0);
        }
    )*};
}
signed_specials!(F16 Bf16 F8E4M3 F8E5M2);

macro_rules! ieee_specials {
    ($($type:ident)*) => {$(
        impl $type {
            /// +∞.
            pub const INFINITY: Self = Self(Self::MAX.0 + 1);
            /// −∞.
            pub const NEG_INFINITY: Self = Self(Self::SIGN | Self::INFINITY.0);
            /// A positive NaN whose quiet bit is clear.
            pub const SIGNALING_NAN: Self = Self(Self::INFINITY.0 | Self::MIN_POSITIVE.0 / 4);
        }
    )*};
}
ieee_specials!(F16 Bf16 F8E5M2);

macro_rules! bounds {
    ($($type:ident)*) => {$(
        /// Three of num-traits' traits have these functions, so a call would otherwise be ambiguous.
        #[doc = example!($type: "assert_eq!((T::min_value(), T::max_value()), (T::MIN, T::MAX));")]
        #[cfg(feature = "num-traits")]
        impl $type {
            /// [`MIN`](Self::MIN).
            #[must_use]
            pub const fn min_value() -> Self {
                Self::MIN
            }

            /// [`MAX`](Self::MAX).
            #[must_use]
            pub const fn max_value() -> Self {
                Self::MAX
            }
        }
    )*};
}
bounds!(F16 Bf16);
