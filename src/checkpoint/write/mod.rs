//! Writes a model: a recipe maps its tensors, a plan lays out the files, and one pump moves the
//! bytes.

pub(crate) mod output;
pub(crate) mod part;
pub(crate) mod pump;
pub(crate) mod recipe;
