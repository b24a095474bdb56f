//! The modules that a quantised model's config lists as not quantised. vLLM and SGLang take every other
//! linear layer for quantised. transformers dequantises as it loads, and goes by the tensors alone.

use std::collections::{BTreeSet, HashSet};

use super::quantize::Choices;
use crate::checkpoint::families::layers::experts_of;
use crate::checkpoint::families::tensors::split;

/// The most words in an ending that is tried.
const ENDING_WORDS: usize = 16;

pub(crate) fn list(choices: &Choices<'_>) -> Vec<String> {
    // A tied head has no weight.
    let (mut plain, mut experts, mut quantized) =
        (BTreeSet::from(["lm_head"]), BTreeSet::new(), BTreeSet::new());
    for (tensor, choice) in choices.iter() {
        let (module, leaf) = split(tensor.name());
        let is_linear = leaf == "weight" && tensor.extents().len() == 2;
        if choice.is_quantize() {
            quantized.extend([module].into_iter().chain(experts_of(tensor)));
        } else if choice.is_left() {
            experts.extend(experts_of(tensor));
            plain.extend(Some(module).filter(|module| is_linear && !module.is_empty()));
        }
    }
    plain.extend(&experts);
    plain.retain(|module| !quantized.contains(module));

    // Servers give the towers of a composite model other first words. So a pattern gives a module by its
    // shortest ending that no quantised one has.
    let taken: HashSet<&str> = quantized.iter().copied().flat_map(endings).collect();
    let pattern = |module, rest| {
        let ending = endings(module).find(|ending| !taken.contains(ending))?;
        Some(format!(r"re:(.*\.)?{}{rest}", regex::escape(ending)))
    };
    let mut patterns = BTreeSet::new();
    if choices.scheme.is_compressed_tensors() {
        patterns.extend(
            plain
                .iter()
                .filter(|_| choices.config.is_composite)
                .filter_map(|module| pattern(module, "$")),
        );
        // They look up `experts.0.gate_proj`, however the experts are stored.
        patterns.extend(experts.iter().filter_map(|module| pattern(module, r"\..*")));
    }
    plain.iter().map(|&module| module.into()).chain(patterns).collect()
}

/// The shortest first, and never only a number.
fn endings(module: &str) -> impl Iterator<Item = &str> {
    let inner = module.rmatch_indices('.').map(|(dot, _)| &module[dot + 1..]);
    inner.chain([module]).take(ENDING_WORDS).filter(|ending| !ending.chars().all(char::is_numeric))
}
