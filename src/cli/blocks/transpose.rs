//! MXFP4 matrices whose result is transposed.
//!
//! A tile of codes is held in memory. Each of its strips, one block wide, gives 32 rows of the
//! result, or their parts where the tile has only some of the matrix's rows.

use std::array::from_fn;
use std::ops::Range;

use anyhow::Result;

use super::dequantize::{Dequantizer, Visit};
use super::grid::{cut, len};
use crate::Blocks;
use crate::cli::input::Inputs;
use crate::cli::quantised::Weight;
use crate::cli::tensor::ByteRange;

/// The values and the bytes in a block.
const WIDTH: usize = 32;
const BYTES: usize = WIDTH / 2;
/// The most rows and the most blocks in a tile, which then takes 17 MiB.
const TILE_ROWS: u64 = 16 << 10;
const TILE_BLOCKS: u64 = 1 << 20;
/// Rows of a strip that are dequantised at a time.
const BATCH: usize = 256;

/// Whether the result's values are visited from the first to the last.
pub(crate) fn comes_in_order(weight: &Weight<'_>) -> bool {
    weight.transposed.is_none_or(|[rows, _]| rows <= TILE_ROWS)
}

/// Each matrix has `rows` rows of `blocks` blocks.
pub(super) fn visit_all(
    dequantizer: &mut Dequantizer<'_>,
    [rows, blocks]: [u64; 2],
    inputs: &mut Inputs,
    visit: Visit<'_>,
) -> Result<()> {
    let Weight { codes, scale, grid, .. } = *dequantizer.weight;
    if grid.count == 0 {
        return Ok(());
    }
    let (mut tile, mut strip) = (Tile::default(), Vec::new());
    for matrix in cut(0..grid.count / WIDTH as u64, rows * blocks) {
        for columns in cut(0..blocks, TILE_BLOCKS / rows.min(TILE_ROWS)) {
            for part in cut(0..rows, TILE_ROWS) {
                let first = matrix.start + part.start * blocks + columns.start;
                let place = Place { first, stride: blocks, shape: [len(&part), len(&columns)] };
                place.read(inputs, codes.bytes, BYTES, &mut tile.codes)?;
                place.read(inputs, scale.bytes, 1, &mut tile.scales)?;
                for (index, column) in columns.clone().enumerate() {
                    tile.transpose_strip(dequantizer, place.shape, index, &mut strip)?;
                    let start = (matrix.start + column * rows) * WIDTH as u64 + part.start;
                    for (row, values) in (0..).zip(strip.chunks(len(&part))) {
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
    /// Each block has `width` bytes in `tensor`.
    fn read(
        &self,
        inputs: &mut Inputs,
        tensor: ByteRange,
        width: usize,
        tile: &mut Vec<u8>,
    ) -> Result<()> {
        let [rows, columns] = self.shape;
        tile.resize(rows * columns * width, 0);
        let together = if columns as u64 == self.stride { tile.len() } else { columns * width };
        (0..).zip(tile.chunks_mut(together)).try_for_each(|(row, bytes)| {
            inputs.read_at(tensor, (self.first + row * self.stride) * width as u64, bytes)
        })
    }
}

#[derive(Default)]
struct Tile {
    codes: Vec<u8>,
    scales: Vec<u8>,
    batch: Vec<[f32; WIDTH]>,
}

impl Tile {
    fn transpose_strip(
        &mut self,
        dequantizer: &mut Dequantizer<'_>,
        [rows, columns]: [usize; 2],
        column: usize,
        strip: &mut Vec<f32>,
    ) -> Result<()> {
        strip.resize(WIDTH * rows, 0.0);
        for first in (0..rows).step_by(BATCH) {
            let batch: Range<usize> = first..rows.min(first + BATCH);
            dequantizer.codes.clear();
            dequantizer.stored_scales.clear();
            for block in batch.clone().map(|row| row * columns + column) {
                dequantizer.codes.extend_from_slice(&self.codes[block * BYTES..][..BYTES]);
                dequantizer.stored_scales.push(self.scales[block]);
            }
            self.batch.resize(batch.len(), [0.0; WIDTH]);
            let blocks = Blocks::new([batch.len(), WIDTH], [1, WIDTH])?;
            dequantizer.multiply(blocks, self.batch.as_flattened_mut())?;
            transpose(&self.batch, &mut strip[first..], rows);
        }
        Ok(())
    }
}

/// The rows of `dst` start `stride` apart. A cache line of each is written at a time.
fn transpose(src: &[[f32; WIDTH]], dst: &mut [f32], stride: usize) {
    const LINE: usize = 16;
    let (groups, rest) = src.as_chunks::<LINE>();
    for (first, group) in (0..).step_by(LINE).zip(groups) {
        for column in 0..WIDTH {
            let line: [f32; LINE] = from_fn(|row| group[row][column]);
            dst[column * stride + first..][..LINE].copy_from_slice(&line);
        }
    }
    for (row, values) in (groups.len() * LINE..).zip(rest) {
        (0..WIDTH).for_each(|column| dst[column * stride + row] = values[column]);
    }
}
