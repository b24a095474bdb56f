//! From a weight's stored parts to any range of its values, before any transposition of the result.

use std::ops::Range;

use anyhow::Result;

use super::arithmetic::Calculator;
use super::shuffle::Shuffle;
use super::source::PieceSource;
use crate::checkpoint::layouts::{Purpose, Weight, read_groups};
use crate::checkpoint::losses::{Losses, WIDER};
use crate::checkpoint::memory::resize;
use crate::checkpoint::ranges::{PIECE, cut, len, within};
use crate::checkpoint::reader::Reader;
use crate::{BlockEncoding, Code, Converter, Dtype, Format, GlobalScale, Piece, Report};

/// Takes values, after the index of the first.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

/// How many of a weight's values are made at a time. Shuffled columns take whole rows.
pub(super) fn step(weight: &Weight) -> u64 {
    let shuffled = weight.integers.as_ref().filter(|integers| integers.is_shuffled);
    let row = shuffled.map_or(1, |integers| integers.codes.shape[1]);
    (PIECE / row).max(1) * row
}

pub(crate) struct Dequantizer<'a> {
    pub(super) weight: &'a Weight,
    pub(crate) arithmetic: Calculator,
    source: PieceSource<'a>,
    shuffle: Option<Shuffle>,
    /// It has the global scale of the values in `scaled`, if there is one.
    encoding: BlockEncoding,
    scaled: Range<u64>,
}

impl<'a> Dequantizer<'a> {
    pub(crate) fn new<'m: 'a>(
        weight: &'a Weight,
        to: Format,
        converter: Converter,
        reader: &mut Reader<'m>,
    ) -> Result<Self> {
        let (model, mut shuffle) = (reader.model(), None);
        if let Some(groups) = weight.part(Purpose::Groups)
            && weight.integers.as_ref().is_some_and(|integers| integers.is_shuffled)
        {
            let groups = read_groups(&model.tensors[groups], weight.fit.block[1], reader)?;
            shuffle = Some(Shuffle::new(weight, &groups));
        }
        Ok(Self {
            weight,
            arithmetic: Calculator::new(to, converter, weight, &model.tensors[weight.codes]),
            source: PieceSource::new(weight, &model.tensors),
            shuffle,
            encoding: weight.encoding(),
            scaled: 0..0,
        })
    }

    /// Makes it count what the values lose.
    pub(crate) fn with_report(mut self) -> Self {
        self.arithmetic.report = Some(Report::default());
        self
    }

    /// What the `values` have lost that it has made since the last call, of which so many are `zeros`.
    pub(crate) fn take_losses(&mut self, values: u64, zeros: u64) -> Losses {
        let report = self.arithmetic.report.as_mut().map(std::mem::take).unwrap_or_default();
        let mut losses = Losses::new([values, zeros], report);
        losses.has_infinite_scale = self.arithmetic.has_infinite_scale;
        // The products are f32s, which no wider type would improve.
        losses.too_narrow = if self.arithmetic.to.dtype() == Dtype::F32 { WIDER.len() } else { 0 };
        losses
    }

    /// Says that the values from `end` on will not be wanted soon, so that they are not read ahead.
    pub(crate) fn stop_at(&mut self, end: u64) {
        self.source.horizon = end;
    }

    /// Replaces `values` by a few of them.
    pub(crate) fn read(
        &mut self,
        reader: &mut Reader<'_>,
        range: Range<u64>,
        values: &mut Vec<u8>,
    ) -> Result<()> {
        resize(values, len(&range) * self.arithmetic.to.dtype().size())?;
        self.fill(reader, range, values)
    }

    /// Fills `values`, which has just room for those of `range`, from any number of codes.
    pub(super) fn fill(
        &mut self,
        reader: &mut Reader<'_>,
        range: Range<u64>,
        values: &mut [u8],
    ) -> Result<()> {
        let (width, mut next) = (self.arithmetic.to.dtype().size(), range.start);
        let unit = self
            .shuffle
            .as_ref()
            .map_or(self.weight.code.values_in_a_byte() as u64, Shuffle::row_len);
        while next < range.end {
            self.read_global_scale(reader, next)?;
            let (start, end) = (next - next % unit, range.end.min(self.scaled.end));
            let is_whole = start == next && end - start >= unit;
            let part = next..if is_whole { end - end % unit } else { end.min(start + unit) };
            let dst = &mut values[within(part.clone(), &range, width)];
            match is_whole {
                true => self.fill_units(reader, part.clone(), dst)?,
                false => self.fill_within_unit(reader, start..start + unit, part.clone(), dst)?,
            }
            next = part.end;
        }
        Ok(())
    }

    /// Takes the one that the value with this `index` has.
    fn read_global_scale(&mut self, reader: &mut Reader<'_>, index: u64) -> Result<()> {
        if self.scaled.contains(&index) {
            return Ok(());
        }
        let (weight, mut scaled) = (self.weight, 0..self.weight.count());
        let kinds = [Purpose::Multiplier, Purpose::Divisor].into_iter();
        for (part, purpose) in kinds.filter_map(|purpose| Some((weight.part(purpose)?, purpose))) {
            let (tensor, mut global) = (&reader.model().tensors[part], [0.0]);
            let share = weight.count() / tensor.count().unwrap_or(1);
            reader.read_singles(tensor, index / share, &mut global)?;
            self.encoding = weight.encoding().with_global_scale(match purpose {
                Purpose::Divisor => GlobalScale::Divide(global[0]),
                _ => GlobalScale::Multiply(global[0]),
            });
            // Dividing by zero is multiplying by infinity.
            let is_infinite =
                global[0].is_infinite() || purpose == Purpose::Divisor && global[0] == 0.0;
            self.arithmetic.has_infinite_global_scale = is_infinite;
            self.arithmetic.has_infinite_scale |= is_infinite;
            scaled = index - index % share..index - index % share + share;
        }
        self.scaled = scaled;
        Ok(())
    }

    /// A unit is a byte of codes, or a row if the columns are shuffled.
    fn fill_units(
        &mut self,
        reader: &mut Reader<'_>,
        range: Range<u64>,
        values: &mut [u8],
    ) -> Result<()> {
        let (whole, width) =
            (Piece::new(self.encoding, &self.weight.fit.shape)?, self.arithmetic.to.dtype().size());
        if let Some(shuffle) = &mut self.shuffle {
            for rows in cut(range.clone(), step(self.weight)) {
                self.source.read(reader, &whole.part(rows.clone())?)?;
                shuffle.run(
                    &mut self.arithmetic,
                    self.source.bytes(),
                    &mut values[within(rows, &range, width)],
                )?;
            }
            return Ok(());
        }
        for piece in whole.part(range.clone())?.cut(PIECE) {
            self.source.read(reader, &piece)?;
            let values = &mut values[within(piece.values(), &range, width)];
            self.arithmetic.run(&self.encoding, &piece, self.source.bytes(), values)?;
        }
        Ok(())
    }

    fn fill_within_unit(
        &mut self,
        reader: &mut Reader<'_>,
        unit: Range<u64>,
        wanted: Range<u64>,
        values: &mut [u8],
    ) -> Result<()> {
        let width = self.arithmetic.to.dtype().size();
        let mut all = vec![0; len(&unit) * width];
        if unit.end > self.weight.count() {
            self.fill_padded_byte(reader, unit.clone(), &mut all)?;
        } else {
            self.fill_units(reader, unit.clone(), &mut all)?;
        }
        values.copy_from_slice(&all[within(wanted, &unit, width)]);
        Ok(())
    }

    /// The second code of the last byte is padding, whose losses must not count. So the first code
    /// takes its place, and the losses are halved.
    fn fill_padded_byte(
        &mut self,
        reader: &mut Reader<'_>,
        pair: Range<u64>,
        values: &mut [u8],
    ) -> Result<()> {
        let piece = Piece::new(self.encoding, &self.weight.fit.shape)?.part(pair)?;
        self.source.read(reader, &piece)?;
        let shift =
            if matches!(self.weight.code, Code::Table { high_first: true, .. }) { 4 } else { 0 };
        self.source.codes[0] = (self.source.codes[0] >> shift & 15) * 0x11;
        let before = self.arithmetic.report.as_mut().map(std::mem::take);
        self.arithmetic.run(&self.encoding, &piece, self.source.bytes(), values)?;
        if let Some((report, before)) = self.arithmetic.report.as_mut().zip(before) {
            let Report { nan, overflowed, underflowed, inexact, .. } = report;
            [nan, overflowed, underflowed, inexact].into_iter().for_each(|count| *count /= 2);
            *report += before;
        }
        Ok(())
    }
}
