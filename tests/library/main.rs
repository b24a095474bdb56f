//! The library's tests, in one program so that an emulator has to start only once.
//!
//! - `LANECAST_EXPECT_BACKENDS="scalar portable"` fails the run unless exactly those are tested.
//! - `LANECAST_SAMPLE=16` takes every 16th input of the long sweeps, for emulators.
//! - The packaged crate leaves out the tests of the tuning unless it gets `--features __tuning`.
//! - `-- --ignored` runs the sweeps over all 2^32 inputs and the slices beyond 4 GiB.

mod allocation;
mod backends;
mod blocks;
mod differential;
mod digests;
mod ecosystem;
mod errors;
mod fields;
#[cfg(feature = "ggml")]
mod ggml;
#[cfg(feature = "__tuning")]
mod large;
#[cfg(not(target_family = "wasm"))]
mod like_half;
mod math;
#[cfg(unix)]
mod memory;
mod names;
mod number;
#[cfg(feature = "rayon")]
mod parallel;
#[cfg(not(target_family = "wasm"))]
mod properties;
mod reference;
mod samples;
#[cfg(feature = "serde")]
mod serde_number;
mod small;
#[cfg(not(target_family = "wasm"))]
mod stack;
#[cfg(feature = "std")]
mod streams;
mod support;
#[cfg(feature = "rayon")]
mod teams;
mod text;
mod transposed;
