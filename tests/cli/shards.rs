//! `--max-shard-size`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::checkpoints::{Stored, file, folder, fp8, parse, tensors};
use crate::support::{Scratch, with_header};

const INDEX: &str = "model.safetensors.index.json";

fn shards(scratch: &Scratch, folder: &str) -> BTreeMap<String, BTreeMap<String, Stored>> {
    let files = scratch.files_in(folder).into_iter();
    let shards = files.filter(|(name, _)| name.ends_with(".safetensors"));
    shards.map(|(name, content)| (name, tensors(&content))).collect()
}

fn all_tensors(scratch: &Scratch, folder: &str) -> BTreeMap<String, Stored> {
    shards(scratch, folder).into_values().flatten().collect()
}

/// The names in each shard, after checking that the index says the same.
fn indexed(scratch: &Scratch, folder: &str) -> Vec<String> {
    let (shards, mut weight_map, mut size) = (shards(scratch, folder), json!({}), 0);
    for (number, (file, tensors)) in (1..).zip(&shards) {
        assert_eq!(*file, format!("model-{number:05}-of-{:05}.safetensors", shards.len()));
        for (name, tensor) in tensors {
            (weight_map[name], size) = (json!(file), size + tensor.bytes.len());
        }
    }
    let index: Value = serde_json::from_slice(&scratch.read(&format!("{folder}/{INDEX}"))).unwrap();
    assert_eq!(
        (&index["weight_map"], &index["metadata"]["total_size"]),
        (&weight_map, &json!(size))
    );
    shards.into_values().map(|tensors| Vec::from_iter(tensors.into_keys()).join(" ")).collect()
}

#[test]
fn a_model_is_cut_and_joined_again() {
    let list = "a:F32:250 b:F32:250 c:F32:1 large:F32:501 m:F32:0 n:I32:100 o:F32:300";
    let scratch = folder(&Value::Null, &parse(list));
    let plain = scratch.succeeds("convert in whole --to f16 --json").json();
    let cut = scratch.succeeds("convert in cut --to f16 --max-shard-size 1KB --json");
    cut.assert_no_warning();
    assert_eq!(indexed(&scratch, "cut"), ["a b", "c", "large", "m n o"]);
    assert_eq!(all_tensors(&scratch, "cut"), all_tensors(&scratch, "whole"));
    assert_eq!(cut.json()["input_bytes"], plain["input_bytes"]);
    let written: usize = scratch.files_in("cut").values().map(Vec::len).sum();
    assert_eq!(cut.json()["output_bytes"], written);

    scratch.succeeds("convert cut again --to f16 --max-shard-size 1KiB");
    assert_eq!(indexed(&scratch, "again"), ["a b c", "large m", "n o"]);
    scratch.succeeds("convert cut joined --to f16 --max-shard-size 5GB");
    assert_eq!(scratch.files_in("joined"), scratch.files_in("whole"));
}

#[test]
fn sizes_are_those_of_the_results() {
    let list = "a.weight:F8_E4M3:4x8 a.weight_scale_inv:F32:1x1 b.weight:F8_E4M3:4x8 b.weight_scale_inv:F32:1x1";
    let scratch = folder(&fp8([4, 8]), &parse(list));
    scratch.succeeds("dequantize in out --max-shard-size 100");
    assert_eq!(indexed(&scratch, "out"), ["a.weight", "b.weight"]);

    // Codes of 32 bytes and scales of 8 stay together while they fit.
    let quantize = "quantize out --scheme fp8-row --include a --include b";
    scratch.succeeds(&format!("{quantize} whole"));
    for (size, count) in [(79, 2), (39, 4)] {
        scratch.succeeds(&format!("{quantize} cut --max-shard-size {size}"));
        assert_eq!(indexed(&scratch, "cut").len(), count);
        assert_eq!(all_tensors(&scratch, "cut"), all_tensors(&scratch, "whole"));
        scratch.remove("cut");
    }
}

#[test]
fn the_rest_of_the_index_and_of_the_metadata_stays() {
    let shard = |name: &str, metadata: Value| {
        let entry = json!({"dtype": "F32", "shape": [1], "data_offsets": [0, 4]});
        with_header(&json!({"__metadata__": metadata, name: entry}).to_string(), &[0; 4])
    };
    let scratch =
        Scratch::with("in/x.safetensors", shard("a", json!({"format": "pt", "part": "1"})));
    scratch.write("in/y.safetensors", shard("b", json!({"part": "2", "more": "é"})));
    let index = json!({"metadata": {"total_size": 8, "total_parameters": 2},
        "weight_map": {"a": "x.safetensors", "b": "y.safetensors"}});
    scratch.write(&format!("in/{INDEX}"), index.to_string());
    let run = scratch.succeeds("convert in out --to f16 --max-shard-size 2");
    run.assert_warned(&["other values for some metadata", "part"]);
    assert_eq!(indexed(&scratch, "out"), ["a", "b"]);
    assert!(
        String::from_utf8_lossy(&scratch.read(&format!("out/{INDEX}")))
            .contains("total_parameters")
    );
    let second = scratch.read("out/model-00002-of-00002.safetensors");
    let metadata = safetensors::SafeTensors::read_metadata(&second).unwrap().1;
    assert_eq!(json!(metadata.metadata()), json!({"format": "pt", "part": "1", "more": "é"}));
}

#[test]
fn each_network_is_treated_by_itself_and_parts_add_up() {
    let scratch =
        Scratch::with("in/text/model.safetensors", file(&parse("a:F32:4 b:F32:4 c:F32:4")));
    scratch.write("in/unet/diffusion_pytorch_model.safetensors", file(&parse("a:F32:4")));
    scratch.write("in/vae/diffusion_pytorch_model.safetensors", file(&parse("a:F32:4 b:F32:4")));
    let command = "convert in --to f16 --max-shard-size 8 --keep-file vae";
    scratch.succeeds(&format!("{command} out"));
    assert_eq!(indexed(&scratch, "out/text"), ["a", "b", "c"]);
    assert_eq!(
        Vec::from_iter(scratch.files_in("out/unet").keys()),
        ["diffusion_pytorch_model.safetensors"]
    );
    assert_eq!(scratch.files_in("out/vae"), scratch.files_in("in/vae"));

    let parts = (1..=4).flat_map(|part| {
        scratch.succeeds(&format!("{command} part{part} --part {part}/4"));
        scratch.files_in(&format!("part{part}"))
    });
    let mut parts = Vec::from_iter(parts);
    parts.sort();
    assert_eq!(parts, Vec::from_iter(scratch.files_in("out")));
}

#[test]
fn what_cannot_be_cut_is_refused() {
    let scratch = Scratch::with("in/model-1-of-2.safetensors", file(&parse("a:F32:4")));
    scratch.write("in/model-2-of-2.safetensors", file(&parse("a:F32:4")));
    let command = "convert --to f16 --max-shard-size";
    scratch.fails(&format!("{command} 8 in out"), 1, "has tensor \"a\" twice");
    scratch.fails(&format!("{command} 8 in out --keep-file *-1-of-*"), 1, "its set is cut anew");
    scratch.fails(
        &format!("{command} 8 in/model-1-of-2.safetensors out.safetensors"),
        2,
        "IN is not one",
    );
    for size in ["0", "5GX", "GB", "1e30"] {
        let run = scratch.run(&format!("{command} {size} in out"));
        assert!(run.status == Some(2) && run.stderr.contains("such as 5GB"), "{}", run.stderr);
    }
}

#[test]
fn no_set_takes_the_place_of_another() {
    let scratch = Scratch::with("in/x.safetensors", file(&parse("a:F32:4 b:F32:4")));
    scratch
        .write(&format!("in/{INDEX}"), json!({"weight_map": {"a": "x.safetensors"}}).to_string());
    scratch.write("in/model.safetensors", file(&parse("c:F32:1")));
    for size in ["8", "5GB"] {
        scratch.fails(
            &format!("convert in out --to f16 --max-shard-size {size}"),
            1,
            "two sets with one name",
        );
    }
    scratch.fails(
        "convert in out --to f16 --max-shard-size 5GB --keep-file model.safetensors",
        1,
        "two files",
    );
}

#[test]
fn a_file_that_the_config_names_keeps_its_name() {
    let scratch = Scratch::with("in/weights.safetensors", file(&parse("a:F32:4 b:F32:4")));
    scratch.write(
        "in/config.json",
        json!({"transformers_weights": "weights.safetensors"}).to_string(),
    );
    let run = scratch.succeeds("convert in out --to f16 --max-shard-size 8");
    run.assert_warned(&["leaves these as they are", "weights.safetensors"]);
    assert!(scratch.files_in("out").keys().eq(scratch.files_in("in").keys()));
}
