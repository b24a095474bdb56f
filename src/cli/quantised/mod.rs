//! Quantised models: which tensors are quantised, the layouts that are read, and the schemes that
//! are written.

mod claims;
mod comfy;
mod directory;
mod fields;
mod layouts;
mod modules;
mod reordered;
mod roles;
mod schemes;
mod search;
mod stray_scales;
mod weight;

pub(super) use layouts::is_e8m0;
pub(super) use modules::{Quantised, split};
pub(super) use roles::{Role, Roles};
pub(super) use schemes::{SCHEMES, Scheme};
pub(super) use search::{find_roles, way_to_plain};
pub(super) use weight::Weight;
