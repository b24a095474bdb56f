//! safetensors: a little-endian length, a JSON header, and the tensors back to back.
//!
//! The safetensors crate's reader wants the whole file in memory and forgets the header's order, so
//! it supplies only the types' names and sizes.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use safetensors::Dtype as Stored;
use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};

use crate::checkpoint::input::Handle;
use crate::checkpoint::json::for_each_member;
use crate::checkpoint::place::InTensor;
use crate::checkpoint::signatures::refuse_other_format;
use crate::checkpoint::tensor::{ByteRange, IntegerType, Storage, Tensor, count_elements};
use crate::{Dtype, Endian, Format};

pub(crate) const HEADER_LIMIT: u64 = 100_000_000;
/// What a stream may claim to hold, so that no sum of sizes overflows.
const STREAM_LIMIT: u64 = 1 << 60;
pub(crate) const METADATA: &str = "__metadata__";
/// ComfyUI's key in the metadata.
pub(crate) const QUANTIZATION_METADATA: &str = "_quantization_metadata";
/// ModelOpt's key in the metadata, which holds a copy of its config.
pub(crate) const CONFIG_METADATA: &str = "quantization_config";
pub(crate) const FIELDS: [&str; 3] = ["dtype", "shape", "data_offsets"];

#[derive(Default)]
pub(crate) struct ShardHeader {
    /// Its text, and how many tensors stand before it.
    pub(crate) metadata: Option<(Box<str>, usize)>,
    /// The metadata has the key `CONFIG_METADATA`.
    pub(crate) has_config: bool,
    /// The whole entry of each tensor that has more than the usual fields.
    pub(crate) unusual_entries: HashMap<Box<str>, Box<str>>,
    /// For a PyTorch file: the entry that holds the weights, and the other entries that hold tensors.
    pub(crate) choice: Option<(String, Vec<String>)>,
}

/// Appends the file's tensors to `tensors`.
pub(crate) fn read(
    input: &Handle<'_>,
    file: usize,
    tensors: &mut Vec<Tensor>,
) -> Result<ShardHeader> {
    let start = input.peek()?;
    // A valid length can look like the start of a pickle, so ask only if this is no valid start.
    if start.get(4..8) != Some(&[0; 4])
        || start.get(8).is_some_and(|byte| !b"{ \t\r\n".contains(byte))
    {
        refuse_other_format(&start)?;
    }
    let &length =
        start.first_chunk().context("truncated: the file ends within its first 8 bytes")?;
    let text = input.read_header(8, u64::from_le_bytes(length), HEADER_LIMIT)?;
    let offset = 8 + text.len() as u64;
    let data = ByteRange { file, offset, len: input.len().map(|len| len.saturating_sub(offset)) };

    let (mut header, first) = (ShardHeader::default(), tensors.len());
    for_each_member("the header", &text, |name, entry| {
        if name == METADATA {
            let earlier = header.metadata.replace((entry.into(), tensors.len() - first));
            ensure!(earlier.is_none(), "the header names \"{METADATA}\" twice");
            return Ok(());
        }
        let tensor = header.parse_tensor(&name, entry, data);
        tensors.push(tensor.with_context(|| InTensor(name))?);
        Ok(())
    })?;
    drop(text);
    header.has_config = header.metadata([CONFIG_METADATA])[0].is_some();

    check_names(&tensors[first..])?;
    input.expect_end(check_back_to_back(&tensors[first..], offset)?)?;
    Ok(header)
}

/// Refuses what no header could list.
pub(crate) fn check_names(tensors: &[Tensor]) -> Result<()> {
    let mut names = HashSet::from([METADATA]);
    let twice = tensors.iter().find(|tensor| !names.insert(tensor.name()));
    twice.map_or(Ok(()), |tensor| bail!("the header names \"{}\" twice", tensor.label()))
}

/// Returns where the last tensor ends.
fn check_back_to_back(tensors: &[Tensor], data_start: u64) -> Result<u64> {
    let mut in_order: Vec<&Tensor> = tensors.iter().collect();
    in_order.sort_by_key(|tensor| tensor.bytes.position());
    let (mut end, mut previous) = (data_start, Cow::from(""));
    for tensor in in_order {
        let (name, start) = (tensor.label(), tensor.bytes.offset);
        let at = start - data_start;
        ensure!(start >= end, "tensors \"{previous}\" and \"{name}\" overlap at offset {at}");
        ensure!(start == end, "there is a gap of {} bytes before tensor \"{name}\"", start - end);
        (end, previous) = (start + tensor.bytes.len.unwrap_or(0), name);
    }
    Ok(end)
}

impl ShardHeader {
    fn parse_tensor(&mut self, name: &str, entry: &str, data: ByteRange) -> Result<Tensor> {
        let (mut fields, mut unusual) = ([None; 3], false);
        for_each_member("it", entry.as_bytes(), |key, value| {
            match FIELDS.iter().position(|field| *field == key) {
                Some(field) => {
                    ensure!(fields[field].replace(value).is_none(), "it has two of {key}")
                }
                None => unusual = true,
            }
            Ok(())
        })?;
        if unusual {
            self.unusual_entries.insert(name.into(), entry.into());
        }
        let field =
            |index: usize| fields[index].with_context(|| format!("it has no {}", FIELDS[index]));
        let dtype: String = serde_json::from_str(field(0)?).context("its dtype")?;
        let shape: Box<[u64]> = serde_json::from_str(field(1)?).context("its shape")?;
        let [start, end]: [u64; 2] = serde_json::from_str(field(2)?).context("its offsets")?;

        ensure!(start <= end, "its offsets {start}..{end} run backwards");
        let count = count_elements(&shape).context("its shape overflows")?;
        let (len, data_len) = (end - start, data.len.unwrap_or(STREAM_LIMIT));
        ensure!(
            end <= data_len,
            "its offsets {start}..{end} lie beyond the {data_len} bytes of data; is the file truncated?"
        );
        if let Some(element_bits) = element_bits(&dtype) {
            let bits = count.checked_mul(element_bits).context("its shape overflows")?;
            ensure!(
                bits.is_multiple_of(8) && bits / 8 == len,
                "its shape has {count} values of {dtype}, but its offsets span {len} bytes"
            );
        }
        let bytes = ByteRange { offset: data.offset + start, len: Some(len), ..data };
        Ok(Tensor::new(name, shape, storage(dtype), bytes))
    }

    /// The values of some keys in `__metadata__`, as JSON.
    pub(crate) fn metadata<const N: usize>(&self, keys: [&str; N]) -> [Option<&str>; N] {
        let (mut found, text) = ([None; N], self.metadata.as_ref().map_or("", |(text, _)| text));
        // Metadata that is no object has no keys.
        _ = for_each_member(METADATA, text.as_bytes(), |key, value| {
            if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
                found[index] = Some(value);
            }
            Ok(())
        });
        found
    }

    /// All of `__metadata__`, if that is an object. The format demands strings, and any other value stays JSON.
    pub(crate) fn metadata_as_text(&self) -> Option<Vec<(String, String)>> {
        let mut members = Vec::new();
        let read = for_each_member(METADATA, self.metadata.as_ref()?.0.as_bytes(), |key, value| {
            members.push((key, serde_json::from_str(value).unwrap_or_else(|_| value.to_owned())));
            Ok(())
        });
        read.is_ok().then_some(members)
    }
}

/// Whether a key of the metadata is out of date once the model is plain.
pub(crate) fn describes_quantization(key: &str) -> bool {
    [QUANTIZATION_METADATA, CONFIG_METADATA, "auto_gptq_version"].contains(&key)
        || key.starts_with("gptq_")
}

fn stored_type(name: &str) -> Option<Stored> {
    Stored::deserialize(StrDeserializer::<ValueError>::new(name)).ok()
}

/// `None` for a type that is newer than the safetensors crate. Its bytes are only copied.
pub(crate) fn element_bits(name: &str) -> Option<u64> {
    stored_type(name).map(|stored| stored.bitsize() as u64)
}

const FLOATS: [(&str, Dtype); 8] = [
    ("F64", Dtype::F64),
    ("F32", Dtype::F32),
    ("F16", Dtype::F16),
    ("BF16", Dtype::Bf16),
    ("F8_E4M3", Dtype::F8E4M3),
    ("F8_E5M2", Dtype::F8E5M2),
    ("F8_E4M3FNUZ", Dtype::F8E4M3Fnuz),
    ("F8_E5M2FNUZ", Dtype::F8E5M2Fnuz),
];
const INTEGERS: [(&str, bool, usize); 8] = [
    ("I8", true, 1),
    ("I16", true, 2),
    ("I32", true, 4),
    ("I64", true, 8),
    ("U8", false, 1),
    ("U16", false, 2),
    ("U32", false, 4),
    ("U64", false, 8),
];

/// The types whose values can be decoded, under their names in a header.
fn numbers() -> impl Iterator<Item = (&'static str, Storage)> {
    let endian = Endian::Little;
    let floats = FLOATS.map(|(name, dtype)| (name, Storage::Float(Format::new(dtype, endian))));
    let integers = INTEGERS
        .map(|(name, signed, size)| (name, Storage::Integer(IntegerType { signed, size, endian })));
    floats.into_iter().chain(integers)
}

pub(crate) fn storage(name: String) -> Storage {
    let number = numbers().find(|(known, _)| *known == name);
    number.map_or_else(|| Storage::Opaque(name.into()), |(_, storage)| storage)
}

pub(crate) fn float_name(dtype: Dtype) -> &'static str {
    FLOATS.iter().find(|(_, other)| *other == dtype).map_or("U8", |(name, _)| name)
}

pub(crate) fn stored_name(storage: &Storage) -> &str {
    match storage {
        Storage::Opaque(name) => name,
        _ => numbers().find(|(_, number)| number == storage).map_or("U8", |(name, _)| name),
    }
}
