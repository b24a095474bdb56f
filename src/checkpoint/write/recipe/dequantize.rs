//! Every quantised weight becomes plain floats and loses its scales, unless it is kept.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};

use super::{Action, Step};
use crate::Format;
use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::{Role, Roles, split};
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::{Storage, Tensor};

/// Leaves the FP8 with no scale in kept files as it is. Any other quantised tensor there is refused:
/// no config could describe both it and the rest of its network, which becomes plain.
pub(crate) fn keep_files(model: &Model, found: &mut Roles) -> Result<()> {
    for (tensor, role) in model.tensors.iter().zip(&mut found.roles) {
        if model.file_of(tensor).is_kept {
            ensure!(
                matches!(role, Role::Plain | Role::Bare),
                "{}: it is quantised and --keep-file names its file, but a loader would misread a \
                 network that is only partly dequantised; --exclude the file, or keep its whole folder",
                model.describe(tensor)
            );
            *role = Role::Plain;
        }
    }
    Ok(())
}

/// Turns all that `keep` matches into `Role::Plain`, and returns the folders that stay quantised.
///
/// A weight is kept whole if any of its names matches, and so is any other that shares its scale.
/// The leftovers in its folder then stay too, but for those of the modules that are dequantised.
pub(crate) fn keep<'a>(
    model: &'a Model,
    found: &mut Roles,
    keep: &mut Globs<'_>,
) -> HashSet<&'a Path> {
    let module_of = |tensor: &'a Tensor| (model.network_of(tensor), split(tensor.name()).0);
    let matched = found.weights.iter().filter(|weight| {
        let parts = weight.parts().map(|part| &model.tensors[part]);
        let names =
            parts.map(Tensor::name).chain([weight.result.name(), split(weight.result.name()).0]);
        names.fold(false, |any, name| any | keep.matches(name))
    });
    let kept_scales: HashSet<usize> = matched.map(|weight| weight.scale).collect();
    let (mut kept_modules, mut plain_modules) = (HashSet::new(), HashSet::new());
    for (tensor, role) in model.tensors.iter().zip(&mut found.roles) {
        let is_kept = match *role {
            Role::Plain | Role::Refused(_) => continue,
            Role::Codes(weight) | Role::Companion(weight) => {
                kept_scales.contains(&found.weights[weight].scale)
            }
            Role::Bare | Role::Leftover => keep.matches(tensor.name()),
        };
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
    folders
}

pub(crate) fn recipe<'a>(model: &'a Model, found: &'a Roles, to: Format) -> Vec<Step<'a>> {
    let steps = model.tensors.iter().zip(&found.roles).filter_map(|(tensor, role)| {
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
