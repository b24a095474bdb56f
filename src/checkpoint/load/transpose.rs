//! MXFP4 matrices whose result is transposed.
//!
//! A panel of codes is held in memory. Each of its strips, one block wide, gives 32 rows of the
//! result, or their parts where the panel has only some of the matrix's rows.

use std::ops::Range;

use anyhow::Result;

use super::dequantize::{Dequantizer, Visit};
use crate::Piece;
use crate::checkpoint::ranges::{cut, len};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::ByteRange;

/// The values in a block.
const WIDTH: usize = 32;
/// The most blocks in a panel, which then takes 8.5 MiB, and in one of its rows.
const PANEL_BLOCKS: u64 = 512 << 10;
const PANEL_COLUMNS: u64 = 1 << 10;
/// Rows that are read at a time, and rows of a strip that are dequantised at a time.
const ROWS_READ: usize = 64;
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

    /// Each block has `N` bytes in `tensor`. In `panel`, those of a strip lie together.
    fn read<const N: usize>(
        &self,
        reader: &mut Reader<'_>,
        tensor: ByteRange,
        panel: &mut Vec<[u8; N]>,
    ) -> Result<()> {
        let (rows, columns, mut group) = (len(&self.rows), len(&self.columns), Vec::new());
        let [height, stride] = self.shape;
        let corner = (self.matrix * height + self.rows.start) * stride + self.columns.start;
        // Growing it later would copy it, and take twice the memory meanwhile.
        panel.reserve_exact(PANEL_BLOCKS as usize - panel.len());
        panel.resize(rows * columns, [0; N]);
        for first in (0..rows).step_by(ROWS_READ) {
            group.resize(ROWS_READ.min(rows - first) * columns, [0; N]);
            let together = if columns as u64 == stride { group.len() } else { columns };
            for (row, blocks) in (first as u64..).zip(group.chunks_mut(together)) {
                reader.read_at(
                    tensor,
                    (corner + row * stride) * N as u64,
                    blocks.as_flattened_mut(),
                )?;
            }
            for (column, strip) in panel.chunks_exact_mut(rows).enumerate() {
                let blocks = group.chunks_exact(columns).map(|row| row[column]);
                strip[first..].iter_mut().zip(blocks).for_each(|(slot, block)| *slot = block);
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct PanelBuffers {
    codes: Vec<[u8; WIDTH / 2]>,
    scales: Vec<[u8; 1]>,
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
        place.read(reader, tensors[weight.codes].bytes, &mut self.codes)?;
        place.read(reader, tensors[weight.scale].bytes, &mut self.scales)?;
        let ([rows, blocks], height) = (place.shape, len(&place.rows));
        for (index, column) in place.columns.clone().enumerate() {
            self.transpose_strip(dequantizer, index * height..(index + 1) * height)?;
            let start = (place.matrix * blocks + column) * rows * WIDTH as u64 + place.rows.start;
            for (row, values) in (0..).zip(self.strip.chunks(self.strip.len() / WIDTH)) {
                visit(start + row * rows, values)?;
            }
        }
        Ok(())
    }

    fn transpose_strip(
        &mut self,
        dequantizer: &mut Dequantizer<'_>,
        blocks: Range<usize>,
    ) -> Result<()> {
        let (to, size) = (dequantizer.to, dequantizer.to.dtype().size());
        self.strip.resize(WIDTH * blocks.len() * size, 0);
        let runs = self.codes[blocks.clone()]
            .chunks(ROWS_DEQUANTIZED)
            .zip(self.scales[blocks.clone()].chunks(ROWS_DEQUANTIZED));
        for (first, (codes, scales)) in (0..).step_by(ROWS_DEQUANTIZED).zip(runs) {
            self.run.resize(codes.len() * WIDTH * size, 0);
            let piece = Piece::new(dequantizer.encoding, &[codes.len() as u64, WIDTH as u64])?;
            let stored = [codes.as_flattened(), scales.as_flattened()];
            dequantizer.dequantize(&piece, stored, &mut self.run)?;
            let (dst, shape, strides) =
                (&mut self.strip[first * size..], [codes.len(), WIDTH], [WIDTH, blocks.len()]);
            dequantizer
                .converter
                .convert_bytes_transposed(&self.run, to, dst, to, shape, strides)?;
        }
        Ok(())
    }
}
