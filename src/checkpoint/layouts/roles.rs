//! What each tensor of a model is to one who reads it as plain floats.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::table::BARE;
use super::weight::Weight;
use crate::checkpoint::block::Block;
use crate::checkpoint::families::tensors::split;
use crate::checkpoint::findings::{Finding, Kind, is_accident};
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::list;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Plain,
    /// The codes of the weight that has this index.
    Codes(usize),
    /// Any other part of the weight that has this index.
    Companion(usize),
    /// FP8 that has no scale and needs none, or ggml's blocks, which are read with theirs.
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
    finding: Finding,
}

impl Refusal {
    /// Fails if the system is at fault, and not the module.
    pub(super) fn new(
        tensor: usize,
        result: Option<Box<str>>,
        error: anyhow::Error,
    ) -> Result<Self> {
        ensure!(!is_accident(&error), error);
        let finding = Kind::of(&error).unwrap_or(Kind::Unreadable).because(format!("{error:#}"));
        Ok(Self { tensor, result, finding })
    }

    pub(crate) fn error(&self, model: &Model) -> anyhow::Error {
        model.blame(&model.tensors[self.tensor], self.finding.clone().into())
    }
}

pub(crate) struct Roles {
    /// The role of each of the model's tensors, in their order.
    pub(crate) roles: Vec<Role>,
    pub(crate) weights: Vec<Weight>,
    /// What is assumed of the layouts, as the user has allowed.
    pub(crate) doubts: Vec<Finding>,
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
    pub(crate) fn has_weights(&self, model: &Model) -> bool {
        self.roles[..model.own_tensors().len()]
            .iter()
            .any(|role| matches!(role, Role::Codes(_) | Role::Bare))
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
        let tensors = model.own_tensors().iter().zip(&self.roles);
        for (tensor, _) in tensors.filter(|(_, role)| **role == Role::Leftover) {
            *counts.entry(split(tensor.name()).1).or_default() += 1;
        }
        counts
    }

    /// A warning if a block was given and no weight has such blocks.
    pub(crate) fn ignored_block(&self, given: Option<Block>) -> Option<Finding> {
        let is_ignored = |&block: &Block| {
            self.refusals.is_empty() && self.weights.iter().all(|weight| weight.block != block)
        };
        Some(Kind::IgnoredBlock.because(format!(
            "it asks for {}, but every weight here has blocks that its layout fixes, or no scales",
            given.filter(is_ignored)?
        )))
    }

    /// The name of each layout, with its blocks, and how many weights have it.
    pub(crate) fn layouts(&self, model: &Model) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for (tensor, role) in model.own_tensors().iter().zip(&self.roles) {
            let name = match *role {
                Role::Codes(index) => {
                    let Weight { layout, block, integers, .. } = &self.weights[index];
                    let bits = integers.as_ref().map(|it| format!(", {} bits", it.codes.bits));
                    format!("{}{}, {block}", layout.name, bits.unwrap_or_default())
                }
                Role::Bare if tensor.has_blocks() => {
                    format!("ggml's {}", tensor.as_stored().storage.name())
                }
                Role::Bare => BARE.into(),
                Role::Plain | Role::Companion(_) | Role::Leftover | Role::Refused(_) => continue,
            };
            *counts.entry(name).or_default() += 1;
        }
        counts
    }
}

/// A scale is chosen so that its weight's largest value becomes the type's. A plain cast of large
/// values gives that too, so this is no reason to refuse.
pub(crate) fn seemingly_scaled(names: &[&str]) -> Option<Finding> {
    (!names.is_empty()).then(|| {
        Kind::Remark.because(format!(
            "these have no scale, but reach exactly their type's largest value, as scaled weights do: {}; \
             if the model has other files, open it by its folder",
            list(names)
        ))
    })
}
