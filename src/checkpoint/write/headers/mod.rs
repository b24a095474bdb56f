//! The text that each format needs for what a recipe writes.

pub(crate) mod config;
pub(crate) mod index;
pub(crate) mod npy;
pub(crate) mod safetensors;
