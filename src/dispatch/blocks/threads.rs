//! A matrix, shared between threads that each take about `share` values.

use rayon::prelude::*;

use super::{Matrix, Scratch};
use crate::types::blocks::{ScalesMut, ScalesRef};
use crate::types::report::Report;
use crate::types::tile::TILE;
use crate::types::view::Sink;

impl Matrix<'_> {
    pub(crate) fn par_dequantize(
        self,
        share: usize,
        (codes, scales): (&[u8], ScalesRef<'_>),
        dst: &mut [Sink],
        counts: bool,
    ) -> (Report, usize) {
        let share = share.next_multiple_of(TILE);
        let (value_bytes, code_bytes) = self.bytes(share);
        (codes.par_chunks(code_bytes).zip(dst.par_chunks_mut(value_bytes)).enumerate())
            .map(|(index, (codes, dst))| {
                self.dequantize(index * share, (codes, scales), dst, counts)
            })
            .reduce(Default::default, |a, b| (a.0 + b.0, a.1 + b.1))
    }

    pub(crate) fn par_quantize_with_scales(
        self,
        share: usize,
        (src, scales): (&[u8], ScalesRef<'_>),
        codes: &mut [u8],
    ) {
        let share = share.next_multiple_of(TILE);
        let (value_bytes, code_bytes) = self.bytes(share);
        (src.par_chunks(value_bytes).zip(codes.par_chunks_mut(code_bytes)).enumerate()).for_each(
            |(index, (src, codes))| self.quantize_with_scales(index * share, (src, scales), codes),
        );
    }

    pub(crate) fn par_quantize(
        self,
        share: usize,
        src: &[u8],
        codes: &mut [u8],
        mut scales: ScalesMut<'_>,
    ) {
        let (values, scale_count) = self.grid.stripe();
        let stripes = src.len().div_ceil(self.bytes(values).0);
        if src.len() <= self.bytes(share).0 {
            self.quantize(src, codes, scales);
        } else if stripes > 1 {
            let ((value_bytes, code_bytes), count) =
                (self.bytes(stripes / 2 * values), stripes / 2 * scale_count);
            let (src, codes, scales) =
                (src.split_at(value_bytes), codes.split_at_mut(code_bytes), scales.split_at(count));
            rayon::join(
                || self.par_quantize(share, src.0, codes.0, scales.0),
                || self.par_quantize(share, src.1, codes.1, scales.1),
            );
        } else {
            if scales.len() == 1 {
                let maxima = src.par_chunks(self.bytes(share).0).map(|src| self.largest(src));
                scales.clear();
                scales.raise(0..1, maxima.max().as_slice(), self.scaling);
            } else {
                Scratch::lend(&mut |scratch| self.note_maxima(src, &mut scales, scratch));
            }
            self.par_quantize_with_scales(share, (src, scales.finish(self.scaling)), codes);
        }
    }

    /// Of a part of one block.
    fn largest(self, src: &[u8]) -> u32 {
        let mut largest = [0];
        self.largest_magnitudes(src, &mut largest);
        largest[0]
    }
}
