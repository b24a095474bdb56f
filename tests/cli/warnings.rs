//! Losses that the counts alone do not show.

use crate::support::{Run, Scratch, matrices, npy, singles, tensor, vectors, with_header};

fn convert(content: Vec<u8>, flags: &str) -> Run {
    Scratch::with("in.sft", content).succeeds(&format!("convert in.sft out.sft {flags}"))
}

#[test]
fn a_few_f32_tensors_in_a_16_bit_model_are_named_before_the_writing() {
    let mixed = matrices("a:BF16 b:BF16 gate.e_score_correction_bias:F32");
    let run = convert(mixed.clone(), "--to f16");
    run.assert_warned(&["gate.e_score_correction_bias", "--keep-type f32"]);
    assert!(run.stderr.starts_with("warning"));
    for flags in ["--to f32", "--to f64", "--to f16 --keep gate.*"] {
        convert(mixed.clone(), flags).assert_no_warning();
    }
    convert(matrices("a:BF16 b:F32 c:F32 x.bias:U8 y.bias:U8"), "--to f16").assert_no_warning();

    let scratch = Scratch::with("in.sft", &mixed);
    scratch.succeeds("convert in.sft out.sft --to f16 --keep-type FP32").assert_no_warning();
    let (out, name) = (scratch.read("out.sft"), "gate.e_score_correction_bias");
    assert_eq!((tensor(&out, name), &*tensor(&out, "a").0), (tensor(&mixed, name), "F16"));
}

#[test]
fn a_long_list_shows_each_kind_of_name() {
    let layers: String =
        (0..50).map(|i| format!("l{i}.a:BF16 l{i}.b:BF16 l{i}.gate:F32 ")).collect();
    let run = convert(matrices(&format!("{layers} A_log:F32")), "--to bf16");
    run.assert_warned(&["l0.gate, A_log, l1.gate", "and 43 more"]);
}

#[test]
fn a_tensor_that_becomes_mostly_zeros_is_named() {
    let mut sparse = vec![0.0; 200_000];
    sparse[199_999] = -1e-9;
    let tensors: &[(_, &[f32])] = &[
        ("eps", &[1e-12]),
        ("mostly", &[1e-9, 1e-9, 1.0]),
        ("sparse", &sparse),
        ("harmless", &[1e-9, 1.0, 2.0]),
        ("pruned", &[0.0, -0.0, -0.0, 0.0, 1e-9, 1.0, 2.0]),
        ("zeros", &[0.0; 4]),
    ];
    convert(vectors(tensors), "--to f16 --strict").assert_warned(&[
        "zeros",
        ": eps, mostly, sparse;",
        "--to bf16",
    ]);
    convert(vectors(tensors), "--to bf16").assert_no_warning();

    let scratch = Scratch::with("in", [-1e-60f64, -1e-60, 1.0].map(f64::to_le_bytes).concat());
    for flags in ["f32", "f32 --output-endian big", "bf16 --output-endian big"] {
        scratch
            .succeeds(&format!("convert in - --from f64 --to {flags}"))
            .assert_warned(&["zeros"]);
    }
}

#[test]
fn a_hash_of_the_data_goes_stale() {
    let with_key = |key| {
        let tensor = r#""a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}"#;
        with_header(&format!(r#"{{"__metadata__":{{"{key}":"00"}},{tensor}}}"#), &singles(&[1.0]))
    };
    for key in ["sshs_model_hash", "modelspec.hash_sha256"] {
        convert(with_key(key), "--to f16").assert_warned(&[key, "out.sft"]);
        convert(with_key(key), "--to f32").assert_no_warning();
    }
    // The hash of the model that a LoRA was trained on.
    convert(with_key("ss_sd_model_hash"), "--to f16").assert_no_warning();
}

#[test]
fn a_file_name_that_says_another_type() {
    let scratch = Scratch::with("in/unet/model.fp16.safetensors", matrices("a:F16"));
    scratch
        .succeeds("convert in a --to bf16")
        .assert_warned(&["unet/model.fp16.safetensors", "bf16"]);
    scratch.succeeds("convert in b --to f16").assert_no_warning();
    let to = |name| {
        scratch.succeeds(&format!("convert in/unet/model.fp16.safetensors {name} --to bf16"))
    };
    to("x-FP16.safetensors").assert_warned(&["x-FP16.safetensors", "rename"]);
    to("single.safetensors").assert_no_warning();
    to("fp16-to-bf16.safetensors").assert_no_warning();
}

#[test]
fn big_endian_bf16_in_npy() {
    let scratch = Scratch::with("in.npy", npy("'<f4'", "False", "(1,)", &singles(&[1.0])));
    scratch
        .succeeds("convert in.npy big.npy --to bf16 --output-endian big")
        .assert_warned(&["NumPy"]);
    scratch.succeeds("convert in.npy half.npy --to f16 --output-endian big").assert_no_warning();
    scratch.succeeds("swap big.npy little.npy").assert_no_warning();
    scratch.succeeds("swap little.npy again.npy").assert_warned(&["NumPy", "little-endian"]);
}

#[test]
fn other_copies_of_the_weights_are_sized_and_can_be_excluded() {
    let scratch = Scratch::with("in/model.safetensors", matrices("a:F32"));
    for (name, len) in [
        (".git/lfs/objects/ab", 3000),
        (".git/HEAD", 1000),
        ("onnx/model.onnx", 2000),
        ("sub/pytorch_model.bin", 1000),
        ("training_args.bin", 10),
        ("tokenizer.json", 9000),
    ] {
        scratch.write(&format!("in/{name}"), vec![1; len]);
    }
    let sizes = ".git (4.00 kB), onnx (2.00 kB), sub/pytorch_model.bin (1.00 kB);";
    scratch.succeeds("convert in all --to f16").assert_warned(&[
        "7.00 kB",
        sizes,
        "--exclude '.git'",
    ]);

    scratch.link(if cfg!(unix) { "absent" } else { "tokenizer.json" }, "in/broken");
    for (index, globs) in [
        ".git onnx pytorch_model.bin broken",
        ".git/ onnx/* sub/*.bin ./broken",
        ".git/** ./onnx/ **/pytorch* b*",
    ]
    .into_iter()
    .enumerate()
    {
        let flags = globs.replace(' ', " --exclude ");
        scratch
            .succeeds(&format!("convert in out{index} --to f16 --exclude {flags}"))
            .assert_no_warning();
        let files = Vec::from_iter(scratch.files_in(&format!("out{index}")).into_keys());
        assert_eq!(files, ["model.safetensors", "tokenizer.json", "training_args.bin"]);
        let exists = |folder| scratch.path(&format!("out{index}/{folder}")).exists();
        assert_eq!(["sub", "onnx", ".git"].map(exists), [true, false, false]);
    }
    let run = scratch.succeeds("convert out0 again --to f16 --exclude onyx");
    run.assert_warned(&["--exclude 'onyx' matches no file"]);
}

#[test]
fn quiet_leaves_only_warnings_and_errors() {
    assert_eq!(convert(vectors(&[("a", &[0.1])]), "--to f16 --quiet").stderr, "");
    let run = convert(vectors(&[("a", &[1e9])]), "--to f16 -q --json");
    assert_eq!(run.stderr, format!("warning: {}\n", run.json()["warnings"][0].as_str().unwrap()));
    assert_eq!(Scratch::with("in", [1, 2]).succeeds("swap in out --width 2 --quiet").stderr, "");
}
