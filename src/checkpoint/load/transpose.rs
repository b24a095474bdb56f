//! MXFP4 matrices whose result is transposed.
//!
//! A panel of codes is held in memory. Each of its strips, one block wide, gives 32 rows of the
//! result, or their parts where the panel has only some of the matrix's rows.

use std::ops::Range;

use anyhow::Result;

use super::arithmetic::{Calculator, PieceBytes};
use super::dequantize::{Dequantizer, Visit};
use super::panel::Rectangle;
use crate::checkpoint::memory::resize;
use crate::checkpoint::ranges::{cut, len};
use crate::checkpoint::reader::Reader;
use crate::{BlockEncoding, Piece};

/// The values in a block.
const WIDTH: usize = 32;
/// The most blocks in a panel, which then takes 8.5 MiB, and in one of its rows.
const PANEL_BLOCKS: u64 = 512 << 10;
const PANEL_COLUMNS: u64 = 1 << 10;
/// The rows of a strip that are dequantised at a time.
const ROWS_DEQUANTIZED: usize = 256;

/// Where a panel lies, in blocks.
pub(crate) struct PanelPlace {
    /// The rows of each stored matrix, and the blocks in one.
    shape: [u64; 2],
    matrix: u64,
    rows: Range<u64>,
    columns: Range<u64>,
}

impl PanelPlace {
    /// The panels of the strips that hold the `wanted` values of the result, of which there are some.
    pub(super) fn covering(
        shape @ [rows, blocks]: [u64; 2],
        wanted: Range<u64>,
        panel_rows: u64,
    ) -> impl Iterator<Item = Self> {
        let strip = rows * WIDTH as u64;
        let strips = wanted.start / strip..wanted.end.div_ceil(strip);
        let width = (PANEL_BLOCKS / rows.min(panel_rows)).min(PANEL_COLUMNS);
        (strips.start / blocks..strips.end.div_ceil(blocks)).flat_map(move |matrix| {
            let first = matrix * blocks;
            let columns = strips.start.saturating_sub(first)..blocks.min(strips.end - first);
            cut(columns, width).flat_map(move |columns| {
                cut(0..rows, panel_rows).map(move |rows| Self {
                    shape,
                    matrix,
                    rows,
                    columns: columns.clone(),
                })
            })
        })
    }

    pub(super) fn count(&self) -> u64 {
        (len(&self.rows) * len(&self.columns) * WIDTH) as u64
    }

    fn rectangle(&self) -> Rectangle {
        let ([height, stride], columns) = (self.shape, self.columns.clone());
        let top = self.matrix * height;
        Rectangle { stride, rows: top + self.rows.start..top + self.rows.end, columns }
    }
}

#[derive(Default)]
pub(super) struct PanelBuffers {
    codes: Vec<u8>,
    scales: Vec<u8>,
    run: Vec<u8>,
    strip: Vec<u8>,
}

impl PanelBuffers {
    pub(super) fn visit(
        &mut self,
        place: &PanelPlace,
        dequantizer: &mut Dequantizer<'_>,
        reader: &mut Reader<'_>,
        visit: Visit<'_>,
    ) -> Result<()> {
        let (weight, tensors) = (dequantizer.weight, &reader.model().tensors);
        place.rectangle().read_transposed(
            reader,
            tensors[weight.codes].bytes,
            WIDTH / 2,
            &mut self.codes,
        )?;
        place.rectangle().read_transposed(
            reader,
            tensors[weight.scale].bytes,
            1,
            &mut self.scales,
        )?;
        let ([rows, blocks], height) = (place.shape, len(&place.rows));
        for (index, column) in place.columns.clone().enumerate() {
            self.transpose_strip(
                &mut dequantizer.arithmetic,
                weight.encoding(),
                index * height..(index + 1) * height,
            )?;
            let start = (place.matrix * blocks + column) * rows * WIDTH as u64 + place.rows.start;
            for (row, values) in (0..).zip(self.strip.chunks(self.strip.len() / WIDTH)) {
                visit(start + row * rows, values)?;
            }
        }
        Ok(())
    }

    fn transpose_strip(
        &mut self,
        arithmetic: &mut Calculator,
        encoding: BlockEncoding,
        blocks: Range<usize>,
    ) -> Result<()> {
        let (to, size) = (arithmetic.to, arithmetic.to.dtype().size());
        resize(&mut self.strip, WIDTH * blocks.len() * size)?;
        let runs = self.codes.as_chunks::<{ WIDTH / 2 }>().0[blocks.clone()]
            .chunks(ROWS_DEQUANTIZED)
            .zip(self.scales[blocks.clone()].chunks(ROWS_DEQUANTIZED));
        for (first, (codes, scales)) in (0..).step_by(ROWS_DEQUANTIZED).zip(runs) {
            resize(&mut self.run, codes.len() * WIDTH * size)?;
            let piece = Piece::new(encoding, &[codes.len() as u64, WIDTH as u64])?;
            let stored = PieceBytes { codes: codes.as_flattened(), scales, zeros: None };
            arithmetic.run(&encoding, &piece, stored, &mut self.run)?;
            let (dst, shape, strides) =
                (&mut self.strip[first * size..], [codes.len(), WIDTH], [WIDTH, blocks.len()]);
            arithmetic
                .converter
                .convert_bytes_transposed(&self.run, to, dst, to, shape, strides)?;
        }
        Ok(())
    }
}
