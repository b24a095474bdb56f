//! Between a matrix's scales and a tile's granules.

use core::ops::Range;

use super::grid::Grid;
use crate::E8M0;
use crate::reference::blocks::Scaling;
use crate::types::blocks::{Scales, ScalesMut, ScalesRef};

impl ScalesRef<'_> {
    /// Writes the scale of each granule in a tile, as an f32.
    pub(super) fn spread(self, grid: Grid, tile: Range<usize>, granules: &mut [u32]) {
        #[inline(always)]
        fn spread<C: Copy>(scales: &[C], granules: &mut [u32], single: impl Fn(C) -> u32) {
            match *scales {
                [scale] => granules.fill(single(scale)),
                _ => {
                    granules.iter_mut().zip(scales).for_each(|(slot, &scale)| *slot = single(scale))
                }
            }
        }
        grid.for_each_run(tile, |run, scales| match self {
            Scales::Singles(all) => spread(&all[scales], &mut granules[run], |bits| bits),
            Scales::Powers(all) => spread(&all[scales], &mut granules[run], |bits| {
                E8M0::from_bits(bits).to_f32().to_bits()
            }),
        });
    }
}

/// While the scales are being chosen, an f32 holds its block's largest magnitude so far, and an
/// `E8M0` the scale for that.
impl<'a> ScalesMut<'a> {
    #[cfg(feature = "rayon")]
    pub(super) fn len(&self) -> usize {
        match self {
            Scales::Singles(all) => all.len(),
            Scales::Powers(all) => all.len(),
        }
    }

    pub(super) fn split_at(self, index: usize) -> (Self, Self) {
        match self {
            Scales::Singles(all) => {
                let (front, back) = all.split_at_mut(index.min(all.len()));
                (Scales::Singles(front), Scales::Singles(back))
            }
            Scales::Powers(all) => {
                let (front, back) = all.split_at_mut(index.min(all.len()));
                (Scales::Powers(front), Scales::Powers(back))
            }
        }
    }

    pub(super) fn clear(&mut self) {
        match self {
            Scales::Singles(all) => all.fill(0),
            Scales::Powers(all) => all.fill(0),
        }
    }

    /// There is one of `maxima` for each of those scales, or there is only one scale.
    #[inline]
    pub(super) fn raise(&mut self, scales: Range<usize>, maxima: &[u32], scaling: Scaling) {
        #[inline(always)]
        fn raise<C: Copy + Ord>(scales: &mut [C], maxima: &[u32], note: impl Fn(u32) -> C) {
            match scales {
                [scale] => *scale = note(maxima.iter().fold(0, |a, &b| a.max(b))).max(*scale),
                _ => scales
                    .iter_mut()
                    .zip(maxima)
                    .for_each(|(scale, &a)| *scale = note(a).max(*scale)),
            }
        }
        match self {
            Scales::Singles(all) => raise(&mut all[scales], maxima, |largest| largest),
            Scales::Powers(all) => raise(&mut all[scales], maxima, |a| scaling.power_of_two(a)),
        }
    }

    pub(super) fn finish(self, scaling: Scaling) -> ScalesRef<'a> {
        match self {
            Scales::Singles(all) => {
                all.iter_mut().for_each(|scale| *scale = scaling.single(*scale).to_bits());
                Scales::Singles(all)
            }
            Scales::Powers(all) => Scales::Powers(all),
        }
    }
}
