//! Weights in which the columns of a group do not lie together.
//!
//! Some rows are transposed, so that a column's codes move as one run of bytes. The columns of a
//! group then make a matrix with a scale for each column, and their values go back the same way.

use anyhow::Result;
#[cfg(x86_simd)]
use multiversion::multiversion;

use super::arithmetic::{Calculator, PieceBytes};
use super::panel::transpose;
use crate::checkpoint::layouts::Weight;
use crate::{BlockEncoding, Code, Piece};

/// So many columns stay in the L1 cache between two steps.
const COLUMNS: usize = 128;

pub(super) struct Shuffle {
    encoding: BlockEncoding,
    is_paired: bool,
    /// Each column after its group, in the order of the groups.
    sorted: Vec<[u32; 2]>,
    /// Where each column is among those.
    places: Vec<u32>,
    /// The transposes of the codes, the scales, the zero points and the sorted values.
    turned: [Vec<u8>; 4],
    /// The codes or the values of a few columns.
    gathered: Vec<u8>,
}

/// The rows that are made at a time: a vector of codes, unless that takes too much memory.
pub(super) fn rows_at_a_time(columns: u64) -> u64 {
    ((1 << 20) / columns).clamp(1, 64)
}

impl Shuffle {
    /// `group_of` has the group of each column.
    pub(super) fn new(weight: &Weight, group_of: &[u32]) -> Self {
        let mut sorted =
            Vec::from_iter(group_of.iter().zip(0..).map(|(&group, column)| [group, column]));
        sorted.sort_unstable();
        let mut places = vec![0; sorted.len()];
        sorted.iter().zip(0..).for_each(|(&[_, column], place)| places[column as usize] = place);
        let is_paired = weight.code == Code::U4x2;
        let code = if is_paired { Code::U8 } else { weight.code };
        let encoding = BlockEncoding::new(code, weight.scale_type, [u64::MAX, 1]);
        Self {
            encoding,
            is_paired,
            sorted,
            places,
            turned: Default::default(),
            gathered: Vec::new(),
        }
    }

    pub(super) fn row_len(&self) -> u64 {
        self.sorted.len() as u64
    }

    /// `stored` has whole rows, and each of its scales has `scale_size` bytes.
    pub(super) fn run(
        &mut self,
        arithmetic: &mut Calculator,
        (stored, scale_size): (PieceBytes<'_>, usize),
        values: &mut [u8],
    ) -> Result<()> {
        let ([codes, scales, zeros, turned], gathered) = (&mut self.turned, &mut self.gathered);
        let size = arithmetic.to.dtype().size();
        let rows = values.len() / size / self.sorted.len();
        let stored_zeros = stored.zeros.unwrap_or_default();
        for (src, size, dst) in [
            (stored.codes, 1, &mut *codes),
            (stored.scales, scale_size, scales),
            (stored_zeros, 1, zeros),
        ] {
            dst.resize(src.len(), 0);
            transpose(src, [rows, src.len() / size / rows, size], dst, rows)?;
        }
        if self.is_paired && stored.zeros.is_none() {
            zeros.resize(scales.len() / scale_size, 8);
        }
        turned.resize(values.len(), 0);
        let mut rest = &mut turned[..];
        for members in
            self.sorted.chunk_by(|a, b| a[0] == b[0]).flat_map(|group| group.chunks(COLUMNS))
        {
            let columns = members.iter().map(|&[_, column]| column);
            match self.is_paired {
                true => gather(
                    codes,
                    columns.map(|column| (column / 2, column % 2 * 4, 15)),
                    rows,
                    gathered,
                ),
                false => gather(codes, columns.map(|column| (column, 0, u8::MAX)), rows, gathered),
            }
            let first = members[0][0] as usize * rows;
            let scales = &scales[first * scale_size..][..rows * scale_size];
            let stored =
                PieceBytes { codes: gathered, scales, zeros: zeros.get(first..first + rows) };
            let (own, later) = rest.split_at_mut(gathered.len() * size);
            let piece = Piece::new(self.encoding, &[members.len() as u64, rows as u64])?;
            arithmetic.run(&self.encoding, &piece, stored, own)?;
            rest = later;
        }
        for (places, first) in self.places.chunks(COLUMNS).zip((0..).step_by(COLUMNS * size)) {
            gather(turned, places.iter().map(|&place| (place, 0, u8::MAX)), rows * size, gathered);
            transpose(
                gathered,
                [places.len(), rows, size],
                &mut values[first..],
                self.places.len(),
            )?;
        }
        Ok(())
    }
}

/// Replaces `gathered` by some rows of `len` bytes. Each comes with a shift and a mask for its bytes.
#[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512bw", "x86_64+avx2")))]
fn gather<I: ExactSizeIterator<Item = (u32, u32, u8)>>(
    src: &[u8],
    rows: I,
    len: usize,
    gathered: &mut Vec<u8>,
) {
    gathered.resize(rows.len() * len, 0);
    for (own, (row, shift, mask)) in gathered.chunks_exact_mut(len).zip(rows) {
        // The compiler does far better with a fixed length.
        let ((runs, rest), (src_runs, src_rest)) =
            (own.as_chunks_mut::<64>(), src[row as usize * len..][..len].as_chunks::<64>());
        for (run, &bytes) in runs.iter_mut().zip(src_runs) {
            for index in 0..64 {
                run[index] = bytes[index] >> shift & mask;
            }
        }
        for (own, byte) in rest.iter_mut().zip(src_rest) {
            *own = byte >> shift & mask;
        }
    }
}
