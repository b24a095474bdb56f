"""A tiny random model of any type that transformers has, made by shrinking its default config."""

from typing import Any

import torch
import transformers

# 128 divides every width, so that each scheme can take every weight.
SIZES: dict[int, str] = {
    2: "num_hidden_layers num_layers n_layer n_layers depth encoder_layers decoder_layers "
    "num_decoder_layers num_encoder_layers num_attention_heads num_heads n_head n_heads "
    "num_key_value_heads encoder_attention_heads decoder_attention_heads attention_heads "
    "num_experts_per_tok num_experts_per_token moe_k moe_topk top_k_experts num_kv_heads kv_n_heads linear_num_heads "
    "linear_num_key_heads linear_num_value_heads num_query_groups o_groups",
    1: "n_group topk_group first_k_dense_replace num_dense_layers n_shared_experts "
    "num_shared_experts mamba_n_groups n_groups moe_layer_start_index",
    0: "num_nextn_predict_layers num_kv_shared_layers num_mtp_layers",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts",
    8: "mamba_n_heads mamba_num_heads n_mamba_heads",
    16: "mamba_d_state ssm_state_size state_size",
    64: "qk_rope_head_dim qk_nope_head_dim mamba_d_head mamba_head_dim rotary_dim",
    128: "head_dim d_kv v_head_dim qk_head_dim q_lora_rank kv_lora_rank o_lora_rank kv_channels "
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size "
    "expert_ffn_hidden_size moe_shared_expert_intermediate_size global_head_dim linear_head_dim "
    "linear_key_head_dim linear_value_head_dim hidden_size_per_layer_input",
    256: "hidden_size d_model n_embd embed_dim emb_dim embedding_size word_embed_proj_dim "
    "out_hidden_size vocab_size vocab_size_per_layer_input decoder_vocab_size",
    384: "intermediate_size ffn_dim d_ff n_inner dff encoder_ffn_dim decoder_ffn_dim "
    "ffn_hidden_size intermediate_size_mlp dense_intermediate_size",
    512: "mamba_d_ssm",
}
SIZE_OF = {key: size for size, keys in SIZES.items() for key in keys.split()}
LAYER_COUNTS = ("num_hidden_layers", "num_layers", "n_layer", "n_layers")
# These are null in some default configs, which then cannot be built.
NEEDED = (
    "head_dim",
    "num_key_value_heads",
    "num_experts_per_tok",
    "n_routed_experts",
    "n_shared_experts",
)
# What some types need besides.
CHANGES: dict[str, dict[str, Any]] = {
    "dbrx": {"attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8}},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "mamba2": {"num_heads": 4},
    "mimo_v2_flash": {"num_key_value_heads": 1},
    "reformer": {"is_decoder": True, "axial_pos_embds": False},
    "xlnet": {"d_head": 128},
    "xmod": {"default_language": "en_XX"},
    "zaya": {"num_experts_per_tok": 1},
}
MOST_PARAMETERS = 40_000_000


def shrunk(settings: dict[str, Any]) -> dict[str, Any]:
    layers = next((settings[key] for key in LAYER_COUNTS if settings.get(key)), None)
    small: dict[str, Any] = {}
    for key, value in settings.items():
        if key == "per_layer_config":
            value = None
        elif isinstance(value, dict) and key.endswith(("_config", "encoder", "decoder")):
            value = shrunk(value)
        elif type(value) is int and key.endswith(("_token_id", "_token_index")):
            value = value if value < 250 else 200 + value % 50
        elif isinstance(value, list) and key.endswith("_token_id"):
            value = 2
        elif type(value) is int or value is None and key in NEEDED:
            value = SIZE_OF.get(key, value)
        elif isinstance(value, list) and len(value) == layers:
            # A hybrid keeps two kinds of layer.
            value = [value[0], next((kind for kind in value if kind != value[0]), value[0])]
        small[key] = value
    if "qk_rope_head_dim" in small and small.get("head_dim"):
        small["head_dim"] = (
            small["qk_rope_head_dim"]
            if settings["head_dim"] == settings["qk_rope_head_dim"]
            else 128
        )
    return small


def make(kind: str, auto: Any, dtype: torch.dtype) -> Any:
    """Raises if the type cannot be built small in this way."""
    default = transformers.AutoConfig.for_model(kind)
    config = type(default).from_dict(shrunk(default.to_dict()) | CHANGES.get(kind, {}))
    with torch.device("meta"):
        assert auto.from_config(config).num_parameters() < MOST_PARAMETERS, "it is too large"
    torch.manual_seed(0)
    return auto.from_config(config, dtype=dtype).eval()
