//! Some shards of a model give what the whole would, or are refused.

use serde_json::{Value, json};

use crate::checkpoints::{Case, Stored, by_name, cases, file, folder, fp8, parse, tensors};
use crate::packed::{Groups, Integers, bitsandbytes, integer_cases};
use crate::support::Scratch;

fn shard(number: usize, count: usize) -> String {
    format!("model-{number:05}-of-{count:05}.safetensors")
}

/// The folder `in`, with a shard for each list.
pub(crate) fn sharded(config: &Value, shards: &[&[Stored]], has_index: bool) -> Scratch {
    let (scratch, mut map) = (folder(config, &[]), json!({}));
    std::fs::remove_file(scratch.path("in/model.safetensors")).unwrap();
    for (own, number) in shards.iter().zip(1..) {
        scratch.write(&format!("in/{}", shard(number, shards.len())), file(own));
        own.iter().for_each(|tensor| map[&tensor.name] = shard(number, shards.len()).into());
    }
    if has_index {
        scratch.write("in/model.safetensors.index.json", json!({"weight_map": map}).to_string());
    }
    scratch
}

fn lose(scratch: &Scratch, name: &str) {
    std::fs::remove_file(scratch.path(&format!("in/{name}"))).unwrap();
}

#[test]
fn a_lone_shard_is_read_with_its_config_and_its_siblings() {
    for (case, has_index) in
        [cases(), integer_cases()].concat().iter().flat_map(|case| [(case, true), (case, false)])
    {
        let other = [&case.tensors[1..], &parse("norm.weight:F32:2")].concat();
        let scratch = sharded(&case.config, &[&case.tensors[..1], &other], has_index);
        let read = |number| {
            tensors(
                &scratch.succeeds(&format!("dequantize in/{} - --to f32", shard(number, 2))).stdout,
            )
        };
        assert_eq!(read(1), by_name([case.result("F32")]), "{}", case.layout);
        if case.tensors.len() > 1 {
            assert_eq!(Vec::from_iter(read(2).into_keys()), ["norm.weight"], "{}", case.layout);
        }
    }
}

#[test]
fn a_file_of_another_name_stands_alone() {
    let scratch = folder(&json!({"quant_method": "hqq"}), &[]);
    scratch.write("in/cast.safetensors", file(&parse("m.weight:F8_E4M3:2x2")));
    scratch.succeeds("dequantize in/cast.safetensors -");
    scratch.write(
        "in/model.safetensors.index.json",
        r#"{"weight_map": {"m.weight": "cast.safetensors"}}"#,
    );
    scratch.fails("dequantize in/cast.safetensors -", 1, "hqq");
}

#[test]
fn fp8_with_no_scale_is_refused_only_on_evidence() {
    let (bare, scale) = (
        vec![Stored::floats("m.weight", "F8_E4M3", &[1, 2], &[448.0, 1.0])],
        parse("m.weight_scale_inv:F32:"),
    );
    let command = format!("dequantize in/{} -", shard(1, 2));
    for has_index in [true, false] {
        let scratch = sharded(&Value::Null, &[&bare, &scale], has_index);
        [&*shard(2, 2), "config.json"].iter().for_each(|name| lose(&scratch, name));
        scratch.fails(
            &command,
            1,
            if has_index { "weight_scale_inv" } else { "some shards of its set are missing" },
        );

        let scratch = sharded(
            &Value::Null,
            &[&bare, &parse("n.weight:F8_E4M3:4x8 n.weight_scale:F32:")],
            has_index,
        );
        scratch.fails(
            &command,
            1,
            "its model has scales such as \"n.weight_scale\"; --assume-layout",
        );
        scratch.succeeds(&format!("{command} --assume-layout"));

        let scratch = sharded(&Value::Null, &[&bare, &parse("n.weight:F8_E4M3:4x8")], has_index);
        scratch.succeeds(&command);
        lose(&scratch, &shard(2, 2));
        scratch.succeeds(&command);
    }
}

#[test]
fn a_folder_that_lacks_a_shard_can_only_be_looked_at() {
    let first =
        parse("m.weight:F8_E4M3:4x8 m.weight_scale_inv:F32:1x1 0.q_proj.weight:F8_E4M3:4x8");
    for has_index in [true, false] {
        let scratch = sharded(
            &fp8([4, 8]),
            &[&first, &parse("0.q_proj.weight_scale_inv:F32:1x1")],
            has_index,
        );
        lose(&scratch, &shard(2, 2));
        for command in
            ["convert in out --to f16", "dequantize in out", "quantize in out --scheme int8"]
        {
            scratch.fails(command, 1, "missing; fetch the model again");
        }
        let inspected = scratch.succeeds("inspect in --json").json();
        assert!(
            inspected["tensors"][0]["dequantized"].is_object()
                && inspected["warnings"][0].to_string().contains("missing")
        );
        assert!(inspected["refusal"].to_string().contains("0.q_proj.weight"), "{inspected}");
        scratch.succeeds("diff in in --tolerance 0");
    }
}

#[test]
fn a_weight_whose_part_only_the_index_has_is_refused() {
    let weight = |groups| Integers::random(4, [16, 64], 32, groups);
    let mut gptq = weight(Groups::Shuffled).gptq("gptq");
    gptq.config["desc_act"] = false.into();
    let packed =
        Case { config: Value::Null, ..weight(Groups::Unstated).compressed("I32", Some("I32")) };
    let disguised = Case { config: Value::Null, ..bitsandbytes("nf4", "BF16", &[4, 64], false) };
    for (case, lost) in
        [(gptq, "m.g_idx"), (packed, "m.weight_zero_point"), (disguised, "m.weight.")]
    {
        let scratch = sharded(&case.config, &[&case.tensors], true);
        let rest = Vec::from_iter(
            case.tensors.iter().filter(|tensor| !tensor.name.starts_with(lost)).cloned(),
        );
        scratch.write(&format!("in/{}", shard(1, 1)), file(&rest));
        for input in ["in".into(), format!("in/{}", shard(1, 1))] {
            scratch.fails(
                &format!("dequantize {input} out --assume-layout"),
                1,
                &format!("the index names its part \"{lost}"),
            );
        }
    }
}

#[test]
fn of_two_copies_the_one_that_the_index_names_counts() {
    let case = cases().swap_remove(0);
    let stale = Stored { bytes: vec![0; case.tensors[1].bytes.len()], ..case.tensors[1].clone() };
    let scratch =
        sharded(&case.config, &[&[case.tensors[0].clone(), stale], &case.tensors[1..]], true);
    scratch.succeeds("dequantize in out --to f32 --max-shard-size 1MB").assert_no_warning();
    assert_eq!(tensors(&scratch.read("out/model.safetensors")), by_name([case.result("F32")]));
    let lone = scratch.succeeds(&format!("dequantize in/{} - --to f32", shard(1, 2))).stdout;
    assert_eq!(tensors(&lone), by_name([case.result("F32")]));
}
