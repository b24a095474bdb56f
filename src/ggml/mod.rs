//! The quantised blocks of ggml, in which llama.cpp and GGUF files hold their weights.
//!
//! A block is a record of 32 to 256 values with their scales. A row of a tensor is whole blocks. Nothing
//! here needs `std` or allocates.
//!
//! ```
//! use lanecast::ggml::{self, BlockType};
//!
//! let weights: Vec<f32> = (0..512).map(|index| (index as f32).sin()).collect();
//! let mut bytes = [0u8; 2 * BlockType::Q4K.bytes()];
//! ggml::quantize(&weights, BlockType::Q4K, None, &mut bytes)?;
//!
//! let mut restored = [0f32; 512];
//! ggml::dequantize(&bytes, BlockType::Q4K, &mut restored)?;
//! assert!(restored.iter().zip(&weights).all(|(a, b)| (a - b).abs() < 0.1));
//! # Ok::<(), lanecast::Error>(())
//! ```

mod anatomy;
mod block_type;
mod choose;
mod floats;
#[cfg(hand_written)]
mod kernel;
mod read;
mod reference;
mod search;
mod write;

use crate::converter::Converter;
use crate::types::dtype::{Dtype, Endian, Format};
use crate::types::element::Float;
use crate::types::error::{Error, ErrorKind};
use crate::types::view::{self, OutputByte, Sink};
use anatomy::Head;
pub use block_type::BlockType;

const SINGLES: Format = Format::new(Dtype::F32, Endian::NATIVE);
/// The values that are held on the stack at a time. A microcontroller has room for one block, and
/// a debug build for two.
const RUN: usize = match (cfg!(vector), cfg!(unoptimised)) {
    (false, _) => anatomy::MOST_VALUES,
    (true, true) => 2 * anatomy::MOST_VALUES,
    (true, false) => 1024,
};

/// Reads blocks into `dst`. Each value is the f32 that ggml gives, converted as any f32 is.
///
/// ```
/// use lanecast::ggml::{BlockType, dequantize};
///
/// // A scale of 0.5, and 32 codes of −3.
/// let block = [&[0x00, 0x38][..], &[0xFD; 32]].concat();
/// let mut values = [0f32; 32];
/// dequantize(&block, BlockType::Q8_0, &mut values)?;
/// assert_eq!(values, [-1.5; 32]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If `bytes` is not whole blocks, or `dst` does not have as many values as they do.
#[inline]
pub fn dequantize<D: Float>(
    bytes: &[u8],
    block_type: BlockType,
    dst: &mut [D],
) -> Result<(), Error> {
    let to = Format::new(Dtype::of::<D>(), Endian::NATIVE);
    dequantize_bytes(Converter::new(), bytes, block_type, view::slice_as_mut::<D, u8>(dst), to)
}

/// As [`dequantize`], with a converter's backend, threads and options, to a format that is known at run
/// time.
///
/// ```
/// use lanecast::ggml::{BlockType, dequantize_bytes};
/// use lanecast::{Converter, Dtype, Endian, Format};
///
/// let mut halves = [0u8; 64];
/// dequantize_bytes(Converter::new(), &[0x3C; 18], BlockType::Q4_0, &mut halves, Format::new(Dtype::F16, Endian::Big))?;
/// assert_eq!(halves[..2], [0x44, 0x3C]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If `bytes` is not whole blocks, or `dst` is not the size of their values.
#[inline]
pub fn dequantize_bytes(
    converter: Converter,
    bytes: &[u8],
    block_type: BlockType,
    dst: &mut [impl OutputByte],
    to: Format,
) -> Result<(), Error> {
    let count = count_blocks(
        block_type,
        bytes.len(),
        Error::count_elements(dst.len(), to.dtype().size())?,
    )?;
    read::read(converter, block_type, count, bytes, Sink::of_output(dst), to);
    Ok(())
}

/// Writes the blocks of `src`, and searches for the scales with the least error.
///
/// `importance` weighs the error in each column, as the figures of `llama-imatrix` do. `src` is then whole
/// rows of that length. The module has an example.
///
/// # Errors
/// If `src` is not whole blocks or rows, or `bytes` is not their size. If a value is a NaN or beyond the
/// type's reach, or an importance is negative or not finite. If the type can only be read.
#[inline]
pub fn quantize<S: Float>(
    src: &[S],
    block_type: BlockType,
    importance: Option<&[f32]>,
    bytes: &mut [impl OutputByte],
) -> Result<(), Error> {
    let from = Format::new(Dtype::of::<S>(), Endian::NATIVE);
    quantize_bytes(Converter::new(), view::slice_as(src), from, block_type, importance, bytes)
}

/// As [`quantize`], with a converter's backend and threads, from a format that is known at run time.
///
/// ```
/// use lanecast::ggml::{BlockType, quantize_bytes};
/// use lanecast::{Converter, Dtype, Endian, Format};
///
/// // 32 times −8.
/// let (e5m2, mut block) = (Format::new(Dtype::F8E5M2, Endian::Little), [0u8; 18]);
/// quantize_bytes(Converter::new(), &[0xC8; 32], e5m2, BlockType::Q4_0, None, &mut block)?;
/// assert_eq!(block[..3], [0x00, 0x3C, 0]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// The same.
#[inline]
pub fn quantize_bytes(
    converter: Converter,
    src: &[u8],
    from: Format,
    block_type: BlockType,
    importance: Option<&[f32]>,
    bytes: &mut [impl OutputByte],
) -> Result<(), Error> {
    Error::unless(
        matches!(block_type.anatomy().head, Head::Half(_)),
        ErrorKind::BlockTypeIsReadOnly,
    )?;
    let values = Error::count_elements(src.len(), from.dtype().size())?;
    count_blocks(block_type, bytes.len(), values)?;
    importance.map_or(Ok(()), |importance| check_importance(importance, block_type, values))?;
    write::write(
        converter,
        block_type,
        (src, from),
        importance.unwrap_or_default(),
        Sink::of_output(bytes),
    )
}

fn count_blocks(block_type: BlockType, bytes: usize, values: usize) -> Result<usize, Error> {
    let (count, block) = (values / block_type.values(), block_type.values());
    Error::unless(values.is_multiple_of(block), ErrorKind::PartialBlock { values, block })?;
    Error::check_bytes(bytes, count, block_type.bytes()).map(|()| count)
}

fn check_importance(importance: &[f32], block_type: BlockType, values: usize) -> Result<(), Error> {
    let (columns, block) = (importance.len(), block_type.values());
    let fits = columns.is_multiple_of(block) && values.is_multiple_of(columns);
    Error::unless(fits, ErrorKind::ImportanceCountMismatch { columns, values, block })?;
    // By the bits, since a flushing CPU takes a subnormal for zero.
    let is_usable = |bits: u32| bits < f32::INFINITY.to_bits() || bits == (-0f32).to_bits();
    let stray = importance.iter().position(|importance| !is_usable(importance.to_bits()));
    stray.map_or(Ok(()), |index| Err(Error::new(ErrorKind::UnusableImportance { index })))
}
