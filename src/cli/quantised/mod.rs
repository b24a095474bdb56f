//! Quantised models: which tensors are quantised, the layouts that are read, and the schemes that
//! are written.

mod claims;
mod comfy;
mod layouts;
mod modules;
mod roles;
mod schemes;
mod search;
mod weight;

pub(super) use layouts::Combine;
pub(super) use modules::{Quantised, split};
pub(super) use roles::{Role, Roles};
pub(super) use schemes::{SCHEMES, Scheme};
pub(super) use search::find_roles;
pub(super) use weight::Weight;
