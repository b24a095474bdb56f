//! Operators, computed in f64.
//!
//! An f64 has more than twice the digits of either type plus two, so rounding its result again
//! gives the correctly rounded one. No operand or result of one operator is subnormal as an f64,
//! so a CPU that flushes subnormals changes nothing.

use core::iter::{Product, Sum};
use core::ops::{
    Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign,
};

use super::{Bf16, F16, SIGN};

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
                $type::from_result(self.to_f64().$method(other.to_f64()))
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
        impl<$($lifetime)?> Neg for $operand {
            type Output = $type;

            #[inline]
            fn neg(self) -> $type {
                $type(self.0 ^ SIGN)
            }
        }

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
            fn from_result(result: f64) -> Self {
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
