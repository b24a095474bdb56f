//! Vectors of the two types, and of their bits.

use alloc::vec::Vec;

use lanecast::bit_cast;

use crate::sealed::{Half, Sealed};

/// Methods of `Vec<f16>` and `Vec<bf16>`.
pub trait HalfFloatVecExt: Sealed {
    /// The bits of the values, in the same memory.
    #[must_use]
    fn reinterpret_into(self) -> Vec<u16>;

    /// The nearest values, with ties to even.
    #[must_use]
    fn from_f32_slice(slice: &[f32]) -> Self;

    /// The nearest values, with ties to even.
    #[must_use]
    fn from_f64_slice(slice: &[f64]) -> Self;
}

/// Methods of `Vec<u16>`.
pub trait HalfBitsVecExt: Sealed {
    /// The values with these bits, in the same memory. `H` is `f16` or `bf16`.
    #[must_use]
    fn reinterpret_into<H: Half>(self) -> Vec<H>;
}

// Collecting into elements of the same size reuses the memory, and the compiler drops the loop.

impl<H: Half> HalfFloatVecExt for Vec<H> {
    fn reinterpret_into(self) -> Vec<u16> {
        self.into_iter().map(bit_cast).collect()
    }

    fn from_f32_slice(slice: &[f32]) -> Self {
        lanecast::convert_to_vec(slice)
    }

    fn from_f64_slice(slice: &[f64]) -> Self {
        lanecast::convert_to_vec(slice)
    }
}

impl HalfBitsVecExt for Vec<u16> {
    fn reinterpret_into<H: Half>(self) -> Vec<H> {
        self.into_iter().map(bit_cast).collect()
    }
}
