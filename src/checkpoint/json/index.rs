//! `model.safetensors.index.json`: which shard holds each tensor, and their total size.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Document, for_each_member};

pub(crate) struct Index {
    pub(crate) text: Vec<u8>,
    /// The shards that it names, relative to its own folder, in the order of their first mention.
    pub(crate) paths: Vec<PathBuf>,
    /// The same shards, as indexes into the model's files, where they are there.
    pub(crate) found: Vec<Option<usize>>,
    pub(crate) shards: BTreeSet<usize>,
    pub(crate) weight_map: Range<usize>,
    /// Where `total_size` stands, inside its quotes if it has any.
    pub(crate) total_size: Vec<Range<usize>>,
}

impl Index {
    pub(crate) fn parse(document: Document) -> Result<Self> {
        let (mut weight_map, mut total_size) = (None, Vec::new());
        let mut find_total_size = |key: String, value: &str| {
            if key == "total_size"
                && !value.starts_with(['{', '['])
                && value.contains(char::is_numeric)
            {
                total_size.push(document.span(value.trim_matches('"')));
            }
            Ok(())
        };
        let parsed = document.for_each_member(|key, value| match key.as_str() {
            "weight_map" => {
                weight_map = Some(value);
                Ok(())
            }
            "metadata" if value.starts_with('{') => {
                for_each_member("metadata", value.as_bytes(), &mut find_total_size)
            }
            _ => find_total_size(key, value),
        });

        let (mut paths, mut seen) = (Vec::new(), HashSet::new());
        let parsed = parsed.and_then(|()| {
            let weight_map = weight_map.context("it has no weight_map")?;
            for_each_member("weight_map", weight_map.as_bytes(), |_, shard| {
                if seen.insert(shard) {
                    paths.push(serde_json::from_str(shard)?);
                }
                Ok(())
            })?;
            Ok(document.span(weight_map))
        });
        let weight_map = parsed.context("this is not a valid index")?;
        Ok(Self {
            text: document.text,
            paths,
            found: Vec::new(),
            shards: BTreeSet::new(),
            weight_map,
            total_size,
        })
    }

    /// The path of each shard, if the index lies in `folder`.
    pub(crate) fn paths_from(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        self.paths.iter().map(|shard| folder.join(shard.strip_prefix(".").unwrap_or(shard)))
    }

    /// Finds the shards among the model's files, and returns the paths of those that are missing.
    pub(crate) fn resolve(
        &mut self,
        folder: &Path,
        find_shard: impl Fn(&Path) -> Option<usize>,
    ) -> Vec<PathBuf> {
        self.found = Vec::from_iter(self.paths_from(folder).map(|path| find_shard(&path)));
        self.shards = self.found.iter().flatten().copied().collect();
        let missing = self.paths.iter().zip(&self.found).filter(|(_, found)| found.is_none());
        missing.map(|(path, _)| path.clone()).collect()
    }

    /// Visits the name of each tensor that it lists, and its shard as an index into `paths`.
    pub(crate) fn for_each_name(&self, mut visit: impl FnMut(String, usize)) -> Result<()> {
        let mut places = HashMap::new();
        for_each_member("weight_map", &self.text[self.weight_map.clone()], |name, shard| {
            let next = places.len();
            visit(name, *places.entry(shard).or_insert(next));
            Ok(())
        })
    }
}
