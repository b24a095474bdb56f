//! The weights of linear layers become codes and scales.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::{Action, ChosenWeight, FusedSet, Step};
use crate::checkpoint::families::layers::{Layers, READ_DIRECTLY, experts_of};
use crate::checkpoint::families::tensors::split;
use crate::checkpoint::globs::Globs;
use crate::checkpoint::json::config::Config;
use crate::checkpoint::layouts::Scheme;
use crate::checkpoint::model::{Content, File, Model};
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::{Code, Format};

/// Why a tensor of two axes or more is left. The serialised names are promised to scripts: never
/// change one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    Kept,
    Ragged,
    OtherExpert,
    OtherSibling,
    PlainInServers,
    Rearranged,
    UnknownName,
    NotAMatrix,
    SecondCopy,
    InSubfolder,
}

#[derive(Clone, Copy)]
pub(crate) enum Choice {
    /// Holds the type and the shape of the matrix.
    Quantize(Format, [u64; 2]),
    Leave(Reason),
    /// A vector or a scalar, which nobody expects to be quantised.
    Pass,
}

impl Choice {
    pub(crate) fn is_quantize(self) -> bool {
        matches!(self, Self::Quantize(..))
    }

    /// Whether a tensor stays plain although it lies in the network that is quantised.
    pub(crate) fn is_left(self) -> bool {
        matches!(self, Self::Leave(reason) if !matches!(reason, Reason::InSubfolder | Reason::SecondCopy))
    }
}

/// What decides which weights are taken.
pub(crate) struct Selection<'a> {
    /// The linear layers of the other families are taken too.
    pub(crate) all_linear: bool,
    /// A pattern may match a weight's name or its module's.
    pub(crate) include: Globs<'a>,
    pub(crate) keep: Globs<'a>,
}

/// The tensors of a plain model, or of a dequantised one, and what becomes of each.
pub(crate) struct Choices<'a> {
    pub(crate) model: &'a Model,
    pub(crate) config: &'a Config,
    pub(crate) scheme: &'a Scheme,
    pub(crate) layers: Layers<'a>,
    pub(crate) plain: &'a [Step<'a>],
    /// One choice for each step of `plain`.
    pub(crate) choices: Vec<Choice>,
}

impl<'a> Choices<'a> {
    pub(crate) fn new(
        model: &'a Model,
        config: &'a Config,
        plain: &'a [Step<'a>],
        scheme: &'a Scheme,
        selection: &mut Selection<'_>,
    ) -> Self {
        let Selection { all_linear, ref mut include, ref mut keep } = *selection;
        let (is_loaded, layers) =
            (loaded_files(model), Layers::new(&config.model_types, plain.iter().map(Step::result)));
        let choose = |step: &Step<'_>| {
            let (tensor, file) = (step.result(), step.tensor.bytes.file);
            let (module, leaf) = split(tensor.name());
            let matches = |globs: &mut Globs<'_>| {
                globs.matches(tensor.name()) | (leaf == "weight" && globs.matches(module))
            };
            let (is_included, is_kept) =
                (matches(include), matches(keep) || model.files[file].is_kept);
            let is_linear =
                || layers.is_usual_linear(module) || all_linear && layers.is_other_linear(module);
            Choice::Leave(match (tensor.extents(), step.storage()) {
                ([] | [_], _) if !is_included => return Choice::Pass,
                _ if model.files[file].network() != Path::new("") => Reason::InSubfolder,
                _ if !is_loaded[file] => Reason::SecondCopy,
                (&[rows @ (1..), columns @ (1..)], Storage::Float(from)) if leaf == "weight" => {
                    if is_kept {
                        Reason::Kept
                    } else if !is_included && !is_linear() || layers.has_own_parts(module) {
                        Reason::UnknownName
                    } else if layers.is_plain_in_servers(module)
                        || scheme.code == Code::F4x2 && READ_DIRECTLY.contains(&split(module).1)
                    {
                        Reason::PlainInServers
                    } else if layers.rearranged(tensor).is_some() {
                        Reason::Rearranged
                    } else if !scheme.block.divides([rows, columns]) {
                        Reason::Ragged
                    } else {
                        return Choice::Quantize(from, [rows, columns]);
                    }
                }
                _ => Reason::NotAMatrix,
            })
        };
        let mut choices = Vec::from_iter(plain.iter().map(choose));
        leave_together(plain, &mut choices, experts_of, Reason::OtherExpert);
        leave_together(
            plain,
            &mut choices,
            |tensor| layers.fused_set_of(tensor),
            Reason::OtherSibling,
        );
        Self { model, config, scheme, layers, plain, choices }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'a Tensor, Choice)> + Clone {
        self.plain.iter().map(Step::result).zip(self.choices.iter().copied())
    }

    /// The tensors whose choices are `wanted`.
    pub(crate) fn tensors(
        &self,
        wanted: fn(Choice) -> bool,
    ) -> impl Iterator<Item = &'a Tensor> + Clone {
        self.iter().filter(move |&(_, choice)| wanted(choice)).map(|(tensor, _)| tensor)
    }

    /// The chosen weights that no known name shows to be linear layers.
    pub(crate) fn doubtful(&self) -> impl Iterator<Item = &'a Tensor> {
        self.tensors(Choice::is_quantize).filter(|weight| {
            let module = split(weight.name()).0;
            !self.layers.is_usual_linear(module) && !self.layers.is_other_linear(module)
        })
    }

    /// The chosen weights, in order. `to` is the type that the model is converted to.
    pub(crate) fn weights(&self, to: Option<Format>) -> Vec<ChosenWeight<'a>> {
        let scheme = self.scheme;
        let chosen = self.plain.iter().zip(&self.choices).filter_map(|(&source, choice)| {
            let &Choice::Quantize(from, shape) = choice else { return None };
            let results = scheme.results(source.result(), to.unwrap_or(from), shape);
            let to = to.or(source.target());
            Some(ChosenWeight { source, from, to, shape, scheme, results, set: None })
        });
        let mut weights = Vec::from_iter(chosen);
        if scheme.has_global_scale() {
            share_global_scales(&mut weights, &self.layers);
        }
        weights
    }

    /// `others` has a step for each of the plain ones, and gives those of the tensors that are left.
    pub(crate) fn recipe(
        &self,
        weights: &'a [ChosenWeight<'a>],
        others: &[Step<'a>],
    ) -> Vec<Step<'a>> {
        let (mut steps, mut weights) = (Vec::new(), weights.iter());
        for (&step, choice) in others.iter().zip(&self.choices) {
            match choice.is_quantize().then(|| weights.next()).flatten() {
                Some(weight) => steps.extend(weight.results.iter().map(|&(part, ref result)| {
                    Step { action: Action::Quantize { weight, part, result }, ..step }
                })),
                None => steps.push(step),
            }
        }
        steps
    }
}

/// Leaves every weight of a group in which any tensor is left.
fn leave_together<'a, G: Ord>(
    plain: &[Step<'a>],
    choices: &mut [Choice],
    group_of: impl Fn(&'a Tensor) -> Option<G>,
    reason: Reason,
) {
    let left = plain.iter().zip(&*choices).filter(|(_, choice)| choice.is_left());
    let left = BTreeSet::from_iter(left.filter_map(|(step, _)| group_of(step.result())));
    for (step, choice) in plain.iter().zip(choices) {
        if choice.is_quantize() && group_of(step.result()).is_some_and(|it| left.contains(&it)) {
            *choice = Choice::Leave(reason);
        }
    }
}

/// A weight that has no siblings is a set by itself.
fn share_global_scales(weights: &mut [ChosenWeight<'_>], layers: &Layers<'_>) {
    let mut sets = BTreeMap::<_, Vec<&mut ChosenWeight<'_>>>::new();
    for weight in weights {
        let tensor = weight.source.result();
        sets.entry(layers.fused_set_of(tensor).ok_or(tensor.name())).or_default().push(weight);
    }
    for weights in sets.into_values() {
        let members = weights.iter().map(|weight| (weight.source, weight.from)).collect();
        let set = Arc::new(FusedSet { members, ..FusedSet::default() });
        weights.into_iter().for_each(|weight| weight.set = Some(Arc::clone(&set)));
    }
}

/// For each file, whether a loader reads it under `config.json`. That holds for all but Mistral's
/// `consolidated` files, unless some file has one of the names that transformers looks for.
fn loaded_files(model: &Model) -> Vec<bool> {
    let starts_with = |file: &File, start| file.relative.to_string_lossy().starts_with(start);
    let is_shard =
        |file: &File| matches!(file.content, Content::Shard(_)) && file.network() == Path::new("");
    let is_own =
        |file: &File| starts_with(file, "model") && file.relative.parent() == Some(Path::new(""));
    let mut named = Vec::from_iter(model.files.iter().map(|file| is_shard(file) && is_own(file)));
    for file in model.files.iter().filter(|file| is_own(file)) {
        if let Content::Index(index) = &file.content {
            index.shards.iter().for_each(|&shard| named[shard] = true);
        }
    }
    let others =
        model.files.iter().map(|file| is_shard(file) && !starts_with(file, "consolidated"));
    let mut candidates = [named, others.collect()].into_iter();
    candidates.find(|files| files.contains(&true)).unwrap_or_else(|| vec![true; model.files.len()])
}
