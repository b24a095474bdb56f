//! What each tensor of a model is to `dequantize`.

use std::collections::BTreeMap;

use super::comfy::is_marker;
use super::modules::split;
use super::table::BARE;
use super::weight::Weight;
use crate::checkpoint::blocks::Block;
use crate::checkpoint::formats::{Content, Model};
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::{counted, list};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Plain,
    /// With an index into the weights.
    Codes(usize),
    Scale(usize),
    /// FP8 that has no scale, and needs none.
    Bare,
    /// It means something only while the model is quantised.
    Leftover,
}

pub(crate) struct Roles<'a> {
    /// In the order of the model's tensors.
    pub(crate) roles: Vec<Role>,
    pub(crate) weights: Vec<Weight<'a>>,
    /// Warnings of what may make the weights' values wrong.
    pub(crate) doubts: Vec<String>,
}

impl Roles<'_> {
    pub(crate) fn all_plain(model: &Model) -> Self {
        let (weights, doubts) = Default::default();
        Self { roles: vec![Role::Plain; model.tensors.len()], weights, doubts }
    }

    pub(crate) fn with_role<'m>(
        &self,
        model: &'m Model,
        wanted: Role,
    ) -> impl Iterator<Item = &'m Tensor> {
        let tensors = model.tensors.iter().zip(&self.roles);
        tensors.filter(move |(_, role)| **role == wanted).map(|(tensor, _)| tensor)
    }

    /// How many leftovers there are of each kind, which is the last word of a name.
    pub(crate) fn dropped<'m>(&self, model: &'m Model) -> BTreeMap<&'m str, usize> {
        let mut counts = BTreeMap::new();
        for tensor in self.with_role(model, Role::Leftover) {
            *counts.entry(split(tensor.name()).1).or_default() += 1;
        }
        counts
    }

    /// The scales of activations are scalars as a rule, so anything larger may be a parameter.
    pub(crate) fn doubtful_leftovers(&self, model: &Model) -> Option<String> {
        let large = self
            .with_role(model, Role::Leftover)
            .filter(|tensor| tensor.count() > Some(1) && !is_marker(tensor));
        let names = Vec::from_iter(large.map(Tensor::name));
        (!names.is_empty()).then(|| {
            format!(
                "these are dropped as scales of activations or of the cache, but have more than one \
                 value: {}; if the plain model needs them, --keep them",
                list(&names)
            )
        })
    }

    /// A warning if `--block` was given and no weight has such blocks.
    pub(crate) fn ignored_block(&self, given: Option<Block>) -> Option<String> {
        let block =
            given.filter(|&block| self.weights.iter().all(|weight| weight.block != block))?;
        Some(format!(
            "--block is ignored: it asks for {block}, but every weight here has blocks that its \
             layout fixes, or no scales"
        ))
    }

    /// The name of each layout, with its blocks, and how many weights have it.
    pub(crate) fn layouts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for role in &self.roles {
            let name = match *role {
                Role::Codes(index) => {
                    let Weight { layout, block, .. } = self.weights[index];
                    format!("{}, {block}", layout.name)
                }
                Role::Bare => BARE.into(),
                Role::Plain | Role::Scale(_) | Role::Leftover => continue,
            };
            *counts.entry(name).or_default() += 1;
        }
        counts
    }

    /// FP8 with no scale is odd beside scaled weights or ComfyUI's markers, and in what is named as a
    /// shard but has no index.
    pub(crate) fn doubtful_bare(&self, model: &Model) -> Option<String> {
        let has_index = model.files.iter().any(|file| matches!(file.content, Content::Index(_)));
        let is_odd = self.roles.iter().any(|role| !matches!(role, Role::Plain | Role::Bare))
            || !has_index && model.files.iter().any(|file| file.name.contains("-of-"));
        let names = Vec::from_iter(self.with_role(model, Role::Bare).map(Tensor::name));
        (is_odd && !names.is_empty()).then(|| {
            format!(
                "no scale was found for {}, so it is taken to be 1: {}; \
                 if the scales are in other files, give the whole folder",
                counted(names.len(), "FP8 tensor"),
                list(&names)
            )
        })
    }
}
