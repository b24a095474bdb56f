//! What each subcommand makes of a model's tensors, and the names of the files that follow.

use serde_json::{Value, json};

use crate::checkpoints::{file, folder, fp8, parse, tensors};
use crate::support::Scratch;

/// The tensors of all shards, such as `"a:F16 b:U8"`.
fn results(scratch: &Scratch, command: &str) -> String {
    scratch.succeeds(command);
    let shards = scratch.files_in("out").into_iter().filter(|(name, _)| name.ends_with("tensors"));
    let all = shards.flat_map(|(_, bytes)| tensors(&bytes).into_values());
    let results = Vec::from_iter(all.map(|tensor| format!("{}:{}", tensor.name, tensor.dtype)));
    scratch.remove("out");
    results.join(" ")
}

#[test]
fn convert_takes_the_plain_floats_that_are_not_kept() {
    let list =
        "a:F32:2 b:F64:2 norm:F32:2 ids:I32:2 m.weight:F8_E4M3:4x8 m.weight_scale_inv:F32:1x1";
    let scratch = folder(&fp8([4, 8]), &parse(list));
    scratch.write("in/z.safetensors", file(&parse("z:F32:2")));
    assert_eq!(
        results(&scratch, "convert in out --to f16 --keep-file z.* --keep-type f64 --keep *orm"),
        "a:F16 b:F64 ids:I32 m.weight:F8_E4M3 m.weight_scale_inv:F32 norm:F32 z:F32"
    );
}

#[test]
fn dequantize_takes_or_keeps_each_weight_whole() {
    let list =
        "a.weight:F8_E4M3:4x8 a.weight_scale_inv:F32:1x1 a.input_scale:F32: b.weight:F8_E4M3:4x8";
    let scratch = folder(&fp8([4, 8]), &parse(list));
    scratch.write("in/z.safetensors", file(&parse("b.weight_scale_inv:F32:1x1")));
    let partly = "a.weight:F16 b.weight:F8_E4M3 b.weight_scale_inv:F32";
    for (keep, expected) in
        [("", "a.weight:F16 b.weight:F16"), (" --keep b", partly), (" --keep b.*_inv", partly)]
    {
        assert_eq!(results(&scratch, &format!("dequantize in out --to f16{keep}")), expected);
    }
}

#[test]
fn quantize_gives_a_reason_for_each_matrix_that_it_leaves() {
    let expected = [
        ("0.o_proj.weight:F32:2x32", "quantised"),
        ("0.fc.weight:F32:2x32", "quantised"),
        ("0.norm.weight:F32:32", "passed"),
        ("0.head.weight:F32:2x32", "unknown_name"),
        ("0.conv.weight:F32:2x2x32", "not_a_matrix"),
        ("0.q_proj.weight:F32:2x32", "kept"),
        ("0.k_proj.weight:F32:2x32", "other_sibling"),
        ("0.experts.0.w2.weight:F32:2x31", "ragged"),
        ("0.experts.1.w2.weight:F32:2x32", "other_expert"),
    ];
    let scratch = folder(&Value::Null, &parse(&expected.map(|(tensor, _)| tensor).join(" ")));
    let summary = scratch
        .succeeds(
            "quantize in out --scheme mxfp4 --include *.fc --keep *.q_proj --for-server --json",
        )
        .json();
    let found = expected.map(|(entry, _)| {
        let find = |key: &str| {
            summary[key]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"].as_str() == entry.split(':').next())
        };
        find("left").map_or(find("quantized").map_or("passed", |_| "quantised"), |left| {
            left["reason"].as_str().unwrap()
        })
    });
    assert_eq!(found, expected.map(|(_, choice)| choice));
}

/// The files for shards of at most 8 bytes, from files that each hold one tensor of 6.
fn resharded(files: &str) -> Result<(String, usize), String> {
    let scratch = Scratch::new();
    for (number, name) in files.split(' ').enumerate() {
        let content = match name.strip_suffix(".json") {
            Some(_) => json!({"weight_map": {"gone": "gone.safetensors"}}).to_string().into(),
            None => file(&parse(&format!("t{number}:F16:3"))),
        };
        scratch.write(&format!("in/{}", name.replace(".st", ".safetensors")), content);
    }
    let run = scratch.run("convert in out --to f16 --max-shard-size 8");
    if run.status != Some(0) {
        return Err(run.stderr);
    }
    let names = Vec::from_iter(scratch.files_in("out").into_keys()).join(" ");
    Ok((names.replace(".safetensors", ".st").replace("0000", ""), run.warnings().len()))
}

#[test]
fn shards_get_the_names_that_loaders_look_for() {
    for (files, expected, warnings) in [
        ("model-1-of-1.st", "model.st", 0),
        (
            "model-0-of-1.st model-1-of-1.st",
            "model-1-of-2.st model-2-of-2.st model.st.index.json",
            0,
        ),
        ("config.json tuned-v1.5.st", "config.json model.st", 0),
        ("pytorch_lora_weights.st", "pytorch_lora_weights.st", 0),
        ("a-1-of-2.st a-2-of-2.st", "model-1-of-2.st model-2-of-2.st model.st.index.json", 0),
        ("model.st-1-of-1.st", "model.st", 0),
        ("adapter_model.st", "adapter_model.st", 0),
        ("consolidated.st model-1-of-1.st", "consolidated.st model.st", 0),
        ("a-1-of-2.st a-2-of-2.st b.st", "a-1-of-2.st a-2-of-2.st b.st", 1),
        ("lora/style.st", "lora/style.st", 0),
        ("dense/config.json dense/weights.st", "dense/config.json dense/model.st", 0),
        (
            "unet/diffusion_pytorch_model-1-of-2.fp16.st unet/diffusion_pytorch_model-2-of-2.fp16.st",
            "unet/diffusion_pytorch_model.fp16-1-of-2.st unet/diffusion_pytorch_model.fp16-2-of-2.st \
             unet/diffusion_pytorch_model.st.index.fp16.json",
            0,
        ),
    ] {
        assert_eq!(resharded(files), Ok((expected.into(), warnings)));
    }
    for (files, cause) in [
        ("model-1-of-3.st model-2-of-3.st", "some shards of its set are missing"),
        ("model-1-of-1.st model.st", "two sets with one name"),
        (
            "model-1-of-2.st model-2-of-2.st model.st.index.json",
            "two files would get the name model.safetensors.index",
        ),
    ] {
        assert!(resharded(files).unwrap_err().contains(cause), "{files}");
    }
}
