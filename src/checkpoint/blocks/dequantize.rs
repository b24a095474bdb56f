//! From a weight's codes and scales to its values.

use std::ops::Range;

use anyhow::Result;

use super::{PIECE, SINGLES, len, read, transpose};
use crate::checkpoint::input::Inputs;
use crate::checkpoint::layouts::Weight;
use crate::checkpoint::values::count_infinities;
use crate::{BlockEncoding, Converter, Error, Format, Piece, Quantized, Report};

/// Takes values, after the index of the first.
pub(super) type Visit<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

pub(crate) struct Dequantizer<'a> {
    pub(super) weight: &'a Weight<'a>,
    pub(super) encoding: BlockEncoding,
    whole: Piece,
    pub(super) to: Format,
    pub(super) converter: Converter,
    has_infinite_global_scale: bool,
    /// The bytes of a piece's codes, and of its scales.
    stored: [Vec<u8>; 2],
    scales: Vec<f32>,
    /// The values that an infinite scale has ruined count as overflowed.
    pub(crate) report: Report,
    pub(crate) has_infinite_scale: bool,
}

impl<'a> Dequantizer<'a> {
    pub(crate) fn new(
        weight: &'a Weight<'a>,
        to: Format,
        converter: Converter,
        inputs: &mut Inputs,
    ) -> Result<Self> {
        let (mut encoding, mut global) = (weight.encoding, [0; 4]);
        if let Some((tensor, format, combine)) = weight.global_scale {
            let mut stored = Vec::new();
            read(inputs, tensor, 0..1, &mut stored)?;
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
            report: Report::default(),
            has_infinite_scale: false,
        })
    }

    /// Gives all values of the result. They come in order unless it is a tall transposed one.
    pub(crate) fn visit_result(&mut self, inputs: &mut Inputs, visit: Visit<'_>) -> Result<()> {
        match self.weight.transposed {
            Some(shape) => transpose::visit_all(self, shape, inputs, visit),
            None => self.visit_stored(inputs, visit),
        }
    }

    /// Gives all values, in the order of their codes.
    pub(crate) fn visit_stored(&mut self, inputs: &mut Inputs, visit: Visit<'_>) -> Result<()> {
        let mut values = Vec::new();
        self.whole.cut(PIECE).try_for_each(|piece| {
            self.read(inputs, piece.values(), &mut values)?;
            visit(piece.values().start, &values)
        })
    }

    /// The values of a few codes. `range` splits no byte.
    pub(crate) fn read(
        &mut self,
        inputs: &mut Inputs,
        range: Range<u64>,
        values: &mut Vec<u8>,
    ) -> Result<()> {
        let (width, [mut codes, mut scales]) =
            (self.to.dtype().size(), std::mem::take(&mut self.stored));
        values.resize(len(&range) * width, 0);
        for piece in self.whole.part(range.clone())?.cut(PIECE) {
            read(inputs, self.weight.codes, piece.codes(), &mut codes)?;
            read(inputs, self.weight.scale, piece.scales(), &mut scales)?;
            let values = &mut values[len(&(range.start..piece.values().start)) * width..];
            self.dequantize(
                &piece,
                [&codes, &scales],
                &mut values[..len(&piece.values()) * width],
            )?;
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
        self.report += report;
        Ok(())
    }
}
