//! Keeps the container and the type in a name such as `pytorch_model.fp16.bin` true.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::plan::FilePlan;
use super::recipe::Step;
use crate::Dtype;
use crate::checkpoint::findings::{Finding, Kind};
use crate::checkpoint::json::index::Index;
use crate::checkpoint::json::{Document, edited, for_each_member, span_in};
use crate::checkpoint::model::paths::{as_safetensors, folder_of, types_in};
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::text::{list, shown_path};

fn own_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The name with `to` in place of each other type, if it has such a type and lacks that one.
fn renamed(name: &str, to: Dtype) -> Option<String> {
    let word = match to {
        Dtype::F16 | Dtype::F32 | Dtype::F64 => to.to_string().replace('f', "fp"),
        _ => to.to_string(),
    };
    let edits = Vec::from_iter(types_in(name).map(|(old, _)| (span_in(name, old), &word)));
    let is_false = !edits.is_empty() && types_in(name).all(|(_, named)| named != to);
    String::from_utf8(edited(name.as_bytes(), edits)).ok().filter(|_| is_false)
}

fn new_type(file: &FilePlan<'_>) -> Option<Dtype> {
    Some(file.steps.iter().filter(|step| step.changes_values()).find_map(Step::target)?.dtype())
}

/// Renames a folder's shards and indexes, and refuses two files of one name. Returns a warning for the
/// names that cannot change, such as that of a lone `output`.
pub(crate) fn rename(
    model: &Model,
    plan: &mut [FilePlan<'_>],
    output: &Path,
) -> Result<Option<Finding>> {
    // A set is renamed as a whole, even if some of its shards hold only integers.
    let set_of = |file: &FilePlan<'_>| {
        let source = &model.files[file.source];
        let is_member = matches!(source.content, Content::Shard(_) | Content::Index(_));
        Some((source.network(), types_in(own_name(&file.relative)).next().filter(|_| is_member)?.1))
    };
    let types =
        HashMap::<_, _>::from_iter(plan.iter().filter_map(|file| set_of(file).zip(new_type(file))));
    let kept = HashSet::<_>::from_iter(
        plan.iter().filter(|file| model.files[file.source].is_kept).filter_map(set_of),
    );
    let named = HashSet::<_>::from_iter(
        model
            .configs()
            .filter(|(_, config)| config.names_the_weights())
            .map(|(file, _)| file.network()),
    );
    let (mut new_names, mut misnamed) = (HashMap::new(), Vec::new());
    for file in plan.iter_mut() {
        let (source, old, set) = (&model.files[file.source], file.relative.clone(), set_of(file));
        if let (Content::Shard(_) | Content::Index(_), Some(new)) =
            (&source.content, as_safetensors(&old))
        {
            ensure!(
                !source.is_kept,
                Kind::MustChange.because(format!(
                    "{} belongs to a model that becomes safetensors",
                    source.name
                ))
            );
            file.relative = new;
        }
        let path = if model.folders.is_some() { &file.relative } else { output };
        let to = set.map_or_else(|| new_type(file), |set| types.get(&set).copied());
        match to.and_then(|to| renamed(own_name(path), to)) {
            Some(_) if set.is_none_or(|set| kept.contains(&set) || named.contains(set.0)) => {
                misnamed.extend(new_type(file).map(|_| shown_path(path)));
            }
            Some(name) => file.relative.set_file_name(name),
            None => {}
        }
        if file.relative != old {
            new_names.insert(old, own_name(&file.relative).to_owned());
        }
    }
    for index in plan.iter_mut().filter(|file| file.is_index && !new_names.is_empty()) {
        index.header =
            with_new_names(index.header.0.concat(), folder_of(&index.relative), &new_names)?.into();
    }
    let mut paths = HashSet::new();
    if let Some(twice) = plan.iter().find(|file| !paths.insert(&file.relative)) {
        bail!(
            Kind::NameClash
                .because(format!("two files would get the name {}", shown_path(&twice.relative)))
        );
    }
    Ok((!misnamed.is_empty()).then(|| {
        Kind::Remark.because(format!(
            "the name says another type than the values will have: {}; rename it",
            list(&misnamed)
        ))
    }))
}

/// The text of an index that lies in `folder`.
fn with_new_names(
    text: Vec<u8>,
    folder: &Path,
    new_names: &HashMap<PathBuf, String>,
) -> Result<Vec<u8>> {
    let Index { text, weight_map, .. } = Index::parse(Document::new(text)?)?;
    let (map, mut edits) = (str::from_utf8(&text[weight_map.clone()])?, Vec::new());
    for_each_member("weight_map", map.as_bytes(), |_, shard| {
        let old: PathBuf = serde_json::from_str(shard)?;
        if let Some(name) = new_names.get(&folder.join(old.strip_prefix(".").unwrap_or(&old))) {
            let (span, new) = (
                span_in(map, shard),
                serde_json::to_string(&shown_path(&old.with_file_name(name)))?,
            );
            edits.push((weight_map.start + span.start..weight_map.start + span.end, new));
        }
        Ok(())
    })?;
    Ok(edited(&text, edits))
}
