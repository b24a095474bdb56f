//! One tile of a matrix in scaled blocks.
//!
//! A CPU that flushes subnormals gives the same results, as long as the scales are ordinary.

#[cfg(hand_written)]
pub(crate) mod encode;
#[cfg(hand_written)]
pub(crate) mod maxima;
pub(crate) mod portable;
#[cfg(hand_written)]
pub(crate) mod read;
#[cfg(hand_written)]
pub(crate) mod unpack;
mod values;
