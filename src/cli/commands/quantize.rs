//! `lanecast quantize`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::job::Job;
use crate::checkpoint::formats::config::{Config, ConfigFile};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::{Scheme, Survey, way_to_plain};
use crate::checkpoint::model::paths::{FileFormat, by_extension, is_lone};
use crate::checkpoint::model::{Content, File, Model};
use crate::checkpoint::text::{NAMES_IN_A_LIST, counted, list, short_list, shorten};
use crate::checkpoint::write::recipe::Quantization;
use crate::checkpoint::write::recipe::plain_modules;
use crate::checkpoint::write::recipe::quantize::{Choice, Reason, choose, recipe};
use crate::checkpoint::write::summary::QuantizedTensor;
use crate::cli::args::{InputArgs, QuantizeArgs, Usage};
use crate::cli::input::read_model;
use crate::cli::loaders;
use crate::cli::terminal::{note, number};
use crate::cli::warnings;

/// How many errors the text shows.
const SHOWN: usize = 5;

// The serialised names are promised to scripts: never change one.

#[derive(Serialize)]
struct QuantizeJson<'a> {
    scheme: &'a str,
    quantized: &'a [QuantizedTensor<'a>],
    left: &'a [Left<'a>],
    notes: &'a [String],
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
    let model = read_model(&input, &args.run.keep_file)?;
    let config = plain_config(&model, &input.path)?;

    let mut include = Globs::new("--include", &args.include)?.with_modules();
    let mut keep = Globs::new("--keep", &args.keep)?.with_modules();
    let choices = choose(&model, config, scheme, &mut include, &mut keep);
    let left = Vec::from_iter(model.tensors.iter().zip(&choices).filter_map(|(tensor, choice)| {
        let &Choice::Leave(reason) = choice else { return None };
        Some(Left { file: &model.file_of(tensor).name, name: tensor.name(), reason })
    }));
    let mut warnings =
        [include, keep].map(|globs| globs.unmatched("tensor", &model.tensors)).concat();
    let remedies = remedies(&left);
    if !choices.iter().any(Choice::is_quantize) {
        let mut causes = Vec::from_iter(explain(&left, scheme, 1).chain(remedies).chain(warnings));
        causes.extend(causes.is_empty().then(|| "it has no matrix".into()));
        bail!("{}: no weight is chosen: {}", input.path.display(), causes.join("; "));
    }

    let recipe = recipe(&model, &choices, scheme);
    let described = (scheme.config)(&plain_modules::list(&model, config, &choices, scheme));
    let quantization = |network: &Path| {
        if network == Path::new("") { Quantization::Set(&described) } else { Quantization::Keep }
    };
    let notes = Vec::from_iter(loaders::note(&model, config, &choices, scheme));
    warnings.extend(model.all_warnings());
    warnings.extend(loaders::warnings(&model, config, &choices, scheme));
    warnings.extend(warnings::about_files(&model, &recipe, &args.output.path));
    let mut written = job.run(&model, &recipe, quantization, args.run.converter(), warnings)?;
    written.commit()?;

    let mut quantized = std::mem::take(&mut written.summary.quantized);
    let names = list(&Vec::from_iter(quantized.iter().map(|weight| weight.name)));
    quantized.sort_by(|a, b| b.relative_rms_error.total_cmp(&a.relative_rms_error));
    if !args.output.quiet {
        note(format_args!("{} to {}: {names}", counted(quantized.len(), "weight"), scheme.name));
        explain(&left, scheme, NAMES_IN_A_LIST).chain(remedies).for_each(note);
        note("the worst relative RMS errors:");
        for QuantizedTensor { name, relative_rms_error, .. } in quantized.iter().take(SHOWN) {
            note(format_args!("  {}  {}", number(*relative_rms_error), shorten(name)));
        }
        notes.iter().for_each(|text| note(format_args!("note: {text}")));
    }
    written.print_json(QuantizeJson {
        scheme: scheme.name,
        quantized: &quantized,
        left: &left,
        notes: &notes,
    })
}

/// The model's config, if that can be edited and neither it nor a tensor is quantised.
fn plain_config<'a>(model: &'a Model, path: &Path) -> Result<&'a Config> {
    const ALREADY: &str = "the model is quantised already";
    let survey = Survey::find(model);
    if let Some(tensor) = survey.first_in(model, Path::new("")) {
        let method = shorten(survey.method.as_deref().unwrap_or_default());
        let way = way_to_plain(model, &survey);
        bail!("{}: {ALREADY} ({method}); to get plain floats first, {way}", model.describe(tensor));
    }
    for file in model.files.iter().filter(|file| file.network() == Path::new("")) {
        if let Content::Config(config) = &file.content
            && config.file != ConfigFile::Params
        {
            ensure!(
                config.quantizations().with_context(|| file.name.clone())?.is_empty(),
                "{}: it says that {ALREADY}; if that is wrong, remove its quantization_config",
                file.name
            );
        }
    }
    let is_at_top = |file: &&File| file.relative.parent() == Some(Path::new(""));
    let mut shards = model
        .files
        .iter()
        .filter(is_at_top)
        .filter(|file| by_extension(&file.relative) == FileFormat::Safetensors)
        .peekable();
    ensure!(
        shards.peek().is_none() || shards.any(|file| !file.is_kept),
        "{}: no weight is chosen: --keep-file names all its shards",
        path.display()
    );
    let own = model.configs().find(|(file, _)| is_at_top(file));
    own.map(|(_, config)| config).with_context(|| {
        format!(
            "{}: it has no config.json beside its weights, where a loader would find the scheme",
            path.display()
        )
    })
}

/// A line for each reason, with the `most` names that it gives.
fn explain(left: &[Left<'_>], scheme: &Scheme, most: usize) -> impl Iterator<Item = String> {
    let mut names = BTreeMap::<Reason, Vec<&str>>::new();
    left.iter().for_each(|left| names.entry(left.reason).or_default().push(left.name));
    names.into_iter().map(move |(reason, names)| {
        format!(
            "left {} ({}): {}",
            counted(names.len(), "tensor"),
            reason.explain(scheme),
            short_list(&names, most)
        )
    })
}

fn remedies(left: &[Left<'_>]) -> Option<String> {
    let reasons = BTreeSet::from_iter(left.iter().map(|left| left.reason));
    let remedies = Vec::from_iter(reasons.into_iter().filter_map(Reason::remedy));
    (!remedies.is_empty()).then(|| format!("to take more, {}", remedies.join(", or ")))
}
