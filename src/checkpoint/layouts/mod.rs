//! Quantised models: which tensors are quantised, the layouts that are read, and the schemes that
//! are written.

mod check;
mod claims;
mod comfy;
mod directory;
mod fields;
mod find;
#[rustfmt::skip]
mod harmless;
mod integers;
mod layout;
mod lost_parts;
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
mod zero_points;

pub(crate) use comfy::listed_names;
pub(crate) use find::{Reading, find_roles, has_known_layout, way_to_plain};
pub(crate) use integers::read_groups;
pub(crate) use layout::{Formula, Purpose, is_e8m0};
pub(crate) use packing::{Packing, Streams};
pub(crate) use roles::{Refuse, Role, Roles, seemingly_scaled};
pub(crate) use schemes::{SCHEMES, Scheme, WeightPart};
pub(crate) use survey::Survey;
pub(crate) use weight::{Nesting, Weight};
