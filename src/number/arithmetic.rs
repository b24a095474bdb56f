//! Operators, computed in a wider type.
//!
//! An f32 has twice the digits of a bf16 plus two, and an f64 more than that for either type, so
//! rounding its result again gives the correctly rounded one. No operand or result of one operator
//! is subnormal as an f64, so a CPU that flushes subnormals changes nothing.

use core::borrow::Borrow;
use core::iter::{Product, Sum};
use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Rem, RemAssign, Sub, SubAssign};

use super::{Bf16, F16};

macro_rules! operator {
    ($type:ident, $trait:ident $method:ident, $assign_trait:ident $assign_method:ident) => {
        operator!(@one $type, $trait $method, $type, $type);
        operator!(@one $type, $trait $method, $type, &$type);
        operator!(@one $type, $trait $method, &$type, $type);
        operator!(@one $type, $trait $method, &$type, &$type);
        operator!(@assign $type, $method, $assign_trait $assign_method, $type);
        operator!(@assign $type, $method, $assign_trait $assign_method, &$type);
    };
    (@one $type:ident, $trait:ident $method:ident, $left:ty, $right:ty) => {
        impl $trait<$right> for $left {
            type Output = $type;

            #[inline]
            fn $method(self, other: $right) -> $type {
                $type::operate(*self.borrow(), *other.borrow(), f32::$method, f64::$method)
            }
        }
    };
    (@assign $type:ident, $method:ident, $trait:ident $assign_method:ident, $right:ty) => {
        impl $trait<$right> for $type {
            #[inline]
            fn $assign_method(&mut self, other: $right) {
                *self = (*self).$method(other);
            }
        }
    };
}

/// The traits that take either values or references.
macro_rules! unary {
    ($type:ident, $operand:ty $(, $lifetime:lifetime)?) => {
        impl<$($lifetime)?> Sum<$operand> for $type {
            fn sum<I: Iterator<Item = $operand>>(values: I) -> Self {
                Self::from_result(values.map(|value| value.to_f64()).sum())
            }
        }

        impl<$($lifetime)?> Product<$operand> for $type {
            fn product<I: Iterator<Item = $operand>>(values: I) -> Self {
                Self::from_result(values.map(|value| value.to_f64()).product())
            }
        }
    };
}

macro_rules! arithmetic {
    ($type:ident) => {
        impl $type {
            /// CPUs differ in the NaNs that they make, so all become the same one.
            #[inline]
            pub(super) const fn from_result(result: f64) -> Self {
                if result.is_nan() { Self::NAN } else { Self::from_f64(result) }
            }
        }

        operator!($type, Add add, AddAssign add_assign);
        operator!($type, Sub sub, SubAssign sub_assign);
        operator!($type, Mul mul, MulAssign mul_assign);
        operator!($type, Div div, DivAssign div_assign);
        operator!($type, Rem rem, RemAssign rem_assign);
        unary!($type, $type);
        unary!($type, &'a $type, 'a);
    };
}
arithmetic!(F16);
arithmetic!(Bf16);

impl F16 {
    #[inline(always)]
    fn operate(
        self,
        other: Self,
        _: impl Fn(f32, f32) -> f32,
        in_f64: impl Fn(f64, f64) -> f64,
    ) -> Self {
        Self::from_result(in_f64(self.to_f64(), other.to_f64()))
    }
}

impl Bf16 {
    /// A finite result of 2^-100 or more is taken from f32. A flushed operand would have made a
    /// product, a quotient or a remainder zero or not finite, and is too small to move such a sum.
    #[inline(always)]
    fn operate(
        self,
        other: Self,
        in_f32: impl Fn(f32, f32) -> f32,
        in_f64: impl Fn(f64, f64) -> f64,
    ) -> Self {
        #[cold]
        #[inline(never)]
        fn by_f64(a: Bf16, b: Bf16, in_f64: impl Fn(f64, f64) -> f64) -> Bf16 {
            Bf16::from_result(in_f64(a.to_f64(), b.to_f64()))
        }

        const LEAST: u32 = (127 - 100) << 24;
        const INFINITE: u32 = 255 << 24;
        let bits = in_f32(self.to_f32(), other.to_f32()).to_bits();
        if (LEAST..INFINITE).contains(&(bits << 1)) {
            Self(((bits + 0x7FFF + (bits >> 16 & 1)) >> 16) as u16)
        } else {
            by_f64(self, other, in_f64)
        }
    }
}
