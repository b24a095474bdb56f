//! Gives each tensor its role. A quantised one that can have none is refused.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::claims::Claims;
use super::comfy::{Listed, is_marker};
use super::layouts::{Kind, LAYOUTS, Layout, Method};
use super::modules::{
    CACHE_SCALES, INPUT_SCALES, Quantised, is_bias, is_matrix, is_small_float, split,
};
use super::roles::{Role, Roles};
use super::weight::Parts;
use crate::cli::blocks::Block;
use crate::cli::formats::{Content, Model, QUANTIZATION_METADATA};
use crate::cli::input::{Inputs, OUT_OF_ORDER};
use crate::cli::tensor::Tensor;
use crate::cli::terminal::{list, shorten};

/// What a batch norm holds beside its weight, even when that was cast to FP8.
const STATISTICS: &[&str] = &["running_mean", "running_var", "num_batches_tracked"];

/// `block` is `--block`.
pub(crate) fn find_roles<'a>(
    model: &'a Model,
    quantised: &Quantised,
    inputs: &mut Inputs,
    block: Option<Block>,
) -> Result<Roles<'a>> {
    let mut found = Roles::all_plain(model);
    if !model.has_names() {
        return Ok(found);
    }
    let search = Search::new(model, quantised, inputs)?;
    for (index, tensor) in model.tensors.iter().enumerate() {
        search.add_weight(index, block, &mut found).with_context(|| model.describe(tensor))?;
    }
    ensure!(
        model.len().is_some() || found.weights.is_empty(),
        "{}: {OUT_OF_ORDER}",
        model.files[0].name
    );
    let attached = search.attached(&found);
    let unmarked = found.weights.iter().filter(|weight| search.listed(weight.codes).is_none());
    let scaled: HashSet<&Path> = unmarked.map(|weight| search.folder(weight.codes)).collect();
    for (index, role) in
        found.roles.iter_mut().enumerate().filter(|(_, role)| **role == Role::Plain)
    {
        let is_scaled = scaled.contains(search.folder(&model.tensors[index]));
        let other = search.role_of_other(index, &attached, is_scaled);
        *role = other.ok_or_else(|| search.refusal(index, &attached))?;
    }
    Ok(found)
}

struct Search<'a, 'q> {
    model: &'a Model,
    quantised: &'q Quantised,
    /// For each folder, the indices of its tensors in the order of their names.
    sorted: HashMap<&'a Path, Vec<usize>>,
    claims: HashMap<&'a Path, Claims>,
    /// For each file.
    listed: Vec<Option<Listed>>,
}

impl<'a, 'q> Search<'a, 'q> {
    fn new(model: &'a Model, quantised: &'q Quantised, inputs: &mut Inputs) -> Result<Self> {
        let (mut claims, mut listed) = (HashMap::<_, Claims>::new(), Vec::new());
        for (index, file) in model.files.iter().enumerate() {
            let claims = claims.entry(file.folder()).or_default();
            listed.push(None);
            match &file.content {
                Content::Config(config) => claims.add_all(config).with_context(|| {
                    let example = quantised.first_in(model, file.folder());
                    let example = example.map(|tensor| format!(", for {}", tensor.quoted()));
                    file.name.clone() + &example.unwrap_or_default()
                })?,
                Content::Safetensors(header) => {
                    let [metadata] = header.metadata([QUANTIZATION_METADATA]);
                    listed[index] = Listed::read(metadata, model.tensors_in(index), inputs)
                        .with_context(|| file.name.clone())?;
                }
                _ => {}
            }
        }
        let mut sorted = HashMap::<_, Vec<usize>>::new();
        for (index, tensor) in model.tensors.iter().enumerate() {
            sorted.entry(model.file_of(tensor).folder()).or_default().push(index);
        }
        sorted.values_mut().for_each(|all| all.sort_by_key(|&index| model.tensors[index].name()));
        Ok(Self { model, quantised, sorted, claims, listed })
    }

    fn folder(&self, tensor: &Tensor) -> &'a Path {
        self.model.file_of(tensor).folder()
    }

    fn listed(&self, tensor: &Tensor) -> Option<&Listed> {
        self.listed[tensor.bytes.file].as_ref()
    }

    fn method(&self, tensor: &Tensor) -> Option<Method> {
        self.listed(tensor).map(|_| Method::ComfyUi).or(self.claims[self.folder(tensor)].method)
    }

    /// The tensors in the folder of `near` whose names start with `start`, the shortest first.
    fn starting_with(
        &self,
        near: &Tensor,
        start: &str,
    ) -> impl Iterator<Item = (usize, &'a Tensor)> {
        let (tensors, sorted) = (&self.model.tensors, &self.sorted[self.folder(near)]);
        let first = sorted.partition_point(|&index| tensors[index].name() < start);
        let later = sorted[first..].iter().map(|&index| (index, &tensors[index]));
        later.take_while(move |(_, tensor)| tensor.name().starts_with(start))
    }

    /// It may lie in another shard, but not in a file with another copy of the weight.
    fn companion(&self, codes: &Tensor, name: &str) -> Result<Option<(usize, &'a Tensor)>> {
        let named = |name| {
            self.starting_with(codes, name).take_while(move |(_, tensor)| tensor.name() == name)
        };
        if let own @ Some(_) = named(name).find(|(_, tensor)| tensor.bytes.file == codes.bytes.file)
        {
            return Ok(own);
        }
        let copies: HashSet<usize> = named(codes.name()).map(|(_, copy)| copy.bytes.file).collect();
        let mut others = named(name).filter(|(_, tensor)| !copies.contains(&tensor.bytes.file));
        let first = others.next();
        ensure!(
            others.next().is_none(),
            "several files hold \"{}\"; --exclude those of other models",
            shorten(name)
        );
        Ok(first)
    }

    /// Those that could have `codes` as their codes, each with the stem of the name.
    fn layouts(&self, codes: &'a Tensor) -> impl Iterator<Item = (&'static Layout, &'a str)> {
        let fitting = LAYOUTS
            .iter()
            .filter_map(|layout| Some((layout, layout.stem(codes.name(), &codes.storage)?)));
        fitting
            .filter(|(layout, _)| self.method(codes).is_none_or(|method| method == layout.method))
    }

    /// Does nothing unless the tensor is codes with a scale.
    fn add_weight(&self, index: usize, block: Option<Block>, found: &mut Roles<'a>) -> Result<()> {
        let codes = &self.model.tensors[index];
        let rows = self.layouts(codes).flat_map(|(layout, stem)| {
            layout.scale.0.iter().map(move |ending| (layout, stem, ending))
        });
        for (layout, stem, ending) in rows {
            let scale = self.companion(codes, &[stem, ending].concat())?;
            let is_scale = |(_, scale): &(_, &Tensor)| {
                layout.scale.1.iter().any(|kind| kind.holds(&scale.storage))
            };
            let Some((scale_index, scale)) = scale.filter(is_scale) else { continue };
            let mut parts = Parts { layout, stem, codes, scale, global_scale: None };
            let mut taken =
                vec![(index, Role::Codes as fn(usize) -> Role), (scale_index, Role::Scale)];
            if let Some((ending, combine)) = layout.global_scale {
                let name = [stem, ending].concat();
                let Some((index, tensor)) = self.companion(codes, &name)? else {
                    bail!("its global scale \"{}\" is missing", shorten(&name));
                };
                parts.global_scale = Some((tensor, combine));
                taken.push((index, Role::Scale));
            }
            for (index, role) in taken {
                let earlier = std::mem::replace(&mut found.roles[index], role(found.weights.len()));
                ensure!(
                    earlier == Role::Plain,
                    "{} could belong to another weight too",
                    self.model.tensors[index].quoted()
                );
            }
            found.weights.push(parts.check(&self.claims[self.folder(codes)], block)?);
            break;
        }
        Ok(())
    }

    /// For each tensor, whether it is in a quantised module or named after a quantised weight.
    fn attached(&self, found: &Roles<'_>) -> Vec<bool> {
        let mut attached = self.quantised.in_modules.clone();
        let fp8 = self.model.tensors.iter().filter(|tensor| Kind::Fp8.holds(&tensor.storage));
        for weight in fp8.chain(found.weights.iter().map(|weight| &weight.result)) {
            for start in [".", "_"].map(|mark| [weight.name(), mark].concat()) {
                for (index, other) in self.starting_with(weight, &start) {
                    let rest = &other.name()[start.len()..];
                    // Where a whole model was cast, `embed_window` is no companion of `embed`.
                    let is_cast = Kind::Fp8.holds(&other.storage) && !rest.contains("scale");
                    let leaf = split(other.name()).1;
                    if rest == "bias" && split(weight.name()).1 != "weight" {
                        attached[index] = false;
                    } else if !is_cast && !is_bias(leaf) && leaf != "weight" {
                        attached[index] = true;
                    }
                }
            }
        }
        attached
    }

    /// Of a tensor that is no part of a scaled weight. `is_scaled` says that its folder has such.
    fn role_of_other(&self, index: usize, attached: &[bool], is_scaled: bool) -> Option<Role> {
        let (tensor, is_attached) = (&self.model.tensors[index], attached[index]);
        let ((module, leaf), listed) = (split(tensor.name()), self.listed(tensor));
        let is_configured = self.method(tensor).is_some() && listed.is_none();
        let needs_scales = is_configured || is_scaled && listed.is_none();
        let is_named = |name: &&str| {
            leaf.strip_suffix(name)
                .is_some_and(|start| start.is_empty() || is_attached && start.ends_with('_'))
        };
        // Away from the quantised modules, a vector by such a name is a parameter like any other.
        let is_in_use = || {
            let start = &tensor.name()[..tensor.name().len() - leaf.len()];
            tensor.count() == Some(1)
                || self.starting_with(tensor, start).any(|(other, _)| attached[other])
        };
        // A plain model has no use for these.
        let is_dropped = INPUT_SCALES.iter().any(is_named) && (needs_scales || listed.is_some())
            || CACHE_SCALES.contains(&leaf) && needs_scales;
        if is_marker(tensor) || is_dropped && is_in_use() {
            return Some(Role::Leftover);
        }
        let is_orphan = leaf.ends_with("_scale_inv")
            || leaf.ends_with("_weight_scale")
            || leaf.ends_with("_scales") && Kind::U8.holds(&tensor.storage);
        let is_companion = is_orphan || is_attached && !STATISTICS.contains(&leaf);
        if Kind::Fp8.holds(&tensor.storage) {
            let lacks_scale = is_configured
                || is_matrix(tensor)
                    && (needs_scales || listed.is_some_and(|listed| listed.has(module)));
            return (!lacks_scale && (leaf == "weight" || !is_companion)).then_some(Role::Bare);
        }
        let is_other_scale =
            self.quantised.tensors[index] && !is_attached && needs_scales && is_in_use();
        (!is_companion && !is_other_scale && !is_small_float(&tensor.storage))
            .then_some(Role::Plain)
    }

    fn refusal(&self, index: usize, attached: &[bool]) -> anyhow::Error {
        let stray = &self.model.tensors[index];
        let (module, leaf) = split(stray.name());
        let start = &stray.name()[..stray.name().len() - leaf.len()];
        let is_sibling = |&(other, tensor): &(usize, &Tensor)| {
            let is_quantised = attached[other] || is_small_float(&tensor.storage);
            other != index
                && is_quantised
                && (!module.is_empty() || split(tensor.name()).0.is_empty())
        };
        let siblings = self.starting_with(stray, start).filter(is_sibling);
        let siblings = Vec::from_iter(
            siblings
                .map(|(_, tensor)| format!("\"{}\" ({})", tensor.label(), tensor.storage.name())),
        );
        let beside = if siblings.is_empty() {
            String::new()
        } else {
            format!(" beside {}", list(&siblings))
        };
        let mut cause = format!(
            "no layout that dequantize reads has it as {}{beside}",
            shorten(&stray.storage.name())
        );
        let method = self.quantised.method.as_deref().unwrap_or_default();
        // With no config, bytes under a weight's name are more likely to be another tool's.
        let is_likely = |_: &_| {
            self.method(stray).is_some() || Kind::Fp8.holds(&stray.storage) || siblings.is_empty()
        };
        if let Some((layout, stem)) = self.layouts(stray).next().filter(is_likely) {
            let scale = [stem, layout.scale.0[0]].concat();
            let is_there = self.companion(stray, &scale).is_ok_and(|found| found.is_some());
            let fault = if is_there { "has the wrong type" } else { "is missing" };
            cause = format!("its scale, such as \"{}\", {fault}; {cause}", shorten(&scale));
        } else if self.method(stray).is_none() && method != "unknown" {
            cause += &format!("; the model looks like {}", shorten(method));
        }
        let file = &self.model.file_of(stray).relative;
        if self.model.folders.is_some() && !file.to_string_lossy().starts_with("model") {
            cause += "; if this file is a second copy of the model, --exclude it";
        }
        anyhow!("{}: {cause}", self.model.describe(stray))
    }
}
