use serde_json::{Value, json};

use crate::support::{Scratch, halves, model, singles, tensor, with_header};

const CONVERT: &str = "convert in.safetensors out.safetensors";

fn header(file: &[u8]) -> Value {
    let len = u64::from_le_bytes(*file.first_chunk().unwrap()) as usize;
    assert_eq!(len % 8, 0, "the data is not aligned");
    serde_json::from_slice(&file[8..8 + len]).unwrap()
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn floats_are_converted_and_all_else_stays() {
    let scratch = Scratch::with(
        "in.SafeTensors",
        model(&[
            ("z.ids", "I64", &[1], &[1; 8]),
            ("double", "F64", &[], &1.5f64.to_le_bytes()),
            ("single", "F32", &[1, 2], &singles(&[1.0, -2.0])),
            ("empty", "F32", &[0, 3], &[]),
            ("half", "F16", &[1], &halves(&[0x3C00])),
            ("brain", "BF16", &[1], &halves(&[0x7F81])),
            ("nibbles", "F4", &[2], &[9]),
        ]),
    );
    scratch.succeeds("convert in.SafeTensors out.safetensors --to bf16");
    let file = scratch.read("out.safetensors");
    let want = json!({
        "__metadata__": {"z": "1", "a": "é\n"},
        "z.ids": {"dtype": "I64", "shape": [1], "data_offsets": [0, 8]},
        "double": {"dtype": "BF16", "shape": [], "data_offsets": [8, 10]},
        "single": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [10, 14]},
        "empty": {"dtype": "BF16", "shape": [0, 3], "data_offsets": [14, 14]},
        "half": {"dtype": "BF16", "shape": [1], "data_offsets": [14, 16]},
        "brain": {"dtype": "BF16", "shape": [1], "data_offsets": [16, 18]},
        "nibbles": {"dtype": "F4", "shape": [2], "data_offsets": [18, 19]},
    });
    assert_eq!(header(&file).to_string(), want.to_string());
    assert!(file.ends_with(
        &[vec![1; 8], halves(&[0x3FC0, 0x3F80, 0xC000, 0x3F80, 0x7F81]), vec![9]].concat()
    ));
    assert_eq!(tensor(&file, "single").0, "BF16");
}

#[test]
fn a_tensor_moves_if_it_would_be_misaligned() {
    let tensors: &[(_, _, &[u64], &[u8])] = &[
        ("flag", "BOOL", &[1], &[1]),
        ("a", "F32", &[1], &singles(&[1.0])),
        ("ids", "I64", &[1], &[2; 8]),
        ("b", "F32", &[1], &singles(&[2.0])),
    ];
    let scratch = Scratch::with("in.safetensors", model(tensors));
    scratch.succeeds(&format!("{CONVERT} --to f16"));
    let file = scratch.read("out.safetensors");
    assert_eq!(keys(&header(&file)), ["__metadata__", "flag", "a", "ids", "b"]);
    assert!(file.ends_with(&[vec![2; 8], halves(&[0x3C00, 0x4000]), vec![1]].concat()));
    assert_eq!((tensor(&file, "flag").1, tensor(&file, "b").1), (vec![1], halves(&[0x4000])));
}

#[test]
fn the_header_and_the_data_each_keep_their_order() {
    let text = r#" { "b": {"dtype":"F32","shape":[1],"data_offsets":[4,8],"note":1},
        "new": {"dtype":"F128","shape":[1],"data_offsets":[8,24]},
        "a": {"dtype":"F32","shape":[1],"data_offsets":[0,4]}, "__metadata__": null }  "#;
    let scratch = Scratch::with(
        "in.safetensors",
        with_header(text, &[singles(&[1.0, 2.0]), vec![7; 16]].concat()),
    );
    scratch.succeeds(&format!("{CONVERT} --to f64"));
    let file = scratch.read("out.safetensors");
    assert_eq!(keys(&header(&file)), ["b", "new", "a", "__metadata__"]);
    assert_eq!(
        (&header(&file)["b"]["note"], &header(&file)["new"]["dtype"]),
        (&json!(1), &json!("F128"))
    );
    assert!(file.ends_with(&[1f64.to_le_bytes(), 2f64.to_le_bytes(), [7; 8], [7; 8]].concat()));
}

#[test]
fn a_file_without_tensors_is_ordinary() {
    let scratch = Scratch::with("in.safetensors", with_header("{}", &[]));
    scratch.succeeds(&format!("{CONVERT} --to f16"));
    assert_eq!(scratch.read("out.safetensors"), with_header("{}      ", &[]));
}

#[test]
fn a_header_length_that_looks_like_a_pickle_is_ordinary() {
    let scratch = Scratch::with("in.safetensors", with_header(&format!("{:640}", "{}"), &[]));
    assert!(scratch.read("in.safetensors").starts_with(b"\x80\x02"));
    scratch.succeeds(&format!("{CONVERT} --to f16"));
}

fn lossy() -> Scratch {
    let tensors: &[(_, _, &[u64], &[u8])] = &[
        ("h.0/norm", "F32", &[2], &singles(&[1e9, 0.1])),
        ("evil\u{1b}[2J\n\u{9b}\u{202e}", "F32", &[4], &singles(&[f32::NAN, 1e-9, 1e-9, 1.0])),
        ("fine", "F32", &[2], &singles(&[0.1, 1.0])),
    ];
    Scratch::with("in.safetensors", model(tensors))
}

#[test]
fn losses_are_listed_with_escaped_names() {
    let run = lossy().succeeds(&format!("{CONVERT} --to f16 --allow-overflow"));
    let lines: Vec<_> = run.stderr.lines().collect();
    assert!(lines[0].starts_with("read ") && lines[0].ends_with("/s)") && run.stdout.is_empty());
    let want = [
        "8 values to f16: 5 inexact, 1 NaN, 1 overflowed, 2 underflowed to zero",
        "  h.0/norm: 0 NaN, 1 overflowed, 0 underflowed to zero",
        r"  evil\u{1b}[2J\n\u{9b}\u{202e}: 1 NaN, 0 overflowed, 2 underflowed to zero",
        "warning: 1 value overflowed f16 in h.0/norm; use --to bf16, or --keep them; --saturate clips such \
         values, and --allow-overflow writes them as they round",
    ];
    assert_eq!(lines[1..], want);
}

/// Scripts rely on these keys. New ones may be added; none of these may change.
#[test]
fn json_has_the_documented_keys() {
    let scratch = lossy();
    let mut json = scratch
        .succeeds(&format!(
            "{CONVERT} --to f16 --allow-overflow --json --backend scalar --keep evil* --keep x"
        ))
        .json();
    assert!(json["seconds"].take().as_f64().unwrap() > 0.0);
    assert_eq!(json["warnings"].take()[0], "--keep 'x' matches no tensor");
    let want = json!({
        "input": "in.safetensors", "output": "out.safetensors", "to": "f16", "backend": "scalar",
        "written": true, "seconds": null, "warnings": null,
        "input_bytes": scratch.read("in.safetensors").len(), "output_bytes": scratch.read("out.safetensors").len(),
        "values": 4, "nan": 0, "overflowed": 1, "underflowed": 0, "inexact": 3,
        "tensors": [{
            "file": "in.safetensors", "name": "h.0/norm", "from": "f32",
            "values": 2, "nan": 0, "overflowed": 1, "underflowed": 0, "inexact": 2,
        }],
    });
    assert_eq!(json, want);
}

#[test]
fn strict_writes_nothing_after_an_overflow() {
    let scratch = lossy();
    let run = scratch.run(&format!("{CONVERT} --to f16 --strict --json"));
    assert_eq!((run.status, &run.json()["written"]), (Some(1), &json!(false)));
    assert!(run.stderr.contains("h.0/norm") && run.stderr.contains("error: nothing was written"));
    assert_eq!(scratch.names(), ["in.safetensors"]);

    let run = scratch.succeeds(&format!("{CONVERT} --to f16 --strict --keep *norm"));
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    assert_eq!(
        tensor(&scratch.read("out.safetensors"), "h.0/norm"),
        ("F32".into(), singles(&[1e9, 0.1]))
    );
}

#[test]
fn flags_that_do_not_apply_are_refused() {
    let scratch = lossy();
    scratch.fails("swap in.safetensors out.safetensors", 1, "always little-endian");
    scratch.fails(&format!("{CONVERT} --to f16 --output-endian big"), 2, "always little-endian");
    scratch.fails(&format!("{CONVERT} --to f16 --from f32"), 2, "--from");
    scratch.fails("convert in.safetensors out.npy --to f16", 1, "holds one tensor");
    scratch.fails("convert in.safetensors out.pt --to f16", 2, "not written");
}
