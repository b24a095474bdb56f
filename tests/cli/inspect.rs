use serde_json::json;

use crate::checkpoints::{Stored, file};
use crate::support::{Scratch, halves, matrices, model, npy, singles};

fn mixed() -> Scratch {
    let mut long = vec![0.5; 100_000];
    (long[70_000], long[99_999]) = (-1e9, 1e-9);
    let scratch = Scratch::with(
        "in/a.safetensors",
        model(&[("ids", "I64", &[1], &[1; 8]), ("long", "F32", &[2, 50_000], &singles(&long))]),
    );
    scratch.write(
        "in/b.safetensors",
        model(&[
            ("mask", "F16", &[4], &halves(&[0xFC00, 0x7E00, 0xC000, 0x3C00])),
            ("tiny", "F64", &[], &(-1e-300f64).to_le_bytes()),
            ("empty", "BF16", &[0], &[]),
        ]),
    );
    scratch
}

/// Scripts rely on these keys. New ones may be added; none of these may change.
#[test]
fn json_has_the_documented_keys() {
    let scratch = mixed();
    let float = |file,
                 name,
                 dtype,
                 shape,
                 bytes,
                 max_abs,
                 [nan, overflowed, underflowed]: [u8; 3]| {
        json!({
            "file": file, "name": name, "dtype": dtype, "shape": shape, "bytes": bytes, "quantized": false,
            "max_abs": max_abs, "nan": nan, "f16_overflowed": overflowed, "f16_underflowed": underflowed,
        })
    };
    let (a, b) = ("in/a.safetensors", "in/b.safetensors");
    let share = |bytes| json!({"tensors": 1, "bytes": bytes});
    let mut want = json!({
        "input": "in", "input_bytes": scratch.read(a).len() + scratch.read(b).len(),
        "types": {"i64": share(8), "f32": share(400_000), "f16": share(8), "f64": share(8), "bf16": share(0)},
        "quantization": null, "warnings": [],
        "tensors": [
            {"file": a, "name": "ids", "dtype": "i64", "shape": [1], "bytes": 8, "quantized": false},
            float(a, "long", "f32", json!([2, 50_000]), 400_000, 1e9, [0, 1, 1]),
            float(b, "mask", "f16", json!([4]), 8, 2.0, [1, 0, 0]),
            float(b, "tiny", "f64", json!([]), 8, 1e-300, [0, 0, 1]),
            float(b, "empty", "bf16", json!([0]), 0, 0.0, [0, 0, 0]),
        ],
    });
    want["tensors"][2]["infinite"] = 1.into();
    assert_eq!(scratch.succeeds("inspect in --json").json(), want);
    assert_eq!(scratch.names(), ["in"]);
}

#[test]
fn text_lists_what_f16_would_damage_or_every_tensor() {
    let scratch = mixed();
    let want = "\
in/a.safetensors: 2 tensors, 400.18 kB
      bytes  tensors  type
  400.00 kB        1  f32
        8 B        1  i64
quantisation: none
f16 would overflow values in 1 tensor, and flush values to zero in 1; NaNs are in 0
  type       shape  max abs  NaN  overflow  flush  tensor
   f32  [2, 50000]  1.000e9    0         1      1  long
";
    assert_eq!(scratch.succeeds("inspect in/a.safetensors").text(), want);
    assert!(!scratch.succeeds("inspect in").text().contains("ids"));
    assert!(scratch.succeeds("inspect in --tensors").text().contains("in/a.safetensors: ids"));
}

#[test]
fn the_quantisation_is_named() {
    let scratch =
        Scratch::with("in/a.sft", matrices("m.weight:F8_E4M3 m.weight_scale:F32 m.bias:F32"));
    assert!(scratch.succeeds("inspect in").text().contains("quantisation: fp8, in 2 tensors"));
    scratch.write("in/config.json", r#"{"quantization_config": {"quant_method": "modelopt"}}"#);
    let json = scratch.succeeds("inspect in --json").json();
    assert_eq!(json["quantization"], "modelopt");
    assert_eq!([0, 1, 2].map(|i| json["tensors"][i]["quantized"] == true), [true, true, false]);
}

#[test]
fn it_takes_whatever_convert_takes() {
    let big_endian = [1f32, -3.0].map(f32::to_be_bytes).concat();
    let scratch = Scratch::with("in.npy", npy("'>f4'", "True", "(2,)", &big_endian));
    scratch.write("raw", &big_endian);
    for run in [
        scratch.run("inspect in.npy --json"),
        scratch.run("inspect raw --from f32 --input-endian big --json"),
        scratch.piped("inspect - --from f32 --input-endian big --json", &big_endian),
        scratch.piped("inspect - --format npy --json", &scratch.read("in.npy")),
    ] {
        let row = run.json()["tensors"][0].take();
        assert_eq!(
            (&row["name"], &row["shape"], &row["max_abs"]),
            (&json!(null), &json!([2]), &json!(3.0))
        );
    }
    scratch.fails("inspect raw", 2, "needs --from");
    scratch.fails("inspect in.npy --from f16", 1, "--from says f16");
    let integers = npy("'<i2'", "False", "(2,)", &[0; 4]);
    scratch
        .piped("inspect - --format npy", &integers[..integers.len() - 1])
        .assert_failed(1, "truncated");
}

#[test]
fn infinities_and_the_nans_of_scales_are_shown() {
    let scratch = mixed();
    let text = scratch.succeeds("inspect in/b.safetensors").text().to_owned();
    assert!(
        text.contains("NaNs are in 1, and infinities in 1\n") && text.contains("infinite  tensor"),
        "{text}"
    );
    for (codes, scale) in [
        ("m.weight_packed:U8:2x16", ("m.weight_scale", "U8")),
        ("m.weight:I8:2x16", ("m.scale", "F8_E8M0")),
    ] {
        let tensors =
            [Stored::parse(codes), Stored::new(scale.0, scale.1, &[2, 1], vec![128, 255])];
        let rows = Scratch::with("in.sft", file(&tensors)).succeeds("inspect in.sft --json").json()
            ["tensors"]
            .take();
        assert_eq!((&rows[1]["nan"], &rows[1]["max_abs"]), (&json!(1), &json!(2.0)));
        assert_eq!(rows[0]["dequantized"]["nan"], 32);
    }
}

#[test]
fn what_f16_loses_of_a_weight_is_what_dequantize_counts() {
    let codes = Stored::floats("m.weight", "F8_E4M3", &[3, 2], &[448.0, 1.0, 2.0, 0.5, 448.0, 1.0]);
    let scales = Stored::floats("m.weight_scale", "F32", &[3, 1], &[1e3, 1e-9, 1e37]);
    let scratch = Scratch::with("in.sft", file(&[codes, scales]));
    let row = scratch.succeeds("inspect in.sft --json").json()["tensors"][0].take();
    let counted =
        scratch.succeeds("dequantize in.sft out.sft --to f16 --json --allow-overflow").json();
    assert_eq!([&row["f16_overflowed"], &row["f16_underflowed"]], [3, 2]);
    assert_eq!([&counted["overflowed"], &counted["underflowed"]], [3, 2]);
    assert_eq!((&row["max_abs"], &row["dequantized"]["infinite"]), (&json!(448.0), &json!(1)));
}
