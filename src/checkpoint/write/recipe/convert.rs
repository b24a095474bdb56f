//! Every plain float gets one type, unless it is kept, or the model would suffer for it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, bail};

use super::{Action, Step};
use crate::checkpoint::families::gguf::WeightName;
use crate::checkpoint::families::tensors::{holds_matrices, is_wide_on_purpose};
use crate::checkpoint::model::paths::types_in;
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::{Dtype, Format};

/// What the user asks of the plain floats.
#[derive(Clone, Copy)]
pub(crate) struct Cast<'a> {
    pub(crate) to: Format,
    pub(crate) keep_types: &'a [Dtype],
    /// Nothing stays wide unless it is kept.
    pub(crate) takes_all: bool,
    /// The result is a GGUF, in which only some kinds of weight may change their type.
    pub(crate) is_for_gguf: bool,
}

/// Whoever saved most of a model in 16 bits had a reason for each tensor that has more.
struct Majorities<'a> {
    /// For each file, its network and the type in its name. Those tell one copy of a network from another.
    copies: Vec<(&'a Path, Option<Dtype>)>,
    /// How many more values have 16 bits than have more.
    leads: HashMap<(&'a Path, Option<Dtype>), i128>,
}

impl<'a> Majorities<'a> {
    fn new(model: &'a Model, plain: impl Iterator<Item = Step<'a>>) -> Self {
        let copies = model.files.iter().map(|file| {
            (file.network(), types_in(&file.own_name()).next().map(|(_, dtype)| dtype))
        });
        let (copies, mut leads) = (Vec::from_iter(copies), HashMap::<_, i128>::new());
        for step in plain {
            let sign = match step.storage().dtype().map(Dtype::size) {
                Some(2) => 1,
                Some(4..) => -1,
                _ => 0,
            };
            *leads.entry(copies[step.tensor.bytes.file]).or_default() +=
                sign * i128::from(step.result().count().unwrap_or(0));
        }
        let singles = model.configs().filter(|(_, config)| config.dtype == Some(Dtype::F32));
        let singles = HashSet::<_>::from_iter(singles.map(|(file, _)| file.network()));
        leads.retain(|(network, _), _| !singles.contains(network));
        Self { copies, leads }
    }

    fn is_among_narrow_ones(&self, tensor: &Tensor) -> bool {
        self.leads.get(&self.copies[tensor.bytes.file]).is_some_and(|&lead| lead > 0)
    }
}

impl Cast<'_> {
    /// Turns the copies among `steps` into conversions. `is_quantized` has an entry for each, and
    /// `stays` takes its index. Returns the tensors that stay wide although the user does not keep them.
    pub(crate) fn apply<'a>(
        self,
        model: &'a Model,
        steps: &mut [Step<'a>],
        is_quantized: &[bool],
        mut stays: impl FnMut(usize) -> bool,
    ) -> Result<Vec<&'a Tensor>> {
        let plain = steps.iter().zip(is_quantized).filter(|(_, is_quantized)| !**is_quantized);
        let (majorities, mut spared) =
            (Majorities::new(model, plain.map(|(&step, _)| step)), Vec::new());
        let size = self.to.dtype().size();
        for (index, Step { tensor, action }) in steps.iter_mut().enumerate() {
            let file = model.file_of(tensor);
            let is_kept = stays(index)
                || is_quantized[index]
                || file.is_kept
                || !matches!(action, Action::Copy);
            match (&tensor.storage, &file.content) {
                (&Storage::Float(from), _)
                    if !is_kept && !self.keep_types.contains(&from.dtype()) =>
                {
                    let is_wide = from.dtype().size() > 2
                        && size <= 2
                        && (is_wide_on_purpose(tensor.name())
                            || majorities.is_among_narrow_ones(tensor));
                    let is_too_fine = size == 1 && !holds_matrices(tensor.name(), tensor.extents());
                    let is_spared = if self.is_for_gguf {
                        WeightName::of(tensor).is_none()
                    } else {
                        is_wide || is_too_fine
                    };
                    match is_spared && model.has_names() && !self.takes_all {
                        true if self.is_for_gguf && from.dtype() == self.to.dtype() => {}
                        true => spared.push(*tensor),
                        false => *action = Action::Convert { from, to: self.to },
                    }
                }
                (_, Content::Npy(header)) => bail!(
                    "{}: its type '{}' is not f64, f32, f16 or bf16, nor an 8-bit float",
                    file.name,
                    header.written_type()
                ),
                _ => {}
            }
        }
        Ok(spared)
    }
}
