//! Tensors that describe a weight, and so are read with the headers. Each has a limit on its size.

use anyhow::{Result, ensure};

use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::checkpoint::values::widen::{WIDENED, widen};

const JSON_LIMIT: u64 = 64_000;

fn read(tensor: &Tensor, most_bytes: u64, reader: &mut Reader<'_>) -> Result<Vec<u8>> {
    let (name, len) = (tensor.quoted(), tensor.bytes.len.unwrap_or(0));
    ensure!(len <= most_bytes, "{name} has {len} bytes, over the limit of {most_bytes}");
    let mut bytes = vec![0; len as usize];
    reader.read_at(tensor.bytes, 0, &mut bytes).map(|()| bytes)
}

pub(super) fn read_json(tensor: &Tensor, reader: &mut Reader<'_>) -> Result<Vec<u8>> {
    read(tensor, JSON_LIMIT, reader)
}

/// The values of a tensor that may have `most` of them.
pub(super) fn read_integers(
    tensor: &Tensor,
    most: u64,
    reader: &mut Reader<'_>,
) -> Result<Vec<i64>> {
    let (storage, width) = (&tensor.storage, tensor.storage.width());
    ensure!(matches!(storage, Storage::Integer(_)), "{} holds no integers", tensor.quoted());
    let (mut integers, mut doubles) = (Vec::new(), [0.0; WIDENED]);
    for bytes in read(tensor, most * width as u64, reader)?.chunks(WIDENED * width) {
        integers.extend(widen(bytes, storage, &mut doubles)?.iter().map(|&value| value as i64));
    }
    Ok(integers)
}
