//! Gives each tensor its role, starting with the parts of weights.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::check::check_parts;
use super::layout::{Purpose, StorageSet};
use super::parts::Parts;
use super::roles::{Refusal, Refuse, Role, Roles};
use super::search::Search;
use super::survey::Survey;
use super::weight::Weight;
use super::{neighbors, reordered, stray_scales};
use crate::checkpoint::block::Block;
use crate::checkpoint::fault::{Advised, Remedy};
use crate::checkpoint::input::OUT_OF_ORDER;
use crate::checkpoint::model::Model;
use crate::checkpoint::reader::Reader;
use crate::checkpoint::text::{list, shorten};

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

/// Whether some of a model's tensors seem to have a layout that is read.
pub(crate) fn has_known_layout(model: &Model, survey: &Survey) -> bool {
    Search::new(model, survey).is_ok_and(|search| {
        let has_parts = |index| search.parts_of(index).is_ok_and(|parts| parts.is_some());
        let mut tensors = model.tensors.iter().enumerate();
        tensors.any(|(index, codes)| StorageSet::Fp8.holds(&codes.storage) || has_parts(index))
    })
}

/// What to tell someone who wants a quantised model as plain floats.
pub(crate) fn way_to_plain(model: &Model, survey: &Survey) -> &'static str {
    match has_known_layout(model, survey) {
        true => "run `lanecast dequantize`",
        false => "use the tool that made it, since lanecast does not read this layout",
    }
}

impl Search<'_, '_> {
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
}
