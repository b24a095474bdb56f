//! Between stored scales and the f32s that the arithmetic uses.

use super::{Engine, SINGLES};
use crate::types::block_encoding::ScaleType;
use crate::types::dtype::{Dtype, Endian};
use crate::types::tile::Extremes;
use crate::types::view::{self, Sink};
use crate::{Bf16, E8M0, F16, reference};

impl Engine<'_> {
    /// Gives the scales that the values have, with the global one applied.
    pub(super) fn widen(&self, stored: &[u8], scales: &mut [u32]) -> Extremes {
        let singles = Sink::of(scales);
        if let (ScaleType::Float(SINGLES), Some(global)) =
            (self.encoding.scale, self.encoding.global)
            && !self.backend.needs_reference()
        {
            vectorised!(self.backend, view::map(stored, singles, |scale| global.apply(scale)));
            return self.extremes(scales);
        }
        match self.encoding.scale {
            ScaleType::Float(format) => self.convert(stored, format, singles, SINGLES),
            ScaleType::E8M0 => vectorised!(
                self.backend,
                view::map(stored, singles, |bits| E8M0::from_bits(bits).to_f32())
            ),
        }
        self.apply_global(scales);
        self.extremes(scales)
    }

    /// The same without a call, if there is only one scale, of a common type and with no global one.
    #[inline(always)]
    pub(super) fn widen_one(&self, stored: &[u8]) -> Option<u32> {
        let (ScaleType::Float(format), None) = (self.encoding.scale, self.encoding.global) else {
            return None;
        };
        let scale = match (format.dtype(), stored) {
            _ if format.endian() != Endian::NATIVE => return None,
            (Dtype::F32, &[a, b, c, d]) => f32::from_ne_bytes([a, b, c, d]),
            (Dtype::Bf16, &[a, b]) => Bf16::from_ne_bytes([a, b]).to_f32(),
            (Dtype::F16, &[a, b]) => F16::from_ne_bytes([a, b]).to_f32(),
            _ => return None,
        };
        Some(scale.to_bits())
    }

    /// Takes values of the scales' type.
    pub(super) fn store(&self, scales: &[u32], stored: &mut [Sink]) {
        let scales = view::slice_as(scales);
        match self.encoding.scale {
            ScaleType::Float(format) => self.convert(scales, SINGLES, stored, format),
            ScaleType::E8M0 => {
                vectorised!(self.backend, view::map(scales, stored, |bits: u32| (bits >> 23) as u8))
            }
        }
    }

    #[inline]
    pub(super) fn apply_global(&self, scales: &mut [u32]) {
        match self.encoding.global {
            Some(global) if self.backend.needs_reference() => {
                scales.iter_mut().for_each(|scale| {
                    *scale = reference::blocks::with_global_scale(*scale, global)
                });
            }
            Some(global) => vectorised!(self.backend, global.apply_to_all(scales)),
            None => {}
        }
    }

    pub(super) fn extremes(&self, singles: &[u32]) -> Extremes {
        vectorised!(self.backend, Extremes::of(singles))
    }
}
