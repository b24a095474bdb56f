//! One module for each subcommand.

pub(super) mod bench;
pub(super) mod convert;
pub(super) mod diff;
pub(super) mod info;
pub(super) mod inspect;
pub(super) mod swap;
pub(super) mod verify;
