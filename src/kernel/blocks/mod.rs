//! One tile of a matrix in scaled blocks, as f32 or bf16.
//!
//! A CPU that flushes subnormals gives the same results, as long as the scales are safe.

#[cfg(hand_written)]
mod batch;
pub(crate) mod portable;
#[cfg(hand_written)]
mod scaling;

#[cfg(hand_written)]
pub(crate) use batch::{DequantizeKernel, DequantizePairsKernel, QuantizeKernel};

const NAN: u32 = crate::Dtype::F32.layout().nan() as u32;
