//! PyTorch's files and .npz become safetensors.

use serde_json::{Value, json};

use crate::checkpoints::tensors;
use crate::pickles::{call, dict, pickle, text, torch_legacy, torch_zip, view, zip};
use crate::support::{Scratch, halves, npy, singles, tensor, vectors};

const CONVERT: &str = "convert in.bin out.safetensors --force";
const SIX: [f32; 6] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];

fn saved(object: &[u8]) -> Scratch {
    Scratch::with("in.bin", torch_zip(object, &singles(&SIX)))
}

fn weights() -> Vec<u8> {
    dict(&[("w", &view(0, &[2, 3], &[3, 1]))])
}

fn names(scratch: &Scratch) -> Vec<String> {
    tensors(&scratch.read("out.safetensors")).into_keys().collect()
}

#[test]
fn each_view_of_a_storage_gets_its_values() {
    let views = [
        ("whole", view(0, &[2, 3], &[3, 1]), &SIX[..]),
        ("transposed", view(0, &[3, 2], &[1, 3]), &[0.0, 3.0, 1.0, 4.0, 2.0, 5.0]),
        ("column", view(1, &[2], &[3]), &[1.0, 4.0]),
        ("expanded", view(4, &[2, 2], &[0, 1]), &[4.0, 5.0, 4.0, 5.0]),
        ("scalar", view(5, &[], &[]), &[5.0]),
        ("empty", view(9, &[0, 2], &[2, 1]), &[]),
    ];
    let (object, little) =
        (dict(&views.each_ref().map(|(name, view, _)| (*name, &view[..]))), singles(&SIX));
    let big = SIX.map(f32::to_be_bytes).concat();
    let big = [("a/data.pkl", &pickle(&object)[..]), ("a/byteorder", b"big"), ("a/data/0", &big)];
    for file in [
        torch_zip(&object, &little),
        torch_legacy(&object, &little),
        zip(&big, false),
        zip(&big, true),
    ] {
        for name in ["in.bin", "in.safetensors", "in"] {
            let scratch = Scratch::with(name, &file);
            scratch.succeeds(&format!("convert {name} out.safetensors")).assert_no_warning();
            let out = scratch.read("out.safetensors");
            for (name, _, values) in &views {
                assert_eq!(tensor(&out, name), ("F32".into(), singles(values)), "{name}");
            }
            assert!(String::from_utf8_lossy(&out).contains(r#""__metadata__":{"format":"pt"}"#));
            scratch.succeeds(&format!("diff {name} out.safetensors --tolerance 0"));
        }
    }
}

#[test]
fn a_lone_tensor_goes_to_and_from_npy() {
    let scratch = saved(&view(0, &[3, 2], &[1, 3]));
    scratch.succeeds("convert in.bin out.npy --to f16");
    let want = halves(&[0, 0x4200, 0x3C00, 0x4400, 0x4000, 0x4500]);
    assert_eq!(scratch.read("out.npy"), npy("'<f2'", "False", "(3, 2)", &want));
    scratch.write("f.npy", npy("'>f4'", "True", "(3, 2)", &SIX.map(f32::to_be_bytes).concat()));
    scratch.succeeds("convert f.npy out.safetensors --to f16");
    assert_eq!(tensor(&scratch.read("out.safetensors"), "tensor"), ("F16".into(), want));
    scratch.fails("convert in.bin out.bin", 2, "not written");
}

#[test]
fn the_usual_entry_is_taken_and_the_rest_is_named() {
    let options = call("argparse", "Namespace", []);
    let scratch =
        saved(&dict(&[("state_dict", &weights()), ("optimizer", &weights()), ("args", &options)]));
    let run = scratch.succeeds(&format!("{CONVERT} --json"));
    assert!(
        run.stderr.contains("took the entry state_dict, and left out optimizer"),
        "{}",
        run.stderr
    );
    assert_eq!(
        (names(&scratch), &run.json()["entries_left_out"]),
        (vec!["w".into()], &json!(["optimizer"]))
    );
    scratch.succeeds(&format!("{CONVERT} --key="));
    assert_eq!(names(&scratch), ["optimizer.w", "state_dict.w"]);
    scratch.fails(&format!("{CONVERT} --key ema"), 1, "but under: state_dict, optimizer");

    let scratch =
        saved(&dict(&[("params", &weights()), ("params_ema", &dict(&[("e", &weights())]))]));
    scratch.fails(CONVERT, 1, "params, params_ema; say which with --key");
    scratch.succeeds(&format!("{CONVERT} --key params_ema"));
    assert_eq!(names(&scratch), ["e.w"]);
}

#[test]
fn nothing_in_a_pickle_runs() {
    let scratch =
        saved(&dict(&[("a", &weights()), ("b", &call("os", "system", [text("touch ran")]))]));
    scratch.succeeds(CONVERT);
    assert_eq!(scratch.names(), ["in.bin", "out.safetensors"]);
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let one = || view(0, &[6], &[1]);
    let module =
        [&call("torch.nn", "Linear", [])[..], &dict(&[("_modules", &weights())]), b"b"].concat();
    let among = |value: Vec<u8>| dict(&[("a", &one()), ("b", &value)]);
    for (object, cause) in [
        (module, "a pickled module, of torch.nn.Linear"),
        (
            among(call("torch._utils", "_rebuild_sparse_tensor", [one()])),
            "\"b\": it is a sparse tensor",
        ),
        (
            among(call("torch._utils", "_rebuild_qtensor", [])),
            "\"b\": it is one of PyTorch's own quantised",
        ),
        (among(call("their", "Wrapper", [one()])), "\"b\" is an object that holds tensors"),
        (among(view(1, &[6], &[1])), "it needs 28 bytes of its storage, which has 24"),
        (dict(&[("a.w", &one()), ("a", &weights())]), "a.w"),
        (text("none"), "holds no tensor"),
    ] {
        saved(&object).fails(CONVERT, 1, cause);
    }
    let script = zip(&[("a/data.pkl", &pickle(&weights())), ("a/constants.pkl", b"")], false);
    Scratch::with("in.bin", script).fails(CONVERT, 1, "TorchScript");
    Scratch::with("in.bin", zip(&[("notes.txt", b"")], false)).fails(CONVERT, 1, "unpack it first");
}

#[test]
fn a_small_file_cannot_ask_for_endless_work() {
    // Each level holds the one before it twice, through the memo.
    let doubled = |levels| {
        let level = [&b"q\x000"[..], &dict(&[("a", b"h\0"), ("b", b"h\0")])].concat();
        [weights(), level.repeat(levels)].concat()
    };
    let cycle = [&weights()[..], b"q\0", &text("self"), b"h\0s"].concat();
    for (object, cause) in [
        (doubled(40), "levels deep"),
        (doubled(30), "limit"),
        (cycle, "hold themselves"),
        (view(0, &[1 << 40], &[0]), "over the limit of 2048 times"),
        (view(0, &[1 << 40, 1 << 40], &[0, 0]), "overflows"),
    ] {
        saved(&object).fails(CONVERT, 1, cause);
    }
}

#[test]
fn a_truncated_or_damaged_archive_is_refused() {
    for file in [torch_zip(&weights(), &singles(&SIX)), torch_legacy(&weights(), &singles(&SIX))] {
        for len in (16..file.len() - 22).step_by(13) {
            Scratch::with("in.bin", &file[..len]).fails(CONVERT, 1, "truncated");
        }
    }
    let values = Vec::from_iter((0..9000).map(|at| at as f32));
    let mut file = zip(&[("a.npy", &npy("'<f4'", "False", "(9000,)", &singles(&values)))], true);
    let middle = file.len() / 2;
    file[middle] ^= 1;
    Scratch::with("in.bin", file).fails(CONVERT, 1, "damaged");
}

#[test]
fn npz_has_either_byte_order_and_either_order_of_axes() {
    let arrays = [
        ("c.npy", &npy("'<f4'", "False", "(2, 3)", &singles(&SIX))[..]),
        (
            "f.npy",
            &npy(
                "'>f4'",
                "True",
                "(2, 3)",
                &[0f32, 3.0, 1.0, 4.0, 2.0, 5.0].map(f32::to_be_bytes).concat(),
            ),
        ),
        ("i.npy", &npy("'>i2'", "False", "(1,)", &[1, 2])),
        ("labels.npy", &npy("'<U1'", "False", "(1,)", b"a\0\0\0")),
    ];
    for deflates in [false, true] {
        let scratch = Scratch::with("in.npz", zip(&arrays, deflates));
        scratch.succeeds("convert in.npz out.safetensors").assert_warned(&["left out: labels"]);
        let out = scratch.read("out.safetensors");
        assert_eq!(
            ["c", "f", "i"].map(|name| tensor(&out, name).1),
            [singles(&SIX), singles(&SIX), vec![2, 1]]
        );
    }
}

#[test]
fn a_folder_of_pickles_becomes_the_usual_one() {
    let shard = |name| torch_zip(&dict(&[(name, &view(0, &[6], &[1]))]), &singles(&SIX));
    let scratch = Scratch::with("in/training_args.bin", torch_zip(&text("arguments"), &[]));
    let map =
        json!({"a": "pytorch_model-00001-of-00002.bin", "b": "pytorch_model-00002-of-00002.bin"});
    scratch.write("in/pytorch_model-00001-of-00002.bin", shard("a"));
    scratch.write("in/pytorch_model-00002-of-00002.bin", shard("b"));
    scratch.write("in/pytorch_model.bin.index.json", json!({"weight_map": map}).to_string());
    scratch.succeeds("convert in out").assert_no_warning();
    let files = scratch.files_in("out");
    let index: Value = serde_json::from_slice(&files["model.safetensors.index.json"]).unwrap();
    for name in ["a", "b"] {
        assert_eq!(
            tensor(&files[index["weight_map"][name].as_str().unwrap()], name).1,
            singles(&SIX)
        );
    }
    assert_eq!(
        (files.len(), &files["training_args.bin"]),
        (4, &scratch.read("in/training_args.bin"))
    );

    scratch.write("in/model.safetensors", vectors(&[("c", &[1.0])]));
    scratch.succeeds("convert in both --to f16");
    assert_eq!(
        Vec::from_iter(scratch.files_in("both").into_keys()),
        ["model.safetensors", "training_args.bin"]
    );
}
