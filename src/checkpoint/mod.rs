//! Reads the tensors of a model.

pub(crate) mod block;
pub(crate) mod fault;
pub(crate) mod formats;
pub(crate) mod globs;
pub(crate) mod input;
pub(crate) mod layouts;
pub(crate) mod load;
pub(crate) mod measure;
pub(crate) mod memory;
pub(crate) mod model;
pub(crate) mod ranges;
pub(crate) mod reader;
pub(crate) mod tensor;
pub(crate) mod text;
pub(crate) mod values;
pub(crate) mod write;
