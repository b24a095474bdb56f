//! Gives each tensor its role. A quantised one that can have none is refused.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::check::check_parts;
use super::claims::Claims;
use super::comfy::{Listed, is_marker};
use super::directory::Directory;
use super::layout::{Layout, Method, Purpose, StorageSet};
use super::methods::ClaimReader;
use super::parts::Parts;
use super::roles::{Refusal, Refuse, Role, Roles};
use super::survey::{
    CACHE_SCALES, Survey, is_bias, is_cache_part, is_matrix, is_small_float, split,
};
use super::table::{LAYOUTS, PART_NAMES};
use super::weight::Weight;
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
    let mut reader = Reader::new(model);
    for index in 0..model.tensors.len() {
        search.add_weight(index, block, when, &mut reader, &mut found)?;
    }
    reader.close()?;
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
        let has_parts = |index| search.parts_of(index).is_ok_and(|parts| parts.is_some());
        let mut tensors = model.tensors.iter().enumerate();
        tensors.any(|(index, codes)| StorageSet::Fp8.holds(&codes.storage) || has_parts(index))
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
                    let (unknown, likely_method) = (&mut unknown_keys, survey.likely_method());
                    ClaimReader { claims, unknown, likely_method }.add_all(config).with_context(
                        || {
                            let example = survey.first_in(model, file.network());
                            InConfig(file.name.clone(), example.map(InTensor::from))
                        },
                    )?;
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

    /// Whether a config or a marker says how the tensor's network is quantised.
    fn has_method(&self, tensor: &Tensor) -> bool {
        self.listed(tensor).is_some() || !self.claims(tensor).methods.is_empty()
    }

    fn allows(&self, tensor: &Tensor, method: Method) -> bool {
        match (self.listed(tensor), &self.claims(tensor).methods) {
            (Some(_), _) => method == Method::ComfyUi,
            (None, named) => named.is_empty() || named.contains(&method),
        }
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
        fitting.filter(|(layout, _)| self.allows(codes, layout.method))
    }

    /// The parts of the first layout that has a scale for the tensor with this index.
    fn parts_of(&self, codes: usize) -> Result<Option<Parts<'a>>> {
        let tensors = &self.model.tensors;
        let find = |stem: &str, ending: &str| {
            self.directory.companion(&tensors[codes], &[stem, ending].concat())
        };
        for (layout, stem) in self.layouts(&tensors[codes]) {
            let ((endings, kinds), Some(scale_stem)) = (layout.scale, layout.scale_stem(stem))
            else {
                continue;
            };
            for ending in endings {
                let has_type =
                    |&scale: &usize| kinds.iter().any(|kind| kind.holds(&tensors[scale].storage));
                let Some(scale) = find(scale_stem, ending)?.filter(has_type) else { continue };
                let mut parts = Parts { tensors, layout, stem, codes, scale, others: Vec::new() };
                for &(ending, purpose) in layout.others {
                    parts.others.extend(find(stem, ending)?.map(|index| (purpose, index)));
                }
                if layout.ending(Purpose::State).is_none() || parts.get(Purpose::State).is_some() {
                    return Ok(Some(parts));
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
        reader: &mut Reader<'_>,
        found: &mut Roles,
    ) -> Result<()> {
        let (mut indexes, mut result) = (vec![index], None);
        let weight = self.parts_of(index).and_then(|parts| {
            let Some(parts) = parts else { return Ok(None) };
            result = Some([parts.stem, parts.layout.result].concat().into());
            indexes = parts.indexes().collect();
            self.check_context(&parts, found)?;
            check_parts(&parts, self.claims(parts.codes()), block, reader).map(Some)
        });
        match weight {
            Ok(None) => {}
            Ok(Some(weight)) => {
                indexes
                    .iter()
                    .for_each(|&part| found.roles[part] = Role::Companion(found.weights.len()));
                found.roles[index] = Role::Codes(found.weights.len());
                found.weights.push(weight);
            }
            Err(error) => {
                let role = found.refuse(self.model, when, Refusal::new(index, result, error))?;
                indexes.iter().for_each(|&part| found.roles[part] = role);
            }
        }
        Ok(())
    }

    /// Refuses a weight for what lies around it.
    fn check_context(&self, parts: &Parts<'_>, found: &Roles) -> Result<()> {
        let (layout, codes) = (parts.layout, parts.codes());
        let is_taken = |&index: &usize| match found.roles[index] {
            Role::Plain => false,
            Role::Companion(other) => {
                layout.shard_word.is_none() || found.weights[other].layout.shard_word.is_none()
            }
            _ => true,
        };
        if let Some(taken) = parts.indexes().find(is_taken) {
            bail!("{} could belong to another weight too", parts.tensors[taken].quoted());
        } else if layout.needs_config && !self.has_method(codes) {
            let likely = self.survey.likely_method().filter(|name| name.contains(" or "));
            bail!(
                "several layouts have such tensors{}, and no config says which this is; give the \
                 model's whole folder",
                likely.map(|name| format!(" ({})", shorten(name))).unwrap_or_default()
            );
        } else if layout.is_second_copy && self.model.network_of(codes) != Path::new("") {
            let cause = format!("{} is read only if its own folder is given", layout.name);
            bail!(Advised(cause, Remedy::ExcludeCopy));
        }
        reordered::check(self.model, self.claims(codes), parts)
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
        let may_lack_zeros = weights.iter().filter(|weight| {
            let is_configured = self.has_method(&self.model.tensors[weight.codes]);
            weight.integers.is_some() && weight.part(Purpose::Zeros).is_none() && !is_configured
        });
        let names = Vec::from_iter(may_lack_zeros.map(|weight| weight.result.name()));
        let symmetric = (!names.is_empty()).then(|| {
            format!(
                "these have no zero points and no config, so they are taken to be symmetric: {}; if \
                 some of their parts are in other files, give the whole folder",
                list(&names)
            )
        });
        [unknown, reordered::doubt(self.model, unvouched), symmetric]
            .into_iter()
            .flatten()
            .collect()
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
        let is_configured = self.has_method(tensor) && listed.is_none();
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
        if is_marker(tensor)
            || is_dropped && is_in_use()
            || is_cache_part(tensor.name()) && needs_scales
        {
            return Some(Role::Leftover);
        }
        let is_orphan = leaf.ends_with("_scale_inv")
            || leaf.ends_with("_weight_scale")
            || leaf.rsplit('_').next() == Some("scales") && StorageSet::U8.holds(&tensor.storage)
            // AWQ's model divides an activation by these.
            || leaf == "scales" && self.claims(tensor).methods.contains(&Method::Awq);
        let is_companion = is_orphan || is_attached && !STATISTICS.contains(&leaf);
        if StorageSet::Fp8.holds(&tensor.storage) {
            let lacks_scale = is_configured
                || is_matrix(tensor)
                    && (needs_scales || listed.is_some_and(|listed| listed.has(module)));
            return (!lacks_scale && (leaf == "weight" || !is_companion)).then_some(Role::Bare);
        }
        let is_other_scale = self.survey.tensors[index]
            && leaf != "output_scale"
            && !is_attached
            && needs_scales
            && is_in_use();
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
        // With no config, bytes under a weight's name are more likely to be another tool's.
        let is_likely = |_: &_| {
            self.has_method(stray) || StorageSet::Fp8.holds(&stray.storage) || siblings.is_empty()
        };
        if let Some((layout, stem)) = self
            .layouts(stray)
            .find(|(layout, _)| {
                layout.ending(Purpose::State).is_none()
                    && (!layout.codes.0.is_empty() || StorageSet::Fp8.holds(&stray.storage))
            })
            .filter(is_likely)
        {
            let scale = [stem, layout.scale.0[0]].concat();
            let is_there =
                self.directory.companion(stray, &scale).is_ok_and(|found| found.is_some());
            let fault = if is_there { "has the wrong type" } else { "is missing" };
            cause = format!("its scale, such as \"{}\", {fault}; {cause}", shorten(&scale));
        } else if let Some(method) = self.survey.likely_method().filter(|_| !self.has_method(stray))
        {
            cause += &format!("; the model looks like {}", shorten(method));
        }
        let file = &self.model.file_of(stray).relative;
        if self.model.folders.is_some() && !file.to_string_lossy().starts_with("model") {
            return Advised(cause, Remedy::ExcludeCopy).into();
        }
        anyhow!(cause)
    }
}
