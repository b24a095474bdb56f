//! Parses the header or the text of one file.

pub(crate) mod config;
pub(crate) mod index;
pub(crate) mod json;
#[cfg(feature = "cli")]
pub(crate) mod npy;
#[cfg(feature = "cli")]
pub(crate) mod npy_fields;
#[cfg(feature = "cli")]
pub(crate) mod npy_type;
#[cfg(feature = "cli")]
pub(crate) mod raw;
pub(crate) mod safetensors;
mod signatures;

use crate::{Dtype, Endian};

/// What the user says of values whose file leaves it open.
#[derive(Clone, Copy)]
pub(crate) struct Stated {
    pub(crate) dtype: Option<Dtype>,
    pub(crate) endian: Option<Endian>,
}
