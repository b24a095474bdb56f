//! What the values of a tensor are like, and how far they are from those of another.

pub(crate) mod compared;
pub(crate) mod distance;
pub(crate) mod pairs;
pub(crate) mod statistics;
