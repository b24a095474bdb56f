//! num-traits: `Float`, `FloatCore`, `FloatConst`, `Signed`, `ToBytes` and `FromBytes`.

use core::num::FpCategory;

use num_traits::float::FloatCore;
use num_traits::{Float, FloatConst, FromBytes, Signed, ToBytes};

use super::{Bf16, F16};

/// Methods that call the type's own of the same name.
macro_rules! own {
    ($($name:ident($($operand:ident),*) -> $output:ty;)*) => {
        methods! { $($name(self $(, $operand: Self)*) -> $output = Self::$name(self $(, $operand)*);)* }
    };
}

/// Methods that round the result of a wider type's.
macro_rules! through {
    ($widen:ident: $($name:ident($($operand:ident)?))*) => {
        methods! {
            $($name(self $(, $operand: Self)?) -> Self =
                Self::from_result(Float::$name(self.$widen() $(, $operand.$widen())?).into());)*
        }
    };
}

/// What `Float` and `FloatCore` have in common.
macro_rules! core_methods {
    () => {
        methods! {
            nan() -> Self = Self::NAN;
            infinity() -> Self = Self::INFINITY;
            neg_infinity() -> Self = Self::NEG_INFINITY;
            neg_zero() -> Self = Self::NEG_ZERO;
            min_value() -> Self = Self::MIN;
            max_value() -> Self = Self::MAX;
            min_positive_value() -> Self = Self::MIN_POSITIVE;
            epsilon() -> Self = Self::EPSILON;
            recip(self) -> Self = Self::ONE / self;
            powi(self, power: i32) -> Self = Self::from_result(Float::powi(self.to_f32(), power).into());
            integer_decode(self) -> (u64, i16, i8) = Float::integer_decode(self.to_f32());
        }
        own! {
            is_nan() -> bool;
            is_infinite() -> bool;
            is_finite() -> bool;
            is_normal() -> bool;
            is_subnormal() -> bool;
            is_sign_positive() -> bool;
            is_sign_negative() -> bool;
            classify() -> FpCategory;
            abs() -> Self;
            signum() -> Self;
            min(other) -> Self;
            max(other) -> Self;
            clamp(low, high) -> Self;
        }
        // These are exact, and no operand is subnormal as an f64.
        through!(to_f64: floor() ceil() round() trunc() fract());
        through!(to_f32: to_degrees() to_radians());
    };
}

macro_rules! constants {
    ($($name:ident $meaning:literal)*) => {
        methods! { $($name() -> Self = Self::$name;)* }
    };
}

macro_rules! float_traits {
    ($type:ident) => {
        impl FloatCore for $type {
            core_methods!();
        }

        /// `sqrt`, `mul_add` and `recip` are rounded once. Functions such as `exp`, `sin` and `powi` go
        /// through `f32` and round its result, so their last bit can differ between platforms.
        impl Float for $type {
            core_methods!();
            own! {
                sqrt() -> Self;
                mul_add(factor, addend) -> Self;
                copysign(sign) -> Self;
            }
            through!(to_f32: powf(power) exp() exp2() exp_m1() ln() ln_1p() log(base) log2() log10() cbrt());
            through!(to_f32: sin() cos() tan() asin() acos() atan() atan2(other) hypot(other) abs_sub(other));
            through!(to_f32: sinh() cosh() tanh() asinh() acosh() atanh());
            methods! { sin_cos(self) -> (Self, Self) = (self.sin(), self.cos()); }
        }

        /// As for `f32`, the sign bit decides whether a zero or a NaN is positive.
        impl Signed for $type {
            methods! {
                abs(&self) -> Self = Self::abs(*self);
                abs_sub(&self, other: &Self) -> Self = Float::abs_sub(*self, *other);
                signum(&self) -> Self = Self::signum(*self);
                is_positive(&self) -> bool = Self::is_sign_positive(*self);
                is_negative(&self) -> bool = Self::is_sign_negative(*self);
            }
        }

        impl FloatConst for $type {
            for_each_constant!(constants);
        }

        impl ToBytes for $type {
            type Bytes = [u8; 2];

            methods! {
                to_be_bytes(&self) -> [u8; 2] = Self::to_be_bytes(*self);
                to_le_bytes(&self) -> [u8; 2] = Self::to_le_bytes(*self);
            }
        }

        impl FromBytes for $type {
            type Bytes = [u8; 2];

            methods! {
                from_be_bytes(bytes: &[u8; 2]) -> Self = Self::from_be_bytes(*bytes);
                from_le_bytes(bytes: &[u8; 2]) -> Self = Self::from_le_bytes(*bytes);
            }
        }
    };
}
float_traits!(F16);
float_traits!(Bf16);
