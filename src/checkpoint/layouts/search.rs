//! Gives each tensor its role. A quantised one that can have none is refused.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::claims::Claims;
use super::comfy::{Listed, is_marker};
use super::directory::Directory;
use super::roles::{Refusal, Refuse, Role, Roles};
use super::survey::{CACHE_SCALES, Survey, is_bias, is_matrix, is_small_float, split};
use super::table::{LAYOUTS, Layout, Method, PART_NAMES, StorageSet};
use super::weight::{Parts, Weight};
use super::{neighbors, reordered, stray_scales};
use crate::checkpoint::block::Block;
use crate::checkpoint::fault::{Advised, InConfig, InTensor, Remedy};
use crate::checkpoint::formats::config::ConfigFile;
use crate::checkpoint::formats::safetensors::QUANTIZATION_METADATA;
use crate::checkpoint::input::OUT_OF_ORDER;
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::{list, shorten};

/// What a batch norm holds beside its weight, even when that was cast to FP8.
const STATISTICS: &[&str] = &["running_mean", "running_var", "num_batches_tracked"];

/// `block` is the one that the user names. What concerns the whole model is always refused at once.
pub(crate) fn find_roles(
    model: &Model,
    survey: &Survey,
    block: Option<Block>,
    when: Refuse,
) -> Result<Roles> {
    let mut found = Roles::all_plain(model);
    if !model.has_names() {
        return Ok(found);
    }
    let search = Search::new(model, survey)?;
    for index in 0..model.tensors.len() {
        search.add_weight(index, block, when, &mut found)?;
    }
    ensure!(
        model.len().is_some() || found.weights.is_empty(),
        "{}: {OUT_OF_ORDER}",
        model.files[0].name
    );
    search.add_others(when, &mut found)?;
    stray_scales::check(model, &search.directory, when, &mut found)?;
    neighbors::refuse_with_them(model, &mut found);
    found.doubts = search.doubts(&found.weights);
    Ok(found)
}

/// What to tell someone who wants a quantised model as plain floats.
pub(crate) fn way_to_plain(model: &Model, survey: &Survey) -> &'static str {
    let is_known = Search::new(model, survey).is_ok_and(|search| {
        let has_scale = |codes| search.scale_of(codes).is_ok_and(|scale| scale.is_some());
        model.tensors.iter().any(|codes| StorageSet::Fp8.holds(&codes.storage) || has_scale(codes))
    });
    match is_known {
        true => "run `lanecast dequantize`",
        false => "use the tool that made it, since lanecast does not read this layout",
    }
}

struct Search<'a, 'q> {
    model: &'a Model,
    survey: &'q Survey,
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
    fn new(model: &'a Model, survey: &'q Survey) -> Result<Self> {
        let mut reader = Reader::new(model);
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
                    config.quantizations().with_context(|| file.context())?;
                }
                Content::Config(config) => {
                    let unknown = claims.add_all(config).with_context(|| {
                        let example = survey.first_in(model, file.network());
                        InConfig(file.name.clone(), example.map(InTensor::from))
                    });
                    unknown_keys.extend(unknown?);
                }
                Content::Safetensors(header) => {
                    let [metadata] = header.metadata([QUANTIZATION_METADATA]);
                    listed[index] = Listed::read(metadata, model.tensors_in(index), &mut reader)
                        .with_context(|| file.context())?;
                }
                _ => {}
            }
        }
        reader.close()?;
        let directory = Directory::new(model, |_| true);
        Ok(Self { model, survey, directory, claims, unknown_keys, listed })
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
    fn add_weight(
        &self,
        index: usize,
        block: Option<Block>,
        when: Refuse,
        found: &mut Roles,
    ) -> Result<()> {
        let (mut parts, mut result) = (vec![index], None);
        let weight = self.scale_of(&self.model.tensors[index]).and_then(|scale| {
            let Some((layout, stem, scale)) = scale else { return Ok(None) };
            result = Some([stem, layout.result].concat().into());
            parts.push(scale);
            self.check_weight(layout, stem, &mut parts, block, &found.roles).map(Some)
        });
        match weight {
            Ok(None) => {}
            Ok(Some(weight)) => {
                parts.iter().for_each(|&part| found.roles[part] = Role::Scale(found.weights.len()));
                found.roles[index] = Role::Codes(found.weights.len());
                found.weights.push(weight);
            }
            Err(error) => {
                let role = found.refuse(self.model, when, Refusal::new(index, result, error))?;
                parts.iter().for_each(|&part| found.roles[part] = role);
            }
        }
        Ok(())
    }

    /// `indexes` has those of the codes and of the scale, and gets that of any global scale.
    fn check_weight(
        &self,
        layout: &'static Layout,
        stem: &str,
        indexes: &mut Vec<usize>,
        block: Option<Block>,
        roles: &[Role],
    ) -> Result<Weight> {
        let (tensors, pair) = (&self.model.tensors, [indexes[0], indexes[1]]);
        let [codes, scale] = pair.map(|index| &tensors[index]);
        let mut parts = Parts { layout, stem, codes, scale, global_scale: None, indexes: pair };
        if let Some((ending, combine)) = layout.global_scale {
            let name = [stem, ending].concat();
            let Some(index) = self.directory.companion(codes, &name)? else {
                bail!("its global scale \"{}\" is missing", shorten(&name));
            };
            parts.global_scale = Some((&tensors[index], index, combine));
            indexes.push(index);
        }
        if let Some(&taken) = indexes.iter().find(|&&index| roles[index] != Role::Plain) {
            bail!("{} could belong to another weight too", tensors[taken].quoted());
        }
        reordered::check(self.model, self.claims(codes), &parts)?;
        parts.check(self.claims(codes), block)
    }

    /// Gives their roles to the tensors that are no part of a scaled weight.
    fn add_others(&self, when: Refuse, found: &mut Roles) -> Result<()> {
        let (model, attached) = (self.model, self.attached(found));
        let codes = found.weights.iter().map(|weight| &model.tensors[weight.codes]);
        let unmarked = codes.filter(|codes| self.listed(codes).is_none());
        let scaled: HashSet<&Path> = unmarked.map(|codes| model.network_of(codes)).collect();
        // A message looks through its whole module, so a module gets only one.
        let mut refused = HashMap::new();
        for (index, tensor) in model.tensors.iter().enumerate() {
            if found.roles[index] != Role::Plain {
                continue;
            }
            let module @ (network, _) = (model.network_of(tensor), split(tensor.name()).0);
            let role = self.role_of_other(index, &attached, scaled.contains(network));
            found.roles[index] = match role.or_else(|| refused.get(&module).copied()) {
                Some(role) => role,
                None => {
                    let refusal =
                        Refusal::new(index, None, self.objection(index, &attached.tensors));
                    *refused.entry(module).or_insert(found.refuse(model, when, refusal)?)
                }
            };
        }
        Ok(())
    }

    /// Warnings of what may make the values wrong.
    fn doubts(&self, weights: &[Weight]) -> Vec<String> {
        let unknown = (!self.unknown_keys.is_empty()).then(|| {
            format!(
                "the config has keys that lanecast does not know: {}; if they change how the weights \
                 are stored, the values are wrong, so check them against the model's own loader",
                list(&self.unknown_keys)
            )
        });
        let is_vouched = |weight: &Weight| self.claims(&self.model.tensors[weight.codes]).has_nvfp4;
        let unvouched = weights.iter().filter(|weight| !is_vouched(weight));
        unknown.into_iter().chain(reordered::doubt(self.model, unvouched)).collect()
    }

    fn attached(&self, found: &Roles) -> Attached<'a> {
        let (mut attached, mut seen) = (self.survey.in_modules.clone(), HashSet::new());
        let fp8 = self.model.tensors.iter().filter(|tensor| StorageSet::Fp8.holds(&tensor.storage));
        let weights = fp8.chain(found.weights.iter().map(|weight| &weight.result));
        for weight in
            weights.filter(|weight| seen.insert((self.model.network_of(weight), weight.name())))
        {
            for start in [".", "_"].map(|mark| [weight.name(), mark].concat()) {
                for (index, other) in self.starting_with(weight, &start) {
                    let rest = &other.name()[start.len()..];
                    // Where a whole model was cast, `embed_window` is no companion of `embed`.
                    let is_cast = StorageSet::Fp8.holds(&other.storage) && !rest.contains("scale");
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
        let is_dropped = PART_NAMES.input_scales.iter().any(is_named)
            && (needs_scales || listed.is_some())
            || CACHE_SCALES.contains(&leaf) && needs_scales;
        if is_marker(tensor) || is_dropped && is_in_use() {
            return Some(Role::Leftover);
        }
        let is_orphan = leaf.ends_with("_scale_inv")
            || leaf.ends_with("_weight_scale")
            || leaf.ends_with("_scales") && StorageSet::U8.holds(&tensor.storage);
        let is_companion = is_orphan || is_attached && !STATISTICS.contains(&leaf);
        if StorageSet::Fp8.holds(&tensor.storage) {
            let lacks_scale = is_configured
                || is_matrix(tensor)
                    && (needs_scales || listed.is_some_and(|listed| listed.has(module)));
            return (!lacks_scale && (leaf == "weight" || !is_companion)).then_some(Role::Bare);
        }
        let is_other_scale =
            self.survey.tensors[index] && !is_attached && needs_scales && is_in_use();
        (!is_companion && !is_other_scale && !is_small_float(&tensor.storage))
            .then_some(Role::Plain)
    }

    fn objection(&self, index: usize, attached: &[bool]) -> anyhow::Error {
        let stray = &self.model.tensors[index];
        let (module, leaf) = split(stray.name());
        let start = &stray.name()[..stray.name().len() - leaf.len()];
        let is_sibling = |&(other, tensor): &(usize, &Tensor)| {
            let is_quantized = attached[other] || is_small_float(&tensor.storage);
            other != index
                && is_quantized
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
        let method = self.survey.method.as_deref().unwrap_or_default();
        // With no config, bytes under a weight's name are more likely to be another tool's.
        let is_likely = |_: &_| {
            self.method(stray).is_some()
                || StorageSet::Fp8.holds(&stray.storage)
                || siblings.is_empty()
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
            return Advised(cause, Remedy::ExcludeCopy).into();
        }
        anyhow!(cause)
    }
}
