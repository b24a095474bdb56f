//! Which files hold one copy of a network's weights, and how loaders expect such files to be named.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::checkpoint::families::files::{FIXED_STEMS, USUAL_STEMS};
use crate::checkpoint::findings::Kind;
use crate::checkpoint::json::config::Config;
use crate::checkpoint::model::paths::{as_safetensors, folder_of, without_shard_number};
use crate::checkpoint::model::{Content, File, Model};

/// What the names of a set's files have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SetName {
    pub(super) folder: PathBuf,
    stem: String,
    /// The variant is a suffix such as `.fp16`, or empty.
    variant: String,
}

impl SetName {
    fn of(file: &File) -> Self {
        let name = without_shard_number(
            &as_safetensors(&file.relative).unwrap_or_else(|| file.relative.clone()),
        )
        .0;
        let name = match name.split_once(".safetensors.index") {
            Some((stem, rest)) => [stem, rest.trim_end_matches(".json")].concat(),
            None => name.rsplit_once('.').map_or(&*name, |(name, _)| name).to_owned(),
        };
        // Some models have `model.safetensors-00001-of-00002.safetensors`.
        let name = name.trim_end_matches(".safetensors");
        let is_known = |stem: &str| USUAL_STEMS.contains(&stem) || FIXED_STEMS.contains(&stem);
        let dot = name.find('.').filter(|&dot| is_known(&name[..dot]));
        let (stem, variant) = name.split_at(dot.unwrap_or(name.len()));
        let folder = folder_of(&file.relative).to_owned();
        Self { folder, stem: stem.into(), variant: variant.into() }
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
}

/// Whether a set gets new files, and what they are called.
pub(super) enum Naming {
    Always(SetName),
    /// Some loader may know a lone file by its old name, so it keeps that if it can.
    IfCut(SetName),
    /// No loader would find new shards, so the files keep their names.
    Never,
}

/// The files of a set are indexes into the model's files.
pub(super) struct ShardSet {
    pub(super) naming: Naming,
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
                    Kind::NameClash
                        .because(format!("{} and {} name the same shard", other.name, file.name))
                );
            }
        }
        let shards = Vec::from_iter(index.shards.iter().copied());
        sets.extend((!shards.is_empty()).then(|| (SetName::of(file), Some(at), shards)));
    }
    let unindexed = model.unindexed_sets();
    sets.extend(unindexed.map(|(_, shards)| (SetName::of(&model.files[shards[0]]), None, shards)));
    let mut sets_in = BTreeMap::<PathBuf, usize>::new();
    sets.iter().for_each(|(name, ..)| *sets_in.entry(name.folder.clone()).or_default() += 1);
    let configs = BTreeMap::from_iter(
        model.configs().map(|(file, config)| (folder_of(&file.relative), config)),
    );
    let sets = sets.into_iter().map(|(name, index, shards)| {
        let (config, is_alone) = (configs.get(&*name.folder).copied(), sets_in[&name.folder] == 1);
        ShardSet { naming: naming(name, index.is_some(), is_alone, config), index, shards }
    });
    Ok(sets.collect())
}

/// An unusual name with no index becomes `model` if the set can only be the model.
fn naming(name: SetName, has_index: bool, is_alone: bool, config: Option<&Config>) -> Naming {
    if config.is_some_and(Config::names_the_weights) {
        return Naming::Never;
    } else if has_index || USUAL_STEMS.contains(&&*name.stem) {
        return Naming::Always(name);
    } else if !is_alone || FIXED_STEMS.contains(&&*name.stem) {
        return Naming::Never;
    }
    let usual = SetName { stem: USUAL_STEMS[0].into(), variant: String::new(), ..name };
    match config {
        Some(_) => Naming::Always(usual),
        None if usual.folder == Path::new("") => Naming::IfCut(usual),
        None => Naming::Never,
    }
}
