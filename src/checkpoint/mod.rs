//! Reads any tensor of a model as plain floats, with no copy of the model on disk.
//!
//! A [`Checkpoint`] is a model folder, or a file: safetensors, GGUF, PyTorch's or .npz. It lists its tensors as
//! `lanecast dequantize` would write them: a quantised weight has its plain name and shape, and
//! its scales are applied when it is read. Every other tensor is listed as it is stored.
//!
//! ```no_run
//! use lanecast::Bf16;
//! use lanecast::checkpoint::Checkpoint;
//!
//! let model = Checkpoint::open("model-fp8")?;
//! for tensor in model.tensors() {
//!     println!("{}: {} {:?}", tensor.name(), tensor.dtype(), tensor.shape());
//! }
//! let head = model.tensor("lm_head.weight")?;
//! let all: Vec<Bf16> = head.to_vec()?;
//! let mut four_rows = vec![0f32; 4 * head.shape()[1]];
//! head.read_rows(4..8, &mut four_rows)?;
//! # Ok::<(), lanecast::checkpoint::ReadError>(())
//! ```

// The parsers also keep what only the command needs to write a file again.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

pub(crate) mod access;
pub(crate) mod block;
mod catalog;
pub(crate) mod container;
pub(crate) mod conversion;
mod error;
pub(crate) mod families;
pub(crate) mod findings;
pub(crate) mod globs;
pub(crate) mod input;
pub(crate) mod json;
pub(crate) mod layouts;
pub(crate) mod load;
pub(crate) mod losses;
#[cfg(feature = "cli")]
pub(crate) mod measure;
pub(crate) mod memory;
pub(crate) mod model;
mod open;
pub(crate) mod opened;
pub(crate) mod place;
mod quantized;
pub(crate) mod ranges;
pub(crate) mod reader;
mod signatures;
pub(crate) mod source;
mod stamp;
pub(crate) mod tensor;
mod tensor_view;
pub(crate) mod text;
pub(crate) mod values;
#[cfg(feature = "cli")]
pub(crate) mod write;

pub use error::{ReadError, ReadErrorKind};
pub use open::{Checkpoint, OpenOptions};
pub use quantized::which_are_quantized;
pub use tensor_view::TensorView;
