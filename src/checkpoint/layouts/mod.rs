//! Quantised models: which tensors are quantised, the layouts that are read, and the schemes that
//! are written.

mod check;
mod claims;
mod comfy;
mod conv1d;
mod directory;
mod fields;
mod find;
#[rustfmt::skip]
mod harmless;
mod integers;
mod layout;
mod methods;
mod neighbors;
mod others;
mod packing;
mod parts;
mod reordered;
mod roles;
mod schemes;
mod search;
mod small_tensors;
mod state;
mod stray_scales;
mod survey;
mod table;
mod weight;

pub(crate) use conv1d::is_conv1d;
pub(crate) use find::{find_roles, has_known_layout, way_to_plain};
pub(crate) use integers::read_groups;
pub(crate) use layout::{Purpose, is_e8m0};
pub(crate) use packing::{Packing, Streams};
pub(crate) use roles::{Refuse, Role, Roles, disputed_zeros, seemingly_scaled};
pub(crate) use schemes::{SCHEMES, Scheme, WeightPart};
pub(crate) use survey::{Survey, split};
pub(crate) use weight::{Nesting, Weight};
