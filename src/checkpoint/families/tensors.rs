//! What the names of tensors say.

/// Parts of the names that models keep in f32, since rounding them moves the results.
const WIDE: &[&str] = &[
    // Frequencies of rotary embeddings, whose error grows with the position.
    "inv_freq",
    "rope.freqs",
    "rope_embed.periods",
    // Biases of routers, which choose between experts by small differences.
    "e_score_correction",
    "expert_bias",
    "moe_statics",
    // The steps and the decay of state-space models.
    "dt_bias",
    "A_log",
    "sinks",
    "scale_shift_table",
];
/// What the tools whose layouts are not read call codes, beside names that end in `blocks`.
pub(crate) const FOREIGN_CODES: &[&str] = &["q_weight", "W_q", "trellis", "_weight_qdata"];
/// What bitsandbytes puts after the name of a weight, whose type may even be a float's.
const BITSANDBYTES: &[&str] =
    &[".quant_state", ".quant_map", ".nested_quant_map", ".nested_absmax"];
/// The scales of the attention cache, which lie outside the quantised modules.
pub(crate) const CACHE_SCALES: &[&str] = &["k_scale", "v_scale", "kv_scale", "q_scale"];
/// What belongs to the cache too, by the ends of the names. Outside a projection, a `k_bias` is a parameter.
const CACHE_PARTS: &[&str] = &[
    "k_proj.output_scale",
    "v_proj.output_scale",
    "q_proj.output_scale",
    "k_proj.k_bias",
    "v_proj.v_bias",
    "k_proj.output_zero_point",
    "v_proj.output_zero_point",
    "q_proj.output_zero_point",
    "k_zero_point",
    "v_zero_point",
    "q_zero_point",
];
/// What only sounds like the scale of a weight.
const NO_SCALES: &[&str] =
    &["logit_scale", "layer_scale", "scale_shift_table", "scaled_fp8", "dora_scale"];
/// Parts of the names that only the scale of a weight has.
const WEIGHT_SCALES: &[&str] = &["weight_scale", "scale_inv", "scale_weight"];
/// What a batch norm holds beside its weight, even when that was cast to FP8.
pub(crate) const STATISTICS: &[&str] = &["running_mean", "running_var", "num_batches_tracked"];
/// Under a config that has integers, these belong to a weight. AWQ's model also divides activations
/// by `scales`, which a plain one cannot do.
pub(crate) const INTEGER_PARTS: &[&str] = &["scales", "g_idx", "weight_g_idx", "weight_shape"];
/// How the factors of LyCORIS's adapters start. They share a module with each other and with `alpha`.
const ADAPTER_FACTORS: &[&str] = &["lokr_", "hada_", "oft_", "lora_"];
/// Parts of the names of the modules that hold several experts.
const EXPERTS: &[&str] = &["expert", "moe"];
/// No kernel of a convolution is as long as this.
const LONG_AXIS: u64 = 64;

/// The module and the last part of a name.
pub(crate) fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// The weight that a tensor of bitsandbytes belongs to.
pub(crate) fn owner_in_bitsandbytes(name: &str) -> Option<&str> {
    let absmax = || name.strip_suffix(".absmax").filter(|weight| split(weight).1 == "weight");
    BITSANDBYTES.iter().find_map(|mark| Some(name.split_once(mark)?.0)).or_else(absmax)
}

/// The module that holds all the parts of a weight, whichever of them has this name.
pub(crate) fn home_of(name: &str) -> &str {
    let module =
        split(owner_in_bitsandbytes(name).or(name.strip_suffix(".absmax")).unwrap_or(name)).0;
    if split(module).1.starts_with("shard_") { split(module).0 } else { module }
}

pub(crate) fn is_wide_on_purpose(name: &str) -> bool {
    WIDE.iter().any(|part| name.contains(part))
}

/// Whether a tensor is a matrix or a stack of them, and no vector or convolution.
pub(crate) fn holds_matrices(name: &str, shape: &[u64]) -> bool {
    match *shape {
        [(2..), (2..)] => true,
        [_, (2..), columns @ (2..)] => {
            let is_parameter =
                !name.contains("weight") || EXPERTS.iter().any(|part| name.contains(part));
            !name.contains("conv") && (is_parameter || columns >= LONG_AXIS)
        }
        _ => false,
    }
}

pub(crate) fn is_scale_name(name: &str) -> bool {
    name.as_bytes().windows(4).any(|word| word.eq_ignore_ascii_case(b"scal"))
}

pub(crate) fn is_weight_scale(leaf: &str) -> bool {
    WEIGHT_SCALES.iter().any(|part| leaf.contains(part))
}

pub(crate) fn is_cache_part(name: &str) -> bool {
    let mut starts = CACHE_PARTS.iter().filter_map(|ending| name.strip_suffix(ending));
    starts.any(|start| start.is_empty() || start.ends_with('.'))
}

pub(crate) fn is_unrelated_scale(leaf: &str) -> bool {
    NO_SCALES.iter().any(|word| leaf.contains(word))
}

pub(crate) fn is_adapter_factor(leaf: &str) -> bool {
    ADAPTER_FACTORS.iter().any(|start| leaf.starts_with(start))
}

pub(crate) fn is_bias(leaf: &str) -> bool {
    leaf == "bias" || leaf.ends_with("proj_bias")
}

/// Only a module's last name tells, and a miss would give wrong values, so a doubtful name counts.
/// GPT-NeoX's `embed_out` is a linear layer.
pub(crate) fn may_be_embedding(name: &str) -> bool {
    name.contains("embed") && !name.contains("proj") && name != "embed_out"
        || matches!(name, "wte" | "wpe" | "shared")
}
