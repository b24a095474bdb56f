//! Floats as unsigned integers in either byte order, which is how the loops see them.

use super::dtype::{Dtype, Endian};
use super::element::Float;
#[cfg(vector)]
use super::layout::{Family, Wide};
use super::view::{self, Bytes, Sink};
use crate::{Bf16, F16};

/// An integer that stands for any element of its size.
pub(crate) trait Unsigned: Bytes {
    fn swapped_if(self, swap: bool) -> Self;
}

macro_rules! unsigned {
    ($($type:ident)*) => {$(
        impl Unsigned for $type {
            #[inline(always)]
            fn swapped_if(self, swap: bool) -> Self {
                if swap { self.swap_bytes() } else { self }
            }
        }
    )*};
}
unsigned!(u8 u16 u32 u64 u128);

/// The one Rust type that the loops are compiled for, of all those that share a [`Dtype`].
pub(crate) trait Encoding: Float {
    const DTYPE: Dtype = Dtype::of::<Self>();
    #[cfg(vector)]
    const WIDE: Wide = match Self::DTYPE.family() {
        Family::Wide(wide) => wide,
        Family::Small(_) => panic!("the loops take a small type as data"),
    };
    const BYTES: usize = size_of::<Self>();
    type Bits: Unsigned;
}

impl Encoding for f64 {
    type Bits = u64;
}

impl Encoding for f32 {
    type Bits = u32;
}

impl Encoding for F16 {
    type Bits = u16;
}

impl Encoding for Bf16 {
    type Bits = u16;
}

/// Which sides of a call are in the byte order opposite to the CPU's.
#[derive(Clone, Copy)]
pub(crate) struct Foreign(u8);

impl Foreign {
    pub(crate) const NEITHER: Self = Self(0);

    #[inline(always)]
    pub(crate) fn new(source: Endian, target: Endian) -> Self {
        Self(u8::from(source != Endian::NATIVE) | u8::from(target != Endian::NATIVE) << 1)
    }

    #[inline(always)]
    pub(crate) const fn source(self) -> bool {
        self.0 & 1 != 0
    }

    #[inline(always)]
    pub(crate) const fn target(self) -> bool {
        self.0 & 2 != 0
    }

    /// For the first of two steps, whose result is in native order.
    #[cfg(vector)]
    #[inline(always)]
    pub(crate) const fn source_only(self) -> Self {
        Self(self.0 & 1)
    }

    /// Keeps only the destination's byte order, for the second of two steps.
    #[cfg(vector)]
    #[inline(always)]
    pub(crate) const fn target_only(self) -> Self {
        Self(self.0 & 2)
    }

    #[inline(always)]
    pub(crate) const fn any(self) -> bool {
        self.0 != 0
    }
}

/// Writes `change` of each element's bits to `dst`.
#[inline(always)]
pub(crate) fn map_bits<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
    change: impl FnMut(u64) -> u64,
) {
    const { assert!(size_of::<S::Bits>() == S::BYTES && size_of::<D::Bits>() == D::BYTES) };
    map_integers::<S::Bits, D::Bits>(src, dst, foreign, change);
}

#[inline(always)]
pub(crate) fn map_integers<S: Unsigned, D: Unsigned>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
    mut change: impl FnMut(u64) -> u64,
) {
    view::map(
        src,
        dst,
        #[inline(always)]
        |bits: S| {
            let bits = change(view::to_bits(bits.swapped_if(foreign.source())) as u64);
            view::from_bits::<D>(bits.into()).swapped_if(foreign.target())
        },
    );
}

/// As [`map_bits`], but native order gets a loop of its own, with no test in it.
#[inline(always)]
pub(crate) fn map_bits_by_order<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
    change: impl FnMut(u64) -> u64,
) {
    if foreign.any() {
        map_bits::<S, D>(src, dst, foreign, change);
    } else {
        map_bits::<S, D>(src, dst, Foreign::NEITHER, change);
    }
}
