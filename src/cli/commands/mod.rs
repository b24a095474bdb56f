//! One module for each subcommand.

pub(crate) mod bench;
pub(crate) mod convert;
pub(crate) mod info;
pub(crate) mod swap;
pub(crate) mod verify;
