//! What the names of a model's files say.

use std::path::Path;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};

/// What transformers and diffusers look for.
pub(crate) const USUAL_STEMS: [&str; 2] = ["model", "diffusion_pytorch_model"];
/// Other loaders look for these, and under another name they would be taken for something else.
pub(crate) const FIXED_STEMS: [&str; 2] = ["adapter_model", "consolidated"];
/// The entries under which training scripts save a model's weights.
pub(crate) const WEIGHT_ENTRIES: &[&str] = &[
    "state_dict",
    "model",
    "module",
    "params",
    "params_ema",
    "model_state_dict",
    "model_state",
    "model_ema",
    "state_dict_ema",
    "ema_state_dict",
    "ema",
    "net",
    "network",
    "weights",
];
/// How the names of a model's PyTorch files start, and those of the same files as safetensors.
pub(crate) const TORCH_STEMS: [(&str, &str); 3] = [
    ("pytorch_model", USUAL_STEMS[0]),
    (USUAL_STEMS[1], USUAL_STEMS[1]),
    (FIXED_STEMS[0], FIXED_STEMS[0]),
];
/// Metadata that holds a hash of the file's own tensors.
pub(crate) const HASH_KEYS: [&str; 3] =
    ["sshs_model_hash", "sshs_legacy_hash", "modelspec.hash_sha256"];
/// The extensions of weights in the formats that are not written.
const OTHER_FORMATS: &[&str] = &[
    "bin",
    "ckpt",
    "ggml",
    "gguf",
    "h5",
    "keras",
    "mlmodel",
    "mlpackage",
    "msgpack",
    "nemo",
    "npz",
    "onnx",
    "onnx_data",
    "ot",
    "pb",
    "pt",
    "pth",
    "tflite",
];
/// Files that only tell how a network was quantised, and the methods that write them.
pub(crate) const RECORDS: &[(&str, &[&str])] = &[
    ("quant_log.csv", &["gptq", "awq", "fp8"]),
    ("quantization_config.json", &["compressed-tensors", "bitsandbytes", "fp8"]),
    ("recipe.yaml", &["compressed-tensors"]),
];
/// Under what other paths a folder holds the weights of its `model*.safetensors`.
const COPIES_OF_MODEL: &[&str] = &[
    "pytorch_model{,-*,.*}.bin",
    "pytorch_model.bin.index*.json",
    "tf_model{,-*}.h5",
    "tf_model.h5.index.json",
    "flax_model{,-*}.msgpack",
    "flax_model.msgpack.index.json",
    "rust_model.ot",
    "onnx/{,encoder_,decoder_,decoder_with_past_}model*.onnx*",
    "openvino/openvino_*model*.{bin,xml}",
    "coreml/**",
    "original/consolidated*.pth",
];
/// What a link may lead to outside the model's folder, beside weights.
const PUBLIC_FILES: &[&str] = &[
    "*.{safetensors,sft}",
    "*.index*.json",
    "*config*.json",
    "{params,model_index,modules,added_tokens,special_tokens_map,normalizer,tekken}.json",
    "tokenizer*",
    "{*_,}vocab*",
    "merges.txt",
    "*.{model,spm,tiktoken}",
    "*.jinja",
    "chat_template*",
    "*.py",
];
/// A `config.json` or the like in one of these holds secrets.
pub(crate) const PRIVATE_FOLDERS: &[&str] =
    &[".aws", ".config", ".docker", ".git", ".kube", ".ssh"];

fn globs(patterns: &[&str]) -> GlobSet {
    let glob =
        |pattern| GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
    GlobSet::new(patterns.iter().flat_map(|pattern| glob(pattern))).unwrap_or_default()
}

pub(crate) fn has_other_format(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    OTHER_FORMATS.iter().any(|other| extension.eq_ignore_ascii_case(other))
}

/// `path` starts in the folder of the shards.
pub(crate) fn is_copy_of_model(path: &Path) -> bool {
    static COPIES: LazyLock<GlobSet> = LazyLock::new(|| globs(COPIES_OF_MODEL));
    COPIES.is_match(path)
}

/// Whether the file is weights, a config, a tokenizer, a template or a model's code.
pub(crate) fn is_part_of_a_model(path: &Path) -> bool {
    static PUBLIC: LazyLock<GlobSet> = LazyLock::new(|| globs(PUBLIC_FILES));
    has_other_format(path) || PUBLIC.is_match(path.file_name().unwrap_or_default())
}

/// How a config says that some modules are not quantised.
#[derive(Clone, Copy)]
pub(crate) enum Exemption {
    /// A list of their names.
    Names,
    /// Likewise, but without the list a loader exempts the head.
    NamesWithHead,
    /// An object with a key for each, which is `-:` and a pattern.
    NegativePatterns,
    /// An object that gives each 16 bits.
    Widths,
}

/// For a method, or for a key that shows the method, the keys that exempt modules. The first that fits counts.
pub(crate) const EXEMPTIONS: &[(&str, &[(&str, Exemption)])] = &[
    ("weight_scale_semantics", &[("dynamic", Exemption::NegativePatterns)]),
    ("compressed-tensors", &[("ignore", Exemption::Names)]),
    ("gptq", &[("dynamic", Exemption::NegativePatterns)]),
    ("auto-round", &[("extra_config", Exemption::Widths)]),
    ("bitsandbytes", &[("llm_int8_skip_modules", Exemption::NamesWithHead)]),
    ("load_in_4bit", &[("llm_int8_skip_modules", Exemption::NamesWithHead)]),
    ("load_in_8bit", &[("llm_int8_skip_modules", Exemption::NamesWithHead)]),
    ("quant_algo", &[("ignore", Exemption::Names), ("exclude_modules", Exemption::Names)]),
];
/// Every other method has this key.
pub(crate) const USUAL_EXEMPTION: (&str, Exemption) =
    ("modules_to_not_convert", Exemption::NamesWithHead);
/// Some loaders prefer these lists where a config has them.
pub(crate) const OTHER_LISTS: [&str; 2] = ["ignored_layers", "modules_to_not_convert"];
