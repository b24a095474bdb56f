//! Losses and surprises that a conversion should not pass over. Each warning says what to do.

use std::collections::BTreeMap;
use std::path::Path;

use indicatif::DecimalBytes;

use super::loaders;
use crate::checkpoint::layouts::{Roles, Survey, way_to_plain};
use crate::checkpoint::model::{Content, File, Model};
use crate::checkpoint::text::{counted, list, shorten, shown_path};
use crate::checkpoint::values::special::{can_round, has_infinity};
use crate::checkpoint::write::headers::npy::descr_after;
use crate::checkpoint::write::recipe::steps_in_file;
use crate::checkpoint::write::recipe::{Action, Step};
use crate::checkpoint::write::summary::Conversions;
use crate::{Dtype, Format, Rounding};

/// Metadata that holds a hash of the file's own tensors.
const HASH_KEYS: [&str; 3] = ["sshs_model_hash", "sshs_legacy_hash", "modelspec.hash_sha256"];
/// Folders and extensions that hold the weights once more, in a form that is not converted.
const OTHER_WEIGHTS: &[&str] = &[
    "git",
    "onnx",
    "openvino",
    "coreml",
    "mlpackage",
    "mlmodel",
    "bin",
    "pt",
    "pth",
    "ckpt",
    "onnx_data",
    "h5",
    "keras",
    "msgpack",
    "ot",
    "gguf",
    "tflite",
    "npz",
    "npy",
    "nemo",
    "pb",
];
/// A copied file of this size is worth a word, whatever it holds.
const LARGE_FILE: u64 = 64_000_000;

pub(crate) const CONFIG_STAYS: &str = "because of --keep, the quantization_config and any markers stay as they \
    were; list the dequantised modules in them as not quantised, or a loader may misread those";

/// What values are converted to, and how.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) to: Dtype,
    pub(crate) strict: bool,
    /// This is `None` if the subcommand has no `--saturate`.
    pub(crate) saturate: Option<bool>,
    pub(crate) rounding: Rounding,
    /// How to keep some tensors from being converted.
    pub(crate) keep: &'static str,
}

impl Target {
    pub(crate) const KEEP: &str = "--keep for those tensors";
}

/// What the headers can tell about the weights that `recipe` dequantises. `keep` says how to keep a
/// tensor that is dropped.
pub(crate) fn about_dequantizing(
    model: &Model,
    found: &Roles,
    recipe: &[Step<'_>],
    keep: &str,
) -> Vec<String> {
    let leftovers = found.doubtful_leftovers(model);
    let leftovers =
        leftovers.map(|doubt| format!("{doubt}; if the plain model needs them, {keep}"));
    let others = [found.doubtful_bare(model), leftovers, loaders::unfused_experts(model, recipe)];
    found.doubts.iter().cloned().chain(others.into_iter().flatten()).collect()
}

/// What the headers can tell about the tensors that `convert` changes, and those that it leaves.
pub(crate) fn about_types(model: &Model, survey: &Survey, recipe: &[Step<'_>]) -> Vec<String> {
    let mut warnings = Vec::from_iter(quantized_tensors(model, survey));
    warnings.extend(cast_without_scales(model, recipe));
    warnings.extend(wide_on_purpose(recipe, &survey.tensors));
    warnings
}

/// What the headers can tell about the files of `output`.
pub(crate) fn about_files(model: &Model, recipe: &[Step<'_>], output: &Path) -> Vec<String> {
    let to = recipe.iter().find_map(Step::target).map(Format::dtype);
    let (mut misnamed, mut hashed) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (index, file) in model.files.iter().enumerate() {
        if !steps_in_file(recipe, index).iter().any(|step| changes_values(step)) {
            continue;
        }
        let path = if model.folders.is_some() { &file.relative } else { output };
        if to.is_some_and(|to| names_another_type(path, to)) {
            misnamed.push(shown_path(path));
        }
        if let Content::Safetensors(header) = &file.content {
            let values = HASH_KEYS.into_iter().zip(header.metadata(HASH_KEYS));
            for (key, _) in values.filter(|(_, value)| value.is_some()) {
                hashed.entry(key).or_default().push(shown_path(path));
            }
        }
    }
    let mut warnings = Vec::from_iter(hashed.into_iter().map(|(key, files)| {
        format!(
            "{key} in the metadata of {} is a hash of the old data; compute it again if a tool checks it",
            list(&files)
        )
    }));
    if let Some(to) = to.filter(|_| !misnamed.is_empty()) {
        let files = list(&misnamed);
        warnings.push(format!(
            "the name says another type, but the values will be {to}: {files}; rename it, in any index too"
        ));
    }
    warnings.extend(big_endian_bf16(model, recipe));
    warnings.extend(copied_weights(&model.files));
    warnings
}

pub(crate) fn emptied_tensors(
    model: &Model,
    summary: &Conversions<'_>,
    target: Target,
) -> Option<String> {
    let emptied = summary.tensors.iter().filter(|tensor| tensor.losses.mostly_underflowed());
    let emptied: Vec<_> = emptied.map(|tensor| tensor.name.unwrap_or("the data")).collect();
    (!emptied.is_empty()).then(|| {
        let (to, remedies) = (target.to, range_remedies(model, target).join(", or "));
        format!(
            "all or mostly zeros in {to}, which is too coarse for them: {}; consider {remedies}",
            list(&emptied)
        )
    })
}

/// What `--strict` refuses.
pub(crate) fn lost_range(model: &Model, summary: &Conversions<'_>, target: Target) -> Vec<String> {
    overflow(model, summary, target)
        .into_iter()
        .chain(lost_infinities(model, summary, target))
        .collect()
}

fn lost_infinities(model: &Model, summary: &Conversions<'_>, target: Target) -> Option<String> {
    let count = Some(summary.total.infinity_to_nan).filter(|&count| count > 0)?;
    let tensors = summary.tensors.iter().filter(|tensor| tensor.losses.infinity_to_nan > 0);
    let names: Vec<_> = tensors.map(|tensor| tensor.name.unwrap_or("the data")).collect();
    Some(format!(
        "{} became NaN, since {} has no infinity: {}; consider --saturate, or {}",
        counted(count, "infinite value"),
        target.to,
        list(&names),
        range_remedies(model, target).join(", or "),
    ))
}

fn overflow(model: &Model, summary: &Conversions<'_>, target: Target) -> Option<String> {
    let count = Some(summary.total.overflowed).filter(|&count| count > 0)?;
    let mut remedies = range_remedies(model, target);
    if target.saturate == Some(false) {
        remedies
            .insert(0, if target.strict { "--saturate without --strict" } else { "--saturate" });
    }
    let is_nan = !has_infinity(target.to) && target.rounding == Rounding::NearestEven;
    let outcome = match (target.saturate == Some(true), is_nan) {
        (true, _) => " and saturated",
        (false, true) => " and became NaN",
        (false, false) => "",
    };
    let (values, to) = (counted(count, "value"), target.to);
    let infinite = summary.tensors.iter().filter(|tensor| tensor.losses.has_infinite_scale);
    let infinite = Vec::from_iter(infinite.filter_map(|tensor| tensor.name));
    if !infinite.is_empty() {
        return Some(format!(
            "{values} overflowed {to} or had an infinite scale, which no type can make up for: {}; \
             the model is damaged, so quantise it again",
            list(&infinite)
        ));
    }
    Some(format!("{values} overflowed {to}{outcome}; consider {}", remedies.join(", or ")))
}

fn range_remedies(model: &Model, target: Target) -> Vec<&'static str> {
    let wider = if target.to == Dtype::F16 {
        "--to bf16, which has the range of f32"
    } else {
        "a wider type"
    };
    model.has_names().then_some(target.keep).into_iter().chain([wider]).collect()
}

pub(crate) fn big_endian_bf16(model: &Model, recipe: &[Step<'_>]) -> Option<String> {
    let Content::Npy(header) = &model.files[0].content else { return None };
    (descr_after(header, recipe[0].action) == ">V2").then(|| {
        "NumPy ignores the byte order of bf16, and will misread this big-endian file; \
         keep it little-endian for NumPy"
            .into()
    })
}

fn quantized_tensors(model: &Model, survey: &Survey) -> Option<String> {
    let first = survey.tensors.iter().position(|&stays| stays)?;
    Some(format!(
        "the model is quantised ({}): {} left unchanged, such as {}, and only the rest is converted; \
         for plain floats, {}",
        shorten(survey.method.as_deref()?),
        counted(survey.count(), "quantised tensor"),
        model.tensors[first].label(),
        way_to_plain(model, survey),
    ))
}

fn cast_without_scales(model: &Model, recipe: &[Step<'_>]) -> Option<String> {
    let (_, to) = recipe.iter().find_map(changed_from)?;
    (model.has_names() && to.size() == 1).then(|| {
        format!(
            "this is a cast to {to} with no scales, which is coarse for small weights, and any config \
             keeps its dtype; `lanecast quantize` scales each block, and loses less"
        )
    })
}

fn changes_values(step: &Step<'_>) -> bool {
    changed_from(step).is_some()
        || matches!(step.action, Action::Dequantize { .. } | Action::Quantize { .. })
}

/// The type that a step changes its tensor from, if to another.
fn changed_from(step: &Step<'_>) -> Option<(Dtype, Dtype)> {
    match step.action {
        Action::Convert { from, to } if from.dtype() != to.dtype() => {
            Some((from.dtype(), to.dtype()))
        }
        _ => None,
    }
}

/// Whoever saved most of a model in 16 bits or less had a reason for each tensor that has more.
pub(crate) fn wide_on_purpose(recipe: &[Step<'_>], stays_quantized: &[bool]) -> Vec<String> {
    let (mut narrow, mut wide) = (0u128, 0u128);
    for (step, &is_quantized) in recipe.iter().zip(stays_quantized) {
        let count = u128::from(step.result().count().unwrap_or(0));
        match step.tensor.storage.dtype().map(Dtype::size) {
            _ if matches!(step.action, Action::Dequantize { .. }) => narrow += count,
            Some(..=2) => narrow += count,
            Some(_) if !is_quantized => wide += count,
            // Packed codes count as the bytes that they take.
            None if is_quantized => narrow += u128::from(step.output_len()),
            _ => {}
        }
    }
    let warning = |dtype: Dtype| {
        let is_rounded = |step: &&Step<'_>| {
            changed_from(step).is_some_and(|(from, to)| from == dtype && can_round(from, to))
        };
        let names: Vec<_> =
            recipe.iter().filter(is_rounded).map(|step| step.tensor.name()).collect();
        (!names.is_empty()).then(|| {
            format!(
                "most of the model has 16 bits or less, so these are probably {dtype} on purpose, \
                 and rounding them can change its predictions: {}; consider --keep-type {dtype}",
                list(&names)
            )
        })
    };
    [Dtype::F32, Dtype::F64].into_iter().filter(|_| narrow > wide).filter_map(warning).collect()
}

/// Whether the name claims a type other than `to`, as `model.fp16.safetensors` does for bf16.
fn names_another_type(path: &Path, to: Dtype) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // Without a digit, such as `single`, it is an ordinary word.
    let words =
        name.split(|c: char| !c.is_alphanumeric()).filter(|word| word.contains(char::is_numeric));
    let named: Vec<Dtype> = words.filter_map(|word| word.parse().ok()).collect();
    !named.is_empty() && !named.contains(&to)
}

fn copied_weights(files: &[File]) -> Option<String> {
    let holds_weights = |part: &Path| {
        let name = part.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let kind = name.rsplit('.').next().unwrap_or_default();
        OTHER_WEIGHTS.contains(&kind) && name != "training_args.bin" && !name.starts_with("._")
    };
    let mut sizes = BTreeMap::<&Path, u64>::new();
    for file in files.iter().filter(|file| matches!(file.content, Content::Other) && !file.is_kept)
    {
        let len = file.input.len().unwrap_or(0);
        let outermost = file.relative.ancestors().filter(|part| holds_weights(part)).last();
        if let Some(path) = outermost.or((len >= LARGE_FILE).then_some(&file.relative)) {
            *sizes.entry(path).or_default() += len;
        }
    }
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    let total = DecimalBytes(sizes.iter().map(|(_, size)| size).sum());
    let entries: Vec<_> = sizes
        .iter()
        .map(|&(path, size)| format!("{} ({})", shown_path(path), DecimalBytes(size)))
        .collect();
    let (largest, _) = sizes.first()?;
    Some(format!(
        "{total} will be copied without conversion: {}; to leave them out, say --exclude '{}' and so on",
        list(&entries),
        shorten(&shown_path(largest)),
    ))
}
