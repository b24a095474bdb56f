//! Models that `dequantize` could take for something that they are not.

use serde_json::{Value, json};

use crate::checkpoints::{
    ALL, Stored, by_name, compressed, file, folder, fp8, parse, scale_indices, tensors,
};
use crate::packed::{Groups, Integers, bitsandbytes};
use crate::support::{Scratch, with_header};

const NVFP4: &str = "m.weight:U8:2x8 m.weight_scale:F8_E4M3:2x1 m.weight_scale_2:F32:";
const FP8: &str = "m.weight:F8_E4M3:4x4 m.weight_scale:F32:";

fn with_keys(mut config: Value, keys: Value) -> Value {
    config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    config
}

fn modelopt(algorithm: &str, keys: Value) -> Value {
    with_keys(json!({"quant_method": "modelopt", "quant_algo": algorithm}), keys)
}

/// The file, with a `quantization_config` in its metadata.
pub(crate) fn with_config_in_metadata(list: &str) -> Vec<u8> {
    let plain = file(&parse(list));
    let (header, data) =
        plain[8..].split_at(u64::from_le_bytes(*plain.first_chunk().unwrap()) as usize);
    let mut header: Value = serde_json::from_slice(header).unwrap();
    header["__metadata__"] = json!({"quantization_config": "{}", "format": "pt"});
    with_header(&header.to_string(), data)
}

#[test]
fn reordered_nvfp4_is_refused_by_its_sign() {
    for (key, value, harmless) in [
        ("swap_weight_nibbles", json!(true), json!(false)),
        ("checkpoint_uses_packed_qkv", json!(true), json!(null)),
        ("checkpoint_uses_comfy_quantization", json!(true), json!(false)),
        ("checkpoint_weight_scale_layout", json!("swizzled"), json!("linear")),
        ("weight_scale_layout", json!("swizzled"), json!("linear")),
    ] {
        let (sign, inner) = (json!({key: value}), json!({"quant_algo": "NVFP4"}));
        folder(&modelopt("NVFP4", sign.clone()), &parse(NVFP4)).fails("dequantize in out", 1, key);
        for sidecar in [
            json!({"quantization": with_keys(inner.clone(), sign.clone())}),
            with_keys(json!({"quantization": inner}), sign.clone()),
        ] {
            let scratch = folder(&Value::Null, &parse(NVFP4));
            scratch.write("in/hf_quant_config.json", sidecar.to_string());
            scratch.fails("dequantize in out", 1, key);
        }
        for (config, list) in
            [(modelopt("NVFP4", json!({key: harmless})), NVFP4), (modelopt("FP8", sign), FP8)]
        {
            folder(&config, &parse(list)).succeeds("dequantize in out").assert_no_warning();
        }
    }
    let scratch = folder(&modelopt("NVFP4", json!({})), &[]);
    scratch.write("in/model.safetensors", with_config_in_metadata(NVFP4));
    scratch.fails("dequantize in out", 1, "metadata has a quantization_config");
}

#[test]
fn a_doubtful_layout_is_refused_unless_it_is_assumed() {
    let weight = || Integers::random(4, [16, 64], ALL, Groups::Unstated);
    let (packed, mut gptq) = (weight().compressed("I32", None).tensors, weight().gptq("gptq"));
    gptq.tensors[2].bytes[7] = 0xF0;
    for (config, tensors, cause) in [
        (Value::Null, parse(NVFP4), "no config vouches"),
        (modelopt("FP8", json!({})), parse(NVFP4), "no config vouches"),
        (Value::Null, packed, "no config says that it is symmetric"),
        (gptq.config.clone(), gptq.tensors.clone(), "stored as all ones"),
        (json!({"quant_method": "fp8", "group_size": 2}), parse(FP8), "config.group_size"),
    ] {
        let scratch = folder(&config, &tensors);
        scratch.fails("dequantize in out", 1, cause);
        assert!(
            scratch.succeeds("inspect in --json").json()["refusal"]
                .to_string()
                .contains("--assume-layout")
        );
        for command in ["dequantize in out", "inspect in", "diff in out"] {
            scratch.succeeds(&format!("{command} --assume-layout")).assert_warned(&[cause]);
        }
    }
    gptq.config["meta"] = json!({"quantizer": ["gptqmodel:2.2.0"]});
    folder(&gptq.config, &gptq.tensors).succeeds("dequantize in out").assert_no_warning();
}

#[test]
fn the_scales_of_gptqmodels_fp8_divide() {
    for (scale, block, keys) in [
        ("", [ALL; 2], json!({"weight_scale_method": "tensor"})),
        ("8", [1, ALL], json!({"weight_scale_method": "row"})),
        ("2x3", [4, 8], json!({"weight_scale_method": "block", "weight_block_size": [4, 8]})),
    ] {
        let config = json!({"quant_method": "fp8", "method": "fp8", "format": "float8_e4m3fn", "bits": 8, "group_size": -1,
            "checkpoint_format": "float8_e4m3fn", "pack_dtype": "int32", "meta": {"uri": "x"}, "weight_scale_semantics": "inverse"});
        let (config, all) = (
            with_keys(config, keys),
            parse(&format!("m.weight:F8_E4M3:8x24 m.weight_scale_inv:F32:{scale}")),
        );
        let (scratch, scales) = (folder(&config, &all), all[1].values());
        scratch.write("in/quantize_config.json", config.to_string());
        scratch.succeeds("dequantize in out --to f32").assert_no_warning();
        let quotients = all[0]
            .values()
            .into_iter()
            .zip(scale_indices(&[8, 24], block))
            .map(|(code, at)| code / scales[at]);
        assert_eq!(
            tensors(&scratch.read("out/model.safetensors"))["m.weight"].values(),
            Vec::from_iter(quotients)
        );
        assert!(!scratch.path("out/quantize_config.json").exists());
    }
    folder(&json!({"quant_method": "fp8", "weight_scale_semantics": "other"}), &parse(FP8)).fails(
        "dequantize in out",
        1,
        "\"other\"",
    );
}

#[test]
fn fp8_with_no_scale_is_read_beside_what_needs_none() {
    let lokr = parse("m.lokr_w1:F8_E4M3:8x8 m.lokr_w2:F16:4x4 m.alpha:F32: m.dora_scale:F32:8x1");
    let mixed =
        [bitsandbytes("nf4", "U8", &[4, 64], false).tensors, parse("text.weight:F8_E4M3:2x2")]
            .concat();
    for (all, name) in [(lokr, "m.lokr_w1"), (mixed, "text.weight")] {
        let run = Scratch::with("in.sft", file(&all)).succeeds("dequantize in.sft -");
        assert_eq!(
            (tensors(&run.stdout)[name].values(), run.warnings().len()),
            (by_name(all)[name].values(), 0)
        );
    }
}

#[test]
fn comfyuis_int8_is_read_unless_it_is_rotated() {
    let with = |marker: Value, scales: &[f32]| {
        let (text, codes) =
            (marker.to_string(), Stored::new("m.weight", "I8", &[2, 2], vec![1, 0xFE, 3, 0x80]));
        let scale = Stored::floats("m.weight_scale", "F32", &[scales.len(), 1], scales);
        Scratch::with(
            "in.sft",
            file(&[codes, scale, Stored::new("m.comfy_quant", "U8", &[text.len()], text.into())]),
        )
    };
    for (scales, expected) in
        [(&[0.5][..], [0.5, -1.0, 1.5, -64.0]), (&[1.0, 2.0], [1.0, -2.0, 6.0, -256.0])]
    {
        let output = with(json!({"format": "int8_tensorwise", "convrot": false}), scales)
            .succeeds("dequantize in.sft -")
            .stdout;
        assert_eq!(
            tensors(&output),
            by_name([Stored::floats("m.weight", "BF16", &[2, 2], &expected)])
        );
    }
    for (marker, cause) in [
        (
            json!({"format": "int8_tensorwise", "convrot": true, "convrot_groupsize": 256}),
            "rotated",
        ),
        (json!({"format": "int8_tensorwise", "params": {"convrot": true}}), "rotated"),
        (json!({"format": "int8_tensorwise", "hadamard": 2}), "m.hadamard"),
        (json!({"format": "fp8"}), "no layout"),
    ] {
        with(marker, &[1.0]).fails("dequantize in.sft -", 1, cause);
    }
}

#[test]
fn one_refusal_names_all_unknown_keys_that_turn_something_on() {
    let weights = json!({"strategy": "tensor", "interleave": 2});
    let off = json!({"unset": null, "off": false, "text": "", "list": [], "object": {}});
    let mut config = with_keys(compressed("float-quantized", 8, weights), off);
    ('a'..='l').for_each(|key| config[key.to_string()] = true.into());
    config["config_groups"]["group_0"]["order"] = json!("z");
    let run = folder(&config, &parse(FP8)).run("dequantize in out");
    for key in
        ["config.a, ", "config.l; --assume-layout", "group_0.order", "group_0.weights.interleave"]
    {
        run.assert_failed(1, key);
    }
    assert_eq!(run.stderr.matches("quantization_config.").count(), 14);
}

/// The keys are those of DeepSeek's, Qwen's, NVIDIA's, Red Hat's and OpenAI's models.
#[test]
fn the_keys_of_published_configs_are_known() {
    let numbers = json!({"dynamic": false, "num_bits": 4, "type": "float", "group_size": 16});
    let nvidias = json!({"config_groups": {"group_0": {"input_activations": numbers, "weights": numbers, "targets": ["Linear"]}},
        "ignore": [], "exclude_modules": [], "group_size": 16, "kv_cache_scheme": {"num_bits": 8}, "kv_cache_quant_algo": "FP8",
        "producer": {"name": "modelopt"}, "quant_algo": "MIXED_PRECISION", "moe_quant_algo": "NVFP4", "quantized_layers": {}});
    let deepseeks = json!({"quant_method": "fp8", "activation_scheme": "dynamic", "fmt": "e4m3", "scale_fmt": "ue8m0",
        "weight_block_size": [128, 128], "modules_to_not_convert": [], "ignored_layers": [], "weight_per_tensor": false});
    let weights = json!({"strategy": "tensor", "actorder": false, "dynamic": false, "observer": "minmax", "observer_kwargs": {},
        "symmetric": true, "scale_dtype": "torch.uint8", "zp_dtype": "torch.float8_e4m3fn"});
    let red_hats = json!({"global_compression_ratio": 1.2, "ignore": [], "quantization_status": "compressed",
        "sparsity_config": {}, "version": "0.12.2"});
    for (config, list) in [
        (nvidias.clone(), NVFP4),
        (deepseeks.clone(), FP8),
        (with_keys(deepseeks, nvidias), FP8),
        (with_keys(compressed("float-quantized", 8, weights), red_hats), FP8),
        (
            json!({"quant_method": "mxfp4", "modules_to_not_convert": []}),
            "up_blocks:U8:1x1x1x16 up_scales:U8:1x1x1",
        ),
    ] {
        folder(&config, &parse(list)).succeeds("dequantize in out").assert_no_warning();
    }
}

#[test]
fn an_error_in_a_config_names_its_key() {
    let weights = |weights| compressed("float-quantized", 8, weights);
    for (config, key) in [
        (fp8([0, 128]), "quantization_config.weight_block_size cannot"),
        (json!({"quant_method": 8}), "quantization_config.quant_method cannot"),
        (json!({"quant_method": "hqq"}), "quantization_config.quant_method: "),
        (modelopt("FP8", json!({"group_size": "16"})), "quantization_config.group_size cannot"),
        (weights(json!({"symmetric": "no"})), "config_groups.group_0.weights.symmetric cannot"),
        (weights(json!({"strategy": "block"})), "group_0.weights.block_structure: "),
    ] {
        folder(&config, &parse(FP8)).fails("dequantize in out", 1, key);
    }
}

#[test]
fn a_scale_under_an_unknown_name_is_refused() {
    const WEIGHT: &str = "a.m.weight:F8_E4M3:8x4";
    for (weight, others, scale) in [
        (
            "m.float8_data:F8_E4M3:8x4",
            "m.weight:BF16:1 m.scale_reciprocal:F32:",
            "m.scale_reciprocal",
        ),
        ("m.data:F8_E5M2:8x4", "m.s:F16:8", "m.s"),
        ("m.data:F8_E4M3:8x4", "m.norm.weight:F32:8 m.q.scale:F32:", "m.q.scale"),
        (WEIGHT, "a.m:F32:", "a.m"),
        (WEIGHT, "a.m_inv:F32:8x1", "a.m_inv"),
        (WEIGHT, "scales/a.m:BF16:2x1", "scales/a.m"),
        (WEIGHT, "s.a.m.weight:F32:8", "s.a.m.weight"),
    ] {
        let scratch = folder(&Value::Null, &parse(weight));
        scratch.write("in/other.safetensors", file(&parse(others)));
        scratch.fails("dequantize in out", 1, &format!("\"{scale}\" could be its scale"));
    }
}

#[test]
fn the_parameters_beside_a_plain_cast_are_no_scales() {
    let list = "l.1.q.weight:F8_E4M3:8x4 l.1.q.bias:F32:8 l.1.q_norm.weight:F32:8 l.1.q.lora_B.weight:F32:8x2 \
        l.1.qk:F32: l.10.q:F32: logit_scale:F32: clip.proj:F8_E4M3:8x4 clip.logit_scale:F32: \
        clip.class_embedding:F32:8 clip.norm.weight:F32:8 attn.in_proj_weight:F8_E4M3:8x4 attn.qkv_bias:F32:8";
    folder(&Value::Null, &parse(list)).succeeds("dequantize in out").assert_no_warning();
}

#[test]
fn a_scale_that_only_the_index_has_is_refused() {
    let bare = "m.weight:F8_E4M3:2x2";
    for (list, lost, is_refused) in [
        (bare, "m.weight_scale_inv", true),
        (bare, "m.factor", true),
        (bare, "scales.0", true),
        (FP8, "m.weight_scale_2", true),
        (FP8, "m.input_scale", false),
        (bare, "logit_scale", false),
        (bare, "lm_head.weight", false),
    ] {
        let scratch = folder(&Value::Null, &parse(list));
        let index =
            json!({"weight_map": {"m.weight": "model.safetensors", lost: "model.safetensors"}});
        scratch.write("in/model.safetensors.index.json", index.to_string());
        match is_refused {
            true => scratch.fails("dequantize in out", 1, &format!(" \"{lost}\", ")),
            false => scratch.succeeds("dequantize in out").assert_warned(&["no shard holds", lost]),
        }
    }
}

#[test]
fn fp8_that_reaches_its_largest_value_seems_scaled() {
    for (dtype, largest, below) in [("F8_E4M3", 448.0, 416.0), ("F8_E5M2", -57344.0, 448.0)] {
        let weight = |name, last| {
            let mut values = vec![1.0; 600_000];
            values[300_000] = last;
            Stored::floats(name, dtype, &[2, 300_000], &values)
        };
        let scratch =
            folder(&Value::Null, &[weight("a.weight", below), weight("b.weight", largest)]);
        for command in ["dequantize in out --strict", "inspect in"] {
            scratch.succeeds(command).assert_warned(&["largest value", "do: b.weight;"]);
        }
    }
}

#[test]
fn dropped_tensors_are_listed_and_vectors_stay() {
    let list = "attn.m.weight:F8_E4M3:2x2 attn.m.weight_scale:F32: attn.m.input_scale:F32:1 \
        attn.q_scale:F32:64 attn.k_scale:F32: other.k_scale:F32:";
    let scratch = folder(&Value::Null, &parse(list));
    let run = scratch.succeeds("dequantize in out --json");
    assert!(
        run.warnings().is_empty()
            && tensors(&scratch.read("out/model.safetensors")).contains_key("attn.q_scale")
    );
    assert_eq!(run.json()["dropped"], json!({"input_scale": 1, "k_scale": 2}));
    assert!(run.stderr.contains("dropped k_scale: 2 tensors\n"), "{}", run.stderr);
}

#[test]
fn an_infinite_global_scale_has_overflowed() {
    for (list, global) in [
        ("m.weight_packed:U8:2x8 m.weight_scale:F8_E4M3:2x1", "m.weight_global_scale"),
        ("m.weight:U8:2x8 m.weight_scale:F8_E4M3:2x1", "m.weight_scale_2"),
    ] {
        let all =
            [parse(list), vec![Stored::floats(global, "F32", &[], &[f32::INFINITY])]].concat();
        let scratch = folder(&Value::Null, &all);
        let run = scratch.run("dequantize in out --strict --json --assume-layout");
        assert_eq!((run.status, &run.json()["overflowed"]), (Some(1), &json!(32)));
        assert!(run.stderr.contains("infinite scale") && !scratch.path("out").exists());
    }
}

#[test]
fn an_ignored_block_says_so() {
    for list in ["m.weight_packed:U8:2x16 m.weight_scale:U8:2x1", "m.weight:F8_E4M3:2x2"] {
        let scratch = folder(&Value::Null, &parse(list));
        for command in ["dequantize in out", "inspect in", "diff in out"] {
            scratch
                .succeeds(&format!("{command} --block 4x4"))
                .assert_warned(&["--block is ignored"]);
        }
    }
    let scratch = folder(&Value::Null, &parse("m.weight:F8_E4M3:8x8 m.weight_scale:F32:2x2"));
    scratch.succeeds("dequantize in out --block 4x4").assert_no_warning();
    scratch.succeeds("diff in out --block 4x4").assert_no_warning();
}

#[test]
fn thousands_of_copies_share_a_scale_or_have_their_own() {
    let (scratch, own) = (Scratch::new(), file(&parse(FP8)));
    (0..2000).for_each(|copy| scratch.write(&format!("in/{copy}.sft"), &own));
    scratch.write("in/codes.sft", file(&parse(FP8)[..1]));
    scratch.write("in/scale.sft", file(&parse(FP8)[1..]));
    scratch.succeeds("dequantize in out --dry-run").assert_no_warning();
    scratch.succeeds("dequantize in out --exclude [1-9]*");
    let results =
        ["0", "codes", "scale"].map(|name| tensors(&scratch.read(&format!("out/{name}.sft"))));
    assert!(results[0] == results[1] && results[2] == by_name([]));
}
