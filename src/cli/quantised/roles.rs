//! What each tensor of a model is to `dequantize`.

use std::collections::BTreeMap;

use super::layouts::BARE;
use super::weight::Weight;
use crate::cli::formats::Model;
use crate::cli::terminal::{counted, list};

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
}

impl Roles<'_> {
    pub(crate) fn all_plain(model: &Model) -> Self {
        Self { roles: vec![Role::Plain; model.tensors.len()], weights: Vec::new() }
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

    /// FP8 with no scale is odd beside scaled weights, and in a lone file that is named as a shard.
    pub(crate) fn doubtful_bare(&self, model: &Model) -> Option<String> {
        let is_shard = model.folders.is_none() && model.files[0].name.contains("-of-");
        let bare = model.tensors.iter().zip(&self.roles).filter(|(_, role)| **role == Role::Bare);
        let names = Vec::from_iter(bare.map(|(tensor, _)| tensor.name()));
        (!names.is_empty() && (is_shard || !self.weights.is_empty())).then(|| {
            format!(
                "no scale was found for {}, so it is taken to be 1: {}; \
                 if the scales are in other files, give the whole folder",
                counted(names.len(), "FP8 tensor"),
                list(&names)
            )
        })
    }
}
