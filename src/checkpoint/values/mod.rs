//! Measures of the numbers in a chunk.

#[cfg(feature = "cli")]
pub(crate) mod norms;
pub(crate) mod special;
pub(crate) mod widen;
