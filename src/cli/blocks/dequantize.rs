//! From a weight's codes and scales to its values.

use std::ops::Range;

use anyhow::Result;

use super::grid::{cut, len, within};
use super::{PIECE, SINGLES, transpose};
use crate::cli::input::Inputs;
use crate::cli::quantised::{Combine, Weight};
use crate::cli::tensor::Storage;
use crate::types::layout::Small;
use crate::types::view::{slice_as, slice_as_mut};
use crate::{BlockCode, Blocks, Converter, E8M0, Error, Report};

/// Takes values, after the index of the first.
pub(super) type Visit<'a> = &'a mut dyn FnMut(u64, &[f32]) -> Result<()>;

pub(crate) struct Dequantizer<'a> {
    pub(super) weight: &'a Weight<'a>,
    converter: Converter,
    global_scale: [f32; 1],
    /// The bytes of a piece's codes, and of its scales.
    stored: [Vec<u8>; 2],
    scales: Vec<f32>,
    /// Products that were too large for f32, and values that an infinite scale has ruined.
    pub(crate) overflowed: usize,
    pub(crate) has_infinite_scale: bool,
}

impl<'a> Dequantizer<'a> {
    pub(crate) fn new(
        weight: &'a Weight<'a>,
        converter: Converter,
        inputs: &mut Inputs,
    ) -> Result<Self> {
        let mut global_scale = [1.0];
        if let Some((tensor, _)) = weight.global_scale {
            let stored = &mut [0; 8][..tensor.storage.width()];
            inputs.read_at(tensor.bytes, 0, stored)?;
            widen_scales(stored, &tensor.storage, &mut global_scale)?;
        }
        let (stored, scales) = Default::default();
        Ok(Self {
            weight,
            converter,
            global_scale,
            stored,
            scales,
            overflowed: 0,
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
        cut(0..self.weight.grid.count, PIECE).try_for_each(|range| {
            self.read(inputs, range.clone(), &mut values)?;
            visit(range.start, &values)
        })
    }

    /// The values of some codes. `range` splits no byte.
    pub(crate) fn read(
        &mut self,
        inputs: &mut Inputs,
        range: Range<u64>,
        values: &mut Vec<f32>,
    ) -> Result<()> {
        let Weight { codes, scale, code, grid, .. } = *self.weight;
        let (in_a_byte, width) = (code.values_in_a_byte(), scale.storage.width());
        values.resize(len(&range), 0.0);
        let [mut bytes, mut scales] = std::mem::take(&mut self.stored);
        for piece in grid.pieces(range.clone()) {
            let piece = piece?;
            bytes.resize(len(&piece.values) / in_a_byte, 0);
            scales.resize(len(&piece.scales) * width, 0);
            inputs.read_at(codes.bytes, piece.values.start / in_a_byte as u64, &mut bytes)?;
            inputs.read_at(scale.bytes, piece.scales.start * width as u64, &mut scales)?;
            self.multiply(
                [&bytes, &scales],
                piece.blocks,
                &mut values[within(&piece.values, range.start)],
            )?;
        }
        self.stored = [bytes, scales];
        Ok(())
    }

    pub(super) fn multiply(
        &mut self,
        [codes, stored_scales]: [&[u8]; 2],
        blocks: Blocks,
        values: &mut [f32],
    ) -> Result<(), Error> {
        let Weight { scale, global_scale, code, .. } = *self.weight;
        self.scales.resize(stored_scales.len() / scale.storage.width(), 0.0);
        widen_scales(stored_scales, &scale.storage, &mut self.scales)?;
        let ([global], scales) = (self.global_scale, self.scales.iter_mut());
        match global_scale {
            Some((_, Combine::Multiply)) => scales.for_each(|scale| *scale *= global),
            Some((_, Combine::Divide)) => scales.for_each(|scale| *scale /= global),
            None => {}
        }
        let dequantize = match code {
            Small::E4M3 => Self::dequantize::<crate::F8E4M3>,
            Small::E5M2 => Self::dequantize::<crate::F8E5M2>,
            Small::E4M3Fnuz => Self::dequantize::<crate::F8E4M3Fnuz>,
            Small::E5M2Fnuz => Self::dequantize::<crate::F8E5M2Fnuz>,
            Small::E2M1 => Self::dequantize::<crate::F4x2>,
        };
        let report = dequantize(self, codes, blocks, values)?;
        // No code is meant to be infinite, so a scale that is has overflowed already.
        let is_infinite = self.scales.iter().fold(false, |any, scale| any | scale.is_infinite());
        self.has_infinite_scale |= is_infinite || global.is_infinite();
        self.overflowed += match is_infinite {
            // Divided by it, every scale is zero.
            _ if global.is_infinite() => values.len(),
            true => values.iter().filter(|value| value.is_infinite()).count(),
            false => report.overflowed,
        };
        Ok(())
    }

    fn dequantize<Q: BlockCode>(
        &self,
        codes: &[u8],
        blocks: Blocks,
        dst: &mut [f32],
    ) -> Result<Report, Error> {
        self.converter.dequantize_with_report(slice_as::<u8, Q>(codes), &self.scales, blocks, dst)
    }
}

/// A scale that is no float is a power of two.
pub(super) fn widen_scales(
    stored: &[u8],
    storage: &Storage,
    scales: &mut [f32],
) -> Result<(), Error> {
    if let Storage::Float(format) = *storage {
        return Converter::new().convert_bytes(stored, format, slice_as_mut(scales), SINGLES);
    }
    scales
        .iter_mut()
        .zip(stored)
        .for_each(|(scale, &bits)| *scale = E8M0::from_bits(bits).to_f32());
    Ok(())
}
