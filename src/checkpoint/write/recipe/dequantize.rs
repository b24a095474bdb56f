//! Every quantised weight becomes plain floats and loses its scales, unless it is kept.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::exemptions::Exempted;
use super::{Action, Step};
use crate::checkpoint::families::layers::experts_of;
use crate::checkpoint::families::tensors::{home_of, split};
use crate::checkpoint::findings::Kind;
use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::{Role, Roles};
use crate::checkpoint::model::Model;
use crate::checkpoint::opened::PlainTypes;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::checkpoint::text::shorten;
use crate::{Dtype, Endian, Format};

/// Leaves the FP8 with no scale in kept files as it is. Any other quantised tensor there is refused:
/// no config could describe both it and the rest of its network, which becomes plain.
pub(crate) fn keep_files(model: &Model, found: &mut Roles) -> Result<()> {
    for (tensor, role) in model.tensors.iter().zip(&mut found.roles) {
        if model.file_of(tensor).is_kept {
            ensure!(
                matches!(role, Role::Plain | Role::Bare),
                model.blame(tensor, Kind::MustChange.because("it is quantised, and a loader would misread a network that is only partly dequantised").into())
            );
            *role = Role::Plain;
        }
    }
    Ok(())
}

/// Turns all that `keep` matches into `Role::Plain`, and returns the networks that stay quantised, with
/// their modules that do not.
///
/// A weight is kept whole if any of its names matches, and so is any other that shares its scale.
/// The leftovers in its folder then stay too, but for those of the modules that are dequantised.
pub(crate) fn keep<'a>(
    model: &'a Model,
    found: &mut Roles,
    keep: &mut Globs<'_>,
) -> Result<HashMap<&'a Path, Exempted<'a>>> {
    let module_of = |tensor: &'a Tensor| (model.network_of(tensor), split(tensor.name()).0);
    let matched = found.weights.iter().filter(|weight| {
        let parts = weight.parts().map(|part| &model.tensors[part]);
        let names =
            parts.map(Tensor::name).chain([weight.result.name(), split(weight.result.name()).0]);
        names.fold(false, |any, name| any | keep.matches(name))
    });
    let kept_scales: HashSet<usize> = matched.map(|weight| weight.scale).collect();
    let (mut kept_modules, mut plain_modules) = (HashSet::new(), HashSet::new());
    // Loaders take the experts of a layer, or the weights of a module, in one form.
    let configured = HashSet::<_>::from_iter(model.configs().map(|(file, _)| file.network()));
    let mut units = HashMap::<_, bool>::new();
    let mut exempted = HashMap::<&Path, Exempted<'_>>::new();
    for (tensor, role) in model.tensors.iter().zip(&mut found.roles) {
        let is_kept = match *role {
            Role::Plain | Role::Refused(_) => continue,
            Role::Codes(weight) | Role::Companion(weight) => {
                kept_scales.contains(&found.weights[weight].scale)
            }
            Role::Bare | Role::Leftover => keep.matches(tensor.name()),
        };
        if matches!(role, Role::Codes(_)) {
            let (network, module) = (model.network_of(tensor), home_of(tensor.name()));
            let unit = experts_of(tensor).unwrap_or(module);
            ensure!(
                *units.entry((network, unit)).or_insert(is_kept) == is_kept
                    || !configured.contains(network),
                model.blame(
                    tensor,
                    anyhow!(
                        "only some of \"{}\" would stay quantised, which no config can say",
                        shorten(unit)
                    )
                )
            );
            let own = exempted.entry(network).or_default();
            own.has_quantized_head |= is_kept && module == "lm_head";
            own.modules.extend([module, unit].into_iter().filter(|_| !is_kept));
        }
        if is_kept {
            kept_modules.insert(module_of(tensor));
            *role = Role::Plain;
        } else if *role != Role::Leftover {
            plain_modules.insert(module_of(tensor));
        }
    }
    let folders: HashSet<&Path> = kept_modules.iter().map(|&(folder, _)| folder).collect();
    for (tensor, role) in model.tensors.iter().zip(&mut found.roles) {
        let module @ (folder, _) = module_of(tensor);
        let is_needed = kept_modules.contains(&module) || !plain_modules.contains(&module);
        if *role == Role::Leftover && is_needed && folders.contains(folder) {
            *role = Role::Plain;
        }
    }
    Ok(folders
        .into_iter()
        .map(|folder| (folder, exempted.remove(folder).unwrap_or_default()))
        .collect())
}

/// Without `to`, each network gets its own type.
pub(crate) fn recipe<'a>(model: &'a Model, found: &'a Roles, to: Option<Dtype>) -> Vec<Step<'a>> {
    let types = PlainTypes::new(model, found);
    let steps = model.own_tensors().iter().zip(&found.roles).filter_map(|(tensor, role)| {
        let to = Format::new(to.unwrap_or_else(|| types.of(model, tensor)), Endian::Little);
        let action = match (*role, &tensor.storage) {
            (Role::Companion(_) | Role::Leftover, _) => return None,
            (Role::Codes(index), _) => Action::Dequantize { weight: &found.weights[index], to },
            (Role::Bare, &Storage::Float(from)) => Action::Convert { from, to },
            (Role::Bare | Role::Plain | Role::Refused(_), _) => Action::Copy,
        };
        Some(Step { tensor, action })
    });
    steps.collect()
}
