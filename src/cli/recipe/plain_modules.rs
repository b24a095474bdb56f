//! The modules that a quantised model's config lists as not quantised. A loader takes every other
//! linear layer for quantised, and makes up the scales that it does not find.

use std::collections::{BTreeSet, HashSet};

use super::quantize::{Choice, Reason, experts_of};
use crate::cli::formats::{Content, Model};
use crate::cli::quantised::{Scheme, split};

/// A tied head has no tensor. Most are called `lm_head`; the others are told by one of their model's.
const TIED_HEADS: &[(&str, &str)] = &[
    ("proj_out", "model.encoder.conv1.weight"),
    ("output_projection", "biogpt.embed_tokens.weight"),
];
/// The most words in an ending that is tried.
const ENDING_WORDS: usize = 16;

pub(crate) fn list(model: &Model, choices: &[Choice], scheme: &Scheme) -> Vec<String> {
    let (mut plain, mut quantised) = (BTreeSet::from(["lm_head"]), BTreeSet::new());
    for (tensor, choice) in model.tensors.iter().zip(choices) {
        let (module, leaf) = split(tensor.name());
        let is_linear = leaf == "weight" && tensor.extents().len() == 2;
        plain.extend(
            TIED_HEADS.iter().filter(|(_, sign)| *sign == tensor.name()).map(|(head, _)| head),
        );
        match choice {
            Choice::Quantize(..) => {
                quantised.extend([module].into_iter().chain(experts_of(tensor)))
            }
            Choice::Leave(Reason::InSubfolder) | Choice::Pass => {}
            Choice::Leave(_) => {
                plain.extend(experts_of(tensor));
                plain.extend(Some(module).filter(|module| is_linear && !module.is_empty()));
            }
        }
    }
    plain.retain(|module| !quantised.contains(module));
    let is_composite = model
        .files
        .iter()
        .any(|file| matches!(&file.content, Content::Config(config) if config.is_composite));
    let patterns = (is_composite && scheme.takes_patterns()).then(|| patterns(&plain, &quantised));
    plain.into_iter().map(String::from).chain(patterns.unwrap_or_default()).collect()
}

/// transformers renames the start of a composite model's modules as it loads them, but not in
/// compressed-tensors' list. So each is also given by its shortest ending that no quantised one has.
fn patterns(plain: &BTreeSet<&str>, quantised: &BTreeSet<&str>) -> BTreeSet<String> {
    let taken: HashSet<&str> = quantised.iter().flat_map(|module| endings(module)).collect();
    let own =
        plain.iter().filter_map(|module| endings(module).find(|ending| !taken.contains(ending)));
    own.map(|ending| format!(r"re:(.*\.)?{}$", regex::escape(ending))).collect()
}

/// The shortest first, and never only a number.
fn endings(module: &str) -> impl Iterator<Item = &str> {
    let inner = module.rmatch_indices('.').map(|(dot, _)| &module[dot + 1..]);
    inner.chain([module]).take(ENDING_WORDS).filter(|ending| !ending.chars().all(char::is_numeric))
}
