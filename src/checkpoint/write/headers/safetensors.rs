//! The header of a safetensors file, and the order of its data.

use std::cmp::Reverse;
use std::io::Write;

use anyhow::{Context, Result, ensure};

use crate::checkpoint::formats::json::{edited, for_each_member, members_to_cut};
use crate::checkpoint::formats::safetensors::{
    FIELDS, HEADER_LIMIT, METADATA, describes_quantization, element_bits, stored_name,
};
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::tensor::Storage;
use crate::checkpoint::write::recipe::{Quantization, Step, check_names};

/// The new header, which lists `steps` in their order, and the order of the data. That stays as
/// it was, if it can. `metadata` comes with the number of tensors that stand before it.
pub(crate) fn plan<'a>(
    model: &Model,
    metadata: Option<&(Box<str>, usize)>,
    steps: &[Step<'a>],
    quantization: Quantization<'_>,
) -> Result<(Vec<u8>, Vec<Step<'a>>)> {
    check_names(steps.iter())?;
    let mut order: Vec<usize> = (0..steps.len()).collect();
    order.sort_by_key(|&index| steps[index].tensor.bytes.position());
    let mut starts = vec![0; steps.len()];
    if !place(steps, &order, &mut starts) {
        // The format allows no padding. With the widest types first, none is needed.
        order.sort_by_cached_key(|&index| Reverse(alignment(&steps[index])));
        place(steps, &order, &mut starts);
    }

    let mut header = [&[0; 8][..], b"{"].concat();
    let mut metadata = metadata.map(|(text, at)| {
        let cuts = match quantization.removes_old() {
            true => members_to_cut(text, describes_quantization).unwrap_or_default(),
            false => Vec::new(),
        };
        (edited(text.as_bytes(), cuts.into_iter().map(|cut| (cut, "")).collect()), *at)
    });
    for (index, (step, start)) in steps.iter().zip(starts).enumerate() {
        write_metadata(&mut header, metadata.take_if(|(_, at)| *at == index));
        let written = write_entry(model, &mut header, step, start);
        written.with_context(|| step.tensor.quoted())?;
    }
    write_metadata(&mut header, metadata);
    header.pop_if(|last| *last == b',');
    header.push(b'}');
    header.resize(header.len().next_multiple_of(8), b' ');
    let len = header.len() as u64 - 8;
    ensure!(len <= HEADER_LIMIT, "the new header would have {len} bytes, which no reader accepts");
    header[..8].copy_from_slice(&len.to_le_bytes());
    Ok((header, order.into_iter().map(|index| steps[index]).collect()))
}

fn write_entry(model: &Model, header: &mut Vec<u8>, step: &Step<'_>, start: u64) -> Result<()> {
    let name = step.result().name();
    serde_json::to_writer(&mut *header, name)?;
    header.extend(b":{\"dtype\":");
    serde_json::to_writer(&mut *header, &stored_name(&step.storage()))?;
    header.extend(b",\"shape\":");
    serde_json::to_writer(&mut *header, &step.result().shape)?;
    write!(header, ",\"data_offsets\":[{start},{}]", start + step.output_len())?;
    if let Content::Safetensors(old) = &model.file_of(step.tensor).content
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

fn write_metadata(header: &mut Vec<u8>, metadata: Option<(Vec<u8>, usize)>) {
    if let Some((text, _)) = metadata {
        header.extend([b"\"", METADATA.as_bytes(), b"\":", &text, b","].concat());
    }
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
