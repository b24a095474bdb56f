//! safetensors: a little-endian length, a JSON header, and the tensors back to back.
//!
//! The safetensors crate's reader wants the whole file in memory and forgets the header's order, so
//! it supplies only the types' names and sizes.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use safetensors::Dtype as Stored;
use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};

use super::json::{edited, for_each_member, members_to_cut};
use super::plan::check_names;
use super::signatures::refuse_other_format;
use super::{Quantization, read_header};
use crate::checkpoint::input::Input;
use crate::checkpoint::tensor::{ByteRange, Integer, Storage, Tensor, count_elements};
use crate::checkpoint::text::shorten;
use crate::checkpoint::write::recipe::Step;
use crate::{Dtype, Endian, Format};

const HEADER_LIMIT: u64 = 100_000_000;
/// What a stream may claim to hold, so that no sum of sizes overflows.
const STREAM_LIMIT: u64 = 1 << 60;
const METADATA: &str = "__metadata__";
/// ComfyUI's key in the metadata.
pub(crate) const QUANTIZATION_METADATA: &str = "_quantization_metadata";
/// ModelOpt's key in the metadata, which holds a copy of its config.
pub(crate) const CONFIG_METADATA: &str = "quantization_config";
const FIELDS: [&str; 3] = ["dtype", "shape", "data_offsets"];

#[derive(Default)]
pub(crate) struct Header {
    /// Its text, and how many tensors stand before it.
    metadata: Option<(Box<str>, usize)>,
    /// The metadata has the key `CONFIG_METADATA`.
    pub(crate) has_config: bool,
    /// The whole entry of each tensor that has more than the usual fields.
    unusual_entries: HashMap<Box<str>, Box<str>>,
}

/// Appends the file's tensors to `tensors`.
pub(super) fn read(input: &mut Input, file: usize, tensors: &mut Vec<Tensor>) -> Result<Header> {
    let start = input.peek()?;
    // A valid length can look like the start of a pickle, so ask only if this is no valid start.
    if start.get(4..8) != Some(&[0; 4])
        || start.get(8).is_some_and(|byte| !b"{ \t\r\n".contains(byte))
    {
        refuse_other_format(&start)?;
    }
    let &length =
        start.first_chunk().context("truncated: the file ends within its first 8 bytes")?;
    let text = read_header(input, 8, u64::from_le_bytes(length), HEADER_LIMIT)?;
    let offset = 8 + text.len() as u64;
    let data = ByteRange { file, offset, len: input.len().map(|len| len.saturating_sub(offset)) };

    let (mut header, first) = (Header::default(), tensors.len());
    for_each_member("the header", &text, |name, entry| {
        if name == METADATA {
            let earlier = header.metadata.replace((entry.into(), tensors.len() - first));
            ensure!(earlier.is_none(), "the header names \"{METADATA}\" twice");
            return Ok(());
        }
        let tensor = header.parse_tensor(&name, entry, data);
        tensors.push(tensor.with_context(|| format!("tensor \"{}\"", shorten(&name)))?);
        Ok(())
    })?;
    drop(text);
    header.has_config = header.metadata([CONFIG_METADATA])[0].is_some();

    let mut names = HashSet::new();
    if let Some(tensor) = tensors[first..].iter().find(|tensor| !names.insert(tensor.name())) {
        bail!("the header names \"{}\" twice", tensor.label());
    }
    input.expect_end(check_back_to_back(&tensors[first..], offset)?)?;
    Ok(header)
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

impl Header {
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
        Ok(Tensor { name: Some(name.into()), shape: Some(shape), storage: storage(dtype), bytes })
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

    /// The new header, which lists `steps` in their order, and the order of the data. That stays as
    /// it was, if it can.
    pub(super) fn plan<'a>(
        &self,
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
        let mut metadata = self.metadata.as_ref().map(|(text, at)| {
            let cuts = match quantization {
                Quantization::Remove => {
                    let is_stale =
                        |key: &str| key == QUANTIZATION_METADATA || key == CONFIG_METADATA;
                    members_to_cut(text, is_stale).unwrap_or_default()
                }
                Quantization::Keep | Quantization::Set(_) => Vec::new(),
            };
            (edited(text.as_bytes(), cuts.into_iter().map(|cut| (cut, "")).collect()), *at)
        });
        for (index, (step, start)) in steps.iter().zip(starts).enumerate() {
            write_metadata(&mut header, metadata.take_if(|(_, at)| *at == index));
            let written = self.write_entry(&mut header, step, start);
            written.with_context(|| step.tensor.quoted())?;
        }
        write_metadata(&mut header, metadata);
        header.pop_if(|last| *last == b',');
        header.push(b'}');
        header.resize(header.len().next_multiple_of(8), b' ');
        let len = header.len() as u64 - 8;
        ensure!(
            len <= HEADER_LIMIT,
            "the new header would have {len} bytes, which no reader accepts"
        );
        header[..8].copy_from_slice(&len.to_le_bytes());
        Ok((header, order.into_iter().map(|index| steps[index]).collect()))
    }

    fn write_entry(&self, header: &mut Vec<u8>, step: &Step<'_>, start: u64) -> Result<()> {
        let name = step.result().name();
        serde_json::to_writer(&mut *header, name)?;
        header.extend(b":{\"dtype\":");
        serde_json::to_writer(&mut *header, &stored_name(&step.storage()))?;
        header.extend(b",\"shape\":");
        serde_json::to_writer(&mut *header, &step.result().shape)?;
        write!(header, ",\"data_offsets\":[{start},{}]", start + step.output_len())?;
        if let Some(entry) = self.unusual_entries.get(name) {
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

fn stored_type(name: &str) -> Option<Stored> {
    Stored::deserialize(StrDeserializer::<ValueError>::new(name)).ok()
}

/// `None` for a type that is newer than the safetensors crate. Its bytes are only copied.
fn element_bits(name: &str) -> Option<u64> {
    stored_type(name).map(|stored| stored.bitsize() as u64)
}

fn storage(name: String) -> Storage {
    let endian = Endian::Little;
    let float = |dtype| Storage::Float(Format::new(dtype, endian));
    let integer = |signed, stored: Stored| {
        Storage::Integer(Integer { signed, size: stored.bitsize() / 8, endian })
    };
    match stored_type(&name) {
        Some(Stored::F64) => float(Dtype::F64),
        Some(Stored::F32) => float(Dtype::F32),
        Some(Stored::F16) => float(Dtype::F16),
        Some(Stored::BF16) => float(Dtype::Bf16),
        Some(Stored::F8_E4M3) => float(Dtype::F8E4M3),
        Some(Stored::F8_E5M2) => float(Dtype::F8E5M2),
        Some(Stored::F8_E4M3FNUZ) => float(Dtype::F8E4M3Fnuz),
        Some(Stored::F8_E5M2FNUZ) => float(Dtype::F8E5M2Fnuz),
        Some(stored @ (Stored::I8 | Stored::I16 | Stored::I32 | Stored::I64)) => {
            integer(true, stored)
        }
        Some(stored @ (Stored::U8 | Stored::U16 | Stored::U32 | Stored::U64)) => {
            integer(false, stored)
        }
        _ => Storage::Opaque(name.into()),
    }
}

fn stored_name(storage: &Storage) -> Cow<'_, str> {
    match storage {
        Storage::Float(format) => Cow::from(match format.dtype() {
            Dtype::F64 => "F64",
            Dtype::F32 => "F32",
            Dtype::F16 => "F16",
            Dtype::Bf16 => "BF16",
            Dtype::F8E4M3 => "F8_E4M3",
            Dtype::F8E5M2 => "F8_E5M2",
            Dtype::F8E4M3Fnuz => "F8_E4M3FNUZ",
            Dtype::F8E5M2Fnuz => "F8_E5M2FNUZ",
        }),
        Storage::Integer(_) => storage.name().to_uppercase().into(),
        Storage::Opaque(name) => Cow::from(&**name),
        Storage::Untyped => "U8".into(),
    }
}
