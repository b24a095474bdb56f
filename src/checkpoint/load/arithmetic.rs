//! The calls to the block engine, and the count of what the values lose.

use std::ops::Range;

use anyhow::Context;
use bytemuck::{cast_slice, cast_slice_mut};

use crate::checkpoint::layouts::{Formula, Weight};
use crate::checkpoint::memory::resize;
use crate::checkpoint::ranges::{len, within};
use crate::checkpoint::tensor::{SINGLES, Tensor};
use crate::checkpoint::values::special::count_infinities;
use crate::{
    BlockEncoding, Code, Converter, Endian, Error, Format, GlobalScale, Piece, Quantized, Report,
    ScaleType,
};

pub(crate) struct Calculator {
    pub(super) to: Format,
    pub(super) converter: Converter,
    formula: Formula,
    /// The format of the codes, if they are floats.
    codes: Option<Format>,
    pub(super) has_infinite_global_scale: bool,
    singles: [Vec<f32>; 2],
    /// This is `None` unless a report is wanted. Values that an infinite scale has ruined count as overflowed.
    pub(crate) report: Option<Report>,
    pub(crate) has_infinite_scale: bool,
}

impl Calculator {
    pub(super) fn new(to: Format, converter: Converter, weight: &Weight, codes: &Tensor) -> Self {
        let has_infinite_table = matches!(weight.code, Code::Table { values, .. } if values.iter().any(|value| value.is_infinite()));
        Self {
            to,
            converter,
            formula: weight.layout.formula,
            codes: codes.storage.dtype().map(|dtype| Format::new(dtype, Endian::Little)),
            has_infinite_global_scale: false,
            singles: Default::default(),
            report: None,
            has_infinite_scale: has_infinite_table,
        }
    }

    /// `piece` has this `encoding`.
    pub(super) fn run(
        &mut self,
        encoding: &BlockEncoding,
        piece: &Piece,
        stored: PieceBytes<'_>,
        values: &mut [u8],
    ) -> anyhow::Result<()> {
        let quantized = stored.quantized();
        let mut report = match (self.formula, self.report) {
            (Formula::ProductTimes(factor), _) => {
                self.with_factor(factor, piece, stored, values)?
            }
            (Formula::Quotient, _) => self.divide(piece, stored, values)?,
            (Formula::Product, None) => {
                return Ok(self.converter.dequantize_bytes(piece, quantized, values, self.to)?);
            }
            (Formula::Product, Some(_)) => {
                self.converter.dequantize_bytes_with_report(piece, quantized, values, self.to)?
            }
        };
        let (Some(total), [scales, _]) = (&mut self.report, &mut self.singles) else {
            return Ok(());
        };
        // No code is meant to be infinite, so a scale that is has overflowed already.
        resize(scales, len(&piece.scales()))?;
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
        let report = self.convert_singles(products, values)?;
        self.report = self.report.map(|total| total + report);
        Ok(())
    }

    /// It counts only if a report is wanted.
    fn convert_singles(&self, singles: &[u8], values: &mut [u8]) -> Result<Report, Error> {
        let Self { converter, to, .. } = *self;
        match self.report {
            Some(_) => converter.transcode(singles, SINGLES, values, to),
            None => {
                converter.convert_bytes(singles, SINGLES, values, to).map(|()| Report::default())
            }
        }
    }

    /// Multiplying by the reciprocal would round twice.
    fn divide(
        &mut self,
        piece: &Piece,
        stored: PieceBytes<'_>,
        values: &mut [u8],
    ) -> anyhow::Result<Report> {
        let (converter, [quotients, divisors]) = (Converter::new(), &mut self.singles);
        let from = self.codes.context("its codes are no floats")?;
        let mut ones = Vec::new();
        resize(&mut ones, stored.codes.len())?;
        resize(quotients, ones.len()).and_then(|()| resize(divisors, ones.len()))?;
        converter.convert_bytes(&1f32.to_ne_bytes(), SINGLES, &mut ones[..1], from)?;
        let one = ones[0];
        ones.fill(one);
        // Codes of 1 give each value's own scale.
        converter.dequantize_bytes(
            piece,
            Quantized::new(&ones, stored.scales),
            cast_slice_mut::<_, u8>(divisors),
            SINGLES,
        )?;
        converter.convert_bytes(stored.codes, from, cast_slice_mut(quotients), SINGLES)?;
        let mut is_broken = false;
        for (quotient, &divisor) in quotients.iter_mut().zip(&*divisors) {
            *quotient /= divisor;
            // CPUs differ in the NaNs that they make.
            *quotient = if quotient.is_nan() { f32::NAN } else { *quotient };
            is_broken |= (divisor == 0.0) | divisor.is_infinite();
        }
        self.has_infinite_scale |= is_broken;
        Ok(self.convert_singles(cast_slice(&self.singles[0]), values)?)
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
        let (converter, to) = (self.converter, self.to);
        // To the engine the products are scales, and the factor is a global one.
        let as_scales = BlockEncoding::new(Code::I8, ScaleType::Float(SINGLES), [1, 1]);
        let as_scales = as_scales.with_global_scale(GlobalScale::Multiply(factor));
        let (scale_size, mut report) =
            (stored.scales.len() / len(&piece.scales()), Report::default());
        for run in piece.cut(RUN) {
            let (codes, blocks) =
                (within(run.codes(), &piece.codes(), 1), within(run.scales(), &piece.scales(), 1));
            let (stored, [products, results]) =
                (stored.part(codes, blocks, scale_size), &mut self.singles);
            products.resize(len(&run.values()), 0.0);
            results.resize(products.len(), 0.0);
            let mut first = converter.dequantize_bytes_with_report(
                &run,
                stored.quantized(),
                cast_slice_mut::<_, u8>(products),
                SINGLES,
            )?;
            converter.widen_scales(&as_scales, cast_slice(products), results)?;
            let values = &mut values[within(run.values(), &piece.values(), to.dtype().size())];
            // The conversion counts the NaNs again.
            first.nan = 0;
            report += first + self.convert_singles(cast_slice(&self.singles[1]), values)?;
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
    /// Some bytes of codes, with the scales and zero points of some blocks.
    pub(super) fn part(self, codes: Range<usize>, blocks: Range<usize>, scale_size: usize) -> Self {
        let scales = &self.scales[blocks.start * scale_size..blocks.end * scale_size];
        Self { codes: &self.codes[codes], scales, zeros: self.zeros.map(|zeros| &zeros[blocks]) }
    }

    pub(super) fn quantized(self) -> Quantized<'a> {
        let quantized = Quantized::new(self.codes, self.scales);
        self.zeros.map_or(quantized, |zeros| quantized.with_zeros(zeros))
    }
}
