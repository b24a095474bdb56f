//! Tensors in scaled blocks, read and written piece by piece, so that none has to fit in memory.

mod block;
mod dequantize;
mod quantize;
mod transpose;

use std::ops::Range;

use anyhow::Result;

pub(crate) use block::{Block, Fit};
pub(crate) use dequantize::Dequantizer;
pub(crate) use quantize::Quantizer;
pub(crate) use transpose::comes_in_order;

use crate::checkpoint::input::Inputs;
use crate::checkpoint::tensor::Tensor;
use crate::{Dtype, Endian, Format};

pub(crate) const SINGLES: Format = Format::new(Dtype::F32, Endian::NATIVE);

/// Values in a piece. All the forms that they take fit the L2 cache together.
const PIECE: u64 = 64 << 10;

/// Of a range that is known to be short.
fn len(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

/// Replaces `bytes` by some of a tensor's stored `elements`.
fn read(
    inputs: &mut Inputs,
    tensor: &Tensor,
    elements: Range<u64>,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let width = tensor.storage.width();
    bytes.resize(len(&elements) * width, 0);
    inputs.read_at(tensor.bytes, elements.start * width as u64, bytes)
}
