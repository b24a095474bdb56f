//! Measures of the numbers in a chunk.

#[cfg(feature = "cli")]
pub(crate) mod norms;
pub(crate) mod special;
#[cfg(feature = "cli")]
pub(crate) mod widen;
