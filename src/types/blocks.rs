//! A matrix that is cut into blocks, each with a scale of its own.
#![expect(private_bounds, reason = "private supertraits seal these traits and hide their members")]

use super::error::{Error, ErrorKind};
use super::layout::Small;
use super::view::{self, Bytes};
use crate::{E8M0, F4x2, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz};

/// The shape of a matrix in row-major order, and of the blocks that share a scale in it.
///
/// Blocks at the right and at the bottom may be smaller. Their scales lie in row-major order too.
///
/// | Format | Codes | Block | Scale |
/// | --- | --- | --- | --- |
/// | FP8 by tensor, by row, or by 128 × 128 | [`F8E4M3`] | that | `f32` |
/// | MXFP8, MXFP4 | [`F8E4M3`] or [`F8E5M2`], [`F4x2`] | 1 × 32 | [`E8M0`] |
/// | NVFP4, to read | [`F4x2`] | 1 × 16 | `f32`: the block's scale times the tensor's |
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

/// How [`quantize`](crate::Converter::quantize) chooses an [`E8M0`] scale from `a`, the largest
/// magnitude in a block.
///
/// ```
/// use lanecast::{Blocks, Converter, E8M0, F4x2, ScaleRule};
///
/// let (mut codes, mut scales) = ([F4x2::default()], [E8M0::default()]);
/// let blocks = Blocks::new([1, 2], [1, 32])?.with_scale_rule(ScaleRule::RoundUp);
/// Converter::new().quantize(&[7f32, 1.0], blocks, &mut codes, &mut scales)?;
/// assert_eq!(scales[0].to_f32(), 2.0);
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScaleRule {
    /// The rule of the OCP Microscaling specification: `a ÷ scale` has the exponent of the code
    /// type's `MAX`. The largest values may clip.
    #[default]
    Ocp,
    /// The least scale with `a ÷ scale ≤ MAX`. Nothing clips, but a value next to the limit of
    /// `f32` can read back as infinity.
    RoundUp,
}

impl Blocks {
    /// A matrix of `[rows, columns]` values in blocks of `[block_rows, block_columns]`. The matrix
    /// may be empty, and a block may be larger than it.
    ///
    /// # Errors
    /// If a block has no rows or no columns, or the number of values overflows.
    pub const fn new(shape: [usize; 2], block: [usize; 2]) -> Result<Self, Error> {
        if block[0] == 0 || block[1] == 0 {
            Err(Error::new(ErrorKind::EmptyBlock { block }))
        } else if shape[0].checked_mul(shape[1]).is_none() {
            Err(Error::new(ErrorKind::ShapeOverflow { shape }))
        } else {
            Ok(Self { shape, block, rule: ScaleRule::Ocp })
        }
    }

    /// Sets how [`E8M0`] scales are chosen. It means nothing to `f32` scales.
    #[must_use]
    pub const fn with_scale_rule(self, rule: ScaleRule) -> Self {
        Self { rule, ..self }
    }

    /// The rows and the columns of the matrix of scales.
    pub const fn scale_shape(self) -> [usize; 2] {
        [self.shape[0].div_ceil(self.block[0]), self.shape[1].div_ceil(self.block[1])]
    }

    /// Takes the lengths of the three slices.
    pub(crate) fn check(
        self,
        code: Small,
        [values, codes, scales]: [usize; 3],
    ) -> Result<(), Error> {
        let ([rows, columns], [_, block_columns]) = (self.shape, self.block);
        let (count, in_a_byte) = (rows * columns, code.values_in_a_byte());
        let blocks = self.scale_shape().iter().product();
        Err(Error::new(if columns % in_a_byte != 0 || block_columns % in_a_byte != 0 {
            ErrorKind::OddWidth { columns, block_columns }
        } else if values != count {
            ErrorKind::ValueCountMismatch { expected: count, actual: values }
        } else if codes != count / in_a_byte {
            ErrorKind::CodeCountMismatch { expected: count / in_a_byte, actual: codes }
        } else if scales != blocks {
            ErrorKind::ScaleCountMismatch { expected: blocks, actual: scales }
        } else {
            return Ok(());
        }))
    }
}

/// The types that hold the values of [`Blocks`]: the four 8-bit floats and [`F4x2`]. Sealed.
///
/// ```
/// fn room<Q: lanecast::BlockCode + Default>(bytes: usize) -> Vec<Q> {
///     vec![Q::default(); bytes]
/// }
/// assert_eq!(room::<lanecast::F4x2>(16).len(), 16);
/// ```
pub trait BlockCode: Copy + Send + Sync + 'static + Code {}

/// The types that hold the scales of [`Blocks`]: `f32` and [`E8M0`]. Sealed.
///
/// ```
/// fn room<C: lanecast::BlockScale + Default>(blocks: lanecast::Blocks) -> Vec<C> {
///     vec![C::default(); blocks.scale_shape().iter().product()]
/// }
/// assert_eq!(room::<f32>(lanecast::Blocks::new([3, 40], [1, 32])?).len(), 6);
/// # Ok::<(), lanecast::Error>(())
/// ```
pub trait BlockScale: Copy + Send + Sync + 'static + Scale {}

pub(crate) trait Code: Bytes {
    const SMALL_TYPE: Small;
}

macro_rules! codes {
    ($($type:ident: $small:ident),*) => {$(
        impl Code for $type {
            const SMALL_TYPE: Small = Small::$small;
        }
        impl BlockCode for $type {}
    )*};
}
codes!(F8E4M3: E4M3, F8E5M2: E5M2, F8E4M3Fnuz: E4M3Fnuz, F8E5M2Fnuz: E5M2Fnuz, F4x2: E2M1);

/// A slice of either type of scale, so that the loops need not be generic.
#[derive(Clone, Copy)]
pub(crate) enum Scales<Singles, Powers> {
    Singles(Singles),
    Powers(Powers),
}

/// As bits.
pub(crate) type ScalesRef<'a> = Scales<&'a [u32], &'a [u8]>;
pub(crate) type ScalesMut<'a> = Scales<&'a mut [u32], &'a mut [u8]>;

pub(crate) trait Scale: Sized {
    fn as_scales(scales: &[Self]) -> ScalesRef<'_>;
    fn as_scales_mut(scales: &mut [Self]) -> ScalesMut<'_>;
}

macro_rules! scales {
    ($($type:ident: $variant:ident),*) => {$(
        impl Scale for $type {
            fn as_scales(scales: &[Self]) -> ScalesRef<'_> {
                Scales::$variant(view::slice_as(scales))
            }

            fn as_scales_mut(scales: &mut [Self]) -> ScalesMut<'_> {
                Scales::$variant(view::slice_as_mut(scales))
            }
        }
        impl BlockScale for $type {}
    )*};
}
scales!(f32: Singles, E8M0: Powers);
