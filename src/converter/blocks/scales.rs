//! Between stored scales and the f32s that the arithmetic uses.

use core::ops::Range;

use super::{Engine, SINGLES};
use crate::E8M0;
use crate::reference;
use crate::types::block_encoding::{GlobalScale, ScaleType};
use crate::types::tile::PerBlock;
use crate::types::view::{self, Sink};

/// Under these magnitudes no product of a code is subnormal or infinite as an f32, and no subnormal
/// value or quotient can change a code.
#[cfg(vector)]
pub(super) const SAFE: [u32; 2] = [(127 - 100) << 23, (127 + 100) << 23];

/// What some scales have in common, as the bits of f32s.
#[cfg(vector)]
#[derive(Clone, Copy, Default)]
pub(super) struct Extremes {
    /// The least magnitude other than zero.
    pub(super) least: u32,
    pub(super) greatest: u32,
    pub(super) has_zero: bool,
    /// No scale is negative or has a fraction.
    pub(super) are_powers: bool,
}

#[cfg(vector)]
impl Extremes {
    #[inline(always)]
    pub(super) fn of(scales: &[u32]) -> Self {
        let (mut least, mut below_least, mut greatest, mut bits) = (u32::MAX, u32::MAX, 0, 0);
        for &scale in scales {
            let magnitude = scale << 1 >> 1;
            (least, below_least) =
                (least.min(magnitude), below_least.min(magnitude.wrapping_sub(1)));
            (greatest, bits) = (greatest.max(magnitude), bits | scale);
        }
        let are_powers = bits & !reference::blocks::INFINITY == 0;
        Self { least: below_least.saturating_add(1), greatest, has_zero: least == 0, are_powers }
    }

    /// Zeros do not count.
    pub(super) fn lie_within(self, [least, greatest]: [u32; 2]) -> bool {
        least <= self.least && self.greatest <= greatest
    }
}

/// The scales of the latest tile that needed them, which the next one often shares.
pub(super) struct Loaded {
    pub(super) indices: Range<usize>,
    pub(super) scales: PerBlock,
    /// What to add to an unsigned code, or −0.
    #[cfg(vector)]
    pub(super) offsets: PerBlock,
    #[cfg(vector)]
    pub(super) extremes: Extremes,
}

impl Engine<'_> {
    /// Gives the scales that the values have, with the global one applied.
    pub(super) fn widen(&self, stored: &[u8], scales: &mut [u32]) {
        match self.encoding.scale {
            ScaleType::Float(format) => self.convert(stored, format, Sink::of(scales), SINGLES),
            ScaleType::E8M0 => self.backend.vectorised(
                #[inline(always)]
                || view::map(stored, Sink::of(scales), |bits| E8M0::from_bits(bits).to_f32()),
            ),
        }
        self.apply(self.encoding.global, scales);
    }

    /// Takes values of the scales' type.
    pub(super) fn store(&self, scales: &[u32], stored: &mut [Sink]) {
        let scales = view::slice_as(scales);
        match self.encoding.scale {
            ScaleType::Float(format) => self.convert(scales, SINGLES, stored, format),
            ScaleType::E8M0 => self.backend.vectorised(
                #[inline(always)]
                || view::map(scales, stored, |bits: u32| (bits >> 23) as u8),
            ),
        }
    }

    pub(super) fn apply(&self, global: Option<GlobalScale>, scales: &mut [u32]) {
        let Some(global) = global else { return };
        if self.flushes || self.is_scalar() {
            return scales
                .iter_mut()
                .for_each(|scale| *scale = reference::blocks::with_global_scale(*scale, global));
        }
        self.backend.vectorised(
            #[inline(always)]
            || {
                for scale in view::slice_as_mut::<u32, f32>(scales) {
                    *scale = match global {
                        GlobalScale::Multiply(factor) => *scale * factor,
                        GlobalScale::Divide(divisor) => *scale / divisor,
                    };
                }
            },
        );
    }

    #[cfg(vector)]
    pub(super) fn extremes(&self, scales: &[u32]) -> Extremes {
        self.backend.vectorised(
            #[inline(always)]
            || Extremes::of(scales),
        )
    }
}
