//! The header of a safetensors file, and the order of its data.

use std::cmp::Reverse;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Header;
use crate::checkpoint::container::LONE_NAME;
use crate::checkpoint::container::safetensors::{
    FIELDS, HEADER_LIMIT, METADATA, QUANTIZATION_METADATA, describes_quantization, element_bits,
    stored_name,
};
use crate::checkpoint::families::files::HASH_KEYS;
use crate::checkpoint::json::{edited, for_each_member, members_to_cut, span_in};
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::tensor::Storage;
use crate::checkpoint::write::recipe::{Quantization, Step, check_names};

/// The text of `__metadata__` without what has become false. `is_changed` says that the file's tensors have.
pub(crate) fn metadata_after(
    text: &str,
    quantization: Quantization<'_>,
    is_changed: bool,
) -> Arc<[u8]> {
    let is_stale = |key: &str| {
        quantization.removes_old() && describes_quantization(key)
            || is_changed && HASH_KEYS.contains(&key)
    };
    let mut edits = Vec::from_iter(
        members_to_cut(text, is_stale)
            .unwrap_or_default()
            .into_iter()
            .map(|cut| (cut, String::new())),
    );
    if let Quantization::Exempt(modules) = quantization {
        // What is no object has no keys.
        _ = for_each_member(METADATA, text.as_bytes(), |key, value| {
            if key == QUANTIZATION_METADATA {
                edits.push((span_in(text, value), modules.without_them(value)?));
            }
            Ok(())
        });
    }
    edited(text.as_bytes(), edits).into()
}

/// The new header, which lists `steps` in their order, and the order of the data. That stays as
/// it was, if it can. `metadata` comes with the number of tensors that stand before it.
pub(crate) fn plan<'a>(
    model: &Model,
    metadata: Option<(Arc<[u8]>, usize)>,
    steps: &[Step<'a>],
) -> Result<(Header, Vec<Step<'a>>)> {
    check_names(steps.iter())?;
    let mut order: Vec<usize> = (0..steps.len()).collect();
    order.sort_by_key(|&index| steps[index].tensor.as_stored().bytes.position());
    let mut starts = vec![0; steps.len()];
    if !place(steps, &order, &mut starts) {
        // The format allows no padding. With the widest types first, none is needed.
        order.sort_by_cached_key(|&index| Reverse(alignment(&steps[index])));
        place(steps, &order, &mut starts);
    }

    // The text before the metadata's value, and the text after it.
    let (mut head, mut tail) = ([&[0; 8][..], b"{"].concat(), Vec::new());
    let before = metadata.as_ref().map_or(0, |&(_, at)| at);
    for (index, (step, start)) in steps.iter().zip(starts).enumerate() {
        let written =
            write_entry(model, if index < before { &mut head } else { &mut tail }, step, start);
        written.with_context(|| step.tensor.quoted())?;
    }
    if metadata.is_some() {
        write!(head, "\"{METADATA}\":")?;
        tail.insert(0, b',');
    }
    tail.pop_if(|last| *last == b',');
    tail.push(b'}');
    let shared = metadata.map(|(text, _)| text).unwrap_or_default();
    let front = head.len() + shared.len();
    tail.resize((front + tail.len()).next_multiple_of(8) - front, b' ');
    let len = (front + tail.len()) as u64 - 8;
    ensure!(len <= HEADER_LIMIT, "the new header would have {len} bytes, which no reader accepts");
    head[..8].copy_from_slice(&len.to_le_bytes());
    Ok((
        Header(vec![head.into(), shared, tail.into()]),
        order.into_iter().map(|index| steps[index]).collect(),
    ))
}

fn write_entry(model: &Model, header: &mut Vec<u8>, step: &Step<'_>, start: u64) -> Result<()> {
    let name = step.result().name.as_deref().unwrap_or(LONE_NAME);
    serde_json::to_writer(&mut *header, name)?;
    header.extend(b":{\"dtype\":");
    serde_json::to_writer(&mut *header, &stored_name(&step.storage()))?;
    header.extend(b",\"shape\":");
    serde_json::to_writer(&mut *header, &step.result().shape)?;
    write!(header, ",\"data_offsets\":[{start},{}]", start + step.output_len())?;
    if let Content::Shard(old) = &model.file_of(step.tensor).content
        && let Some(entry) = old.unusual_entries.get(name)
    {
        for_each_member("it", entry.as_bytes(), |key, value| {
            if !FIELDS.contains(&&*key) {
                write!(header, ",{}:", serde_json::to_string(&key)?)?;
                let mut value = serde_json::Deserializer::from_str(value);
                serde_transcode::transcode(
                    &mut value,
                    &mut serde_json::Serializer::new(&mut *header),
                )?;
            }
            Ok(())
        })?;
    }
    header.extend(b"},");
    Ok(())
}

/// Gives the results consecutive offsets in `order`, and returns whether each is then aligned.
fn place(steps: &[Step<'_>], order: &[usize], starts: &mut [u64]) -> bool {
    let (mut end, mut aligned) = (0u64, true);
    for &index in order {
        starts[index] = end;
        aligned &= end.is_multiple_of(alignment(&steps[index]));
        end += steps[index].output_len();
    }
    aligned
}

fn alignment(step: &Step<'_>) -> u64 {
    let inferred = || step.output_len().checked_div(step.tensor.count()?);
    let bytes = match step.storage() {
        Storage::Opaque(name) => element_bits(&name).map(|bits| bits / 8).or_else(inferred),
        number => Some(number.width() as u64),
    };
    1 << bytes.unwrap_or(0).max(1).trailing_zeros().min(3)
}
