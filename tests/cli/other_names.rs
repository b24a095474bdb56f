//! Known codes under other tools' names, where one weight does not tell all, and tools that are not read.

use serde_json::{Value, json};

use crate::checkpoints::{ALL, Case, Stored, by_name, file, folder, fp8, parse, tensors};
use crate::dequantize::comfy_marker;
use crate::support::Scratch;

fn results(scratch: &Scratch) -> std::collections::BTreeMap<String, Stored> {
    tensors(&scratch.read("out/model.safetensors"))
}

#[test]
fn modelopt_can_quantise_some_of_an_fp8_model() {
    let cases = [
        ("a.weight:F8_E4M3:8x16 a.scale:F8_E8M0:2x2", [4, 8]),
        (
            "b.weight:U8:3x16 b.weight_scale:F8_E4M3:3x2 b.weight_scale_2:F32: b.input_scale:F32:",
            [1, 16],
        ),
        ("c.weight:I8:3x32 c.scale:F8_E8M0:3x2", [1, 32]),
    ];
    let cases = cases.map(|(list, block)| Case::new("", &Value::Null, list, block));
    let scratch = folder(&fp8([4, 8]), &cases.clone().map(|case| case.tensors).concat());
    let sidecar = json!({"quantization": {"quant_algo": "MIXED_PRECISION", "group_size": 16}});
    scratch.write("in/hf_quant_config.json", sidecar.to_string());
    scratch.succeeds("dequantize in out").assert_no_warning();
    assert_eq!(results(&scratch), by_name(cases.map(|case| case.result("BF16"))));
}

#[test]
fn the_shards_of_an_embedding_share_a_scale_and_are_kept_together() {
    let shard = |n| format!("e.shard_{n}.weight:F8_E4M3:5x16 e.weight_scale:BF16:1");
    let cases = [shard(0), shard(1), "m.weight:F8_E4M3:1x1 m.weight_scale:F32:".into()];
    let cases = cases.map(|list| Case::new("", &Value::Null, &list, [ALL; 2]));
    let shards = [&cases[0].tensors[..], &cases[1].tensors[..1]].concat();
    let scratch = folder(&Value::Null, &[&shards[..], &cases[2].tensors].concat());
    let config =
        json!({"ple_embedding_dtype": "float8_e4m3fn", "quantization_config": fp8([4, 8])});
    scratch.write("in/config.json", config.to_string());
    scratch.succeeds("dequantize in out").assert_no_warning();
    assert_eq!(results(&scratch), by_name(cases.iter().map(|case| case.result("BF16"))));
    assert_eq!(scratch.read("out/config.json"), br#"{"ple_embedding_dtype":"bfloat16"}"#);
    scratch.remove("out");
    scratch.succeeds("dequantize in out --keep e.shard_1");
    assert_eq!(results(&scratch), by_name(shards.into_iter().chain([cases[2].result("BF16")])));
}

#[test]
fn mistrals_params_give_the_block() {
    let case =
        Case::new("", &Value::Null, "m.weight:F8_E4M3:8x16 m.qscale_weight:BF16:2x2", [4, 8]);
    let quantization = json!({"qformat_weight": "fp8_e4m3", "qscheme_act": "BLOCK", "qdynamic_act": true,
        "qscheme_weight": "BLOCK", "block_size_out": 4, "block_size_in": 8});
    let scratch = Scratch::with(
        "in/params.json",
        json!({"dim": 16, "quantization": quantization}).to_string(),
    );
    scratch.write("in/model.safetensors", file(&case.tensors));
    scratch.succeeds("dequantize in out").assert_no_warning();
    assert_eq!(results(&scratch), by_name([case.result("BF16")]));
    assert_eq!(scratch.read("out/params.json"), br#"{"dim":16}"#);
}

#[test]
fn the_parts_of_the_cache_go_and_parameters_of_their_names_stay() {
    let case = Case::new(
        "",
        &Value::Null,
        "a.k_proj.weight:F8_E4M3:4x8 a.k_proj.weight_scale:F32:1x1",
        [4, 8],
    );
    let cache = parse("a.k_proj.output_scale:F32: a.k_proj.k_bias:F32:1x4 a.v_proj.v_bias:F32:4");
    let parameters =
        parse("a.v_proj.weight:F32:4x8 a.v_bias:F32:4 a.k_bias:F32:4 a.output_scale:F32:");
    let scratch = folder(&fp8([4, 8]), &[&case.tensors[..], &cache, &parameters].concat());
    scratch.succeeds("dequantize in out").assert_no_warning();
    assert_eq!(results(&scratch), by_name(parameters.into_iter().chain([case.result("BF16")])));
}

#[test]
fn modelopts_marker_for_comfyui_is_known() {
    let case = Case::new("", &Value::Null, "m.weight:F8_E4M3:2x2 m.weight_scale:F32:", [ALL; 2]);
    let scratch = folder(&Value::Null, &[&case.tensors[..], &[comfy_marker("fp8")]].concat());
    scratch.succeeds("dequantize in out").assert_no_warning();
    assert_eq!(results(&scratch), by_name([case.result("BF16")]));
}

#[test]
fn gpt_oss_original_is_a_second_copy() {
    let scratch = folder(
        &json!({"quant_method": "mxfp4"}),
        &parse("up_blocks:U8:1x2x1x16 up_scales:U8:1x2x1"),
    );
    scratch.write(
        "in/original/model.safetensors",
        file(&parse("up.blocks:U8:1x2x1x16 up.scales:U8:1x2x1")),
    );
    scratch.fails("dequantize in out", 1, "--exclude");
    scratch.succeeds("dequantize in out --exclude original");
    scratch.succeeds("dequantize in/original other");
}

#[test]
fn experts_that_are_scaled_along_another_axis_are_refused() {
    let modelopt = |algorithm| json!({"quant_method": "modelopt", "quant_algo": algorithm});
    for (config, list) in [
        (
            json!({"quant_method": "fbgemm_fp8"}),
            "e.down_proj:F8_E4M3:2x4x4 e.down_proj_scale:F32:2x4x1",
        ),
        (modelopt("FP8"), "e.down_proj:F8_E4M3:2x4x4 e.down_proj_weight_scale:F32:2x4x1"),
        (
            modelopt("NVFP4"),
            "e.down_proj:U8:2x16x32 e.down_proj_weight_scale:F8_E4M3:2x2x32 e.down_proj_weight_scale_2:F32:",
        ),
    ] {
        folder(&config, &parse(list)).fails("dequantize in out", 1, "\"e.down_proj\"");
    }
}

#[test]
fn other_tools_are_refused_by_their_names() {
    let mlx = [
        vec![Stored::new("m.weight", "U32", &[2, 1], vec![0; 8])],
        parse("m.scales:F16:2x1 m.biases:F16:2x1"),
    ]
    .concat();
    let scaled = parse("m.weight:F8_E4M3:2x2 m.weight_scale:F32:");
    for (config, tensors, name) in [
        (Value::Null, &mlx, "looks like MLX"),
        (json!({"bits": 4, "group_size": 64}), &mlx, "looks like MLX"),
        (json!({"quant_method": "quark"}), &scaled, "\"quark\""),
        (json!({"quant_method": "torchao"}), &scaled, "\"torchao\""),
        (
            Value::Null,
            &parse("m._weight_qdata:I8:2x2 m._weight_scale:F32:2x1"),
            "looks like torchao",
        ),
    ] {
        folder(&config, tensors).fails("dequantize in out", 1, name);
    }
    let scratch = Scratch::with("in/model.gguf", b"GGUF\x03\0\0\0");
    scratch.fails("dequantize in out", 1, "if model.gguf holds the weights, give that file itself");
}
