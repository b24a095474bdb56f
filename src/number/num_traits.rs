//! num-traits: identities, bounds, casts and `Num`. Every cast rounds once.

use num_traits::{
    AsPrimitive, Bounded, ConstOne, ConstZero, FromPrimitive, Num, NumCast, One, ToPrimitive, Zero,
};

use super::{Bf16, F16, ParseFloatError, radix};
use crate::Converter;

macro_rules! as_primitive {
    ($source:ty => $target:ty, $convert:expr) => {
        impl AsPrimitive<$target> for $source {
            #[inline]
            fn as_(self) -> $target {
                $convert(self)
            }
        }
    };
}

macro_rules! numeric_traits {
    ($type:ident) => {
        numeric_traits!($type, i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
    };
    ($type:ident, $($integer:ident)*) => {
        impl Zero for $type {
            methods! {
                zero() -> Self = Self::ZERO;
                is_zero(&self) -> bool = Self::is_zero(*self);
            }
        }

        impl One for $type {
            methods! { one() -> Self = Self::ONE; }
        }

        impl ConstZero for $type {
            const ZERO: Self = Self::ZERO;
        }

        impl ConstOne for $type {
            const ONE: Self = Self::ONE;
        }

        impl Bounded for $type {
            methods! {
                min_value() -> Self = Self::MIN;
                max_value() -> Self = Self::MAX;
            }
        }

        impl ToPrimitive for $type {
            methods! {
                to_i64(&self) -> Option<i64> = Self::to_f32(*self).to_i64();
                to_u64(&self) -> Option<u64> = Self::to_f32(*self).to_u64();
                to_i128(&self) -> Option<i128> = Self::to_f32(*self).to_i128();
                to_u128(&self) -> Option<u128> = Self::to_f32(*self).to_u128();
                to_f32(&self) -> Option<f32> = Some(Self::to_f32(*self));
                to_f64(&self) -> Option<f64> = Some(Self::to_f64(*self));
            }
        }

        impl FromPrimitive for $type {
            methods! {
                from_i64(n: i64) -> Option<Self> = Some(Self::from_int(n));
                from_u64(n: u64) -> Option<Self> = Some(Self::from_int(n));
                from_i128(n: i128) -> Option<Self> = Some(Self::from_int(n));
                from_u128(n: u128) -> Option<Self> = Some(Self::from_int(n));
                from_f32(n: f32) -> Option<Self> = Some(Self::from_f32(n));
                from_f64(n: f64) -> Option<Self> = Some(Self::from_f64(n));
            }
        }

        impl NumCast for $type {
            fn from<T: ToPrimitive>(n: T) -> Option<Self> {
                let float = n.to_f64()?;
                // From 2^53 on, that may have rounded an integer.
                let large = float.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64;
                let integer = || n.to_i128().map(Self::from_int).or(n.to_u128().map(Self::from_int));
                Some(large.then(integer).flatten().unwrap_or(Self::from_f64(float)))
            }
        }

        impl Num for $type {
            type FromStrRadixErr = ParseFloatError;

            /// Radix 10 takes what `FromStr` takes. The others, from 2 to 36, take no exponent.
            fn from_str_radix(text: &str, radix: u32) -> Result<Self, ParseFloatError> {
                if radix == 10 { text.parse() } else { radix::parse(text, radix).map(Self::from_f64) }
            }
        }

        $(
            as_primitive!($integer => $type, $type::from_int);
            as_primitive!($type => $integer, $type::to_int);
        )*
        as_primitive!(f32 => $type, $type::from_f32);
        as_primitive!(f64 => $type, $type::from_f64);
        as_primitive!($type => f32, $type::to_f32);
        as_primitive!($type => f64, $type::to_f64);
        as_primitive!($type => F16, |value| Converter::new().convert_one(value));
        as_primitive!($type => Bf16, |value| Converter::new().convert_one(value));
    };
}
numeric_traits!(F16);
numeric_traits!(Bf16);
