//! After `dequantize --keep`, the configs name the modules that have become plain.

use serde_json::{Value, json};

use crate::checkpoints::{Stored, compressed, folder, fp8, parse};
use crate::packed::{Groups, Integers, bitsandbytes};
use crate::support::{Scratch, with_header};

/// `m` becomes plain, and a twin of it stays.
fn after(scratch: &Scratch, config: &str) -> Value {
    scratch.succeeds("dequantize in out --keep kept").assert_no_warning();
    scratch.succeeds("dequantize out plain").assert_no_warning();
    serde_json::from_slice(&scratch.read(&format!("out/{config}"))).unwrap()
}

fn with_twin(config: &Value, tensors: &[Stored]) -> Scratch {
    let twins = tensors
        .iter()
        .map(|tensor| Stored { name: tensor.name.replacen("m.", "kept.", 1), ..tensor.clone() });
    folder(config, &Vec::from_iter(twins.chain(tensors.iter().cloned())))
}

#[test]
fn each_method_gets_its_own_key() {
    let (floats, weight) = (parse("m.weight:F8_E4M3:4x8 m.weight_scale:F32:"), || {
        Integers::random(4, [16, 64], 32, Groups::Unstated)
    });
    let (gptq, awq, nf4) =
        (weight().gptq("gptq"), weight().awq(), bitsandbytes("nf4", "U8", &[4, 64], false));
    let mut tensor = compressed("float-quantized", 8, json!({"strategy": "tensor"}));
    tensor["ignore"] = json!(["lm_head"]);
    let auto_round = json!({"quant_method": "auto-round", "bits": 4, "group_size": 32});
    for (config, tensors, key, expected) in [
        (&fp8([4, 8]), &floats, "modules_to_not_convert", json!(["m", "lm_head"])),
        (
            &json!({"quant_method": "fp8", "ignored_layers": ["a"]}),
            &floats,
            "ignored_layers",
            json!(["a", "m"]),
        ),
        (&tensor, &floats, "ignore", json!(["lm_head", "m"])),
        (&awq.config, &awq.tensors, "modules_to_not_convert", json!(["m", "lm_head"])),
        (&gptq.config, &gptq.tensors, "dynamic", json!({"-:m$": {}})),
        (&auto_round, &gptq.tensors, "extra_config", json!({"m": {"bits": 16, "data_type": "fp"}})),
        (
            &json!({"quant_method": "bitsandbytes"}),
            &nf4.tensors,
            "llm_int8_skip_modules",
            json!(["m", "lm_head"]),
        ),
    ] {
        assert_eq!(
            after(&with_twin(config, tensors), "config.json")["quantization_config"][key],
            expected,
            "{config}"
        );
    }
    let scratch = with_twin(&Value::Null, &floats);
    scratch.write(
        "in/hf_quant_config.json",
        format!("{:#}", json!({"quantization": {"quant_algo": "FP8", "exclude_modules": ["a"]}})),
    );
    assert_eq!(
        after(&scratch, "hf_quant_config.json")["quantization"]["exclude_modules"],
        json!(["a", "m"])
    );
}

#[test]
fn comfyuis_list_loses_them() {
    let entry = |dtype, start: u64, end: u64| json!({"dtype": dtype, "shape": [1, 1], "data_offsets": [start, end]});
    let layers = json!({"layers": {"a": "fp8", "b": "fp8"}}).to_string();
    let header = json!({"__metadata__": {"_quantization_metadata": layers},
        "model.a.weight_scale": entry("F32", 0, 4), "model.b.weight_scale": entry("F32", 4, 8),
        "model.a.weight": entry("F8_E4M3", 8, 9), "model.b.weight": entry("F8_E4M3", 9, 10)});
    let scratch = Scratch::with("in.sft", with_header(&header.to_string(), &[0x38; 10]));
    let output = scratch.succeeds("dequantize in.sft - --keep model.b").stdout;
    assert!(String::from_utf8_lossy(&output).contains(r#"{\"layers\":{\"b\":\"fp8\"}}"#));
}

#[test]
fn the_experts_of_a_layer_stay_or_go_together() {
    let expert = |number| {
        format!(
            "mlp.experts.{number}.w1.weight:F8_E4M3:4x8 mlp.experts.{number}.w1.weight_scale:F32: "
        )
    };
    let scratch = folder(&fp8([4, 8]), &parse(&(expert(0) + &expert(1))));
    scratch.fails("dequantize in out --keep *.0.*", 1, "only some of \"mlp.experts\"");
}
