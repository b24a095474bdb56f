//! Float types and byte orders as run-time values.

use super::layout::Layout;

/// A byte order.
///
/// ```
/// use lanecast::Endian;
///
/// let mut samples = [0u16; 1];
/// lanecast::decode::<u16, u16>(&[0x12, 0x34], Endian::Big, &mut samples)?;
/// assert_eq!(samples, [0x1234]);
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endian {
    /// The least significant byte comes first.
    Little,
    /// The most significant byte comes first.
    Big,
}

impl Endian {
    /// The byte order of the target that the program was compiled for.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// A float type that is known only at run time.
///
/// ```
/// assert_eq!(lanecast::Dtype::Bf16.size(), 2);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dtype {
    /// IEEE 754 binary64: [`f64`].
    F64,
    /// IEEE 754 binary32: [`f32`].
    F32,
    /// IEEE 754 binary16: [`F16`](crate::F16).
    F16,
    /// bfloat16: [`Bf16`](crate::Bf16).
    Bf16,
}

impl Dtype {
    /// The size of one value in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        self.layout().bits() as usize / 8
    }

    #[inline]
    pub(crate) const fn layout(self) -> Layout {
        let (exponent_bits, fraction_bits) = match self {
            Self::F64 => (11, 52),
            Self::F32 => (8, 23),
            Self::F16 => (5, 10),
            Self::Bf16 => (8, 7),
        };
        Layout { exponent_bits, fraction_bits }
    }

    /// `==`, for constant expressions.
    #[inline]
    pub(crate) const fn is(self, other: Self) -> bool {
        self as u8 == other as u8
    }

    /// Whether `target` lacks some value of this type.
    #[inline]
    pub(crate) const fn can_round_to(self, target: Self) -> bool {
        let (source, target) = (self.layout(), target.layout());
        source.exponent_bits > target.exponent_bits || source.fraction_bits > target.fraction_bits
    }
}

/// How floats are stored in bytes: what [`Converter::transcode`](crate::Converter::transcode)
/// reads or writes.
///
/// ```
/// use lanecast::{Dtype, Endian, Format};
///
/// let fits = Format::new(Dtype::F32, Endian::Big);
/// assert_eq!((fits.dtype(), fits.endian()), (Dtype::F32, Endian::Big));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    dtype: Dtype,
    endian: Endian,
}

impl Format {
    /// Values of `dtype`, each stored in `endian` order.
    pub const fn new(dtype: Dtype, endian: Endian) -> Self {
        Self { dtype, endian }
    }

    /// The type of the values.
    pub const fn dtype(self) -> Dtype {
        self.dtype
    }

    /// The byte order of each value.
    pub const fn endian(self) -> Endian {
        self.endian
    }
}
