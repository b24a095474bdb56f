//! The keys of configs that do not change how weights are read. They concern activations, the cache
//! or the tool, or say what the tensors show anyway.

pub(super) const ANYWHERE: &[&str] = &[
    "modules_to_not_convert", "modules_to_convert", "ignore", "ignored_layers", "exclude_modules",
    "packed_modules_mapping", "kv_cache_scheme", "kv_cache_quant_algo", "dequantize",
];
pub(super) const FP8: &[&str] = &[
    "activation_scheme", "fmt", "scale_fmt", "expert_dtype", "store_dtype", "weight_per_tensor",
    "act_per_tensor", "is_checkpoint_fp8_serialized", "qscheme_act", "qscheme_weight",
    "use_ue8m0_for_qscales", "qdynamic_act", "quantize_kv_a",
];
pub(super) const MODELOPT: &[&str] = &[
    "quant_algo", "moe_quant_algo", "quant_type", "group_size", "config_groups", "quantized_layers",
    "producer", "dynamic_input_scale", "kv_cache_quantized_layers", "kv_cache_schema_version",
    "kv_cache_deployment_supported",
];
pub(super) const COMPRESSED: &[&str] = &[
    "quantization_status", "global_compression_ratio", "version",
    "run_compressed", "use_optimized_inference",
];
pub(super) const GROUP: &[&str] = &["targets", "input_activations", "output_activations"];
pub(super) const WEIGHTS: &[&str] =
    &["dynamic", "observer", "observer_kwargs", "scale_dtype", "zp_dtype"];
pub(super) const FBGEMM: &[&str] = &["activation_scale_ub"];
pub(super) const BITSANDBYTES: &[&str] = &[
    "_load_in_4bit", "_load_in_8bit", "bnb_4bit_compute_dtype", "bnb_4bit_quant_storage",
    "bnb_4bit_quant_type", "bnb_4bit_use_double_quant", "llm_int8_enable_fp32_cpu_offload",
    "llm_int8_has_fp16_weight", "llm_int8_skip_modules", "llm_int8_threshold",
];
pub(super) const GPTQ_AND_AWQ: &[&str] = &[
    "sym", "lm_head", "meta", "damp_percent", "damp_auto_increment", "true_sequential",
    "model_name_or_path", "model_file_base_name", "act_group_aware", "batch_size",
    "block_name_to_quantize", "cache_block_outputs", "dataset", "exllama_config", "max_input_length",
    "model_seqlen", "modules_in_block_to_quantize", "module_name_preceding_first_block", "pad_token_id",
    "tokenizer", "use_cuda_fp16", "use_exllama", "disable_exllama", "mse", "zero_point", "do_fuse",
    "fuse_max_seq_len", "modules_to_fuse", "activation", "device", "pack_impl", "offload_to_disk",
    "offload_to_disk_path",
];
pub(super) const GPTQMODEL_FP8: &[&str] = &[
    "bits", "group_size", "desc_act", "method", "format", "checkpoint_format", "pack_dtype",
    "weight_scale_method",
];
/// What auto-round adds to the config of each method that it exports.
pub(super) const AUTO_ROUND: &[&str] = &[
    "provider", "autoround_version", "data_type", "act_bits", "act_data_type", "act_group_size", "act_sym",
    "act_dynamic", "amp", "batch_size", "train_bs", "dataset", "enable_minmax_tuning",
    "enable_norm_bias_tuning", "enable_quanted_input", "use_quant_input", "enable_alg_ext",
    "enable_torch_compile", "gradient_accumulate_steps", "iters", "lr", "minmax_lr", "low_gpu_mem_usage",
    "nsamples", "n_samples", "seqlen", "scale_dtype", "supported_types", "quant_block_list",
    "to_quant_block_names", "block_name_to_quantize", "regex_config", "static_attention_dtype",
    "static_attention_granularity", "static_kv_dtype", "static_kv_granularity",
    "attention_input_activations", "bits", "group_size", "sym", "extra_config",
];
pub(super) const COMFYUI: &[&str] = &[
    "full_precision_matrix_mult", "convrot_groupsize", "per_row", "per_channel", "orig_dtype", "orig_shape",
];
