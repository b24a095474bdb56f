//! What is peculiar to a config's `model_type`.

use std::collections::BTreeSet;
use std::ops::Bound;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quirk {
    /// Some linear layers are `Conv1D`, whose weight is stored transposed.
    Conv1d,
    /// transformers reads plain experts only as one tensor for each layer.
    FusedExperts,
    /// Under compressed-tensors, transformers builds a module for each expert instead.
    SplitsExperts,
    /// In their tensor, each expert's matrices are transposed.
    TransposedExperts,
}

const QUIRKS: &[(&str, Quirk)] = &[
    ("btlm", Quirk::Conv1d),
    ("clvp", Quirk::Conv1d),
    ("decision_transformer", Quirk::Conv1d),
    ("gemma4*", Quirk::FusedExperts),
    ("gpt-sw3", Quirk::Conv1d),
    ("gpt2", Quirk::Conv1d),
    ("imagegpt", Quirk::Conv1d),
    ("jais", Quirk::Conv1d),
    ("llama4*", Quirk::FusedExperts),
    ("llama4*", Quirk::SplitsExperts),
    ("llama4*", Quirk::TransposedExperts),
    ("openai-gpt", Quirk::Conv1d),
    ("qwen3_vl_moe*", Quirk::FusedExperts),
];

/// Other types use the same names for true linear layers.
const CONV1D_LAYERS: &[&str] = &["c_attn", "q_attn", "c_proj", "c_fc"];

/// The types that a config names, at any depth.
#[derive(Clone, Default)]
pub(crate) struct ModelTypes(pub(crate) BTreeSet<String>);

impl ModelTypes {
    /// The first type that fits a name. One that ends in `*` is the start of a type.
    pub(crate) fn find(&self, pattern: &str) -> Option<&str> {
        let start = pattern.trim_end_matches('*');
        let next = self.0.range::<str, _>((Bound::Included(start), Bound::Unbounded)).next()?;
        (next == pattern || start != pattern && next.starts_with(start)).then_some(&**next)
    }

    /// The first type that has it.
    pub(crate) fn with(&self, wanted: Quirk) -> Option<&str> {
        QUIRKS
            .iter()
            .filter(|&&(_, quirk)| quirk == wanted)
            .find_map(|(pattern, _)| self.find(pattern))
    }

    /// Whether a module of this last name is a `Conv1D`, or may be since no type is named.
    pub(crate) fn is_conv1d(&self, name: &str) -> bool {
        CONV1D_LAYERS.contains(&name) && (self.0.is_empty() || self.with(Quirk::Conv1d).is_some())
    }
}
