//! The modules that a quantised model's config lists as not quantised. A loader takes every other
//! linear layer for quantised, and makes up the scales that it does not find.

use std::collections::{BTreeSet, HashSet};

use super::quantize::{Choice, experts_of};
use crate::checkpoint::formats::config::Config;
use crate::checkpoint::layouts::{Scheme, split};
use crate::checkpoint::model::Model;

/// A tied head has no tensor. Most are called `lm_head`; the others are told by one of their model's.
const TIED_HEADS: &[(&str, &str)] = &[
    ("proj_out", "model.encoder.conv1.weight"),
    ("output_projection", "biogpt.embed_tokens.weight"),
];
/// The most words in an ending that is tried.
const ENDING_WORDS: usize = 16;

pub(crate) fn list(
    model: &Model,
    config: &Config,
    choices: &[Choice],
    scheme: &Scheme,
) -> Vec<String> {
    let (mut plain, mut experts, mut quantized) =
        (BTreeSet::from(["lm_head"]), BTreeSet::new(), BTreeSet::new());
    for (tensor, choice) in model.tensors.iter().zip(choices) {
        let (module, leaf) = split(tensor.name());
        let is_linear = leaf == "weight" && tensor.extents().len() == 2;
        plain.extend(
            TIED_HEADS.iter().filter(|(_, sign)| *sign == tensor.name()).map(|(head, _)| head),
        );
        if choice.is_quantize() {
            quantized.extend([module].into_iter().chain(experts_of(tensor)));
        } else if choice.is_left() {
            experts.extend(experts_of(tensor));
            plain.extend(Some(module).filter(|module| is_linear && !module.is_empty()));
        }
    }
    plain.extend(&experts);
    plain.retain(|module| !quantized.contains(module));

    // Loaders rename the start of some modules, but not in compressed-tensors' list. So a pattern
    // gives a module by its shortest ending that no quantised one has.
    let taken: HashSet<&str> = quantized.iter().flat_map(|module| endings(module)).collect();
    let pattern = |module, rest| {
        let ending = endings(module).find(|ending| !taken.contains(ending))?;
        Some(format!(r"re:(.*\.)?{}{rest}", regex::escape(ending)))
    };
    let renamed =
        plain.iter().filter(|_| config.is_composite).filter_map(|module| pattern(module, "$"));
    // Servers look up `experts.0.gate_proj`, however the experts are stored.
    let below_experts = experts.iter().filter_map(|module| pattern(module, r"\..*"));
    let patterns = renamed.chain(below_experts).filter(|_| scheme.is_compressed_tensors());
    plain.iter().map(|&module| module.into()).chain(BTreeSet::from_iter(patterns)).collect()
}

/// The shortest first, and never only a number.
fn endings(module: &str) -> impl Iterator<Item = &str> {
    let inner = module.rmatch_indices('.').map(|(dot, _)| &module[dot + 1..]);
    inner.chain([module]).take(ENDING_WORDS).filter(|ending| !ending.chars().all(char::is_numeric))
}
