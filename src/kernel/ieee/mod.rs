//! Conversions between f64, f32, f16 and bf16.
//!
//! `exact` converts any value under any options, with no branch. The portable backend loops over
//! it. The kernels of the hand-written backends, in `batch`, try cheaper ways first.

#[cfg(hand_written)]
mod batch;
mod exact;
mod floats;
#[cfg(hand_written)]
mod half;
mod narrow;
pub(crate) mod portable;
mod rules;
#[cfg(hand_written)]
mod shortcut;
mod widen;

#[cfg(hand_written)]
pub(crate) use batch::{DefaultKernel, GeneralKernel, only_moves};
#[cfg(hand_written)]
pub(crate) use shortcut::{ByInstruction, ByIntegers};
