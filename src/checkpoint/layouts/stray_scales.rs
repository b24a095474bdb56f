//! Scales that no layout names. FP8 that is read without its scale is wrong, and nothing shows it.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, anyhow};

use super::directory::Directory;
use super::layout::StorageSet;
use super::roles::{Refusal, Refuse, Role, Roles};
use crate::checkpoint::families::tensors::{
    is_adapter_factor, is_scale_name, is_unrelated_scale, split,
};
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::Tensor;

/// The most words that another name may have before and after that of a weight or a module.
const EXTRA_WORDS: usize = 8;
/// The most tensors of one module that are looked at.
const TENSORS_IN_A_MODULE: usize = 64;

/// FP8 with no scale, as indexes into the model's tensors, under their own names and under those of their modules.
#[derive(Default)]
struct Owners<'a>(HashMap<(&'a Path, &'a str), Vec<usize>>);

impl<'a> Owners<'a> {
    fn of(model: &'a Model, found: &Roles) -> Self {
        let mut owners = Self::default();
        let weights =
            model.tensors.iter().enumerate().filter(|&(at, _)| found.roles[at] == Role::Bare);
        for (index, weight) in weights {
            for name in [weight.name(), split(weight.name()).0] {
                let all = owners.0.entry((model.network_of(weight), name)).or_default();
                all.extend(Some(index).filter(|_| all.len() < TENSORS_IN_A_MODULE));
            }
        }
        owners
    }

    /// The first of the `fitting` ones whose name, or whose module's, is whole words of `name`.
    fn named_in(
        &self,
        network: &Path,
        name: &str,
        fitting: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let marks = || name.match_indices(|c: char| !c.is_alphanumeric());
        let starts = [0].into_iter().chain(marks().map(|(at, mark)| at + mark.len()));
        let ends = || [name.len()].into_iter().chain(marks().rev().map(|(at, _)| at));
        let spans = starts
            .take(1 + EXTRA_WORDS)
            .flat_map(|start| ends().take(1 + EXTRA_WORDS).map(move |end| start..end));
        let owners = spans.filter(|span| !span.is_empty());
        let owners = owners.filter_map(|span| self.0.get(&(network, &name[span])));
        owners.flatten().copied().find(|&weight| fitting(weight))
    }
}

/// Refuses FP8 that seems to have a scale after all.
pub(super) fn check(
    model: &Model,
    directory: &Directory<'_>,
    when: Refuse,
    found: &mut Roles,
) -> Result<()> {
    let bare = Owners::of(model, found);
    let plain = found.with_role(model, Role::Plain);
    let mut floats = Vec::from_iter(plain.filter(|tensor| StorageSet::Wide.holds(&tensor.storage)));
    // The message should name the likeliest.
    floats.sort_by_key(|tensor| !is_scale_name(tensor.name()));
    for scale in floats.into_iter().take_while(|_| !bare.0.is_empty()) {
        let fits = |weight: usize| {
            let weight = &model.tensors[weight];
            could_scale(scale, weight) && !is_a_parameter(model, directory, scale, weight)
        };
        if let Some(weight) = bare.named_in(model.network_of(scale), scale.name(), fits) {
            let cause = anyhow!(
                "{} could be its scale, but no layout that dequantize reads has that name; \
                 if it multiplies the weight, rename the two to MODULE.weight and MODULE.weight_scale",
                scale.quoted(),
            );
            found.roles[weight] = found.refuse(model, when, Refusal::new(weight, None, cause)?)?;
        }
    }
    Ok(())
}

/// It has one value, or one for each row or block of the weight.
fn could_scale(scale: &Tensor, weight: &Tensor) -> bool {
    let (leaf, shape) = (split(scale.name()).1, weight.extents());
    let is_in_blocks = |(&blocks, &values): (&u64, &u64)| {
        blocks > 0 && values.is_multiple_of(blocks)
            || (1..u64::BITS).any(|shift| values.div_ceil(1 << shift) == blocks)
    };
    let fits = match scale.extents() {
        [rows] => shape.split_last().is_some_and(|(_, outer)| outer.contains(rows)),
        extents => extents.iter().zip(shape).all(is_in_blocks),
    };
    let is_smaller = scale.count() > Some(0) && scale.count() < weight.count();
    !leaf.contains("bias")
        && !is_unrelated_scale(leaf)
        && (scale.count() == Some(1) || fits && is_smaller)
}

/// Whether `other` shares the weight's module for a reason of its own: as the weight of a norm or an
/// adapter, or as one of the loose parameters that a module with submodules can have.
fn is_a_parameter(
    model: &Model,
    directory: &Directory<'_>,
    other: &Tensor,
    weight: &Tensor,
) -> bool {
    let (name, (module, leaf)) = (other.name(), split(weight.name()));
    if is_adapter_factor(leaf) && !is_scale_name(name) {
        return true;
    } else if is_scale_name(name) || name.contains(weight.name()) || name == module {
        return false;
    }
    let inside = directory.starting_with(model.network_of(weight), &format!("{module}."));
    let is_nested = |&index: &usize| split(model.tensors[index].name()).0 != module;
    split(name).1 == "weight" && other.count() > Some(1)
        || leaf != "weight" && inside.iter().take(TENSORS_IN_A_MODULE).any(is_nested)
}
