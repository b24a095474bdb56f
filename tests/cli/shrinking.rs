//! `quantize` with `--all-linear`, with `--to`, and from a quantised model.

use serde_json::{Value, json};

use crate::checkpoints::{Case, Stored, cases, file, folder, fp8, parse, plain};
use crate::packed::Groups::Shuffled;
use crate::packed::{Integers, integer_cases, renamed_cases};
use crate::schemes::written;
use crate::support::Scratch;

fn with_modules(modules: &str) -> Scratch {
    let weights = modules.split_whitespace().map(|module| format!("{module}.weight:BF16:2x32 "));
    folder(&Value::Null, &parse(&String::from_iter(weights)))
}

#[test]
fn all_linear_takes_the_layers_of_other_families_but_no_heads() {
    let taken = "bert.layer.0.attention.self.query bert.layer.0.output.dense block.1.SelfAttention.o \
        block.1.DenseReluDense.wi_0 layers.2.self_attn.out_proj layers.2.fc1 layer.3.ffn.lin1";
    let left = "bert.pooler.dense cls.predictions.transform.dense classifier.out_proj heads.0.fc1 \
        block.1.DenseReluDense.wo block.1.SelfAttention.relative_attention_bias block.1.router.dense \
        layers.2.mixer.out_proj layers.4.attn.out_proj embeddings.word_embeddings";
    let scratch = with_modules(&format!("{taken} {left}"));
    scratch.write("in/model2.safetensors", file(&parse("layers.4.attn.in_proj_weight:BF16:2x2")));
    scratch.fails("quantize in out --scheme int8", 1, "--all-linear would take 7 weights");
    let run = scratch.succeeds("quantize in out --scheme int8 --all-linear --json");
    run.assert_no_warning();
    let mut expected = Vec::from_iter(taken.split_whitespace());
    expected.sort_unstable();
    let tensors = written(&scratch, &["out"]);
    assert_eq!(
        Vec::from_iter(tensors.keys().filter_map(|it| it.strip_suffix(".weight_packed"))),
        expected
    );

    let run = scratch.succeeds("quantize in some --scheme int8 --include *.fc1 --json");
    assert_eq!(run.json()["notes"][0], "--all-linear would take 6 more weights");
    let scratch = with_modules("layers.0.attn.Wqkv");
    scratch.write("in/config.json", r#"{"model_type": "nomic_bert"}"#);
    scratch.fails("quantize in none --scheme int8 --all-linear", 1, "no weight is chosen");
    with_modules("h.0.c_attn").fails("quantize in out --scheme int8", 1, "would take none either");
}

#[test]
fn to_converts_the_rest_and_the_config() {
    let list = "w1.weight:F32:2x32 w2.weight:F32:2x32 embed.weight:F32:64x32 wide:F64:2 ids:I32:2";
    let scratch = folder(&Value::Null, &parse(list));
    let note = |run: &Value| run["notes"].to_string().contains("plain f16 would be smaller");
    let run = scratch.succeeds("quantize in same --scheme int8 --json").json();
    assert!(note(&run) && run["to"].is_null());

    let run = scratch
        .succeeds("quantize in out --scheme int8 --to bf16 --keep w2 --keep-type f64 --json");
    run.assert_no_warning();
    let tensors = written(&scratch, &["out"]);
    let types = Vec::from_iter(tensors.values().map(|it| format!("{}:{}", it.name, it.dtype)));
    let expected = "embed.weight:BF16 ids:I32 w1.weight_packed:I32 w1.weight_scale:BF16 \
        w1.weight_shape:I64 w2.weight:BF16 wide:F64";
    assert_eq!(types.join(" "), expected);
    scratch.succeeds("convert in converted --to bf16");
    assert_eq!(tensors["embed.weight"], written(&scratch, &["converted"])["embed.weight"]);
    let after: usize = tensors.values().map(|tensor| tensor.bytes.len()).sum();
    let summary = run.json();
    assert_eq!([&summary["tensor_bytes_before"], &summary["tensor_bytes_after"]], [8728, after]);
    assert!(
        !note(&summary)
            && summary["values"] == 2112
            && run.stderr.contains("from 8.73 kB to 4.33 kB")
    );

    for text in
        [r#"{"model_type": "a", "quantization_config": null}"#, r#"{"torch_dtype": "float32"}"#]
    {
        scratch.write("in/config.json", text);
        scratch.remove("out");
        scratch.succeeds("quantize in out --scheme int8 --to f16 --keep-type f32");
        let config: Value = serde_json::from_slice(&scratch.read("out/config.json")).unwrap();
        assert_eq!(config["torch_dtype"], "float16");
    }
}

#[test]
fn to_refuses_a_weight_that_would_load_as_zeros_or_as_infinity() {
    let large = |name, value| Stored::floats(name, "F32", &[1, 32], &[value; 32]);
    let scratch = folder(&Value::Null, &[large("w1.weight", 1e-9)]);
    scratch.fails(
        "quantize in out --scheme int8 --to f16",
        1,
        "too small for their scales: w1.weight; use --to bf16",
    );
    scratch
        .succeeds("quantize in out --scheme int8 --to f16 --allow-overflow")
        .assert_warned(&["mostly zeros"]);
    for scheme in ["int8", "int4", "nvfp4", "fp8-row", "mxfp4"] {
        let scratch = folder(&Value::Null, &[large("w1.weight", 1e5)]);
        scratch.fails(
            &format!("quantize in out --scheme {scheme} --to f16"),
            1,
            "would overflow f16",
        );
        scratch.succeeds(&format!("quantize in out --scheme {scheme} --to bf16"));
    }
}

/// Returns whether a weight was quantised.
fn assert_as_in_turn(scratch: &Scratch, options: &str, to: &str) -> bool {
    scratch.succeeds(&format!("dequantize in plain{to}"));
    let run = |input| {
        scratch.run(&format!("quantize {input} from-{input} --json --scheme {options}{to}"))
    };
    let (direct, in_turn) = (run("in"), run("plain"));
    assert_eq!(direct.status, in_turn.status, "{}", direct.stderr);
    if direct.status != Some(0) {
        return false;
    }
    assert!(written(scratch, &["from-in"]) == written(scratch, &["from-plain"]), "{options}{to}");
    let others = |folder| {
        let files = scratch.files_in(folder).into_iter();
        Vec::from_iter(files.filter(|(name, _)| !name.ends_with("safetensors")))
    };
    assert_eq!(others("from-in"), others("from-plain"));
    ["plain", "from-in", "from-plain"].into_iter().for_each(|folder| scratch.remove(folder));
    true
}

#[test]
fn every_layout_gives_what_the_two_commands_give_in_turn() {
    let all = [cases(), integer_cases(), renamed_cases()].concat();
    let mut quantized = 0;
    for (index, Case { config, tensors, .. }) in all.iter().enumerate() {
        let rest = [plain(), parse("n.w1.weight:F32:2x32")].concat();
        let scratch = folder(config, &[&tensors[..], &rest].concat());
        let scheme = ["int8", "nvfp4", "int4", "fp8-row"][index % 4];
        let to = ["", " --to f16", " --to bf16"][index % 3];
        quantized += usize::from(assert_as_in_turn(&scratch, &format!("{scheme} --include m"), to));
    }
    assert!(quantized > all.len() * 3 / 4, "{quantized} of {}", all.len());
}

#[test]
fn large_quantised_weights_are_right_across_their_pieces() {
    let gptq = Integers::random(4, [256, 1152], 32, Shuffled).gptq("gptq");
    let wide = Case::new(
        "",
        &fp8([128, 128]),
        "m.weight:F8_E4M3:128x29056 m.weight_scale_inv:F32:1x227",
        [128; 2],
    );
    for (case, schemes) in [(gptq, &["nvfp4", "fp8-block", "int8"][..]), (wide, &["fp8-block"])] {
        let scratch = folder(&case.config, &case.tensors);
        scratch.write(
            "in/config.json",
            json!({"dtype": "float16", "quantization_config": case.config}).to_string(),
        );
        for scheme in schemes {
            assert!(assert_as_in_turn(&scratch, &format!("{scheme} --include m"), ""));
        }
    }
}

#[test]
fn a_quantised_input_keeps_its_warnings_and_loses_its_traces() {
    let bare = Stored::floats("w1.weight", "F8_E4M3", &[1, 32], &[448.0; 32]);
    let scratch = folder(&Value::Null, &[bare]);
    let run = scratch.succeeds("quantize in out --scheme int4 --json");
    run.assert_warned(&["reach exactly their type's largest value", "w1.weight"]);
    assert_eq!(run.json()["layouts"], json!({"FP8 with no scales": 1}));

    let scratch =
        folder(&Value::Null, &parse("w1.weight:F8_E4M3:4x32 w1.weight_scale_inv:F32:2x2"));
    scratch.fails("quantize in out --scheme int4", 1, "--block");
    scratch.write("in/hf_quant_config.json", r#"{"quantization": {"quant_algo": "FP8"}}"#);
    scratch.succeeds("quantize in out --scheme int4 --block 2x16").assert_no_warning();
    assert_eq!(
        Vec::from_iter(scratch.files_in("out").into_keys()),
        ["config.json", "model.safetensors"]
    );
}
