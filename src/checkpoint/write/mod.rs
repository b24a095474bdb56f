//! Writes a model: a recipe maps its tensors, a plan lays out the files, and one pump moves the
//! bytes.

pub(crate) mod copies;
pub(crate) mod gguf;
pub(crate) mod headers;
pub(crate) mod loaders;
mod mixer;
pub(crate) mod output;
pub(crate) mod part;
pub(crate) mod plan;
pub(crate) mod pump;
mod quantizer;
pub(crate) mod recipe;
pub(crate) mod renaming;
pub(crate) mod reshard;
mod shard_sets;
mod source;
mod stacker;
pub(crate) mod summary;
