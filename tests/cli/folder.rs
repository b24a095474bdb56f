use std::fs;

use crate::support::{Run, Scratch, halves, model, singles, tensor, vectors};

const INDEX: &str = "\u{FEFF}{\r\n \"metadata\": {\"total_size\": 20},\r\n \"weight_map\": \
    {\"a\": \"one.safetensors\", \"ids\": \"one.safetensors\", \"b\": \"two.safetensors\"}}";
const CONFIG: &str = r#"{"eps": 1e-05, "limit": Infinity, "torch_dtype": "float32",
    "text_config": {"dtype" : "float16"}, "bnb_4bit_compute_dtype": "float32"}"#;

/// Laid out as in the Hugging Face cache.
fn cached_model() -> Scratch {
    let scratch = Scratch::with(
        "blobs/1",
        model(&[("ids", "I64", &[1], &[1; 8]), ("a", "F32", &[2], &singles(&[1.0, 1e9]))]),
    );
    let single = model(&[("b", "F32", &[1], &singles(&[2.0]))]);
    for name in ["in/two.safetensors", "in/consolidated.safetensors", "in/dense/model.safetensors"]
    {
        scratch.write(name, &single);
    }
    scratch.link("../blobs/1", "in/one.safetensors");
    scratch.write("in/model.safetensors.index.json", INDEX);
    scratch.write("in/config.json", CONFIG);
    scratch.write("in/pooling/config.json", CONFIG);
    scratch.write("in/._two.safetensors", b"\0\x05\x16\x07");
    scratch
}

#[test]
fn shards_index_and_config_are_updated_and_the_rest_copied() {
    let scratch = cached_model();
    scratch.succeeds("convert in/ out/ --to bf16");
    assert_eq!(
        tensor(&scratch.read("out/one.safetensors"), "a"),
        ("BF16".into(), halves(&[0x3F80, 0x4E6E]))
    );
    assert_eq!(tensor(&scratch.read("out/dense/model.safetensors"), "b").1, halves(&[0x4000]));
    assert!(!scratch.path("out/one.safetensors").is_symlink());
    assert_eq!(
        scratch.read("out/model.safetensors.index.json"),
        INDEX.replace("20", "14").as_bytes()
    );
    let config = CONFIG.replacen("float32", "bfloat16", 1).replace("\"float16", "\"bfloat16");
    assert_eq!(scratch.read("out/config.json"), config.as_bytes());
    for copied in ["pooling/config.json", "._two.safetensors"] {
        assert_eq!(scratch.read(&format!("out/{copied}")), scratch.read(&format!("in/{copied}")));
    }
    assert_eq!(scratch.names(), ["blobs", "in", "out"]);
}

#[test]
fn keep_and_losses_span_all_shards() {
    let run = cached_model().succeeds("convert in out --to f16 --keep b --saturate");
    assert!(run.stderr.contains("  in/one.safetensors: a: 0 NaN, 1 overflowed"), "{}", run.stderr);
    assert!(!run.stderr.contains("matches no tensor"));
}

#[test]
fn only_an_empty_folder_is_replaced() {
    let scratch = cached_model();
    scratch.fails("convert in in --to f16 --force", 1, "folder with content");
    scratch.fails("convert in blobs/1 --to f16 --force", 1, "not a folder");
    fs::create_dir(scratch.path("out")).unwrap();
    scratch.fails("convert in out --to f16", 1, "--force");
    #[cfg(unix)]
    {
        scratch.link("out", "link");
        scratch.fails("convert in link/ --to f16 --force", 1, "not a folder");
    }
    let mut inside = scratch.command("convert ../in . --to f16 --force");
    Run::from(inside.current_dir(scratch.path("out")).output().unwrap())
        .assert_failed(1, "name a new folder");
    scratch.write("seen/.DS_Store", "");
    scratch.fails("convert in seen --to f16 --force", 1, "it holds .DS_Store");
    scratch.succeeds("convert in out --to f16 --force --saturate");
    assert_eq!(tensor(&scratch.read("out/two.safetensors"), "b").0, "F16");
}

#[test]
fn out_may_lie_inside_in() {
    let scratch = cached_model();
    scratch.succeeds("convert in in/small --to bf16");
    assert_eq!(
        fs::read_dir(scratch.path("in/small")).unwrap().count() + 1,
        fs::read_dir(scratch.path("in")).unwrap().count()
    );
}

#[test]
fn a_failure_leaves_no_folder() {
    let scratch = cached_model();
    assert_eq!(scratch.run("convert in out --to f16 --strict").status, Some(1));
    assert_eq!(scratch.names(), ["blobs", "in"]);
    scratch.fails("convert in out.safetensors --to f16", 2, "both must be folders");
    scratch.fails("swap in out --width 2", 1, "is a folder");

    scratch.write("in/two.safetensors", "version https://git-lfs.github.com/spec/v1\n");
    scratch.fails("convert in out --to f16", 1, "two.safetensors: this is a Git LFS pointer");
    fs::remove_file(scratch.path("in/two.safetensors")).unwrap();
    scratch.fails("convert in out --to f16", 1, "shard two.safetensors is missing");
    if cfg!(unix) {
        fs::remove_file(scratch.path("blobs/1")).unwrap();
        scratch.fails("convert in out --to f16", 1, "one.safetensors");
    }

    Scratch::with("in/pytorch_model.bin", "").fails(
        "convert in out --to f16",
        1,
        "pytorch_model.bin: the file is empty",
    );
}

/// What becomes of a file beside one shard, and the run's warnings.
fn beside_a_shard(name: &str, content: impl AsRef<[u8]>) -> (Vec<u8>, Run) {
    let scratch = Scratch::with("in/a.safetensors", vectors(&[("a", &[1.0; 4])]));
    scratch.write(&format!("in/{name}"), content);
    let run = scratch.succeeds("convert in out --to bf16");
    (scratch.read(&format!("out/{name}")), run)
}

#[test]
fn a_transformers_config_gets_a_dtype_if_it_has_none() {
    for (before, after) in [
        (r#"{"model_type":"gpt2"}"#, r#"{"model_type":"gpt2","torch_dtype": "bfloat16"}"#),
        (
            "\u{FEFF}{\r\n  \"model_type\": \"NaN\",\r\n  \"x\": [-Infinity, NaN]\r\n}",
            "\u{FEFF}{\r\n  \"model_type\": \"NaN\",\r\n  \"torch_dtype\": \"bfloat16\",\r\n  \"x\": [-Infinity, NaN]\r\n}",
        ),
        (r#"{"dtype": null, "model_type": "x"}"#, r#"{"dtype": "bfloat16", "model_type": "x"}"#),
        (
            r#"{ "model_type": "x", "text": {"dtype": "float32"}}"#,
            r#"{ "model_type": "x", "torch_dtype": "bfloat16", "text": {"dtype": "bfloat16"}}"#,
        ),
        (
            r#"{"dtype": "torch.float32", "model_type": "x"}"#,
            r#"{"dtype": "torch.bfloat16", "model_type": "x"}"#,
        ),
        (
            r#"{"_class_name": "UNet", "a": {"model_type": "x"}}"#,
            r#"{"_class_name": "UNet", "a": {"model_type": "x"}}"#,
        ),
    ] {
        let (config, run) = beside_a_shard("config.json", before);
        assert_eq!(str::from_utf8(&config).unwrap(), after);
        run.assert_no_warning();
    }
}

#[test]
fn a_config_that_cannot_be_read_is_named() {
    let utf16 = Vec::from_iter(
        "\u{FEFF}{\"dtype\": \"float32\"}".encode_utf16().flat_map(u16::to_le_bytes),
    );
    for (before, after, cause) in [
        (&utf16[..], &utf16[..], "UTF-16"),
        (b"", b"", "empty"),
        (br#"{"model_type": "x",}"#, br#"{"model_type": "x",}"#, "not valid JSON"),
        (br#"{"dtype": "float32",}"#, br#"{"dtype": "bfloat16",}"#, "not valid JSON"),
    ] {
        let (config, run) = beside_a_shard("config.json", before);
        assert_eq!(config, after);
        run.assert_warned(&["in/config.json cannot be read", cause]);
    }
}

#[test]
fn total_size_is_replaced_whole_in_any_index_that_python_reads() {
    let index = |size: &str| {
        format!(
            r#"{{"metadata": {{"loss": NaN, "total_size": {size}, "limit": -Infinity}},
            "weight_map": {{"total_size": "./a.safetensors"}}}}"#
        )
    };
    for (before, after) in
        [("16", "8"), ("1.6e+1", "8"), ("NaN", "8"), (r#""1,234,567""#, r#""8""#), ("null", "null")]
    {
        let (text, run) = beside_a_shard("model.safetensors.index.json", index(before));
        assert_eq!(str::from_utf8(&text).unwrap(), index(after));
        run.assert_warned(&["no shard holds: total_size"]);
    }
}

#[test]
fn an_index_without_any_of_its_shards_is_copied() {
    let stale = r#"{"metadata": {"total_size": 99}, "weight_map": {"a": "gone.safetensors"}}"#;
    let (text, run) = beside_a_shard("model.safetensors.index.json", stale);
    assert_eq!(text, stale.as_bytes());
    run.assert_warned(&["model.safetensors.index.json", "none of the shards"]);
    cached_model().fails("convert in out --to f16 --exclude two*", 1, "two.safetensors is missing");
}

#[test]
fn an_index_may_name_a_shard_in_another_case_if_the_file_system_finds_it_so() {
    let scratch = cached_model();
    scratch.write("in/model.safetensors.index.json", INDEX.replace("two", "Two"));
    if scratch.path("in/Two.safetensors").exists() {
        scratch.succeeds("convert in out --to bf16").assert_no_warning();
        let index = INDEX.replace("two", "Two").replace("20", "14");
        assert_eq!(scratch.read("out/model.safetensors.index.json"), index.as_bytes());
    } else {
        scratch.write("in/Two.safetensors", scratch.read("in/two.safetensors"));
        scratch.fails("convert in out --to bf16 --exclude Two*", 1, "Two.safetensors is missing");
        scratch.succeeds("convert in out --to bf16");
        assert_eq!(scratch.read("out/Two.safetensors"), scratch.read("out/two.safetensors"));
    }
}

#[test]
fn paths_in_json_and_in_patterns_have_slashes_on_every_system() {
    let scratch = Scratch::with("a/in/b/c/model.safetensors", vectors(&[("w", &[1e9])]));
    scratch.write("a/in/b/c/notes.txt", "");
    let [input, output] =
        ["a/in", "a/out"].map(|path| path.replace('/', std::path::MAIN_SEPARATOR_STR));
    let run = scratch.succeeds(&format!(
        "convert {input} {output} --to f16 --saturate --json --exclude b/c/notes.txt"
    ));
    assert_eq!([&run.json()["input"], &run.json()["output"]], ["a/in", "a/out"]);
    assert_eq!(Vec::from_iter(scratch.files_in("a/out").into_keys()), ["b/c/model.safetensors"]);
    let others = [format!("inspect {input} --json"), format!("diff {input} {output} --json")];
    for run in others.iter().map(|arguments| scratch.run(arguments)).chain([run]) {
        assert!(run.text().contains("a/in") && !run.text().contains(r"\\"), "{}", run.text());
    }
}
