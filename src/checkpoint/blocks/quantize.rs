//! From a weight's values to its codes and scales.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::{PIECE, SINGLES, len, read};
use crate::checkpoint::input::Inputs;
use crate::checkpoint::layouts::Scheme;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::values::{largest_magnitude, squares_and_errors};
use crate::checkpoint::write::output::Writer;
use crate::types::view::slice_as_mut;
use crate::{Converter, Format, Piece, Quantized};

/// A run of whole blocks with more bytes is read twice: for its scales, and for its codes.
const HELD_BYTES: u64 = 16 << 20;
/// Scales wait until there are this many bytes of them, since they go to another place in the file.
const WAITING_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Quantizer {
    converter: Converter,
    source: Vec<u8>,
    codes: Vec<u8>,
    waiting_scales: Vec<u8>,
    errors: Errors,
}

/// The bytes of some `elements` of `width` bytes, among those of the `held` ones.
fn within(elements: Range<u64>, held: Range<u64>, width: usize) -> Range<usize> {
    (elements.start - held.start) as usize * width..(elements.end - held.start) as usize * width
}

impl Quantizer {
    pub(crate) fn new(converter: Converter) -> Self {
        Self { converter, ..Self::default() }
    }

    /// Writes the codes from the writer's position on, and the scales from `scales_at`. Returns the
    /// relative RMS error.
    pub(crate) fn run(
        &mut self,
        (tensor, from): (&Tensor, Format),
        scheme: &Scheme,
        inputs: &mut Inputs,
        writer: &mut Writer,
        mut scales_at: u64,
    ) -> Result<f64> {
        let Self { converter, source, codes, waiting_scales, errors } = self;
        let (encoding, width, size) =
            (scheme.encoding(from), from.dtype().size(), scheme.scale_type(from).size());
        let whole = Piece::new(encoding, tensor.extents())?;
        errors.sums = [0.0; 2];
        for blocks in whole.cut_between_blocks(PIECE) {
            let start = waiting_scales.len();
            waiting_scales.resize(start + len(&blocks.scales()) * size, 0);
            let scales = &mut waiting_scales[start..];
            let own = |piece: &Piece, size| within(piece.scales(), blocks.scales(), size);
            if blocks.values().end - blocks.values().start <= HELD_BYTES / width as u64 {
                read(inputs, tensor, blocks.values(), source)?;
                codes.resize(len(&blocks.codes()), 0);
                converter.quantize_bytes(&blocks, source, from, codes, scales)?;
                for piece in blocks.cut(PIECE) {
                    let stored = Quantized::new(
                        &codes[within(piece.codes(), blocks.codes(), 1)],
                        &scales[own(&piece, size)],
                    );
                    errors.add(
                        *converter,
                        &piece,
                        (&source[within(piece.values(), blocks.values(), width)], from),
                        stored,
                    )?;
                }
                writer.write(codes)?;
            } else {
                let mut maxima = vec![0.0; len(&blocks.scales())];
                for piece in blocks.cut(PIECE) {
                    read(inputs, tensor, piece.values(), source)?;
                    converter.raise_block_maxima(
                        &piece,
                        source,
                        from,
                        &mut maxima[own(&piece, 1)],
                    )?;
                }
                converter.choose_scales(&encoding, &maxima, from.dtype(), scales)?;
                for piece in blocks.cut(PIECE) {
                    let scales = &scales[own(&piece, size)];
                    read(inputs, tensor, piece.values(), source)?;
                    codes.resize(len(&piece.codes()), 0);
                    converter.quantize_bytes_with_scales(&piece, source, from, scales, codes)?;
                    errors.add(
                        *converter,
                        &piece,
                        (source, from),
                        Quantized::new(codes, scales),
                    )?;
                    writer.write(codes)?;
                }
            }
            if waiting_scales.len() >= WAITING_BYTES || blocks.values().end == whole.values().end {
                writer.write_elsewhere(scales_at, waiting_scales)?;
                scales_at += waiting_scales.len() as u64;
                waiting_scales.clear();
            }
        }
        let [squares, errors] = errors.sums;
        Ok(if errors == 0.0 { 0.0 } else { (errors / squares).sqrt() })
    }
}

#[derive(Default)]
struct Errors {
    values: Vec<f32>,
    restored: Vec<f32>,
    /// Of the squares of the values, and of their errors.
    sums: [f64; 2],
}

impl Errors {
    /// Refuses values that are not finite.
    fn add(
        &mut self,
        converter: Converter,
        piece: &Piece,
        (source, from): (&[u8], Format),
        stored: Quantized<'_>,
    ) -> Result<()> {
        let Self { values, restored, sums } = self;
        values.resize(len(&piece.values()), 0.0);
        restored.resize(values.len(), 0.0);
        converter.convert_bytes(source, from, slice_as_mut(values), SINGLES)?;
        let largest = largest_magnitude(values);
        ensure!(!largest.is_nan(), "it holds a NaN; --keep leaves it as it is");
        ensure!(
            largest.is_finite(),
            "it holds an infinity, or a value beyond f32; --keep leaves it as it is"
        );
        converter.dequantize_bytes(piece, stored, slice_as_mut::<f32, u8>(restored), SINGLES)?;
        let [squares, errors] = squares_and_errors(values, restored, largest);
        *sums = [sums[0] + squares, sums[1] + errors];
        Ok(())
    }
}
