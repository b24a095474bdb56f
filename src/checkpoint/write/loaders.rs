//! What loaders would make of a model whose tensors are right. A model that they misread is wrong.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::ptr;

use anyhow::Result;

use super::plan::FilePlan;
use super::recipe::quantize::{Choice, Choices, Reason};
use super::recipe::{Action, Step};
use crate::checkpoint::block::Block;
use crate::checkpoint::conversion::Conversion;
use crate::checkpoint::families::gguf::WeightName;
use crate::checkpoint::families::layers::experts_of;
use crate::checkpoint::families::types::Quirk;
use crate::checkpoint::findings::{Allowed, Cure, Finding, Kind};
use crate::checkpoint::layouts::{SCHEMES, Scheme, Survey};
use crate::checkpoint::losses::{Loss, names_of, wider_type};
use crate::checkpoint::model::Model;
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::checkpoint::text::{list, shown_path};
use crate::{Converter, Dtype, Endian, Format};

/// The networks whose configs get another type, to which a loader then casts every plain tensor.
pub(crate) fn retyped<'m>(model: &'m Model, recipe: &[Step<'_>]) -> HashMap<&'m Path, Dtype> {
    let new = model.config_dtypes(recipe);
    let configs = model.configs().filter(|(file, config)| {
        model.folders.is_some()
            && !file.is_kept
            && (config.dtype.is_some() || config.missing_dtype.is_some())
    });
    let configs = configs.filter_map(|(file, config)| {
        Some((file.network(), *new.get(file.network()).filter(|&&new| Some(new) != config.dtype)?))
    });
    configs.collect()
}

/// Reads the tensors of the `plan` that keep a type with more range than their config gets.
pub(crate) fn overflow_in_kept(
    model: &Model,
    survey: &Survey,
    recipe: &[Step<'_>],
    plan: &[FilePlan<'_>],
) -> Result<Option<Finding>> {
    let (retyped, mut reader, mut losses) =
        (retyped(model, recipe), Reader::new(model), Vec::new());
    let planned = HashSet::<_>::from_iter(
        plan.iter().flat_map(|file| &file.steps).map(|step| step.tensor.bytes.file),
    );
    let quantized =
        model.tensors.iter().zip(&survey.tensors).filter(|(_, is_quantized)| **is_quantized);
    let quantized = HashSet::<_>::from_iter(quantized.map(|(tensor, _)| ptr::from_ref(tensor)));
    for &Step { tensor, action } in
        recipe.iter().filter(|step| planned.contains(&step.tensor.bytes.file))
    {
        if let (Action::Copy, &Storage::Float(from), Some(&to)) =
            (action, &tensor.storage, retyped.get(model.network_of(tensor)))
            && (to == Dtype::F16 && from.dtype() != to || from.dtype() == Dtype::F64)
            && !quantized.contains(&ptr::from_ref(tensor))
        {
            let formats = [from, Format::new(to, Endian::NATIVE)];
            let conversion = Conversion::new(Converter::new(), Allowed::default(), tensor, formats);
            losses.push(Loss {
                name: Some(tensor.name()),
                to,
                losses: conversion.measure(tensor, &mut reader)?,
            });
        }
    }
    reader.close()?;
    let lost = Vec::from_iter(losses.iter().filter(|loss| loss.has_overflowed()));
    Ok(lost.first().map(|Loss { to, .. }| {
        Kind::OverflowsInLoader(Cure { wider: wider_type(&lost), can_keep: false }).because(format!(
            "these keep their types, but would overflow {to} when a loader casts them to the config's new dtype: {}",
            names_of(&lost)
        ))
    }))
}

/// Whether the tensor is one expert's own, and not a stack.
fn is_of_one_expert(tensor: &Tensor) -> bool {
    experts_of(tensor)
        .is_some_and(|experts| tensor.name()[experts.len() + 1..].starts_with(char::is_numeric))
}

fn not_fused(expert: &Tensor) -> String {
    format!(
        "transformers wants this model's experts fused into one tensor for each layer, and would start from random ones instead of {}",
        expert.label()
    )
}

/// What transformers would make of the output of `dequantize`.
pub(crate) fn of_dequantized(model: &Model, recipe: &[Step<'_>]) -> Option<Finding> {
    let networks = model
        .configs()
        .filter(|(_, config)| config.model_types.with(Quirk::FusedExperts).is_some());
    let networks: HashSet<&Path> = networks.map(|(file, _)| file.network()).collect();
    let mut results = recipe.iter().filter(|step| step.changes_values()).map(Step::result);
    let expert = results
        .find(|tensor| is_of_one_expert(tensor) && networks.contains(model.network_of(tensor)))?;
    Some(Kind::OnlyForServers { instead: None }.because(not_fused(expert)))
}

/// What transformers would make of a GGUF's tensors in safetensors. Diffusion models keep their usual names.
pub(crate) fn of_gguf_names(model: &Model) -> Option<Finding> {
    let has_own_names = model.gguf().is_some()
        && model.tensors.iter().any(|tensor| WeightName::of(tensor).is_some());
    has_own_names.then(|| {
        Kind::Remark.because("the tensors keep GGUF's names and its order of rows, so the result is no model for transformers")
    })
}

/// Why transformers would misread the output of `quantize`, or fail on it, if it would.
fn fault_in_transformers(choices: &Choices<'_>) -> Option<String> {
    let Choices { config, scheme, layers, .. } = choices;
    let has = |quirk| config.model_types.with(quirk).is_some();
    let splits_experts = has(Quirk::SplitsExperts) && scheme.is_compressed_tensors();
    let mut loaded = choices.iter().filter(|(_, choice)| choice.is_quantize() || choice.is_left());
    loaded.find_map(|(tensor, choice)| {
        let (name, is_own) = (tensor.label(), is_of_one_expert(tensor));
        let is_rearranged = layers.rearranged(tensor).is_some_and(|part| part.ends_with("weight"));
        let is_lost = is_own && !splits_experts || is_rearranged;
        if is_own && has(Quirk::FusedExperts) && !splits_experts {
            Some(not_fused(tensor))
        } else if splits_experts && experts_of(tensor).is_some() && !is_own {
            Some(format!("under {} transformers wants a tensor for each expert, and would start from random ones instead of {name}", scheme.name))
        } else if is_lost && choice.is_left() && scheme.is_packed() {
            Some(format!("under {} transformers loses the plain weights that it joins or cuts as it loads them, such as {name}", scheme.name))
        } else if is_rearranged && tensor.extents().len() == 2 {
            Some(format!("in a quantised model transformers fails on the matrices that it cuts as it loads them, such as {name}"))
        } else if is_own && !splits_experts && scheme.has_global_scale() {
            Some(format!("under {} transformers ignores the global scales of experts, such as {name}", scheme.name))
        } else {
            None
        }
    })
}

/// What loaders would make of the output of `quantize`. `under` gives the choices under another scheme.
pub(crate) fn of_quantized<'a>(
    choices: &Choices<'_>,
    mut under: impl FnMut(&'static Scheme) -> Choices<'a>,
) -> Vec<Finding> {
    let doubtful = Vec::from_iter(choices.doubtful().map(Tensor::name));
    let copies = choices.tensors(|choice| matches!(choice, Choice::Leave(Reason::SecondCopy)));
    let mut copies =
        Vec::from_iter(copies.map(|tensor| shown_path(&choices.model.file_of(tensor).relative)));
    copies.dedup();
    let findings = [
        choices.config.is_for_diffusers.then(|| {
            Kind::Unloadable.because(
                "this is a model for diffusers, which refuses the quantization_config that is written for transformers; \
                 quantise it with diffusers' own tools",
            )
        }),
        fault_in_transformers(choices).map(|fault| {
            // The nearest in size come first.
            let mut schemes = SCHEMES;
            schemes.sort_by_key(|other| (other.code.values_in_a_byte() != choices.scheme.code.values_in_a_byte(), other.block != Block::ROW));
            let works = |choices: Choices<'_>| choices.tensors(Choice::is_quantize).next().is_some() && fault_in_transformers(&choices).is_none();
            let instead = schemes.into_iter().find(|&other| works(under(other)));
            Kind::OnlyForServers { instead: instead.map(|scheme| scheme.name) }.because(fault)
        }),
        (!doubtful.is_empty()).then(|| {
            Kind::Remark.because(format!(
                "these are not known to be linear layers, so vLLM and SGLang may refuse them: {}",
                list(&doubtful)
            ))
        }),
        (!copies.is_empty()).then(|| {
            Kind::Remark.because(format!(
                "these files seem to be a second copy of the model, which transformers does not load, and are left whole: {}",
                list(&copies)
            ))
        }),
    ];
    findings.into_iter().flatten().collect()
}
