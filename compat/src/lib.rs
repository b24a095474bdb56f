//! The paths and traits of `half` 2.7, on lanecast's types and kernels. One line of a manifest switches:
//!
//! ```toml
//! half = { package = "lanecast-half", path = "lanecast/compat" }
//! ```
//!
//! ```
//! # use lanecast_half as half;
//! use half::prelude::*;
//!
//! let halves = Vec::<f16>::from_f32_slice(&[1.0, -2.5]);
//! assert_eq!(halves.reinterpret_cast(), [0x3C00, 0xC100]);
//! ```
//!
//! As in `half`, and unlike anything in lanecast, the conversions of slices panic on unequal lengths.
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;

mod sealed;
pub mod slice;
#[cfg(feature = "alloc")]
pub mod vec;

pub use lanecast::{Bf16 as bf16, F16 as f16};

/// The types and all the traits.
pub mod prelude {
    pub use crate::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
    #[cfg(feature = "alloc")]
    pub use crate::vec::{HalfBitsVecExt, HalfFloatVecExt};
    pub use crate::{bf16, f16};
}
