//! The public reader of checkpoints.

#[allow(dead_code)]
#[path = "../cli/checkpoints.rs"]
mod checkpoints;
#[allow(dead_code)]
#[path = "../cli/packed.rs"]
mod packed;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;

mod errors;
mod folders;
mod layouts;
mod reading;

/// What the weight becomes unless a type is named, under a config that names none.
fn own_type(case: &checkpoints::Case) -> &'static str {
    if case.tensors.get(1).is_some_and(|scale| scale.dtype == "F16") { "F16" } else { "BF16" }
}
