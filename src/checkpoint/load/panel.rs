//! A rectangle of a stored matrix, held in memory as its transpose.

use std::ops::Range;

use anyhow::Result;

use crate::checkpoint::memory::resize;
use crate::checkpoint::ranges::len;
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::ByteRange;

/// The most rows, and about the most bytes, that are read before they are transposed.
const ROWS_READ: usize = 64;
const BYTES_READ: usize = 256 << 10;

/// Some cells of a tensor whose rows have `stride` of them.
pub(super) struct Rectangle {
    pub(super) stride: u64,
    /// They are counted through a whole stack of matrices.
    pub(super) rows: Range<u64>,
    pub(super) columns: Range<u64>,
}

impl Rectangle {
    /// Replaces `panel` by the cells of the first column, then by those of the second, and so on.
    /// A cell has `size` bytes, which is a power of two up to 16.
    pub(super) fn read_transposed(
        &self,
        reader: &mut Reader<'_>,
        tensor: ByteRange,
        size: usize,
        panel: &mut Vec<u8>,
    ) -> Result<()> {
        resize(panel, len(&self.rows) * len(&self.columns) * size)?;
        match size {
            1 => self.read_cells::<1>(reader, tensor, panel),
            2 => self.read_cells::<2>(reader, tensor, panel),
            4 => self.read_cells::<4>(reader, tensor, panel),
            8 => self.read_cells::<8>(reader, tensor, panel),
            _ => self.read_cells::<16>(reader, tensor, panel),
        }
    }

    fn read_cells<const N: usize>(
        &self,
        reader: &mut Reader<'_>,
        tensor: ByteRange,
        panel: &mut [u8],
    ) -> Result<()> {
        let (rows, columns, mut run) = (len(&self.rows), len(&self.columns), Vec::<u8>::new());
        let corner = self.rows.start * self.stride + self.columns.start;
        let at_a_time = (BYTES_READ / (columns * N)).clamp(1, ROWS_READ);
        for first in (0..rows).step_by(at_a_time) {
            resize(&mut run, at_a_time.min(rows - first) * columns * N)?;
            let run = run.as_chunks_mut::<N>().0;
            let together = if columns as u64 == self.stride { run.len() } else { columns };
            for (row, cells) in (first as u64..).zip(run.chunks_mut(together)) {
                let offset = (corner + row * self.stride) * N as u64;
                reader.read_at(tensor, offset, cells.as_flattened_mut())?;
            }
            for (column, line) in panel.as_chunks_mut().0.chunks_exact_mut(rows).enumerate() {
                let cells = run.chunks_exact(columns).map(|row| row[column]);
                line[first..].iter_mut().zip(cells).for_each(|(slot, cell)| *slot = cell);
            }
        }
        Ok(())
    }
}
