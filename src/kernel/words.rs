//! Vectors of 32-bit words, with operators so that the algorithms read like scalar code.

use core::ops::{Add, BitAnd, BitOr, Shl, Shr, Sub};

use crate::arch::{Lanes, Portable};

pub(super) const SIGN: u32 = 1 << 31;
#[cfg(hand_written)]
pub(super) const HIGH_HALF: u32 = 0xFFFF_0000;

#[derive(Clone, Copy)]
pub(super) struct Words<L: Lanes> {
    pub(super) lanes: L,
    pub(super) raw: L::Vector,
}

/// The one lane of a portable loop.
#[inline(always)]
pub(super) fn word(bits: u32) -> Words<Portable> {
    Words::new(Portable, bits)
}

/// A vector, or a constant for every lane.
pub(super) trait Operand<L: Lanes>: Copy {
    fn vector(self, lanes: L) -> L::Vector;
}

impl<L: Lanes> Operand<L> for u32 {
    #[cfg_attr(not(unoptimised), inline(always))]
    fn vector(self, lanes: L) -> L::Vector {
        lanes.splat(self)
    }
}

impl<L: Lanes> Operand<L> for Words<L> {
    #[cfg_attr(not(unoptimised), inline(always))]
    fn vector(self, _: L) -> L::Vector {
        self.raw
    }
}

macro_rules! binary {
    ($visibility:vis $name:ident, $operand:ty, $operation:ident -> $output:ident) => {
        #[cfg_attr(not(unoptimised), inline(always))]
        $visibility fn $name(self, other: $operand) -> $output<L> {
            let lanes = self.lanes;
            $output { lanes, raw: lanes.$operation(self.raw, other.vector(lanes)) }
        }
    };
}

impl<L: Lanes> Words<L> {
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn new(lanes: L, raw: L::Vector) -> Self {
        Self { lanes, raw }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn splat(self, value: u32) -> Self {
        Self::new(self.lanes, self.lanes.splat(value))
    }

    binary!(pub(super) min, impl Operand<L>, min -> Words);
    binary!(pub(super) max, impl Operand<L>, max -> Words);
    binary!(pub(super) min_unsigned, impl Operand<L>, min_unsigned -> Words);
    binary!(pub(super) shl_each, Self, shl_each -> Words);
    binary!(pub(super) shr_each, Self, shr_each -> Words);
    binary!(pub(super) add_floats, impl Operand<L>, add_floats -> Words);
    binary!(pub(super) eq, impl Operand<L>, eq -> Mask);
    binary!(pub(super) gt, impl Operand<L>, gt -> Mask);

    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn lt(self, limit: u32) -> Mask<L> {
        self.splat(limit).gt(self)
    }

    /// Lanes in which either magnitude is neither zero nor as much as `limit`.
    #[cfg(hand_written)]
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn either_tiny(self, other: Self, limit: u32) -> Mask<L> {
        // The offset makes zero the greatest signed number, and keeps the order of the others.
        const OFFSET: u32 = SIGN - 1;
        (self + OFFSET).min(other + OFFSET).lt(limit + OFFSET)
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn int_to_float(self) -> Self {
        Self::new(self.lanes, self.lanes.int_to_float(self.raw))
    }
}

macro_rules! operators {
    ($($trait:ident $name:ident $operation:ident,)*) => {$(
        impl<L: Lanes, O: Operand<L>> $trait<O> for Words<L> {
            type Output = Self;
            binary!($name, O, $operation -> Words);
        }
    )*};
}
operators!(Add add add, Sub sub sub, BitAnd bitand and, BitOr bitor or,);

macro_rules! same_type_operators {
    ($(
        $type:ident $trait:ident<$operand:ty> $name:ident:
        |$other:ident| $operation:ident($value:expr),
    )*) => {$(
        impl<L: Lanes> $trait<$operand> for $type<L> {
            type Output = Self;

            #[cfg_attr(not(unoptimised), inline(always))]
            fn $name(self, $other: $operand) -> Self {
                Self { lanes: self.lanes, raw: self.lanes.$operation(self.raw, $value) }
            }
        }
    )*};
}
same_type_operators! {
    Words Shl<u32> shl: |bits| shl(bits),
    Words Shr<u32> shr: |bits| shr(bits),
    Mask BitAnd<Self> bitand: |other| both(other.raw),
    Mask BitOr<Self> bitor: |other| either(other.raw),
}

#[derive(Clone, Copy)]
pub(super) struct Mask<L: Lanes> {
    pub(super) lanes: L,
    pub(super) raw: L::Mask,
}

impl<L: Lanes> Mask<L> {
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn select(self, set: impl Operand<L>, clear: impl Operand<L>) -> Words<L> {
        let lanes = self.lanes;
        Words::new(lanes, lanes.select(self.raw, set.vector(lanes), clear.vector(lanes)))
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn count(self) -> u32 {
        self.lanes.count(self.raw)
    }
}
