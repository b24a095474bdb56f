//! The text that each format needs for what a recipe writes.

pub(crate) mod config;
pub(crate) mod index;
pub(crate) mod npy;
pub(crate) mod safetensors;

use std::sync::Arc;

/// The first bytes of a file, in pieces. Many shards can share the one that holds their metadata.
#[derive(Default)]
pub(crate) struct Header(pub(super) Vec<Arc<[u8]>>);

impl Header {
    pub(super) fn len(&self) -> u64 {
        self.0.iter().map(|piece| piece.len() as u64).sum()
    }
}

impl From<Vec<u8>> for Header {
    fn from(bytes: Vec<u8>) -> Self {
        Self(vec![bytes.into()])
    }
}
