//! Finds the tensors that mean something only together, and only in the types that they have.
//!
//! A lone file has no config to say so, and new tools keep appearing, so this goes by the tensors.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::layout::StorageSet;
use super::table::PART_NAMES;
use crate::checkpoint::families::tensors::{
    CACHE_SCALES, FOREIGN_CODES, is_bias, is_unrelated_scale, owner_in_bitsandbytes, split,
};
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::tensor::{Storage, Tensor};

/// How many levels below its module a tensor may lie, as `weight.quant_state.x` lies three.
const DEPTH: usize = 4;

/// Which of a model's tensors are quantised, in a layout that is read or in any other.
pub(crate) struct Survey {
    /// For each of the model's tensors, whether it must keep its bytes.
    pub(crate) tensors: Vec<bool>,
    /// And whether that is because it lies in a quantised module.
    pub(super) in_modules: Vec<bool>,
    /// What the configs call the quantisation, or else what the tensors suggest.
    pub(crate) method: Option<String>,
}

/// What the tensors of one module show, in whichever shards they lie.
#[derive(Default)]
struct Module {
    plain_weight: bool,
    coded_weight: bool,
    companion: bool,
    /// A matrix of codes under a name that we do not know. It counts only beside a scale.
    other_codes: bool,
    scale: bool,
}

impl Module {
    fn is_quantized(&self) -> bool {
        self.coded_weight || self.companion || self.other_codes && self.scale && !self.plain_weight
    }
}

/// The same names in two subfolders belong to two networks.
type Modules<'a> = HashMap<(&'a Path, &'a str), Module>;

impl Survey {
    pub(crate) fn find(model: &Model) -> Self {
        if model.gguf().is_some() {
            let tensors = Vec::from_iter(model.tensors.iter().map(Tensor::has_blocks));
            return Self {
                method: tensors.contains(&true).then(|| "ggml".into()),
                in_modules: tensors.clone(),
                tensors,
            };
        }
        let configured = model.files.iter().filter_map(|file| match &file.content {
            Content::Config(config) => Some((file.network(), config.quant_method.as_deref()?)),
            _ => None,
        });
        Self::of(&model.tensors, |tensor| model.network_of(tensor), configured)
    }

    /// `configured` has each network whose config names a quantisation, with that name.
    pub(crate) fn of<'a>(
        all: &'a [Tensor],
        network_of: impl Fn(&'a Tensor) -> &'a Path,
        configured: impl Iterator<Item = (&'a Path, &'a str)> + Clone,
    ) -> Self {
        let mut modules = Modules::new();
        for tensor in all {
            note_evidence(&mut modules, network_of(tensor), tensor);
        }
        let quantized = modules.iter().filter(|(_, module)| module.is_quantized());
        let folders: HashSet<&Path> = quantized
            .map(|(key, _)| key.0)
            .chain(configured.clone().map(|(folder, _)| folder))
            .collect();

        let in_modules = Vec::from_iter(all.iter().map(|tensor| {
            let folder = network_of(tensor);
            folders.contains(folder) && in_quantized_module(&modules, folder, tensor)
        }));
        let must_stay = |(tensor, &in_module): (&'a Tensor, _)| {
            in_module
                || tensor.name.is_some() && is_small_float(&tensor.storage)
                || scales_no_weight(split(tensor.name()).1) && folders.contains(network_of(tensor))
        };
        let tensors: Vec<bool> = all.iter().zip(&in_modules).map(must_stay).collect();

        let mut methods: BTreeSet<Cow<'_, str>> =
            configured.map(|(_, method)| method.into()).collect();
        if methods.is_empty() {
            let staying = all.iter().zip(&tensors).filter(|&(_, &stays)| stays);
            let clues = staying.filter_map(|(tensor, _)| method_of(tensor));
            methods.extend(clues.min().map(|(_, method)| method));
        }
        let method = (!methods.is_empty()).then(|| Vec::from_iter(methods).join(", "));
        Self {
            method: method.or_else(|| tensors.contains(&true).then(|| "unknown".into())),
            tensors,
            in_modules,
        }
    }

    pub(crate) fn first_in<'a>(&self, model: &'a Model, folder: &Path) -> Option<&'a Tensor> {
        let mut tensors = model.tensors.iter().zip(&self.tensors);
        Some(tensors.find(|&(tensor, &stays)| stays && model.network_of(tensor) == folder)?.0)
    }

    /// Returns `method`, unless that is "unknown".
    pub(super) fn likely_method(&self) -> Option<&str> {
        self.method.as_deref().filter(|&method| method != "unknown")
    }

    /// How many of the model's own tensors are quantised.
    pub(crate) fn count(&self, model: &Model) -> usize {
        self.tensors[..model.own_tensors().len()].iter().filter(|&&stays| stays).count()
    }
}

/// FP8, FP6 and FP4, which a model never stores in any other way than quantised.
pub(super) fn is_small_float(storage: &Storage) -> bool {
    matches!(storage, Storage::Opaque(name) if ["F8", "F6", "F4"].iter().any(|start| name.starts_with(start)))
        || StorageSet::Fp8.holds(storage)
}

/// The name of the weight that this tensor is a part or a description of.
fn owner(tensor: &Tensor) -> Option<&str> {
    let name = tensor.name();
    // quanto's codes.
    let data =
        || Some(name.split_once("._data")?.0).filter(|_| !StorageSet::Wide.holds(&tensor.storage));
    owner_in_bitsandbytes(name).or_else(data)
}

fn note_evidence<'a>(modules: &mut Modules<'a>, folder: &'a Path, tensor: &'a Tensor) {
    let owner = owner(tensor);
    let (module, leaf) = split(owner.unwrap_or(tensor.name()));
    // Indices have 64 bits, and a mask of bytes is called `bias` or `mask`.
    let (is_codes, may_be_codes) = match &tensor.storage {
        Storage::Integer(integer) => {
            (true, integer.size < 8 && leaf != "bias" && !leaf.contains("mask"))
        }
        storage if is_small_float(storage) => (true, true),
        Storage::Opaque(name) => (!matches!(&**name, "BOOL" | "C64"), false),
        Storage::Float(_) | Storage::Untyped => (false, false),
    };
    let mut note = |set: fn(&mut Module)| set(modules.entry((folder, module)).or_default());
    if owner.is_some() || PART_NAMES.companions.contains(leaf) {
        note(|module| module.companion = true);
    } else if is_codes
        && (PART_NAMES.codes.contains(leaf)
            || FOREIGN_CODES.contains(&leaf)
            || leaf.rsplit('_').next() == Some("blocks") && is_matrix(tensor))
    {
        note(|module| module.coded_weight = true);
    } else if leaf == "weight" {
        note(|module| module.plain_weight = true);
    } else if leaf.contains("scale") && !is_unrelated_scale(leaf) {
        note(|module| module.scale = true);
    } else if may_be_codes && is_matrix(tensor) {
        note(|module| module.other_codes = true);
    }
}

/// It belongs to activations or to the attention cache.
pub(super) fn scales_no_weight(leaf: &str) -> bool {
    PART_NAMES.input_scales.contains(leaf)
        || CACHE_SCALES.contains(&leaf)
        || matches!(leaf, "prob_scale" | "output_scale")
}

pub(super) fn is_matrix(tensor: &Tensor) -> bool {
    tensor.extents().len() >= 2
}

/// A tensor belongs to the nearest module above it that has a weight.
fn in_quantized_module<'a>(modules: &Modules<'a>, folder: &'a Path, tensor: &'a Tensor) -> bool {
    let (parent, leaf) = split(tensor.name());
    let above = |&name: &&'a str| (!name.is_empty()).then(|| split(name).0);
    let nearest = std::iter::successors(Some(parent), above)
        .take(DEPTH)
        .filter_map(|name| modules.get(&(folder, name)))
        .find(|module| module.plain_weight || module.is_quantized());
    nearest.is_some_and(|module| {
        // A folder can hold a plain copy of a model beside the quantised one.
        let is_plain_copy =
            leaf == "weight" && module.coded_weight && StorageSet::Wide.holds(&tensor.storage);
        module.is_quantized() && !is_bias(leaf) && !is_plain_copy
    })
}

/// What a quantised tensor suggests, after a rank: the lower, the surer.
fn method_of(tensor: &Tensor) -> Option<(u8, Cow<'static, str>)> {
    let name = tensor.name();
    Some(match split(name).1 {
        leaf if leaf == "SCB" || name.contains(".quant_state") => (0, "bitsandbytes".into()),
        "qweight" => (0, "gptq or awq".into()),
        "weight_packed" => (0, "compressed-tensors".into()),
        "weight" if tensor.storage.name() == "u32" => (0, "MLX".into()),
        "_weight_qdata" => (0, "torchao".into()),
        leaf if leaf.ends_with("blocks") => (0, "mxfp4".into()),
        _ if tensor.storage.name().starts_with("f8") => (1, "fp8".into()),
        "weight" => (2, tensor.storage.name()),
        _ => return None,
    })
}
