//! `--threads` changes nothing but the speed.

use serde_json::{Value, json};

use crate::checkpoints::{Stored, file, folder, fp8, parse};
use crate::support::Scratch;

fn assert_same_for_any_threads(scratch: &Scratch, command: &str) {
    let run = |threads: &str| {
        let mut summary = scratch.succeeds(&format!("{command} in out --json{threads}")).json();
        summary.as_object_mut().unwrap().retain(|key, _| !key.contains("second"));
        let files = scratch.files_in("out");
        scratch.remove("out");
        (summary, files)
    };
    let (summary, files) = run(" --threads 1");
    for threads in ["", " --threads 2", " --threads 7", " --threads 100000"] {
        let other = run(threads);
        assert_eq!(other.0, summary, "{command} {threads}");
        assert!(other.1 == files, "{command} {threads}");
    }
}

#[test]
fn convert_and_quantize_give_the_same_bytes_and_summary() {
    let mut tensors =
        parse("0.o_proj.weight:F32:1536x1024 norm:F32:7 1.o_proj.weight:BF16:128x256");
    tensors.push(Stored::floats("wild", "F32", &[3], &[1e9, 1e-20, f32::NAN]));
    let scratch = folder(&Value::Null, &tensors);
    scratch.write("in/model-2.safetensors", file(&parse("2.o_proj.weight:F16:128x20480")));
    for command in [
        "convert --to f16 --saturate --convert-all",
        "quantize --scheme fp8-block",
        "quantize --scheme mxfp4",
    ] {
        assert_same_for_any_threads(&scratch, command);
    }
}

#[test]
fn dequantize_gives_the_same_bytes_and_summary() {
    let blocks = parse("m.weight:F8_E4M3:1100x2000 m.weight_scale_inv:F32:9x16");
    assert_same_for_any_threads(&folder(&fp8([128, 128]), &blocks), "dequantize --to f32");
    let experts = parse("m.up_blocks:U8:3x1001x40x16 m.up_scales:U8:3x1001x40");
    assert_same_for_any_threads(&folder(&json!({"quant_method": "mxfp4"}), &experts), "dequantize");
}

#[test]
fn the_first_fault_is_the_one_that_is_told() {
    let mut values = vec![1.0; 128 * 20480];
    values[128 * 20480 - 1] = f32::NAN;
    let late = Stored::floats("0.o_proj.weight", "F32", &[128, 20480], &values);
    let early = Stored::floats("1.o_proj.weight", "F32", &[1, 1], &[f32::NAN]);
    let scratch = folder(&Value::Null, &[late, early]);
    for threads in [1, 5] {
        scratch.fails(
            &format!("quantize in out --scheme fp8-row --threads {threads}"),
            1,
            "0.o_proj",
        );
    }
    assert_eq!(scratch.run("convert in out --to f16 --threads 0").status, Some(2));
}
