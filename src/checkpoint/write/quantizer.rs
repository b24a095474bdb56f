//! From a weight's values to its codes and scales.

use anyhow::{Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};

use super::output::Writer;
use super::recipe::ChosenWeight;
use super::source::StepSource;
use crate::checkpoint::findings::Kind;
use crate::checkpoint::losses::Losses;
use crate::checkpoint::memory::resize;
use crate::checkpoint::ranges::{PIECE, len, within};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::SINGLES;
use crate::checkpoint::values::norms::{largest_magnitude, squares_and_errors};
use crate::{Converter, Format, Passes, Piece, Quantized};

/// A run of whole blocks with more bytes is read twice: for its scales, and for its codes.
const HELD_BYTES: u64 = 7 << 20;

/// Where the codes and the scales of a weight go.
pub(super) struct WeightSink<'s, 'w> {
    pub(super) weight: &'s ChosenWeight<'s>,
    /// Where the codes and the scales start, or `None` if they go into another file.
    pub(super) starts: [Option<u64>; 2],
    pub(super) writers: [&'s mut Writer<'w>; 2],
}

impl WeightSink<'_, '_> {
    fn write_codes(&mut self, piece: &Piece, mut codes: &[u8]) -> Result<()> {
        let (Some(start), writer) = (self.starts[0], &mut *self.writers[0]) else { return Ok(()) };
        let ([used, padded], mut at) =
            (self.weight.scheme.row_bytes(self.weight.shape[1]), piece.codes().start);
        writer.seek(start + at / used * padded + at % used)?;
        while padded > used
            && let Some((row, rest)) = codes.split_at_checked((used - at % used) as usize)
        {
            writer.write(row)?;
            writer.write(&[0; 8][..(padded - used) as usize])?;
            (codes, at) = (rest, 0);
        }
        writer.write(codes)
    }

    fn write_scales(&mut self, blocks: &Piece, scales: &[u8]) -> Result<()> {
        let (Some(start), writer) = (self.starts[1], &mut *self.writers[1]) else { return Ok(()) };
        let size = scales.len() / len(&blocks.scales());
        writer.seek(start + blocks.scales().start * size as u64)?;
        writer.write(scales)
    }
}

#[derive(Default)]
pub(super) struct Quantizer {
    converter: Converter,
    values: Vec<u8>,
    codes: Vec<u8>,
    scales: Vec<u8>,
    errors: Errors,
}

impl Quantizer {
    pub(super) fn new(converter: Converter) -> Self {
        Self { converter, ..Self::default() }
    }

    /// Quantises some whole `blocks`. Returns what their values lost in `source`, and for each piece
    /// the sums of the squares of its values and of their errors.
    pub(super) fn run(
        &mut self,
        blocks: &Piece,
        source: &mut StepSource<'_>,
        reader: &mut Reader<'_>,
        mut sink: WeightSink<'_, '_>,
    ) -> Result<(Losses, Vec<[f64; 2]>)> {
        let (Self { converter, values, codes, scales, errors }, weight) = (self, sink.weight);
        let (from, scale_size) = (weight.from, weight.scheme.scale_type(weight.loaded()).size());
        let (width, mut losses, mut sums) = (from.dtype().size(), Losses::default(), Vec::new());
        source.stop_at(blocks.values().end);
        for run in blocks.cut_between_blocks(PIECE) {
            let count = run.values().end - run.values().start;
            let most = if count <= HELD_BYTES / width as u64 { count } else { PIECE };
            let mut passes = Passes::new(*converter, &run, from, most)?;
            while let Some(part) = passes.piece() {
                let (lost, writes) = (source.read(reader, part.values(), values)?, passes.writes());
                resize(codes, len(&part.codes()))?;
                resize(scales, len(&part.scales()) * scale_size)?;
                passes.run(values, codes, scales)?;
                if !writes {
                    continue;
                }
                for piece in part.cut(PIECE) {
                    let codes = &codes[within(piece.codes(), &part.codes(), 1)];
                    let stored = Quantized::new(
                        codes,
                        &scales[within(piece.scales(), &part.scales(), scale_size)],
                    );
                    let values = &values[within(piece.values(), &part.values(), width)];
                    sums.push(errors.measure(*converter, weight, &piece, values, stored)?);
                }
                losses.add(lost);
                sink.write_codes(&part, codes)?;
                sink.write_scales(&part, scales)?;
            }
        }
        Ok((losses, sums))
    }
}

/// Replaces `singles` by the `values`, and returns their largest magnitude, which must be finite.
pub(super) fn widen_finite(
    converter: Converter,
    values: &[u8],
    from: Format,
    singles: &mut Vec<f32>,
) -> Result<f32> {
    resize(singles, values.len() / from.dtype().size())?;
    converter.convert_bytes(values, from, cast_slice_mut(singles), SINGLES)?;
    let largest = largest_magnitude(singles);
    ensure!(!largest.is_nan(), Kind::NotFinite.because("it holds a NaN"));
    ensure!(
        largest.is_finite(),
        Kind::NotFinite.because("it holds an infinity, or a value beyond f32")
    );
    Ok(largest)
}

#[derive(Default)]
struct Errors {
    singles: Vec<f32>,
    restored: Vec<f32>,
}

impl Errors {
    /// Refuses values that are not finite, or would not be once they are loaded.
    fn measure(
        &mut self,
        converter: Converter,
        weight: &ChosenWeight<'_>,
        piece: &Piece,
        values: &[u8],
        stored: Quantized<'_>,
    ) -> Result<[f64; 2]> {
        let (Self { singles, restored }, to) = (self, weight.loaded());
        let largest = widen_finite(converter, values, weight.from, singles)?;
        resize(restored, singles.len())?;
        converter.dequantize_bytes(piece, stored, cast_slice_mut::<_, u8>(restored), SINGLES)?;
        // The engine chooses scales that are safe for the type of the source.
        if to != weight.from {
            let (extremes, mut room) =
                ([largest, largest_magnitude(restored)], vec![0u8; 2 * to.dtype().size()]);
            ensure!(
                converter.transcode(cast_slice(&extremes), SINGLES, &mut room, to)?.overflowed == 0,
                Kind::OverflowsWhenLoaded
                    .because(format!("it would overflow {} when it is loaded", to.dtype()))
            );
        }
        Ok(squares_and_errors(singles, restored, largest))
    }
}
