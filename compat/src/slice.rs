//! Conversions of slices, and views of them as bits.

#[cfg(feature = "alloc")]
use alloc::vec::Vec;

use lanecast::Float;

use crate::sealed::{Half, Sealed};

/// Methods of `[f16]` and `[bf16]`. Values are rounded once, to nearest even.
pub trait HalfFloatSliceExt: Sealed {
    /// Views the values as bits, with no copy.
    #[must_use]
    fn reinterpret_cast(&self) -> &[u16];

    /// Views the values as bits that can be changed.
    #[must_use]
    fn reinterpret_cast_mut(&mut self) -> &mut [u16];

    /// Replaces the values by those of `src`.
    ///
    /// # Panics
    /// If the lengths differ.
    fn convert_from_f32_slice(&mut self, src: &[f32]);

    /// Replaces the values by those of `src`.
    ///
    /// # Panics
    /// If the lengths differ.
    fn convert_from_f64_slice(&mut self, src: &[f64]);

    /// Writes the values to `dst`.
    ///
    /// # Panics
    /// If the lengths differ.
    fn convert_to_f32_slice(&self, dst: &mut [f32]);

    /// Writes the values to `dst`.
    ///
    /// # Panics
    /// If the lengths differ.
    fn convert_to_f64_slice(&self, dst: &mut [f64]);

    /// The values as `f32`s.
    #[cfg(feature = "alloc")]
    #[must_use]
    fn to_f32_vec(&self) -> Vec<f32>;

    /// The values as `f64`s.
    #[cfg(feature = "alloc")]
    #[must_use]
    fn to_f64_vec(&self) -> Vec<f64>;
}

/// Methods of `[u16]`. `H` is `f16` or `bf16`.
pub trait HalfBitsSliceExt: Sealed {
    /// Views the bits as values, with no copy.
    #[must_use]
    fn reinterpret_cast<H: Half>(&self) -> &[H];

    /// Views the bits as values that can be changed.
    #[must_use]
    fn reinterpret_cast_mut<H: Half>(&mut self) -> &mut [H];
}

#[inline]
fn convert(src: &[impl Float], dst: &mut [impl Float]) {
    // Programs may look for `half`'s words.
    lanecast::convert(src, dst).expect("destination and source slices have different lengths");
}

impl<H: Half> HalfFloatSliceExt for [H] {
    fn reinterpret_cast(&self) -> &[u16] {
        H::bits(self)
    }

    fn reinterpret_cast_mut(&mut self) -> &mut [u16] {
        H::bits_mut(self)
    }

    fn convert_from_f32_slice(&mut self, src: &[f32]) {
        convert(src, self);
    }

    fn convert_from_f64_slice(&mut self, src: &[f64]) {
        convert(src, self);
    }

    fn convert_to_f32_slice(&self, dst: &mut [f32]) {
        convert(self, dst);
    }

    fn convert_to_f64_slice(&self, dst: &mut [f64]) {
        convert(self, dst);
    }

    #[cfg(feature = "alloc")]
    fn to_f32_vec(&self) -> Vec<f32> {
        lanecast::convert_to_vec(self)
    }

    #[cfg(feature = "alloc")]
    fn to_f64_vec(&self) -> Vec<f64> {
        lanecast::convert_to_vec(self)
    }
}

impl HalfBitsSliceExt for [u16] {
    fn reinterpret_cast<H: Half>(&self) -> &[H] {
        H::values(self)
    }

    fn reinterpret_cast_mut<H: Half>(&mut self) -> &mut [H] {
        H::values_mut(self)
    }
}
