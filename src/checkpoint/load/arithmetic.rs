//! The calls to the block engine, and the count of what the values lose.

use crate::checkpoint::memory::{bytes_of, bytes_of_mut};
use crate::checkpoint::ranges::{len, within};
use crate::checkpoint::tensor::SINGLES;
use crate::checkpoint::values::special::count_infinities;
use crate::{
    BlockEncoding, Code, Converter, Error, Format, GlobalScale, Piece, Quantized, Report, ScaleType,
};

pub(crate) struct Calculator {
    pub(super) to: Format,
    pub(super) converter: Converter,
    /// It multiplies each value after its scale has.
    factor: Option<f32>,
    pub(super) has_infinite_global_scale: bool,
    singles: [Vec<f32>; 2],
    /// This is `None` unless a report is wanted. Values that an infinite scale has ruined count as overflowed.
    pub(crate) report: Option<Report>,
    pub(crate) has_infinite_scale: bool,
}

impl Calculator {
    pub(super) fn new(to: Format, converter: Converter, factor: Option<f32>) -> Self {
        let (has_infinite_global_scale, singles, report, has_infinite_scale) = Default::default();
        Self {
            to,
            converter,
            factor,
            has_infinite_global_scale,
            singles,
            report,
            has_infinite_scale,
        }
    }

    /// `piece` has this `encoding`.
    pub(super) fn run(
        &mut self,
        encoding: &BlockEncoding,
        piece: &Piece,
        stored: PieceBytes<'_>,
        values: &mut [u8],
    ) -> Result<(), Error> {
        let quantized = stored.quantized();
        let mut report = match (self.factor, self.report) {
            (Some(factor), _) => self.with_factor(factor, piece, stored, values)?,
            (None, None) => {
                return self.converter.dequantize_bytes(piece, quantized, values, self.to);
            }
            (None, Some(_)) => {
                self.converter.dequantize_bytes_with_report(piece, quantized, values, self.to)?
            }
        };
        let (Some(total), [scales, _]) = (&mut self.report, &mut self.singles) else {
            return Ok(());
        };
        // No code is meant to be infinite, so a scale that is has overflowed already.
        scales.resize(len(&piece.scales()), 0.0);
        self.converter.widen_scales(encoding, stored.scales, scales)?;
        if self.has_infinite_global_scale
            || scales.iter().fold(false, |any, scale| any | scale.is_infinite())
        {
            // Divided by an infinite global scale, every value is zero.
            let ruined = if self.has_infinite_global_scale {
                len(&piece.values())
            } else {
                count_infinities(values, self.to)
            };
            report.inexact += ruined.saturating_sub(report.overflowed);
            (report.overflowed, self.has_infinite_scale) = (ruined, true);
        }
        *total += report;
        Ok(())
    }

    /// Takes the bytes of finite products that were made elsewhere.
    pub(super) fn narrow(&mut self, products: &[u8], values: &mut [u8]) -> Result<(), Error> {
        let Some(total) = &mut self.report else {
            return self.converter.convert_bytes(products, SINGLES, values, self.to);
        };
        *total += self.converter.transcode(products, SINGLES, values, self.to)?;
        Ok(())
    }

    fn with_factor(
        &mut self,
        factor: f32,
        piece: &Piece,
        stored: PieceBytes<'_>,
        values: &mut [u8],
    ) -> Result<Report, Error> {
        /// So many values stay in the L1 cache through all three steps.
        const RUN: u64 = 4096;
        let (converter, [products, results], to) = (self.converter, &mut self.singles, self.to);
        // To the engine the products are scales, and the factor is a global one.
        let as_scales = BlockEncoding::new(Code::I8, ScaleType::Float(SINGLES), [1, 1]);
        let as_scales = as_scales.with_global_scale(GlobalScale::Multiply(factor));
        let (scale_size, mut report) =
            (stored.scales.len() / len(&piece.scales()), Report::default());
        for run in piece.cut(RUN) {
            let own = |size| within(run.scales(), &piece.scales(), size);
            let (codes, scales) = (
                &stored.codes[within(run.codes(), &piece.codes(), 1)],
                &stored.scales[own(scale_size)],
            );
            let stored =
                PieceBytes { codes, scales, zeros: stored.zeros.map(|zeros| &zeros[own(1)]) };
            products.resize(len(&run.values()), 0.0);
            results.resize(products.len(), 0.0);
            let mut first = converter.dequantize_bytes_with_report(
                &run,
                stored.quantized(),
                bytes_of_mut(products),
                SINGLES,
            )?;
            converter.widen_scales(&as_scales, bytes_of(products), results)?;
            let values = &mut values[within(run.values(), &piece.values(), to.dtype().size())];
            if self.report.is_none() {
                converter.convert_bytes(bytes_of(results), SINGLES, values, to)?;
                continue;
            }
            // The conversion counts the NaNs again.
            first.nan = 0;
            report += first + converter.transcode(bytes_of(results), SINGLES, values, to)?;
        }
        Ok(report)
    }
}

/// The bytes of a piece, as the engine takes them.
#[derive(Clone, Copy)]
pub(super) struct PieceBytes<'a> {
    pub(super) codes: &'a [u8],
    pub(super) scales: &'a [u8],
    pub(super) zeros: Option<&'a [u8]>,
}

impl<'a> PieceBytes<'a> {
    pub(super) fn quantized(self) -> Quantized<'a> {
        let quantized = Quantized::new(self.codes, self.scales);
        self.zeros.map_or(quantized, |zeros| quantized.with_zeros(zeros))
    }
}
