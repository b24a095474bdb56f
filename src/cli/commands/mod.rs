//! One module for each subcommand.

pub(super) mod bench;
pub(super) mod convert;
pub(super) mod dequantize;
pub(super) mod diff;
pub(super) mod info;
pub(super) mod inspect;
mod job;
pub(super) mod quantize;
mod quantize_gguf;
mod quantize_summary;
pub(super) mod swap;
pub(super) mod verify;
