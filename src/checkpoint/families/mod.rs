//! All that is known of models and of their loaders, as rows. No file states any of it.

pub(crate) mod files;
#[cfg(feature = "cli")]
pub(crate) mod gguf;
#[cfg(feature = "cli")]
pub(crate) mod layers;
#[cfg(feature = "cli")]
pub(crate) mod mixes;
pub(crate) mod tensors;
pub(crate) mod types;
