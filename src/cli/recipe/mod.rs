//! A recipe maps a model's tensors: it gives a step for each, in the model's order.

pub(super) mod convert;
pub(super) mod swap;

use super::tensor::{Storage, Tensor};
use crate::Format;

/// What becomes of one tensor.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub(super) tensor: &'a Tensor,
    pub(super) action: Action,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Copy,
    Convert { from: Format, to: Format },
    Swap { width: usize },
}

impl Step<'_> {
    /// The storage of the result. A swap leaves that to the format.
    pub(super) fn storage(&self) -> Storage {
        match self.action {
            Action::Convert { to, .. } => Storage::Float(to),
            Action::Copy | Action::Swap { .. } => self.tensor.storage.clone(),
        }
    }

    /// Zero for raw data in a stream.
    pub(super) fn output_len(&self) -> u64 {
        self.action.output_len(self.tensor.bytes.len.unwrap_or(0))
    }
}

impl Action {
    /// Bytes in one element of the input.
    pub(super) fn width(self) -> usize {
        match self {
            Self::Copy => 1,
            Self::Convert { from, .. } => from.dtype().size(),
            Self::Swap { width } => width,
        }
    }

    /// Bytes written for `bytes` read.
    pub(super) fn output_len(self, bytes: u64) -> u64 {
        match self {
            Self::Convert { to, .. } => {
                (bytes / self.width() as u64).saturating_mul(to.dtype().size() as u64)
            }
            Self::Copy | Self::Swap { .. } => bytes,
        }
    }
}
