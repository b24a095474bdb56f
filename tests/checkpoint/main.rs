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
