//! Checkpoints, with no process: the public reader, and the private layouts and recipes.
//!
//! The sources of `checkpoint` and `cli` are compiled here once more, outside their crate. That lets
//! the tests call private functions, and it fails if either uses what the engine keeps private.

pub use lanecast::*;

#[allow(dead_code)]
#[path = "../../src/checkpoint/mod.rs"]
pub mod checkpoint;
#[allow(dead_code)]
#[path = "../../src/cli/mod.rs"]
pub mod cli;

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
mod recipes;
