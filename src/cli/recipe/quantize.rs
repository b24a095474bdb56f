//! The weights of linear layers become codes and scales.
//!
//! A file does not say which tensors those are, and a wrong guess loads with no error. So only
//! known names are taken, and those that the user gives.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::{Action, Step};
use crate::Format;
use crate::cli::formats::Model;
use crate::cli::globs::Globs;
use crate::cli::quantised::{Scheme, split};
use crate::cli::tensor::{Storage, Tensor};
use crate::types::layout::Small;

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

/// Why a tensor of two axes or more is left. The serialised names are promised to scripts: never
/// change one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    Kept,
    Ragged,
    OtherExpert,
    UnknownName,
    NotAMatrix,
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
            Self::UnknownName => {
                "no linear layer is known by their names; --include takes those that are one".into()
            }
            Self::NotAMatrix => "they are no 2-D float `weight`".into(),
            Self::InSubfolder => "they lie in a subfolder; give that as IN".into(),
        }
    }
}

pub(crate) enum Choice {
    Quantize(Format, Box<[Tensor; 2]>),
    Leave(Reason),
    /// A vector or a scalar, which nobody expects to be quantised.
    Pass,
}

/// For each of the model's tensors. A pattern may match its name or its module's.
pub(crate) fn choose(
    model: &Model,
    scheme: &Scheme,
    include: &mut Globs<'_>,
    keep: &mut Globs<'_>,
) -> Vec<Choice> {
    let choose = |tensor: &Tensor| {
        let (module, leaf) = split(tensor.name());
        let matches = |globs: &mut Globs<'_>| {
            globs.matches(tensor.name()) | (leaf == "weight" && globs.matches(module))
        };
        let (is_included, is_kept) = (matches(include), matches(keep));
        Choice::Leave(match (tensor.extents(), &tensor.storage) {
            ([] | [_], _) if !is_included => return Choice::Pass,
            _ if model.file_of(tensor).folder() != Path::new("") => Reason::InSubfolder,
            (&[rows @ (1..), columns @ (1..)], &Storage::Float(from)) if leaf == "weight" => {
                if is_kept {
                    Reason::Kept
                } else if !is_included && !LINEAR_LAYERS.contains(&split(module).1) {
                    Reason::UnknownName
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
    leave_experts_together(model, &mut choices);
    choices
}

fn leave_experts_together(model: &Model, choices: &mut [Choice]) {
    let left = model.tensors.iter().zip(&*choices).filter(|(_, choice)| is_left(choice));
    let left = BTreeSet::from_iter(left.filter_map(|(tensor, _)| experts_of(tensor)));
    for (tensor, choice) in model.tensors.iter().zip(choices) {
        if matches!(choice, Choice::Quantize(..))
            && experts_of(tensor).is_some_and(|experts| left.contains(experts))
        {
            *choice = Choice::Leave(Reason::OtherExpert);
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
                Some(Action::Quantize { from, scheme, codes: &results[0] }),
                Some(Action::Scales(&results[1])),
            ],
            Choice::Leave(_) | Choice::Pass => [Some(Action::Copy), None],
        };
        actions.into_iter().flatten().map(move |action| Step { tensor, action })
    });
    steps.collect()
}

/// transformers 5.27 takes every expert with tensors of its own for packed, if the scheme is.
pub(crate) fn unloadable_experts(
    model: &Model,
    choices: &[Choice],
    scheme: &Scheme,
) -> Option<String> {
    let is_unloadable = |(tensor, choice): &(&Tensor, &Choice)| {
        is_left(choice) && experts_of(tensor).is_some() && split(tensor.name()).1 == "weight"
    };
    let (tensor, _) = model.tensors.iter().zip(choices).find(is_unloadable)?;
    (scheme.code == Small::E2M1).then(|| {
        format!(
            "transformers fails to load {} beside experts that are left, such as {}; quantise them all, or use an FP8 scheme",
            scheme.name,
            tensor.label()
        )
    })
}

/// In the network that is quantised.
fn is_left(choice: &Choice) -> bool {
    matches!(choice, Choice::Leave(reason) if *reason != Reason::InSubfolder)
}

/// transformers holds all the experts of a layer in one module, however they are stored.
pub(super) fn experts_of(tensor: &Tensor) -> Option<&str> {
    const EXPERTS: &str = ".experts.";
    Some(&tensor.name()[..tensor.name().find(EXPERTS)? + EXPERTS.len() - 1])
}
