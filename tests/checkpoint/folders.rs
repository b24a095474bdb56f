//! Which of a folder's files make the model.

use lanecast::checkpoint::{Checkpoint, ReadErrorKind};
use serde_json::json;

use crate::checkpoints::{cases, file, folder, parse};
use crate::support::{Scratch, with_header};

fn names(model: &Checkpoint) -> Vec<&str> {
    model.tensors().map(|tensor| tensor.name()).collect()
}

#[test]
fn a_subfolder_counts_only_if_the_index_names_it() {
    let scratch = Scratch::with("in/a.safetensors", file(&parse("a:F32:1")));
    scratch.write("in/more/b.safetensors", file(&parse("b:F32:1")));
    scratch.write("in/original/a.safetensors", "not even a model");
    assert_eq!(names(&Checkpoint::open(scratch.path("in")).unwrap()), ["a"]);

    let index = json!({"weight_map": {"a": "a.safetensors", "b": "more/b.safetensors"}});
    scratch.write("in/model.safetensors.index.json", index.to_string());
    assert_eq!(names(&Checkpoint::open(scratch.path("in")).unwrap()), ["a", "b"]);

    std::fs::remove_file(scratch.path("in/more/b.safetensors")).unwrap();
    let error = Checkpoint::open(scratch.path("in")).unwrap_err();
    assert_eq!(error.kind(), ReadErrorKind::Damaged);
    assert!(error.to_string().ends_with("the shard more/b.safetensors is missing"), "{error}");
}

#[test]
fn a_missing_shard_that_no_index_names_is_a_warning() {
    let scratch = Scratch::with("in/model-1-of-2.safetensors", file(&parse("a:F32:1")));
    let warnings = |path| Checkpoint::open(scratch.path(path)).unwrap().warnings();
    assert!(warnings("in")[0].contains("some shards of its set are missing"));
    assert_eq!(warnings("in/model-1-of-2.safetensors"), [""; 0]);
    scratch.write("in/model-2-of-2.safetensors", file(&parse("b:F32:1")));
    assert_eq!(warnings("in"), [""; 0]);
}

#[test]
fn a_name_that_occurs_twice_is_refused_until_one_copy_is_excluded() {
    let scratch = Scratch::with("in/model.safetensors", file(&parse("a:F32:1")));
    scratch.write("in/model.fp16.safetensors", file(&parse("a:F16:1")));
    let error = Checkpoint::open(scratch.path("in")).unwrap_err();
    assert_eq!((error.kind(), error.tensor()), (ReadErrorKind::Refused, Some("a")));
    assert!(error.to_string().contains("the option `exclude`"), "{error}");
    let model = Checkpoint::options().exclude("*.fp16.*").open(scratch.path("in")).unwrap();
    assert_eq!(model.tensor("a").unwrap().dtype(), "F32");

    let both = parse("m.up_blocks:U8:1x2x1x16 m.up_scales:U8:1x2x1 m.up:F32:1");
    let scratch = folder(&json!({"quant_method": "mxfp4"}), &both);
    let error = Checkpoint::open(scratch.path("in")).unwrap_err();
    assert!(error.to_string().contains("would have the same name"), "{error}");
}

#[test]
fn the_parts_of_a_weight_may_each_lie_in_another_shard() {
    for case in cases() {
        let scratch = folder(&case.config, &case.tensors[..1]);
        for (number, part) in case.tensors.iter().enumerate().skip(1) {
            scratch.write(&format!("in/{number}.safetensors"), file(std::slice::from_ref(part)));
        }
        let (model, expected) =
            (Checkpoint::open(scratch.path("in")).unwrap(), case.result(crate::own_type(&case)));
        assert_eq!(model.tensor(&expected.name).unwrap().to_bytes().unwrap(), expected.bytes);
    }
}

#[test]
fn the_metadata_is_that_of_all_shards_without_the_quantisation() {
    let shard = |metadata| with_header(&json!({"__metadata__": metadata}).to_string(), &[]);
    let scratch = Scratch::with("in/a.safetensors", shard(json!({"k": "first", "n": 3})));
    scratch.write(
        "in/b.safetensors",
        shard(json!({"k": "second", "_quantization_metadata": r#"{"layers":{}}"#})),
    );
    scratch.write("in/c.safetensors", file(&parse("m.weight:F8_E4M3:2x2 m.scale_weight:F32:")));
    let model = Checkpoint::open(scratch.path("in")).unwrap();
    assert_eq!(json!(model.metadata()), json!({"a": "é\n", "k": "first", "n": "3", "z": "1"}));
}
