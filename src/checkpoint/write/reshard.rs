//! A plan whose shards are cut and joined, so that none has more than a given size.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::headers::{index, safetensors};
use super::plan::{FilePlan, MUST_CHANGE};
use super::recipe::{Action, Quantization, Step, steps_in_file};
use super::shard_sets::{Naming, SetName, ShardSet, find_sets};
use crate::checkpoint::access::Access;
use crate::checkpoint::findings::{Finding, Kind};
use crate::checkpoint::layouts::WeightPart;
use crate::checkpoint::model::{Content, MergedMetadata, Model};
use crate::checkpoint::text::list;

/// `limit` counts the bytes of tensors, as in transformers. Returns the plan, and warnings.
pub(crate) fn reshard<'a, 'q>(
    model: &'a Model,
    recipe: &[Step<'a>],
    quantization: impl Fn(&Path) -> Quantization<'q>,
    limit: NonZeroU64,
) -> Result<(Vec<FilePlan<'a>>, Vec<Finding>)> {
    let (mut warnings, mut left) = (Vec::new(), Vec::new());
    // What takes the place of each old file. The first of a set gives way to all the new ones.
    let (mut replacements, mut names) = (HashMap::new(), BTreeMap::new());
    for set in find_sets(model)? {
        let mut files = set.files().map(|file| &model.files[file]);
        if set.shards.iter().all(|&shard| model.files[shard].is_kept) {
            continue;
        } else if let Some(kept) = files.find(|file| file.is_kept) {
            let cause =
                Kind::MustChange.because(format!("{MUST_CHANGE}, since its set is cut anew"));
            return Err(cause).context(kept.context());
        }
        let first = &model.files[set.shards[0]];
        let steps = set.shards.iter().flat_map(|&shard| steps_in_file(recipe, shard));
        let mut steps = Vec::from_iter(steps.copied());
        steps.sort_by_key(|step| step.tensor.bytes.position());
        let fits = set.shards.len() == 1 && size(&steps) <= limit.get();
        let name = match &set.naming {
            Naming::Always(name) => name,
            Naming::IfCut(name) if !fits => name,
            Naming::IfCut(_) | Naming::Never => {
                left.extend((!fits).then_some(&first.name));
                continue;
            }
        };
        if let Some(other) = names.insert(name.clone(), &first.name) {
            bail!(
                Kind::NameClash.because(format!(
                    "{other} and {} belong to two sets with one name",
                    first.name
                ))
            );
        }
        let metadata = merged_metadata(model, &set, &mut warnings);
        let metadata = metadata
            .map(|text| safetensors::metadata_after(&text, quantization(first.network()), true));
        let new = plan_set(model, &set, name, cut(&steps, limit.get()), metadata);
        replacements.extend(set.files().map(|file| (file, Vec::new())));
        replacements.insert(set.shards[0], new.with_context(|| first.context())?);
    }
    let plan = model.plan(recipe, quantization, replacements)?;
    warnings.extend((!left.is_empty()).then(|| {
        Kind::Uncut.because(format!(
            "leaves these as they are, since no loader would find shards of them: {}",
            list(&left)
        ))
    }));
    Ok((plan, warnings))
}

fn size(steps: &[Step<'_>]) -> u64 {
    steps.iter().map(Step::output_len).fold(0, u64::saturating_add)
}

/// Fills each shard in turn. There is always at least one.
pub(super) fn cut<'a>(steps: &[Step<'a>], limit: u64) -> Vec<Vec<Step<'a>>> {
    // A weight's codes and scales are made in one pass if they share a file.
    let results = steps.chunk_by(|a, b| std::ptr::eq(a.tensor, b.tensor));
    let groups = results.flat_map(|all| all.chunks(if size(all) > limit { 1 } else { all.len() }));
    let (mut shards, mut shard, mut filled) = (Vec::new(), Vec::new(), 0u64);
    for group in groups {
        if !shard.is_empty() && filled.saturating_add(size(group)) > limit {
            shards.push(std::mem::take(&mut shard));
            filled = 0;
        }
        shard.extend_from_slice(group);
        filled = filled.saturating_add(size(group));
    }
    shards.push(shard);
    shards
}

fn plan_set<'a>(
    model: &Model,
    set: &ShardSet,
    name: &SetName,
    shards: Vec<Vec<Step<'a>>>,
    metadata: Option<Arc<[u8]>>,
) -> Result<Vec<FilePlan<'a>>> {
    let mut names = HashSet::new();
    for step in shards.iter().flatten() {
        ensure!(names.insert(step.result().name()), "its set has {} twice", step.result().quoted());
    }
    let count = shards.len();
    let shards = Vec::from_iter((1..).map(|number| name.shard(number, count)).zip(shards));
    let (metadata, mut plans) = (metadata.map(|text| (text, 0)), Vec::new());
    let access = set.files().map(|file| model.files[file].input.access()).reduce(Access::and);
    let (source, access) = (set.shards[0], access.unwrap_or(Access::OPEN));
    let mut unclaimed: u64 = set.files().filter_map(|file| model.files[file].input.len()).sum();
    for (file, steps) in &shards {
        let (header, steps) = safetensors::plan(model, metadata.clone(), steps)?;
        let sources = steps
            .iter()
            .filter(|step| !matches!(step.action, Action::Quantize { part, .. } if part != WeightPart::Codes));
        let input_len: u64 = sources.filter_map(|step| step.tensor.bytes.len).sum();
        unclaimed = unclaimed.saturating_sub(input_len);
        plans.push(FilePlan {
            relative: name.folder.join(file),
            input_len: Some(input_len),
            source,
            access,
            is_index: false,
            alignment: 1,
            header,
            steps,
        });
    }
    // The old headers and the dropped scales were read too.
    plans[0].input_len = plans[0].input_len.map(|len| len + unclaimed);
    if count > 1 {
        let old = set.index.and_then(|file| match &model.files[file].content {
            Content::Index(index) => Some(index),
            _ => None,
        });
        let (relative, header) = (name.folder.join(name.index()), index::of_shards(old, &shards)?);
        plans.push(FilePlan {
            relative,
            input_len: Some(0),
            source,
            access,
            is_index: true,
            alignment: 1,
            header: header.into(),
            steps: Vec::new(),
        });
    }
    Ok(plans)
}

/// Every key of every shard. Where they disagree, the first counts.
fn merged_metadata(model: &Model, set: &ShardSet, warnings: &mut Vec<Finding>) -> Option<Box<str>> {
    let MergedMetadata { members, disputed } = model.merged_metadata(set.shards.iter().copied())?;
    warnings.extend((!disputed.is_empty()).then(|| {
        Kind::Remark.because(format!(
            "{}: the other shards have other values for some metadata, and only the first are kept: {}",
            model.files[set.shards[0]].name,
            list(&Vec::from_iter(disputed))))
    }));
    Some(serde_json::Value::from_iter(members).to_string().into())
}
