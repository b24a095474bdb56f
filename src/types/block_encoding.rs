//! How a quantised tensor is stored, as run-time data.

use super::dtype::{Dtype, Format};
use super::layout::Small;
use super::options::ScaleRule;

/// What stands for each value of a quantised tensor. With two codes in a byte, the first is in the
/// low four bits unless a table says otherwise.
///
/// ```
/// use lanecast::{Code, Dtype};
///
/// assert_eq!(Code::from_dtype(Dtype::F8E4M3), Some(Code::F8E4M3));
/// assert_eq!(Code::U4x2.values_in_a_byte(), 2);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Code {
    /// An [`F8E4M3`](crate::F8E4M3).
    F8E4M3,
    /// An [`F8E5M2`](crate::F8E5M2).
    F8E5M2,
    /// An [`F8E4M3Fnuz`](crate::F8E4M3Fnuz).
    F8E4M3Fnuz,
    /// An [`F8E5M2Fnuz`](crate::F8E5M2Fnuz).
    F8E5M2Fnuz,
    /// Half of an [`F4x2`](crate::F4x2).
    F4x2,
    /// An `i8`, less a zero point that defaults to 0.
    I8,
    /// A `u8`, less a zero point that defaults to 128.
    U8,
    /// Four bits as an unsigned integer, less a zero point that defaults to 8.
    U4x2,
    /// Four bits as an index into a table, such as that of NF4. It can only be dequantised.
    Table {
        /// What each index stands for.
        values: [f32; 16],
        /// The first code of a byte is in its high four bits, as in bitsandbytes.
        high_first: bool,
    },
}

/// A [`Code`], by what the arithmetic does with it.
#[derive(Clone, Copy)]
pub(crate) enum Meaning<'a> {
    Numbers(Numbers),
    Table(&'a [f32; 16]),
}

/// The codes that values can be rounded to.
#[derive(Clone, Copy)]
pub(crate) enum Numbers {
    Float(Small),
    Integer(Integers),
}

/// The integers from `-max - 1` to `max`.
#[derive(Clone, Copy)]
pub(crate) struct Integers {
    pub(crate) max: i8,
    /// The code of 0 by default. Where it is 0, codes and zero points are signed.
    pub(crate) middle: u8,
}

impl Integers {
    /// With an unsigned byte in its low bits, this f32 is 2^23 plus that byte.
    pub(crate) const LIFT: u32 = ((1 << 23) as f32).to_bits();

    /// A code or a zero point as an f32 that differs from it by a constant.
    #[inline(always)]
    pub(crate) const fn lifted(self, byte: u8) -> u32 {
        Self::LIFT | (if self.middle == 0 { byte ^ 0x80 } else { byte }) as u32
    }

    /// The f32 to add to a lifted code.
    #[inline(always)]
    pub(crate) const fn offset(self, zero: u8) -> u32 {
        1 << 31 | self.lifted(zero)
    }
}

impl Numbers {
    #[inline(always)]
    pub(crate) const fn values_in_a_byte(self) -> usize {
        match self {
            Self::Float(small) => small.values_in_a_byte(),
            Self::Integer(Integers { max, .. }) => 1 + (max < 8) as usize,
        }
    }
}

impl Code {
    /// The code that is an 8-bit float of this type.
    pub const fn from_dtype(dtype: Dtype) -> Option<Self> {
        match dtype {
            Dtype::F8E4M3 => Some(Self::F8E4M3),
            Dtype::F8E5M2 => Some(Self::F8E5M2),
            Dtype::F8E4M3Fnuz => Some(Self::F8E4M3Fnuz),
            Dtype::F8E5M2Fnuz => Some(Self::F8E5M2Fnuz),
            Dtype::F64 | Dtype::F32 | Dtype::F16 | Dtype::Bf16 => None,
        }
    }

    /// Its name in lower case, such as `f8e4m3`, `u4x2` or `table`.
    pub const fn name(&self) -> &'static str {
        match self {
            Self::F8E4M3 => Dtype::F8E4M3.name(),
            Self::F8E5M2 => Dtype::F8E5M2.name(),
            Self::F8E4M3Fnuz => Dtype::F8E4M3Fnuz.name(),
            Self::F8E5M2Fnuz => Dtype::F8E5M2Fnuz.name(),
            Self::F4x2 => "f4x2",
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::U4x2 => "u4x2",
            Self::Table { .. } => "table",
        }
    }

    /// 1 or 2.
    #[inline]
    pub const fn values_in_a_byte(&self) -> usize {
        match self.meaning() {
            Meaning::Numbers(numbers) => numbers.values_in_a_byte(),
            Meaning::Table(_) => 2,
        }
    }

    #[inline]
    pub(crate) const fn meaning(&self) -> Meaning<'_> {
        Meaning::Numbers(match self {
            Self::F8E4M3 => Numbers::Float(Small::E4M3),
            Self::F8E5M2 => Numbers::Float(Small::E5M2),
            Self::F8E4M3Fnuz => Numbers::Float(Small::E4M3Fnuz),
            Self::F8E5M2Fnuz => Numbers::Float(Small::E5M2Fnuz),
            Self::F4x2 => Numbers::Float(Small::E2M1),
            Self::I8 => Numbers::Integer(Integers { max: 127, middle: 0 }),
            Self::U8 => Numbers::Integer(Integers { max: 127, middle: 128 }),
            Self::U4x2 => Numbers::Integer(Integers { max: 7, middle: 8 }),
            Self::Table { values, .. } => return Meaning::Table(values),
        })
    }

    #[inline]
    pub(crate) const fn integers(&self) -> Option<Integers> {
        match self.meaning() {
            Meaning::Numbers(Numbers::Integer(integers)) => Some(integers),
            Meaning::Numbers(Numbers::Float(_)) | Meaning::Table(_) => None,
        }
    }

    /// How far to the right a byte moves to give its first and its second 4-bit code.
    #[inline]
    pub(crate) const fn nibble_shifts(&self) -> [u32; 2] {
        if matches!(self, Self::Table { high_first: true, .. }) { [4, 0] } else { [0, 4] }
    }
}

/// How each block's scale is stored.
///
/// ```
/// use lanecast::{Dtype, Endian, Format, ScaleType};
///
/// assert_eq!(ScaleType::Float(Format::new(Dtype::Bf16, Endian::Little)).size(), 2);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScaleType {
    /// A float of any type, which is converted to `f32` before it is used.
    Float(Format),
    /// An [`E8M0`](crate::E8M0).
    E8M0,
}

impl ScaleType {
    /// The size of one scale in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::Float(format) => format.dtype().size(),
            Self::E8M0 => 1,
        }
    }
}

/// A second scale for a whole tensor. It is applied to each block's scale in `f32`, before that is
/// used. [`BlockEncoding`] has an example.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum GlobalScale {
    /// It multiplies each scale, as in ModelOpt's NVFP4.
    Multiply(f32),
    /// It divides each scale, as in compressed-tensors' NVFP4.
    Divide(f32),
}

impl GlobalScale {
    pub(crate) const fn value(self) -> f32 {
        let (Self::Multiply(value) | Self::Divide(value)) = self;
        value
    }

    /// With the CPU's arithmetic, which may flush subnormals.
    #[inline(always)]
    pub(crate) fn apply(self, scale: u32) -> u32 {
        match self {
            Self::Multiply(factor) => (f32::from_bits(scale) * factor).to_bits(),
            Self::Divide(divisor) => (f32::from_bits(scale) / divisor).to_bits(),
        }
    }

    #[inline(always)]
    pub(crate) fn apply_to_all(self, scales: &mut [u32]) {
        for scale in scales {
            *scale = self.apply(*scale);
        }
    }

    pub(crate) const fn inverse(self) -> Self {
        match self {
            Self::Multiply(value) => Self::Divide(value),
            Self::Divide(value) => Self::Multiply(value),
        }
    }
}

/// A format of scaled blocks that is known only at run time. With a shape it makes a
/// [`Piece`](crate::Piece), which the calls on bytes take.
///
/// ```
/// use lanecast::{BlockEncoding, Code, Dtype, Endian, Format, GlobalScale, Piece, ScaleType};
///
/// let e4m3 = ScaleType::Float(Format::new(Dtype::F8E4M3, Endian::Little));
/// let nvfp4 = BlockEncoding::new(Code::F4x2, e4m3, [1, 16]).with_global_scale(GlobalScale::Multiply(0.01));
/// let experts = Piece::new(nvfp4, &[8, 100, 64])?;
/// assert_eq!((experts.codes(), experts.scales()), (0..25_600, 0..3200));
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BlockEncoding {
    pub(crate) code: Code,
    pub(crate) scale: ScaleType,
    pub(crate) block: [u64; 2],
    pub(crate) rule: ScaleRule,
    pub(crate) global: Option<GlobalScale>,
}

impl BlockEncoding {
    /// Each `block` of `[rows, columns]` codes shares a scale. `u64::MAX` stands for a whole axis.
    pub const fn new(code: Code, scale: ScaleType, block: [u64; 2]) -> Self {
        Self { code, scale, block, rule: ScaleRule::Ocp, global: None }
    }

    /// Sets how scales are chosen.
    #[must_use]
    pub const fn with_scale_rule(self, rule: ScaleRule) -> Self {
        Self { rule, ..self }
    }

    /// Adds a scale for the whole tensor. To quantise, it must be positive and finite.
    #[must_use]
    pub const fn with_global_scale(self, global: GlobalScale) -> Self {
        Self { global: Some(global), ..self }
    }
}

/// The stored bytes of a [`Piece`](crate::Piece).
/// [`dequantize_bytes`](crate::Converter::dequantize_bytes) has an example.
#[derive(Clone, Copy, Debug)]
pub struct Quantized<'a> {
    pub(crate) codes: &'a [u8],
    pub(crate) scales: &'a [u8],
    pub(crate) zeros: Option<&'a [u8]>,
}

impl<'a> Quantized<'a> {
    /// The piece's own [codes](crate::Piece::codes) and [scales](crate::Piece::scales).
    pub const fn new(codes: &'a [u8], scales: &'a [u8]) -> Self {
        Self { codes, scales, zeros: None }
    }

    /// For integer codes: a zero point for each scale, as a byte of the codes' signedness.
    #[must_use]
    pub const fn with_zeros(self, zeros: &'a [u8]) -> Self {
        Self { zeros: Some(zeros), ..self }
    }
}
