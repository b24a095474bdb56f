//! The sealed traits that say which types each function takes.
#![expect(private_bounds, reason = "private supertraits seal these traits and hide their members")]
#![expect(unsafe_code, reason = "vouches for the types that are nothing but bytes")]

#[cfg(feature = "alloc")]
use alloc::vec::Vec;
#[cfg(not(feature = "checkpoint"))]
use core::marker::Copy as Castable;

// A checkpoint reads into any float type through its bytes.
#[cfg(feature = "checkpoint")]
use bytemuck::Pod as Castable;

use crate::types::dtype::Dtype;
use crate::types::view::Bytes;
use crate::{Bf16, E8M0, F4x2, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};

/// The types that [`bit_cast`](crate::bit_cast) takes: every [`Element`], and arrays of `Plain`
/// types. Sealed.
///
/// ```
/// fn first_byte<T: lanecast::Plain>(value: T) -> u8 {
///     lanecast::bit_cast::<T, [u8; 4]>(value)[0]
/// }
/// assert_eq!(first_byte([u16::MAX, 0]), 0xFF);
/// ```
pub trait Plain: Copy + Send + Sync + 'static + Bytes {}

/// The types whose slices can be byte-swapped: every [`Float`] and every [`Integer`]. Sealed.
///
/// ```
/// fn swapped<T: lanecast::Element>(mut values: [T; 2]) -> [T; 2] {
///     lanecast::swap_bytes_in_place(&mut values);
///     values
/// }
/// assert_eq!(swapped([0x1234u16, 0x5678]), [0x3412, 0x7856]);
/// ```
pub trait Element: Plain + Described {}

/// The types that convert to each other: `f64`, `f32`, [`F16`], [`Bf16`], [`F8E4M3`], [`F8E5M2`],
/// [`F8E4M3Fnuz`] and [`F8E5M2Fnuz`], and with the `half` feature `half::f16` and `half::bf16`. Sealed.
///
/// ```
/// fn to_f64<T: lanecast::Float>(value: T) -> f64 {
///     lanecast::Converter::new().convert_one(value)
/// }
/// assert_eq!(to_f64(lanecast::F16::MAX), 65504.0);
/// ```
pub trait Float: Element + Castable {}

/// The primitive integer types. Sealed.
///
/// ```
/// fn nearest<I: lanecast::Integer>(n: I) -> I {
///     lanecast::Bf16::from_int(n).to_int()
/// }
/// assert_eq!(nearest(1001u32), 1000);
/// ```
pub trait Integer: Element {}

/// The pairs that [`decode`](crate::decode) and [`encode`](crate::encode) take: any [`Float`] to
/// any `Float`, and each [`Integer`] to itself. Sealed.
///
/// ```
/// use lanecast::{CastTo, Endian, Error};
///
/// fn from_network<S: CastTo<D>, D>(bytes: &[u8], dst: &mut [D]) -> Result<(), Error> {
///     lanecast::decode::<S, D>(bytes, Endian::Big, dst)
/// }
/// let mut one = [0f64];
/// from_network::<f32, f64>(&[0x3F, 0x80, 0, 0], &mut one)?;
/// assert_eq!(one, [1.0]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read or written as `{D}`",
    label = "the trait `CastTo<{D}>` is not implemented for `{Self}`",
    note = "any float goes to any float, and an integer only to itself; `decode_samples` turns integers into floats",
    note = "generic code needs the bound `{Self}: lanecast::CastTo<{D}>`"
)]
pub trait CastTo<D>: Element + Cast<D> {}

#[derive(Clone, Copy)]
pub(crate) enum ElementKind {
    Float(Dtype),
    Signed,
    Unsigned,
}

pub(crate) trait Described {
    const ELEMENT_KIND: ElementKind;
}

/// Shows that `D` is an [`Element`], so that callers need no second bound.
pub(crate) trait Cast<D> {
    type CastTarget: Element;

    fn as_cast_target(dst: &mut [D]) -> &mut [Self::CastTarget];

    #[cfg(feature = "alloc")]
    fn from_cast_targets(values: Vec<Self::CastTarget>) -> Vec<D>;
}

impl Dtype {
    /// The run-time name of the float type `T`.
    ///
    /// ```
    /// assert_eq!(lanecast::Dtype::of::<lanecast::Bf16>(), lanecast::Dtype::Bf16);
    /// ```
    #[inline]
    pub const fn of<T: Float>() -> Self {
        const {
            match T::ELEMENT_KIND {
                ElementKind::Float(dtype) => dtype,
                ElementKind::Signed | ElementKind::Unsigned => unreachable!(),
            }
        }
    }
}

/// `S` and `D` must be a pair that [`CastTo`] allows.
#[cfg(feature = "std")]
pub(crate) const fn is_same_type<S: Element, D: Element>() -> bool {
    match (S::ELEMENT_KIND, D::ELEMENT_KIND) {
        (ElementKind::Float(from), ElementKind::Float(to)) => from.is(to),
        _ => true,
    }
}

macro_rules! elements {
    ($family:ident, $kind:expr, $($type:ty),*) => {$(
        // SAFETY: a primitive number, or a transparent wrapper of one.
        unsafe impl Bytes for $type {}
        impl Described for $type {
            const ELEMENT_KIND: ElementKind = $kind;
        }
        impl Plain for $type {}
        impl Element for $type {}
        impl $family for $type {}
    )*};
}
elements!(Float, ElementKind::Float(Dtype::F64), f64);
elements!(Float, ElementKind::Float(Dtype::F32), f32);
elements!(Float, ElementKind::Float(Dtype::F16), F16);
elements!(Float, ElementKind::Float(Dtype::Bf16), Bf16);
elements!(Float, ElementKind::Float(Dtype::F8E4M3), F8E4M3);
elements!(Float, ElementKind::Float(Dtype::F8E5M2), F8E5M2);
elements!(Float, ElementKind::Float(Dtype::F8E4M3Fnuz), F8E4M3Fnuz);
elements!(Float, ElementKind::Float(Dtype::F8E5M2Fnuz), F8E5M2Fnuz);
#[cfg(feature = "half")]
elements!(Float, ElementKind::Float(Dtype::F16), half::f16);
#[cfg(feature = "half")]
elements!(Float, ElementKind::Float(Dtype::Bf16), half::bf16);
elements!(Integer, ElementKind::Signed, i8, i16, i32, i64, i128, isize);
elements!(Integer, ElementKind::Unsigned, u8, u16, u32, u64, u128, usize);

// SAFETY: a transparent wrapper of a `u8`.
unsafe impl Bytes for F4x2 {}
// SAFETY: as above.
unsafe impl Bytes for E8M0 {}

// SAFETY: arrays have no padding and no invariant beyond their elements'.
unsafe impl<T: Bytes, const N: usize> Bytes for [T; N] {}
impl<T: Plain, const N: usize> Plain for [T; N] {}

macro_rules! casts {
    ($([$($generics:tt)*] $source:ty => $target:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Cast<$target> for $source {
            type CastTarget = $target;

            #[inline(always)]
            fn as_cast_target(dst: &mut [$target]) -> &mut [$target] {
                dst
            }

            #[cfg(feature = "alloc")]
            #[inline(always)]
            fn from_cast_targets(values: Vec<$target>) -> Vec<$target> {
                values
            }
        }
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> CastTo<$target> for $source {}
    )*};
    ($($integer:ty),*) => { casts!($([] $integer => $integer),*); };
}
casts!([S: Float, D: Float] S => D);
casts!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);

#[cfg(feature = "bytemuck")]
macro_rules! pod {
    ($($type:ty),*) => {$(
        // SAFETY: a transparent wrapper of an integer, and every bit pattern is a value.
        unsafe impl bytemuck::Zeroable for $type {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for $type {}
    )*};
}
#[cfg(feature = "bytemuck")]
pod!(F16, Bf16, F8E4M3, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz, F4x2, E8M0);
