//! The weights of linear layers become codes and scales.
//!
//! A file does not say which tensors those are, and a wrong guess loads with no error. So only
//! known names are taken, and those that the user gives.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::{Action, Step};
use crate::Format;
use crate::checkpoint::formats::config::Config;
use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::{Scheme, split};
use crate::checkpoint::model::{Content, File, Model};
use crate::checkpoint::tensor::{Storage, Tensor};

const LINEAR_LAYERS: &[&str] = &[
    "q_proj",
    "k_proj",
    "v_proj",
    "o_proj",
    "gate_proj",
    "up_proj",
    "down_proj",
    "qkv_proj",
    "gate_up_proj",
    "q_a_proj",
    "q_b_proj",
    "kv_a_proj_with_mqa",
    "kv_b_proj",
    "w1",
    "w2",
    "w3",
];
/// vLLM and SGLang join the matrices of such siblings into one, which has one scheme or none.
const FUSED_SETS: &[&[&str]] = &[
    &["q_proj", "k_proj", "v_proj"],
    &["query", "key", "value"],
    &["gate_proj", "up_proj"],
    &["w1", "w3"],
    &["q_a_proj", "kv_a_proj_with_mqa", "kv_proj"],
    &["wq_a", "wkv_a_with_mqa", "wkv"],
];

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
    UnknownName,
    NotAMatrix,
    SecondCopy,
    InSubfolder,
}

impl Reason {
    pub(crate) fn explain(self, scheme: &Scheme) -> String {
        match self {
            Self::Kept => "--keep names them".into(),
            Self::Ragged => format!(
                "{} do not divide their shapes, and transformers would misread them",
                scheme.block
            ),
            Self::OtherExpert => {
                "transformers loads a layer's experts as one, and another of them is left".into()
            }
            Self::OtherSibling => "vLLM and SGLang join each with a sibling that is left".into(),
            Self::PlainInServers => {
                "vLLM and SGLang load Llama 4's vision model unquantised".into()
            }
            Self::UnknownName => "no linear layer is known by their names".into(),
            Self::NotAMatrix => "they are no 2-D float `weight`".into(),
            Self::SecondCopy => "they are in a second copy of the model".into(),
            Self::InSubfolder => "they lie in a subfolder".into(),
        }
    }

    /// How to get such tensors quantised, if there is a way.
    pub(crate) fn remedy(self) -> Option<&'static str> {
        match self {
            Self::Kept => Some("--keep fewer weights"),
            Self::Ragged => Some("use --scheme fp8-row, which takes any shape"),
            Self::UnknownName => Some("--include those that are linear layers"),
            Self::InSubfolder => Some("give the subfolder as IN"),
            Self::OtherExpert
            | Self::OtherSibling
            | Self::PlainInServers
            | Self::NotAMatrix
            | Self::SecondCopy => None,
        }
    }
}

pub(crate) enum Choice {
    Quantize(Format, Box<[Tensor; 2]>),
    Leave(Reason),
    /// A vector or a scalar, which nobody expects to be quantised.
    Pass,
}

impl Choice {
    pub(crate) fn is_quantize(&self) -> bool {
        matches!(self, Self::Quantize(..))
    }

    /// In the network that is quantised.
    pub(crate) fn is_left(&self) -> bool {
        matches!(self, Self::Leave(reason) if !matches!(reason, Reason::InSubfolder | Reason::SecondCopy))
    }
}

pub(crate) fn is_known_linear(weight: &Tensor) -> bool {
    LINEAR_LAYERS.contains(&split(split(weight.name()).0).1)
}

/// For each of the model's tensors. A pattern may match its name or its module's.
pub(crate) fn choose(
    model: &Model,
    config: &Config,
    scheme: &Scheme,
    include: &mut Globs<'_>,
    keep: &mut Globs<'_>,
) -> Vec<Choice> {
    let is_loaded = loaded_files(model);
    let is_llama4_vision = |module: &str| {
        module.contains("vision_model.model.layers.")
            || config.model_type == "llama4" && module.contains("vision_model.")
    };
    let choose = |tensor: &Tensor| {
        let (module, leaf) = split(tensor.name());
        let matches = |globs: &mut Globs<'_>| {
            globs.matches(tensor.name()) | (leaf == "weight" && globs.matches(module))
        };
        let (is_included, is_kept) =
            (matches(include), matches(keep) || model.file_of(tensor).is_kept);
        Choice::Leave(match (tensor.extents(), &tensor.storage) {
            ([] | [_], _) if !is_included => return Choice::Pass,
            _ if model.network_of(tensor) != Path::new("") => Reason::InSubfolder,
            _ if !is_loaded[tensor.bytes.file] => Reason::SecondCopy,
            (&[rows @ (1..), columns @ (1..)], &Storage::Float(from)) if leaf == "weight" => {
                if is_kept {
                    Reason::Kept
                } else if !is_included && !is_known_linear(tensor) {
                    Reason::UnknownName
                } else if is_llama4_vision(module) {
                    Reason::PlainInServers
                } else if !scheme.block.divides([rows, columns]) {
                    Reason::Ragged
                } else {
                    return Choice::Quantize(
                        from,
                        scheme.results(tensor, from, [rows, columns]).into(),
                    );
                }
            }
            _ => Reason::NotAMatrix,
        })
    };
    let mut choices = Vec::from_iter(model.tensors.iter().map(choose));
    leave_together(model, &mut choices, experts_of, Reason::OtherExpert);
    leave_together(model, &mut choices, fused_set_of, Reason::OtherSibling);
    choices
}

/// For each file, whether a loader reads it under `config.json`. That holds for all but Mistral's
/// `consolidated` files, unless some file has one of the names that transformers looks for.
fn loaded_files(model: &Model) -> Vec<bool> {
    let starts_with = |file: &File, start| file.relative.to_string_lossy().starts_with(start);
    let is_shard = |file: &File| {
        matches!(file.content, Content::Safetensors(_)) && file.network() == Path::new("")
    };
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

/// Leaves every weight of a group in which any tensor is left.
fn leave_together<'a, G: Ord>(
    model: &'a Model,
    choices: &mut [Choice],
    group_of: fn(&'a Tensor) -> Option<G>,
    reason: Reason,
) {
    let left = model.tensors.iter().zip(&*choices).filter(|(_, choice)| choice.is_left());
    let left = BTreeSet::from_iter(left.filter_map(|(tensor, _)| group_of(tensor)));
    for (tensor, choice) in model.tensors.iter().zip(choices) {
        if choice.is_quantize() && group_of(tensor).is_some_and(|group| left.contains(&group)) {
            *choice = Choice::Leave(reason);
        }
    }
}

pub(crate) fn recipe<'a>(
    model: &'a Model,
    choices: &'a [Choice],
    scheme: &'a Scheme,
) -> Vec<Step<'a>> {
    let steps = model.tensors.iter().zip(choices).flat_map(|(tensor, choice)| {
        let actions = match choice {
            &Choice::Quantize(from, ref results) => [
                Some(Action::Quantize { from, scheme, result: &results[0], is_scales: false }),
                Some(Action::Quantize { from, scheme, result: &results[1], is_scales: true }),
            ],
            Choice::Leave(_) | Choice::Pass => [Some(Action::Copy), None],
        };
        actions.into_iter().flatten().map(move |action| Step { tensor, action })
    });
    steps.collect()
}

/// The parent module, and an index into `FUSED_SETS`.
fn fused_set_of(tensor: &Tensor) -> Option<(&str, usize)> {
    let (parent, module) = split(tensor.name().strip_suffix(".weight")?);
    Some((parent, FUSED_SETS.iter().position(|set| set.contains(&module))?))
}

/// transformers holds all the experts of a layer in one module, however they are stored.
pub(crate) fn experts_of(tensor: &Tensor) -> Option<&str> {
    const EXPERTS: &str = ".experts.";
    Some(&tensor.name()[..tensor.name().find(EXPERTS)? + EXPERTS.len() - 1])
}
