//! The `lanecast` command, run as a user runs it.
#![cfg(unix)]

mod arguments;
mod changing;
mod containers;
mod damaged;
mod diff;
mod eight_bits;
mod folder;
mod inspect;
mod limits;
mod machine;
mod npy;
mod output;
mod quantised;
mod raw;
mod safetensors;
mod signals;
mod support;
mod warnings;
