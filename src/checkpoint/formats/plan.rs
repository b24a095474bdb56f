//! The files that a recipe calls for.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{Content, File, Model};
use crate::Dtype;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::write::recipe::{Action, Step};

/// One file of the output: a header, and then each step's result.
pub(crate) struct FilePlan<'a> {
    pub(crate) file: &'a File,
    pub(crate) header: Vec<u8>,
    pub(crate) steps: Vec<Step<'a>>,
}

/// What becomes of all that a folder's configs and metadata say of its quantisation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quantization<'a> {
    Keep,
    Remove,
    Set(&'a Value),
}

impl<'a> FilePlan<'a> {
    /// Each step, and the bytes of the file that it fills.
    pub(crate) fn placed(&self) -> impl Iterator<Item = (&Step<'a>, Range<u64>)> {
        self.steps.iter().scan(self.header.len() as u64, |end, step| {
            let start = std::mem::replace(end, end.saturating_add(step.output_len()));
            Some((step, start..*end))
        })
    }

    pub(crate) fn len(&self) -> u64 {
        self.placed().last().map_or(self.header.len() as u64, |(_, place)| place.end)
    }
}

impl Model {
    /// The output's files, in the order of the model's. `quantization` takes a folder.
    pub(crate) fn plan<'a, 'q>(
        &'a self,
        recipe: &[Step<'a>],
        quantization: impl Fn(&Path) -> Quantization<'q>,
    ) -> Result<Vec<FilePlan<'a>>> {
        let steps_of = |file: usize| steps_in_file(recipe, file);
        let converted = |(index, file): (_, &'a File)| {
            Some((file.network(), steps_of(index).iter().find_map(config_dtype)?))
        };
        let dtypes: HashMap<&Path, Dtype> =
            self.files.iter().enumerate().filter_map(converted).collect();
        let plan = |index, file: &'a File| {
            let (steps, quantization) = (steps_of(index), quantization(file.network()));
            let (header, steps) = match &file.content {
                Content::Safetensors(header) => header.plan(steps, quantization)?,
                Content::Npy(header) => (header.after(steps[0])?, steps.to_vec()),
                Content::Raw => (Vec::new(), steps.to_vec()),
                Content::Index(index) => {
                    let tensors = index.shards.iter().flat_map(|&shard| self.tensors_in(shard));
                    let steps = index.shards.iter().flat_map(|&shard| steps_of(shard));
                    (index.after(tensors, steps)?, Vec::new())
                }
                Content::Config(config) => {
                    let text = config.after(dtypes.get(file.network()).copied(), quantization)?;
                    let Some(text) = text else { return Ok(None) };
                    (text, Vec::new())
                }
                Content::Other(tensor) => (Vec::new(), vec![Step { tensor, action: Action::Copy }]),
            };
            anyhow::Ok(Some(FilePlan { file, header, steps }))
        };
        let plans = self
            .files
            .iter()
            .enumerate()
            .map(|(index, file)| plan(index, file).with_context(|| file.name.clone()));
        plans.filter_map(Result::transpose).collect()
    }
}

pub(crate) fn steps_in_file<'r, 'a>(recipe: &'r [Step<'a>], file: usize) -> &'r [Step<'a>] {
    let start_of = |file| recipe.partition_point(|step| step.tensor.bytes.file < file);
    &recipe[start_of(file)..start_of(file + 1)]
}

/// Refuses a result that has the name of another tensor's.
pub(super) fn check_names<'a>(steps: impl Iterator<Item = &'a Step<'a>> + Clone) -> Result<()> {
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

/// A config never names an 8-bit type, since no model can be computed in one.
fn config_dtype(step: &Step<'_>) -> Option<Dtype> {
    Some(step.target()?.dtype()).filter(|dtype| dtype.small().is_none())
}
