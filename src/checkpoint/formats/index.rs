//! `model.safetensors.index.json`: which shard holds each tensor, and their total size.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::json::{Document, edited, for_each_member, indent};
use super::plan::check_names;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::shorten;
use crate::checkpoint::write::recipe::Step;

pub(crate) struct Index {
    text: Vec<u8>,
    /// Indexes into the model's files.
    pub(crate) shards: BTreeSet<usize>,
    weight_map: Range<usize>,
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
            })?;
            Ok(document.span(weight_map))
        });
        let weight_map = parsed.context("this is not a valid index")?;
        match missing {
            None => Ok(Some(Self { text: document.text, shards, weight_map, total_size })),
            Some(_) if shards.is_empty() => Ok(None),
            Some(shard) => bail!("the shard {} is missing", shorten(&shard.to_string_lossy())),
        }
    }

    /// Visits the name of each tensor that it lists.
    pub(crate) fn for_each_name(&self, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        for_each_member("weight_map", &self.text[self.weight_map.clone()], |name, _| visit(&name))
    }

    /// Takes all the tensors in its shards, and all the steps.
    pub(super) fn after<'a>(
        &self,
        tensors: impl Iterator<Item = &'a Tensor>,
        steps: impl Iterator<Item = &'a Step<'a>> + Clone,
    ) -> Result<Vec<u8>> {
        check_names(steps.clone())?;
        let bytes = steps.clone().map(Step::output_len).sum::<u64>().to_string();
        // An index can have many MB, so its new text is built in one piece.
        let with_total = |part: Range<usize>| {
            let spans = self.total_size.iter().filter(|span| part.contains(&span.start));
            let edits = spans.map(|span| (span.start - part.start..span.end - part.start, &*bytes));
            edited(&self.text[part.clone()], edits.collect())
        };
        let mut text = with_total(0..self.weight_map.start);
        self.write_weight_map(&mut text, tensors, steps)?;
        text.extend(with_total(self.weight_map.end..self.text.len()));
        Ok(text)
    }

    /// A tensor's results stay in its shard.
    fn write_weight_map<'a>(
        &self,
        text: &mut Vec<u8>,
        tensors: impl Iterator<Item = &'a Tensor>,
        steps: impl Iterator<Item = &'a Step<'a>>,
    ) -> Result<()> {
        let old = &self.text[self.weight_map.clone()];
        let mut results =
            Vec::from_iter(steps.map(|step| (step.tensor.name(), step.result().name())));
        let mut present = Vec::from_iter(tensors.map(Tensor::name));
        if results.len() == present.len() && results.iter().all(|(old, new)| old == new) {
            return Ok(text.write_all(old)?);
        }
        results.sort_unstable();
        results.dedup();
        present.sort_unstable();
        let indent = indent(old);
        text.push(b'{');
        for_each_member("weight_map", old, |name, shard| {
            let later = &results[results.partition_point(|&(old, _)| old < &*name)..];
            let names = later.iter().take_while(|&&(old, _)| old == name).map(|&(_, new)| new);
            let unknown = present.binary_search(&&*name).is_err().then_some(&*name);
            for name in names.chain(unknown) {
                write!(text, "{indent}{}: {shard},", serde_json::to_string(name)?)?;
            }
            Ok(())
        })?;
        text.pop_if(|last| *last == b',');
        Ok(text.write_all(&old[old[..old.len() - 1].trim_ascii_end().len()..])?)
    }
}
