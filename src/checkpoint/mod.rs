//! Reads the tensors of a model.

pub(crate) mod blocks;
pub(crate) mod formats;
pub(crate) mod globs;
pub(crate) mod input;
pub(crate) mod layouts;
pub(crate) mod tensor;
pub(crate) mod text;
pub(crate) mod values;
pub(crate) mod write;
