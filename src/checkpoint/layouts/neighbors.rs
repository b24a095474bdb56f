//! What cannot be trusted beside a tensor that is refused.

use std::collections::HashMap;
use std::path::Path;

use super::directory::Directory;
use super::roles::{Role, Roles};
use crate::checkpoint::families::tensors::split;
use crate::checkpoint::model::Model;

/// Gives a refusal to every tensor whose values it may concern: a weight with a refused part, or
/// with a refused tensor in its module; a plain tensor that a refused one is named after; and FP8
/// with no scale anywhere in the network, since a tool that we do not know has been at work.
pub(super) fn refuse_with_them(model: &Model, found: &mut Roles) {
    let refused = Directory::new(model, |index| matches!(found.roles[index], Role::Refused(_)));
    let mut first_in_network = HashMap::<&Path, usize>::new();
    for refusal in &found.refusals {
        let network = model.network_of(&model.tensors[refusal.tensor]);
        first_in_network.entry(network).or_insert(refusal.tensor);
    }
    let culprits = model.tensors.iter().zip(&found.roles).map(|(tensor, role)| {
        let network = model.network_of(tensor);
        let first = *first_in_network.get(network)?;
        let after = |start: &str, mark| {
            refused.starting_with(network, &[start, mark].concat()).first().copied()
        };
        match *role {
            Role::Codes(weight) => {
                let weight = &found.weights[weight];
                let part =
                    weight.parts().find(|&part| matches!(found.roles[part], Role::Refused(_)));
                part.or_else(|| match split(weight.result.name()).0 {
                    "" => Some(first),
                    module => after(module, "."),
                })
            }
            Role::Plain => after(tensor.name(), ".").or_else(|| after(tensor.name(), "_")),
            Role::Bare => Some(first),
            Role::Companion(_) | Role::Leftover | Role::Refused(_) => None,
        }
    });
    for (index, culprit) in Vec::from_iter(culprits).into_iter().enumerate() {
        if let Some(Role::Refused(refusal)) = culprit.map(|culprit| found.roles[culprit]) {
            found.doubted.insert(index, refusal);
        }
    }
}
