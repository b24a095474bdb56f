//! What is refused, when it is refused, and what is only doubted.

use lanecast::F16;
use lanecast::checkpoint::{Checkpoint, ReadError, ReadErrorKind};
use serde_json::{Value, json};

use crate::checkpoints::{Case, Stored, folder, fp8, parse};
use crate::packed::{Groups, Integers};
use crate::support::Scratch;

fn open(config: &Value, list: &str) -> (Scratch, Result<Checkpoint, ReadError>) {
    let scratch = folder(config, &parse(list));
    let model = Checkpoint::open(scratch.path("in"));
    (scratch, model)
}

#[test]
fn a_fault_of_the_whole_model_is_refused_when_it_is_opened() {
    let (_scratch, model) =
        open(&json!({"quant_method": "hqq"}), "m.qweight:I32:2x2 m.scales:F16:1x2");
    let error = model.unwrap_err();
    assert_eq!(error.kind(), ReadErrorKind::Refused);
    assert!(error.to_string().contains("hqq"), "{error}");
    assert!(error.file().unwrap().ends_with("config.json"), "{error}");
}

#[test]
fn a_fault_of_one_module_is_refused_when_that_is_read() {
    let sound = "good.weight:F8_E4M3:8x16 good.weight_scale_inv:F32:2x2 norm.weight:F32:3";
    for faulty in [
        "bad.weight:F8_E4M3:8x16 bad.weight_scale_inv:F32:3x3",
        "bad.weight:F8_E4M3:8x16",
        "bad.weight:BF16:8x16 bad.weight_scale_inv:F32:2x2",
        "bad.weight:F8_E4M3:8x16 bad.weight_scale_inv:F32:2x2 bad.weight_zero_point:F32:2x2",
        "bad.weight:F8_E4M3:8x16 bad.weight_scale_inv:F32:2x2 bad.weight_scale:F32:2x2",
        "bad.qweight:I32:2x2 bad.qzeros:I32:1x2 bad.scales:F16:1x2",
    ] {
        let (scratch, model) = open(&fp8([4, 8]), &format!("{sound} {faulty}"));
        let model = model.unwrap();
        let read = |name| model.tensor(name).and_then(|tensor| tensor.to_vec::<f32>());
        assert_eq!(read("good.weight").unwrap().len(), 128, "{faulty}");
        assert_eq!(read("norm.weight").unwrap().len(), 3);
        let error = read("bad.weight").unwrap_err();
        assert_eq!(error.kind(), ReadErrorKind::Refused, "{faulty}: {error}");
        assert!(error.tensor().unwrap().starts_with("bad."), "{error}");
        assert!(
            std::path::Path::new(error.file().unwrap()).starts_with(scratch.path("in")),
            "{error}"
        );
        for tensor in model.tensors().filter(|tensor| tensor.name().starts_with("bad.")) {
            assert_eq!(tensor.to_bytes().unwrap_err().kind(), ReadErrorKind::Refused, "{tensor:?}");
        }
    }
}

#[test]
fn what_a_refused_tensor_may_scale_is_refused_with_it() {
    for list in [
        "m.weight:F8_E4M3:2x2 other.qweight:I32:2x2 other.scales:F16:1x2",
        "m.weight:BF16:2x2 m.weight_blocks:U8:2x2",
        "m.weight:BF16:2x2 m.weight.codes.weight:U8:2x2",
    ] {
        let (_scratch, model) = open(&Value::Null, list);
        let read = model.unwrap().tensor("m.weight").unwrap().to_bytes();
        assert_eq!(read.map_err(|error| error.kind()), Err(ReadErrorKind::Refused), "{list}");
    }
}

#[test]
fn the_block_is_an_option_where_no_config_gives_it() {
    let case =
        Case::new("", &Value::Null, "m.weight:F8_E4M3:9x21 m.weight_scale_inv:F32:3x3", [4, 8]);
    let scratch = folder(&case.config, &case.tensors);
    let path = scratch.path("in/model.safetensors");
    let read = |model: Checkpoint| model.tensor("m.weight").unwrap().to_bytes();
    let error = read(Checkpoint::open(&path).unwrap()).unwrap_err().to_string();
    assert!(error.contains("the option `block`") && !error.contains("--"), "{error}");
    let model = Checkpoint::options().block(4, 8).open(&path).unwrap();
    assert_eq!(model.warnings(), [""; 0]);
    assert_eq!(read(model).unwrap(), case.result("BF16").bytes);
}

#[test]
fn doubts_are_warnings() {
    let scratch = folder(&Value::Null, &parse("a.weight:F32:2x2"));
    let options = Checkpoint::options().block(4, 8).exclude("nothing\x1b");
    let warnings = options.open(scratch.path("in")).unwrap().warnings();
    assert!(
        warnings[0].contains("matches no file") && !warnings[0].contains('\x1b'),
        "{warnings:?}"
    );
    assert!(warnings[1].starts_with("the option `block` is ignored"), "{warnings:?}");
}

#[test]
fn fp8_that_seems_to_lack_its_scale_is_doubted_once_it_is_read() {
    let weight = |name, largest| Stored::floats(name, "F8_E4M3", &[1, 2], &[0.5, largest]);
    let scratch =
        folder(&Value::Null, &[weight("cast.weight", 3.0), weight("scaled.weight", -448.0)]);
    let model = Checkpoint::open(scratch.path("in")).unwrap();
    let read = |name| model.tensor(name).unwrap().to_vec::<f32>().unwrap();
    assert_eq!(read("cast.weight"), [0.5, 3.0]);
    assert_eq!(model.warnings(), [""; 0]);
    assert_eq!(read("scaled.weight"), [0.5, -448.0]);
    assert!(model.warnings()[0].contains("as scaled weights do: scaled.weight"));
}

#[test]
fn a_doubtful_module_is_refused_unless_its_layout_is_assumed() {
    let mut case = Integers::random(4, [8, 8], 8, Groups::Natural).gptq("gptq");
    case.tensors[2].bytes[0] = 0xFF;
    let scratch = folder(&case.config, &case.tensors);
    let open =
        |assume| Checkpoint::options().assume_layout(assume).open(scratch.path("in")).unwrap();
    let error = open(false).tensor("m.weight").unwrap().to_bytes().unwrap_err();
    assert!(
        error.kind() == ReadErrorKind::Refused && error.to_string().contains("`assume_layout`")
    );
    open(true).tensor("m.weight").unwrap().to_bytes().unwrap();
    assert!(matches!(&*open(true).warnings(), [warning] if warning.contains("all ones")));
}

#[test]
fn a_read_that_would_overflow_is_refused_unless_that_is_allowed() {
    let (big, mask) = (
        Stored::floats("big", "F32", &[2], &[1.0, 1e5]),
        Stored::floats("mask", "F32", &[2], &[0.0, -1e9]),
    );
    let scratch = folder(&Value::Null, &[big, mask]);
    let read = |allow, name| {
        let model = Checkpoint::options().allow_overflow(allow).open(scratch.path("in")).unwrap();
        model
            .tensor(name)
            .unwrap()
            .to_vec::<F16>()
            .map(|values| values[1])
            .map_err(|error| error.kind())
    };
    assert_eq!(
        [read(false, "big"), read(false, "mask")],
        [Err(ReadErrorKind::Refused), Ok(F16::MIN)]
    );
    assert_eq!([read(true, "big"), read(true, "mask")], [Ok(F16::INFINITY), Ok(F16::NEG_INFINITY)]);
}
