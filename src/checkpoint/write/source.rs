//! The floats that a step gives, and what they lose on the way.

use std::ops::Range;

use anyhow::Result;

use super::recipe::{Action, Step};
use crate::checkpoint::conversion::Conversion;
use crate::checkpoint::findings::Allowed;
use crate::checkpoint::load::{Dequantizer, portion_len};
use crate::checkpoint::losses::Losses;
use crate::checkpoint::ranges::{PIECE, len};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::values::special::count_zeros;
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
        (converter, allowed): (Converter, Allowed),
        reader: &mut Reader<'m>,
    ) -> Result<Self> {
        Ok(match step.action {
            Action::Dequantize { weight, to } => Self::Dequantized(
                Dequantizer::new(weight, to, converter, reader)?.with_report().into(),
                to,
            ),
            Action::Convert { from, to } => Self::Converted(
                step.tensor,
                Conversion::new(converter, allowed, step.tensor, [from, to]),
                Vec::new(),
            ),
            _ => Self::Stored(step.tensor),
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
                Ok(dequantizer.take_losses(len(&range) as u64, count_zeros(values, *to) as u64))
            }
        }
    }
}
