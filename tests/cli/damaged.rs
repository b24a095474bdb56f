//! Broken files get one line that names the cause.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::{Scratch, model, npy, npy_with_header, singles, with_header};

fn refused(extension: &str, content: &[u8], cause: &str) {
    let scratch = Scratch::with(&format!("in.{extension}"), content);
    scratch.fails(&format!("convert in.{extension} out.{extension} --to f16"), 1, cause);
}

fn valid_model() -> Vec<u8> {
    model(&[
        ("a", "F32", &[2, 1], &singles(&[1.0, 2.0])),
        ("b", "U8", &[3], &[1, 2, 3]),
        ("c", "F64", &[], &[0; 8]),
    ])
}

fn valid_array() -> Vec<u8> {
    npy("'<f4'", "False", "(2, 1)", &singles(&[1.0, 2.0]))
}

#[test]
fn other_files_in_place_of_the_weights() {
    for extension in ["safetensors", "npy", "bin"] {
        refused(
            extension,
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
            "Git LFS",
        );
    }
    for extension in ["safetensors", "npy"] {
        refused(extension, b"\x80\x04\x95\x05\0\0\0\0\0\0\0}\x94.", "pickle");
        refused(extension, b"", "empty");
    }
    refused("npy", &valid_model(), "not a .npy file");
}

#[test]
fn truncated_at_any_point() {
    for (extension, file, least) in [("safetensors", valid_model(), 1), ("npy", valid_array(), 6)] {
        for len in (least..16).chain((16..file.len()).rev().step_by(7)) {
            refused(extension, &file[..len], "truncated");
        }
        refused(extension, &[&file[..], &[0; 3]].concat(), "3 bytes follow");
    }
}

#[test]
fn inconsistent_tensors() {
    let entry = |name, shape, offsets| {
        format!(r#""{name}":{{"dtype":"F32","shape":{shape},"data_offsets":{offsets}}}"#)
    };
    for (second, cause) in [
        (entry("b", "[1]", "[2,6]"), r#""a" and "b" overlap"#),
        (entry("b", "[1]", "[8,12]"), "gap of 4 bytes"),
        (entry("b", "[1]", "[8,4]"), "backwards"),
        (entry("b", "[1]", "[4,18446744073709551615]"), "beyond the 12 bytes"),
        (entry("b", "[4294967296,4294967296]", "[4,12]"), "shape overflows"),
        (entry("b", "[4611686018427387906]", "[4,12]"), "shape overflows"),
        (entry("b\\n", "[3]", "[4,12]"), r#"tensor "b\n": its shape has 3 values"#),
        (entry("b", "[-2]", "[4,12]"), r#"tensor "b""#),
        (entry("a", "[2]", "[4,12]"), "twice"),
        ("]".into(), "not valid JSON"),
    ] {
        refused(
            "safetensors",
            &with_header(&format!("{{{},{second}}}", entry("a", "[1]", "[0,4]")), &[0; 12]),
            cause,
        );
    }
}

#[test]
fn oversized_headers() {
    refused("safetensors", &[&100_000_001u64.to_le_bytes()[..], b"{}"].concat(), "limit of 100 MB");
    refused("safetensors", &[0xFF; 16], "limit of 100 MB");
    refused("npy", b"\x93NUMPY\x02\0\xFF\xFF\xFF\xFF{}", "limit of 1 MB");
    refused("npy", &npy_with_header(2, &"(".repeat(900_000), &[]), "nested");
    refused(
        "npy",
        &npy_with_header(1, &format!("{}1{}", "(".repeat(40), ")".repeat(40)), &[]),
        "nested",
    );
    refused("npy", &npy("'<f4'", "False", "(4294967296, 4294967296)", &[]), "shape overflows");
    refused("npy", &npy_with_header(4, "{}", &[]), "version 4.0");
}

const SPLINTERS: &[&str] = &[
    "",
    "0",
    "9",
    "-",
    ",",
    ":",
    "\"",
    "'",
    "[",
    "]",
    "(",
    ")",
    "{",
    "}",
    "\\",
    "é",
    "\u{1b}",
    "1e9",
    "V",
    "U",
    "c",
    "null",
    "18446744073709551615",
    "99999999999999999999",
    "\\N{DASH}",
    "\\U99999999",
    "1j",
    "0x",
    "1_",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_mutated_header_never_panics(
        command in select(&["convert in.safetensors out.safetensors --to f64", "convert in.npy out.npy --to bf16", "swap in.npy out.npy"][..]),
        edits in prop::collection::vec((any::<Index>(), 0..3usize, select(SPLINTERS)), 1..3),
    ) {
        let is_npy = command.contains("npy");
        let (file, start, data) = if is_npy { (valid_array(), 10, 8) } else { (valid_model(), 8, 19) };
        let (header, data) = file[start..].split_at(file.len() - start - data);
        let mut header: Vec<char> = str::from_utf8(header).unwrap().trim().chars().collect();
        for (at, removed, inserted) in edits {
            let at = at.index(header.len());
            header.splice(at..header.len().min(at + removed), inserted.chars());
        }
        let header: String = header.into_iter().collect();
        let scratch = match is_npy {
            true => Scratch::with("in.npy", npy_with_header(1, &header, data)),
            false => Scratch::with("in.safetensors", with_header(&header, data)),
        };
        let run = scratch.run(command);
        if run.status != Some(0) {
            run.assert_failed(1, "error: in.");
        }
        prop_assert_eq!(scratch.names().len(), if run.status == Some(0) { 2 } else { 1 });
        prop_assert!(!run.stderr.contains('\x1B'));
    }
}
