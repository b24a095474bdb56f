//! Opens a folder that is made from the input, and reads every tensor. `.ci/fuzz` runs it.
//!
//! The input is the content of each of `FILES` in turn, with a `§` between them. A shard is written
//! in one of the ways that `shard` describes, since random bytes are almost never a valid one. An input
//! that `lone_file` knows is one file of another container instead.
#![no_main]

#[allow(dead_code)]
#[path = "../cli/pickles.rs"]
mod pickles;

use std::fs;
use std::path::Path;

use lanecast::checkpoint::{Checkpoint, OpenOptions, ReadError, ReadErrorKind, TensorView};
use lanecast::{Dtype, Endian, Format};
use serde_json::{Value, json};

const FILES: [&str; 7] = [
    "model.safetensors",
    "config.json",
    "model.safetensors.index.json",
    "sub/more.safetensors",
    "hf_quant_config.json",
    "params.json",
    "sub/config.json",
];
const MOST_BYTES: u64 = 1 << 12;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    if let Some(content) = lone_file(input) {
        let path = folder.path().join("model");
        fs::write(&path, content).unwrap();
        return [Checkpoint::options(), Checkpoint::options().key("a.b")]
            .iter()
            .for_each(|options| read(options, &path));
    }
    fs::create_dir(folder.path().join("sub")).unwrap();
    // The two bytes of `§` in UTF-8.
    let contents =
        input.split(|&byte| byte == 0xA7).map(|part| part.strip_suffix(&[0xC2]).unwrap_or(part));
    for (name, content) in FILES.iter().zip(contents).filter(|(_, content)| !content.is_empty()) {
        let content = if name.ends_with(".json") { content.to_vec() } else { shard(content) };
        fs::write(folder.path().join(name), content).unwrap();
    }
    for options in [Checkpoint::options(), Checkpoint::options().block(4, 8)] {
        read(&options, folder.path());
    }
});

fn read(options: &OpenOptions, path: &Path) {
    match options.clone().allow_overflow(true).open(path) {
        Ok(model) => {
            model.tensors().for_each(|tensor| check(model.tensor(tensor.name()).unwrap()));
            _ = model.tensor("m.weight").inspect_err(check_message);
            assert!(model.warnings().iter().all(|text| !text.contains(char::is_control)));
        }
        Err(error) => check_message(&error),
    }
}

/// A pickle or a .npy file is put into an archive, which is deflated if the input's length is odd.
fn lone_file(input: &[u8]) -> Option<Vec<u8>> {
    let (storage, deflates) = (Vec::from_iter(0..=255), input.len() % 2 == 1);
    match input {
        [b'G', b'G', ..] | [b'P', b'K', ..] | [0x80, _, 0x8A, ..] => Some(input.to_vec()),
        [0x80, ..] => {
            Some(pickles::zip(&[("a/data.pkl", input), ("a/data/0", &storage)], deflates))
        }
        [0x93, ..] => Some(pickles::zip(&[("a.npy", input)], deflates)),
        _ => None,
    }
}

/// After a `!` stands the whole file, and after a `=` its header. Anything else is a list with a
/// line for each tensor, `name dtype 2x3 content`, and perhaps a line of metadata.
fn shard(text: &[u8]) -> Vec<u8> {
    let (header, data) = match text {
        [b'!', file @ ..] => return file.to_vec(),
        [b'=', header @ ..] => (header.to_vec(), vec![0x3C; 16]),
        _ => from_list(&String::from_utf8_lossy(text)),
    };
    [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()
}

fn from_list(list: &str) -> (Vec<u8>, Vec<u8>) {
    let (mut header, mut data) = (json!({}), Vec::new());
    for line in list.lines() {
        if let Ok(metadata @ Value::Object(_)) = serde_json::from_str(line) {
            header["__metadata__"] = metadata;
        } else if let [name, dtype, shape, content @ ..] = &Vec::from_iter(line.splitn(4, ' '))[..]
        {
            let shape = Vec::from_iter(shape.split('x').filter_map(|n| n.parse::<u64>().ok()));
            let digits = dtype.trim_start_matches(char::is_alphabetic).split('_').next();
            let bits = digits.and_then(|digits| digits.parse().ok()).unwrap_or(8);
            let len = shape.iter().fold(bits, |len: u64, &extent| len.saturating_mul(extent)) / 8;
            let (start, len) = (data.len(), len.min(MOST_BYTES) as usize);
            data.extend(content.concat().bytes().chain(0..=255).cycle().take(len));
            header[name] =
                json!({"dtype": dtype, "shape": shape, "data_offsets": [start, start + len]});
        }
    }
    (header.to_string().into(), data)
}

fn check_message(error: &ReadError) {
    assert!(!error.to_string().contains(char::is_control), "{error:?}");
}

/// Once a model is open, a tensor is either refused, or the same however it is read.
fn check(tensor: TensorView<'_>) {
    // A view may repeat one value a million times.
    if tensor.shape().iter().fold(1, |count, &extent| extent.saturating_mul(count)) > 1 << 16 {
        return;
    }
    let bytes = match tensor.to_bytes() {
        Ok(bytes) => bytes,
        Err(error) if error.to_string().contains("compressed data is damaged") => return,
        Err(error) => return assert_eq!(error.kind(), ReadErrorKind::Refused, "{error}"),
    };
    let Some(dtype) = tensor.float_type() else { return };
    let values = tensor.to_vec::<f32>().unwrap();
    assert_eq!(values.len() * dtype.size(), bytes.len());
    let (first, whole) =
        (values.len() / 3, Vec::from_iter(values.iter().flat_map(|x| x.to_le_bytes())));
    let mut part = vec![0; 4 * first];
    tensor.read_values(first as u64, &mut part, Format::new(Dtype::F32, Endian::Little)).unwrap();
    assert_eq!(part, whole[4 * first..8 * first]);
    if let Some(&rows @ 1..) = tensor.shape().first() {
        let mut last = vec![0f32; values.len() / rows];
        tensor.read_rows(rows - 1.., &mut last).unwrap();
        assert!(whole.ends_with(&Vec::from_iter(last.iter().flat_map(|x| x.to_le_bytes()))));
    }
}
