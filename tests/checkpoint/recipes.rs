//! What each recipe makes of a model's tensors, and the files that follow from it.

use std::num::NonZeroU64;

use globset::Glob;
use serde_json::{Value, json};

use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::{Refuse, SCHEMES, Survey, find_roles};
use crate::checkpoint::model::{Model, Scope};
use crate::checkpoint::write::recipe::quantize::{Choice, Choices, Selection};
use crate::checkpoint::write::recipe::{self, Quantization, Step};
use crate::checkpoint::write::reshard::reshard;
use crate::checkpoints::{file, folder, fp8, parse};
use crate::support::Scratch;
use crate::{Dtype, Endian, Format};

const HALVES: Format = Format::new(Dtype::F16, Endian::Little);

fn globs(patterns: &str) -> Globs<'static> {
    let globs = patterns.split_whitespace().map(|pattern| Glob::new(pattern).unwrap());
    Globs::new("", Vec::from_iter(globs).leak()).unwrap()
}

fn read(scratch: &Scratch, keep_files: &str) -> Model {
    let (exclude, keep) = (&mut globs(""), &mut globs(keep_files));
    Model::read_folder(&scratch.path("in"), Scope::Everything, exclude, keep).unwrap()
}

/// Such as `"a:f16 b:u8"`.
fn results(steps: &[Step<'_>]) -> String {
    let each = |step: &Step<'_>| format!("{}:{}", step.result().name(), step.storage().name());
    Vec::from_iter(steps.iter().map(each)).join(" ")
}

fn converted<'a>(model: &'a Model, keep_types: &[Dtype], keep: &str) -> Vec<Step<'a>> {
    recipe::convert::recipe(model, &Survey::find(model), HALVES, keep_types, &mut globs(keep))
        .unwrap()
}

#[test]
fn convert_takes_the_plain_floats_that_are_not_kept() {
    let list =
        "a:F32:2 b:F64:2 norm:F32:2 ids:I32:2 m.weight:F8_E4M3:4x8 m.weight_scale_inv:F32:1x1";
    let scratch = folder(&fp8([4, 8]), &parse(list));
    scratch.write("in/z.safetensors", file(&parse("z:F32:2")));
    assert_eq!(
        results(&converted(&read(&scratch, "z.*"), &[Dtype::F64], "*orm")),
        "a:f16 b:f64 norm:f32 ids:i32 m.weight:f8e4m3 m.weight_scale_inv:f32 z:f32"
    );
}

#[test]
fn dequantize_takes_or_keeps_each_weight_whole() {
    let list =
        "a.weight:F8_E4M3:4x8 a.weight_scale_inv:F32:1x1 a.input_scale:F32: b.weight:F8_E4M3:4x8";
    let scratch = folder(&fp8([4, 8]), &parse(list));
    scratch.write("in/z.safetensors", file(&parse("b.weight_scale_inv:F32:1x1")));
    let partly = "a.weight:f16 b.weight:f8e4m3 b.weight_scale_inv:f32";
    for (keep, expected) in [("", "a.weight:f16 b.weight:f16"), ("b", partly), ("b.*_inv", partly)]
    {
        let model = read(&scratch, "");
        let mut found = find_roles(&model, &Survey::find(&model), None, Refuse::AtOnce).unwrap();
        let still_quantized = recipe::dequantize::keep(&model, &mut found, &mut globs(keep));
        assert_eq!(results(&recipe::dequantize::recipe(&model, &found, HALVES)), expected);
        assert_eq!(still_quantized.is_empty(), expected != partly);
    }
}

#[test]
fn quantize_gives_a_reason_for_each_matrix_that_it_leaves() {
    let expected = [
        ("0.o_proj.weight:F32:2x32", "quantised"),
        ("0.fc.weight:F32:2x32", "quantised"),
        ("0.norm.weight:F32:32", "passed"),
        ("0.head.weight:F32:2x32", "unknown_name"),
        ("0.conv.weight:F32:2x2x32", "not_a_matrix"),
        ("0.q_proj.weight:F32:2x32", "kept"),
        ("0.k_proj.weight:F32:2x32", "other_sibling"),
        ("0.experts.0.w2.weight:F32:2x31", "ragged"),
        ("0.experts.1.w2.weight:F32:2x32", "other_expert"),
    ];
    let scratch = folder(&Value::Null, &parse(&expected.map(|(tensor, _)| tensor).join(" ")));
    let (model, [.., mxfp4]) = (read(&scratch, ""), SCHEMES);
    let config = model.configs().next().unwrap().1;
    let (include, keep, plain) = (globs("*.fc"), globs("*.q_proj"), recipe::copies(&model));
    let selection = &mut Selection { scheme: mxfp4, all_linear: false, include, keep };
    let choices = Choices::new(&model, config, &plain, selection);
    let found = choices.iter().map(|(_, choice)| match choice {
        Choice::Quantize(..) => json!("quantised"),
        Choice::Leave(reason) => json!(reason),
        Choice::Pass => json!("passed"),
    });
    assert_eq!(Vec::from_iter(found), expected.map(|(_, choice)| choice));
    assert_eq!(
        results(&choices.recipe(&choices.weights(None), &plain)[..2]),
        "0.o_proj.weight_packed:u8 0.o_proj.weight_scale:u8"
    );
}

/// The files for shards of at most 8 bytes, from files that each hold one tensor of 6.
fn resharded(files: &str) -> Result<(String, usize), String> {
    let scratch = Scratch::new();
    for (number, name) in files.split(' ').enumerate() {
        let content = match name.strip_suffix(".json") {
            Some(_) => json!({"weight_map": {"gone": "gone.safetensors"}}).to_string().into(),
            None => file(&parse(&format!("t{number}:F32:3"))),
        };
        scratch.write(&format!("in/{}", name.replace(".st", ".safetensors")), content);
    }
    let (model, keep) = (read(&scratch, ""), |_: &_| Quantization::Keep);
    let recipe = converted(&model, &[], "");
    let resharded = reshard(&model, &recipe, keep, NonZeroU64::new(8).unwrap());
    let (plan, warnings) = resharded.map_err(|error| format!("{error:#}"))?;
    let names =
        Vec::from_iter(plan.iter().map(|file| crate::checkpoint::text::shown_path(&file.relative)));
    let names = names.join(" ").replace(".safetensors", ".st").replace("0000", "");
    Ok((names, warnings.len()))
}

#[test]
fn shards_get_the_names_that_loaders_look_for() {
    for (files, expected, warnings) in [
        ("model-1-of-1.st", "model.st", 0),
        (
            "model-0-of-1.st model-1-of-1.st",
            "model-1-of-2.st model-2-of-2.st model.st.index.json",
            0,
        ),
        ("config.json tuned-v1.5.st", "config.json model.st", 0),
        ("pytorch_lora_weights.st", "pytorch_lora_weights.st", 0),
        ("a-1-of-2.st a-2-of-2.st", "model-1-of-2.st model-2-of-2.st model.st.index.json", 0),
        ("model.st-1-of-1.st", "model.st", 0),
        ("adapter_model.st", "adapter_model.st", 0),
        ("consolidated.st model-1-of-1.st", "consolidated.st model.st", 0),
        ("a-1-of-2.st a-2-of-2.st b.st", "a-1-of-2.st a-2-of-2.st b.st", 1),
        ("lora/style.st", "lora/style.st", 0),
        ("dense/config.json dense/weights.st", "dense/config.json dense/model.st", 0),
        (
            "unet/diffusion_pytorch_model-1-of-2.fp16.st unet/diffusion_pytorch_model-2-of-2.fp16.st",
            "unet/diffusion_pytorch_model.fp16-1-of-2.st unet/diffusion_pytorch_model.fp16-2-of-2.st \
             unet/diffusion_pytorch_model.st.index.fp16.json",
            0,
        ),
    ] {
        assert_eq!(resharded(files), Ok((expected.into(), warnings)));
    }
    for (files, cause) in [
        ("model-1-of-3.st model-2-of-3.st", "some shards of its set are missing"),
        ("model-1-of-1.st model.st", "two sets with one name"),
        (
            "model-1-of-2.st model-2-of-2.st model.st.index.json",
            "two files the name model.safetensors.index",
        ),
    ] {
        assert!(resharded(files).unwrap_err().contains(cause), "{files}");
    }
}
