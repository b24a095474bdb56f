//! Makes the bytes of little-endian GGUF files. `.ci/gguf` checks against those of other tools.

use lanecast::ggml::{self, BlockType};

/// A name, a type's number, a shape, and bytes.
pub(crate) type Entry = (String, u32, Vec<u64>, Vec<u8>);

pub(crate) fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&(bytes.as_ref().len() as u64).to_le_bytes(), bytes.as_ref()].concat()
}

pub(crate) fn typed(kind: u32, value: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes(), value].concat()
}

pub(crate) fn number(value: u32) -> Vec<u8> {
    typed(4, &value.to_le_bytes())
}

/// It lacks its own type.
pub(crate) fn array(kind: u32, count: u64, items: &[u8]) -> Vec<u8> {
    [&typed(kind, &count.to_le_bytes()), items].concat()
}

pub(crate) fn gguf(metadata: &[(&str, Vec<u8>)], tensors: &[Entry]) -> Vec<u8> {
    let counts = [tensors.len() as u64, metadata.len() as u64].map(u64::to_le_bytes);
    let (mut file, mut data) = ([b"GGUF\x03\0\0\0", counts.as_flattened()].concat(), Vec::new());
    let stated = metadata.iter().find(|(key, _)| *key == "general.alignment");
    let alignment = stated.map_or(32, |(_, value)| value[4].into());
    metadata.iter().for_each(|(key, value)| file.extend([&string(key), &value[..]].concat()));
    for (name, kind, shape, bytes) in tensors {
        let axes = Vec::from_iter(shape.iter().rev().flat_map(|extent| extent.to_le_bytes()));
        file.extend(
            [
                string(name),
                typed(shape.len() as u32, &axes),
                typed(*kind, &(data.len() as u64).to_le_bytes()),
            ]
            .concat(),
        );
        data.extend(bytes);
        data.resize(data.len().next_multiple_of(alignment), 0);
    }
    file.resize(file.len().next_multiple_of(alignment), 0);
    [file, data].concat()
}

/// Between -1 and 1, and the same for the same name.
pub(crate) fn values(name: &str, shape: &[u64]) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(crc32fast::hash(name.as_bytes()).into());
    (0..shape.iter().product::<u64>()).map(|_| random.f32() - random.f32()).collect()
}

pub(crate) fn floats(name: &str, shape: &[u64], values: &[f32]) -> Entry {
    (name.into(), 0, shape.into(), values.iter().flat_map(|value| value.to_le_bytes()).collect())
}

pub(crate) fn plain(name: &str, shape: &[u64]) -> Entry {
    floats(name, shape, &values(name, shape))
}

pub(crate) fn quantized(
    values: &[f32],
    block_type: BlockType,
    importance: Option<&[f32]>,
) -> Vec<u8> {
    let mut bytes = vec![0x31; values.len() / block_type.values() * block_type.bytes()];
    // The types that can only be read keep those bytes.
    _ = ggml::quantize(values, block_type, importance, &mut bytes);
    bytes
}

pub(crate) fn blocks(name: &str, shape: &[u64], block_type: BlockType) -> Entry {
    (
        name.into(),
        block_type.number(),
        shape.into(),
        quantized(&values(name, shape), block_type, None),
    )
}

pub(crate) fn restored(bytes: &[u8], block_type: BlockType) -> Vec<f32> {
    let mut values = vec![0.0; bytes.len() / block_type.bytes() * block_type.values()];
    ggml::dequantize(bytes, block_type, &mut values).unwrap();
    values
}
