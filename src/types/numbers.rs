//! The number types. `number/` gives them their methods and traits.

#[cfg(feature = "zerocopy")]
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// IEEE 754 half precision: a sign, 5 bits of exponent and 10 of fraction.
///
/// It has about three decimal digits and reaches 65504. Its methods and constants are named after
/// those of `f32`. Each binary operator is correctly rounded, and a NaN that comes out of one is
/// [`NAN`](Self::NAN); negation only flips the sign bit. `Sum` and `Product` accumulate in `f64`
/// and round once. Without a precision, it prints as the shortest decimal that reads back the same.
///
/// ```
/// use lanecast::F16;
///
/// let tenth = F16::from_f32(0.1);
/// assert_eq!(tenth.to_string(), "0.1");
/// assert_eq!(format!("{tenth:.6}"), "0.099976");
/// assert_eq!("0.2".parse(), Ok(tenth + tenth));
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout))]
#[doc(alias("f16", "half", "float16"))]
#[repr(transparent)]
pub struct F16(pub(crate) u16);

/// bfloat16: a sign, 8 bits of exponent and 7 of fraction, the top half of an `f32`.
///
/// It has about two decimal digits and the range of `f32`. Its arithmetic and its text follow the
/// same rules as those of [`F16`].
///
/// ```
/// use lanecast::Bf16;
///
/// let pi = Bf16::from_f32(core::f32::consts::PI);
/// assert_eq!((pi.to_bits(), pi.to_f32()), (0x4049, 3.140625));
/// assert_eq!((pi * pi).to_string(), "9.9");
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout))]
#[doc(alias("bf16", "bfloat16"))]
#[repr(transparent)]
pub struct Bf16(pub(crate) u16);

/// The FP8 type of most checkpoints: a sign, 4 bits of exponent and 3 of fraction. Elsewhere it is
/// `float8_e4m3fn`.
///
/// It reaches 448 and has no infinity, so greater values [saturate](crate::Overflow::Auto). The 8-bit
/// types have no arithmetic. Their text follows the rules of [`F16`].
///
/// ```
/// use lanecast::{Converter, F8E4M3, Overflow};
///
/// assert_eq!(F8E4M3::from_f32(0.3).to_f32(), 0.3125);
/// assert_eq!(F8E4M3::from_f32(500.0), F8E4M3::MAX);
/// assert!(Converter::new().with_overflow(Overflow::Ieee).convert_one::<f32, F8E4M3>(500.0).is_nan());
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned))]
#[repr(transparent)]
pub struct F8E4M3(pub(crate) u8);

/// The top half of an [`F16`]: a sign, 5 bits of exponent and 2 of fraction. Elsewhere it is
/// `float8_e5m2`. It reaches 57344, and has infinities.
///
/// ```
/// use lanecast::F8E5M2;
///
/// assert_eq!(F8E5M2::from_f32(1e5), F8E5M2::INFINITY);
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned))]
#[repr(transparent)]
pub struct F8E5M2(pub(crate) u8);

/// AMD's form of [`F8E4M3`], `float8_e4m3fnuz`. It reaches 240.
///
/// It has no infinity and no −0: those bits, 80 in hex, are its only NaN. So no sign operation
/// changes a zero or the NaN.
///
/// ```
/// use lanecast::F8E4M3Fnuz;
///
/// assert_eq!((-F8E4M3Fnuz::ZERO).to_bits(), 0);
/// assert!(F8E4M3Fnuz::from_bits(0x80).abs().is_nan());
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned))]
#[repr(transparent)]
pub struct F8E4M3Fnuz(pub(crate) u8);

/// AMD's form of [`F8E5M2`], `float8_e5m2fnuz`. It reaches 57344. Its zero and its NaN are those of
/// [`F8E4M3Fnuz`], and it has no infinity.
///
/// ```
/// assert_eq!(lanecast::F8E5M2Fnuz::from_f32(f32::INFINITY).to_f32(), 57344.0);
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned))]
#[repr(transparent)]
pub struct F8E5M2Fnuz(pub(crate) u8);

/// Two FP4 (E2M1) values in a byte, the first in the low four bits: a code type for
/// [`Blocks`](crate::Blocks).
///
/// The codes 0 to 7 stand for 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and bit 3 is the sign. There is no
/// infinity and no NaN. Two of these are equal if their bits are.
///
/// ```
/// use lanecast::{Blocks, Converter, F4x2};
///
/// let mut values = [0f32; 2];
/// let blocks = Blocks::new([1, 2], [1, 2])?;
/// Converter::new().dequantize(&[F4x2::from_bits(0xF1)], &[1f32], blocks, &mut values)?;
/// assert_eq!(values, [0.5, -6.0]);
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned))]
#[repr(transparent)]
pub struct F4x2(pub(crate) u8);

/// A power of two from 2^-127 to 2^127: the scale of MXFP8 and MXFP4 [`Blocks`](crate::Blocks).
///
/// Its bits are the exponent plus 127, and 255 is a NaN. There is no zero and no sign. Two of these
/// are equal if their bits are.
///
/// ```
/// assert_eq!(lanecast::E8M0::from_bits(130).to_f32(), 8.0);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned))]
#[repr(transparent)]
pub struct E8M0(pub(crate) u8);
