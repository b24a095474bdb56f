//! The floats that a step gives, and what they lose on the way.

use std::ops::Range;

use anyhow::Result;

use super::recipe::{Action, Step};
use super::summary::Losses;
use crate::checkpoint::load::{Dequantizer, portion_len};
use crate::checkpoint::ranges::{PIECE, len};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::values::special::{
    can_round, count_infinities, count_zeros, infinity_after, reaches_largest,
};
use crate::{Converter, Format};

/// How many values of a step's result are best read in one go.
pub(super) fn span(step: Step<'_>) -> u64 {
    match step.action {
        Action::Dequantize { weight, .. } => portion_len(weight),
        _ => PIECE,
    }
}

/// Reads a step's result without writing it.
pub(super) enum StepSource<'a> {
    Stored(&'a Tensor),
    /// The vector is a buffer for the stored bytes.
    Converted(&'a Tensor, Conversion, Vec<u8>),
    Dequantized(Box<Dequantizer<'a>>, Format),
}

impl<'a> StepSource<'a> {
    pub(super) fn new<'m: 'a>(
        step: Step<'a>,
        converter: Converter,
        reader: &mut Reader<'m>,
    ) -> Result<Self> {
        Ok(match (step.action, Conversion::of(step.action, converter)) {
            (Action::Dequantize { weight, to }, _) => Self::Dequantized(
                Dequantizer::new(weight, to, converter, reader)?.with_report().into(),
                to,
            ),
            (_, Some(conversion)) => Self::Converted(step.tensor, conversion, Vec::new()),
            (_, None) => Self::Stored(step.tensor),
        })
    }

    /// Says that the values from `end` on will not be wanted soon.
    pub(super) fn stop_at(&mut self, end: u64) {
        if let Self::Dequantized(dequantizer, _) = self {
            dequantizer.stop_at(end);
        }
    }

    /// Replaces `values` by a few of them.
    pub(super) fn read(
        &mut self,
        reader: &mut Reader<'_>,
        range: Range<u64>,
        values: &mut Vec<u8>,
    ) -> Result<Losses> {
        match self {
            Self::Stored(tensor) => {
                reader.read_elements(tensor, range, values).map(|()| Losses::default())
            }
            Self::Converted(tensor, conversion, stored) => {
                reader.read_elements(tensor, range, stored)?;
                conversion.run(stored, values)
            }
            Self::Dequantized(dequantizer, to) => {
                dequantizer.read(reader, range.clone(), values)?;
                Ok(take_losses(dequantizer, len(&range) as u64, count_zeros(values, *to) as u64))
            }
        }
    }
}

/// Those of the `values` that it has made since the last call, of which so many are `zeros`.
pub(super) fn take_losses(dequantizer: &mut Dequantizer<'_>, values: u64, zeros: u64) -> Losses {
    let report = dequantizer.arithmetic.report.as_mut().map(std::mem::take).unwrap_or_default();
    let mut losses = Losses::new([values, zeros, 0], report);
    losses.has_infinite_scale = dequantizer.arithmetic.has_infinite_scale;
    losses
}

/// What stays the same for all chunks that a step converts.
pub(super) struct Conversion {
    converter: Converter,
    from: Format,
    to: Format,
    can_round: bool,
    loses_infinities: bool,
}

impl Conversion {
    pub(super) fn of(action: Action<'_>, converter: Converter) -> Option<Self> {
        let Action::Convert { from, to } = action else { return None };
        let loses_infinities = infinity_after(converter, from, to).is_nan();
        Some(Self {
            converter,
            from,
            to,
            can_round: can_round(from.dtype(), to.dtype()),
            loses_infinities,
        })
    }

    pub(super) fn run(&self, chunk: &[u8], converted: &mut Vec<u8>) -> Result<Losses> {
        let Self { converter, from, to, .. } = *self;
        let count = chunk.len() / from.dtype().size();
        converted.resize(count * to.dtype().size(), 0);
        let report = converter.transcode(chunk, from, converted, to)?;
        let zeros = if self.can_round { count_zeros(converted, to) } else { 0 };
        let infinities = if self.loses_infinities { count_infinities(chunk, from) } else { 0 };
        let mut losses = Losses::new([count, zeros, infinities].map(|count| count as u64), report);
        losses.reaches_largest = reaches_largest(chunk, from);
        Ok(losses)
    }
}
