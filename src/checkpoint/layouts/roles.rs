//! What each tensor of a model is to one who reads it as plain floats.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use anyhow::{Result, anyhow, ensure};

use super::comfy::is_marker;
use super::survey::{is_cache_part, split};
use super::table::BARE;
use super::weight::Weight;
use crate::checkpoint::block::Block;
use crate::checkpoint::fault::{Advised, Remedy};
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::{counted, list};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Plain,
    /// The codes of the weight that has this index.
    Codes(usize),
    /// Any other part of the weight that has this index.
    Companion(usize),
    /// FP8 that has no scale, and needs none.
    Bare,
    /// It means something only while the model is quantised.
    Leftover,
    /// The tensor is refused. The number is an index into the refusals.
    Refused(usize),
}

/// When a module that cannot be read is refused.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Refuse {
    AtOnce,
    WhenRead,
}

/// Why a module cannot be read.
pub(crate) struct Refusal {
    /// The index of the tensor that its message names.
    pub(crate) tensor: usize,
    /// What that tensor would have become, if it is the codes of a known layout.
    pub(crate) result: Option<Box<str>>,
    cause: String,
    remedy: Option<Remedy>,
}

impl Refusal {
    pub(super) fn new(tensor: usize, result: Option<Box<str>>, error: anyhow::Error) -> Self {
        let (cause, remedy) = match error.downcast() {
            Ok(Advised(cause, remedy)) => (cause, Some(remedy)),
            Err(error) => (format!("{error:#}"), None),
        };
        Self { tensor, result, cause, remedy }
    }

    pub(crate) fn error(&self, model: &Model) -> anyhow::Error {
        let cause = self.cause.clone();
        let error = match self.remedy {
            Some(remedy) => Advised(cause, remedy).into(),
            None => anyhow!(cause),
        };
        model.blame(&model.tensors[self.tensor], error)
    }
}

pub(crate) struct Roles {
    /// The role of each of the model's tensors, in their order.
    pub(crate) roles: Vec<Role>,
    pub(crate) weights: Vec<Weight>,
    /// Warnings of what may make the weights' values wrong.
    pub(crate) doubts: Vec<String>,
    pub(crate) refusals: Vec<Refusal>,
    /// The tensors that are refused for another's sake, each with an index into the refusals.
    pub(super) doubted: BTreeMap<usize, usize>,
}

impl Roles {
    pub(crate) fn all_plain(model: &Model) -> Self {
        let (weights, doubts, refusals, doubted) = Default::default();
        Self { roles: vec![Role::Plain; model.tensors.len()], weights, doubts, refusals, doubted }
    }

    /// Whether anything is to be dequantised.
    pub(crate) fn has_weights(&self) -> bool {
        self.roles.iter().any(|role| matches!(role, Role::Codes(_) | Role::Bare))
    }

    /// Why the tensor with this index cannot be read, if it cannot.
    pub(crate) fn refusal_of(&self, tensor: usize) -> Option<&Refusal> {
        match self.roles[tensor] {
            Role::Refused(refusal) => Some(&self.refusals[refusal]),
            _ => Some(&self.refusals[*self.doubted.get(&tensor)?]),
        }
    }

    /// Returns the role of the tensors that it concerns.
    pub(super) fn refuse(&mut self, model: &Model, when: Refuse, refusal: Refusal) -> Result<Role> {
        ensure!(when == Refuse::WhenRead, refusal.error(model));
        self.refusals.push(refusal);
        Ok(Role::Refused(self.refusals.len() - 1))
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
        let large = self.with_role(model, Role::Leftover).filter(|tensor| {
            tensor.count() > Some(1) && !is_marker(tensor) && !is_cache_part(tensor.name())
        });
        let names = Vec::from_iter(large.map(Tensor::name));
        (!names.is_empty()).then(|| {
            format!(
                "these are dropped as scales of activations or of the cache, but have more than one \
                 value: {}",
                list(&names)
            )
        })
    }

    /// A warning if a block was given with `option` and no weight has such blocks.
    pub(crate) fn ignored_block(&self, option: &str, given: Option<Block>) -> Option<String> {
        let block =
            given.filter(|&block| self.weights.iter().all(|weight| weight.block != block))?;
        Some(format!(
            "{option} is ignored: it asks for {block}, but every weight here has blocks that its \
             layout fixes, or no scales"
        ))
    }

    /// The name of each layout, with its blocks, and how many weights have it.
    pub(crate) fn layouts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for role in &self.roles {
            let name = match *role {
                Role::Codes(index) => {
                    let Weight { layout, block, integers, .. } = &self.weights[index];
                    let bits = integers.as_ref().map(|it| format!(", {} bits", it.codes.bits));
                    format!("{}{}, {block}", layout.name, bits.unwrap_or_default())
                }
                Role::Bare => BARE.into(),
                Role::Plain | Role::Companion(_) | Role::Leftover | Role::Refused(_) => continue,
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
            || !has_index && model.files.iter().any(|file| file.without_shard_number().1.is_some());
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

/// A scale is chosen so that its weight's largest value becomes the type's. A plain cast hardly
/// ever gives that value.
pub(crate) fn seemingly_scaled(names: &[&str]) -> Option<String> {
    (!names.is_empty()).then(|| {
        format!(
            "no scale was found for these, but they reach exactly their type's largest value, as \
             scaled weights do: {}; the values are probably wrong, so look for the scales in the \
             model's other files",
            list(names)
        )
    })
}

/// The warning for those of `weights` that have turned out to have such zero points.
pub(crate) fn disputed_zeros(weights: &[Weight]) -> Option<String> {
    let disputed = weights.iter().filter(|weight| weight.has_disputed_zero.load(Ordering::Relaxed));
    let names = Vec::from_iter(disputed.map(|weight| weight.result.name()));
    (!names.is_empty()).then(|| {
        format!(
            "loaders disagree about a zero point of GPTQ that is stored as all ones, and these have \
             some: {}; they are read as GPTQModel reads them, so check the result with `lanecast diff`",
            list(&names)
        )
    })
}
