//! Which files hold one copy of a network's weights, and how loaders expect such files to be named.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::checkpoint::model::paths::{folder_of, without_shard_number};
use crate::checkpoint::model::{Content, File, Model};

/// What transformers and diffusers look for.
const USUAL_STEMS: [&str; 2] = ["model", "diffusion_pytorch_model"];
/// Other loaders look for these, and under another name they would be taken for something else.
const FIXED_STEMS: [&str; 2] = ["adapter_model", "consolidated"];

/// What the names of a set's files have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SetName {
    pub(super) folder: PathBuf,
    stem: String,
    /// Such as `.fp16`, or empty.
    variant: String,
}

impl SetName {
    /// Also returns how many shards the name says there are.
    fn of(file: &File) -> (Self, Option<usize>) {
        let name = file.relative.file_name().unwrap_or_default().to_string_lossy();
        let (name, count) = without_shard_number(&name);
        let name = match name.split_once(".safetensors.index") {
            Some((stem, rest)) => [stem, rest.trim_end_matches(".json")].concat(),
            None => name.rsplit_once('.').map_or(&*name, |(name, _)| name).to_owned(),
        };
        let is_known = |stem: &str| USUAL_STEMS.contains(&stem) || FIXED_STEMS.contains(&stem);
        let dot = name.find('.').filter(|&dot| is_known(&name[..dot]));
        let (stem, variant) = name.split_at(dot.unwrap_or(name.len()));
        let folder = folder_of(&file.relative).to_owned();
        (Self { folder, stem: stem.into(), variant: variant.into() }, count)
    }

    /// `number` counts from 1.
    pub(super) fn shard(&self, number: usize, count: usize) -> String {
        let Self { stem, variant, .. } = self;
        match count {
            1 => format!("{stem}{variant}.safetensors"),
            _ => format!("{stem}{variant}-{number:05}-of-{count:05}.safetensors"),
        }
    }

    pub(super) fn index(&self) -> String {
        format!("{}.safetensors.index{}.json", self.stem, self.variant)
    }

    fn is_usual(&self) -> bool {
        USUAL_STEMS.contains(&&*self.stem)
    }
}

/// Its files are indexes into the model's.
pub(super) struct ShardSet {
    /// What its new files are called. `None` if no loader would find them.
    pub(super) name: Option<SetName>,
    pub(super) index: Option<usize>,
    /// There is at least one.
    pub(super) shards: Vec<usize>,
}

impl ShardSet {
    pub(super) fn files(&self) -> impl Iterator<Item = usize> + Clone {
        self.shards.iter().copied().chain(self.index)
    }
}

/// A set is the shards that an index names, or else those whose names differ only in a number.
pub(super) fn find_sets(model: &Model) -> Result<Vec<ShardSet>> {
    let (mut sets, mut named_by) = (Vec::new(), vec![None::<&File>; model.files.len()]);
    for (at, file) in model.files.iter().enumerate() {
        let Content::Index(index) = &file.content else { continue };
        for &shard in &index.shards {
            if let Some(other) = named_by[shard].replace(file) {
                bail!(
                    "{} and {} name the same shard; --exclude one of them",
                    other.name,
                    file.name
                );
            }
        }
        let shards = Vec::from_iter(index.shards.iter().copied());
        let set = ShardSet { name: Some(SetName::of(file).0), index: Some(at), shards };
        sets.extend(Some(set).filter(|set| !set.shards.is_empty()));
    }
    let mut unindexed = BTreeMap::<_, Vec<usize>>::new();
    for (at, file) in model.files.iter().enumerate() {
        if matches!(file.content, Content::Safetensors(_)) && named_by[at].is_none() {
            unindexed.entry(SetName::of(file)).or_default().push(at);
        }
    }
    let mut sets_in = BTreeMap::<PathBuf, usize>::new();
    let names = sets.iter().flat_map(|set| &set.name).chain(unindexed.keys().map(|(name, _)| name));
    names.for_each(|name| *sets_in.entry(name.folder.clone()).or_default() += 1);
    for ((name, count), shards) in unindexed {
        // Under a new name, some of a model would pass for all of it.
        ensure!(
            count.is_none_or(|count| shards.len() >= count),
            "{}: some shards of its set are missing, so it cannot be cut or joined",
            model.files[shards[0]].name
        );
        let is_alone = sets_in[&name.folder] == 1;
        sets.push(ShardSet { name: loadable_name(model, name, is_alone), index: None, shards });
    }
    Ok(sets)
}

/// For a set with no index. An unusual name becomes `model` if the set can only be the model.
fn loadable_name(model: &Model, name: SetName, is_alone: bool) -> Option<SetName> {
    if name.is_usual() {
        return Some(name);
    }
    let is_model_folder = name.folder == Path::new("")
        || model.configs().any(|(file, _)| folder_of(&file.relative) == name.folder);
    (is_alone && is_model_folder && !FIXED_STEMS.contains(&&*name.stem)).then(|| SetName {
        stem: USUAL_STEMS[0].into(),
        variant: String::new(),
        ..name
    })
}
