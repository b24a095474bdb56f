//! The modules that a quantised model's config lists as not quantised. A loader takes every other
//! linear layer for quantised, and makes up the scales that it does not find.

use std::collections::{BTreeSet, HashSet};

use super::linear_layers::{experts_of, is_in_a_layer};
use super::quantize::Choices;
use crate::checkpoint::layouts::split;

/// A tied head has no weight. Most are called `lm_head`; the others are told by a tensor of their model.
const TIED_HEADS: &[(&str, &str)] = &[
    ("proj_out", "model.encoder.conv1.weight"),
    ("output_projection", "biogpt.embed_tokens.weight"),
    ("cls.predictions.decoder", "cls.predictions.bias"),
    ("predictions.decoder", "predictions.bias"),
    ("lm_head.decoder", "lm_head.layer_norm.weight"),
    ("vocab_projector", "vocab_projector.bias"),
    ("generator_lm_head", "generator_lm_head.bias"),
    ("decoder", "decoder.bias"),
    ("pred_layer.proj", "pred_layer.proj.bias"),
];
/// The endings of modules in ViT and its kin, and what transformers makes of them as it loads them.
const RENAMED: &[(&str, &str)] = &[
    (".attention.attention.query", ".attention.q_proj"),
    (".attention.attention.key", ".attention.k_proj"),
    (".attention.attention.value", ".attention.v_proj"),
    (".attention.self.query", ".attention.q_proj"),
    (".attention.self.key", ".attention.k_proj"),
    (".attention.self.value", ".attention.v_proj"),
    (".attention.output.dense", ".attention.o_proj"),
    (".intermediate.dense", ".mlp.fc1"),
    (".output.dense", ".mlp.fc2"),
];
/// Every module that lies in no numbered layer. Another class of the model may add heads or a pooler.
const OUTSIDE_THE_LAYERS: &str = r"re:(?!.*\.\d+\.)";
/// The most words in an ending that is tried.
const ENDING_WORDS: usize = 16;

pub(crate) fn list(choices: &Choices<'_>) -> Vec<String> {
    let (mut plain, mut experts, mut quantized) =
        (BTreeSet::from(["lm_head"]), BTreeSet::new(), BTreeSet::new());
    for (tensor, choice) in choices.iter() {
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

    // Loaders rename some modules, or drop the first word of a name, but do neither in the list. So a
    // pattern gives a module by its shortest ending that no quantised one has.
    let is_vit = choices
        .iter()
        .any(|(tensor, _)| tensor.name().ends_with("patch_embeddings.projection.weight"));
    let new_names = |modules: &BTreeSet<&str>| {
        Vec::from_iter(modules.iter().filter(|_| is_vit).filter_map(|module| renamed(module)))
    };
    let (new_plain, new_quantized) = (new_names(&plain), new_names(&quantized));
    let has_only_layers = quantized.iter().all(|module| is_in_a_layer(module));
    let quantized = quantized.iter().copied().chain(new_quantized.iter().map(String::as_str));
    let taken: HashSet<&str> = quantized.flat_map(endings).collect();
    let pattern = |module, rest| {
        let ending = endings(module).find(|ending| !taken.contains(ending))?;
        Some(format!(r"re:(.*\.)?{}{rest}", regex::escape(ending)))
    };
    let mut others = BTreeSet::new();
    if choices.scheme.is_compressed_tensors() {
        if choices.config.is_composite || choices.all_linear || is_vit {
            let modules = plain.iter().copied().chain(new_plain.iter().map(String::as_str));
            others.extend(modules.filter_map(|module| pattern(module, "$")));
        }
        others.extend((choices.all_linear && has_only_layers).then(|| OUTSIDE_THE_LAYERS.into()));
        // Servers look up `experts.0.gate_proj`, however the experts are stored.
        others.extend(experts.iter().filter_map(|module| pattern(module, r"\..*")));
    } else if choices.all_linear {
        // This list has no patterns. A bare encoder, loaded from a model with a head, still has the pooler.
        let has_pooler = plain.iter().any(|module| module.ends_with(".pooler.dense"));
        others.extend(has_pooler.then(|| "pooler.dense".into()));
    }
    plain.iter().map(|&module| module.into()).chain(others).collect()
}

fn renamed(module: &str) -> Option<String> {
    RENAMED.iter().find_map(|(old, new)| Some([module.strip_suffix(old)?, new].concat()))
}

/// The shortest first, and never only a number.
fn endings(module: &str) -> impl Iterator<Item = &str> {
    let inner = module.rmatch_indices('.').map(|(dot, _)| &module[dot + 1..]);
    inner.chain([module]).take(ENDING_WORDS).filter(|ending| !ending.chars().all(char::is_numeric))
}
