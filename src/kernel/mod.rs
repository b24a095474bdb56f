//! The vector algorithms, each written once over the lane operations of `arch`.
//!
//! `exact` converts any value under any options, with no branch. The portable backend loops over
//! it. The hand-written backends run `block`, which tries cheaper ways first, through `driver`.
//!
//! Everything that touches a vector is `#[inline(always)]` and uses no closure: code that is left
//! outside the function with the CPU features turns each intrinsic into a call.

#[cfg(hand_written)]
pub(crate) mod block;
#[cfg(hand_written)]
pub(crate) mod driver;
mod exact;
mod narrow;
pub(crate) mod portable;
mod rules;
#[cfg(hand_written)]
mod shortcut;
#[cfg(hand_written)]
pub(crate) mod swap;
mod widen;
mod words;
