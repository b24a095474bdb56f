//! Matrices in scaled blocks.

use super::{Converter, Infinity};
use crate::dispatch::blocks::{Conversion, Matrix, Values};
use crate::dispatch::routes;
use crate::types::blocks::{BlockCode, BlockScale, Blocks, ScalesRef};
use crate::types::dtype::Dtype;
use crate::types::element::{Float, dtype_of};
use crate::types::error::Error;
use crate::types::layout::Small;
use crate::types::options::Options;
use crate::types::report::Report;
use crate::types::request::Request;
use crate::types::view::{self, Sink};

impl Converter {
    /// Chooses a scale for each block of `src` from its largest magnitude `a`, and then writes the
    /// codes as [`quantize_with_scales`](Self::quantize_with_scales) does.
    ///
    /// An `f32` scale is `a ÷ MAX` but at least 2^-126, or 1 for a block of zeros. An
    /// [`E8M0`](crate::E8M0) follows the blocks' [`ScaleRule`](crate::ScaleRule). A block that holds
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
    /// If a slice does not fit `blocks`, or a width is odd with [`F4x2`](crate::F4x2).
    pub fn quantize<S: Float, Q: BlockCode, C: BlockScale>(
        self,
        src: &[S],
        blocks: Blocks,
        codes: &mut [Q],
        scales: &mut [C],
    ) -> Result<(), Error> {
        self.with_source::<S, Q>(blocks, [src.len(), codes.len(), scales.len()], |matrix| {
            let (bytes, codes, scales) =
                (view::slice_as(src), view::slice_as_mut(codes), C::as_scales_mut(scales));
            #[cfg(feature = "rayon")]
            if let Some(share) = self.share(src.len(), bytes.len() + codes.len()) {
                return matrix.par_quantize(share, bytes, codes, scales);
            }
            matrix.quantize(bytes, codes, scales);
        })
    }

    /// Divides each value, as an `f32`, by its block's scale, and rounds the quotient to a code.
    ///
    /// The converter's options play no part: both steps round to nearest even, and the second
    /// saturates. A quotient that is a NaN gives the code type's `NAN`, or 0 in an
    /// [`F4x2`](crate::F4x2).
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
        self.with_source::<S, Q>(blocks, [src.len(), codes.len(), scales.len()], |matrix| {
            let (inputs, codes) =
                ((view::slice_as(src), C::as_scales(scales)), view::slice_as_mut(codes));
            #[cfg(feature = "rayon")]
            if let Some(share) = self.share(src.len(), size_of_val(src) + codes.len()) {
                return matrix.par_quantize_with_scales(share, inputs, codes);
            }
            matrix.quantize_with_scales(0, inputs, codes);
        })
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
        blocks.check(Q::SMALL_TYPE, [dst.len(), codes.len(), scales.len()])?;
        let convert = self.for_tiles::<f32, D>();
        let values = values::<D>(self.options == Options::DEFAULT, &convert);
        if let Some(matrix) = self.matrix(blocks, Q::SMALL_TYPE, values) {
            self.multiply(matrix, (view::slice_as(codes), C::as_scales(scales)), dst, false);
        }
        Ok(())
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
        blocks.check(Q::SMALL_TYPE, [dst.len(), codes.len(), scales.len()])?;
        let to = const { dtype_of::<D>() };
        let convert = |src: &[u8], dst: &mut [Sink]| {
            let route = const { routes::general_conversion(Dtype::F32, dtype_of::<D>()) };
            self.follow(
                route,
                src.len() / size_of::<f32>(),
                src,
                dst,
                Request::REPORT.for_pair(Dtype::F32, to),
            )
        };
        let Some(matrix) =
            self.matrix(blocks, Q::SMALL_TYPE, Values::Other(size_of::<D>(), &convert))
        else {
            return Ok(Report::default());
        };
        let (report, overflowed) =
            self.multiply(matrix, (view::slice_as(codes), C::as_scales(scales)), dst, true);
        // The conversion has counted each infinity that it changed.
        let inexact =
            if self.infinity_after(Dtype::F32, to) == Infinity::Kept { overflowed } else { 0 };
        Ok(report + Report { overflowed, inexact, ..Report::default() })
    }

    /// Writes the bits of the largest magnitude in each block. The lengths fit `blocks`.
    #[cfg(feature = "cli")]
    pub(crate) fn largest_magnitudes(self, src: &[f32], blocks: Blocks, maxima: &mut [u32]) {
        if let Some(matrix) = self.matrix(blocks, Small::E4M3, Values::F32) {
            matrix.largest_magnitudes(view::slice_as(src), maxima);
        }
    }

    fn multiply<D: Float>(
        self,
        matrix: Matrix<'_>,
        inputs: (&[u8], ScalesRef<'_>),
        dst: &mut [D],
        counts: bool,
    ) -> (Report, usize) {
        #[cfg(feature = "rayon")]
        if let Some(share) = self.share(dst.len(), inputs.0.len() + size_of_val(dst)) {
            return matrix.par_dequantize(share, inputs, Sink::of(dst), counts);
        }
        matrix.dequantize(0, inputs, Sink::of(dst), counts)
    }

    fn matrix(self, blocks: Blocks, small: Small, values: Values<'_>) -> Option<Matrix<'_>> {
        Matrix::new(blocks, small, values, self.backend_and_tuning().0)
    }

    /// Checks the lengths, and gives `work` the matrix of `S` unless it is empty.
    fn with_source<S: Float, Q: BlockCode>(
        self,
        blocks: Blocks,
        lengths: [usize; 3],
        work: impl FnOnce(Matrix<'_>),
    ) -> Result<(), Error> {
        blocks.check(Q::SMALL_TYPE, lengths)?;
        let convert = Self { options: Options::DEFAULT, ..self }.for_tiles::<S, f32>();
        if let Some(matrix) = self.matrix(blocks, Q::SMALL_TYPE, values::<S>(true, &convert)) {
            work(matrix);
        }
        Ok(())
    }

    fn for_tiles<S: Float, D: Float>(self) -> impl Fn(&[u8], &mut [Sink]) -> Report + Sync {
        move |src, dst| {
            self.cast::<S, D>(src, dst, Request::PLAIN);
            Report::default()
        }
    }
}

/// The kernels themselves round to bf16 only with the default options.
fn values<T: Float>(is_default: bool, convert: Conversion<'_>) -> Values<'_> {
    if const { dtype_of::<T>().is(Dtype::F32) } {
        Values::F32
    } else if const { dtype_of::<T>().is(Dtype::Bf16) } && is_default {
        Values::Bf16
    } else {
        Values::Other(size_of::<T>(), convert)
    }
}
