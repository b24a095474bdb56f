//! The two types that only scaled blocks are made of.

#[cfg(feature = "zerocopy")]
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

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
pub struct F4x2(pub(super) u8);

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
pub struct E8M0(pub(super) u8);

impl E8M0 {
    /// The same value as an `f32`. The least is a subnormal one.
    #[doc = example!(E8M0: "assert_eq!(T::from_bits(0).to_f32(), f32::MIN_POSITIVE / 2.0);")]
    #[inline]
    #[must_use]
    pub const fn to_f32(self) -> f32 {
        // The first bit of the fraction makes 2^-127 of a zero, and a NaN of an infinity.
        let is_end = (self.0 == 0) | (self.0 == u8::MAX);
        f32::from_bits((self.0 as u32) << 23 | (is_end as u32) << 22)
    }
}
