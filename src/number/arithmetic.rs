//! Operators, computed in a wider type.
//!
//! An f32 has twice the digits of a bf16 plus two, and an f64 more than that for either type, so
//! rounding its result again gives the correctly rounded one. No operand or result of one operator
//! is subnormal as an f64, so a CPU that flushes subnormals changes only what is computed in f32.

use core::borrow::Borrow;
use core::iter::{Product, Sum};
use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Rem, RemAssign, Sub, SubAssign};

use super::{Bf16, F16};

macro_rules! operator {
    ($type:ident by $by:ident, $trait:ident $method:ident, $assign_trait:ident $assign_method:ident) => {
        operator!(@one $type by $by, $trait $method, $type, $type);
        operator!(@one $type by $by, $trait $method, $type, &$type);
        operator!(@one $type by $by, $trait $method, &$type, $type);
        operator!(@one $type by $by, $trait $method, &$type, &$type);
        operator!(@assign $type, $method, $assign_trait $assign_method, $type);
        operator!(@assign $type, $method, $assign_trait $assign_method, &$type);
    };
    (@one $type:ident by $by:ident, $trait:ident $method:ident, $left:ty, $right:ty) => {
        impl $trait<$right> for $left {
            type Output = $type;

            #[inline]
            fn $method(self, other: $right) -> $type {
                $type::$by(*self.borrow(), *other.borrow(), $trait::$method)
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

/// `$by` computes the four basic operators.
macro_rules! arithmetic {
    ($type:ident by $by:ident) => {
        impl $type {
            /// CPUs differ in the NaNs that they make, so all become the same one.
            #[inline]
            pub(super) const fn from_result(result: f64) -> Self {
                if result.is_nan() { Self::NAN } else { Self::from_f64(result) }
            }

            #[inline(always)]
            fn in_f64(self, other: Self, operator: impl Fn(f64, f64) -> f64) -> Self {
                Self::from_result(operator(self.to_f64(), other.to_f64()))
            }
        }

        operator!($type by $by, Add add, AddAssign add_assign);
        operator!($type by $by, Sub sub, SubAssign sub_assign);
        operator!($type by $by, Mul mul, MulAssign mul_assign);
        operator!($type by $by, Div div, DivAssign div_assign);
        operator!($type by in_f64, Rem rem, RemAssign rem_assign);
        unary!($type, $type);
        unary!($type, &'a $type, 'a);
    };
}
arithmetic!(F16 by in_f64);
arithmetic!(Bf16 by in_f32);

impl Bf16 {
    /// It has no branch, so that the compiler can vectorise a loop around it.
    #[inline(always)]
    fn in_f32(self, other: Self, operator: impl Fn(f32, f32) -> f32) -> Self {
        let result = operator(self.to_f32(), other.to_f32());
        let bits = if result.is_nan() { Self::NAN.to_f32() } else { result }.to_bits();
        Self(((bits + 0x7FFF + (bits >> 16 & 1)) >> 16) as u16)
    }
}
