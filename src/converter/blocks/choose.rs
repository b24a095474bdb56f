//! The choice of a tile's scales: by the plain rule, and by the search. Safe loops, which the compiler
//! vectorises for each backend, choose all of them. The reference then chooses the rare ones again.

use super::Engine;
use crate::Backend;
use crate::dispatch::transpose;
use crate::reference::scales::{Scaling, Trial};
use crate::reference::search::{self, FLOOR, bar, inverse, rescaled};
use crate::types::block_encoding::Numbers;
use crate::types::tile::{ABREAST, BUFFERED, Extremes, ORDINARY, Tile};
use crate::types::transposition::Transposition;
use crate::types::view::{self, Scratch, Sink};

type Abreast<T> = [T; ABREAST];

impl Engine<'_> {
    /// Gives the stored scales of the plain rule, and returns whether any block may be rare.
    pub(super) fn choose(&self, scaling: Scaling, maxima: &[u32], stored: &mut [u32]) -> bool {
        let own = &mut *stored;
        let is_doubtful = vectorised!(self.backend, plain(scaling, maxima, own))
            || self.backend == Backend::SCALAR
            || scaling.global.is_some() && self.backend.needs_reference();
        if is_doubtful {
            self.rare_blocks(scaling, maxima)
                .for_each(|block| stored[block] = scaling.plain(maxima[block]));
        }
        is_doubtful
    }

    /// Those with a value that may read back as infinity, or whose scale a flushing CPU may lose.
    fn rare_blocks(&self, scaling: Scaling, maxima: &[u32]) -> impl Iterator<Item = usize> {
        let (is_scalar, flushes) =
            (self.backend == Backend::SCALAR, self.backend.needs_reference());
        let global = scaling.global.filter(|_| flushes).map(|global| global.value().to_bits());
        (0..maxima.len()).filter(move |&block| {
            let may_underflow =
                |global| !Extremes::of(&[global, maxima[block].max(1)]).lie_within(ORDINARY);
            is_scalar || scaling.is_large(maxima[block]) || global.is_some_and(may_underflow)
        })
    }

    /// Replaces the plain scales in `stored`, which is padded to `ABREAST`, by the best ones. `singles`
    /// holds the tile's values.
    #[inline(never)]
    pub(super) fn search(
        &self,
        scaling: Scaling,
        (tile, singles, columns): (&Tile, &mut Scratch<u32, BUFFERED>, &mut Scratch<f32, BUFFERED>),
        (maxima, is_doubtful): (&[u32], bool),
        stored: &mut [u32],
    ) {
        let (blocks, width, trials) = (stored.len(), tile.width, scaling.trials());
        let (singles, columns) = (singles.first(blocks * width), columns.first(blocks * width));
        // Zeros add nothing to an error.
        singles[tile.rows.len..].fill(0);
        let matrix = Transposition::new([blocks, width], [4; 2], [width, blocks]);
        transpose::route(4)(view::slice_as(singles), Sink::of(columns), &matrix, self.backend);
        let (columns, groups) = (columns.as_chunks().0, stored.as_chunks_mut().0);
        vectorised!(self.backend, best(scaling, trials, columns, groups));
        for block in self.rare_blocks(scaling, if is_doubtful { maxima } else { &[] }) {
            stored[block] =
                search::best(scaling, &singles[block * width..][..width], maxima[block]);
        }
    }
}

/// Writes the stored scales of the plain rule, and returns whether any block `is_large`.
#[inline(always)]
fn plain(scaling: Scaling, maxima: &[u32], stored: &mut [u32]) -> bool {
    let mut any_large = false;
    for (scale, &largest) in stored.iter_mut().zip(maxima) {
        (*scale, any_large) = (scaling.wanted(largest), any_large | scaling.is_large(largest));
    }
    if let Some(global) = scaling.global {
        global.inverse().apply_to_all(stored);
    }
    for scale in stored {
        *scale = scaling.stored(*scale);
    }
    any_large
}

/// Replaces each plain scale in `stored` by the best one. `columns` has the first value of every block,
/// then the second, and so on. Each block has a lane of its own, so its sums keep their order.
#[inline(always)]
fn best(scaling: Scaling, trials: &[Trial], columns: &[Abreast<f32>], stored: &mut [Abreast<u32>]) {
    let groups = stored.len();
    for (group, best) in stored.iter_mut().enumerate() {
        let (plain, mut base, mut least) = (*best, [0; ABREAST], [0.0; ABREAST]);
        let columns = columns.get(group..).unwrap_or_default();
        for turn in 0..=trials.len() {
            let (mut tried, trial) = (plain, trials.get(turn.wrapping_sub(1)));
            if let Some(&trial) = trial {
                for scale in &mut tried {
                    *scale = scaling.candidate(
                        *scale,
                        trial,
                        #[inline(always)]
                        |a, b| (f32::from_bits(a) * b).to_bits(),
                    );
                }
            }
            let mut scales = tried;
            if let Some(global) = scaling.global {
                global.apply_to_all(&mut scales);
            }
            let errors = squared_errors(columns, groups, scaling.numbers, scales);
            if trial.is_none() {
                base = scales;
                for lane in 0..ABREAST {
                    least[lane] = bar(errors[lane], scaling.limit);
                }
                continue;
            }
            for lane in 0..ABREAST {
                let error = rescaled(errors[lane], scales[lane], base[lane]);
                // With a mask, since a choice between two arrays would not be vectorised.
                let wins = u32::from(error < least[lane]).wrapping_neg();
                best[lane] ^= (best[lane] ^ tried[lane]) & wins;
                least[lane] = if wins == 0 { least[lane] } else { error };
            }
        }
    }
}

/// Gives each lane the reference's sum, over one column in every `stride`.
#[inline(always)]
fn squared_errors(
    columns: &[Abreast<f32>],
    stride: usize,
    numbers: Numbers,
    scales: Abreast<u32>,
) -> Abreast<f32> {
    #[inline(always)]
    fn sum(
        columns: &[Abreast<f32>],
        stride: usize,
        scales: Abreast<u32>,
        error: impl Fn(f32) -> f32,
    ) -> Abreast<f32> {
        let (mut sums, mut inverses, mut at) = ([FLOOR; ABREAST], [0.0; ABREAST], 0);
        for lane in 0..ABREAST {
            inverses[lane] = inverse(scales[lane]);
        }
        while let Some(column) = columns.get(at) {
            for lane in 0..ABREAST {
                let error = error(column[lane] * inverses[lane]);
                sums[lane] += error * error;
            }
            at = at.wrapping_add(stride);
        }
        sums
    }
    // These two are one instruction each, and the sum is a NaN anyway if a quotient is one.
    let (lesser, greater) =
        (|a: f32, b: f32| if a < b { a } else { b }, |a: f32, b: f32| if a > b { a } else { b });
    // Adding a power of two whose last bit weighs as much as a code's rounds to the nearest code.
    match numbers {
        Numbers::Integer(integers) => {
            let (max, power) = (f32::from(integers.max), (3 << 22) as f32);
            sum(
                columns,
                stride,
                scales,
                #[inline(always)]
                |quotient| quotient - (lesser(greater(quotient, -max - 1.0), max) + power - power),
            )
        }
        Numbers::Float(_) => sum(
            columns,
            stride,
            scales,
            #[inline(always)]
            |quotient| {
                let clamped = lesser(quotient.abs(), 6.0);
                let binade =
                    greater(f32::from_bits(clamped.to_bits() & f32::INFINITY.to_bits()), 1.0);
                let power = f32::from_bits(binade.to_bits().wrapping_add(22 << 23));
                quotient.abs() - (clamped + power - power)
            },
        ),
    }
}
