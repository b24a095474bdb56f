//! A matrix that is cut into blocks, each with a scale of its own.
#![expect(private_bounds, reason = "private supertraits seal these traits and hide their members")]

use super::block_encoding::{BlockEncoding, Code, ScaleType};
use super::dtype::{Dtype, Endian, Format};
use super::error::{Error, ErrorKind};
use super::options::ScaleRule;
use super::piece::Piece;
use super::view::Bytes;
use crate::{Bf16, E8M0, F4x2, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};

/// The shape of a matrix in row-major order, and of the blocks that share a scale in it.
///
/// Blocks at the right and at the bottom may be smaller. Their scales lie in row-major order too.
///
/// | Format | Codes | Block | Scale |
/// | --- | --- | --- | --- |
/// | FP8 by tensor, by row, or by 128 × 128 | [`F8E4M3`] | that | `f32` |
/// | MXFP8, MXFP4 | [`F8E4M3`] or [`F8E5M2`], [`F4x2`] | 1 × 32 | [`E8M0`] |
/// | INT8 by row | `i8` | a row | `f32`, [`F16`] or [`Bf16`] |
///
/// A [`BlockEncoding`] also describes 4-bit integers, zero points, tables such as NF4, and the global
/// scale of NVFP4.
///
/// ```
/// use lanecast::{Blocks, Converter, F8E4M3};
///
/// let weights = vec![0.25f32; 200 * 300];
/// let blocks = Blocks::new([200, 300], [128, 128])?;
/// assert_eq!(blocks.scale_shape(), [2, 3]);
///
/// let (mut codes, mut scales) = (vec![F8E4M3::ZERO; 200 * 300], [0f32; 6]);
/// Converter::new().quantize(&weights, blocks, &mut codes, &mut scales)?;
/// assert_eq!((codes[0], scales[0]), (F8E4M3::MAX, 0.25 / 448.0));
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blocks {
    pub(crate) shape: [usize; 2],
    pub(crate) block: [usize; 2],
    pub(crate) rule: ScaleRule,
}

impl Blocks {
    /// A matrix of `[rows, columns]` values in blocks of `[block_rows, block_columns]`. The matrix
    /// may be empty, and a block may be larger than it.
    ///
    /// # Errors
    /// If a block has no rows or no columns, or the number of values overflows.
    #[inline]
    pub const fn new(shape: [usize; 2], block: [usize; 2]) -> Result<Self, Error> {
        if block[0] == 0 || block[1] == 0 {
            Err(Error::new(ErrorKind::EmptyBlock { block }))
        } else if shape[0].checked_mul(shape[1]).is_none() {
            Err(Error::new(ErrorKind::ShapeOverflow { shape }))
        } else {
            Ok(Self { shape, block, rule: ScaleRule::Ocp })
        }
    }

    /// Sets how scales are chosen.
    #[must_use]
    pub const fn with_scale_rule(self, rule: ScaleRule) -> Self {
        Self { rule, ..self }
    }

    /// The rows and the columns of the matrix of scales.
    pub const fn scale_shape(self) -> [usize; 2] {
        [self.shape[0].div_ceil(self.block[0]), self.shape[1].div_ceil(self.block[1])]
    }

    #[inline(always)]
    pub(crate) fn piece<Q: BlockCode, C: BlockScale>(self) -> Result<Piece, Error> {
        let [block, shape] =
            [self.block, self.shape].map(|extents| extents.map(|extent| extent as u64));
        Piece::new(
            BlockEncoding::new(Q::BLOCK_CODE, C::SCALE_TYPE, block).with_scale_rule(self.rule),
            &shape,
        )
    }
}

/// The types that hold the values of [`Blocks`]: the four 8-bit floats, [`F4x2`], `i8`, and `u8`
/// with 128 for zero. Sealed.
///
/// ```
/// fn room<Q: lanecast::BlockCode + Default>(bytes: usize) -> Vec<Q> {
///     vec![Q::default(); bytes]
/// }
/// assert_eq!(room::<lanecast::F4x2>(16).len(), 16);
/// ```
pub trait BlockCode: Copy + Send + Sync + 'static + HoldsCodes {}

/// The types that hold the scales of [`Blocks`]: `f32`, [`F16`], [`Bf16`], [`F8E4M3`] and [`E8M0`].
/// Sealed.
///
/// ```
/// fn room<C: lanecast::BlockScale + Default>(blocks: lanecast::Blocks) -> Vec<C> {
///     vec![C::default(); blocks.scale_shape().iter().product()]
/// }
/// assert_eq!(room::<f32>(lanecast::Blocks::new([3, 40], [1, 32])?).len(), 6);
/// # Ok::<(), lanecast::Error>(())
/// ```
pub trait BlockScale: Copy + Send + Sync + 'static + HoldsScale {}

pub(crate) trait HoldsCodes: Bytes {
    const BLOCK_CODE: Code;
}

pub(crate) trait HoldsScale: Bytes {
    const SCALE_TYPE: ScaleType;
}

macro_rules! codes {
    ($($type:ident: $code:ident),*) => {$(
        impl HoldsCodes for $type {
            const BLOCK_CODE: Code = Code::$code;
        }
        impl BlockCode for $type {}
    )*};
}
codes!(F8E4M3: F8E4M3, F8E5M2: F8E5M2, F8E4M3Fnuz: F8E4M3Fnuz, F8E5M2Fnuz: F8E5M2Fnuz, F4x2: F4x2, i8: I8, u8: U8);

macro_rules! float_scales {
    ($($type:ident)*) => {$(
        impl HoldsScale for $type {
            const SCALE_TYPE: ScaleType = ScaleType::Float(Format::new(Dtype::of::<Self>(), Endian::NATIVE));
        }
        impl BlockScale for $type {}
    )*};
}
// With f64 among them, `&[0.5]` would no longer be taken for f32.
float_scales!(f32 F16 Bf16 F8E4M3);

impl HoldsScale for E8M0 {
    const SCALE_TYPE: ScaleType = ScaleType::E8M0;
}
impl BlockScale for E8M0 {}
