//! Plain data, the sealed traits, and views of memory. Nothing here converts a value.

pub(crate) mod blocks;
pub(crate) mod dtype;
pub(crate) mod element;
pub(crate) mod encoding;
pub(crate) mod error;
pub(crate) mod layout;
pub(crate) mod options;
pub(crate) mod report;
pub(crate) mod request;
pub(crate) mod sample;
pub(crate) mod tile;
pub(crate) mod view;
