//! A conversion that would ruin values is refused, or avoided.

use serde_json::{Value, json};

use crate::checkpoints::{Stored, file, folder, fp8, parse, tensors};
use crate::packed::{Groups, Integers, bitsandbytes};
use crate::support::{Scratch, halves, matrices, npy, singles, vectors};

fn lone(all: &[Stored]) -> Scratch {
    Scratch::with("in.sft", file(all))
}

fn result(scratch: &Scratch, path: &str, name: &str) -> Stored {
    tensors(&scratch.read(path)).remove(name).unwrap()
}

/// Such as `"a:F16 b:F32"`.
fn types(scratch: &Scratch, path: &str) -> String {
    Vec::from_iter(
        tensors(&scratch.read(path)).values().map(|it| format!("{}:{}", it.name, it.dtype)),
    )
    .join(" ")
}

#[test]
fn an_overflow_is_refused_with_a_type_that_fits() {
    for (from, value, to, wider, largest) in [
        ("F32", 1e5, "f16", "bf16", 65504.0),
        ("BF16", 1e5, "f8e5m2", "bf16", 57344.0),
        ("F32", 500.0, "f8e4m3", "bf16", 448.0),
        ("F32", f32::INFINITY, "f8e4m3", "bf16", 448.0),
        ("F32", f32::MAX, "bf16", "f32", lanecast::Bf16::MAX.to_f32()),
    ] {
        let scratch = lone(&[Stored::floats("w", from, &[2, 2], &[1.0, value, 2.0, 3.0])]);
        let command = format!("convert in.sft out.sft --to {to} --force");
        for flags in ["", " --dry-run", " --json", " --rounding toward-positive"] {
            scratch.fails(
                &(command.clone() + flags),
                1,
                &format!("1 value overflowed {to} in w; use --to {wider}, or --keep"),
            );
        }
        scratch.succeeds(&format!("{command} --saturate"));
        assert_eq!(result(&scratch, "out.sft", "w").values()[1], largest);
        scratch.succeeds(&format!("{command} --allow-overflow"));
        assert!(!result(&scratch, "out.sft", "w").values()[1].is_finite());
    }
    let scratch = Scratch::with("in", 1e300f64.to_le_bytes());
    scratch.fails("convert in out --from f64 --to f16", 1, "in the data; use --to f64;");
    let scratch = Scratch::with("in.npy", npy("'<f4'", "False", "(1,)", &singles(&[-1e9])));
    scratch.fails("convert in.npy out.npy --to f16", 1, "overflowed f16");
}

#[test]
fn a_pipe_stops_before_the_first_overflow() {
    let mut values = vec![1.0; 3 << 20];
    values[2 << 20] = 1e5;
    let run = Scratch::new().piped("convert - - --from f32 --to f16", &singles(&values));
    run.assert_failed(1, "overflowed f16");
    assert!(
        run.stdout.len() <= 4 << 20 && run.stdout == halves(&vec![0x3C00; run.stdout.len() / 2])
    );
    Scratch::with("in.sft", vectors(&[("tiny", &[1e-9])]))
        .run("convert in.sft - --format sft --to f16")
        .assert_failed(1, "zeros");
}

#[test]
fn quantize_and_dequantize_refuse_an_overflow_too() {
    let norm = Stored::floats("norm.weight", "F32", &[1], &[1e5]);
    let scratch = folder(&Value::Null, &[Stored::parse("0.q_proj.weight:F32:4x32"), norm]);
    scratch.fails("quantize in out --scheme int8 --to f16", 1, "in norm.weight; use --to bf16;");
    scratch
        .succeeds("quantize in out --scheme int8 --to f16 --allow-overflow")
        .assert_warned(&["overflowed"]);

    let codes = Stored::floats("m.weight", "F8_E4M3", &[1, 2], &[448.0, 1.0]);
    let scratch = lone(&[codes, Stored::floats("m.weight_scale", "F32", &[], &[200.0])]);
    scratch.fails("dequantize in.sft out.sft --to f16", 1, "in m.weight; use --to bf16;");
    scratch.succeeds("dequantize in.sft out.sft --to f16 --saturate");
    assert_eq!(result(&scratch, "out.sft", "m.weight").values(), [65504.0, 200.0]);
}

#[test]
fn an_infinite_scale_or_table_entry_is_refused() {
    let zeros = Stored::floats("m.weight", "F8_E4M3", &[1, 2], &[0.0; 2]);
    let mut nf4 = bitsandbytes("nf4", "U8", &[4, 64], false).tensors;
    let table = nf4.iter_mut().find(|tensor| tensor.name.ends_with(".quant_map")).unwrap();
    table.bytes[..4].copy_from_slice(&f32::INFINITY.to_le_bytes());
    for all in [vec![zeros, Stored::floats("m.weight_scale", "F32", &[], &[f32::INFINITY])], nf4] {
        let scratch = lone(&all);
        scratch.fails("dequantize in.sft out.sft --saturate", 1, "infinite scale or table entry");
        scratch.succeeds("dequantize in.sft out.sft --allow-overflow");
    }
}

#[test]
fn a_tensor_that_becomes_mostly_zeros_is_refused_unless_it_is_a_bias() {
    let mut sparse = vec![0.0; 200_000];
    sparse[199_999] = -1e-9;
    let all: &[(_, &[f32])] = &[
        ("eps", &[1e-12]),
        ("mostly", &[1e-9, 1e-9, 1.0]),
        ("sparse", &sparse),
        ("key.bias", &[1e-9]),
        ("harmless", &[1e-9, 1.0, 2.0]),
        ("pruned", &[0.0, -0.0, -0.0, 0.0, 1e-9, 1.0, 2.0]),
        ("zeros", &[0.0; 4]),
    ];
    let scratch = Scratch::with("in.sft", vectors(all));
    scratch.fails("convert in.sft out.sft --to f16", 1, ": eps, mostly, sparse; use --to bf16");
    scratch
        .succeeds("convert in.sft out.sft --to f16 --allow-overflow --strict")
        .assert_warned(&["zeros"]);
    scratch.succeeds("convert in.sft wide.sft --to bf16").assert_no_warning();

    let scratch = Scratch::with("in", [-1e-60f64, -1e-60, 1.0].map(f64::to_le_bytes).concat());
    let run = scratch.succeeds("convert in out --from f64 --to f32 --json");
    assert_eq!((run.warnings().len(), &run.json()["underflowed"]), (0, &json!(2)));
}

#[test]
fn keeping_is_no_cure_where_the_loader_casts() {
    let all = [Stored::parse("a:F32:4"), Stored::floats("big", "F32", &[1], &[1e5])];
    let scratch = folder(&Value::Null, &all);
    scratch.fails("convert in out --to f16", 1, "in big; use --to bf16;");
    scratch.fails(
        "convert in out --to f16 --keep big",
        1,
        "the config's new dtype: big; use --to bf16",
    );
    scratch.succeeds("convert in bf16 --to bf16 --keep big").assert_no_warning();
    scratch
        .succeeds("convert in lone --to f16 --keep big --exclude config.json")
        .assert_no_warning();

    let scratch = folder(
        &fp8([4, 8]),
        &[parse("m.weight:F8_E4M3:4x8 m.weight_scale_inv:F32:1x1"), all.into()].concat(),
    );
    scratch.write(
        "in/config.json",
        json!({"dtype": "bfloat16", "quantization_config": fp8([4, 8])}).to_string(),
    );
    scratch.fails("dequantize in out --to f16", 1, "the config's new dtype: big");
}

#[test]
fn a_mask_gets_the_lowest_finite_value() {
    const INFINITE: f32 = f32::NEG_INFINITY;
    for (from, low) in [("F32", -1e9), ("BF16", -1e9), ("F32", f32::MIN)] {
        let mut values = vec![0.0; 300_000];
        (values[1], values[2]) = (low, INFINITE);
        let scratch = lone(&[Stored::floats("mask", from, &[2, 150_000], &values)]);
        scratch.succeeds("convert in.sft out.sft --to f16").assert_no_warning();
        assert_eq!(result(&scratch, "out.sft", "mask").values()[..3], [0.0, -65504.0, INFINITE]);
        scratch.succeeds("convert in.sft small.sft --to f8e4m3");
        assert_eq!(result(&scratch, "small.sft", "mask").values()[..3], [0.0, -448.0, -448.0]);
        scratch.succeeds("convert in.sft old.sft --to f16 --allow-overflow");
        assert_eq!(result(&scratch, "old.sft", "mask").values()[1], INFINITE);
        assert_eq!(scratch.run("convert in.sft strict.sft --to f16 --strict").status, Some(1));

        values[299_999] = 0.5;
        let scratch = lone(&[Stored::floats("w", from, &[300_000], &values)]);
        scratch.fails("convert in.sft out.sft --to f16", 1, "overflowed f16 in w");
    }
}

#[test]
fn what_is_wide_on_purpose_stays_wide() {
    let after = |list, flags: &str| {
        let scratch = Scratch::with("in.sft", matrices(list));
        scratch.succeeds(&format!("convert in.sft out.sft {flags}")).assert_no_warning();
        types(&scratch, "out.sft")
    };
    assert_eq!(after("a:BF16 b:BF16 c:F32", "--to f16"), "a:F16 b:F16 c:F32");
    assert_eq!(after("a:BF16 b:BF16 c:F32", "--to f16 --convert-all"), "a:F16 b:F16 c:F16");
    assert_eq!(after("a:BF16 b:BF16 c:F32", "--to f64"), "a:F64 b:F64 c:F64");
    assert_eq!(after("a:BF16 b:F32 c:F32 x.bias:U8", "--to f16"), "a:F16 b:F16 c:F16 x.bias:U8");
    assert_eq!(
        after("a:F32 r.inv_freq:F32 s.sinks:BF16", "--to f16"),
        "a:F16 r.inv_freq:F32 s.sinks:F16"
    );

    let scratch = folder(&Value::Null, &parse("0.q_proj.weight:BF16:4x32 gate.bias:F32:4"));
    let run = scratch.succeeds("quantize in int8 --scheme int8 --to f16 --json");
    assert_eq!(run.json()["kept_wide"], json!(["gate.bias"]));
    assert!(run.stderr.contains("gate.bias; --convert-all"));
    scratch.write("in/config.json", r#"{"torch_dtype": "float32"}"#);
    scratch.succeeds("convert in out --to bf16");
    assert_eq!(types(&scratch, "out/model.safetensors"), "0.q_proj.weight:BF16 gate.bias:BF16");
}

#[test]
fn a_cast_to_8_bits_takes_only_matrices() {
    let list = "alpha:F32: bn.running_var:F32:4 cls:F32:1x1x4 conv.weight:F32:4x4x3x3 e.up_proj:F32:2x4x4 \
                experts.weight:F32:2x4x4 fc.weight:F32:4x4 layers.0.weight:F32:4x4x3";
    let scratch = lone(&parse(list));
    let run = scratch.succeeds("convert in.sft out.sft --to f8e4m3");
    assert!(!run.stderr.contains("lanecast quantize"), "{}", run.stderr);
    let cast =
        tensors(&scratch.read("out.sft")).into_values().filter(|tensor| tensor.dtype != "F32");
    assert_eq!(
        Vec::from_iter(cast.map(|tensor| tensor.name)),
        ["e.up_proj", "experts.weight", "fc.weight"]
    );
    scratch.succeeds("dequantize out.sft back.sft");
}

#[test]
fn dequantize_takes_the_type_of_the_config_or_else_of_the_scales() {
    let gptq = Integers::random(4, [16, 64], 32, Groups::Natural).gptq("gptq");
    for (keys, expected) in [
        (json!({}), "F16"),
        (json!({"torch_dtype": "float32"}), "F32"),
        (json!({"dtype": "bfloat16", "torch_dtype": "float32"}), "BF16"),
        (json!({"text_config": {"dtype": "bfloat16"}}), "BF16"),
    ] {
        let (scratch, mut config) = (folder(&gptq.config, &gptq.tensors), keys);
        config["quantization_config"] = gptq.config.clone();
        scratch.write("in/config.json", config.to_string());
        assert_eq!(
            scratch.succeeds("dequantize in out --json").json()["to"],
            expected.to_lowercase()
        );
        assert_eq!(result(&scratch, "out/model.safetensors", "m.weight"), gptq.result(expected));
    }
}

#[test]
fn a_long_list_shows_each_kind_of_name() {
    let layers: String =
        (0..50).map(|i| format!("l{i}.a:BF16 l{i}.b:BF16 l{i}.gate:F32 ")).collect();
    let run = Scratch::with("in.sft", matrices(&format!("{layers} A_log:F32")))
        .succeeds("convert in.sft out.sft --to bf16");
    assert!(run.stderr.contains("l0.gate, A_log, l1.gate") && run.stderr.contains("and 43 more"));
}

#[test]
fn quiet_leaves_only_warnings_and_errors() {
    let scratch = Scratch::with("in.sft", vectors(&[("a", &[0.1]), ("b", &[1e9])]));
    assert_eq!(scratch.succeeds("convert in.sft a.sft --to bf16 --quiet").stderr, "");
    let run = scratch.succeeds("convert in.sft b.sft --to f16 --saturate -q --json");
    assert_eq!(run.stderr, format!("warning: {}\n", run.json()["warnings"][0].as_str().unwrap()));
    assert_eq!(Scratch::with("in", [1, 2]).succeeds("swap in out --width 2 --quiet").stderr, "");
}
