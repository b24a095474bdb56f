//! Square roots and fused multiplications, each rounded once, and the constants of mathematics.

use core::f64::consts;

use super::integer::scale_to_f64_odd;
use super::{Bf16, F16};

/// An f64 that rounds as the root of `value` does, which is positive and has at most 11 bits.
const fn root_to_odd(value: f64) -> f64 {
    let (bits, leading_one) = (value.to_bits(), 1 << 30);
    let exponent = (bits >> 52) as i32 - 1023;
    let significand = ((bits >> 22) as u32 & (leading_one - 1) | leading_one) << (exponent & 1);
    let root = significand.isqrt();
    let with_sticky_bit = root << 1 | (root * root != significand) as u32;
    scale_to_f64_odd(false, with_sticky_bit as u128, (exponent >> 1) - 16)
}

/// `a + b`, with its last bit set if it is inexact, so that it can be rounded again.
const fn sum_to_odd(a: f64, b: f64) -> f64 {
    let sum = a + b;
    // Knuth's two-sum: exact for finite values, and otherwise a NaN.
    let part_of_b = sum - a;
    let error = (a - (sum - part_of_b)) + (b - part_of_b);
    match sum.to_bits() & 1 {
        0 if error > 0.0 => sum.next_up(),
        0 if error < 0.0 => sum.next_down(),
        _ => sum,
    }
}

macro_rules! math {
    ($type:ident) => {
        /// Functions that are rounded once, to nearest even.
        impl $type {
            /// The square root. It is −0 for −0, and [`NAN`](Self::NAN) for what is less or a NaN.
            #[doc = example!($type: "assert_eq!(T::from_int(2).sqrt(), T::SQRT_2);")]
            #[inline]
            #[must_use]
            pub const fn sqrt(self) -> Self {
                if self.is_zero() || self.0 == Self::INFINITY.0 {
                    self
                } else if self.is_nan() || self.is_sign_negative() {
                    Self::NAN
                } else {
                    Self::from_f64(root_to_odd(self.to_f64()))
                }
            }

            /// `self * factor + addend`. A NaN that comes out is [`NAN`](Self::NAN).
            #[doc = example!($type: "assert_eq!(T::MAX.mul_add(T::from_int(2), T::MIN), T::MAX);")]
            #[inline]
            #[must_use]
            pub const fn mul_add(self, factor: Self, addend: Self) -> Self {
                Self::from_result(sum_to_odd(self.to_f64() * factor.to_f64(), addend.to_f64()))
            }
        }

        /// The nearest values to the constants of [`core::f64::consts`].
        #[doc = example!($type: "assert_eq!(T::PI.to_f32(), 3.140625);")]
        impl $type {
            for_each_constant!(constants);
        }
    };
}

macro_rules! constants {
    ($($name:ident $meaning:literal)*) => {$(
        #[doc = concat!($meaning, ".")]
        pub const $name: Self = Self::from_f64(consts::$name);
    )*};
}

math!(F16);
math!(Bf16);
