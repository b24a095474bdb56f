//! `--keep-file`.

use serde_json::{Value, json};

use crate::checkpoints::{file, folder, fp8, parse, tensors};

const WEIGHT: &str = "m.weight:F8_E4M3:4x8 m.weight_scale_inv:F32:1x1";

#[test]
fn a_kept_subfolder_is_copied_whatever_it_holds() {
    for (command, config, list) in [
        ("convert --to f16", Value::Null, "m.weight:F32:4x8"),
        ("dequantize", fp8([4, 8]), WEIGHT),
        ("quantize --scheme fp8-row", Value::Null, "o_proj.weight:F32:4x8"),
    ] {
        let scratch = folder(&config, &parse(list));
        let config = json!({"dtype": "float32", "quantization_config": {"quant_method": "gptq"}});
        scratch.write("in/vae/config.json", config.to_string());
        scratch.write("in/vae/model.safetensors", file(&parse("m.qweight:I32:2x2 b:F32:2")));
        scratch.write("in/vae/old.safetensors", "a pointer of Git LFS");
        scratch.write("in/vae/model.onnx", "weights");
        for pattern in ["vae", "vae/", "vae/*"] {
            scratch
                .succeeds(&format!("{command} in out --keep-file {pattern}"))
                .assert_no_warning();
            assert_eq!(scratch.files_in("out/vae"), scratch.files_in("in/vae"));
            assert_ne!(scratch.read("out/model.safetensors"), scratch.read("in/model.safetensors"));
            scratch.remove("out");
        }
    }
}

#[test]
fn a_kept_shard_keeps_its_bytes_unless_it_has_a_part_of_a_quantised_weight() {
    let scratch = folder(&fp8([4, 8]), &parse(WEIGHT));
    scratch.write("in/extra.safetensors", file(&parse("norm:F32:3")));
    let run = scratch.succeeds("dequantize in out --keep-file extra.* --keep-file none");
    run.assert_warned(&["--keep-file 'none' matches no file"]);
    assert_eq!(scratch.read("out/extra.safetensors"), scratch.read("in/extra.safetensors"));
    assert_eq!(tensors(&scratch.read("out/model.safetensors"))["m.weight"].dtype, "BF16");

    scratch.write("in/extra.safetensors", file(&parse(&WEIGHT.replace("m.", "n."))));
    scratch.fails("dequantize in no --keep-file extra.*", 1, "only partly dequantised");
    scratch.fails("dequantize in no --keep-file *.safetensors", 1, "outside the kept files");
    scratch.fails("quantize in no --scheme mxfp4 --keep-file *.safetensors", 1, "all its shards");
}

#[test]
fn fp8_with_no_scale_can_stay_in_a_kept_file() {
    let scratch = folder(&Value::Null, &parse("a.weight:F8_E4M3:2x2"));
    scratch.write("in/t5.safetensors", file(&parse("b.weight:F8_E4M3:2x2")));
    scratch.succeeds("dequantize in out --keep-file t5.*").assert_no_warning();
    assert_eq!(scratch.read("out/t5.safetensors"), scratch.read("in/t5.safetensors"));
    assert_eq!(tensors(&scratch.read("out/model.safetensors"))["a.weight"].dtype, "BF16");
}

#[test]
fn a_config_or_an_index_is_kept_only_if_it_stays_true() {
    let scratch = folder(&fp8([4, 8]), &parse(&format!("{WEIGHT} b:F32:2")));
    let index = json!({"weight_map": {"m.weight_scale_inv": "model.safetensors"}});
    scratch.write("in/model.safetensors.index.json", index.to_string());
    for name in ["config.json", "model.safetensors.index.json"] {
        scratch.fails(&format!("dequantize in out --keep-file {name}"), 1, "would misdescribe");
        scratch.succeeds(&format!("convert in same --to f16 --keep-file {name}"));
        assert_eq!(scratch.read(&format!("same/{name}")), scratch.read(&format!("in/{name}")));
        scratch.remove("same");
    }
}
