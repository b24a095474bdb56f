//! The files that a recipe calls for.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::headers::{config, index, npy, safetensors};
use super::recipe::{Action, Quantization, Step, steps_in_file};
use crate::Dtype;
use crate::checkpoint::formats::config::Config;
use crate::checkpoint::model::{Content, File, Model};
use crate::checkpoint::tensor::Tensor;

pub(super) const MUST_CHANGE: &str =
    "--keep-file names it, but unchanged it would misdescribe the new weights";

/// One file of the output: a header, and then each step's result.
pub(crate) struct FilePlan<'a> {
    /// The path within the output's folder, which is empty for a lone file.
    pub(crate) relative: PathBuf,
    /// The bytes of input that it stands for. `None` for a stream.
    pub(crate) input_len: Option<u64>,
    pub(crate) header: Vec<u8>,
    pub(crate) steps: Vec<Step<'a>>,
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
    /// The output's files, in the order of the model's. `quantization` takes a folder. `planned`
    /// has what takes the place of some files, by their indexes.
    pub(crate) fn plan<'a, 'q>(
        &'a self,
        recipe: &[Step<'a>],
        quantization: impl Fn(&Path) -> Quantization<'q>,
        mut planned: HashMap<usize, Vec<FilePlan<'a>>>,
    ) -> Result<Vec<FilePlan<'a>>> {
        let steps_of = |file: usize| steps_in_file(recipe, file);
        let converted = |(index, file): (_, &'a File)| {
            Some((file.network(), steps_of(index).iter().find_map(config_dtype)?))
        };
        let dtypes: HashMap<&Path, Dtype> =
            self.files.iter().enumerate().filter_map(converted).collect();
        let plan = |index, file: &'a File| {
            let (steps, quantization) = (steps_of(index), quantization(file.network()));
            let copy = || (Vec::new(), vec![Step { tensor: &file.whole, action: Action::Copy }]);
            let (header, steps) = match &file.content {
                Content::Other if quantization.removes_old() && self.is_record(file) => {
                    return Ok(None);
                }
                Content::Other => copy(),
                _ if file.is_kept => {
                    ensure!(!self.must_change(file, recipe, quantization)?, MUST_CHANGE);
                    copy()
                }
                Content::Safetensors(header) => {
                    safetensors::plan(self, header.metadata.as_ref(), steps, quantization)?
                }
                Content::Npy(header) => (npy::after(header, steps[0])?, steps.to_vec()),
                Content::Raw => (Vec::new(), steps.to_vec()),
                Content::Index(index) => {
                    let tensors = index.shards.iter().flat_map(|&shard| self.tensors_in(shard));
                    let steps = index.shards.iter().flat_map(|&shard| steps_of(shard));
                    (index::after(index, tensors, steps)?, Vec::new())
                }
                Content::Config(config) => {
                    let text =
                        config::after(config, dtypes.get(file.network()).copied(), quantization)?;
                    let Some(text) = text else { return Ok(None) };
                    (text, Vec::new())
                }
            };
            anyhow::Ok(Some(FilePlan {
                relative: file.relative.clone(),
                input_len: file.input.len(),
                header,
                steps,
            }))
        };
        let mut plans = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            match planned.remove(&index) {
                Some(others) => plans.extend(others),
                None => plans.extend(plan(index, file).with_context(|| file.context())?),
            }
        }
        Ok(plans)
    }

    /// Whether a file only tells how its network was quantised, and the user does not keep it.
    fn is_record(&self, file: &File) -> bool {
        let methods: &[_] = match &*file.own_name() {
            _ if file.is_kept => return false,
            "quant_log.csv" => &["gptq", "awq"],
            "quantization_config.json" => &["compressed-tensors", "bitsandbytes"],
            "recipe.yaml" => &["compressed-tensors"],
            _ => return false,
        };
        self.files.iter().filter(|other| other.network() == file.network()).any(|other| {
            matches!(&other.content, Content::Config(Config { quant_method: Some(method), .. }) if methods.contains(&&**method))
        })
    }

    /// Whether a loader would be misled by a copy of the file. An old dtype or size does no harm.
    fn must_change(
        &self,
        file: &File,
        recipe: &[Step<'_>],
        quantization: Quantization<'_>,
    ) -> Result<bool> {
        Ok(match &file.content {
            Content::Config(old) => {
                config::after(old, None, quantization)?.as_ref() != Some(&old.text)
            }
            Content::Index(index) => index.shards.iter().any(|&shard| {
                let names = steps_in_file(recipe, shard).iter().map(|step| step.result().name());
                names.ne(self.tensors_in(shard).iter().map(Tensor::name))
            }),
            _ => false,
        })
    }
}

/// A config never names an 8-bit type, since no model can be computed in one.
fn config_dtype(step: &Step<'_>) -> Option<Dtype> {
    let target = match step.action {
        Action::Quantize { weight, .. } => weight.to,
        _ => step.target(),
    };
    Some(target?.dtype()).filter(|dtype| dtype.size() > 1)
}
