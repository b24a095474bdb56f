//! The tensors that are no part of a scaled weight. A quantised one that can have no role is refused.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, anyhow};

use super::comfy::is_marker;
use super::directory::Directory;
use super::layout::{Layout, Method, Purpose, StorageSet};
use super::roles::{Refusal, Refuse, Role, Roles};
use super::search::Search;
use super::survey::{is_matrix, is_small_float, scales_no_weight};
use super::table::PART_NAMES;
use crate::checkpoint::families::tensors::{
    CACHE_SCALES, INTEGER_PARTS, STATISTICS, is_bias, is_cache_part, split,
};
use crate::checkpoint::findings::Kind;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::{list, shorten};

/// The tensors that are in a quantised module, or are named after a quantised weight.
struct Attached<'a> {
    /// One flag for each of the model's tensors.
    tensors: Vec<bool>,
    directory: Directory<'a>,
    /// The model's tool writes no scales but those of its weights.
    has_only_weight_scales: bool,
}

impl<'a> Search<'a, '_> {
    pub(super) fn add_others(&self, when: Refuse, found: &mut Roles) -> Result<()> {
        let (model, attached) = (self.model, self.attached(found));
        // A tool that writes no FP8 says nothing about the FP8 beside its weights.
        let weights =
            found.weights.iter().filter(|weight| !weight.layout.method.quantizes_only_weights());
        let codes = weights.map(|weight| &model.tensors[weight.codes]);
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
                        Refusal::new(index, None, self.objection(index, &attached.tensors))?;
                    *refused.entry(module).or_insert(found.refuse(model, when, refusal)?)
                }
            };
        }
        Ok(())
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
            has_only_weight_scales: !found.weights.is_empty()
                && found.weights.iter().all(|weight| weight.layout.method.quantizes_only_weights()),
        }
    }

    /// The role of a tensor that is no part of a scaled weight, or `None` if it is refused.
    /// `is_scaled` says that its network has scaled weights.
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
        // A vector by such a name is an ordinary parameter unless the quantiser may have written it.
        let is_in_use = || {
            let start = &tensor.name()[..tensor.name().len() - leaf.len()];
            tensor.count() == Some(1)
                || (is_attached || !attached.has_only_weight_scales)
                    && !attached
                        .directory
                        .starting_with(self.model.network_of(tensor), start)
                        .is_empty()
        };
        // A plain model has no use for these.
        let is_dropped = PART_NAMES.input_scales.iter().any(is_named)
            && (needs_scales || listed.is_some())
            || CACHE_SCALES.contains(&leaf) && needs_scales;
        // One for each head has three axes, and one for each expert is named after their stack.
        let is_usual = matches!(tensor.extents(), [_, 1, 1])
            || tensor.count() <= Some(1)
            || !scales_no_weight(leaf);
        if is_dropped && !is_usual && StorageSet::Wide.holds(&tensor.storage) && is_in_use() {
            // It may as well be a parameter, and a loader ignores a tensor that it does not expect.
            return Some(Role::Plain);
        } else if is_marker(tensor)
            || is_dropped && is_in_use()
            || is_cache_part(tensor.name()) && needs_scales
            || leaf == "weight_format"
                && !is_attached
                && self.claims(tensor).methods.contains(&Method::Bitsandbytes)
        {
            return Some(Role::Leftover);
        }
        let is_orphan = leaf.ends_with("_scale_inv")
            || leaf.ends_with("_weight_scale")
            || leaf.rsplit('_').next() == Some("scales") && StorageSet::U8.holds(&tensor.storage)
            || INTEGER_PARTS.contains(&leaf)
                && self.claims(tensor).integers.iter().flatten().next().is_some();
        let is_companion = is_orphan || is_attached && !STATISTICS.contains(&leaf);
        if StorageSet::Fp8.holds(&tensor.storage) {
            let lacks_scale = is_configured
                || is_matrix(tensor)
                    && (needs_scales
                        || listed.is_some_and(|listed| listed.has_integers(module).is_some()));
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
        let is_fp8 = StorageSet::Fp8.holds(&stray.storage);
        // With no config, bytes under a weight's name are more likely to be another tool's.
        let may_be_codes = self.has_method(stray) || is_fp8 || siblings.is_empty();
        // These layouts take almost any tensor as their codes, so they explain nothing.
        let is_vague = |layout: &Layout| {
            layout.ending(Purpose::State).is_some() || layout.codes.0.is_empty() && !is_fp8
        };
        if may_be_codes
            && let Some((layout, stem)) = self.layouts(stray).find(|(layout, _)| !is_vague(layout))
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
            return Kind::SecondCopy.because(cause).into();
        }
        anyhow!(cause)
    }
}
