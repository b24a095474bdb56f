//! Classes, signs and order. All of it works on the bits, so no CPU mode changes it.

use core::cmp::Ordering;
use core::num::FpCategory;
use core::ops::Neg;

use super::{Bf16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};

macro_rules! comparisons {
    ($type:ident, $bits:ty) => {
        /// Classes, signs and order.
        impl $type {
            #[inline]
            const fn magnitude(self) -> $bits {
                self.0 & !Self::SIGN
            }

            #[inline]
            const fn with_sign(self, sign: $bits) -> Self {
                let is_signed = Self::LAYOUT.has_negative_zero() || self.magnitude() != 0;
                if is_signed { Self(self.magnitude() | sign & Self::SIGN) } else { self }
            }

            /// The place in the total order.
            #[inline]
            const fn rank(self) -> i32 {
                if !Self::LAYOUT.has_negative_zero() && self.is_nan() {
                    return -2 - Self::SIGN as i32;
                }
                let magnitude = self.magnitude() as i32;
                if self.is_sign_positive() { magnitude } else { -1 - magnitude }
            }

            /// Whether this is a NaN.
            #[doc = example!($type: "assert!(T::NAN.is_nan());")]
            #[inline]
            #[must_use]
            pub const fn is_nan(self) -> bool {
                Self::LAYOUT.is_nan(self.0 as u64)
            }

            /// Whether this is +∞ or −∞.
            #[doc = example!($type: "assert!(!T::MAX.is_infinite() && !T::NAN.is_infinite());")]
            #[inline]
            #[must_use]
            pub const fn is_infinite(self) -> bool {
                Self::LAYOUT.has_infinity() && self.magnitude() == Self::MAX.0 + 1
            }

            /// Whether this is neither infinite nor a NaN.
            #[doc = example!($type: "assert!(T::MAX.is_finite() && !T::NAN.is_finite());")]
            #[inline]
            #[must_use]
            pub const fn is_finite(self) -> bool {
                self.magnitude() <= Self::MAX.0 && !self.is_nan()
            }

            /// Whether this is finite, and neither zero nor subnormal.
            #[doc = example!($type: "assert!(T::MIN_POSITIVE.is_normal() && !T::ZERO.is_normal());")]
            #[inline]
            #[must_use]
            pub const fn is_normal(self) -> bool {
                matches!(self.classify(), FpCategory::Normal)
            }

            /// Whether this lies strictly between zero and the normal values.
            #[doc = example!($type: "assert!(T::MIN_POSITIVE_SUBNORMAL.is_subnormal());")]
            #[inline]
            #[must_use]
            pub const fn is_subnormal(self) -> bool {
                matches!(self.classify(), FpCategory::Subnormal)
            }

            /// Whether this is +0 or −0.
            #[doc = example!($type: "assert!((-T::ZERO).is_zero());")]
            #[inline]
            #[must_use]
            pub const fn is_zero(self) -> bool {
                self.abs().0 == 0
            }

            /// Whether the sign bit is set, as it is in −0 and in some NaNs.
            #[doc = example!($type: "assert!(T::MIN.is_sign_negative());")]
            #[inline]
            #[must_use]
            pub const fn is_sign_negative(self) -> bool {
                self.0 & Self::SIGN != 0
            }

            /// Whether the sign bit is clear.
            #[doc = example!($type: "assert!(T::ZERO.is_sign_positive());")]
            #[inline]
            #[must_use]
            pub const fn is_sign_positive(self) -> bool {
                !self.is_sign_negative()
            }

            /// The kind of value that this is.
            #[doc = example!($type: "assert_eq!(T::ONE.classify(), core::num::FpCategory::Normal);")]
            #[inline]
            #[must_use]
            pub const fn classify(self) -> FpCategory {
                match self.abs().0 {
                    0 => FpCategory::Zero,
                    bits if bits < Self::MIN_POSITIVE.0 => FpCategory::Subnormal,
                    bits if bits <= Self::MAX.0 => FpCategory::Normal,
                    _ if self.is_infinite() => FpCategory::Infinite,
                    _ => FpCategory::Nan,
                }
            }

            /// This value with its sign bit clear.
            #[doc = example!($type: "assert_eq!(T::MIN.abs(), T::MAX);")]
            #[inline]
            #[must_use]
            pub const fn abs(self) -> Self {
                self.with_sign(0)
            }

            /// 1 with the sign of this value, zeros included, or [`NAN`](Self::NAN) for a NaN.
            #[doc = example!($type: "assert_eq!(T::MIN.signum(), T::NEG_ONE);")]
            #[inline]
            #[must_use]
            pub const fn signum(self) -> Self {
                if self.is_nan() { Self::NAN } else { Self::ONE.copysign(self) }
            }

            /// This value with the sign bit of `sign`.
            #[doc = example!($type: "assert_eq!(T::MAX.copysign(T::NEG_ONE), T::MIN);")]
            #[inline]
            #[must_use]
            pub const fn copysign(self, sign: Self) -> Self {
                self.with_sign(sign.0)
            }

            /// IEEE 754's total order: negative NaNs, −∞ to −0, +0 to +∞, positive NaNs.
            #[doc = example!($type: "assert!(T::MIN.total_cmp(&T::ZERO).is_lt());")]
            #[inline]
            #[must_use]
            pub const fn total_cmp(&self, other: &Self) -> Ordering {
                match self.rank() - other.rank() {
                    ..0 => Ordering::Less,
                    0 => Ordering::Equal,
                    1.. => Ordering::Greater,
                }
            }

            /// The lesser value. A NaN is ignored unless both are NaN, and −0 is less than +0.
            #[doc = example!($type: "assert_eq!(T::NAN.min(T::ONE), T::ONE);")]
            #[inline]
            #[must_use]
            pub const fn min(self, other: Self) -> Self {
                self.pick(other, self.total_cmp(&other).is_le())
            }

            /// The greater value. A NaN is ignored unless both are NaN, and +0 is greater than −0.
            #[doc = example!($type: "assert_eq!(T::ZERO.max(T::ONE), T::ONE);")]
            #[inline]
            #[must_use]
            pub const fn max(self, other: Self) -> Self {
                self.pick(other, self.total_cmp(&other).is_ge())
            }

            /// `low` if this value is less, `high` if it is greater, and else itself, be it −0 or a NaN.
            ///
            /// It never panics: a bound that is a NaN is ignored, and if `low > high` any number
            /// becomes `high`.
            #[doc = example!($type: "assert_eq!(T::MAX.clamp(T::ZERO, T::ONE), T::ONE);")]
            #[inline]
            #[must_use]
            pub const fn clamp(self, low: Self, high: Self) -> Self {
                let raised = if matches!(self.order(low), Some(Ordering::Less)) { low } else { self };
                if matches!(raised.order(high), Some(Ordering::Greater)) { high } else { raised }
            }

            #[inline]
            const fn order(self, other: Self) -> Option<Ordering> {
                if self.is_nan() || other.is_nan() {
                    None
                } else if self.is_zero() && other.is_zero() {
                    Some(Ordering::Equal)
                } else {
                    Some(self.total_cmp(&other))
                }
            }

            #[inline]
            const fn pick(self, other: Self, self_wins: bool) -> Self {
                match (self.is_nan(), other.is_nan()) {
                    (true, true) => Self::NAN,
                    (false, true) => self,
                    (false, false) if self_wins => self,
                    _ => other,
                }
            }
        }

        impl Neg for $type {
            type Output = Self;

            #[inline]
            fn neg(self) -> Self {
                self.with_sign(!self.0)
            }
        }

        impl Neg for &$type {
            type Output = $type;

            #[inline]
            fn neg(self) -> $type {
                -*self
            }
        }

        impl PartialEq for $type {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                self.partial_cmp(other) == Some(Ordering::Equal)
            }
        }

        impl PartialOrd for $type {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.order(*other)
            }
        }
    };
}
for_each_float!(comparisons);
