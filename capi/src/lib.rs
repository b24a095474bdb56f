//! lanecast for C and C++. cbindgen writes `include/lanecast.h` from these files.
#![expect(unsafe_code, reason = "takes pointers from C")]
#![expect(
    clippy::missing_safety_doc,
    reason = "the comments are a C header's, and say what each pointer needs"
)]

mod about;
mod backend;
mod blocks;
mod call;
mod convert;
mod encoding;
mod ggml;
mod samples;
mod types;

pub use about::*;
pub use blocks::*;
pub use convert::*;
pub use encoding::*;
pub use ggml::*;
pub use samples::*;
pub use types::*;
