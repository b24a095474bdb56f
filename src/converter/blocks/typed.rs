//! The calls on typed slices, for one matrix.

use crate::converter::Converter;
use crate::types::block_encoding::Quantized;
use crate::types::blocks::{BlockCode, BlockScale, Blocks};
use crate::types::dtype::{Dtype, Endian, Format};
use crate::types::element::Float;
use crate::types::error::Error;
use crate::types::report::Report;
use crate::types::view::{slice_as, slice_as_mut};

const fn native<T: Float>() -> Format {
    Format::new(Dtype::of::<T>(), Endian::NATIVE)
}

/// # Quantised blocks
impl Converter {
    /// Chooses a scale for each block of `src` from its largest magnitude `a`, and then writes the
    /// codes as [`quantize_with_scales`](Self::quantize_with_scales) does.
    ///
    /// A float scale is `a ÷ MAX` but at least 2^-126, or 1 for a block of zeros, rounded to its type.
    /// The blocks' [`ScaleRule`](crate::ScaleRule) can choose otherwise. A block that holds
    /// a NaN or an infinity gets a NaN scale, so all of it reads back as NaN.
    ///
    /// ```
    /// use lanecast::{Blocks, Converter, E8M0, F4x2};
    ///
    /// let (weights, mxfp4) = ([0.75f32; 64], Blocks::new([2, 32], [1, 32])?);
    /// let (mut codes, mut scales) = ([F4x2::default(); 32], [E8M0::default(); 2]);
    /// Converter::new().quantize(&weights, mxfp4, &mut codes, &mut scales)?;
    /// assert_eq!((codes[0].to_bits(), scales[0].to_f32()), (0x77, 0.125));
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a slice does not fit `blocks`, a width is odd with 4-bit codes, or the search does not
    /// take such codes or blocks.
    pub fn quantize<S: Float, Q: BlockCode, C: BlockScale>(
        self,
        src: &[S],
        blocks: Blocks,
        codes: &mut [Q],
        scales: &mut [C],
    ) -> Result<(), Error> {
        let (codes, scales) = (slice_as_mut::<Q, u8>(codes), slice_as_mut::<C, u8>(scales));
        self.quantize_bytes(&blocks.piece::<Q, C>()?, slice_as(src), native::<S>(), codes, scales)
    }

    /// Divides each value, as an `f32`, by its block's scale, and rounds the quotient to a code.
    ///
    /// The converter's options play no part: both steps round to nearest even, and the second
    /// saturates. A quotient that is a NaN gives the code type's `NAN`, or else the code of 0.
    ///
    /// ```
    /// use lanecast::{Blocks, Converter, F8E4M3};
    ///
    /// let (by_tensor, mut codes) = (Blocks::new([1, 2], [1, 2])?, [F8E4M3::ZERO; 2]);
    /// Converter::new().quantize_with_scales(&[0.5f32, -1e9], by_tensor, &[0.5f32], &mut codes)?;
    /// assert_eq!(codes, [F8E4M3::ONE, F8E4M3::MIN]);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`quantize`](Self::quantize).
    pub fn quantize_with_scales<S: Float, Q: BlockCode, C: BlockScale>(
        self,
        src: &[S],
        blocks: Blocks,
        scales: &[C],
        codes: &mut [Q],
    ) -> Result<(), Error> {
        let (piece, codes) = (blocks.piece::<Q, C>()?, slice_as_mut::<Q, u8>(codes));
        self.quantize_bytes_with_scales(
            &piece,
            slice_as(src),
            native::<S>(),
            slice_as(scales),
            codes,
        )
    }

    /// Multiplies each code by its block's scale in `f32`, and converts that product under the
    /// converter's options. A product that is a NaN is the positive quiet one with no payload.
    ///
    /// ```
    /// use lanecast::{Bf16, Blocks, Converter, F8E4M3};
    ///
    /// let (by_row, mut weights) = (Blocks::new([2, 2], [1, 2])?, [Bf16::ZERO; 4]);
    /// Converter::new().dequantize(&[F8E4M3::ONE; 4], &[0.5f32, 3.0], by_row, &mut weights)?;
    /// assert_eq!(weights.map(Bf16::to_f32), [0.5, 0.5, 3.0, 3.0]);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`quantize`](Self::quantize).
    pub fn dequantize<Q: BlockCode, C: BlockScale, D: Float>(
        self,
        codes: &[Q],
        scales: &[C],
        blocks: Blocks,
        dst: &mut [D],
    ) -> Result<(), Error> {
        let (stored, dst) =
            (Quantized::new(slice_as(codes), slice_as(scales)), slice_as_mut::<D, u8>(dst));
        self.dequantize_bytes(&blocks.piece::<Q, C>()?, stored, dst, native::<D>())
    }

    /// As [`dequantize`](Self::dequantize), and counts what the conversion of the products lost. A
    /// product of finite factors that is too large for `f32` has overflowed too.
    ///
    /// ```
    /// use lanecast::{Blocks, Converter, F16, F8E4M3};
    ///
    /// let (codes, blocks) = ([F8E4M3::ONE, F8E4M3::MAX], Blocks::new([1, 2], [1, 2])?);
    /// let report =
    ///     Converter::new().dequantize_with_report(&codes, &[1e3f32], blocks, &mut [F16::ZERO; 2])?;
    /// assert_eq!(report.overflowed, 1);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`quantize`](Self::quantize).
    pub fn dequantize_with_report<Q: BlockCode, C: BlockScale, D: Float>(
        self,
        codes: &[Q],
        scales: &[C],
        blocks: Blocks,
        dst: &mut [D],
    ) -> Result<Report, Error> {
        let (stored, dst) =
            (Quantized::new(slice_as(codes), slice_as(scales)), slice_as_mut::<D, u8>(dst));
        self.dequantize_bytes_with_report(&blocks.piece::<Q, C>()?, stored, dst, native::<D>())
    }
}
