//! `dequantize` never guesses.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::checkpoints::{
    Case, Stored, by_name, cases, compressed, file, folder, fp8, parse, plain, tensors,
};
use crate::dequantize::{comfy_marker, with_comfy_metadata};
use crate::packed::{integer_cases, renamed_cases};
use crate::support::{Scratch, with_header};

#[test]
fn a_config_that_is_not_understood_is_refused() {
    let channel = || compressed("float-quantized", 8, json!({"strategy": "channel"}));
    let with = |pointer: &str, value: Value| {
        let mut config = channel();
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        config.pointer_mut(parent).unwrap()[key] = value;
        config
    };
    let weights = |key: &str, value| with(&format!("/config_groups/group_0/weights/{key}"), value);
    for (config, cause) in [
        (json!({"quant_method": "hqq"}), "method \"hqq\""),
        (json!({"bits": 4}), "names no method"),
        (json!("fp8"), "cannot be read"),
        (fp8([0, 128]), "cannot be read"),
        (fp8([2, 2]), "with blocks of 2x2 needs [2, 2]"),
        (json!({"quant_method": "modelopt", "quant_algo": "NVFP4_AWQ"}), "algorithm \"NVFP4_AWQ\""),
        (json!({"quant_method": "mxfp4"}), "no layout"),
        (with("/format", json!("marlin-24")), "format \"marlin-24\""),
        (with("/transform_config", json!({"config_groups": {}})), "transform_config"),
        (weights("type", json!("int")), "no weights to that type"),
        (weights("symmetric", json!(false)), "zero points"),
        (weights("num_bits", json!(6)), "6 bits"),
        (weights("num_bits", json!(4)), "no weights to that type"),
        (weights("strategy", json!("token")), "strategy \"token\""),
        (weights("strategy", json!("block")), "size of its blocks is missing"),
        (weights("strategy", json!("tensor")), "one scale for the tensor needs [1, 1]"),
    ] {
        let scratch = folder(&config, &parse("m.weight:F8_E4M3:4x4 m.weight_scale:F32:4x1"));
        scratch.fails("dequantize in out", 1, cause);
        scratch.fails("dequantize in out", 1, "\"m.weight\"");
        assert!(
            scratch.succeeds("inspect in --json").json()["refusal"]
                .as_str()
                .unwrap()
                .contains(cause)
        );
        assert!(scratch.succeeds("diff in in").warnings()[0].contains("no scales applied"));
    }
    let scratch = folder(&channel(), &parse("m.weight:F8_E4M3:4x4 m.weight_scale:F32:4x1"));
    scratch.fails("dequantize in out --block 1x4", 1, "which the config does not allow");
    scratch.write("in/hf_quant_config.json", r#"{"quantization": {"quant_algo": "FP8"}}"#);
    scratch.fails("dequantize in out", 1, "two methods");
    scratch.write("in/config.json", "{");
    scratch.fails("dequantize in out", 1, "it cannot be read");
}

#[test]
fn two_blocks_that_fit_one_shape_are_ambiguous() {
    let mut config =
        compressed("float-quantized", 8, json!({"strategy": "block", "block_structure": [3, 3]}));
    config["config_groups"]["other"] = config["config_groups"]["group_0"].clone();
    config["config_groups"]["other"]["weights"]["block_structure"] = json!([2, 2]);
    let case = Case::new("", &config, "m.weight:F8_E4M3:4x4 m.weight_scale:F32:2x2", [3, 3]);
    let scratch = folder(&config, &case.tensors);
    scratch.fails("dequantize in out", 1, "both blocks of 2x2 and blocks of 3x3");
    scratch.succeeds("dequantize in out --block 3x3");
    assert_eq!(tensors(&scratch.read("out/model.safetensors")), by_name([case.result("BF16")]));
}

#[test]
fn tensors_that_fit_no_layout_are_refused_by_name() {
    const SCALED: &str = "m.weight:F8_E4M3:2x2 m.weight_scale:F32:";
    for (list, cause) in [
        ("m.weight:F32:2x2", "nothing to dequantise"),
        ("m.qweight:I32:2x2 m.qzeros:I32:2x2 m.scales:F16:2x2", "gptq or awq"),
        (
            "m.weight:U8:2x1 m.weight.absmax:F32:1 m.weight.quant_state.bitsandbytes__nf4:U8:2",
            "bitsandbytes",
        ),
        ("m.weight:I8:2x2 m.weight_scale:F32:2x1", "\"m.weight\""),
        ("m.weight_packed:I32:2x2 m.weight_scale:F32:2x1", "\"m.weight_packed\""),
        ("m.weight:F32:2x2 m.weight_scale_inv:F32:", "\"m.weight_scale_inv\""),
        ("m.weight_scale_inv:F32:2x2", "\"m.weight_scale_inv\""),
        ("x:F8_E8M0:2", "\"x\""),
        ("m.weight:F8_E4M3:2x2 m.factor:F8_E4M3:", "\"m.factor\""),
        ("m.weight:F8_E4M3:2x2 m.input_scale:F32:", "\"m.input_scale\""),
        ("m.weight:F8_E4M3:2x2 m.weight_scale_inv:I32:", "\"m.weight_scale_inv\""),
        ("m.up:F8_E4M3:2x2x2 m.up_zero:F32:2", "\"m.up_zero\""),
        ("m.up:F8_E4M3:2x2x2 m.up_scale:F8_E4M3:2 m.weight:F32:2", "\"m.up_scale\""),
        (&format!("{SCALED} m.pre_quant_scale:F32:2"), "\"m.pre_quant_scale\""),
        (&format!("{SCALED} m.weight_zero_point:F8_E4M3:"), "\"m.weight_zero_point\""),
        (&format!("{SCALED} m.weight_scale_inv:F32:"), "\"m.weight_scale\""),
        (&format!("{SCALED} m.weight_scale_2:F32:"), "\"m.weight_scale_2\""),
        (&format!("{SCALED} attn.prob_scale:F32:"), "\"attn.prob_scale\""),
        (&format!("{SCALED} n.weight:F8_E4M3:2x2"), "\"n.weight_scale_inv\", is missing"),
        (&format!("{SCALED} e.up:BF16:2x2x2 e.up_scale_inv:F32:2x1x1"), "\"e.up_scale_inv\""),
        (&format!("{SCALED} e.up_scales:U8:1x2x1"), "\"e.up_scales\""),
        ("m.weight:U8:2x8 m.weight_scale:F8_E4M3:2x1", "\"m.weight_scale_2\" is missing"),
        ("m.weight:U8:2x8 m.weight_scale:F8_E4M3:2x1 m.weight_scale_2:F32:2", "not one float"),
        ("m.weight_packed:U8:2x16 m.weight_scale:U8:2x2", "blocks of 1x32 needs [2, 1]"),
        ("m.weight_packed:U8:2x16 m.weight_scale:U8:2x1 m.weight:F32:2x32", "would both become"),
        ("up_blocks:U8:1x2x1x8 up_scales:U8:1x2x1", "cannot have the shape [1, 2, 1, 8]"),
        ("up_blocks:U8:1x2x1x16", "\"up_scales\", is missing"),
    ] {
        Scratch::with("in.sft", file(&parse(list))).fails("dequantize in.sft out.sft", 1, cause);
    }
    folder(&fp8([2, 2]), &parse("m.weight:F8_E4M3:2x2")).fails(
        "dequantize in out",
        1,
        "is missing",
    );
}

#[test]
fn comfyui_formats_with_other_meanings_are_refused() {
    for (format, list) in [
        ("nvfp4", "m.weight:U8:2x8 m.weight_scale:F8_E4M3:2x1 m.weight_scale_2:F32:"),
        ("mxfp8", "m.weight:F8_E4M3:2x32 m.weight_scale:U8:2x1"),
    ] {
        let scratch =
            Scratch::with("in.sft", file(&[parse(list), vec![comfy_marker(format)]].concat()));
        scratch.fails(
            "dequantize in.sft out.sft",
            1,
            &format!("\"m.weight\": the ComfyUI format \"{format}\""),
        );
        scratch.write("in.sft", file(&parse(&format!("{list} scaled_fp8:F32:0"))));
        scratch.fails("dequantize in.sft out.sft", 1, "\"m.weight");
        scratch.write(
            "in.sft",
            with_comfy_metadata(&json!({"m": {"format": format}}), "model.m.weight_scale"),
        );
        scratch.fails("dequantize in.sft out.sft", 1, format);
    }
    let scratch =
        Scratch::with("in.sft", with_comfy_metadata(&json!({"m": "float8_e4m3fn"}), "other"));
    scratch.fails("dequantize in.sft out.sft", 1, "is missing");
}

#[test]
fn huge_extents_of_an_empty_tensor_are_no_trouble() {
    const HUGE: u64 = u64::MAX / 2;
    for (codes, shape, scale, scale_shape, status) in [
        ("up_blocks", json!([0, HUGE, HUGE, 16]), "up_scales", json!([0, HUGE, HUGE]), 1),
        ("up_blocks", json!([HUGE, 1, 0, 16]), "up_scales", json!([HUGE, 1, 0]), 0),
        ("weight_packed", json!([0, u64::MAX]), "weight_scale", json!([0, 0]), 1),
        ("weight_packed", json!([HUGE, 0]), "weight_scale", json!([HUGE, 0]), 0),
    ] {
        let entry = |shape| json!({"dtype": "U8", "shape": shape, "data_offsets": [0, 0]});
        let header = json!({codes: entry(shape), scale: entry(scale_shape)}).to_string();
        let run =
            Scratch::with("in.sft", with_header(&header, &[])).run("dequantize in.sft out.sft");
        assert_eq!(run.status, Some(status), "{}", run.stderr);
    }
}

#[derive(Clone, Debug)]
enum Mutation {
    Remove(Index),
    Extent(Index, Index, usize),
    Axis(Index, bool),
    Type(Index, &'static str),
    Add(&'static str),
    Config(Index, Value),
}

fn mutation() -> impl Strategy<Value = Mutation> {
    let values = json!([
        null,
        0,
        -1,
        2,
        4,
        8,
        32,
        1e30,
        "fp8",
        "block",
        "modelopt",
        [],
        [1, 1],
        [8, 4],
        {},
        false
    ]);
    let added = vec![
        "m.scale:F32:",
        "m.weight_scale:F32:",
        "m.weight_scale_2:F32:",
        "m.zeros:U8:2",
        "m.up_scales:U8:2",
    ];
    let index = any::<Index>;
    prop_oneof![
        index().prop_map(Mutation::Remove),
        (index(), index(), 0..5usize)
            .prop_map(|(tensor, axis, n)| Mutation::Extent(tensor, axis, n)),
        (index(), any::<bool>()).prop_map(|(tensor, add)| Mutation::Axis(tensor, add)),
        (index(), select(vec!["F32", "F16", "F8_E4M3", "F8_E8M0", "U8", "I8", "I32"]))
            .prop_map(|(tensor, dtype)| Mutation::Type(tensor, dtype)),
        select(added).prop_map(Mutation::Add),
        (index(), select(values.as_array().unwrap().clone()))
            .prop_map(|(place, value)| Mutation::Config(place, value)),
    ]
}

fn pointers(value: &Value, pointer: String) -> Vec<String> {
    let members = value.as_object().into_iter().flatten();
    let nested = members.flat_map(|(key, value)| pointers(value, format!("{pointer}/{key}")));
    nested.chain([pointer.clone()]).collect()
}

fn mutate(case: &mut Case, mutation: Mutation) {
    let Case { tensors, config, .. } = case;
    let mut change = |index: Index, change: &dyn Fn(&mut Stored)| {
        let tensor = index.get_mut(tensors);
        change(tensor);
        let random = Stored::random(&tensor.name, &tensor.dtype, &tensor.shape);
        // Integers that describe a weight keep their meaning where they can.
        if !tensor.dtype.starts_with(['I', 'U']) || random.bytes.len() != tensor.bytes.len() {
            *tensor = random;
        }
    };
    match mutation {
        Mutation::Extent(index, axis, extent) => change(index, &|tensor| {
            if !tensor.shape.is_empty() {
                *axis.get_mut(&mut tensor.shape) = extent;
            }
        }),
        Mutation::Axis(index, true) => change(index, &|tensor| tensor.shape.push(1)),
        Mutation::Axis(index, false) => change(index, &|tensor| _ = tensor.shape.pop()),
        Mutation::Type(index, dtype) => change(index, &|tensor| tensor.dtype = dtype.into()),
        Mutation::Remove(index) if tensors.len() > 1 => {
            _ = tensors.remove(index.index(tensors.len()))
        }
        Mutation::Add(entry)
            if tensors.iter().all(|tensor| tensor.name != Stored::parse(entry).name) =>
        {
            tensors.push(Stored::parse(entry));
        }
        Mutation::Config(place, value) => {
            let pointer = place.get(&pointers(config, String::new())).clone();
            *config.pointer_mut(&pointer).unwrap() = value;
        }
        Mutation::Remove(_) | Mutation::Add(_) => {}
    }
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_changed_model_is_refused_or_has_every_scale_applied(
        mut case in select(cases()),
        mutations in prop::collection::vec(mutation(), 1..3),
    ) {
        mutations.into_iter().for_each(|mutation| mutate(&mut case, mutation));
        let scratch = folder(&case.config, &[case.tensors.clone(), plain()].concat());
        let run = scratch.run("dequantize in out --to f32");
        if run.status != Some(0) {
            run.assert_failed(1, "in");
            prop_assert_eq!(scratch.names(), ["in"]);
            return Ok(());
        }
        let mut results = tensors(&scratch.read("out/model.safetensors"));
        for tensor in plain() {
            prop_assert_eq!(results.remove(&tensor.name), Some(tensor));
        }
        for result in results.values() {
            let is_vector = matches!(&*result.name, "m.q_scale" | "m.input_scale" | "m.input_global_scale") && result.values().len() != 1;
            prop_assert!(!result.name.starts_with("m.") || !result.name.contains("scale") || is_vector, "{} is left", result.name);
            prop_assert!(matches!(&*result.dtype, "F32" | "F16") || is_vector && result.dtype == "BF16", "{} is not plain", result.name);
        }
        // Whatever block was taken, other scales must give other values.
        let is_scale = |name: &str| ["weight_", "scale_weight", "up_scale", "m.scale"].iter().any(|part| name.contains(part));
        for index in 0..case.tensors.len() {
            let Stored { name, dtype, shape, bytes } = &case.tensors[index];
            if is_scale(name) && !name.ends_with("packed") && !name.ends_with("input") && !bytes.is_empty() && !case.tensors[0].bytes.is_empty() {
                let mut changed = [case.tensors.clone(), plain()].concat();
                changed[index].bytes = (0..).map(|n| Stored::random(&format!("scale{n}"), dtype, shape).bytes).find(|other| other != bytes).unwrap();
                scratch.write("in/model.safetensors", file(&changed));
                scratch.succeeds(&format!("dequantize in {index} --to f32"));
                prop_assert!(scratch.read(&format!("{index}/model.safetensors")) != scratch.read("out/model.safetensors"), "{name} is ignored");
            }
        }
    }

    #[test]
    fn a_changed_packed_or_renamed_model_is_refused_or_has_every_part_applied(
        mut case in select([integer_cases(), renamed_cases()].concat()),
        mutations in prop::collection::vec(mutation(), 1..3),
    ) {
        mutations.into_iter().for_each(|mutation| mutate(&mut case, mutation));
        let scratch = folder(&case.config, &case.tensors);
        let run = scratch.run("dequantize in out --to f32 --json");
        if run.status != Some(0) {
            run.assert_failed(1, "in");
            prop_assert_eq!(scratch.names(), ["in"]);
            return Ok(());
        }
        let (output, dropped) = (scratch.read("out/model.safetensors"), &run.json()["dropped"]);
        let results = tensors(&output);
        // Nothing shows in an empty weight, and lone FP8 by any name is a tensor like any other.
        if results.values().any(|result| result.bytes.is_empty()) || case.tensors.len() == 1 {
            return Ok(());
        }
        for result in results.values().filter(|result| result.name.starts_with("m.")) {
            let is_part = ["scale", "zero", "idx", "shape", "absmax", "SCB"].iter().any(|part| result.name.contains(part));
            prop_assert!(!is_part && matches!(&*result.dtype, "F32" | "F16"), "{} is left", result.name);
        }
        for (index, tensor) in case.tensors.iter().enumerate() {
            if dropped[tensor.name.rsplit('.').next().unwrap()].is_null() {
                let mut changed = case.tensors.clone();
                changed[index].bytes.iter_mut().for_each(|byte| *byte ^= 5);
                scratch.write("in/model.safetensors", file(&changed));
                let is_read = scratch.run(&format!("dequantize in {index} --to f32")).status == Some(0);
                prop_assert!(!is_read || scratch.read(&format!("{index}/model.safetensors")) != output, "{} is ignored", tensor.name);
            }
        }
    }
}
