//! `lanecast quantize`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::job::{Dequantized, Job};
use super::quantize_summary::{ModelBytes, QuantizeSummary};
use crate::checkpoint::block::Block;
use crate::checkpoint::formats::config::{Config, ConfigFile};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::{
    Refuse, Roles, Survey, find_roles, has_known_layout, way_to_plain,
};
use crate::checkpoint::model::paths::{FileFormat, by_extension, is_lone};
use crate::checkpoint::model::{Content, File, Model};
use crate::checkpoint::text::{shorten, shown_path};
use crate::checkpoint::write::recipe::quantize::{Choice, Choices, Selection};
use crate::checkpoint::write::recipe::{self, Quantization, Step, plain_modules};
use crate::cli::args::{InputArgs, QuantizeArgs, Usage};
use crate::cli::input::read_model;
use crate::cli::loaders;
use crate::cli::warnings::{self, Target};
use crate::{Dtype, Endian, Format, Rounding};

const ALREADY: &str = "the model is quantised already";

pub(crate) fn run(args: &QuantizeArgs) -> Result<()> {
    let (input, scheme) = (InputArgs::from(&args.input), args.scheme()?);
    Usage::refuse([(
        is_lone(&input.path),
        "IN must be a model folder: a loader needs the scheme in its config.json",
    )])?;
    let job = Job::new(&input, &args.output, &args.run, false)?;
    let model = read_model(&input, &args.run.keep_file)?;
    let survey = Survey::find(&model);
    let found = quantized_input(&model, &survey, args.block.block)?;
    let config = own_config(&model, &input.path)?;
    let target = Target {
        to: args.to.unwrap_or(Dtype::Bf16),
        strict: false,
        saturate: None,
        rounding: Rounding::NearestEven,
        keep: "--keep-type for the type of those tensors",
    };
    let format = Format::new(target.to, Endian::Little);
    let (plain, stays_quantized) = match &found {
        Some(found) => {
            (recipe::dequantize::recipe(&model, found, format), &vec![false; model.tensors.len()])
        }
        None => (recipe::copies(&model), &survey.tensors),
    };

    let mut selection = Selection {
        scheme: &scheme,
        all_linear: args.all_linear,
        include: Globs::new("--include", &args.include)?.with_modules(),
        keep: Globs::new("--keep", &args.keep)?.with_modules(),
    };
    let choices = Choices::new(&model, config, &plain, &mut selection);
    let widest = (!args.all_linear).then(|| {
        selection.all_linear = true;
        Choices::new(&model, config, &plain, &mut selection)
    });
    let mut summary = QuantizeSummary::new(&choices, widest);
    let mut warnings = [selection.include, selection.keep]
        .map(|globs| globs.unmatched("tensor", &model.tensors))
        .concat();
    if choices.tensors(Choice::is_quantize).next().is_none() {
        bail!("{}: no weight is chosen: {}", shown_path(&input.path), summary.why_none(warnings));
    }

    let mut others = plain.clone();
    if args.to.is_some() {
        let stays = |index: usize| stays_quantized[index] || choices.choices[index].is_quantize();
        recipe::convert::apply(&model, &mut others, format, &args.keep_type, stays)?;
    }
    let weights = choices.weights(args.to.map(|_| format));
    let recipe = choices.recipe(&weights, &others);
    let new = scheme.config(&plain_modules::list(&choices));
    let quantization = |network: &Path| match (network == Path::new(""), found.is_some()) {
        (true, removes_old) => {
            Quantization::Set { new: &new, removes_old, adds_dtype: args.to.is_some() }
        }
        (false, true) => Quantization::Remove,
        (false, false) => Quantization::Keep,
    };
    summary.notes.extend(loaders::notes(&choices, &weights));
    summary.set_sizes(ModelBytes::new(&model, &plain, stays_quantized, &recipe), args.to);

    warnings.extend(model.all_warnings());
    warnings.extend(about_input(&model, found.as_ref(), &plain, args.block.block));
    warnings.extend(loaders::warnings(&choices));
    warnings.extend(warnings::wide_on_purpose(&others, stays_quantized));
    drop(others);
    warnings.extend(warnings::about_files(&model, &recipe, &args.output.path));
    let mut written = job.run(&model, &recipe, quantization, args.run.converter(), warnings)?;
    written.commit()?;

    let dequantized = found.as_ref().map(|found| Dequantized::of(&model, found));
    let converts = args.to.is_some() || found.is_some();
    if converts {
        written.tell_losses(&model, target, dequantized.as_ref());
    }
    let quantized = std::mem::take(&mut written.summary.quantized);
    summary.finish(quantized, args.output.quiet);
    written.warn(summary.ruined().into_iter().collect());
    written.print_json(summary.json(converts.then(|| written.converted(target, dequantized))))
}

/// What `dequantize` makes of the model's tensors, if its own network is quantised.
fn quantized_input(model: &Model, survey: &Survey, block: Option<Block>) -> Result<Option<Roles>> {
    if let Some(tensor) = survey.first_in(model, Path::new("")) {
        let method = shorten(survey.method.as_deref().unwrap_or_default());
        ensure!(
            has_known_layout(model, survey),
            "{}: {ALREADY} ({method}); to get plain floats first, {}",
            model.describe(tensor),
            way_to_plain(model, survey)
        );
        let mut found = find_roles(model, survey, block, Refuse::AtOnce)?;
        recipe::dequantize::keep_files(model, &mut found)?;
        ensure!(
            found.has_weights(),
            "{}: {ALREADY} ({method}), but has no weight to dequantise first",
            model.describe(tensor)
        );
        return Ok(Some(found));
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
    Ok(None)
}

/// The warnings of `dequantize`. `found` is `None` for a plain model.
fn about_input(
    model: &Model,
    found: Option<&Roles>,
    plain: &[Step<'_>],
    block: Option<Block>,
) -> Vec<String> {
    let Some(found) = found else {
        return Vec::from_iter(
            block.map(|_| "--block is ignored, since IN is not quantised".into()),
        );
    };
    let mut warnings = warnings::about_dequantizing(model, found, plain, "copy them from IN");
    warnings.extend(found.ignored_block("--block", block));
    warnings
}

/// The config beside the model's weights, which gets the scheme.
fn own_config<'a>(model: &'a Model, path: &Path) -> Result<&'a Config> {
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
        shown_path(path)
    );
    let own = model.configs().find(|(file, _)| is_at_top(file));
    own.map(|(_, config)| config).with_context(|| {
        format!(
            "{}: it has no config.json beside its weights, where a loader would find the scheme",
            shown_path(path)
        )
    })
}
