//! Conversions between f64, f32, f16 and bf16.
//!
//! `exact` converts any value under any options, with no branch. Every backend falls back on
//! it. The kernels, in `batch`, first try `shortcut` under the default options, and `ordinary` under
//! any others.

#[cfg(hand_written)]
mod batch;
mod exact;
mod floats;
mod half;
mod narrow;
#[cfg(hand_written)]
mod ordinary;
#[cfg(hand_written)]
mod packing;
pub(crate) mod portable;
mod rules;
#[cfg(hand_written)]
mod shortcut;
mod widen;

#[cfg(hand_written)]
pub(crate) use batch::{DefaultKernel, GeneralKernel, is_short};
#[cfg(hand_written)]
pub(crate) use rules::Rules;
#[cfg(hand_written)]
pub(crate) use shortcut::{ByInstruction, ByIntegers, ToBf16};
#[cfg(hand_written)]
pub(crate) use shortcut::{from_singles, to_singles};
