//! What each tensor of a model is to `dequantize`.

use std::collections::BTreeMap;

use super::layouts::BARE;
use super::weight::Weight;
use crate::cli::formats::{Content, Model};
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

    /// FP8 with no scale is odd beside scaled weights or ComfyUI's markers, and in what is named as a
    /// shard but has no index.
    pub(crate) fn doubtful_bare(&self, model: &Model) -> Option<String> {
        let has_index = model.files.iter().any(|file| matches!(file.content, Content::Index(_)));
        let is_odd = self.roles.iter().any(|role| !matches!(role, Role::Plain | Role::Bare))
            || !has_index && model.files.iter().any(|file| file.name.contains("-of-"));
        let bare = model.tensors.iter().zip(&self.roles).filter(|(_, role)| **role == Role::Bare);
        let names = Vec::from_iter(bare.map(|(tensor, _)| tensor.name()));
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
