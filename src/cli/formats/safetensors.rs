//! safetensors: a little-endian length, a JSON header, and the tensors back to back.
//!
//! The safetensors crate's reader wants the whole file in memory and forgets the header's order, so
//! it supplies only the sizes of the types.

use std::collections::HashSet;
use std::fmt;

use crate::{Dtype, Endian, Format};
use anyhow::{Context, Result, bail, ensure};
use globset::{Glob, GlobSet};
use serde::de::value::{Error as ValueError, StrDeserializer};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::{check_data_len, count_elements, read_header, refuse_other_format};
use crate::cli::args::{dtype_name, dtype_named};
use crate::cli::input::Input;
use crate::cli::pump::{Action, Piece, Plan};

const HEADER_LIMIT: u64 = 100_000_000;
const METADATA: &str = "__metadata__";

/// The `--keep` patterns, and which of them have matched.
pub(crate) struct Keep<'a> {
    globs: &'a [Glob],
    set: GlobSet,
    matched: HashSet<usize>,
}

impl<'a> Keep<'a> {
    pub(crate) fn new(globs: &'a [Glob]) -> Result<Self> {
        Ok(Self { globs, set: GlobSet::new(globs)?, matched: HashSet::new() })
    }

    fn matches(&mut self, name: &str) -> bool {
        let matches = self.set.matches(name);
        self.matched.extend(&matches);
        !matches.is_empty()
    }

    pub(crate) fn unmatched(&self) -> impl Iterator<Item = &Glob> {
        self.globs
            .iter()
            .enumerate()
            .filter(|(i, _)| !self.matched.contains(i))
            .map(|(_, glob)| glob)
    }
}

#[derive(Deserialize, Serialize)]
struct Info {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
    #[serde(flatten)]
    unknown_fields: serde_json::Map<String, serde_json::Value>,
}

impl Info {
    fn parse(json: &RawValue, data_len: u64) -> Result<Self> {
        let info: Self = serde_json::from_str(json.get())?;
        info.check(data_len).map(|()| info)
    }

    fn len(&self) -> u64 {
        self.data_offsets[1] - self.data_offsets[0]
    }

    /// `None` for a type that is newer than the safetensors crate. Its bytes are only copied.
    fn element_bits(&self) -> Option<u64> {
        let dtype =
            safetensors::Dtype::deserialize(StrDeserializer::<ValueError>::new(&self.dtype));
        dtype.ok().map(|dtype| dtype.bitsize() as u64)
    }

    fn float_type(&self) -> Option<Dtype> {
        self.element_bits().and(dtype_named(&self.dtype))
    }

    fn alignment(&self) -> u64 {
        let inferred = || self.len().checked_div(count_elements(&self.shape)?);
        let bytes = self.element_bits().map(|bits| bits / 8).or_else(inferred).unwrap_or(0);
        1 << bytes.max(1).trailing_zeros().min(3)
    }

    fn check(&self, data_len: u64) -> Result<()> {
        let [start, end] = self.data_offsets;
        ensure!(start <= end, "its offsets {start}..{end} run backwards");
        let count = count_elements(&self.shape).context("its shape overflows")?;
        ensure!(
            end <= data_len,
            "its offsets {start}..{end} lie beyond the {data_len} bytes of data; is the file truncated?"
        );
        if let Some(element_bits) = self.element_bits() {
            let bits = count.checked_mul(element_bits).context("its shape overflows")?;
            let (dtype, len) = (&self.dtype, self.len());
            ensure!(
                bits.is_multiple_of(8) && bits / 8 == len,
                "its shape has {count} values of {dtype}, but its offsets span {len} bytes"
            );
        }
        Ok(())
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry<'a> {
    Metadata(&'a RawValue),
    Tensor(Info),
}

/// Collects an object's members in order, duplicates included.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

fn parse(header: &[u8], data_len: u64) -> Result<Vec<(String, Entry<'_>)>> {
    let mut json = serde_json::Deserializer::from_slice(header);
    let members = json.deserialize_map(Members).and_then(|members| json.end().map(|()| members));
    let members = members.context("the header is not valid JSON")?;
    let mut names = HashSet::new();
    if let Some((name, _)) = members.iter().find(|(name, _)| !names.insert(name)) {
        bail!("the header names \"{name}\" twice");
    }
    let mut entries = Vec::with_capacity(members.len());
    for (name, value) in members {
        let parsed = match name.as_str() {
            METADATA => Entry::Metadata(value),
            _ => Entry::Tensor(
                Info::parse(value, data_len).with_context(|| format!("tensor \"{name}\""))?,
            ),
        };
        entries.push((name, parsed));
    }
    Ok(entries)
}

/// `tensors` are in the order of their offsets.
fn check_back_to_back(tensors: &[(&String, &mut Info)], data_len: u64) -> Result<()> {
    let (mut end, mut previous) = (0, "");
    for (name, info) in tensors {
        let start = info.data_offsets[0];
        ensure!(start >= end, "tensors \"{previous}\" and \"{name}\" overlap at offset {start}");
        ensure!(start == end, "there is a gap of {} bytes before tensor \"{name}\"", start - end);
        (end, previous) = (info.data_offsets[1], name);
    }
    check_data_len(end, data_len)
}

pub(crate) fn convert(input: &mut Input, to: Dtype, keep: &mut Keep<'_>) -> Result<Plan> {
    let start = input.peek()?;
    // A valid length can look like the start of a pickle, so ask only if this is no valid start.
    if start.get(4..8) != Some(&[0; 4])
        || start.get(8).is_some_and(|byte| !b"{ \t\r\n".contains(byte))
    {
        refuse_other_format(start)?;
    }
    let &length =
        start.first_chunk().context("truncated: the file ends within its first 8 bytes")?;
    let header = read_header(input, 8, u64::from_le_bytes(length), HEADER_LIMIT)?;
    let data_start = 8 + header.len() as u64;
    let data_len = input.len().unwrap_or(data_start) - data_start;

    let mut entries = parse(&header, data_len)?;
    let mut tensors: Vec<(&String, &mut Info)> = (entries.iter_mut())
        .filter_map(|(name, entry)| match entry {
            Entry::Tensor(info) => Some((&*name, info)),
            Entry::Metadata(_) => None,
        })
        .collect();
    tensors.sort_by_key(|(_, info)| info.data_offsets);
    check_back_to_back(&tensors, data_len)?;

    let mut moves: Vec<(Piece, &mut Info)> = Vec::with_capacity(tensors.len());
    for (name, info) in tensors {
        let action = match (keep.matches(name), info.float_type()) {
            (false, Some(from)) => {
                info.dtype = dtype_name(to).to_uppercase();
                Action::Convert {
                    from: Format::new(from, Endian::Little),
                    to: Format::new(to, Endian::Little),
                }
            }
            _ => Action::Copy,
        };
        let offset = data_start + info.data_offsets[0];
        moves.push((
            Piece { name: Some(name.clone()), offset, len: Some(info.len()), action },
            info,
        ));
    }
    if !place(&mut moves) {
        // The format allows no padding. With the widest types first, none is needed.
        moves.sort_by_cached_key(|(_, info)| std::cmp::Reverse(info.alignment()));
        place(&mut moves);
    }
    let pieces = moves.into_iter().map(|(piece, _)| piece).collect();
    Ok(Plan { header: write_header(&entries)?, pieces })
}

/// Gives the tensors consecutive offsets, and returns whether each is then aligned.
fn place(tensors: &mut [(Piece, &mut Info)]) -> bool {
    let (mut end, mut aligned) = (0u64, true);
    for (piece, info) in tensors {
        info.data_offsets = [end, end + piece.output_len()];
        aligned &= end.is_multiple_of(info.alignment());
        end = info.data_offsets[1];
    }
    aligned
}

fn write_header(entries: &[(String, Entry<'_>)]) -> Result<Vec<u8>> {
    let mut header = vec![0; 8];
    serde_json::Serializer::new(&mut header)
        .collect_map(entries.iter().map(|(name, entry)| (name, entry)))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let len = header.len() as u64 - 8;
    ensure!(len <= HEADER_LIMIT, "the new header would have {len} bytes, which no reader accepts");
    header[..8].copy_from_slice(&len.to_le_bytes());
    Ok(header)
}
