//! The tensors of a model as they are compared: dequantised, where their layout is known.

use crate::checkpoint::layouts::{Role, Roles, Weight};
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::Tensor;

#[derive(Clone, Copy)]
pub(crate) struct Compared<'a> {
    /// For a quantised weight, this is the plain tensor that it stands for.
    pub(crate) tensor: &'a Tensor,
    pub(crate) weight: Option<&'a Weight>,
    /// A plain model lacks it, and that is no difference.
    pub(crate) is_leftover: bool,
}

pub(crate) fn compared<'a>(model: &'a Model, found: &'a Roles) -> Vec<Compared<'a>> {
    let tensors = model.own_tensors().iter().zip(&found.roles).filter_map(|(tensor, &role)| {
        let weight = match role {
            Role::Companion(_) => return None,
            Role::Codes(index) => Some(&found.weights[index]),
            Role::Plain | Role::Bare | Role::Leftover | Role::Refused(_) => None,
        };
        let tensor = weight.map_or(tensor, |weight| &weight.result);
        Some(Compared { tensor, weight, is_leftover: role == Role::Leftover })
    });
    tensors.collect()
}
