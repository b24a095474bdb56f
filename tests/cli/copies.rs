//! What goes into the output beside the tensors says nothing false, and gives nothing away.

use serde_json::{Value, json};

use crate::support::{Scratch, halves, matrices, npy, singles, with_header};

fn names(scratch: &Scratch, folder: &str) -> String {
    Vec::from_iter(scratch.files_in(folder).into_keys()).join(" ")
}

#[test]
fn a_hash_of_the_old_data_is_dropped() {
    let tensor = r#""a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}"#;
    // The last is the hash of the model that a LoRA was trained on.
    let metadata = r#"{"sshs_model_hash":"0","modelspec.hash_sha256":"0","ss_sd_model_hash":"0"}"#;
    let scratch = Scratch::with(
        "in.sft",
        with_header(&format!(r#"{{"__metadata__":{metadata},{tensor}}}"#), &singles(&[1.0])),
    );
    for (to, expected) in [("f16", r#"{"ss_sd_model_hash":"0"}"#), ("f32", metadata)] {
        let run = scratch.succeeds(&format!("convert in.sft - --format sft --to {to}"));
        assert!(
            run.warnings().is_empty() && String::from_utf8_lossy(&run.stdout).contains(expected)
        );
    }
}

#[test]
fn a_name_that_says_the_type_follows_it() {
    let scratch = Scratch::with("in/unet/model.fp16-1-of-2.safetensors", matrices("a:F16"));
    scratch.write("in/unet/model.fp16-2-of-2.safetensors", matrices("ids:I32"));
    let map = |word| json!({"a": format!("model.{word}-1-of-2.safetensors"), "ids": format!("model.{word}-2-of-2.safetensors")});
    scratch.write(
        "in/unet/model.safetensors.index.fp16.json",
        json!({"weight_map": map("fp16")}).to_string(),
    );
    scratch.succeeds("convert in a --to bf16").assert_no_warning();
    let index: Value =
        serde_json::from_slice(&scratch.read("a/unet/model.safetensors.index.bf16.json")).unwrap();
    assert_eq!(index["weight_map"], map("bf16"));
    scratch.succeeds("diff in a --tolerance 0.01").assert_no_warning();
    scratch.succeeds("convert in b --to f32 --max-shard-size 1MB");
    assert_eq!(names(&scratch, "b"), "unet/model.fp32.safetensors");
    scratch.succeeds("convert in c --to bf16 --keep-type f16");
    assert_eq!(names(&scratch, "c"), names(&scratch, "in"));

    scratch.write("in/unet/model.bf16-1-of-1.safetensors", matrices("a:BF16"));
    scratch.fails(
        "convert in d --to f32 --max-shard-size 1MB",
        1,
        "name unet/model.fp32.safetensors; --exclude",
    );

    let to =
        |name| scratch.succeeds(&format!("convert b/unet/model.fp32.safetensors {name} --to bf16"));
    to("x-FP16.safetensors").assert_warned(&["x-FP16.safetensors", "rename"]);
    to("single.safetensors").assert_no_warning();
    to("fp16-to-bf16.safetensors").assert_no_warning();
}

#[test]
fn big_endian_bf16_is_never_written_as_npy_but_is_swapped_back() {
    let scratch = Scratch::with("in.npy", npy("'<f4'", "False", "(1,)", &singles(&[1.0])));
    scratch.fails("convert in.npy big.npy --to bf16 --output-endian big", 1, "NumPy");
    scratch.write("big.npy", npy("'>V2'", "False", "(1,)", &halves(&[0x803F])));
    scratch.succeeds("swap big.npy little.npy").assert_no_warning();
    assert_eq!(scratch.read("little.npy"), npy("'<V2'", "False", "(1,)", &halves(&[0x3F80])));
    scratch.fails("swap little.npy again.npy", 1, "NumPy");
}

#[test]
fn other_copies_of_the_weights_are_left_out_but_an_only_copy_stays() {
    let scratch = Scratch::with("in/model.safetensors", matrices("a:F32"));
    let staying = "2_Dense/pytorch_model.bin model.safetensors onnx/vocoder.onnx training_args.bin";
    let going = ".git/config coreml/x/weight.bin flax_model.msgpack model.pt onnx/model.onnx \
                 pytorch_model-1-of-2.bin pytorch_model.bin pytorch_model.bin.index.json tf_model.h5";
    for name in staying.split(' ').chain(going.split(' ')).filter(|name| !name.ends_with("tensors"))
    {
        scratch.write(&format!("in/{name}"), "bytes");
    }
    let run = scratch.succeeds("convert in out --to f16 --json");
    assert_eq!(
        (names(&scratch, "out"), run.json()["left_out"].as_array().unwrap().len()),
        (staying.into(), 8)
    );
    assert!(
        run.warnings().is_empty()
            && run.stderr.contains("without conversion (10 B): 2_Dense/pytorch_model.bin")
    );
    assert!(!scratch.path("out/coreml").exists() && !scratch.path("out/.git").exists());
    scratch.succeeds("convert in kept --to f16 --keep-file tf_model.h5");
    scratch.succeeds("convert in same --to f32");
    assert!(
        scratch.path("kept/tf_model.h5").exists()
            && scratch.path("same/pytorch_model.bin").exists()
    );
}

#[test]
fn a_file_is_excluded_however_its_pattern_is_spelled() {
    let scratch = Scratch::with("in/model.safetensors", matrices("a:F32"));
    ["in/docs/a.md", "in/sub/b.bin", "in/tokenizer.json"]
        .iter()
        .for_each(|name| scratch.write(name, "text"));
    scratch.link(if cfg!(unix) { "absent" } else { "tokenizer.json" }, "in/broken");
    for (index, globs) in ["docs b.bin broken", "docs/* sub/*.bin ./broken", "./docs/ **/b.* br*"]
        .into_iter()
        .enumerate()
    {
        let flags = globs.replace(' ', " --exclude ");
        scratch
            .succeeds(&format!("convert in out{index} --to f16 --exclude {flags}"))
            .assert_no_warning();
        assert_eq!(names(&scratch, &format!("out{index}")), "model.safetensors tokenizer.json");
        assert_eq!(
            ["sub", "docs"].map(|folder| scratch.path(&format!("out{index}/{folder}")).exists()),
            [true, false]
        );
    }
    scratch
        .succeeds("convert out0 again --to f16 --exclude onyx")
        .assert_warned(&["--exclude 'onyx' matches no file"]);
}

#[test]
fn out_cannot_have_the_name_of_another_format() {
    let scratch = Scratch::with("in/model.safetensors", matrices("a:F32 m.weight:F8_E4M3"));
    scratch.fails("convert in out.onnx --to f16", 2, "a format that is not written");
    scratch.fails("dequantize in/model.safetensors out.pt", 2, "a format that is not written");
    scratch.succeeds("convert in out-v1.5 --to f16");
}

#[cfg(unix)]
mod unix {
    use std::fs::{Permissions, set_permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_output_is_no_more_open_than_its_source() {
        let scratch = Scratch::with("in/model.safetensors", matrices("a:F32 b:F32"));
        scratch.write("in/sub/notes.txt", "text");
        for (path, mode) in [
            ("in", 0o750),
            ("in/model.safetensors", 0o600),
            ("in/sub", 0o700),
            ("in/sub/notes.txt", 0o666),
        ] {
            set_permissions(scratch.path(path), Permissions::from_mode(mode)).unwrap();
        }
        let script = "umask 022; $0 convert in out --to f16 --max-shard-size 8 && $0 convert in/model.safetensors a.sft --to f16";
        assert_eq!(scratch.shell(script).status, Some(0));
        let paths = [
            "out",
            "out/model-00002-of-00002.safetensors",
            "out/sub",
            "out/sub/notes.txt",
            "a.sft",
        ];
        let modes =
            paths.map(|path| scratch.path(path).metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(modes, [0o750, 0o600, 0o700, 0o644, 0o600]);
    }

    #[test]
    fn a_link_leaves_the_folder_only_for_a_part_of_a_model() {
        for (link, target, is_followed) in [
            ("tokenizer.json", "base/tokenizer.json", true),
            ("chat_template.jinja", "base/chat_template.jinja", true),
            ("modeling_x.py", "base/modeling_x.py", true),
            ("vocab.txt", "base/vocab.txt", true),
            ("README.md", "hub/models--a--b/blobs/0123", true),
            ("README.md", "in/notes.txt", true),
            ("README.md", "secret.txt", false),
            ("tokenizer.json", "id_rsa", false),
            ("README.md", "elsewhere/blobs/0123", false),
            ("generation_config.json", ".docker/config.json", false),
            ("notes", "in/.git/config", false),
        ] {
            let scratch = Scratch::with("in/model.safetensors", matrices("a:F32"));
            scratch.write(target, "content");
            scratch.link(&format!("../{target}"), &format!("in/{link}"));
            scratch.succeeds("inspect in");
            if is_followed {
                scratch.succeeds("convert in out --to f16");
                assert_eq!(scratch.read(&format!("out/{link}")), b"content");
            } else {
                scratch.fails("convert in out --to f16", 1, "may be private; --exclude");
                scratch.succeeds(&format!("convert in out --to f16 --exclude {link}"));
            }
        }
    }

    #[test]
    fn links_that_fan_out_are_refused() {
        let scratch = Scratch::with("in/model.safetensors", matrices("a:F32"));
        (0..=16).for_each(|level| scratch.write(&format!("in/{level}/notes.txt"), ""));
        for (level, name) in (0..16).flat_map(|level| [(level, "a"), (level, "b")]) {
            scratch.link(&format!("../{}", level + 1), &format!("in/{level}/{name}"));
        }
        scratch.fails("convert in out --to f16", 1, "in more than 16 ways");
    }
}
