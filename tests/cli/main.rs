//! The `lanecast` command, run as a user runs it.

mod archives;
mod arguments;
mod changing;
mod checkpoints;
mod choices;
mod containers;
mod copies;
mod damaged;
mod dequantize;
mod diff;
mod doubts;
mod eight_bits;
mod exemptions;
mod folder;
mod gguf;
mod ggufs;
mod inspect;
mod integers;
mod kept_files;
#[cfg(unix)]
mod limits;
mod loaders;
mod lone_shards;
mod losses;
mod machine;
mod mixes;
mod npy;
mod other_names;
mod output;
mod packed;
mod parts;
mod pickles;
mod quantised;
mod quantize;
mod raw;
mod refusals;
mod safetensors;
mod schemes;
mod shards;
mod shrinking;
#[cfg(unix)]
mod signals;
mod support;
mod threads;
#[cfg(windows)]
mod windows;
