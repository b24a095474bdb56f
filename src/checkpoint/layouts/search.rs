//! What a model's configs claim, and the layouts whose names its tensors have.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};

use super::claims::Claims;
use super::comfy::Listed;
use super::directory::Directory;
use super::layout::{Layout, Method, Purpose};
use super::methods::ClaimReader;
use super::parts::Parts;
use super::survey::Survey;
use super::table::LAYOUTS;
use crate::checkpoint::container::safetensors::QUANTIZATION_METADATA;
use crate::checkpoint::families::tensors::split;
use crate::checkpoint::json::config::ConfigFile;
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::place::{InConfig, InTensor};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::{Storage, Tensor};

pub(super) struct Search<'a, 'q> {
    pub(super) model: &'a Model,
    pub(super) survey: &'q Survey,
    pub(super) directory: Directory<'a>,
    claims: HashMap<&'a Path, Claims>,
    /// The keys of the configs that no method knows.
    pub(super) unknown_keys: Vec<String>,
    /// One entry for each of the model's files.
    listed: Vec<Option<Listed>>,
}

impl<'a, 'q> Search<'a, 'q> {
    pub(super) fn new(model: &'a Model, survey: &'q Survey) -> Result<Self> {
        let mut reader = Reader::new(model);
        let (mut claims, mut unknown_keys, mut listed) =
            (HashMap::<_, Claims>::new(), Vec::new(), Vec::new());
        let configured = model.configs().filter(|(_, config)| config.mentions_quantization());
        let configured: HashSet<&Path> = configured.map(|(file, _)| file.network()).collect();
        for (index, file) in model.files.iter().enumerate() {
            let claims = claims.entry(file.network()).or_default();
            listed.push(None);
            match &file.content {
                // Beside a `config.json`, it describes another copy of the model.
                Content::Config(config)
                    if config.file == ConfigFile::Params && configured.contains(file.network()) =>
                {
                    config.quantizations().with_context(|| file.context())?;
                }
                Content::Config(config) => {
                    let (unknown, likely_method) = (&mut unknown_keys, survey.likely_method());
                    ClaimReader { claims, unknown, likely_method }.add_all(config).with_context(
                        || {
                            let example = survey.first_in(model, file.network());
                            InConfig(file.name.clone(), example.map(InTensor::from))
                        },
                    )?;
                }
                Content::Shard(header) => {
                    let [metadata] = header.metadata([QUANTIZATION_METADATA]);
                    listed[index] = Listed::read(
                        metadata,
                        model.tensors_in(index),
                        &mut reader,
                        &mut unknown_keys,
                    )
                    .with_context(|| file.context())?;
                }
                _ => {}
            }
        }
        reader.close()?;
        let directory = Directory::new(model, |_| true);
        Ok(Self { model, survey, directory, claims, unknown_keys, listed })
    }

    pub(super) fn claims(&self, tensor: &Tensor) -> &Claims {
        &self.claims[self.model.network_of(tensor)]
    }

    pub(super) fn listed(&self, tensor: &Tensor) -> Option<&Listed> {
        self.listed[tensor.bytes.file].as_ref()
    }

    /// Whether a config or a marker says how the tensor's network is quantised.
    pub(super) fn has_method(&self, tensor: &Tensor) -> bool {
        self.listed(tensor).is_some() || !self.claims(tensor).methods.is_empty()
    }

    fn allows(&self, tensor: &Tensor, method: Method) -> bool {
        match (self.listed(tensor), &self.claims(tensor).methods) {
            (Some(listed), _) => {
                let is_integer = matches!(tensor.storage, Storage::Integer(_));
                method == Method::ComfyUi
                    && listed.has_integers(split(tensor.name()).0).unwrap_or(false) == is_integer
            }
            (None, named) => named.is_empty() || named.contains(&method),
        }
    }

    /// The tensors in the network of `near` whose names start with `start`, the shortest first.
    pub(super) fn starting_with(
        &self,
        near: &Tensor,
        start: &str,
    ) -> impl Iterator<Item = (usize, &'a Tensor)> {
        let found = self.directory.starting_with(self.model.network_of(near), start);
        found.iter().map(|&index| (index, &self.model.tensors[index]))
    }

    /// Those that could have `codes` as their codes, each with the stem of the name.
    pub(super) fn layouts(
        &self,
        codes: &'a Tensor,
    ) -> impl Iterator<Item = (&'static Layout, &'a str)> {
        let fitting = LAYOUTS
            .iter()
            .filter_map(|layout| Some((layout, layout.stem(codes.name(), &codes.storage)?)));
        fitting.filter(|(layout, _)| self.allows(codes, layout.method))
    }

    /// The parts of the first layout that has a scale for the tensor with this index.
    pub(super) fn parts_of(&self, codes: usize) -> Result<Option<Parts<'a>>> {
        let tensors = &self.model.tensors;
        let find = |stem: &str, ending: &str| {
            self.directory.companion(&tensors[codes], &[stem, ending].concat())
        };
        for (layout, stem) in self.layouts(&tensors[codes]) {
            let ((endings, kinds), Some(scale_stem)) = (layout.scale, layout.scale_stem(stem))
            else {
                continue;
            };
            for ending in endings {
                let has_type =
                    |&scale: &usize| kinds.iter().any(|kind| kind.holds(&tensors[scale].storage));
                let Some(scale) = find(scale_stem, ending)?.filter(has_type) else { continue };
                let mut parts = Parts { tensors, layout, stem, codes, scale, others: Vec::new() };
                for &(ending, purpose) in layout.others {
                    parts.others.extend(find(stem, ending)?.map(|index| (purpose, index)));
                }
                // Some writers of symmetric GPTQ leave the zero points empty.
                for (purpose, index) in &mut parts.others {
                    let is_empty = *purpose == Purpose::Zeros && tensors[*index].count() == Some(0);
                    if is_empty && self.claims(&tensors[codes]).is_symmetric {
                        *purpose = Purpose::Nothing;
                    }
                }
                if layout.ending(Purpose::State).is_none() || parts.get(Purpose::State).is_some() {
                    return Ok(Some(parts));
                }
            }
        }
        Ok(None)
    }
}
