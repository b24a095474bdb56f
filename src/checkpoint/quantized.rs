//! The rule by which `lanecast convert` leaves tensors alone, for a model that is in memory.

use std::iter;
use std::path::Path;

use super::container::safetensors::storage;
use super::layouts::Survey;
use super::tensor::Tensor;

/// Whether each tensor of a model must keep its type, since it is a code or belongs to codes, as their
/// scales do. A tensor is its name, its type as safetensors names it, and its shape.
///
/// ```
/// let model = [("a.weight", "F8_E4M3", &[8, 8][..]), ("a.weight_scale", "F32", &[]), ("a.bias", "F32", &[8])];
/// assert_eq!(lanecast::checkpoint::which_are_quantized(model), [true, true, false]);
/// ```
pub fn which_are_quantized<'a>(
    tensors: impl IntoIterator<Item = (&'a str, &'a str, &'a [u64])>,
) -> Vec<bool> {
    let tensors = Vec::from_iter(tensors.into_iter().map(|(name, dtype, shape)| Tensor {
        name: Some(name.into()),
        shape: Some(shape.into()),
        ..Tensor::whole(0, None, storage(dtype.into()))
    }));
    Survey::of(&tensors, |_| Path::new(""), iter::empty()).tensors
}
