//! Float types and byte orders as run-time values.

use super::layout::{BitLayout, Family, Small, Wide};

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
#[doc(alias("ByteOrder", "BigEndian", "LittleEndian", "NativeEndian", "NetworkEndian"))]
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

/// A float type that is known only at run time. It prints as its name in lower case, and parses
/// in any case from that name, from PyTorch's, and from short ones such as `fp16`, `half` and `e4m3`.
///
/// ```
/// use lanecast::Dtype;
///
/// assert_eq!("f8e4m3".parse(), Ok(Dtype::F8E4M3));
/// assert_eq!((Dtype::Bf16.to_string().as_str(), Dtype::Bf16.size()), ("bf16", 2));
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
    /// [`F8E4M3`](crate::F8E4M3).
    F8E4M3,
    /// [`F8E5M2`](crate::F8E5M2).
    F8E5M2,
    /// [`F8E4M3Fnuz`](crate::F8E4M3Fnuz).
    F8E4M3Fnuz,
    /// [`F8E5M2Fnuz`](crate::F8E5M2Fnuz).
    F8E5M2Fnuz,
}

impl Dtype {
    /// The types in the order of their declaration.
    pub(crate) const ALL: [Self; 8] = [
        Self::F64,
        Self::F32,
        Self::F16,
        Self::Bf16,
        Self::F8E4M3,
        Self::F8E5M2,
        Self::F8E4M3Fnuz,
        Self::F8E5M2Fnuz,
    ];

    pub(crate) const fn name(self) -> &'static str {
        self.names()[0]
    }

    /// The size of one value in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        self.layout().bits() as usize / 8
    }

    #[inline(always)]
    pub(crate) const fn family(self) -> Family {
        match self {
            Self::F64 => Family::Wide(Wide::F64),
            Self::F32 => Family::Wide(Wide::F32),
            Self::F16 => Family::Wide(Wide::F16),
            Self::Bf16 => Family::Wide(Wide::Bf16),
            Self::F8E4M3 => Family::Small(Small::E4M3),
            Self::F8E5M2 => Family::Small(Small::E5M2),
            Self::F8E4M3Fnuz => Family::Small(Small::E4M3Fnuz),
            Self::F8E5M2Fnuz => Family::Small(Small::E5M2Fnuz),
        }
    }

    #[inline(always)]
    pub(crate) const fn small(self) -> Option<Small> {
        if let Family::Small(small) = self.family() { Some(small) } else { None }
    }

    #[inline(always)]
    pub(crate) const fn layout(self) -> BitLayout {
        match self.family() {
            Family::Wide(wide) => wide.layout(),
            Family::Small(small) => small.layout(),
        }
    }

    /// `==`, for constant expressions.
    #[inline]
    pub(crate) const fn is(self, other: Self) -> bool {
        self as u8 == other as u8
    }

    /// Whether `target` lacks some value of this type.
    #[inline]
    pub(crate) const fn can_round_to(self, target: Self) -> bool {
        if target.small().is_some() {
            return !self.is(target);
        }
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
