//! Tensors in scaled blocks, taken through the library piece by piece, so that none has to fit in
//! memory. Their values are f32 on the way.

mod dequantize;
mod grid;
mod quantize;
mod transpose;

pub(super) use dequantize::Dequantizer;
pub(super) use grid::{Block, Grid};
pub(super) use quantize::Quantizer;
pub(super) use transpose::comes_in_order;

use crate::{Dtype, Endian, Format};

pub(super) const SINGLES: Format = Format::new(Dtype::F32, Endian::NATIVE);

/// Values in a piece. All the forms that they take fit the L2 cache together.
const PIECE: u64 = 64 << 10;
