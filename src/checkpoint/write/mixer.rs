//! Turns pieces of a weight into ggml's blocks, and measures their error.

use std::borrow::Cow;
use std::ops::Range;
use std::ptr;

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};

use super::quantizer::widen_finite;
use super::recipe::mix::MixedWeight;
use crate::checkpoint::findings::Kind;
use crate::checkpoint::memory::resize;
use crate::checkpoint::ranges::{PIECE, cut, len};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::{SINGLES, Tensor};
use crate::checkpoint::values::norms::squares_and_errors;
use crate::ggml::{dequantize_bytes, quantize_bytes};
use crate::{Converter, ErrorKind};

/// The values in each of its matrices, and in a row.
fn spans(weight: &MixedWeight<'_>) -> [u64; 2] {
    match *weight.result.extents() {
        [.., rows, columns] => [rows.saturating_mul(columns), columns].map(|span| span.max(1)),
        _ => [1; 2],
    }
}

/// Each is whole rows of one matrix, or a part of one long row.
pub(super) fn pieces(weight: &MixedWeight<'_>) -> impl Iterator<Item = Range<u64>> + use<> {
    let [matrix, row] = spans(weight);
    let matrices = cut(0..weight.result.count().unwrap_or(0), matrix);
    matrices
        .flat_map(move |matrix| cut(matrix, (PIECE / row).max(1) * row))
        .flat_map(|rows| cut(rows, PIECE))
}

/// Holds one thread's buffers.
#[derive(Default)]
pub(super) struct Mixer<'a> {
    stored: Vec<u8>,
    singles: Vec<f32>,
    restored: Vec<f32>,
    /// The blocks of the last piece.
    pub(super) blocks: Vec<u8>,
    /// The last piece's weight, the index of its matrix, and that one's importances.
    importance: Option<(&'a Tensor, u64, Cow<'a, [f32]>)>,
}

impl<'a> Mixer<'a> {
    /// Returns the sums of the squares of the values, and of their errors.
    pub(super) fn run(
        &mut self,
        (tensor, weight): (&'a Tensor, &'a MixedWeight<'a>),
        values: Range<u64>,
        converter: Converter,
        reader: &mut Reader<'_>,
    ) -> Result<[f64; 2]> {
        let (Self { stored, singles, restored, blocks, importance }, block_type) =
            (self, weight.block_type);
        let (model, [span, row]) = (reader.model(), spans(weight));
        let (matrix, column) = (values.start / span, (values.start % row) as usize);
        let (.., columns) = match importance {
            Some(last) if ptr::eq(last.0, tensor) && last.1 == matrix => last,
            _ => importance.insert((tensor, matrix, weight.importance.read(matrix, reader)?)),
        };
        let columns = columns.get(column..column + len(&values).min(row as usize));
        reader.read_elements(tensor, values, stored)?;
        let largest = widen_finite(converter, stored, weight.from, singles)
            .map_err(|error| model.blame(tensor, error))?;
        resize(blocks, singles.len() / block_type.values() * block_type.bytes())?;
        quantize_bytes(converter, cast_slice(singles), SINGLES, block_type, columns, blocks)
            .map_err(|error| {
                let beyond = || {
                    Kind::NotFinite
                        .because(format!("it holds {largest:e}, which {block_type} cannot reach"))
                        .into()
                };
                model.blame(
                    tensor,
                    if let ErrorKind::UnreachableValue { .. } = error.kind() {
                        beyond()
                    } else {
                        error.into()
                    },
                )
            })?;
        resize(restored, singles.len())?;
        dequantize_bytes(
            converter,
            blocks,
            block_type,
            cast_slice_mut::<_, u8>(restored),
            SINGLES,
        )?;
        weight.swap.iter().try_for_each(|widths| converter.swap_fields_in_place(blocks, widths))?;
        Ok(squares_and_errors(singles, restored, largest))
    }
}
