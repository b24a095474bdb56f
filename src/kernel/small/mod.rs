//! Conversions to and from floats of 8 bits or fewer, by way of f32 or bf16.
//!
//! The small type is data. Here each of its values has a byte, with the sign in bit 7 and the
//! magnitude at the bottom.

#[cfg(hand_written)]
pub(super) mod batch;
mod narrow;
pub(crate) mod portable;
#[cfg(hand_written)]
pub(super) mod tables;
mod widen;

#[cfg(hand_written)]
pub(crate) use batch::{NarrowKernel, WidenKernel};
pub(crate) use narrow::Narrowing;
pub(crate) use widen::Widening;

/// A byte's constant in all four bytes of a word.
pub(super) const EACH_BYTE: u32 = 0x0101_0101;
