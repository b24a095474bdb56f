//! `dequantize` on models that it reads, and `inspect` and `diff` on the same.

use lanecast::Backend;
use serde_json::{Value, json};

use crate::checkpoints::{
    ALL, Case, Stored, by_name, cases, file, folder, fp8, parse, plain, tensors,
};
use crate::support::{Scratch, with_header};

/// The folder called `to` has the case's values in that type, the plain tensors, and no quantisation.
#[track_caller]
pub(crate) fn assert_plain(scratch: &Scratch, case: &Case, to: &str) {
    let want = by_name(plain().into_iter().chain([case.result(to)]));
    assert_eq!(tensors(&scratch.read(&format!("{to}/model.safetensors"))), want, "{case:?}");
    assert_eq!(scratch.read(&format!("{to}/config.json")), br#"{"model_type":"llama"}"#);
}

#[test]
fn every_layout_gives_its_values_and_nothing_else() {
    for case in cases() {
        let scratch = folder(&case.config, &[case.tensors.clone(), plain()].concat());
        for (to, option) in [("BF16", " --to bf16"), ("F16", " --to f16"), ("F32", " --to f32")] {
            let run = scratch.succeeds(&format!("dequantize in {to} --json{option}"));
            run.assert_no_warning();
            assert_plain(&scratch, &case, to);
            assert!(run.json()["layouts"].to_string().contains(case.layout), "{}", run.text());
        }
        assert!(
            scratch.succeeds("inspect in").text().contains(&format!("layout: {}, ", case.layout))
        );
        for sides in ["in F32", "F32 in", "in in"] {
            scratch.succeeds(&format!("diff {sides} --tolerance 0")).assert_no_warning();
        }
    }
}

#[test]
fn a_lone_file_needs_only_its_block() {
    for case in cases() {
        let scratch = Scratch::with("in.safetensors", file(&case.tensors));
        let mut block = if case.layout == "ModelOpt NVFP4" { " --assume-layout" } else { "" };
        if case.block == [4, 8] {
            scratch.fails("dequantize in.safetensors out.safetensors", 1, "--block 128x128");
            scratch.succeeds("diff in.safetensors in.safetensors");
            block = " --block 4x8";
        }
        scratch.succeeds(&format!("dequantize in.safetensors out.safetensors --to f32{block}"));
        assert_eq!(tensors(&scratch.read("out.safetensors")), by_name([case.result("F32")]));
        scratch.succeeds(&format!("diff in.safetensors out.safetensors --tolerance 0{block}"));
        let piped = scratch.succeeds(&format!("dequantize in.safetensors - --to f32{block}"));
        assert_eq!(piped.stdout, scratch.read("out.safetensors"));
        let run =
            scratch.piped(&format!("dequantize - other.safetensors{block}"), &file(&case.tensors));
        run.assert_failed(1, "save it to a file first");
    }
}

/// Each is cut into pieces in another way.
#[test]
fn large_tensors_are_right_across_their_pieces() {
    let (mxfp4, none) = (&json!({"quant_method": "mxfp4"}), &Value::Null);
    for (config, list, block) in [
        (&fp8([128, 128]), "m.weight:F8_E4M3:300x1001 m.weight_scale_inv:F32:3x8", [128, 128]),
        (&fp8([2, 1000]), "m.weight:F8_E4M3:3x140001 m.weight_scale_inv:F32:2x141", [2, 1000]),
        (&fp8([7, 3]), "m.up:F8_E4M3:3x200x400 m.up_scale_inv:BF16:3x29x134", [7, 3]),
        (none, "m.weight:F8_E4M3:2x140001 m.weight_scale:F32:2x1", [1, ALL]),
        (none, "m.weight:F8_E4M3:500x300 m.weight_scale:F32:", [ALL; 2]),
        (none, "m.weight_packed:U8:3x40001 m.weight_scale:U8:3x2501", [1, 32]),
        (mxfp4, "m.up_blocks:U8:2x600x9x16 m.up_scales:U8:2x600x9", [1, 32]),
        (mxfp4, "m.up_blocks:U8:2x65540x2x16 m.up_scales:U8:2x65540x2", [1, 32]),
        (&fp8([4, 8]), "m.weight:F8_E4M3:0x16 m.weight_scale_inv:F32:0x2", [4, 8]),
        (mxfp4, "m.up_blocks:U8:2x0x2x16 m.up_scales:U8:2x0x2", [1, 32]),
    ] {
        let case = Case::new("", config, list, block);
        let (scratch, want) = (folder(config, &case.tensors), by_name([case.result("F32")]));
        for backend in [Backend::SCALAR, Backend::best()] {
            scratch.succeeds(&format!("dequantize in {backend} --to f32 --backend {backend}"));
            assert!(
                tensors(&scratch.read(&format!("{backend}/model.safetensors"))) == want,
                "{list}"
            );
        }
        scratch.succeeds("diff scalar in --tolerance 0");
        scratch.succeeds("diff in in --tolerance 0");
    }
}

#[test]
fn a_transposed_matrix_can_have_many_tiles() {
    let case =
        Case::new("", &Value::Null, "up_blocks:U8:1x65537x17x16 up_scales:U8:1x65537x17", [1, 32]);
    let scratch = Scratch::with("in.safetensors", file(&case.tensors));
    scratch.fails("dequantize in.safetensors -", 1, "name a file as OUT");
    scratch.succeeds("dequantize in.safetensors out.safetensors");
    assert!(tensors(&scratch.read("out.safetensors")) == by_name([case.result("BF16")]));
}

#[test]
fn scales_may_lie_in_other_shards() {
    let list = "m.weight:U8:9x32 m.weight_scale:F8_E4M3:9x4 m.weight_scale_2:F32:";
    let case = Case::new("", &Value::Null, list, [1, 16]);
    let scratch = Scratch::with(
        "in/hf_quant_config.json",
        r#"{"quantization": {"quant_algo": "NVFP4", "group_size": 16}}"#,
    );
    scratch.write("in/1.safetensors", file(&[case.tensors[1].clone(), Stored::parse("a:F32:2")]));
    scratch.write("in/2.safetensors", file(&case.tensors[..1]));
    scratch.write("in/3.safetensors", file(&case.tensors[2..]));
    let index = |size: u32, before: &str, after: &str| {
        format!(
            "{{\n  \"metadata\": {{\"total_size\": {size}}},\n  \"weight_map\": {{{before}\n    \
             \"m.weight\": \"2.safetensors\",\n    \"a\": \"1.safetensors\"{after}\n  }}\n}}\n"
        )
    };
    let scales = [
        "\n    \"m.weight_scale\": \"1.safetensors\",",
        ",\n    \"m.weight_scale_2\": \"3.safetensors\"",
    ];
    scratch.write("in/model.safetensors.index.json", index(1, scales[0], scales[1]));
    scratch.succeeds("dequantize in out").assert_no_warning();
    assert_eq!(tensors(&scratch.read("out/1.safetensors")), by_name(parse("a:F32:2")));
    assert_eq!(tensors(&scratch.read("out/2.safetensors")), by_name([case.result("BF16")]));
    assert_eq!(tensors(&scratch.read("out/3.safetensors")), by_name([]));
    assert_eq!(
        scratch.read("out/model.safetensors.index.json"),
        index(9 * 64 * 2 + 8, "", "").as_bytes()
    );
    assert!(!scratch.path("out/hf_quant_config.json").exists());

    scratch
        .succeeds("convert in converted --to f32")
        .assert_warned(&["(modelopt)", "lanecast dequantize"]);
    assert_eq!(
        scratch.read("converted/hf_quant_config.json"),
        scratch.read("in/hf_quant_config.json")
    );
}

#[test]
fn a_copy_of_a_weight_has_its_own_scale() {
    let one = Case::new("", &Value::Null, "m.weight:F8_E4M3:2x2 m.weight_scale:F32:", [ALL; 2]);
    let other =
        Case::new("", &Value::Null, "m.weight:F8_E4M3:2x2 m.weight_scale:F16:2x1", [1, ALL]);
    let scratch = folder(&Value::Null, &one.tensors);
    scratch.write("in/other.safetensors", file(&other.tensors));
    scratch.succeeds("dequantize in out --to bf16");
    assert_eq!(tensors(&scratch.read("out/model.safetensors")), by_name([one.result("BF16")]));
    assert_eq!(tensors(&scratch.read("out/other.safetensors")), by_name([other.result("BF16")]));
    scratch.write("in/other.safetensors", file(&other.tensors[..1]));
    scratch.fails("dequantize in again", 1, "other.safetensors: tensor \"m.weight\": its scale");
}

#[test]
fn a_config_loses_its_quantisation_and_nothing_else() {
    let quantization =
        r#""quantization_config": {"quant_method": "fp8", "x": NaN, "dtype": "float32"}"#;
    for (before, after) in [
        ("{Q}", "{}"),
        (
            "\u{feff}{\r\n  Q,\r\n  \"z\": Infinity, \"a\": 1e-05\r\n}\r\n",
            "\u{feff}{\r\n  \"z\": Infinity, \"a\": 1e-05\r\n}\r\n",
        ),
        (
            r#"{"z": [1.0, -Infinity], Q, "torch_dtype": "bfloat16"}"#,
            r#"{"z": [1.0, -Infinity], "torch_dtype": "float16"}"#,
        ),
        (
            r#"{"text_config": {"dtype": "bfloat16", Q}, Q}"#,
            r#"{"text_config": {"dtype": "float16"}}"#,
        ),
        (r#"{"compression_config": null , Q, "a": 1}"#, r#"{ "a": 1}"#),
        (r#"{"a": 1, "compression_config": {"quant_method": "fp8"}}"#, r#"{"a": 1}"#),
    ] {
        let scratch = folder(&Value::Null, &parse("m.weight:F8_E4M3:2x2 m.weight_scale_inv:F32:"));
        scratch.write("in/config.json", before.replace('Q', quantization));
        scratch.succeeds("dequantize in out --to f16 --assume-layout");
        assert_eq!(String::from_utf8(scratch.read("out/config.json")).unwrap(), after);
    }
}

#[test]
fn a_kept_weight_stays_whole_with_its_config() {
    let case = &cases()[11];
    let kept =
        parse("n.weight_packed:U8:3x32 n.weight_scale:U8:3x2 n.input_scale:F32: attn.k_scale:F32:");
    let scratch =
        folder(&case.config, &[&case.tensors[..], &kept, &parse("m.input_scale:F32:")].concat());
    for (index, pattern) in
        ["n", "n.*", "n.weight", "n.weight_packed", "n.weight_scale"].iter().enumerate()
    {
        scratch.succeeds(&format!("dequantize in {index} --keep {pattern}")).assert_no_warning();
        let want = by_name(kept.iter().cloned().chain([case.result("BF16")]));
        assert_eq!(tensors(&scratch.read(&format!("{index}/model.safetensors"))), want);
        let config: Value =
            serde_json::from_slice(&scratch.read(&format!("{index}/config.json"))).unwrap();
        assert_eq!(config["quantization_config"]["ignore"], json!(["m"]));
    }
    scratch
        .succeeds("dequantize in out --keep x")
        .assert_warned(&["'x' matches no quantised tensor"]);
    assert_eq!(scratch.read("out/config.json"), br#"{"model_type":"llama"}"#);
    scratch.fails("dequantize in none --keep *", 1, "--keep matches every quantised tensor");
}

#[test]
fn fp8_with_no_scales_is_widened() {
    let cast = parse(
        "m.weight:F8_E4M3:2x2 m.bias:F8_E5M2:2 norm.scale:F8_E4M3:2 embed:F8_E4M3:2x2 embed_window:F8_E4M3:2x2 layer_scale1:F8_E4M3:2",
    );
    let rest = parse("m.num_batches_tracked:I32: attn.k_scale:F32:2 logit_scale:F32:");
    let widened = cast
        .iter()
        .map(|tensor| Stored::floats(&tensor.name, "BF16", &tensor.shape, &tensor.values()));
    let (input, scratch) = (file(&[&cast[..], &rest].concat()), Scratch::new());
    let run = scratch.piped("dequantize - -", &input);
    run.assert_no_warning();
    assert_eq!(tensors(&run.stdout), by_name(widened.chain(rest)));
    scratch.write("model-1-of-2.safetensors", input);
    scratch.succeeds("dequantize model-1-of-2.safetensors -").assert_no_warning();
    scratch.write(
        "model-1-of-2.safetensors",
        file(&[Stored::floats("m.weight", "F8_E4M3", &[1, 2], &[448.0, 1.0])]),
    );
    scratch.fails("dequantize model-1-of-2.safetensors -", 1, "FP8 with no scale");
}

/// One E4M3 code, 1.0, and its scale, 2.0.
pub(crate) fn with_comfy_metadata(layers: &Value, scale: &str) -> Vec<u8> {
    let header = json!({
        "__metadata__": {"_quantization_metadata": json!({"layers": layers}).to_string(), "a": "b"},
        "model.m.weight": {"dtype": "F8_E4M3", "shape": [1, 1], "data_offsets": [4, 5]},
        scale: {"dtype": "F32", "shape": [], "data_offsets": [0, 4]},
    });
    with_header(&header.to_string(), &[0, 0, 0, 0x40, 0x38])
}

pub(crate) fn comfy_marker(format: &str) -> Stored {
    let json = json!({"format": format}).to_string();
    Stored::new("m.comfy_quant", "U8", &[json.len()], json.into())
}

#[test]
fn comfyui_markers_go() {
    for layer in [json!("float8_e4m3fn"), json!({"format": "float8_e4m3fn"})] {
        let scratch = Scratch::with(
            "in.sft",
            with_comfy_metadata(&json!({"m": layer}), "model.m.weight_scale"),
        );
        let output = scratch.succeeds("dequantize in.sft -").stdout;
        assert_eq!(
            tensors(&output),
            by_name([Stored::floats("model.m.weight", "BF16", &[1, 1], &[2.0])])
        );
        assert!(output[8..].starts_with(br#"{"__metadata__":{"a":"b"},"#));
    }
    let case = Case::new("", &Value::Null, "m.weight:F8_E4M3:2x2 m.weight_scale:F32:", [ALL; 2]);
    let others = parse("n.weight:F8_E4M3:2x2 attn.k_scale:F32:2");
    let scratch = Scratch::with(
        "in.sft",
        file(&[&case.tensors[..], &others, &[comfy_marker("float8_e4m3fn")]].concat()),
    );
    let run = scratch.succeeds("dequantize in.sft -");
    run.assert_no_warning();
    let bare = Stored::floats("n.weight", "BF16", &[2, 2], &others[0].values());
    assert_eq!(tensors(&run.stdout), by_name([case.result("BF16"), bare, others[1].clone()]));
}

#[test]
fn losses_are_counted_and_strict_refuses_overflows() {
    let codes =
        Stored::floats("m.weight", "F8_E4M3", &[3, 2], &[448.0, 1.0, f32::NAN, 0.5, 448.0, 1.0]);
    let scales = Stored::floats("m.weight_scale", "F32", &[3, 1], &[1e3, 1e-9, 1e37]);
    let scratch = folder(&Value::Null, &[codes, scales]);
    for (to, overflowed, underflowed) in [("f16", 3, 1), ("bf16", 1, 0), ("f32", 1, 0)] {
        let run = scratch
            .succeeds(&format!("dequantize in out --to {to} --json --dry-run --allow-overflow"));
        let counts = ["values", "nan", "overflowed", "underflowed"]
            .map(|key| run.json()["tensors"][0][key].clone());
        assert_eq!(counts, [6, 1, overflowed, underflowed]);
        run.assert_warned(&[&format!("overflowed {to}")]);
        assert!(run.json()["written"] == false);
        let run = scratch.run(&format!("dequantize in out --to {to} --strict"));
        assert!(
            run.status == Some(1) && run.stderr.contains("because of --strict"),
            "{}",
            run.stderr
        );
        assert_eq!(scratch.names(), ["in"]);
    }
}

#[test]
fn an_infinite_scale_has_overflowed() {
    let codes = Stored::floats("m.weight", "F8_E4M3", &[1, 3], &[1.0, -2.0, 0.0]);
    let scratch = folder(
        &Value::Null,
        &[codes, Stored::floats("m.weight_scale", "F32", &[], &[f32::INFINITY])],
    );
    let run = scratch.run("dequantize in out --strict --json");
    assert_eq!(
        (run.status, &run.json()["overflowed"], &run.json()["nan"]),
        (Some(1), &json!(2), &json!(1))
    );
}

#[test]
fn diff_shows_what_a_scale_changes() {
    let [a, b] = [1.0, 1.25].map(|scale| {
        let codes = Stored::floats("m.weight", "F8_E4M3", &[1, 2], &[2.0, -4.0]);
        file(&[codes, Stored::floats("m.weight_scale", "F32", &[], &[scale])])
    });
    let scratch = Scratch::with("a.sft", a);
    scratch.write("b.sft", b);
    scratch.write("plain.sft", file(&[Stored::floats("m.weight", "F16", &[1, 2], &[2.0, -4.0])]));
    for (sides, error) in
        [("a.sft b.sft", 0.25), ("plain.sft b.sft", 0.25), ("b.sft plain.sft", 0.2)]
    {
        let tensors = &scratch.succeeds(&format!("diff {sides} --json")).json()["tensors"];
        assert!((tensors[0]["relative_rms_error"].as_f64().unwrap() - error).abs() < 1e-12);
        assert_eq!((&tensors[0]["max_abs_error"], &tensors[1]), (&json!(1.0), &Value::Null));
    }
}
