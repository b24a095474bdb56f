//! Weights in which the columns of a group do not lie together.
//!
//! The codes of each row are sorted by group, so that the engine sees blocks. Its values then go back
//! to their columns.

use anyhow::Result;

use super::arithmetic::{Calculator, PieceBytes};
use super::unpack::pair_up;
use crate::checkpoint::layouts::Weight;
use crate::{BlockEncoding, Code, Piece};

pub(super) struct Shuffle {
    encoding: BlockEncoding,
    is_paired: bool,
    /// For each place in a sorted row its column, and for each column its place.
    columns: Vec<u32>,
    places: Vec<u32>,
    /// The group of each block of a sorted row.
    groups: Vec<u32>,
    /// The scales in a stored row, and the bytes in one of them.
    scales: [usize; 2],
    /// The codes, scales, zero points and values of sorted rows.
    sorted: [Vec<u8>; 4],
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

impl Shuffle {
    /// `group_of` has the group of each column.
    pub(super) fn new(weight: &Weight, group_of: &[u32]) -> Self {
        let mut columns = Vec::from_iter(0..group_of.len() as u32);
        columns.sort_unstable_by_key(|&column| group_of[column as usize]);
        let mut places = vec![0; columns.len()];
        (0..).zip(&columns).for_each(|(place, &column)| places[column as usize] = place);
        // Tools make groups of one size. Those of several sizes are cut into blocks that fit them all.
        let group_at = |place: usize| group_of[columns[place] as usize];
        let starts = (1..columns.len()).filter(|&place| group_at(place) != group_at(place - 1));
        let width = starts.reduce(greatest_common_divisor).unwrap_or(columns.len());
        let groups = (0..columns.len()).step_by(width).map(group_at).collect();

        let is_narrow = weight.integers.as_ref().is_some_and(|integers| integers.codes.bits <= 4);
        let is_paired = is_narrow && (width | columns.len()).is_multiple_of(2);
        let code = if is_paired { Code::U4x2 } else { weight.code };
        let encoding = BlockEncoding::new(code, weight.scale_type, [1, width as u64]);
        let scales =
            [columns.len().div_ceil(weight.fit.block[1] as usize), weight.scale_type.size()];
        Self { encoding, is_paired, columns, places, groups, scales, sorted: Default::default() }
    }

    pub(super) fn row_len(&self) -> u64 {
        self.columns.len() as u64
    }

    /// `stored` has whole rows, with a byte for each code.
    pub(super) fn run(
        &mut self,
        arithmetic: &mut Calculator,
        stored: PieceBytes<'_>,
        values: &mut [u8],
    ) -> Result<()> {
        let ([codes, scales, zeros, sorted], [in_a_row, size]) = (&mut self.sorted, self.scales);
        let (columns, groups) = (self.columns.len(), self.groups.len());
        let rows = stored.codes.len() / columns;
        codes.resize(stored.codes.len(), 0);
        gather(stored.codes, [columns, 1], &self.columns, codes);
        if self.is_paired {
            pair_up(codes);
        }
        scales.resize(rows * groups * size, 0);
        gather(stored.scales, [in_a_row, size], &self.groups, scales);
        let zeros = stored.zeros.map(|stored| {
            zeros.resize(rows * groups, 0);
            gather(stored, [in_a_row, 1], &self.groups, zeros);
            &zeros[..]
        });
        sorted.resize(values.len(), 0);
        let piece = Piece::new(self.encoding, &[rows as u64, columns as u64])?;
        arithmetic.run(&self.encoding, &piece, PieceBytes { codes, scales, zeros }, sorted)?;
        gather(sorted, [columns, arithmetic.to.dtype().size()], &self.places, values);
        Ok(())
    }
}

/// Fills `dst` with the elements at `indices` of each row of `src`, which has `len` of `size` bytes.
fn gather(src: &[u8], [len, size]: [usize; 2], indices: &[u32], dst: &mut [u8]) {
    fn rows<const N: usize>(src: &[u8], len: usize, indices: &[u32], dst: &mut [u8]) {
        let results = dst.as_chunks_mut::<N>().0.chunks_exact_mut(indices.len());
        // The compiler unrolls only a loop of a fixed length, which is then a third faster.
        let (eights, rest) = indices.as_chunks::<8>();
        for (row, result) in src.as_chunks().0.chunks_exact(len).zip(results) {
            let pick = |slots: &mut [[u8; N]], indices: &[u32]| {
                slots.iter_mut().zip(indices).for_each(|(slot, &at)| *slot = row[at as usize]);
            };
            let (body, tail) = result.as_chunks_mut::<8>();
            body.iter_mut().zip(eights).for_each(|(slots, eight)| pick(slots, eight));
            pick(tail, rest);
        }
    }
    match size {
        1 => rows::<1>(src, len, indices, dst),
        2 => rows::<2>(src, len, indices, dst),
        4 => rows::<4>(src, len, indices, dst),
        _ => rows::<8>(src, len, indices, dst),
    }
}
