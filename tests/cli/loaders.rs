//! What loaders need beside the right tensors.

use serde_json::{Value, json};

use crate::checkpoints::{Stored, file, folder, fp8, parse, tensors};
use crate::doubts::with_config_in_metadata;
use crate::quantize::config;
use crate::support::{Run, Scratch};

const SCALED: &str = "m.weight:F8_E4M3:4x4 m.weight_scale_inv:F32:2x2";

fn json_in(scratch: &Scratch, path: &str) -> Value {
    serde_json::from_slice(&scratch.read(path)).unwrap()
}

fn model_of(config: Value, list: &str) -> Scratch {
    let scratch = folder(&Value::Null, &parse(list));
    scratch.write("in/config.json", config.to_string());
    scratch
}

/// `name=reason` for each tensor that was left.
fn left(run: &Run) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let each = run.json()["left"].take().as_array().unwrap().clone().into_iter();
    each.map(|left| {
        format!("{}={}", text(&left["name"]).replace(".weight", ""), text(&left["reason"]))
    })
    .collect()
}

#[test]
fn mistrals_params_lose_their_quantisation() {
    let own = json!({"qformat_weight": "fp8_e4m3", "qscheme_act": "BLOCK", "qscheme_weight": "BLOCK",
        "block_size_out": 2, "block_size_in": 2});
    for (key, quantization) in [("quantization", own), ("quantization_config", fp8([2, 2]))] {
        for config in [fp8([2, 2]), Value::Null] {
            let scratch = folder(&config, &parse(SCALED));
            scratch.write(
                "in/params.json",
                json!({"dim": 4, key: quantization, "dtype": "float32"}).to_string(),
            );
            scratch.succeeds("dequantize in out").assert_no_warning();
            assert_eq!(json_in(&scratch, "out/params.json"), json!({"dim": 4, "dtype": "float32"}));
            scratch.succeeds("convert in converted --to f16");
            assert_eq!(scratch.read("converted/params.json"), scratch.read("in/params.json"));
        }
    }
    let scratch = folder(&fp8([2, 2]), &parse(SCALED));
    scratch.write("in/params.json", "[1, 2");
    scratch.succeeds("dequantize in out").assert_no_warning();
    assert_eq!(scratch.read("out/params.json"), b"[1, 2");
    scratch.write("in/params.json", r#"{"quantization": {"#);
    scratch.fails("dequantize in again", 1, "params.json: it cannot be read");
}

#[test]
fn a_config_describes_the_subfolders_that_its_index_names() {
    let with_index = |config: &Value, list: &str| {
        let scratch = folder(config, &[]);
        std::fs::remove_file(scratch.path("in/model.safetensors")).unwrap();
        let mut weight_map = json!({});
        for (shard, tensor) in parse(list).into_iter().enumerate() {
            weight_map[&tensor.name] = format!("shards/{shard}/a.safetensors").into();
            scratch.write(&format!("in/shards/{shard}/a.safetensors"), file(&[tensor]));
        }
        scratch.write(
            "in/model.safetensors.index.json",
            json!({"weight_map": weight_map}).to_string(),
        );
        scratch
    };
    let scratch = with_index(&fp8([2, 2]), SCALED);
    scratch.succeeds("dequantize in out").assert_no_warning();
    assert_eq!(json_in(&scratch, "out/config.json"), json!({"model_type": "llama"}));
    with_index(&json!({"quant_method": "hqq"}), SCALED).fails("dequantize in out", 1, "\"hqq\"");

    let scratch = with_index(&Value::Null, "w1.weight:BF16:2x32");
    scratch.succeeds("quantize in out --scheme mxfp4").assert_no_warning();
    scratch.succeeds("dequantize out back").assert_no_warning();
    scratch.succeeds("convert in halves --to f16");
    assert_eq!(json_in(&scratch, "halves/config.json")["torch_dtype"], "float16");
}

#[test]
fn a_quantisation_is_found_at_any_depth_or_refused() {
    let nested = |levels, inner| {
        (0..levels).fold(
            inner,
            |inner, level| if level == 2 { json!([inner]) } else { json!({"a": inner}) },
        )
    };
    for levels in [4, 15] {
        let scratch = model_of(nested(levels, json!({"quantization_config": fp8([2, 2])})), SCALED);
        scratch.succeeds("dequantize in out");
        assert_eq!(json_in(&scratch, "out/config.json"), nested(levels, json!({})));
    }
    let run = model_of(nested(16, json!({"quantization_config": fp8([2, 2])})), SCALED)
        .run("dequantize in out");
    run.assert_failed(1, "more than 16 levels deep");
}

#[test]
fn no_dtype_or_metadata_says_that_the_model_is_quantised() {
    let config =
        json!({"torch_dtype": "float8_e4m3fn", "text_config": {"dtype": "torch.float8_e5m2"}});
    let scratch = model_of(config.clone(), "");
    scratch.write(
        "in/model.safetensors",
        with_config_in_metadata("m.weight:F8_E4M3:2x2 m.weight_scale:F32: a:F32:1"),
    );
    scratch.succeeds("dequantize in out --to f16");
    let want = json!({"torch_dtype": "float16", "text_config": {"dtype": "torch.float16"}});
    assert_eq!(json_in(&scratch, "out/config.json"), want);
    assert!(
        scratch.read("out/model.safetensors")[8..]
            .starts_with(br#"{"__metadata__":{"format":"pt"},"#)
    );
    scratch.succeeds("convert in converted --to f16");
    assert_eq!(json_in(&scratch, "converted/config.json"), config);
}

#[test]
fn experts_that_cannot_be_stacked_are_only_for_servers() {
    let (each, fused) = (
        "l.experts.0.up_proj.weight:F8_E4M3:2x2 l.experts.0.up_proj.weight_scale:F32:",
        "l.experts.up_proj:F8_E4M3:2x2x2 l.experts.up_proj_scale_inv:F32:2x1x1",
    );
    let run = |model_type, list| {
        model_of(json!({"model_type": model_type}), list).run("dequantize in out")
    };
    for model_type in ["llama4", "llama4_text", "gemma4", "qwen3_vl_moe"] {
        run(model_type, each)
            .assert_failed(1, "random ones instead of l.experts.0.up_proj.weight; --for-server");
        assert_eq!(run(model_type, fused).status, Some(0));
    }
    assert_eq!(run("qwen3_moe", each).status, Some(0));
    model_of(json!({"model_type": "llama4"}), each).succeeds("dequantize in out --for-server");
}

#[test]
fn experts_are_stacked_as_transformers_wants_them() {
    // The second expert is plain, and lies in another shard. The experts are wider than a strip.
    let (inner, hidden) = (70, 67);
    let weights = |expert: usize, dtype: &str| {
        let shapes = [("up", inner, hidden), ("down", hidden, inner), ("gate", inner, hidden)];
        let list = shapes.map(|(layer, rows, columns)| {
            let module = format!("l.experts.{expert}.{layer}_proj");
            let scale = if expert == 0 {
                format!("{module}.weight_scale:F32:{rows}x1")
            } else {
                String::new()
            };
            format!("{module}.weight:{dtype}:{rows}x{columns} {scale}")
        });
        parse(&list.join(" "))
    };
    for model_type in ["llama4_text", "gemma4", "qwen3_vl_moe"] {
        let scratch =
            Scratch::with("in/config.json", json!({"model_type": model_type}).to_string());
        scratch.write("in/model-00001-of-00002.safetensors", file(&weights(1, "F32")));
        scratch.write("in/model-00002-of-00002.safetensors", file(&weights(0, "F8_E4M3")));
        let run = |out: &str, flags: &str| {
            scratch.succeeds(&format!("dequantize in {out} --to f32 --max-shard-size 1GB{flags}"));
            tensors(&scratch.read(&format!("{out}/model.safetensors")))
        };
        let (apart, stacked) = (run("apart", " --for-server"), run("out", ""));
        assert_eq!(stacked.len(), 2);
        for (name, layers, [rows, columns]) in [
            ("gate_up_proj", &["gate", "up"][..], [2 * inner, hidden]),
            ("down_proj", &["down"], [hidden, inner]),
        ] {
            let (mut shape, mut want) = ([2, rows, columns], Vec::<&[u8]>::new());
            for expert in 0..2 {
                let own = layers.iter().flat_map(|layer| {
                    apart[&format!("l.experts.{expert}.{layer}_proj.weight")].bytes.chunks(4)
                });
                let own = Vec::from_iter(own);
                let transposed = (0..own.len()).map(|at| own[at % rows * columns + at / rows]);
                want.extend(if model_type == "llama4_text" {
                    transposed.collect()
                } else {
                    own.clone()
                });
            }
            shape[1..].rotate_left((model_type == "llama4_text").into());
            let got = &stacked[&format!("l.experts.{name}")];
            assert_eq!(got.shape, shape);
            assert!(got.bytes == want.concat(), "{model_type} {name}");
        }
    }
}

#[test]
fn a_fused_set_is_left_together_across_shards() {
    for (chosen, other, options, reason) in [
        ("q_a_proj", "kv_a_proj_with_mqa.weight:BF16:576x128", "", "ragged"),
        ("q_a_proj", "kv_proj.weight:BF16:128x128", "", "unknown_name"),
        ("q_proj", "v_proj.weight:BF16:128x128", " --keep l.v_proj", "kept"),
        ("gate_proj", "up_proj.weight:BF16:1x128x128", "", "not_a_matrix"),
        ("w3", "w1.weight:BF16:64x128", "", "ragged"),
        ("query", "key.weight:BF16:128x128", " --include l.query", "unknown_name"),
        ("wq_a", "wkv.weight:BF16:128x128", " --include l.wq_a", "unknown_name"),
    ] {
        let list = format!(
            "l.{chosen}.weight:BF16:128x128 l.o_proj.weight:BF16:128x128 m.q_proj.weight:BF16:128x128"
        );
        let scratch = folder(&Value::Null, &parse(&list));
        scratch.write("in/model2.safetensors", file(&parse(&format!("l.{other}"))));
        let run = scratch.succeeds(&format!("quantize in out --scheme fp8-block --json{options}"));
        let other = other.split('.').next().unwrap();
        assert_eq!(
            left(&run),
            [format!("l.{chosen}=other_sibling"), format!("l.{other}={reason}")]
        );
        assert!(config(&scratch, "out")["modules_to_not_convert"].to_string().contains(chosen));
    }
}

#[test]
fn fused_experts_that_are_left_get_a_pattern() {
    let list = "l.0.mlp.experts.gate_up_proj:BF16:2x2x2 l.1.mlp.experts.0.up_proj.weight:BF16:2x2";
    let scratch = folder(&Value::Null, &parse(list));
    scratch.succeeds("quantize in out --scheme fp8-row");
    let want = json!(["l.0.mlp.experts", "lm_head", r"re:(.*\.)?0\.mlp\.experts\..*"]);
    assert_eq!(config(&scratch, "out")["ignore"], want);
}

#[test]
fn include_says_what_is_known_of_its_weights() {
    for (module, is_known) in [("embed_tokens", false), ("c_attn", false), ("q_proj", true)] {
        let scratch =
            model_of(json!({"model_type": "gpt2"}), &format!("h.{module}.weight:BF16:2x2"));
        let run =
            scratch.succeeds(&format!("quantize in out --scheme fp8-row --include *{module}"));
        if is_known {
            run.assert_no_warning();
        } else {
            run.assert_warned(&["not known to be linear layers", module]);
        }
    }
}

#[test]
fn a_module_with_parts_of_its_own_is_left() {
    let list = "a.w1.weight:BF16:2x2 b.w1.weight:BF16:2x2 b.w1.weight_integer:BF16:2";
    let scratch = model_of(json!({}), list);
    assert_eq!(
        left(&scratch.succeeds("quantize in out --scheme int8 --json")),
        ["b.w1=unknown_name"]
    );
    scratch.succeeds("dequantize out back");
}

#[test]
fn llama_4s_vision_attention_is_left() {
    let vision = "vision_model.model.layers.0.self_attn.q_proj";
    let list = format!(
        "{vision}.weight:BF16:2x2 language_model.model.layers.0.self_attn.q_proj.weight:BF16:2x2"
    );
    let run = model_of(json!({"model_type": "llama4"}), &list)
        .succeeds("quantize in out --scheme fp8-row --json");
    assert_eq!(left(&run), [format!("{vision}=plain_in_servers")]);
}

#[test]
fn a_second_copy_stays_whole_but_a_variant_is_quantised() {
    let copy = file(&parse("layers.0.wq.weight:BF16:2x2 layers.0.w1.weight:BF16:2x2"));
    for (own, other) in
        [("model", "consolidated"), ("model", "original"), ("weights", "consolidated-1-of-1")]
    {
        let scratch = Scratch::with("in/config.json", "{}");
        for name in [own, &format!("{own}.fp16")] {
            scratch.write(
                &format!("in/{name}.safetensors"),
                file(&parse("m.up_proj.weight:BF16:2x2")),
            );
        }
        let other = format!("{other}.safetensors");
        scratch.write(&format!("in/{other}"), &copy);
        scratch.write("in/params.json", "{}");
        let run = scratch.succeeds("quantize in out --scheme fp8-row --json");
        run.assert_warned(&["second copy", &other]);
        assert_eq!(left(&run), ["layers.0.wq=second_copy", "layers.0.w1=second_copy"]);
        assert_eq!(run.json()["quantized"].as_array().unwrap().len(), 2);
        assert_eq!(tensors(&scratch.read(&format!("out/{other}"))), tensors(&copy));
        assert_eq!(config(&scratch, "out")["ignore"], json!(["lm_head"]));
        assert_eq!(scratch.read("out/params.json"), b"{}");
    }
}

#[test]
fn a_diffusers_model_is_refused() {
    let scratch = model_of(json!({"_diffusers_version": "0.35.0"}), "w1.weight:BF16:2x2");
    scratch.fails("quantize in out --scheme fp8-row", 1, "diffusers");
}

#[test]
fn every_config_and_tower_tells_transformers_to_dequantise() {
    let towers = json!({"text_config": {}, "vision_config": {"a": 1}, "other_config": {}});
    let scratch = model_of(towers, "text_model.0.w1.weight:BF16:128x128");
    for scheme in ["int8", "int4", "nvfp4", "fp8-block", "fp8-row", "mxfp4"] {
        scratch.succeeds(&format!("quantize in {scheme} --scheme {scheme}")).assert_no_warning();
        let written = json_in(&scratch, &format!("{scheme}/config.json"));
        let own = &written["quantization_config"];
        assert_eq!(own["dequantize"], true);
        assert_eq!(written["text_config"], json!({"quantization_config": own}));
        assert_eq!(written["vision_config"], json!({"a": 1, "quantization_config": own}));
        assert_eq!(written["other_config"], json!({}));
        scratch.succeeds(&format!("dequantize {scheme} back-{scheme}"));
        assert!(
            !json_in(&scratch, &format!("back-{scheme}/config.json")).to_string().contains("quant")
        );
    }
}

#[test]
fn what_transformers_would_misread_is_refused_with_a_scheme_that_works() {
    let each = "l.experts.0.up_proj.weight:BF16:128x128 l.o_proj.weight:BF16:128x128";
    let stacked = "l.experts.down_proj:BF16:2x2x2 l.o_proj.weight:BF16:128x128";
    let joined = "l.q_conv1d.weight:BF16:2x1x2 l.o_proj.weight:BF16:128x128";
    let cut = "l.mlp.gate_up_proj.weight:BF16:128x128 l.o_proj.weight:BF16:128x128";
    for (model_type, list, scheme, cause, instead) in [
        ("mixtral", each, "nvfp4", "ignores the global scales", "int4"),
        ("llama4_text", stacked, "int8", "a tensor for each expert", "fp8-block"),
        ("llama4_text", each, "fp8-block", "experts fused", "int8"),
        ("olmo_hybrid", joined, "int4", "l.q_conv1d.weight", "fp8-row"),
    ] {
        let scratch = model_of(json!({"model_type": model_type}), list);
        let run = scratch.run(&format!("quantize in out --scheme {scheme}"));
        run.assert_failed(1, cause);
        run.assert_failed(1, &format!("use --scheme {instead}, or --for-server"));
        scratch.succeeds(&format!("quantize in out --scheme {instead}")).assert_no_warning();
        scratch
            .succeeds(&format!("quantize in served --scheme {scheme} --for-server"))
            .assert_warned(&[cause]);
    }
    model_of(json!({"model_type": "hrm_text"}), cut).fails(
        "quantize in out --scheme fp8-row",
        1,
        "gate_up_proj.weight; --for-server",
    );
}

#[test]
fn what_servers_need_of_a_type_is_followed() {
    let list = "l.q_proj.weight:BF16:2x32 l.g_proj.weight:BF16:2x32 l.kv_b_proj.weight:BF16:2x32 l.o_proj.weight:BF16:2x32";
    for (model_type, scheme, expected) in [
        ("llama", "int8", &["l.g_proj=unknown_name"][..]),
        ("olmo_hybrid", "int8", &[]),
        ("olmo_hybrid", "mxfp4", &["l.kv_b_proj=plain_in_servers"]),
        ("kimi_linear", "int8", &["l.q_proj=other_sibling", "l.g_proj=unknown_name"]),
    ] {
        let scratch = model_of(json!({"model_type": model_type}), list);
        let run = scratch.succeeds(&format!("quantize in out --scheme {scheme} --json"));
        assert_eq!(left(&run), expected, "{model_type} {scheme}");
    }
}

#[test]
fn no_finite_weight_reads_back_as_infinity() {
    let largest =
        [("F16", "f16", 65504.0), ("BF16", "bf16", 3.389_531_4e38), ("F32", "f32", f32::MAX)];
    for (dtype, to, largest) in largest {
        // Each row's largest value is a little less than that of the row before.
        let values =
            Vec::from_iter((0..128 * 128).map(|at| -largest * (1.0 - (at / 128) as f32 / 4096.0)));
        let scratch =
            folder(&Value::Null, &[Stored::floats("w1.weight", dtype, &[128, 128], &values)]);
        for scheme in ["fp8-block", "fp8-row", "mxfp4"] {
            scratch.succeeds(&format!("quantize in {scheme} --scheme {scheme}"));
            scratch.succeeds(&format!("dequantize {scheme} back-{scheme} --to {to} --strict"));
            let back =
                tensors(&scratch.read(&format!("back-{scheme}/model.safetensors")))["w1.weight"]
                    .values();
            assert!(
                back.iter().all(|value| value.is_finite() && -value > 0.7 * largest),
                "{dtype} {scheme}"
            );
        }
    }
}

#[test]
fn a_refusal_is_short_and_ends_with_what_to_do() {
    let modules = ["attn.q_proj", "attn.o_proj", "mlp.up_proj"];
    let layers = (0..30).flat_map(|layer| {
        modules.map(|module| format!("model.layers.{layer}.{module}.weight:BF16:2x2 "))
    });
    let run = folder(&Value::Null, &parse(&String::from_iter(layers)))
        .run("quantize in out --scheme fp8-block");
    run.assert_failed(1, "model.layers.*.attn.q_proj.weight (30) and 60 more");
    assert!(
        run.stderr.len() < 300 && run.stderr.ends_with("--scheme fp8-row, which takes any shape\n")
    );
}

#[test]
fn a_pattern_that_is_part_of_a_name_gets_a_hint() {
    let scratch = folder(&Value::Null, &parse("l.query.weight:BF16:2x2 l.norm1.weight:BF16:2"));
    scratch.fails("quantize in out --scheme fp8-row --include query", 1, "try '*.query'\n");
    for (pattern, hint) in [("query", "try '*query*'"), ("weight", "try '*.weight'")] {
        scratch
            .succeeds(&format!("convert in {pattern} --to f16 --keep {pattern}"))
            .assert_warned(&[hint]);
    }
    assert!(!scratch.succeeds("convert in out --to f16 --keep key").stderr.contains("try"));
}

#[test]
fn only_a_layout_that_dequantize_reads_is_sent_there() {
    let bitsandbytes =
        "m.weight:U8:2x1 m.weight.absmax:F32:1 m.weight.quant_state.bitsandbytes__nf4:U8:2";
    for (list, is_read) in [(bitsandbytes, true), ("m.qweight:I32:2x2", false), (SCALED, true)] {
        let scratch = folder(&Value::Null, &parse(list));
        let run = scratch.run("convert in out --to f16");
        assert_eq!(run.stderr.contains("dequantize"), is_read, "{list}");
        let run = scratch.run("quantize in other --scheme mxfp4");
        assert_eq!(run.stderr.contains("use the tool that made it"), !is_read, "{list}");
    }
}
