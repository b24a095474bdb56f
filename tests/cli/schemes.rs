//! The schemes `int8`, `int4` and `nvfp4`, and the search for scales.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::checkpoints::{Stored, file, folder, parse, tensors};
use crate::quantize::config;
use crate::support::Scratch;

/// The tensors of all the shards in some folders.
pub(crate) fn written(scratch: &Scratch, folders: &[&str]) -> BTreeMap<String, Stored> {
    let files = folders.iter().flat_map(|folder| scratch.files_in(folder));
    files
        .filter(|(name, _)| name.ends_with(".safetensors"))
        .flat_map(|(_, it)| tensors(&it))
        .collect()
}

/// The codes and the scales of the plain rule, worked out one value at a time.
fn plain_integers(weight: &Stored, bits: usize, group: usize, dtype: &str) -> [Stored; 2] {
    let ([rows, columns], values) = (*weight.shape.first_chunk().unwrap(), weight.values());
    let (max, words) = (((1 << (bits - 1)) - 1) as f32, (columns * bits).div_ceil(32));
    let largest =
        |group: &[f32]| group.iter().fold(0f32, |largest, value| largest.max(value.abs()));
    let scales = Vec::from_iter(values.chunks(group).map(|group| largest(group) / max));
    let scale = Stored::floats("w1.weight_scale", dtype, &[rows, columns / group], &scales);
    let (scales, mut bytes) = (scale.values(), vec![0; rows * words * 4]);
    for (at, value) in values.iter().enumerate() {
        let code =
            (value / scales[at / group]).round_ties_even().clamp(-max - 1.0, max) + max + 1.0;
        let bit = at / columns * words * 32 + at % columns * bits;
        bytes[bit / 8] |= (code as u8) << (bit % 8);
    }
    [Stored::new("w1.weight_packed", "I32", &[rows, words], bytes), scale]
}

#[test]
fn integers_are_packed_row_by_row() {
    for (options, weight, bits, group, dtype) in [
        ("int8", "BF16:300x512", 8, 512, "BF16"),
        ("int8", "F32:3x7", 8, 7, "F32"),
        ("int8 --to f16", "F32:30000x5", 8, 5, "F16"),
        ("int8", "F64:2x1000001", 8, 1_000_001, "F64"),
        ("int4 --scale-rule max", "F16:300x512", 4, 32, "F16"),
        ("int4 --scale-rule max --group 64", "F32:3x128", 4, 64, "F32"),
        ("int4 --scale-rule max --group 128 --to bf16", "F32:3x256", 4, 128, "BF16"),
    ] {
        let weight = Stored::parse(&format!("w1.weight:{weight}"));
        let scratch = folder(&Value::Null, std::slice::from_ref(&weight));
        scratch.succeeds(&format!("quantize in out --scheme {options}")).assert_no_warning();
        let [codes, scale] = plain_integers(&weight, bits, group, dtype);
        let shape = weight.shape.iter().flat_map(|&extent| (extent as i64).to_le_bytes()).collect();
        let shape = Stored::new("w1.weight_shape", "I64", &[2], shape);
        assert!(written(&scratch, &["out"]).into_values().eq([codes, scale, shape]), "{options}");
        let weights = &config(&scratch, "out")["config_groups"]["group_0"]["weights"];
        let size = if bits == 4 { json!(group) } else { Value::Null };
        assert_eq!((&weights["num_bits"], &weights["group_size"]), (&json!(bits), &size));
        // Padded rows that are longer are not read back.
        if group <= 1 << 19 {
            scratch.succeeds("diff in out --tolerance 0.1").assert_no_warning();
        }
    }
}

#[test]
fn the_search_lowers_the_error_and_is_the_default_of_the_new_schemes() {
    let scratch = folder(&Value::Null, &parse("w1.weight:BF16:256x1024"));
    for (scheme, default) in [("int4", 1), ("nvfp4", 1), ("mxfp4", 0)] {
        let options = ["--scale-rule max", "--scale-rule search", "--backend scalar --threads 1"];
        let runs = options.map(|options| {
            let command = format!("quantize in out --json --scheme {scheme} {options}");
            let error =
                scratch.succeeds(&command).json()["quantized"][0]["relative_rms_error"].take();
            let diff = scratch.succeeds("diff in out --json").json();
            let [ours, theirs] =
                [&error, &diff["tensors"][0]["relative_rms_error"]].map(|it| it.as_f64().unwrap());
            assert!((ours - theirs).abs() < 1e-6, "{scheme}");
            let files = scratch.files_in("out");
            scratch.remove("out");
            (ours, files)
        });
        assert!(runs[1].0 < runs[0].0 && runs[2].1 == runs[default].1, "{scheme}");
    }
}

#[test]
fn a_fused_set_shares_its_global_scale_across_shards_and_parts() {
    let weight = |module: &str, largest: f32| {
        let mut values = vec![largest / 3.0; 64];
        values[63] = -largest;
        Stored::floats(&format!("{module}.weight"), "F32", &[2, 32], &values)
    };
    let expected = [
        ("a.q_proj", 1.0, 384.0),
        ("a.o_proj", 8.0, 192.0),
        ("b.q_proj", 0.0, 1.0),
        ("c.w2", 1e-37, f32::MAX),
        ("e.experts.0.w1", 3.0, 512.0),
        ("e.experts.1.w1", 6.0, 128.0),
        ("e.experts.1.w3", 12.0, 128.0),
        ("a.k_proj", 4.0, 384.0),
        ("a.v_proj", 2.0, 384.0),
    ];
    let scratch = Scratch::with("in/config.json", "{}");
    for (shard, &(module, largest, _)) in expected.iter().enumerate() {
        scratch
            .write(&format!("in/model-{shard}-of-8.safetensors"), file(&[weight(module, largest)]));
    }
    scratch
        .succeeds("quantize in out --scheme nvfp4 --for-server")
        .assert_warned(&["global scales of experts", "e.experts"]);
    let whole = written(&scratch, &["out"]);
    for (module, _, global) in expected {
        assert_eq!(whole[&format!("{module}.weight_global_scale")].values(), [global], "{module}");
    }
    scratch.succeeds("diff in out --tolerance 0.1");
    for part in 1..=3 {
        scratch
            .succeeds(&format!("quantize in {part} --scheme nvfp4 --for-server --part {part}/3"));
    }
    scratch.succeeds("quantize in apart --scheme nvfp4 --for-server --max-shard-size 1");
    assert!(written(&scratch, &["1", "2", "3"]) == whole && written(&scratch, &["apart"]) == whole);
}

#[test]
fn a_ragged_weight_is_left_with_its_siblings() {
    let scratch =
        folder(&Value::Null, &parse("w1.weight:F32:2x64 w3.weight:F32:2x48 w2.weight:F32:2x64"));
    for (options, count) in [("int8", 3), ("nvfp4", 3), ("int4", 1), ("int4 --group 64", 1)] {
        let run = scratch.succeeds(&format!("quantize in out --dry-run --json --scheme {options}"));
        assert_eq!(run.json()["quantized"].as_array().unwrap().len(), count, "{options}");
    }
    scratch.fails("quantize in none --scheme int4 --group 128", 1, "blocks of 1x128 do not divide");
}

#[test]
fn options_that_a_scheme_lacks_are_refused() {
    let scratch = folder(&Value::Null, &parse("w1.weight:F32:128x128"));
    for (options, cause) in [
        ("nvfp4 --group 32", "--group needs --scheme int4"),
        ("int8 --scale-rule search", "needs a scheme of 4 bits"),
        ("fp8-block --scale-rule search", "needs a scheme of 4 bits"),
    ] {
        scratch.fails(&format!("quantize in out --scheme {options}"), 2, cause);
    }
    for options in ["int4 --group 16", "int4 --to f32", "int4 --keep-type f32"] {
        assert_eq!(scratch.run(&format!("quantize in out --scheme {options}")).status, Some(2));
    }
}
