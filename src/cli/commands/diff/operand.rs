//! The tensors of a model as they are compared: dequantised, where their layout is known.

use crate::checkpoint::blocks::Block;
use crate::checkpoint::formats::Model;
use crate::checkpoint::input::Inputs;
use crate::checkpoint::layouts::{Quantised, Role, Roles, Weight, find_roles};
use crate::checkpoint::tensor::Tensor;

#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    /// For a weight, its result.
    pub(super) tensor: &'a Tensor,
    pub(super) weight: Option<&'a Weight<'a>>,
    /// A plain model lacks it, and that is no difference.
    pub(super) is_leftover: bool,
}

/// A model that `dequantize` would refuse is taken as it is stored, with a warning.
pub(super) fn roles<'a>(
    model: &'a Model,
    inputs: &mut Inputs,
    block: Option<Block>,
    warnings: &mut Vec<String>,
) -> Roles<'a> {
    let found =
        find_roles(model, &Quantised::find(model), inputs, block).unwrap_or_else(|refusal| {
            warnings.push(format!(
                "the stored values are compared, with no scales applied: {refusal:#}"
            ));
            Roles::all_plain(model)
        });
    warnings.extend(found.doubts.iter().cloned());
    found
}

pub(super) fn operands<'a>(model: &'a Model, found: &'a Roles<'a>) -> Vec<Operand<'a>> {
    let operands = model.tensors.iter().zip(&found.roles).filter_map(|(tensor, &role)| {
        let weight = match role {
            Role::Scale(_) => return None,
            Role::Codes(index) => Some(&found.weights[index]),
            Role::Plain | Role::Bare | Role::Leftover => None,
        };
        let tensor = weight.map_or(tensor, |weight| &weight.result);
        Some(Operand { tensor, weight, is_leftover: role == Role::Leftover })
    });
    operands.collect()
}
