//! The files that a recipe calls for.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::headers::{Header, config, index, npy, safetensors};
use super::recipe::{Action, Quantization, Step, steps_in_file};
use crate::Dtype;
use crate::checkpoint::access::Access;
use crate::checkpoint::container::Container;
use crate::checkpoint::families::files::RECORDS;
use crate::checkpoint::findings::Kind;
use crate::checkpoint::model::{Content, File, Model};
use crate::checkpoint::tensor::Tensor;

pub(super) const MUST_CHANGE: &str = "unchanged it would misdescribe the new weights";

/// One file of the output: a header, and then each step's result.
pub(crate) struct FilePlan<'a> {
    /// The path within the output's folder, which is empty for a lone file.
    pub(crate) relative: PathBuf,
    /// The bytes of input that it stands for. `None` for a stream.
    pub(crate) input_len: Option<u64>,
    /// The file of the model that it stands for, or one of those, and what they all allow.
    pub(crate) source: usize,
    pub(crate) access: Access,
    /// It is an index, all of whose text is in the header.
    pub(super) is_index: bool,
    pub(super) header: Header,
    /// Zeros fill each step's result up to a multiple of this.
    pub(super) alignment: u64,
    pub(crate) steps: Vec<Step<'a>>,
}

impl<'a> FilePlan<'a> {
    /// Each step, and the bytes of the file that it fills.
    pub(crate) fn placed(&self) -> impl Iterator<Item = (&Step<'a>, Range<u64>)> {
        self.steps.iter().scan(self.header.len(), |end, step| {
            let start = std::mem::replace(
                end,
                end.saturating_add(step.output_len().next_multiple_of(self.alignment)),
            );
            Some((step, start..*end))
        })
    }

    pub(crate) fn len(&self) -> u64 {
        self.placed().last().map_or(self.header.len(), |(_, place)| place.end)
    }
}

impl Model {
    /// The one file that a lone file's recipe makes in the `container`.
    pub(crate) fn plan_lone<'a>(
        &'a self,
        container: Container,
        recipe: &[Step<'a>],
        quantization: Quantization<'_>,
    ) -> Result<FilePlan<'a>> {
        let file = &self.files[0];
        if let Some(step) =
            recipe.iter().find(|step| step.tensor.has_blocks() && !step.changes_values())
        {
            let kind = step.tensor.as_stored().storage.name();
            bail!(self.blame(step.tensor, anyhow!("only a GGUF can hold its type {kind}; `lanecast dequantize` makes plain floats of all")));
        }
        let planned = match (container, recipe, &file.content) {
            (Container::Raw, ..) => Ok((Header::default(), recipe.to_vec())),
            (Container::Npy, &[step], content) => {
                let old = if let Content::Npy(header) = content { Some(header) } else { None };
                npy::after(old, step).map(|header| (header.into(), vec![step]))
            }
            (Container::Npy, ..) => Err(anyhow!(
                "a .npy file holds one tensor, but there are {}; write safetensors",
                recipe.len()
            )),
            _ => self.as_safetensors(0, recipe, quantization),
        };
        planned.map(|(header, steps)| self.lone_file(header, steps)).with_context(|| file.context())
    }

    /// A file that stands for all of a model which is no folder.
    pub(super) fn lone_file<'a>(&self, header: Header, steps: Vec<Step<'a>>) -> FilePlan<'a> {
        let access = self
            .own_files()
            .iter()
            .map(|file| file.input.access())
            .reduce(Access::and)
            .unwrap_or(Access::OPEN);
        FilePlan {
            relative: PathBuf::new(),
            input_len: self.len(),
            source: 0,
            access,
            is_index: false,
            header,
            alignment: 1,
            steps,
        }
    }

    /// The `steps` take the place of the file with this index.
    fn as_safetensors<'a>(
        &self,
        index: usize,
        steps: &[Step<'a>],
        quantization: Quantization<'_>,
    ) -> Result<(Header, Vec<Step<'a>>)> {
        let is_changed =
            steps.len() != self.tensors_in(index).len() || steps.iter().any(Step::changes_values);
        let metadata = match &self.files[index].content {
            Content::Shard(header) => header.metadata.as_ref(),
            _ => None,
        };
        let metadata = metadata
            .map(|(text, at)| (safetensors::metadata_after(text, quantization, is_changed), *at));
        safetensors::plan(self, metadata, steps)
    }

    /// The files that a folder's recipe makes, in the order of the model's. `quantization` takes a folder. `planned`
    /// has what takes the place of some files, by their indexes.
    pub(crate) fn plan<'a, 'q>(
        &'a self,
        recipe: &[Step<'a>],
        quantization: impl Fn(&Path) -> Quantization<'q>,
        mut planned: HashMap<usize, Vec<FilePlan<'a>>>,
    ) -> Result<Vec<FilePlan<'a>>> {
        let steps_of = |file: usize| steps_in_file(recipe, file);
        let dtypes = self.config_dtypes(recipe);
        let methods =
            HashSet::<_>::from_iter(self.files.iter().filter_map(|file| match &file.content {
                Content::Config(config) => Some((file.network(), config.quant_method.as_deref()?)),
                _ => None,
            }));
        // It only tells how its network was quantised.
        let is_record = |file: &File| {
            let writers = RECORDS
                .iter()
                .filter(|(name, _)| *name == file.own_name())
                .flat_map(|(_, writers)| *writers);
            !file.is_kept
                && writers.into_iter().any(|&method| methods.contains(&(file.network(), method)))
        };
        let plan = |index, file: &'a File| {
            let (steps, quantization) = (steps_of(index), quantization(file.network()));
            let copy =
                || (Header::default(), vec![Step { tensor: &file.whole, action: Action::Copy }]);
            let (header, steps) = match &file.content {
                Content::Other if quantization.removes_old() && is_record(file) => {
                    return Ok(None);
                }
                Content::Other => copy(),
                _ if file.is_kept => {
                    ensure!(
                        !self.must_change(file, recipe, quantization)?,
                        Kind::MustChange.because(MUST_CHANGE)
                    );
                    copy()
                }
                Content::Shard(_) | Content::Gguf(_) | Content::Npy(_) | Content::Raw => {
                    self.as_safetensors(index, steps, quantization)?
                }
                Content::Index(index) => {
                    let tensors = index.shards.iter().flat_map(|&shard| self.tensors_in(shard));
                    let steps = index.shards.iter().flat_map(|&shard| steps_of(shard));
                    (index::after(index, tensors, steps)?.into(), Vec::new())
                }
                Content::Config(config) => {
                    let text =
                        config::after(config, dtypes.get(file.network()).copied(), quantization)?;
                    let Some(text) = text else { return Ok(None) };
                    (text.into(), Vec::new())
                }
            };
            anyhow::Ok(Some(FilePlan {
                relative: file.relative.clone(),
                input_len: file.input.len(),
                source: index,
                access: file.input.access(),
                is_index: matches!(file.content, Content::Index(_)) && !file.is_kept,
                header,
                alignment: 1,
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

    /// The type that the config of each converted network gets.
    pub(super) fn config_dtypes(&self, recipe: &[Step<'_>]) -> HashMap<&Path, Dtype> {
        let files = self.files.iter().enumerate();
        files
            .filter_map(|(index, file)| {
                Some((file.network(), steps_in_file(recipe, index).iter().find_map(config_dtype)?))
            })
            .collect()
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
