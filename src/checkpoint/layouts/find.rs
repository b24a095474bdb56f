//! Gives each tensor its role, starting with the parts of weights.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};

use super::check::check_parts;
use super::layout::{Purpose, StorageSet};
use super::parts::Parts;
use super::roles::{Refusal, Refuse, Role, Roles};
use super::search::Search;
use super::survey::Survey;
use super::weight::Weight;
use super::{lost_parts, neighbors, reordered, stray_scales, zero_points};
use crate::checkpoint::block::Block;
use crate::checkpoint::families::tensors::is_scale_name;
use crate::checkpoint::findings::{Allowed, Kind};
use crate::checkpoint::input::OUT_OF_ORDER;
use crate::checkpoint::model::Model;
use crate::checkpoint::reader::{Reader, chunk_elements};
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::checkpoint::text::{list, short_list, shorten};
use crate::checkpoint::values::special::reaches_largest;

/// How many unknown keys a message names. Any one of them may be the one that matters.
const KEYS_SHOWN: usize = 32;

/// How a model's layouts are read.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    /// The block that the user names.
    pub(crate) block: Option<Block>,
    pub(crate) allowed: Allowed,
    pub(crate) when: Refuse,
}

/// For each doubt that the user has allowed, the tensors that it concerns.
type Assumed<'a> = BTreeMap<String, Vec<&'a str>>;

/// What concerns the whole model is always refused at once.
pub(crate) fn find_roles(model: &Model, survey: &Survey, reading: Reading) -> Result<Roles> {
    let mut found = Roles::all_plain(model);
    if !model.has_names() {
        return Ok(found);
    } else if model.gguf().is_some() {
        return add_blocks(model, reading.when, &mut found).map(|()| found);
    }
    let search = Search::new(model, survey)?;
    found.doubts.extend((!search.unknown_keys.is_empty()).then(|| {
        Kind::DoubtfulLayout.because(format!(
            "the quantisation has keys that lanecast does not know, and that may change how the weights are stored: {}",
            short_list(&search.unknown_keys, KEYS_SHOWN)
        ))
    }));
    reading.allowed.check(&found.doubts)?;
    lost_parts::refuse(model, survey, reading.when, &mut found)?;
    let (mut reader, mut assumed) = (Reader::new(model), Assumed::new());
    for index in 0..model.tensors.len() {
        search.add_weight(index, reading, &mut reader, (&mut found, &mut assumed))?;
    }
    reader.close()?;
    ensure!(
        model.len().is_some() || found.weights.is_empty(),
        "{}: {OUT_OF_ORDER}",
        model.files[0].name
    );
    search.add_others(reading.when, &mut found)?;
    stray_scales::check(model, &search.directory, reading.when, &mut found)?;
    doubt_bare(model, reading, &mut found, &mut assumed)?;
    neighbors::refuse_with_them(model, &mut found);
    let doubts = assumed.iter().map(|(doubt, names)| format!("{}: {doubt}", list(names)));
    found.doubts.extend(doubts.map(|doubt| Kind::DoubtfulLayout.because(doubt)));
    Ok(found)
}

/// A GGUF names the type of each tensor, whose blocks hold their own scales.
fn add_blocks(model: &Model, when: Refuse, found: &mut Roles) -> Result<()> {
    for (index, tensor) in
        model.tensors.iter().enumerate().filter(|(_, tensor)| tensor.has_blocks())
    {
        found.roles[index] = match &tensor.storage {
            Storage::Opaque(name) => found.refuse(
                model,
                when,
                Refusal::new(
                    index,
                    None,
                    anyhow!("the values of ggml's type {name} are not read"),
                )?,
            )?,
            _ => Role::Bare,
        };
    }
    Ok(())
}

/// Fails with the doubt, unless the user has allowed it.
fn assume<'a>(
    doubt: &str,
    name: &'a str,
    allowed: Allowed,
    assumed: &mut Assumed<'a>,
) -> Result<()> {
    allowed.check([&Kind::DoubtfulLayout.because(doubt)])?;
    assumed.entry(doubt.into()).or_default().push(name);
    Ok(())
}

/// Doubts FP8 with no scale in a network that may have scales which are not at hand.
fn doubt_bare<'a>(
    model: &'a Model,
    reading: Reading,
    found: &mut Roles,
    assumed: &mut Assumed<'a>,
) -> Result<()> {
    let mut signs = HashMap::<&Path, String>::from_iter(
        model.unseen_scales.iter().map(|(network, sign)| (&**network, sign.clone())),
    );
    for (file, name) in
        model.absent.iter().filter(|(_, name)| is_scale_name(name) && lost_parts::may_be_part(name))
    {
        let sign = || format!("the index names \"{}\", which no shard holds", shorten(name));
        signs.entry(model.files[*file].network()).or_insert_with(sign);
    }
    for (index, tensor) in model.own_tensors().iter().enumerate() {
        let sign = signs.get(model.network_of(tensor)).filter(|_| found.roles[index] == Role::Bare);
        let Some(doubt) = sign.map(|sign| format!("it is FP8 with no scale, but {sign}")) else {
            continue;
        };
        if model.is_stray_shard && !seems_scaled(model, tensor)? {
            continue;
        }
        if let Err(error) = assume(&doubt, tensor.name(), reading.allowed, assumed) {
            found.roles[index] =
                found.refuse(model, reading.when, Refusal::new(index, None, error)?)?;
        }
    }
    Ok(())
}

fn seems_scaled(model: &Model, tensor: &Tensor) -> Result<bool> {
    let (mut reader, mut rest, Storage::Float(format)) =
        (Reader::new(model), tensor.bytes, &tensor.storage)
    else {
        return Ok(false);
    };
    let mut seems_scaled = false;
    while !seems_scaled && let Some(chunk) = reader.next_chunk(&mut rest, 1, chunk_elements(1))? {
        seems_scaled = reaches_largest(chunk, *format);
    }
    reader.close().map(|()| seems_scaled)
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
    match model.gguf().is_some() || has_known_layout(model, survey) {
        true => "run `lanecast dequantize`",
        false => "use the tool that made it, since lanecast does not read this layout",
    }
}

impl<'a> Search<'a, '_> {
    /// Does nothing unless the tensor is codes with a scale.
    fn add_weight(
        &self,
        index: usize,
        Reading { block, allowed, when }: Reading,
        reader: &mut Reader<'_>,
        (found, assumed): (&mut Roles, &mut Assumed<'a>),
    ) -> Result<()> {
        if matches!(found.roles[index], Role::Refused(_)) {
            return Ok(());
        }
        let (mut indexes, mut result) = (vec![index], None);
        let weight = self.parts_of(index).and_then(|parts| {
            let Some(parts) = parts else { return Ok(None) };
            result = Some([parts.stem, parts.layout.result].concat().into());
            indexes = parts.indexes().collect();
            self.check_context(&parts, found)?;
            let weight = check_parts(&parts, self.claims(parts.codes()), block, reader)?;
            if let Some(doubt) = self.doubt(&weight, reader)? {
                assume(doubt, parts.codes().name(), allowed, assumed)?;
            }
            Ok(Some(weight))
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
                let role = found.refuse(self.model, when, Refusal::new(index, result, error)?)?;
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
            bail!(Kind::SecondCopy.because(cause));
        }
        reordered::check(self.model, self.claims(codes), parts)
    }

    /// Why the usual reading of a weight may be wrong.
    fn doubt(&self, weight: &Weight, reader: &mut Reader<'_>) -> Result<Option<&'static str>> {
        let codes = &self.model.tensors[weight.codes];
        let claims = self.claims(codes);
        Ok(if reordered::is_modelopt_nvfp4(weight.layout) && !claims.has_nvfp4 {
            Some(
                "no config vouches for its NVFP4 layout, and files with swapped nibbles or tiled scales look the same",
            )
        } else if weight.integers.is_some()
            && weight.part(Purpose::Zeros).is_none()
            && !self.has_method(codes)
        {
            Some("it has no zero points, and no config says that it is symmetric")
        } else if zero_points::are_disputed(weight, claims, reader)? {
            Some(
                "a zero point is stored as all ones, which loaders disagree about, and the config does not name \
                 GPTQModel as its writer",
            )
        } else {
            None
        })
    }
}
