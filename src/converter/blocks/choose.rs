//! The choice of a tile's scales: by the plain rule, and by the search.

use super::Engine;
#[cfg(vector)]
use crate::kernel::blocks::loops::{ABREAST, set_abreast, squared_errors};
use crate::reference::blocks::NAN;
use crate::reference::scales::Scaling;
use crate::reference::search::{bar, rescaled, squared_error};
use crate::types::block_encoding::GlobalScale;
use crate::types::tile::{BLOCKS, BUFFERED, PerBlock};

/// The most values in a block that is searched.
pub(super) const SEARCHED_BLOCK: usize = 256;

/// A tile's blocks side by side.
pub(super) type Abreast = [[f32; LANES]; SEARCHED_BLOCK];
#[cfg(vector)]
const LANES: usize = ABREAST;
#[cfg(not(vector))]
const LANES: usize = 1;

/// The most values in a tile whose blocks fit `Abreast`.
pub(super) fn searched_tile(width: usize) -> usize {
    (LANES * (SEARCHED_BLOCK - SEARCHED_BLOCK % width)).min(BUFFERED)
}

/// The scales of the first `len` blocks, as the bits of f32s.
pub(super) struct Chosen {
    pub(super) len: usize,
    /// Values of the scales' type.
    pub(super) stored: PerBlock,
    /// The stored scales with the global scale applied.
    pub(super) scales: PerBlock,
}

impl Chosen {
    pub(super) const EMPTY: Self = Self { len: 0, stored: [0; BLOCKS], scales: [0; BLOCKS] };
}

impl Engine<'_> {
    /// Chooses scales by the plain rule. `maxima` has at most `BLOCKS` elements.
    pub(super) fn choose(&self, scaling: Scaling, maxima: &[u32], chosen: &mut Chosen) {
        chosen.len = maxima.len();
        let stored = &mut chosen.stored[..maxima.len()];
        let any_large = self.backend.vectorised(
            #[inline(always)]
            || {
                let mut any_large = false;
                for (scale, &largest) in stored.iter_mut().zip(maxima) {
                    (*scale, any_large) =
                        (scaling.wanted(largest), any_large | scaling.is_large(largest));
                }
                any_large
            },
        );
        self.apply(self.encoding.global.map(GlobalScale::inverse), stored);
        self.backend.vectorised(
            #[inline(always)]
            || {
                stored.iter_mut().for_each(
                    #[inline(always)]
                    |scale| *scale = scaling.stored(*scale),
                )
            },
        );
        self.apply_to(chosen);
        for (block, &largest) in maxima.iter().enumerate().take_while(|_| any_large) {
            while scaling.overflows(largest, chosen.scales[block])
                && let Some(less) = scaling.one_step_less(chosen.stored[block])
            {
                (chosen.stored[block], chosen.scales[block]) = (less, less);
                self.apply(self.encoding.global, &mut chosen.scales[block..=block]);
            }
        }
    }

    fn apply_to(&self, Chosen { len, stored, scales }: &mut Chosen) {
        scales[..*len].copy_from_slice(&stored[..*len]);
        self.apply(self.encoding.global, &mut scales[..*len]);
    }

    /// Replaces each plain scale in `best` by the candidate with the least error, if that is lower.
    #[inline(never)]
    #[cfg_attr(not(vector), expect(unused_variables))]
    pub(super) fn search(
        &self,
        scaling: Scaling,
        (values, width): (&[u32], usize),
        maxima: &[u32],
        best: &mut Chosen,
        abreast: &mut Abreast,
    ) {
        let (len, numbers) = (best.len, scaling.numbers);
        #[cfg(vector)]
        let columns = (!self.is_scalar()).then(|| {
            let columns = &mut abreast[..len.div_ceil(ABREAST) * width];
            set_abreast(values, width, columns);
            &*columns
        });
        let rate = |scales: &PerBlock, errors: &mut [f32; BLOCKS]| {
            #[cfg(vector)]
            if let Some(columns) = columns {
                return self.backend.vectorised(
                    #[inline(always)]
                    || squared_errors((columns, width), numbers, scales, errors),
                );
            }
            for ((error, values), &scale) in errors.iter_mut().zip(values.chunks(width)).zip(scales)
            {
                *error = squared_error(values, numbers, scale);
            }
        };

        let plain = Chosen { ..*best };
        let mut tried = Chosen { ..*best };
        let mut bars = [0.0; BLOCKS];
        let mut errors = [0.0; BLOCKS];
        rate(&plain.scales, &mut bars);
        bars[..len].iter_mut().for_each(|error| *error = bar(*error, scaling.limit));
        let any_large = maxima.iter().fold(false, |any, &largest| any | scaling.is_large(largest));
        for trial in scaling.trials() {
            self.backend.vectorised(
                #[inline(always)]
                || {
                    for (candidate, &plain) in tried.stored.iter_mut().zip(&plain.stored).take(len)
                    {
                        *candidate = scaling.candidate(plain, trial);
                    }
                },
            );
            self.apply_to(&mut tried);
            for (scale, &largest) in tried.scales.iter_mut().zip(maxima).take_while(|_| any_large) {
                *scale = if scaling.overflows(largest, *scale) { NAN } else { *scale };
            }
            rate(&tried.scales, &mut errors);
            self.backend.vectorised(
                #[inline(always)]
                || {
                    for block in 0..len.min(BLOCKS) {
                        let error =
                            rescaled(errors[block], tried.scales[block], plain.scales[block]);
                        // With a mask, since a choice between two arrays would not be vectorised.
                        let wins = u32::from(error < bars[block]).wrapping_neg();
                        best.stored[block] ^= (best.stored[block] ^ tried.stored[block]) & wins;
                        bars[block] = if wins == 0 { bars[block] } else { error };
                    }
                },
            );
        }
        self.apply_to(best);
    }
}
