//! A recipe maps a model's tensors: it gives a step for each that is written, in the model's order.

pub(crate) mod convert;
pub(crate) mod dequantize;
pub(crate) mod plain_modules;
pub(crate) mod quantize;
pub(crate) mod swap;

use crate::Format;
use crate::checkpoint::layouts::{Scheme, Weight};
use crate::checkpoint::tensor::{Storage, Tensor};

/// One tensor of the output.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    /// What it is made from, and whose place it takes.
    pub(crate) tensor: &'a Tensor,
    pub(crate) action: Action<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    Copy,
    Convert {
        from: Format,
        to: Format,
    },
    Swap {
        width: usize,
    },
    Dequantize {
        weight: &'a Weight<'a>,
        to: Format,
    },
    /// It writes the result of the tensor's `Scales` step too.
    Quantize {
        from: Format,
        scheme: &'a Scheme,
        codes: &'a Tensor,
    },
    Scales(&'a Tensor),
}

impl<'a> Step<'a> {
    /// A tensor that has the result's name and shape.
    pub(crate) fn result(&self) -> &'a Tensor {
        match self.action {
            Action::Copy | Action::Convert { .. } | Action::Swap { .. } => self.tensor,
            Action::Dequantize { weight, .. } => &weight.result,
            Action::Quantize { codes: result, .. } | Action::Scales(result) => result,
        }
    }

    /// The type that the result was converted or dequantised to.
    pub(crate) fn target(&self) -> Option<Format> {
        match self.action {
            Action::Convert { to, .. } | Action::Dequantize { to, .. } => Some(to),
            _ => None,
        }
    }

    /// The storage of the result. A swap leaves that to the format.
    pub(crate) fn storage(&self) -> Storage {
        self.target().map_or_else(|| self.result().storage.clone(), Storage::Float)
    }

    /// Zero for raw data in a stream.
    pub(crate) fn output_len(&self) -> u64 {
        let len = self.result().bytes.len.unwrap_or(0);
        let count = match self.action {
            Action::Convert { from, .. } => len / from.dtype().size() as u64,
            Action::Dequantize { weight, .. } => len * weight.code.values_in_a_byte() as u64,
            _ => len,
        };
        count.saturating_mul(self.target().map_or(1, |to| to.dtype().size() as u64))
    }
}
