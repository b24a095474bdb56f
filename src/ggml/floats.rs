//! The arithmetic of the search, on one f32 or on a vector of them. Each step rounds as an f32 does.

use core::ops::{Add, Div, Mul, Sub};

#[cfg(hand_written)]
use crate::{
    arch::Simd,
    kernel::driver::slices::{load, store},
    types::view::{Sink, slice_as},
};

/// No operand is a NaN. Of two zeros, `min` and `max` may give either.
pub(super) trait Reals:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;
    type Mask: Copy;

    // The first two use `self` only as a proof that the CPU has such vectors.
    fn of(self, value: f32) -> Self;
    /// Gives zeros beyond the end.
    fn load(self, values: &[f32], at: usize) -> Self;
    fn store(self, values: &mut [f32], at: usize);

    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn masked(self, bits: u32) -> Self;
    fn exceeds(self, other: Self) -> Self::Mask;
    /// Gives `self` where the mask is set.
    fn or_else(self, mask: Self::Mask, other: Self) -> Self;

    #[inline(always)]
    fn abs(self) -> Self {
        self.masked(u32::MAX >> 1)
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn within(self, [least, greatest]: [f32; 2]) -> Self {
        self.max(self.of(least)).min(self.of(greatest))
    }

    /// Rounds to a multiple of the last place of `large`, which must be 1.5 times a power of two.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn rounded_by(self, large: Self) -> Self {
        self + large - large
    }

    /// The nearest integer within a range.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn integer(self, range: [f32; 2]) -> Self {
        self.within(range).rounded_by(self.of((3 << 22) as f32))
    }

    /// The nearest finite f16. A zero is positive.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn half(self) -> Self {
        let value = self.within([-65504.0, 65504.0]);
        let power = value.masked(f32::INFINITY.to_bits()).max(self.of(1.0 / 16384.0));
        value.rounded_by(power * self.of((3 << 12) as f32))
    }

    /// `self ÷ divisor`, or zero unless the divisor's magnitude exceeds `least`.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn over(self, divisor: Self, least: Self) -> Self {
        (self / divisor).or_else(divisor.abs().exceeds(least), self.of(0.0))
    }
}

impl Reals for f32 {
    const LANES: usize = 1;
    type Mask = bool;

    #[inline(always)]
    fn of(self, value: f32) -> Self {
        value
    }

    #[inline(always)]
    fn load(self, values: &[f32], at: usize) -> Self {
        values.get(at).copied().unwrap_or(0.0)
    }

    #[inline(always)]
    fn store(self, values: &mut [f32], at: usize) {
        values.get_mut(at).into_iter().for_each(|place| *place = self);
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        if self < other { self } else { other }
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        if self > other { self } else { other }
    }

    #[inline(always)]
    fn masked(self, bits: u32) -> Self {
        Self::from_bits(self.to_bits() & bits)
    }

    #[inline(always)]
    fn exceeds(self, other: Self) -> bool {
        self > other
    }

    #[inline(always)]
    fn or_else(self, mask: bool, other: Self) -> Self {
        if mask { self } else { other }
    }
}

#[cfg(hand_written)]
#[derive(Clone, Copy)]
pub(super) struct RealLanes<L: Simd>(pub(super) L, pub(super) L::Vector);

/// Defines methods that are one operation of the lanes each.
#[cfg(hand_written)]
macro_rules! binary {
    ($($method:ident $operation:ident)*) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            Self(self.0, self.0.$operation(self.1, other.1))
        }
    )*};
    ($($trait:ident: $method:ident $operation:ident;)*) => {$(
        impl<L: Simd> $trait for RealLanes<L> {
            type Output = Self;

            binary!($method $operation);
        }
    )*};
}

#[cfg(hand_written)]
binary! {
    Add: add add_floats;
    Sub: sub subtract_floats;
    Mul: mul multiply_floats;
    Div: div divide_floats;
}

#[cfg(hand_written)]
impl<L: Simd> Reals for RealLanes<L> {
    const LANES: usize = size_of::<L::Vector>() / 4;
    type Mask = L::Mask;

    binary!(min min_floats max max_floats);

    #[inline(always)]
    fn of(self, value: f32) -> Self {
        Self(self.0, self.0.splat(value.to_bits()))
    }

    #[inline(always)]
    fn load(self, values: &[f32], at: usize) -> Self {
        Self(self.0, load(self.0, slice_as(values), at.wrapping_mul(4)))
    }

    #[inline(always)]
    fn store(self, values: &mut [f32], at: usize) {
        if let Some(place) = values.get_mut(at..at.wrapping_add(Self::LANES)) {
            store(self.0, Sink::of(place), [self.1; 4]);
        }
    }

    #[inline(always)]
    fn masked(self, bits: u32) -> Self {
        Self(self.0, self.0.and(self.1, self.0.splat(bits)))
    }

    #[inline(always)]
    fn exceeds(self, other: Self) -> L::Mask {
        self.0.gt_floats(self.1, other.1)
    }

    #[inline(always)]
    fn or_else(self, mask: L::Mask, other: Self) -> Self {
        Self(self.0, self.0.select(mask, self.1, other.1))
    }
}
