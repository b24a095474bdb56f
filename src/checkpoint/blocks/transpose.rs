//! MXFP4 matrices whose result is transposed.
//!
//! A tile of codes is held in memory. Each of its strips, one block wide, gives 32 rows of the
//! result, or their parts where the tile has only some of the matrix's rows.

use std::ops::Range;

use anyhow::Result;

use super::dequantize::{Dequantizer, Visit};
use super::len;
use crate::Piece;
use crate::checkpoint::input::Inputs;
use crate::checkpoint::layouts::Weight;
use crate::checkpoint::tensor::ByteRange;

/// The values in a block.
const WIDTH: usize = 32;
/// The most rows and the most blocks in a tile, which then takes 17 MiB.
const TILE_ROWS: u64 = 64 << 10;
const TILE_BLOCKS: u64 = 1 << 20;
/// Rows that are read at a time, and rows of a strip that are dequantised at a time.
const GROUP: usize = 64;
const BATCH: usize = 256;

/// Whether the result's values are visited from the first to the last.
pub(crate) fn comes_in_order(weight: &Weight<'_>) -> bool {
    weight.transposed.is_none_or(|[rows, _]| rows <= TILE_ROWS)
}

/// Consecutive parts of `range`, each of `len` but the last.
fn cut(range: Range<u64>, len: u64) -> impl Iterator<Item = Range<u64>> {
    let parts = 0..(range.end - range.start).div_ceil(len);
    parts.map(move |part| range.start + part * len).map(move |at| at..range.end.min(at + len))
}

/// Each matrix has `rows` rows of `blocks` blocks.
pub(super) fn visit_all(
    dequantizer: &mut Dequantizer<'_>,
    [rows, blocks]: [u64; 2],
    inputs: &mut Inputs,
    visit: Visit<'_>,
) -> Result<()> {
    let Weight { codes, scale, .. } = *dequantizer.weight;
    let count = scale.count().unwrap_or(0);
    if count == 0 {
        return Ok(());
    }
    let (mut tile, mut strip) = (Tile::default(), Vec::new());
    for matrix in cut(0..count, rows * blocks) {
        for columns in cut(0..blocks, TILE_BLOCKS / rows.min(TILE_ROWS)) {
            for part in cut(0..rows, TILE_ROWS) {
                let first = matrix.start + part.start * blocks + columns.start;
                let place = Place { first, stride: blocks, shape: [len(&part), len(&columns)] };
                place.read(inputs, codes.bytes, &mut tile.codes)?;
                place.read(inputs, scale.bytes, &mut tile.scales)?;
                for (index, column) in columns.clone().enumerate() {
                    tile.transpose_strip(
                        dequantizer,
                        index * len(&part)..(index + 1) * len(&part),
                        &mut strip,
                    )?;
                    let start = (matrix.start + column * rows) * WIDTH as u64 + part.start;
                    for (row, values) in (0..).zip(strip.chunks(strip.len() / WIDTH)) {
                        visit(start + row * rows, values)?;
                    }
                }
            }
        }
    }
    Ok(())
}

/// Where a tile lies, in blocks.
struct Place {
    first: u64,
    stride: u64,
    shape: [usize; 2],
}

impl Place {
    /// Each block has `N` bytes in `tensor`. In `tile`, those of a strip lie together.
    fn read<const N: usize>(
        &self,
        inputs: &mut Inputs,
        tensor: ByteRange,
        tile: &mut Vec<[u8; N]>,
    ) -> Result<()> {
        let ([rows, columns], mut group) = (self.shape, Vec::new());
        tile.resize(rows * columns, [0; N]);
        for first in (0..rows).step_by(GROUP) {
            group.resize(GROUP.min(rows - first) * columns, [0; N]);
            let together = if columns as u64 == self.stride { group.len() } else { columns };
            for (row, blocks) in (first as u64..).zip(group.chunks_mut(together)) {
                inputs.read_at(
                    tensor,
                    (self.first + row * self.stride) * N as u64,
                    blocks.as_flattened_mut(),
                )?;
            }
            for (column, strip) in tile.chunks_exact_mut(rows).enumerate() {
                let blocks = group.chunks_exact(columns).map(|row| row[column]);
                strip[first..].iter_mut().zip(blocks).for_each(|(slot, block)| *slot = block);
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Tile {
    codes: Vec<[u8; WIDTH / 2]>,
    scales: Vec<[u8; 1]>,
    batch: Vec<u8>,
}

impl Tile {
    fn transpose_strip(
        &mut self,
        dequantizer: &mut Dequantizer<'_>,
        blocks: Range<usize>,
        strip: &mut Vec<u8>,
    ) -> Result<()> {
        let (to, size) = (dequantizer.to, dequantizer.to.dtype().size());
        strip.resize(WIDTH * blocks.len() * size, 0);
        let batches =
            self.codes[blocks.clone()].chunks(BATCH).zip(self.scales[blocks.clone()].chunks(BATCH));
        for (first, (codes, scales)) in (0..).step_by(BATCH).zip(batches) {
            self.batch.resize(codes.len() * WIDTH * size, 0);
            let piece = Piece::new(dequantizer.encoding, &[codes.len() as u64, WIDTH as u64])?;
            let stored = [codes.as_flattened(), scales.as_flattened()];
            dequantizer.dequantize(&piece, stored, &mut self.batch)?;
            let (dst, shape, strides) =
                (&mut strip[first * size..], [codes.len(), WIDTH], [WIDTH, blocks.len()]);
            dequantizer.converter.convert_bytes_transposed(
                &self.batch,
                to,
                dst,
                to,
                shape,
                strides,
            )?;
        }
        Ok(())
    }
}
