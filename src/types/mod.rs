//! Plain data, the sealed traits, and views of memory. Nothing here converts a value.

pub(crate) mod block_encoding;
pub(crate) mod blocks;
pub(crate) mod dtype;
pub(crate) mod element;
pub(crate) mod encoding;
pub(crate) mod error;
pub(crate) mod layout;
pub(crate) mod names;
pub(crate) mod numbers;
pub(crate) mod options;
pub(crate) mod piece;
pub(crate) mod record;
pub(crate) mod report;
pub(crate) mod request;
pub(crate) mod sample;
pub(crate) mod tile;
pub(crate) mod transposition;
pub(crate) mod view;
