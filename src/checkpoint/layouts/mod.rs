//! Quantised models: which tensors are quantised, the layouts that are read, and the schemes that
//! are written.

mod claims;
mod comfy;
mod directory;
mod fields;
mod neighbors;
mod reordered;
mod roles;
mod schemes;
mod search;
mod stray_scales;
mod survey;
mod table;
mod weight;

pub(crate) use roles::{Refuse, Role, Roles, seemingly_scaled};
pub(crate) use schemes::{SCHEMES, Scheme};
pub(crate) use search::{find_roles, way_to_plain};
pub(crate) use survey::{Survey, split};
pub(crate) use table::is_e8m0;
pub(crate) use weight::Weight;
