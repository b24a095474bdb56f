//! A recipe maps a model's tensors: it gives a step for each that is written, in the model's order.

pub(crate) mod convert;
pub(crate) mod dequantize;
pub(crate) mod plain_modules;
pub(crate) mod quantize;

use std::collections::HashMap;

use anyhow::{Result, bail};
use serde_json::Value;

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
        weight: &'a Weight,
        to: Format,
    },
    /// A weight has two such steps: for its codes, and for its scales.
    Quantize {
        from: Format,
        scheme: &'a Scheme,
        result: &'a Tensor,
        is_scales: bool,
    },
}

impl<'a> Step<'a> {
    /// A tensor that has the result's name and shape.
    pub(crate) fn result(&self) -> &'a Tensor {
        match self.action {
            Action::Copy | Action::Convert { .. } | Action::Swap { .. } => self.tensor,
            Action::Dequantize { weight, .. } => &weight.result,
            Action::Quantize { result, .. } => result,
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
            Action::Dequantize { weight, .. } => weight.count(),
            _ => len,
        };
        count.saturating_mul(self.target().map_or(1, |to| to.dtype().size() as u64))
    }
}

/// What becomes of all that a folder's configs and metadata say of its quantisation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quantization<'a> {
    Keep,
    Remove,
    Set(&'a Value),
}

pub(crate) fn steps_in_file<'r, 'a>(recipe: &'r [Step<'a>], file: usize) -> &'r [Step<'a>] {
    let start_of = |file| recipe.partition_point(|step| step.tensor.bytes.file < file);
    &recipe[start_of(file)..start_of(file + 1)]
}

/// Refuses a result that has the name of another tensor's.
pub(crate) fn check_names<'a>(steps: impl Iterator<Item = &'a Step<'a>> + Clone) -> Result<()> {
    let renamed = steps.clone().filter(|step| step.result().name() != step.tensor.name());
    let sources: HashMap<&str, &Tensor> =
        renamed.map(|step| (step.result().name(), step.tensor)).collect();
    for step in steps {
        if let Some(other) =
            sources.get(step.result().name()).filter(|other| other.name() != step.tensor.name())
        {
            bail!(
                "{} and {} would both become \"{}\"",
                other.quoted(),
                step.tensor.quoted(),
                step.result().label()
            );
        }
    }
    Ok(())
}
