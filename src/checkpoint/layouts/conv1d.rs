//! GPT-2's `Conv1D`, a linear layer whose weight is stored transposed. No file says that it is one.

use super::survey::split;

/// The types of model that have such layers. Others use the same names for true linear layers.
const MODEL_TYPES: &[&str] =
    &["gpt2", "gpt-sw3", "openai-gpt", "imagegpt", "decision_transformer", "clvp", "jais", "btlm"];
const NAMES: &[&str] = &["c_attn", "q_attn", "c_proj", "c_fc"];

/// The first of a config's model types that has such layers.
pub(super) fn model_type(types: &[String]) -> Option<&'static str> {
    MODEL_TYPES.iter().copied().find(|name| types.iter().any(|other| other == name))
}

/// Whether a module is one, or may be since there are no model `types`.
pub(crate) fn is_conv1d(module: &str, types: &[String]) -> bool {
    NAMES.contains(&split(module).1) && (types.is_empty() || model_type(types).is_some())
}
