//! GGUF: typed metadata, a list of tensors, and their aligned data.
//!
//! Each tensor is listed as the plain, little-endian one that it stands for, and knows how it is stored.

pub(crate) mod codec;
mod metadata;
mod types;

use std::collections::HashMap;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};

use super::Inventory;
use super::safetensors::check_names;
use crate::Endian;
use crate::checkpoint::input::Handle;
use crate::checkpoint::place::InTensor;
use crate::checkpoint::signatures::refuse_other_format;
use crate::checkpoint::source::{Form, Source, Store};
use crate::checkpoint::tensor::{ByteRange, LITTLE_SINGLES, Storage, Tensor, count_elements};
use codec::{Decoder, HEADER_LIMIT};
pub(crate) use metadata::Metadata;
pub(crate) use types::GgmlType;

pub(crate) const MAGIC: &[u8] = b"GGUF";
/// The keys that place a file in its set: its index, the number of files, and that of their tensors.
pub(crate) const SPLIT: [&str; 3] = ["split.no", "split.count", "split.tensors.count"];
pub(crate) const FILE_TYPE: &str = "general.file_type";
/// What the keys about an imatrix start with.
pub(crate) const IMATRIX_KEYS: &str = "quantize.imatrix.";
/// ComfyUI's loader gives a tensor the shape under this key and the tensor's name.
const TRUE_SHAPE: &str = "comfy.gguf.orig_shape.";
/// ggml has four, and models of video need five.
const MOST_AXES: u64 = 8;

pub(crate) struct GgufHeader {
    pub(crate) version: u32,
    pub(crate) endian: Endian,
    pub(crate) metadata: Metadata,
}

/// The name of the file with this index in a set.
pub(crate) fn split_name(stem: &str, index: u64, count: u64) -> String {
    format!("{stem}-{:05}-of-{count:05}.gguf", index + 1)
}

pub(super) fn read(input: &Handle<'_>, found: &mut Inventory<'_>) -> Result<GgufHeader> {
    let start = input.peek()?;
    if !start.starts_with(MAGIC) {
        refuse_other_format(&start)?;
        bail!("this is not a GGUF file");
    }
    let (scan, len) = (input.scan().context("this is a GGUF file")?, input.len().unwrap_or(0));
    // No version has its low half empty.
    let endian =
        if start[MAGIC.len()..].starts_with(&[0, 0]) { Endian::Big } else { Endian::Little };
    let room = len.min(HEADER_LIMIT);
    let mut header = Decoder { input: scan.take(room), endian, is_cut: room < len };
    let [_, version] = [header.number(MAGIC.len())?, header.number(4)?];
    ensure!(
        matches!(version, 2 | 3),
        "it has version {version} of GGUF, but only 2 and 3 are read"
    );
    let [tensors, keys] = [header.count(24)?, header.count(13)?];
    let metadata = Metadata::read(&mut header, keys)?;
    let entries = (0..tensors).map(|_| read_entry(&mut header, found.file));
    let mut entries = entries.collect::<Result<Vec<_>>>()?;
    let alignment = metadata.alignment()?;
    let data = (room - header.input.limit()).next_multiple_of(alignment);
    place(Vec::from_iter(entries.iter_mut().map(|(tensor, _)| tensor)), data, alignment, len)?;

    let (first, mut shapes) =
        (found.tensors.len(), HashMap::<_, _>::from_iter(metadata.json(TRUE_SHAPE)));
    for (stored, kind) in entries {
        let context = InTensor::from(&stored);
        let shape = shapes
            .remove(stored.name())
            .map(|shape| serde_json::from_value(shape).unwrap_or_default());
        add(stored, kind, shape, endian, found).context(context)?;
    }
    drop(shapes);
    check_names(&found.tensors[first..])?;
    Ok(GgufHeader { version: version as u32, endian, metadata })
}

/// Its offset still counts from the start of the data.
fn read_entry(header: &mut Decoder<impl Read>, file: usize) -> Result<(Tensor, GgmlType)> {
    let name =
        String::from_utf8(header.string()?).ok().context("the name of a tensor is not UTF-8")?;
    let mut rest = || {
        let axes = header.number(4)?;
        ensure!(axes <= MOST_AXES, "it has {axes} axes, over the limit of {MOST_AXES}");
        let mut shape = (0..axes).map(|_| header.number(8)).collect::<Result<Vec<_>>>()?;
        shape.reverse();
        let (number, offset) = (header.number(4)? as u32, header.number(8)?);
        let kind = GgmlType::from_number(number)
            .with_context(|| format!("its type {number} is unknown, and so is its size"))?;
        let (storage, row, [block, _]) =
            (kind.storage(header.endian), shape.last().map_or(1, |&row| row), kind.block());
        ensure!(
            row.is_multiple_of(block),
            "its rows of {row} values are not whole blocks of {}",
            storage.name()
        );
        let len = count_elements(&shape)
            .and_then(|count| kind.len_of(count))
            .context("its shape overflows")?;
        Ok((Tensor::new(&*name, shape, storage, ByteRange { file, offset, len: Some(len) }), kind))
    };
    rest().with_context(|| InTensor(name.clone()))
}

/// Makes the offsets count from the start of the file, which has `len` bytes.
fn place(mut tensors: Vec<&mut Tensor>, data: u64, alignment: u64, len: u64) -> Result<()> {
    tensors.sort_by_key(|tensor| tensor.bytes.position());
    let (mut end, mut previous) = (data, None::<&Tensor>);
    for tensor in tensors {
        let ByteRange { offset, len: bytes, .. } = tensor.bytes;
        ensure!(
            offset.is_multiple_of(alignment),
            "{} does not start at a multiple of {alignment} bytes",
            tensor.quoted()
        );
        tensor.bytes.offset = data.saturating_add(offset);
        if let Some(previous) = previous.filter(|_| tensor.bytes.offset < end) {
            bail!("{} and {} overlap", previous.quoted(), tensor.quoted());
        }
        end = tensor.bytes.offset.saturating_add(bytes.unwrap_or(0));
        ensure!(
            end <= len,
            "truncated: {} ends at byte {end}, but there are {len}",
            tensor.quoted()
        );
        previous = Some(tensor);
    }
    Ok(())
}

fn add(
    stored: Tensor,
    kind: GgmlType,
    shape: Option<Box<[u64]>>,
    endian: Endian,
    found: &mut Inventory<'_>,
) -> Result<()> {
    let shape = shape.unwrap_or_else(|| stored.extents().into());
    ensure!(
        count_elements(&shape) == stored.count(),
        "the shape under {TRUE_SHAPE} has another number of values"
    );
    let (storage, form, len) = match kind {
        GgmlType::Blocks(block_type) => (
            Storage::Float(LITTLE_SINGLES),
            Form::Blocks(block_type),
            stored.count().and_then(|count| count.checked_mul(4)),
        ),
        GgmlType::Other(_) => (kind.storage(Endian::Little), Form::Contiguous, stored.bytes.len),
    };
    let (store, swap) = (
        Store::Plain { offset: stored.bytes.offset },
        (endian == Endian::Big).then(|| kind.fields()).flatten(),
    );
    let bytes = found.sources.add(
        found.file,
        len.context("its shape overflows")?,
        Source { store, first: 0, form, swap },
    )?;
    let plain = Tensor::new(stored.name(), shape, storage, bytes);
    found.tensors.push(Tensor { in_gguf: Some(stored.into()), ..plain });
    Ok(())
}
