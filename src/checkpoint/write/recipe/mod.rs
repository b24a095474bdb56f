//! A recipe maps a model's tensors: it gives a step for each that is written, in the model's order.

pub(crate) mod convert;
pub(crate) mod dequantize;
pub(crate) mod exemptions;
pub(crate) mod importance;
pub(crate) mod mix;
pub(crate) mod plain_modules;
pub(crate) mod quantize;
pub(crate) mod stacks;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail};
use serde_json::Value;

use crate::checkpoint::container::gguf::Metadata;
use crate::checkpoint::layouts::{Scheme, Weight, WeightPart};
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::{BlockEncoding, Format, GlobalScale};
use exemptions::Exempted;
use mix::MixedWeight;
use stacks::Stack;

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
    /// Of records whose fields have these widths.
    Swap {
        widths: &'a [usize],
    },
    Dequantize {
        weight: &'a Weight,
        to: Format,
    },
    /// A weight has such a step for each of its results.
    Quantize {
        weight: &'a ChosenWeight<'a>,
        part: WeightPart,
        result: &'a Tensor,
    },
    Stack(&'a Stack<'a>),
    /// Into ggml's blocks.
    Mix(&'a MixedWeight<'a>),
}

/// A matrix that is quantised.
pub(crate) struct ChosenWeight<'a> {
    /// What gives its values, and their type.
    pub(crate) source: Step<'a>,
    pub(crate) from: Format,
    /// The type that the model is converted to, if any.
    pub(crate) to: Option<Format>,
    pub(crate) shape: [u64; 2],
    pub(crate) scheme: &'a Scheme,
    results: Box<[(WeightPart, Tensor)]>,
    /// This is `None` if the scheme has no global scale.
    pub(crate) set: Option<Arc<FusedSet<'a>>>,
}

impl ChosenWeight<'_> {
    /// The type that a loader will hold it in.
    pub(crate) fn loaded(&self) -> Format {
        self.to.unwrap_or(self.from)
    }

    /// The weight's fused set must have been measured.
    pub(crate) fn encoding(&self) -> BlockEncoding {
        let encoding = self.scheme.encoding(self.loaded());
        let global = self.set.as_ref().map(|set| GlobalScale::Divide(set.global_scale()));
        global.map_or(encoding, |global| encoding.with_global_scale(global))
    }
}

/// The weights that share a global scale.
#[derive(Default)]
pub(crate) struct FusedSet<'a> {
    /// The source of each, and its type.
    pub(crate) members: Vec<(Step<'a>, Format)>,
    /// The bits of the largest magnitude that has been seen in them.
    largest: AtomicU32,
}

impl FusedSet<'_> {
    pub(crate) fn raise_largest(&self, magnitude: f32) {
        self.largest.fetch_max(magnitude.to_bits(), Ordering::Relaxed);
    }

    /// FP4 ends at 6, so the greatest plain scale becomes 256. That leaves the search some room below
    /// the 448 at which E4M3 ends.
    pub(crate) fn global_scale(&self) -> f32 {
        match self.largest.load(Ordering::Relaxed) {
            0 => 1.0,
            bits => (256.0 * 6.0 / f32::from_bits(bits)).min(f32::MAX),
        }
    }
}

/// The recipe that changes nothing.
pub(crate) fn copies(model: &Model) -> Vec<Step<'_>> {
    model.own_tensors().iter().map(|tensor| Step { tensor, action: Action::Copy }).collect()
}

impl<'a> Step<'a> {
    /// A tensor that has the result's name and shape.
    pub(crate) fn result(&self) -> &'a Tensor {
        match self.action {
            Action::Copy | Action::Convert { .. } | Action::Swap { .. } => self.tensor,
            Action::Dequantize { weight, .. } => &weight.result,
            Action::Quantize { result, .. } => result,
            Action::Stack(stack) => &stack.result,
            Action::Mix(weight) => &weight.result,
        }
    }

    /// The type that the result was converted or dequantised to.
    pub(crate) fn target(&self) -> Option<Format> {
        match self.action {
            Action::Convert { to, .. } | Action::Dequantize { to, .. } => Some(to),
            Action::Stack(stack) => Some(stack.to),
            _ => None,
        }
    }

    pub(crate) fn changes_values(&self) -> bool {
        match self.action {
            Action::Copy | Action::Swap { .. } => false,
            Action::Convert { from, to } => from.dtype() != to.dtype() || self.tensor.has_blocks(),
            _ => true,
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
            _ => return len,
        };
        count.saturating_mul(self.target().map_or(1, |to| to.dtype().size() as u64))
    }
}

/// What becomes of all that a folder's configs and metadata say of its quantisation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quantization<'a> {
    Keep,
    /// It stays, but no longer covers some modules.
    Exempt(&'a Exempted<'a>),
    Remove,
    Set {
        new: &'a Value,
        /// The model was quantised before.
        removes_old: bool,
        /// A config that names no type gets one.
        adds_dtype: bool,
    },
    /// A GGUF gets this metadata.
    Mix(&'a Metadata),
    /// A GGUF's gets the other byte order.
    Swap,
}

impl Quantization<'_> {
    pub(crate) fn removes_old(self) -> bool {
        matches!(self, Self::Remove | Self::Set { removes_old: true, .. })
    }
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
