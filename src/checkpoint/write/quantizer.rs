//! From a weight's values to its codes and scales.

use anyhow::{Result, ensure};

use crate::checkpoint::memory::bytes_of_mut;
use crate::checkpoint::ranges::{PIECE, len, within};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::{SINGLES, Tensor};
use crate::checkpoint::values::norms::{largest_magnitude, squares_and_errors};
use crate::{BlockEncoding, Converter, Format, Piece, Quantized};

/// A run of whole blocks with more bytes is read twice: for its scales, and for its codes.
const HELD_BYTES: u64 = 7 << 20;

/// A weight, and what it becomes.
#[derive(Clone, Copy)]
pub(super) struct Original<'a> {
    pub(super) tensor: &'a Tensor,
    pub(super) format: Format,
    pub(super) encoding: BlockEncoding,
    pub(super) scale_size: usize,
}

#[derive(Default)]
pub(super) struct Quantizer {
    converter: Converter,
    source: Vec<u8>,
    codes: Vec<u8>,
    scales: Vec<u8>,
    errors: Errors,
}

impl Quantizer {
    pub(super) fn new(converter: Converter) -> Self {
        Self { converter, ..Self::default() }
    }

    /// Gives `write` the codes of some whole `blocks` in order. Returns their scales, and for each
    /// piece the sums of the squares of its values and of their errors.
    pub(super) fn run(
        &mut self,
        Original { tensor, format: from, encoding, scale_size }: Original<'_>,
        blocks: &Piece,
        reader: &mut Reader<'_>,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<(&[u8], Vec<[f64; 2]>)> {
        let Self { converter, source, codes, scales, errors } = self;
        let (width, mut sums) = (from.dtype().size(), Vec::new());
        scales.resize(len(&blocks.scales()) * scale_size, 0);
        let own = |piece: &Piece, size| within(piece.scales(), &blocks.scales(), size);
        if blocks.values().end - blocks.values().start <= HELD_BYTES / width as u64 {
            reader.read_elements(tensor, blocks.values(), source)?;
            codes.resize(len(&blocks.codes()), 0);
            converter.quantize_bytes(blocks, source, from, codes, scales)?;
            for piece in blocks.cut(PIECE) {
                let codes = &codes[within(piece.codes(), &blocks.codes(), 1)];
                let stored = Quantized::new(codes, &scales[own(&piece, scale_size)]);
                let source = &source[within(piece.values(), &blocks.values(), width)];
                sums.push(errors.measure(*converter, &piece, (source, from), stored)?);
            }
            write(codes)?;
        } else {
            let mut maxima = vec![0.0; len(&blocks.scales())];
            for piece in blocks.cut(PIECE) {
                reader.read_elements(tensor, piece.values(), source)?;
                converter.raise_block_maxima(&piece, source, from, &mut maxima[own(&piece, 1)])?;
            }
            converter.choose_scales(&encoding, &maxima, from.dtype(), scales)?;
            for piece in blocks.cut(PIECE) {
                let scales = &scales[own(&piece, scale_size)];
                reader.read_elements(tensor, piece.values(), source)?;
                codes.resize(len(&piece.codes()), 0);
                converter.quantize_bytes_with_scales(&piece, source, from, scales, codes)?;
                let stored = Quantized::new(codes, scales);
                sums.push(errors.measure(*converter, &piece, (source, from), stored)?);
                write(codes)?;
            }
        }
        Ok((scales, sums))
    }
}

#[derive(Default)]
struct Errors {
    values: Vec<f32>,
    restored: Vec<f32>,
}

impl Errors {
    /// Refuses values that are not finite.
    fn measure(
        &mut self,
        converter: Converter,
        piece: &Piece,
        (source, from): (&[u8], Format),
        stored: Quantized<'_>,
    ) -> Result<[f64; 2]> {
        let Self { values, restored } = self;
        values.resize(len(&piece.values()), 0.0);
        restored.resize(values.len(), 0.0);
        converter.convert_bytes(source, from, bytes_of_mut(values), SINGLES)?;
        let largest = largest_magnitude(values);
        ensure!(!largest.is_nan(), "it holds a NaN; --keep leaves it as it is");
        ensure!(
            largest.is_finite(),
            "it holds an infinity, or a value beyond f32; --keep leaves it as it is"
        );
        converter.dequantize_bytes(piece, stored, bytes_of_mut(restored), SINGLES)?;
        Ok(squares_and_errors(values, restored, largest))
    }
}
