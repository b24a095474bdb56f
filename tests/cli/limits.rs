//! Large headers and long command lines work under a cap on memory.

use serde_json::{Value, json};

use crate::checkpoints::{file, folder, parse};
use crate::support::{Scratch, tensor, vectors, with_header};

const CAPPED: &str = "ulimit -v 262144; set -f; $0 convert in.sft out.sft --to f16 --quiet";

#[test]
fn thousands_of_globs() {
    let names = Vec::from_iter((0..2000).map(|i| format!("layers.{i}.weight")));
    let tensors = Vec::from_iter(names.iter().map(|name| (&**name, &[1.0][..])));
    let scratch = Scratch::with("in.sft", vectors(&tensors));
    let globs: String = (0..3000).map(|i| format!(" --keep *.{}.*", 2 * i)).collect();
    let run = scratch.shell(&format!("{CAPPED}{globs}"));
    assert_eq!((run.status, run.warnings().len()), (Some(0), 2000));
    let out = scratch.read("out.sft");
    assert_eq!([1998, 1999].map(|i| tensor(&out, &names[i]).0), ["F32", "F16"]);
}

#[test]
fn a_huge_unknown_field() {
    let header = |field: &str| {
        format!(r#"{{"a":{{"dtype":"U8","shape":[0],"data_offsets":[0,0],"x":[{field}1]}}}}"#)
    };
    let scratch = Scratch::with("in.sft", with_header(&header(&"0, ".repeat(4_000_000)), &[]));
    assert_eq!(scratch.shell(CAPPED).status, Some(0));
    assert!(
        scratch.read("out.sft")[8..].trim_ascii_end() == header(&"0,".repeat(4_000_000)).as_bytes()
    );
}

#[test]
fn a_long_key_above_many_quantisations() {
    let quantizations = vec![json!({"quantization_config": {"quant_method": "fp8"}}); 4000];
    let scratch =
        Scratch::with("in/config.json", json!({"k".repeat(200_000): quantizations}).to_string());
    scratch.write("in/model.safetensors", file(&parse("m.weight:F8_E4M3:2x2 m.weight_scale:F32:")));
    assert_eq!(scratch.shell("ulimit -v 262144; $0 dequantize in out").status, Some(0));
}

#[test]
fn large_metadata_in_many_shards() {
    let mut header = json!({"__metadata__": {"text": "x".repeat(1 << 20)}});
    (0..1000).for_each(|at| {
        header[at.to_string()] = json!({"dtype": "U8", "shape": [1], "data_offsets": [at, at + 1]})
    });
    let scratch =
        Scratch::with("in/model.safetensors", with_header(&header.to_string(), &[0; 1000]));
    let run = scratch
        .shell("ulimit -v 262144; $0 convert in out --to f16 --max-shard-size 1 --part 1/500");
    assert_eq!((run.status, scratch.files_in("out").len()), (Some(0), 2), "{}", run.stderr);
}

#[test]
fn too_many_settings_in_a_config() {
    let group = |size: u32| {
        (
            size.to_string(),
            json!({"weights": {"type": "int", "num_bits": 4, "strategy": "group", "group_size": size}}),
        )
    };
    let config = json!({"quant_method": "compressed-tensors", "config_groups": Value::from_iter((1..=65).map(group))});
    folder(&config, &parse("a:F32:1")).fails(
        "dequantize in out",
        1,
        "65 different settings for weights, over the limit of 64",
    );
}

#[test]
fn a_lack_of_memory_is_an_ordinary_failure() {
    let scratch =
        Scratch::with("in.sft", file(&parse("up_blocks:U8:1x8192x32x16 up_scales:U8:1x8192x32")));
    let run = |mib: u32| {
        _ = std::fs::remove_file(scratch.path("out.sft"));
        scratch.shell(&format!("ulimit -v {}; $0 dequantize in.sft out.sft --threads 1", mib << 10))
    };
    let enough = Vec::from_iter(0..1024).partition_point(|&mib| run(mib).status != Some(0));
    let failure = run(enough as u32 - 1);
    assert!(failure.status == Some(1) && scratch.names() == ["in.sft"], "{}", failure.stderr);
}
