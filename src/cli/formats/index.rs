//! `model.safetensors.index.json`: which shard holds each tensor, and their total size.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::json::{Document, edited, for_each_member};
use crate::cli::terminal::shorten;

pub(crate) struct Index {
    text: Vec<u8>,
    /// Indexes into the model's files.
    pub(super) shards: BTreeSet<usize>,
    /// Where `total_size` stands, inside its quotes if it has any.
    total_size: Vec<Range<usize>>,
}

impl Index {
    /// `None` if it names shards and none of them is among `present`, the folder's.
    pub(super) fn parse(
        document: Document,
        folder: &Path,
        present: &HashMap<&Path, usize>,
    ) -> Result<Option<Self>> {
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

        let (mut shards, mut missing) = (BTreeSet::new(), None);
        let parsed = parsed.and_then(|()| {
            let weight_map = weight_map.context("it has no weight_map")?;
            for_each_member("weight_map", weight_map.as_bytes(), |_, shard| {
                let shard: PathBuf = serde_json::from_str(shard)?;
                match present.get(&*folder.join(shard.strip_prefix(".").unwrap_or(&shard))) {
                    Some(&file) => _ = shards.insert(file),
                    None => _ = missing.get_or_insert(shard),
                }
                Ok(())
            })
        });
        parsed.context("this is not a valid index")?;
        match missing {
            None => Ok(Some(Self { text: document.text, shards, total_size })),
            Some(_) if shards.is_empty() => Ok(None),
            Some(shard) => bail!("the shard {} is missing", shorten(&shard.to_string_lossy())),
        }
    }

    pub(super) fn with_total_size(&self, bytes: u64) -> Vec<u8> {
        let bytes = bytes.to_string();
        edited(&self.text, self.total_size.iter().map(|span| (span.clone(), &*bytes)).collect())
    }
}
