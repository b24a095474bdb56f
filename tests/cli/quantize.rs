//! `quantize`.

use lanecast::{Backend, Blocks, Converter, E8M0, F4x2, F8E4M3};
use serde_json::{Value, json};

use crate::checkpoints::{ALL, Case, Stored, by_name, file, folder, parse, scale_indices, tensors};
use crate::support::Scratch;

const SCHEMES: [&str; 3] = ["fp8-block", "fp8-row", "mxfp4"];

/// From the library, on the whole matrix at once. No row's scale is subnormal in its type.
fn expected(weight: &Stored, scheme: &str) -> Case {
    let (values, shape @ [rows, columns]) = (weight.values(), *weight.shape.first_chunk().unwrap());
    let block = match scheme {
        "fp8-block" => [128, 128],
        "fp8-row" => [1, ALL],
        _ => [1, 32],
    };
    let (blocks, scalar) = (Blocks::new(shape, block).unwrap(), Converter::new());
    let (name, scale_shape) = (|ending| format!("{}{ending}", weight.name), blocks.scale_shape());
    let scale_count = scale_shape[0] * scale_shape[1];
    let tensors = if scheme == "mxfp4" {
        let (mut codes, mut scales) =
            (vec![F4x2::default(); values.len() / 2], vec![E8M0::default(); scale_count]);
        scalar.quantize(&values, blocks, &mut codes, &mut scales).unwrap();
        vec![
            Stored::new(
                &name("_packed"),
                "U8",
                &[rows, columns / 2],
                codes.iter().map(|code| code.to_bits()).collect(),
            ),
            Stored::new(
                &name("_scale"),
                "U8",
                &scale_shape,
                scales.iter().map(|scale| scale.to_bits()).collect(),
            ),
        ]
    } else {
        let (mut codes, mut scales) = (vec![F8E4M3::ZERO; values.len()], vec![0f32; scale_count]);
        scalar.quantize(&values, blocks, &mut codes, &mut scales).unwrap();
        let (ending, dtype) =
            if scheme == "fp8-row" { ("_scale", &*weight.dtype) } else { ("_scale_inv", "F32") };
        let scale = Stored::floats(&name(ending), dtype, &scale_shape, &scales);
        let (scales, indices) = (scale.values(), scale_indices(&shape, block));
        let quotients = values
            .iter()
            .zip(indices)
            .map(|(value, index)| (value / scales[index]).clamp(-448.0, 448.0));
        vec![Stored::floats(&weight.name, "F8_E4M3", &shape, &Vec::from_iter(quotients)), scale]
    };
    Case { layout: "", config: Value::Null, tensors, block, values: None }
}

pub(crate) fn config(scratch: &Scratch, folder: &str) -> Value {
    serde_json::from_slice::<Value>(&scratch.read(&format!("{folder}/config.json"))).unwrap()["quantization_config"].take()
}

#[test]
fn each_scheme_writes_the_codes_of_the_library_and_reads_back() {
    let weights = parse(
        "a.q_proj.weight:BF16:256x384 a.up_proj.weight:F16:128x1152 w1.weight:F32:128x128 w2.weight:F64:128x128",
    );
    let rest = parse("odd:U8:3 a.q_proj.bias:F32:256 embed.weight:BF16:128x128");
    let scratch = folder(&Value::Null, &[&rest[..], &weights].concat());
    for (scheme, most) in SCHEMES.into_iter().zip([0.03, 0.03, 0.2]) {
        let run = scratch.succeeds(&format!("quantize in {scheme} --scheme {scheme} --json"));
        run.assert_no_warning();
        let cases = Vec::from_iter(weights.iter().map(|weight| expected(weight, scheme)));
        let want = by_name(cases.iter().flat_map(|case| case.tensors.clone()).chain(rest.clone()));
        let written = scratch.read(&format!("{scheme}/model.safetensors"));
        assert!(tensors(&written) == want, "{scheme}");
        scratch.succeeds(&format!(
            "quantize in scalar-{scheme} --scheme {scheme} --backend {}",
            Backend::SCALAR
        ));
        assert!(scratch.read(&format!("scalar-{scheme}/model.safetensors")) == written);

        scratch.succeeds(&format!("dequantize {scheme} back-{scheme}"));
        let want = by_name(cases.iter().map(|case| case.result("BF16")).chain(rest.clone()));
        assert!(
            tensors(&scratch.read(&format!("back-{scheme}/model.safetensors"))) == want,
            "{scheme}"
        );
        assert_eq!(
            scratch.read(&format!("back-{scheme}/config.json")),
            scratch.read("in/config.json")
        );

        let (summary, diff) =
            (run.json(), scratch.succeeds(&format!("diff in {scheme} --json")).json());
        for index in 0..weights.len() {
            let rows = [&summary["quantized"][index], &diff["tensors"][index]];
            let [ours, theirs] = rows.map(|row| row["relative_rms_error"].as_f64().unwrap());
            assert!(
                rows[0]["name"] == rows[1]["name"]
                    && (ours - theirs).abs() < 1e-6
                    && ours > 0.01
                    && ours < most,
                "{rows:?}"
            );
        }
        let dry =
            scratch.succeeds(&format!("quantize in dry --scheme {scheme} --json --dry-run")).json();
        assert_eq!(
            (&dry["quantized"], &dry["output_bytes"]),
            (&summary["quantized"], &summary["output_bytes"])
        );
        assert!(!scratch.path("dry").exists());
    }
}

/// Stripes that are too large to hold, and scales that are written in several goes.
#[test]
fn large_weights_are_right_across_their_pieces() {
    for (scheme, shape) in [
        ("fp8-block", "128x65664"),
        ("fp8-row", "1x2200001"),
        ("fp8-row", "70001x3"),
        ("mxfp4", "3x3000032"),
    ] {
        let dtype = if scheme == "fp8-row" { "F64" } else { "BF16" };
        let weight = Stored::parse(&format!("w1.weight:{dtype}:{shape}"));
        let scratch = folder(&Value::Null, std::slice::from_ref(&weight));
        scratch.succeeds(&format!("quantize in out --scheme {scheme}"));
        assert!(
            tensors(&scratch.read("out/model.safetensors"))
                == by_name(expected(&weight, scheme).tensors),
            "{shape}"
        );
    }
}

#[test]
fn a_tiny_scale_is_rounded_up_and_zeros_stay_zeros() {
    let least = 2f32.powi(-24);
    let rows = [least, 0.0, 0.0, -0.0, 500.0 * least, least];
    let scratch = folder(&Value::Null, &[Stored::floats("w1.weight", "F16", &[3, 2], &rows)]);
    scratch.succeeds("quantize in out --scheme fp8-row");
    let written = tensors(&scratch.read("out/model.safetensors"));
    assert_eq!(written["w1.weight_scale"].values(), [least, 1.0, 2.0 * least]);
    assert_eq!(written["w1.weight"].values(), [1.0, 0.0, 0.0, -0.0, 256.0, 0.5]);
}

#[test]
fn only_linear_layers_are_chosen_and_the_config_lists_the_rest() {
    let list = "l.o_proj.weight:BF16:128x128 l.k_proj.weight:BF16:128x128 l.v_proj.weight:BF16:100x128 \
        l.c_attn.weight:BF16:128x128 l.fc.weight:BF16:128x128 l.my_q_proj.weight:BF16:128x128 l.norm.weight:BF16:128 \
        l.experts.down_proj:BF16:2x2x2";
    let scratch = folder(&Value::Null, &parse(list));
    scratch.write("in/vae/model.safetensors", file(&parse("o_proj.weight:BF16:128x128")));
    let run = scratch.succeeds(
        "quantize in out --scheme fp8-block --include *.fc --keep *k_proj.weight --keep x --json",
    );
    let [unmatched, included] = run.warnings()[..] else { panic!("{}", run.stderr) };
    assert!(unmatched.contains("--keep 'x' matches no tensor") && included.contains("l.fc.weight"));
    assert!(
        run.stderr.contains("2 weights to fp8-block: l.o_proj.weight, l.fc.weight\n"),
        "{}",
        run.stderr
    );
    assert!(run.stderr.contains(
        "do not divide their shapes, and transformers would misread them): l.v_proj.weight\n"
    ));
    let summary = run.json();
    let left =
        summary["left"].as_array().unwrap().iter().map(|left| left["reason"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(left),
        ["kept", "ragged", "unknown_name", "unknown_name", "not_a_matrix", "in_subfolder"]
    );
    let plain = ["l.c_attn", "l.experts", "l.k_proj", "l.my_q_proj", "l.v_proj", "lm_head"];
    let want = json!({"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic",
        "weight_block_size": [128, 128], "modules_to_not_convert": plain, "dequantize": true});
    assert_eq!(config(&scratch, "out"), want);
    assert_eq!(
        tensors(&scratch.read("out/vae/model.safetensors")),
        tensors(&scratch.read("in/vae/model.safetensors"))
    );

    scratch.succeeds("quantize in rows --scheme fp8-row");
    assert_eq!(
        config(&scratch, "rows")["ignore"],
        json!([
            "l.c_attn",
            "l.experts",
            "l.fc",
            "l.my_q_proj",
            "lm_head",
            r"re:(.*\.)?experts\..*"
        ])
    );
}

#[test]
fn the_experts_of_a_layer_are_left_together() {
    let list = "a.experts.0.w1.weight:F32:1x32 a.experts.1.w1.weight:F32:1x32 b.experts.0.w1.weight:F32:1x32";
    let scratch = folder(&Value::Null, &parse(list));
    let run = scratch.succeeds("quantize in rows --scheme fp8-row --keep a.*.0.w1 --json");
    run.assert_no_warning();
    assert_eq!(run.json()["left"][1]["reason"], "other_expert");
    let want = json!([
        "a.experts",
        "a.experts.0.w1",
        "a.experts.1.w1",
        "lm_head",
        r"re:(.*\.)?a\.experts\..*"
    ]);
    assert_eq!(config(&scratch, "rows")["ignore"], want);
    scratch.succeeds("quantize in all --scheme mxfp4").assert_no_warning();
    scratch.fails(
        "quantize in some --scheme mxfp4 --keep a.*",
        1,
        "a.experts.0.w1.weight; use --scheme fp8-row",
    );
}

#[test]
fn a_composite_model_lists_its_plain_modules_by_their_endings_too() {
    let list = "text.0.q_proj.weight:F32:1x32 vision.0.q_proj.weight:F32:1x32 vision.0.fc+1.weight:F32:1x32 mlp.2.weight:F32:1x32";
    let scratch = folder(&Value::Null, &parse(list));
    scratch.write("in/config.json", r#"{"vision_config": {}}"#);
    scratch.succeeds("quantize in out --scheme mxfp4 --keep vision.*");
    let patterns = [r"fc\+1", "lm_head", r"mlp\.2", r"vision\.0\.q_proj"]
        .map(|ending| format!(r"re:(.*\.)?{ending}$"));
    assert_eq!(config(&scratch, "out")["ignore"].as_array().unwrap()[4..], patterns);
}

#[test]
fn the_index_and_the_config_keep_their_style() {
    let scratch = folder(&Value::Null, &parse("w1.weight:BF16:1x32 a:F32:1"));
    let index = |size, names: &[&str]| {
        let entries = Vec::from_iter(
            names.iter().map(|name| format!("\n  \"{name}\": \"model.safetensors\"")),
        );
        format!(
            "{{\"metadata\": {{\"total_size\": {size}}}, \"weight_map\": {{{}\n}}}}",
            entries.join(",")
        )
    };
    scratch.write("in/model.safetensors.index.json", index(68, &["w1.weight", "a"]));
    scratch.write(
        "in/config.json",
        "{\n  \"z\": Infinity,\n  \"quantization_config\": null,\n  \"a\": 1e-05\n}\n",
    );
    scratch.succeeds("quantize in out --scheme mxfp4");
    let want = index(21, &["w1.weight_packed", "w1.weight_scale", "a"]);
    assert_eq!(scratch.read("out/model.safetensors.index.json"), want.as_bytes());
    let config = String::from_utf8(scratch.read("out/config.json")).unwrap();
    let start = "{\n  \"z\": Infinity,\n  \"a\": 1e-05,\n  \"quantization_config\": {\n    \"quant_method\"";
    assert!(config.starts_with(start) && config.ends_with(": true\n  }\n}\n"), "{config}");

    scratch.write("in/config.json", "{ }");
    scratch.succeeds("quantize in empty --scheme mxfp4");
    assert_eq!(self::config(&scratch, "empty")["format"], "mxfp4-pack-quantized");
}

#[test]
fn what_cannot_be_quantised_is_refused() {
    for scheme in SCHEMES.into_iter().chain(["int8", "int4", "nvfp4"]) {
        let command = format!("quantize in out --scheme {scheme}");
        for (value, cause) in
            [(f32::NAN, "it holds a NaN"), (f32::NEG_INFINITY, "it holds an infinity")]
        {
            let mut values = vec![1.0; 256 * 512];
            values[256 * 512 - 1] = value;
            let scratch =
                folder(&Value::Null, &[Stored::floats("w1.weight", "BF16", &[256, 512], &values)]);
            scratch.fails(&command, 1, &format!("tensor \"w1.weight\": {cause}"));
        }
        for (config, list, cause) in [
            (
                Value::Null,
                "c_attn.weight:F32:128x128",
                "no weight is chosen: left 1 tensor (no linear layer",
            ),
            (Value::Null, "w1.weight:F32:128", "no weight is chosen: it has no matrix"),
            (
                Value::Null,
                "w1.weight:F32:128x128 w2.qweight:I32:2x2",
                "\"w2.qweight\": the model is quantised already",
            ),
            (json!({"quant_method": "gptq"}), "w1.weight:F32:128x128", "quantised already"),
        ] {
            folder(&config, &parse(list)).fails(&command, 1, cause);
        }
    }
    let scratch = folder(&Value::Null, &parse("w1.weight:F32:1x32"));
    scratch.fails(
        "quantize in/model.safetensors out.safetensors --scheme mxfp4",
        2,
        "must be a model folder",
    );
    scratch.fails("quantize in out --scheme mxfp4 --exclude config.json", 1, "no config.json");
    scratch.write("in/config.json", "[");
    scratch.fails("quantize in out --scheme mxfp4", 1, "config.json: it cannot be read");
}
