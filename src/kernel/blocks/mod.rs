//! One tile of a matrix in scaled blocks.
//!
//! A CPU that flushes subnormals gives the same results, as long as the scales are safe.

#[cfg(hand_written)]
pub(crate) mod encode;
#[cfg(hand_written)]
pub(crate) mod look_up;
pub(crate) mod loops;
#[cfg(hand_written)]
pub(crate) mod multiply;
pub(crate) mod portable;
pub(crate) mod results;
