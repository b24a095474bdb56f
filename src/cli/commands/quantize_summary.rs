//! What `quantize` says of its choices and of its result.

use std::collections::{BTreeMap, BTreeSet};

use indicatif::DecimalBytes;
use serde::Serialize;

use super::job::ConvertedJson;
use crate::Dtype;
use crate::checkpoint::findings::{Cure, Finding, Kind};
use crate::checkpoint::layouts::Scheme;
use crate::checkpoint::model::Model;
use crate::checkpoint::text::{NAMES_IN_A_LIST, counted, list, short_list, shorten};
use crate::checkpoint::write::recipe::quantize::{Choice, Choices, Reason};
use crate::checkpoint::write::recipe::{ChosenWeight, Step};
use crate::checkpoint::write::summary::QuantizedTensor;
use crate::cli::terminal::{note, number};

/// How many errors the text shows.
const SHOWN: usize = 5;

// The serialised names are promised to scripts: never change one.

#[derive(Serialize)]
pub(super) struct QuantizeSummary<'a> {
    #[serde(rename = "scheme")]
    name: &'a str,
    quantized: Vec<QuantizedTensor<'a>>,
    left: Vec<Left<'a>>,
    notes: Vec<String>,
    #[serde(flatten)]
    sizes: ModelBytes,
    #[serde(skip)]
    scheme: &'a Scheme,
    /// Some of the quantised weights, in the model's order.
    #[serde(skip)]
    names: String,
    /// How many more weights `--all-linear` would take. `None` if it is given.
    #[serde(skip)]
    more: Option<usize>,
}

#[derive(Serialize)]
struct Left<'a> {
    file: &'a str,
    name: &'a str,
    reason: Reason,
}

/// The bytes in the tensors of the whole model, under `--part` too.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct ModelBytes {
    tensor_bytes_before: u64,
    tensor_bytes_after: u64,
    #[serde(skip)]
    in_f16: u64,
}

#[derive(Serialize)]
struct QuantizeJson<'a> {
    #[serde(flatten)]
    summary: &'a QuantizeSummary<'a>,
    #[serde(flatten)]
    converted: Option<ConvertedJson<'a>>,
}

impl Reason {
    fn explain(self, scheme: &Scheme) -> String {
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
            Self::PlainInServers => "vLLM or SGLang loads them only unquantised".into(),
            Self::Rearranged => "transformers cuts or joins them as it loads them".into(),
            Self::UnknownName => "no linear layer is known by their names".into(),
            Self::NotAMatrix => "they are no 2-D float `weight`".into(),
            Self::SecondCopy => "they are in a second copy of the model".into(),
            Self::InSubfolder => "they lie in a subfolder".into(),
        }
    }

    /// How to get such tensors quantised, if there is a way.
    fn remedy(self) -> Option<&'static str> {
        match self {
            Self::Kept => Some("--keep fewer weights"),
            Self::Ragged => Some("use --scheme fp8-row, which takes any shape"),
            Self::UnknownName => Some("--include those that are linear layers"),
            Self::InSubfolder => Some("give the subfolder as IN"),
            Self::OtherExpert
            | Self::OtherSibling
            | Self::PlainInServers
            | Self::Rearranged
            | Self::NotAMatrix
            | Self::SecondCopy => None,
        }
    }
}

impl ModelBytes {
    pub(super) fn of(tensor_bytes_before: u64, tensor_bytes_after: u64) -> Self {
        Self { tensor_bytes_before, tensor_bytes_after, in_f16: 0 }
    }

    /// `stays_quantized` has an entry for each of the `plain` steps.
    pub(super) fn new(
        model: &Model,
        plain: &[Step<'_>],
        stays_quantized: &[bool],
        recipe: &[Step<'_>],
    ) -> Self {
        let in_f16 =
            plain.iter().zip(stays_quantized).map(|(step, &stays)| match step.storage().dtype() {
                Some(dtype) if !stays && !model.file_of(step.tensor).is_kept => {
                    step.output_len() / dtype.size() as u64 * 2
                }
                _ => step.output_len(),
            });
        Self {
            tensor_bytes_before: model.tensors.iter().filter_map(|tensor| tensor.bytes.len).sum(),
            tensor_bytes_after: recipe.iter().map(Step::output_len).sum(),
            in_f16: in_f16.sum(),
        }
    }
}

impl<'a> QuantizeSummary<'a> {
    /// `widest` are the choices under `--all-linear`, unless that is given.
    pub(super) fn new(choices: &Choices<'a>, widest: Option<Choices<'_>>) -> Self {
        let left = choices.iter().filter_map(|(tensor, choice)| {
            let Choice::Leave(reason) = choice else { return None };
            Some(Left { file: &choices.model.file_of(tensor).name, name: tensor.name(), reason })
        });
        let count = |choices: &Choices<'_>| choices.tensors(Choice::is_quantize).count();
        let more = widest.map(|widest| count(&widest).saturating_sub(count(choices)));
        let notes = more
            .filter(|&more| more > 0)
            .map(|more| format!("--all-linear would take {}", counted(more, "more weight")));
        Self {
            name: choices.scheme.name,
            quantized: Vec::new(),
            left: left.collect(),
            notes: notes.into_iter().collect(),
            sizes: ModelBytes::default(),
            scheme: choices.scheme,
            names: String::new(),
            more,
        }
    }

    /// Why no weight is chosen. `unmatched` are the warnings about patterns.
    pub(super) fn why_none(&self, unmatched: impl Iterator<Item = String>) -> String {
        let has_unknown = self.left.iter().any(|left| left.reason == Reason::UnknownName);
        let all_linear = self.more.filter(|_| has_unknown).map(|more| match more {
            0 => "--all-linear would take none either".into(),
            more => format!("--all-linear would take {}", counted(more, "weight")),
        });
        let mut causes = Vec::from_iter(
            self.explain(1).chain(all_linear).chain(self.remedies()).chain(unmatched),
        );
        causes.extend(causes.is_empty().then(|| "it has no matrix".into()));
        causes.join("; ")
    }

    /// `to` is the type that the other tensors are converted to.
    pub(super) fn set_sizes(&mut self, sizes: ModelBytes, to: Option<Dtype>) {
        self.sizes = sizes;
        if sizes.in_f16 < sizes.tensor_bytes_after {
            let remedy = if to.is_some() {
                ""
            } else {
                "; --to f16 or --to bf16 converts the other tensors too"
            };
            self.notes.push(format!(
                "plain f16 would be smaller, at {}{remedy}",
                DecimalBytes(sizes.in_f16)
            ));
        }
    }

    /// Takes the weights that were written, in order. Returns those that have lost most of what they held.
    pub(super) fn set_errors(
        &mut self,
        mut quantized: Vec<QuantizedTensor<'a>>,
        weights: &[ChosenWeight<'_>],
    ) -> Option<Finding> {
        self.names = list(&Vec::from_iter(quantized.iter().map(|weight| weight.name)));
        quantized.sort_by(|a, b| b.relative_rms_error.total_cmp(&a.relative_rms_error));
        self.quantized = quantized;
        let ruined = self.quantized.iter().filter(|weight| weight.relative_rms_error > 0.5);
        let names = Vec::from_iter(ruined.map(|weight| weight.name));
        let wider = weights
            .iter()
            .any(|weight| weight.loaded().dtype() == Dtype::F16)
            .then_some(Dtype::Bf16);
        (!names.is_empty()).then(|| {
            Kind::Vanished(Cure { wider, can_keep: wider.is_none() }).because(format!(
                "these would become mostly zeros, since they are too small for their scales: {}",
                list(&names)
            ))
        })
    }

    pub(super) fn print(&self) {
        let names = &self.names;
        note(format_args!("{} to {}: {names}", counted(self.quantized.len(), "weight"), self.name));
        self.explain(NAMES_IN_A_LIST).chain(self.remedies()).for_each(note);
        print_results(&self.quantized, &self.sizes);
        self.notes.iter().for_each(|text| note(format_args!("note: {text}")));
    }

    pub(super) fn json<'s>(&'s self, converted: Option<ConvertedJson<'s>>) -> impl Serialize {
        QuantizeJson { summary: self, converted }
    }

    /// A line for each reason, with the `most` names that it gives.
    fn explain(&self, most: usize) -> impl Iterator<Item = String> {
        let mut names = BTreeMap::<Reason, Vec<&str>>::new();
        self.left.iter().for_each(|left| names.entry(left.reason).or_default().push(left.name));
        names.into_iter().map(move |(reason, names)| {
            format!(
                "left {} ({}): {}",
                counted(names.len(), "tensor"),
                reason.explain(self.scheme),
                short_list(&names, most)
            )
        })
    }

    fn remedies(&self) -> Option<String> {
        let reasons = BTreeSet::from_iter(self.left.iter().map(|left| left.reason));
        let remedies = Vec::from_iter(reasons.into_iter().filter_map(Reason::remedy));
        (!remedies.is_empty()).then(|| format!("to take more, {}", remedies.join(", or ")))
    }
}

/// The worst of the weights come first.
pub(super) fn print_results(quantized: &[QuantizedTensor<'_>], sizes: &ModelBytes) {
    note("the worst relative RMS errors:");
    for QuantizedTensor { name, relative_rms_error, .. } in quantized.iter().take(SHOWN) {
        note(format_args!("  {}  {}", number(*relative_rms_error), shorten(name)));
    }
    let ModelBytes { tensor_bytes_before: before, tensor_bytes_after: after, .. } = *sizes;
    let percent = 100.0 * after as f64 / before as f64;
    note(format_args!(
        "the model's tensors go from {} to {} ({percent:.0}%)",
        DecimalBytes(before),
        DecimalBytes(after)
    ));
}
