//! Makes the bytes of PyTorch's files. The Python tests read those that `torch.save` itself writes.

use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;

pub(crate) fn zip(members: &[(&str, &[u8])], deflates: bool) -> Vec<u8> {
    let (mut file, mut directory) = (Vec::new(), Vec::new());
    for (name, content) in members {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        let stored = match deflates {
            true => encoder.write_all(content).and_then(|()| encoder.finish()).unwrap(),
            false => content.to_vec(),
        };
        let numbers = [
            crc32fast::hash(content),
            stored.len() as u32,
            content.len() as u32,
            name.len() as u32,
        ];
        let fields = [
            &[20, 0, 0, 0, 8 * u8::from(deflates), 0, 0, 0, 33, 0],
            numbers.map(u32::to_le_bytes).as_flattened(),
        ]
        .concat();
        let offset = (file.len() as u32).to_le_bytes();
        directory.extend(
            [b"PK\x01\x02\x14\0", &fields[..], &[0; 10], &offset, name.as_bytes()].concat(),
        );
        file.extend([b"PK\x03\x04", &fields[..], name.as_bytes(), &stored].concat());
    }
    let numbers = [0, members.len() as u32 * 0x10001, directory.len() as u32, file.len() as u32];
    [&file[..], &directory, b"PK\x05\x06", numbers.map(u32::to_le_bytes).as_flattened(), &[0; 2]]
        .concat()
}

pub(crate) fn text(text: &str) -> Vec<u8> {
    [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

fn integer(integer: u64) -> Vec<u8> {
    [&b"\x8A\x08"[..], &integer.to_le_bytes()].concat()
}

fn tuple(items: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    [b"(", &Vec::from_iter(items).concat()[..], b"t"].concat()
}

pub(crate) fn dict(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let entries = entries.iter().flat_map(|(key, value)| [text(key), value.to_vec()]);
    [b"}(", &Vec::from_iter(entries).concat()[..], b"u"].concat()
}

pub(crate) fn call(
    module: &str,
    name: &str,
    arguments: impl IntoIterator<Item = Vec<u8>>,
) -> Vec<u8> {
    [format!("c{module}\n{name}\n").as_bytes(), &tuple(arguments), b"R"].concat()
}

/// Some f32s of the storage "0".
pub(crate) fn view(first: u64, shape: &[u64], strides: &[u64]) -> Vec<u8> {
    let storage = tuple([
        text("storage"),
        b"ctorch\nFloatStorage\n".into(),
        text("0"),
        text("cpu"),
        integer(6),
    ]);
    let [shape, strides] = [shape, strides].map(|axes| tuple(axes.iter().copied().map(integer)));
    let arguments =
        [[&storage[..], b"Q"].concat(), integer(first), shape, strides, vec![0x89], dict(&[])];
    call("torch._utils", "_rebuild_tensor_v2", arguments)
}

pub(crate) fn pickle(object: &[u8]) -> Vec<u8> {
    [b"\x80\x02", object, b"."].concat()
}

pub(crate) fn torch_zip(object: &[u8], storage: &[u8]) -> Vec<u8> {
    zip(&[("a/data.pkl", &pickle(object)), ("a/data/0", storage)], false)
}

/// The format from before PyTorch 1.6.
pub(crate) fn torch_legacy(object: &[u8], storage: &[u8]) -> Vec<u8> {
    let magic = b"\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
    let pickles = [magic, &integer(1001)[..], &dict(&[]), object, &tuple([text("0")])].map(pickle);
    [&pickles.concat()[..], &(storage.len() as u64 / 4).to_le_bytes(), storage].concat()
}
