//! What the names of a model's tensors say of its linear layers.
//!
//! A file does not say which tensors those are, and a wrong guess loads with no error. So only known
//! names count.

use std::collections::HashSet;

use crate::checkpoint::formats::config::Config;
use crate::checkpoint::layouts::split;
use crate::checkpoint::tensor::Tensor;

/// The names that today's language models use, which mean the same everywhere.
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
/// Those of other families, which count only within a numbered layer. T5's `wo` is not among them:
/// transformers keeps it in f32, and reads its weight directly.
const OTHER_LINEAR_LAYERS: &[&[&str]] = &[
    // BERT, RoBERTa, ELECTRA and ViT.
    &["query", "key", "value", "dense"],
    // ALBERT, DeBERTa, DistilBERT and ModernBERT.
    &["ffn", "ffn_output"],
    &["query_proj", "key_proj", "value_proj"],
    &["q_lin", "k_lin", "v_lin", "out_lin", "lin1", "lin2"],
    &["Wqkv", "Wi", "Wo"],
    // T5 and MPNet.
    &["q", "k", "v", "o", "wi", "wi_0", "wi_1"],
    // BART, Whisper and CLIP.
    &["out_proj", "fc1", "fc2"],
    // GPT-NeoX and Falcon.
    &["query_key_value", "dense_h_to_4h", "dense_4h_to_h"],
];
/// How the `model_type`s start that have those names, but that transformers misreads or refuses once
/// they are quantised.
const MISREAD_TYPES: &[&str] = &["dinov2", "ibert", "jina_embeddings_v3", "nomic_bert"];
/// What lies in a module with one of these in its name decides too much to be quantised.
const HEADS: &[&str] = &["head", "classifier", "pooler", "prediction", "router"];
/// vLLM and SGLang join the matrices of such siblings into one, which has one scheme or none.
const FUSED_SETS: &[&[&str]] = &[
    &["q_proj", "k_proj", "v_proj"],
    &["query", "key", "value"],
    &["gate_proj", "up_proj"],
    &["w1", "w3"],
    &["q_a_proj", "kv_a_proj_with_mqa", "kv_proj"],
    &["wq_a", "wkv_a_with_mqa", "wkv"],
];

pub(crate) fn is_known_linear(weight: &Tensor) -> bool {
    LINEAR_LAYERS.contains(&split(split(weight.name()).0).1)
}

/// Whether a module lies in one of a list of layers, as no head does.
pub(super) fn is_in_a_layer(module: &str) -> bool {
    split(module).0.split('.').skip(1).any(|word| word.parse::<u32>().is_ok())
}

/// Tells the linear layers of the other families.
pub(super) struct OtherFamilies<'a> {
    /// Each is a `MultiheadAttention` of PyTorch, which reads the weight of its `out_proj` directly.
    attentions: HashSet<&'a str>,
    is_misread: bool,
}

impl<'a> OtherFamilies<'a> {
    pub(super) fn new(config: &Config, tensors: impl Iterator<Item = &'a Tensor>) -> Self {
        let names = tensors.map(|tensor| split(tensor.name()));
        let marks = names.filter(|(_, leaf)| matches!(*leaf, "in_proj_weight" | "q_proj_weight"));
        let is_misread = config
            .model_types
            .iter()
            .any(|name| MISREAD_TYPES.iter().any(|start| name.starts_with(start)));
        Self { attentions: marks.map(|(module, _)| module).collect(), is_misread }
    }

    pub(super) fn is_linear(&self, module: &str) -> bool {
        let (parent, name) = split(module);
        // Mamba reads the weight of its `out_proj` directly too.
        let is_read_directly = name == "out_proj"
            && (self.attentions.contains(parent) || !split(parent).1.contains("att"));
        OTHER_LINEAR_LAYERS.iter().any(|names| names.contains(&name))
            && is_in_a_layer(module)
            && !self.is_misread
            && !HEADS.iter().any(|head| parent.contains(head))
            && !is_read_directly
    }
}

/// The parent module, and an index into `FUSED_SETS`.
pub(super) fn fused_set_of(tensor: &Tensor) -> Option<(&str, usize)> {
    let (parent, module) = split(tensor.name().strip_suffix(".weight")?);
    Some((parent, FUSED_SETS.iter().position(|set| set.contains(&module))?))
}

/// transformers holds all the experts of a layer in one module, however they are stored.
pub(crate) fn experts_of(tensor: &Tensor) -> Option<&str> {
    const EXPERTS: &str = ".experts.";
    Some(&tensor.name()[..tensor.name().find(EXPERTS)? + EXPERTS.len() - 1])
}
