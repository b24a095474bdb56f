//! The `lanecast` command, run as a user runs it.
#![cfg(unix)]

mod damaged;
mod folder;
mod machine;
mod npy;
mod output;
mod raw;
mod safetensors;
mod support;
