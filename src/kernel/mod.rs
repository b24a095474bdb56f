//! The vector algorithms, each written once over the lane operations of `arch`.
//!
//! Everything that touches a vector is inlined and uses no closure: code that is left outside the
//! function with the CPU features turns each intrinsic into a call.

pub(crate) mod blocks;
mod counts;
#[cfg(hand_written)]
pub(crate) mod driver;
mod embedding;
#[cfg(hand_written)]
pub(crate) mod fields;
pub(crate) mod ieee;
#[cfg(hand_written)]
pub(crate) mod samples;
pub(crate) mod small;
pub(crate) mod swap;
pub(crate) mod transpose;
mod words;

#[cfg(hand_written)]
use crate::arch::rarely;
