//! What the names of a model's tensors say of its linear layers.
//!
//! A file does not say which tensors those are, and a server can quantise nothing else. So only known
//! names count.

use std::collections::HashSet;

use super::tensors::split;
use super::types::ModelTypes;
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
/// transformers keeps it in f32.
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
/// What lies in a module with one of these in its name decides too much to be quantised.
const HEADS: &[&str] = &["head", "classifier", "pooler", "prediction", "router"];
/// vLLM and SGLang join the matrices of such siblings into one, which has one scheme or none. These are
/// their `packed_modules_mapping`s, united where they share a name.
const FUSED_SETS: &[&[&str]] = &[
    &["q_proj", "k_proj", "v_proj", "output_gate_proj"],
    &["query", "key", "value"],
    &["q", "k", "v"],
    &["key_proj", "value_proj"],
    &["wq", "wk", "wv", "weights_proj"],
    &["wq_du", "wk_dv", "wv_dv", "wr_du"],
    &["index_q_proj", "index_k_proj"],
    &["gate_proj", "up_proj", "dense_h_to_4h"],
    &["w1", "w3"],
    &["fc1", "fc3"],
    &["q_a_proj", "kv_a_proj_with_mqa", "kv_proj"],
    &["wq_a", "wkv_a_with_mqa", "wkv", "wgate"],
    &["in_proj_qkv", "in_proj_z"],
    &["in_proj_b", "in_proj_a"],
    &["f_b_proj", "g_b_proj"],
];
const DELTA_ATTENTION: &[&str] =
    &["q_proj", "k_proj", "v_proj", "b_proj", "f_a_proj", "g_a_proj", "g_proj"];
const GATED_ATTENTION: &[&str] = &["q_proj", "k_proj", "v_proj", "g_proj"];
const GATED_LATENTS: &[&str] = &["q_a_proj", "kv_a_proj_with_mqa", "g_proj"];
/// The sets that only some types of model have. They count before the others.
const OWN_FUSED_SETS: &[(&str, &[&str])] = &[
    ("alice_ai*", DELTA_ATTENTION),
    ("bailing_hybrid", DELTA_ATTENTION),
    ("dots3*", GATED_LATENTS),
    ("glm5_next*", DELTA_ATTENTION),
    (
        "kimi_k3",
        &[
            "q_proj",
            "k_proj",
            "v_proj",
            "b_proj",
            "f_a_proj",
            "g_a_proj",
            "g_proj",
            "q_a_proj",
            "kv_a_proj_with_mqa",
        ],
    ),
    ("kimi_linear", DELTA_ATTENTION),
    ("olmo_hybrid", GATED_ATTENTION),
    ("ricursive*", GATED_ATTENTION),
];
/// The linear layers that only some types of model have. Leaving them would leave their fused sets.
const OWN_LINEAR_LAYERS: &[(&str, &str)] = &[("olmo_hybrid", "g_proj")];
/// Parts of the names of the weights that transformers cuts, joins or permutes as it loads them, which
/// it cannot do with codes. Under a packed scheme it even loses the plain ones whose part ends in `weight`.
const REARRANGED: &[(&str, &str)] = &[
    ("bailing_hybrid", "_conv1d.weight"),
    ("dinov2*", "mlp.weights_in.weight"),
    ("ernie4_5_vl_moe*", "mlp.gate.weight"),
    ("glm5_next*", "_conv1d.weight"),
    ("gradium_phonon_tts", "self_attn.in_proj.weight"),
    ("gte", "attention.qkv_proj"),
    ("gte", "mlp.up_gate_proj"),
    ("hrm_text", "attn.gqkv_proj.weight"),
    ("hrm_text", "mlp.gate_up_proj.weight"),
    ("inkling2*", "lm_head.weight"),
    ("jina_embeddings_v3", "mixer.Wqkv"),
    ("kimi_k25", "wqkv"),
    ("kimi_linear", "_conv1d.weight"),
    ("lara_mini", "linear_attn.in_proj"),
    ("minimax_m3_vl", ".gate_proj.weight"),
    ("minimax_m3_vl", ".up_proj.weight"),
    ("mistral_large4", "attention.wk."),
    ("mistral_large4", "attention.wq."),
    ("molmo2*", "mlp.ff_proj.weight"),
    ("molmo2*", "self_attn.att_proj"),
    ("molmo3*", "att_proj.weight"),
    ("molmo3*", "ff_proj.weight"),
    ("nemo_speechlm", ".attn.w_qkv.weight"),
    ("nomic_bert", "attn.Wqkv"),
    ("olmo_hybrid", "_conv1d.weight"),
    ("ovis2_5", "vte.weight"),
    ("param2moe", "query_key_value"),
    ("qianfan_ocr", "attn.qkv.weight"),
    ("radio", "attn.qkv"),
    ("sapiens2", "ffn.w12.weight"),
    ("sarvam_moe", "query_key_value"),
    ("step3p7", "moe.gate_proj.weight"),
    ("step3p7", "moe.up_proj.weight"),
    ("tipsv2*", ".attn.qkv.weight"),
    ("tipsv2*", ".mlp.w12.weight"),
    ("unlimited_ocr*", "qkv_proj.weight"),
];
/// SGLang reads the `weight` of these directly, and FP4 has no tensor of that name.
pub(crate) const READ_DIRECTLY: &[&str] = &["kv_b_proj"];
/// A tower that is loaded alone sees only its own one of these.
pub(crate) const SUB_CONFIGS: &[&str] = &["text_config", "vision_config", "audio_config"];

/// Whether a module lies in one of a list of layers, as no head does.
fn is_in_a_layer(module: &str) -> bool {
    split(module).0.split('.').skip(1).any(|word| word.parse::<u32>().is_ok())
}

/// The rows that apply to one model.
pub(crate) struct Layers<'a> {
    /// Each is a `MultiheadAttention` of PyTorch, which reads the weight of its `out_proj` directly.
    attentions: HashSet<&'a str>,
    /// Modules with parts of their own beside the weight, such as I-BERT's `weight_integer`.
    with_own_parts: HashSet<&'a str>,
    own_linear: Vec<&'static str>,
    fused_sets: Vec<&'static [&'static str]>,
    rearranged: Vec<&'static str>,
    is_llama4: bool,
}

impl<'a> Layers<'a> {
    pub(crate) fn new(types: &ModelTypes, tensors: impl Iterator<Item = &'a Tensor>) -> Self {
        fn own<T: Copy>(types: &ModelTypes, rows: &[(&str, T)]) -> Vec<T> {
            rows.iter()
                .filter(|(name, _)| types.find(name).is_some())
                .map(|&(_, row)| row)
                .collect()
        }
        let names = Vec::from_iter(tensors.map(|tensor| split(tensor.name())));
        let modules_with = |is_mark: fn(&str) -> bool| {
            names.iter().filter(|(_, leaf)| is_mark(leaf)).map(|&(module, _)| module).collect()
        };
        Self {
            attentions: modules_with(|leaf| matches!(leaf, "in_proj_weight" | "q_proj_weight")),
            with_own_parts: modules_with(|leaf| leaf.starts_with("weight_")),
            own_linear: own(types, OWN_LINEAR_LAYERS),
            fused_sets: [&own(types, OWN_FUSED_SETS), FUSED_SETS].concat(),
            rearranged: own(types, REARRANGED),
            is_llama4: types.find("llama4").is_some(),
        }
    }

    /// Its parts would pass for those of a layout.
    pub(crate) fn has_own_parts(&self, module: &str) -> bool {
        self.with_own_parts.contains(module)
    }

    /// Whether it has a name that today's language models use.
    pub(crate) fn is_usual_linear(&self, module: &str) -> bool {
        LINEAR_LAYERS.iter().chain(&self.own_linear).any(|&name| name == split(module).1)
    }

    pub(crate) fn is_other_linear(&self, module: &str) -> bool {
        let (parent, name) = split(module);
        // Mamba reads the weight of its `out_proj` directly too.
        let is_read_directly = name == "out_proj"
            && (self.attentions.contains(parent) || !split(parent).1.contains("att"));
        OTHER_LINEAR_LAYERS.iter().any(|names| names.contains(&name))
            && is_in_a_layer(module)
            && !HEADS.iter().any(|head| parent.contains(head))
            && !is_read_directly
    }

    /// vLLM and SGLang build Llama 4's vision model without quantisation.
    pub(crate) fn is_plain_in_servers(&self, module: &str) -> bool {
        module.contains("vision_model.model.layers.")
            || self.is_llama4 && module.contains("vision_model.")
    }

    /// The part of its name by which transformers finds a tensor to rearrange. Experts have their own way.
    pub(crate) fn rearranged(&self, tensor: &Tensor) -> Option<&'static str> {
        self.rearranged
            .iter()
            .copied()
            .find(|part| tensor.name().contains(part) && experts_of(tensor).is_none())
    }

    /// The parent module, and a number for the set.
    pub(crate) fn fused_set_of<'t>(&self, tensor: &'t Tensor) -> Option<(&'t str, usize)> {
        let (parent, module) = split(tensor.name().strip_suffix(".weight")?);
        Some((parent, self.fused_sets.iter().position(|set| set.contains(&module))?))
    }
}

/// transformers holds all the experts of a layer in one module, however they are stored.
pub(crate) fn experts_of(tensor: &Tensor) -> Option<&str> {
    const EXPERTS: &str = ".experts.";
    Some(&tensor.name()[..tensor.name().find(EXPERTS)? + EXPERTS.len() - 1])
}

/// The tensors that hold all the experts of a layer, each with the layers of one expert that it joins.
pub(crate) const EXPERT_STACKS: [(&str, &[&str]); 2] =
    [("gate_up_proj", &["gate_proj", "up_proj"]), ("down_proj", &["down_proj"])];
