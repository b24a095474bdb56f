//! An index after the steps in its shards.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;

use anyhow::Result;

use crate::checkpoint::json::index::Index;
use crate::checkpoint::json::{edited, for_each_member, indent};
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::write::recipe::{Step, check_names};

/// Takes all the tensors in its shards, and all the steps.
pub(crate) fn after<'a>(
    index: &Index,
    tensors: impl Iterator<Item = &'a Tensor>,
    steps: impl Iterator<Item = &'a Step<'a>> + Clone,
) -> Result<Vec<u8>> {
    check_names(steps.clone())?;
    let bytes = steps.clone().map(Step::output_len).sum();
    with_weight_map(index, bytes, |text| write_weight_map(index, text, tensors, steps))
}

/// The index of new shards, each with its file's name. All else in the `old` one stays.
pub(crate) fn of_shards(
    old: Option<&Index>,
    shards: &[(String, Vec<Step<'_>>)],
) -> Result<Vec<u8>> {
    let steps = shards.iter().flat_map(|(file, steps)| steps.iter().map(move |step| (step, file)));
    let bytes: u64 = steps.clone().map(|(step, _)| step.output_len()).sum();
    let files = BTreeMap::from_iter(steps.map(|(step, file)| (step.result().name(), file)));
    let write_map = |text: &mut Vec<u8>| {
        text.push(b'{');
        for (name, file) in files {
            write!(
                text,
                "\n    {}: {},",
                serde_json::to_string(name)?,
                serde_json::to_string(file)?
            )?;
        }
        text.pop_if(|last| *last == b',');
        Ok(text.write_all(b"\n  }")?)
    };
    if let Some(old) = old {
        return with_weight_map(old, bytes, write_map);
    }
    let mut text = Vec::new();
    write!(text, "{{\n  \"metadata\": {{\n    \"total_size\": {bytes}\n  }},\n  \"weight_map\": ")?;
    write_map(&mut text)?;
    text.extend(b"\n}\n");
    Ok(text)
}

/// `bytes` is the new total size.
fn with_weight_map(
    index: &Index,
    bytes: u64,
    write_map: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<Vec<u8>> {
    let bytes = bytes.to_string();
    // An index can have many MB, so its new text is built in one piece.
    let with_total = |part: Range<usize>| {
        let spans = index.total_size.iter().filter(|span| part.contains(&span.start));
        let edits = spans.map(|span| (span.start - part.start..span.end - part.start, &*bytes));
        edited(&index.text[part.clone()], edits.collect())
    };
    let mut text = with_total(0..index.weight_map.start);
    write_map(&mut text)?;
    text.extend(with_total(index.weight_map.end..index.text.len()));
    Ok(text)
}

/// A tensor's results stay in its shard.
fn write_weight_map<'a>(
    index: &Index,
    text: &mut Vec<u8>,
    tensors: impl Iterator<Item = &'a Tensor>,
    steps: impl Iterator<Item = &'a Step<'a>>,
) -> Result<()> {
    let old = &index.text[index.weight_map.clone()];
    let mut results = Vec::from_iter(steps.map(|step| (step.tensor.name(), step.result().name())));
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
