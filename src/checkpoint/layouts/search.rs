//! Gives each tensor its role. A quantised one that can have none is refused.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::claims::Claims;
use super::comfy::{Listed, is_marker};
use super::directory::Directory;
use super::modules::{
    CACHE_SCALES, INPUT_SCALES, Quantised, is_bias, is_matrix, is_small_float, split,
};
use super::roles::{Role, Roles};
use super::table::{Kind, LAYOUTS, Layout, Method};
use super::weight::{Parts, Weight};
use super::{reordered, stray_scales};
use crate::checkpoint::blocks::Block;
use crate::checkpoint::formats::{ConfigFile, Content, Model, QUANTIZATION_METADATA};
use crate::checkpoint::input::{Inputs, OUT_OF_ORDER};
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::{list, shorten};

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
    let scaled: HashSet<&Path> = unmarked.map(|weight| model.network_of(weight.codes)).collect();
    for (index, role) in
        found.roles.iter_mut().enumerate().filter(|(_, role)| **role == Role::Plain)
    {
        let is_scaled = scaled.contains(model.network_of(&model.tensors[index]));
        let other = search.role_of_other(index, &attached, is_scaled);
        *role = other.ok_or_else(|| search.refusal(index, &attached.tensors))?;
    }
    stray_scales::check(model, &search.directory, &found)?;
    found.doubts = search.doubts(&found.weights);
    Ok(found)
}

/// What to tell someone who wants a quantised model as plain floats.
pub(crate) fn way_to_plain(
    model: &Model,
    quantised: &Quantised,
    inputs: &mut Inputs,
) -> &'static str {
    let is_known = Search::new(model, quantised, inputs).is_ok_and(|search| {
        let has_scale = |codes| search.scale_of(codes).is_ok_and(|scale| scale.is_some());
        model.tensors.iter().any(|codes| Kind::Fp8.holds(&codes.storage) || has_scale(codes))
    });
    match is_known {
        true => "run `lanecast dequantize`",
        false => "use the tool that made it, since lanecast does not read this layout",
    }
}

struct Search<'a, 'q> {
    model: &'a Model,
    quantised: &'q Quantised,
    directory: Directory<'a>,
    claims: HashMap<&'a Path, Claims>,
    /// The keys of the configs that no method knows.
    unknown_keys: Vec<String>,
    /// For each file.
    listed: Vec<Option<Listed>>,
}

/// The tensors that are in a quantised module, or are named after a quantised weight.
struct Attached<'a> {
    /// For each of the model's.
    tensors: Vec<bool>,
    directory: Directory<'a>,
}

impl<'a, 'q> Search<'a, 'q> {
    fn new(model: &'a Model, quantised: &'q Quantised, inputs: &mut Inputs) -> Result<Self> {
        let (mut claims, mut unknown_keys, mut listed) =
            (HashMap::<_, Claims>::new(), Vec::new(), Vec::new());
        let configured = model.configs().filter(|(_, config)| config.mentions_quantization());
        let configured: HashSet<&Path> = configured.map(|(file, _)| file.network()).collect();
        for (index, file) in model.files.iter().enumerate() {
            let claims = claims.entry(file.network()).or_default();
            listed.push(None);
            match &file.content {
                // Beside a `config.json`, it describes another copy of the model.
                Content::Config(config)
                    if config.file == ConfigFile::Params && configured.contains(file.network()) =>
                {
                    config.quantizations().with_context(|| file.name.clone())?;
                }
                Content::Config(config) => {
                    unknown_keys.extend(claims.add_all(config).with_context(|| {
                        let example = quantised.first_in(model, file.network());
                        let example = example.map(|tensor| format!(", for {}", tensor.quoted()));
                        file.name.clone() + &example.unwrap_or_default()
                    })?);
                }
                Content::Safetensors(header) => {
                    let [metadata] = header.metadata([QUANTIZATION_METADATA]);
                    listed[index] = Listed::read(metadata, model.tensors_in(index), inputs)
                        .with_context(|| file.name.clone())?;
                }
                _ => {}
            }
        }
        let directory = Directory::new(model, |_| true);
        Ok(Self { model, quantised, directory, claims, unknown_keys, listed })
    }

    fn claims(&self, tensor: &Tensor) -> &Claims {
        &self.claims[self.model.network_of(tensor)]
    }

    fn listed(&self, tensor: &Tensor) -> Option<&Listed> {
        self.listed[tensor.bytes.file].as_ref()
    }

    fn method(&self, tensor: &Tensor) -> Option<Method> {
        self.listed(tensor).map(|_| Method::ComfyUi).or(self.claims(tensor).method)
    }

    /// The tensors in the network of `near` whose names start with `start`, the shortest first.
    fn starting_with(
        &self,
        near: &Tensor,
        start: &str,
    ) -> impl Iterator<Item = (usize, &'a Tensor)> {
        let found = self.directory.starting_with(self.model.network_of(near), start);
        found.iter().map(|&index| (index, &self.model.tensors[index]))
    }

    /// Those that could have `codes` as their codes, each with the stem of the name.
    fn layouts(&self, codes: &'a Tensor) -> impl Iterator<Item = (&'static Layout, &'a str)> {
        let fitting = LAYOUTS
            .iter()
            .filter_map(|layout| Some((layout, layout.stem(codes.name(), &codes.storage)?)));
        fitting
            .filter(|(layout, _)| self.method(codes).is_none_or(|method| method == layout.method))
    }

    /// The first layout that has a scale for `codes`, the stem of their names, and the scale's index.
    fn scale_of(&self, codes: &'a Tensor) -> Result<Option<(&'static Layout, &'a str, usize)>> {
        for (layout, stem) in self.layouts(codes) {
            let (endings, kinds) = layout.scale;
            for ending in endings {
                if let Some(index) = self.directory.companion(codes, &[stem, ending].concat())?
                    && kinds.iter().any(|kind| kind.holds(&self.model.tensors[index].storage))
                {
                    return Ok(Some((layout, stem, index)));
                }
            }
        }
        Ok(None)
    }

    /// Does nothing unless the tensor is codes with a scale.
    fn add_weight(&self, index: usize, block: Option<Block>, found: &mut Roles<'a>) -> Result<()> {
        let (tensors, codes) = (&self.model.tensors, &self.model.tensors[index]);
        let Some((layout, stem, scale)) = self.scale_of(codes)? else { return Ok(()) };
        let mut parts = Parts { layout, stem, codes, scale: &tensors[scale], global_scale: None };
        let mut taken = vec![(index, Role::Codes as fn(usize) -> Role), (scale, Role::Scale)];
        if let Some((ending, combine)) = layout.global_scale {
            let name = [stem, ending].concat();
            let Some(index) = self.directory.companion(codes, &name)? else {
                bail!("its global scale \"{}\" is missing", shorten(&name));
            };
            parts.global_scale = Some((&tensors[index], combine));
            taken.push((index, Role::Scale));
        }
        for (index, role) in taken {
            let earlier = std::mem::replace(&mut found.roles[index], role(found.weights.len()));
            ensure!(
                earlier == Role::Plain,
                "{} could belong to another weight too",
                tensors[index].quoted()
            );
        }
        reordered::check(self.model, self.claims(codes), &parts)?;
        found.weights.push(parts.check(self.claims(codes), block)?);
        Ok(())
    }

    /// Warnings of what may make the values wrong.
    fn doubts(&self, weights: &[Weight<'_>]) -> Vec<String> {
        let unknown = (!self.unknown_keys.is_empty()).then(|| {
            format!(
                "the config has keys that lanecast does not know: {}; if they change how the weights \
                 are stored, the values are wrong, so check them against the model's own loader",
                list(&self.unknown_keys)
            )
        });
        let unvouched = weights.iter().filter(|weight| !self.claims(weight.codes).has_nvfp4);
        unknown.into_iter().chain(reordered::doubt(unvouched)).collect()
    }

    fn attached(&self, found: &Roles<'_>) -> Attached<'a> {
        let (mut attached, mut seen) = (self.quantised.in_modules.clone(), HashSet::new());
        let fp8 = self.model.tensors.iter().filter(|tensor| Kind::Fp8.holds(&tensor.storage));
        let weights = fp8.chain(found.weights.iter().map(|weight| &weight.result));
        for weight in
            weights.filter(|weight| seen.insert((self.model.network_of(weight), weight.name())))
        {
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
        Attached {
            directory: Directory::new(self.model, |index| attached[index]),
            tensors: attached,
        }
    }

    /// Of a tensor that is no part of a scaled weight. `is_scaled` says that its network has such.
    fn role_of_other(
        &self,
        index: usize,
        attached: &Attached<'_>,
        is_scaled: bool,
    ) -> Option<Role> {
        let (tensor, is_attached) = (&self.model.tensors[index], attached.tensors[index]);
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
                || !attached
                    .directory
                    .starting_with(self.model.network_of(tensor), start)
                    .is_empty()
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
            let is_there =
                self.directory.companion(stray, &scale).is_ok_and(|found| found.is_some());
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
