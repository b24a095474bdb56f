//! From a weight's codes and scales to its values.

use std::ops::Range;

use anyhow::Result;

use crate::checkpoint::layouts::Weight;
use crate::checkpoint::ranges::{PIECE, len, within};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::SINGLES;
use crate::checkpoint::values::special::count_infinities;
use crate::{BlockEncoding, Converter, Error, Format, Piece, Quantized, Report};

/// Takes values, after the index of the first.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

pub(crate) struct Dequantizer<'a> {
    pub(super) weight: &'a Weight,
    pub(super) encoding: BlockEncoding,
    whole: Piece,
    pub(super) to: Format,
    pub(super) converter: Converter,
    has_infinite_global_scale: bool,
    /// The bytes of a piece's codes, and of its scales.
    stored: [Vec<u8>; 2],
    scales: Vec<f32>,
    /// `None` unless it is wanted. The values that an infinite scale has ruined count as overflowed.
    pub(crate) report: Option<Report>,
    pub(crate) has_infinite_scale: bool,
}

impl<'a> Dequantizer<'a> {
    pub(crate) fn new(
        weight: &'a Weight,
        to: Format,
        converter: Converter,
        reader: &mut Reader<'_>,
    ) -> Result<Self> {
        let (mut encoding, mut global) = (weight.encoding, [0; 4]);
        if let Some((tensor, format, combine)) = weight.global_scale {
            let mut stored = Vec::new();
            reader.read_elements(&reader.model().tensors[tensor], 0..1, &mut stored)?;
            converter.convert_bytes(&stored, format, &mut global, SINGLES)?;
            encoding = encoding.with_global_scale(combine(f32::from_ne_bytes(global)));
        }
        Ok(Self {
            weight,
            encoding,
            whole: Piece::new(encoding, &weight.shape)?,
            to,
            converter,
            has_infinite_global_scale: f32::from_ne_bytes(global).is_infinite(),
            stored: Default::default(),
            scales: Vec::new(),
            report: None,
            has_infinite_scale: false,
        })
    }

    /// Makes it count what the values lose.
    pub(crate) fn with_report(self) -> Self {
        Self { report: Some(Report::default()), ..self }
    }

    /// Replaces `values` by those of a few codes. `range` splits no byte.
    pub(crate) fn read(
        &mut self,
        reader: &mut Reader<'_>,
        range: Range<u64>,
        values: &mut Vec<u8>,
    ) -> Result<()> {
        values.resize(len(&range) * self.to.dtype().size(), 0);
        self.fill(reader, range, values)
    }

    /// Fills `values`, which has just room for those of `range`, from any number of codes.
    pub(crate) fn fill(
        &mut self,
        reader: &mut Reader<'_>,
        range: Range<u64>,
        values: &mut [u8],
    ) -> Result<()> {
        let ([mut codes, mut scales], tensors) =
            (std::mem::take(&mut self.stored), &reader.model().tensors);
        for piece in self.whole.part(range.clone())?.cut(PIECE) {
            reader.read_elements(&tensors[self.weight.codes], piece.codes(), &mut codes)?;
            reader.read_elements(&tensors[self.weight.scale], piece.scales(), &mut scales)?;
            let values = &mut values[within(piece.values(), &range, self.to.dtype().size())];
            self.dequantize(&piece, [&codes, &scales], values)?;
        }
        self.stored = [codes, scales];
        Ok(())
    }

    pub(super) fn dequantize(
        &mut self,
        piece: &Piece,
        [codes, scales]: [&[u8]; 2],
        values: &mut [u8],
    ) -> Result<(), Error> {
        let stored = Quantized::new(codes, scales);
        let Some(total) = &mut self.report else {
            return self.converter.dequantize_bytes(piece, stored, values, self.to);
        };
        let mut report =
            self.converter.dequantize_bytes_with_report(piece, stored, values, self.to)?;
        // No code is meant to be infinite, so a scale that is has overflowed already.
        self.scales.resize(len(&piece.scales()), 0.0);
        self.converter.widen_scales(&self.encoding, scales, &mut self.scales)?;
        if self.has_infinite_global_scale
            || self.scales.iter().fold(false, |any, scale| any | scale.is_infinite())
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
}
