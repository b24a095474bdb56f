//! What loaders make of a model whose tensors are right. Each message says what to do about it.

use std::collections::HashSet;
use std::path::Path;

use crate::checkpoint::formats::config::Config;
use crate::checkpoint::layouts::{is_conv1d, split};
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::{list, shorten, shown_path};
use crate::checkpoint::write::recipe::linear_layers::{experts_of, is_known_linear};
use crate::checkpoint::write::recipe::quantize::{Choice, Choices, Reason};
use crate::checkpoint::write::recipe::{Action, ChosenWeight, Step};
use crate::{Code, Dtype};

/// How the `model_type`s start whose plain classes in transformers read only fused experts.
const FUSED_EXPERTS: &[&str] = &["llama4", "gemma4", "qwen3_vl_moe"];
/// Beside the modules whose names end in `embedding` or `embeddings`.
const EMBEDDINGS: &[&str] = &[
    "embed",
    "embed_in",
    "embed_tokens",
    "embed_tokens_per_layer",
    "embed_positions",
    "relative_attention_bias",
    "shared",
    "wte",
    "wpe",
];

/// Parts of the names of the networks that `generate()` runs before the rest of a model.
const ENCODERS: &[&str] = &["encoder", "vision", "visual", "audio"];

/// The `model_type`s that transformers cannot set up with packed weights.
const NEED_PLAIN_WEIGHTS: &[&str] = &["falcon", "modernbert"];
/// The `model_type`s whose results under `--all-linear` are compared in `.ci/families.py`.
const CHECKED_FAMILIES: &[&str] = &[
    "albert",
    "bart",
    "bert",
    "clip",
    "deberta-v2",
    "distilbert",
    "electra",
    "falcon",
    "gpt_neox",
    "llava",
    "modernbert",
    "mpnet",
    "mt5",
    "roberta",
    "swin",
    "t5",
    "vit",
    "whisper",
    "xlm",
    "xlm-roberta",
];

/// Warns if transformers wants the experts of a dequantised model fused, and they are not.
pub(crate) fn unfused_experts(model: &Model, recipe: &[Step<'_>]) -> Option<String> {
    let wants_fused =
        |config: &Config| FUSED_EXPERTS.iter().any(|start| config.model_type.starts_with(start));
    let networks = model.configs().filter(|(_, config)| wants_fused(config));
    let networks: HashSet<&Path> = networks.map(|(file, _)| file.network()).collect();
    let is_unfused = |tensor: &&Tensor| {
        let rest = experts_of(tensor).map_or("", |experts| &tensor.name()[experts.len() + 1..]);
        rest.starts_with(char::is_numeric) && networks.contains(model.network_of(tensor))
    };
    let dequantized = recipe.iter().filter(|step| !matches!(step.action, Action::Copy));
    let names = Vec::from_iter(dequantized.map(Step::result).filter(is_unfused).map(Tensor::name));
    (!names.is_empty()).then(|| {
        format!(
            "transformers wants this model's experts fused into one tensor for each layer, and would \
             start from random ones instead of {}; stack them before you load it there",
            list(&names)
        )
    })
}

/// Warns of what loaders will make of the output of `quantize`.
pub(crate) fn warnings(choices: &Choices<'_>) -> Vec<String> {
    let Choices { model, config, scheme, .. } = *choices;
    let (wrong, doubtful): (Vec<&str>, Vec<&str>) =
        choices.doubtful().map(Tensor::name).partition(|name| is_no_linear_layer(config, name));
    let copies = choices.tensors(|choice| matches!(choice, Choice::Leave(Reason::SecondCopy)));
    let mut copies =
        Vec::from_iter(copies.map(|tensor| shown_path(&model.file_of(tensor).relative)));
    copies.dedup();
    let mut experts = choices
        .tensors(Choice::is_left)
        .filter(|tensor| experts_of(tensor).is_some() && split(tensor.name()).1 == "weight");

    let mut warnings = Vec::new();
    if !wrong.is_empty() {
        warnings.push(format!(
            "--include takes weights that are not linear layers, but embeddings or Conv1D: {}; \
             transformers drops their scales and says nothing, which ruins the model, so leave them out",
            list(&wrong)
        ));
    }
    if !doubtful.is_empty() {
        warnings.push(format!(
            "--include takes weights that are not known to be linear layers: {}; transformers silently \
             misreads any that is no nn.Linear, so check the model's code or its output",
            list(&doubtful)
        ));
    }
    if !copies.is_empty() {
        warnings.push(format!(
            "these files seem to be a second copy of the model, which transformers does not load, and \
             are left whole: {}; --exclude them to save the space",
            list(&copies)
        ));
    }
    if config.is_for_diffusers {
        warnings.push(
            "this is a model for diffusers, which refuses the quantization_config that is written for \
             transformers; quantise it with diffusers' own tools instead"
                .into(),
        );
    }
    // transformers 5.27 takes every expert with tensors of its own for packed, if the scheme is.
    if let Some(expert) = experts.next().filter(|_| scheme.is_packed()) {
        warnings.push(format!(
            "transformers fails to load {} beside experts that are left, such as {}; quantise them all, or use an FP8 scheme",
            scheme.name,
            expert.label()
        ));
    }
    // It also drops the global scales of experts, in compressed-tensors' own output too.
    let mut experts = choices.tensors(Choice::is_quantize).filter_map(experts_of);
    if let Some(experts) = experts.next().filter(|_| scheme.has_global_scale()) {
        warnings.push(format!(
            "transformers silently misreads experts in {}, such as {}, so this model is only for vLLM \
             and SGLang; for transformers, use int4",
            scheme.name,
            shorten(experts)
        ));
    }
    warnings
}

/// A doubtful name does not count, since it gets a milder warning.
fn is_no_linear_layer(config: &Config, weight: &str) -> bool {
    let module = split(split(weight).0).1;
    // A `patch_embedding` with two axes is a linear layer.
    let is_table =
        module.trim_end_matches('s').ends_with("embedding") && !module.starts_with("patch");
    is_table || EMBEDDINGS.contains(&module) || is_conv1d(module, &config.model_types)
}

/// What to know when loading a quantised model.
pub(crate) fn notes(choices: &Choices<'_>, weights: &[ChosenWeight<'_>]) -> Vec<String> {
    let model_type = &*choices.config.model_type;
    let is_unchecked = choices.all_linear
        && !CHECKED_FAMILIES.contains(&model_type)
        && !choices.tensors(Choice::is_quantize).all(is_known_linear);
    let unchecked = is_unchecked.then(|| {
        format!(
            "--all-linear goes by names, and has not been checked on the model type \"{}\"; compare \
             the result's output with the original's",
            shorten(model_type)
        )
    });
    let whole = (model_type == "clip").then(|| {
        "load it whole, as CLIPModel: CLIPTextModel and CLIPVisionModel silently misread its weights".into()
    });
    [how_to_unpack(choices, weights), unchecked, whole].into_iter().flatten().collect()
}

/// How to load a quantised model that transformers cannot run as it loads it by default.
fn how_to_unpack(choices: &Choices<'_>, weights: &[ChosenWeight<'_>]) -> Option<String> {
    let Choices { config, scheme, .. } = *choices;
    let is_in_an_encoder =
        |tensor: &Tensor| ENCODERS.iter().any(|word| tensor.name().contains(word));
    let has_two_parts =
        config.is_composite || choices.iter().any(|(tensor, _)| tensor.name().contains("decoder."));
    let is_unpacked_wrongly = |weight: &ChosenWeight<'_>| {
        scheme.code == Code::F4x2 && weight.loaded().dtype() != Dtype::Bf16
    };
    let cause = if !scheme.is_compressed_tensors() {
        return None;
    } else if config.is_encoder_decoder
        || has_two_parts && choices.tensors(Choice::is_quantize).any(is_in_an_encoder)
    {
        "generate() fails if it has to run a quantised encoder first, as for text, sound or images"
    } else if NEED_PLAIN_WEIGHTS.contains(&&*config.model_type) && scheme.is_packed() {
        "it fails as it sets up this type of model"
    } else if weights.iter().any(is_unpacked_wrongly) {
        "the weights are unpacked to bf16, which is not this model's type"
    } else {
        return None;
    };
    Some(format!(
        "load it in transformers with quantization_config=CompressedTensorsConfig(dequantize=True); \
         otherwise {cause}"
    ))
}
