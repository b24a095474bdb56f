//! The kinds of weight that llama.cpp takes in any type. It wants most other tensors in f32, and stops otherwise.

use crate::checkpoint::tensor::Tensor;

/// What a mix tells apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Duty {
    Output,
    Embedding,
    Key,
    Value,
    AttentionOutput,
    Down,
    Other,
}

#[rustfmt::skip]
const KINDS: &[(Duty, &[&str])] = &[
    (Duty::Output, &["output"]),
    (Duty::Embedding, &["token_embd", "per_layer_token_embd"]),
    (Duty::Key, &["attn_k", "cross_attn_k", "indexer.attn_k"]),
    (Duty::Value, &["attn_v", "attn_qkv", "attn_kv_b", "cross_attn_v", "vis_attn_qkv"]),
    (Duty::AttentionOutput, &["attn_output", "vis_attn_output"]),
    (Duty::Down, &["ffn_down", "ffn_down_exps", "ffn_down_shexp", "ffn_down_chexps"]),
    (Duty::Other, &[
        "attn_q", "attn_q_a", "attn_q_b", "attn_kv_a_mqa", "attn_k_b", "attn_v_b", "attn_gate", "attn_o",
        "cross_attn_q", "cross_attn_o", "indexer.proj", "indexer.attn_q_b",
        "ffn_gate", "ffn_gate_exps", "ffn_gate_shexp", "ffn_gate_chexps", "ffn_gate_up_exps",
        "ffn_up", "ffn_up_exps", "ffn_up_shexp", "ffn_up_chexps", "ffn_latent_down", "ffn_latent_up",
        "vis_gate", "vis_up", "vis_down", "inp_gate", "proj", "cls", "cls.output", "dense_2", "dense_3",
        "ssm_in", "ssm_x", "ssm_dt", "ssm_out", "ssm_alpha", "ssm_beta", "ssm_ba", "ssm_f_a", "ssm_f_b", "ssm_g_a", "ssm_g_b",
        "shortconv.in_proj", "shortconv.out_proj", "nextn.eh_proj", "nextn.embed_tokens", "nextn.shared_head_head",
        "time_mix_key", "time_mix_value", "time_mix_receptance", "time_mix_gate", "time_mix_output",
        "channel_mix_key", "channel_mix_value", "channel_mix_receptance",
    ]),
];

/// What a weight's input is made from: the norm before it, and the weights between the two, if it has any.
/// Their rows multiply. A weight that a layer lacks is passed over.
#[rustfmt::skip]
pub(crate) const INPUTS: &[(&[&str], &str, &[&str])] = &[
    (&["attn_q", "attn_k", "attn_v", "attn_qkv"], "attn_norm", &[]),
    (&["ffn_gate", "ffn_up", "ffn_gate_exps", "ffn_up_exps", "ffn_gate_up_exps", "ffn_gate_shexp", "ffn_up_shexp"], "ffn_norm", &[]),
    (&["output"], "output_norm", &[]),
    (&["ffn_down"], "ffn_norm", &["ffn_gate", "ffn_up"]),
    (&["attn_output"], "attn_norm", &["attn_v"]),
];

/// The name of a weight, such as `blk.3.attn_q.weight`.
#[derive(Clone, Copy)]
pub(crate) struct WeightName<'a> {
    /// What the names in its layer start with.
    pub(crate) start: &'a str,
    pub(crate) layer: Option<u64>,
    pub(crate) kind: &'a str,
    pub(crate) duty: Duty,
}

impl<'a> WeightName<'a> {
    /// Returns `None` unless the tensor is a matrix, or a stack of them, of a kind that may change its type.
    pub(crate) fn of(tensor: &'a Tensor) -> Option<Self> {
        let (_, outer) = tensor.as_stored().extents().split_last()?;
        let name = tensor
            .name()
            .strip_suffix(".weight")
            .filter(|_| outer.iter().any(|&extent| extent > 1))?;
        let numbered = ["blk.", "enc.blk.", "dec.blk."]
            .into_iter()
            .find_map(|start| name.strip_prefix(start)?.split_once('.'));
        let (layer, kind) =
            numbered.map_or((None, name), |(layer, kind)| (layer.parse().ok(), kind));
        let &(duty, _) = KINDS.iter().find(|(_, kinds)| kinds.contains(&kind))?;
        Some(Self { start: &name[..name.len() - kind.len()], layer, kind, duty })
    }
}
