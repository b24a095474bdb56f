//! `lanecast quantize`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::job::Job;
use crate::cli::args::{InputArgs, QuantizeArgs, Usage};
use crate::cli::formats::{Content, Model, Quantization, is_lone};
use crate::cli::globs::Globs;
use crate::cli::quantised::{Quantised, Scheme};
use crate::cli::recipe::plain_modules;
use crate::cli::recipe::quantize::{Choice, Reason, choose, recipe, unloadable_experts};
use crate::cli::summary::Quantized;
use crate::cli::terminal::{counted, list, note, number, shorten};
use crate::cli::warnings;

/// How many errors the text shows.
const SHOWN: usize = 5;

// The serialised names are promised to scripts: never change one.

#[derive(Serialize)]
struct Json<'a> {
    scheme: &'a str,
    quantized: &'a [Quantized<'a>],
    left: &'a [Left<'a>],
}

#[derive(Serialize)]
struct Left<'a> {
    file: &'a str,
    name: &'a str,
    reason: Reason,
}

pub(crate) fn run(args: &QuantizeArgs) -> Result<()> {
    let (input, scheme) = (InputArgs::from(&args.input), args.scheme);
    Usage::refuse([(
        is_lone(&input.path),
        "IN must be a model folder: a loader needs the scheme in its config.json",
    )])?;
    let job = Job::new(&input, &args.output, &args.run, false)?;
    let (model, inputs) = Model::read(&input)?;
    check_plain(&model, &input.path)?;

    let mut include = Globs::new("--include", &args.include)?;
    let mut keep = Globs::new("--keep", &args.keep)?;
    let choices = choose(&model, scheme, &mut include, &mut keep);
    let left = Vec::from_iter(model.tensors.iter().zip(&choices).filter_map(|(tensor, choice)| {
        let &Choice::Leave(reason) = choice else { return None };
        Some(Left { file: &model.file_of(tensor).name, name: tensor.name(), reason })
    }));
    let mut warnings = Vec::from_iter(include.unmatched("tensor").chain(keep.unmatched("tensor")));
    if !choices.iter().any(|choice| matches!(choice, Choice::Quantize(..))) {
        let causes = Vec::from_iter(warnings.into_iter().chain(explain(&left, scheme)));
        let causes = if causes.is_empty() { "it has no matrix".into() } else { causes.join(". ") };
        bail!("{}: no weight is chosen: {causes}", input.path.display());
    }

    let (recipe, config) = (
        recipe(&model, &choices, scheme),
        (scheme.config)(&plain_modules::list(&model, &choices, scheme)),
    );
    let plan = model.plan(&recipe, |folder| {
        if folder == Path::new("") { Quantization::Set(&config) } else { Quantization::Keep }
    })?;
    warnings.extend(model.all_warnings());
    warnings.extend(unloadable_experts(&model, &choices, scheme));
    warnings.extend(warnings::about_files(&model, &recipe, &args.output.path));
    let mut written = job.run(&model, plan, inputs, args.run.converter(), warnings)?;
    written.commit()?;

    let mut quantized = std::mem::take(&mut written.summary.quantized);
    let names = list(&Vec::from_iter(quantized.iter().map(|weight| weight.name)));
    quantized.sort_by(|a, b| b.relative_rms_error.total_cmp(&a.relative_rms_error));
    if !args.output.quiet {
        note(format_args!("{} to {}: {names}", counted(quantized.len(), "weight"), scheme.name));
        explain(&left, scheme).for_each(note);
        note("the worst relative RMS errors:");
        for Quantized { name, relative_rms_error, .. } in quantized.iter().take(SHOWN) {
            note(format_args!("  {}  {}", number(*relative_rms_error), shorten(name)));
        }
    }
    written.print_json(Json { scheme: scheme.name, quantized: &quantized, left: &left })
}

/// The model has a config that can be edited, and neither that nor a tensor is quantised.
fn check_plain(model: &Model, path: &Path) -> Result<()> {
    const ALREADY: &str = "the model is quantised already";
    let quantised = Quantised::find(model);
    if let Some(tensor) = quantised.first_in(model, Path::new("")) {
        let method = shorten(quantised.method.as_deref().unwrap_or_default());
        bail!("{}: {ALREADY} ({method}); run `lanecast dequantize` first", model.describe(tensor));
    }
    let mut has_config = false;
    for file in model.files.iter().filter(|file| file.folder() == Path::new("")) {
        if let Content::Config(config) = &file.content {
            let quantizations = config.quantizations().with_context(|| file.name.clone())?;
            ensure!(
                quantizations.count() == 0,
                "{}: it says that {ALREADY}; if that is wrong, remove its quantization_config",
                file.name
            );
            has_config |= !config.is_sidecar;
        }
    }
    ensure!(
        has_config,
        "{}: it has no config.json beside its weights, where a loader would find the scheme",
        path.display()
    );
    Ok(())
}

/// A line for each reason.
fn explain(left: &[Left<'_>], scheme: &Scheme) -> impl Iterator<Item = String> {
    let mut names = BTreeMap::<Reason, Vec<&str>>::new();
    left.iter().for_each(|left| names.entry(left.reason).or_default().push(left.name));
    names.into_iter().map(|(reason, names)| {
        format!(
            "left {} ({}): {}",
            counted(names.len(), "tensor"),
            reason.explain(scheme),
            list(&names)
        )
    })
}
