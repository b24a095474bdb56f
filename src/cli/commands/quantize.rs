//! `lanecast quantize`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::job::{Converted, Job};
use super::quantize_gguf;
use super::quantize_summary::{ModelBytes, QuantizeSummary};
use crate::checkpoint::container::Container;
use crate::checkpoint::findings::{Allowed, Patterns};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::json::config::{Config, ConfigFile};
use crate::checkpoint::layouts::{Survey, has_known_layout, way_to_plain};
use crate::checkpoint::model::paths::{as_safetensors, is_lone};
use crate::checkpoint::model::{Content, File, Model};
use crate::checkpoint::opened::{Need, Opened};
use crate::checkpoint::text::{shorten, shown_path};
use crate::checkpoint::write::loaders;
use crate::checkpoint::write::recipe::convert::Cast;
use crate::checkpoint::write::recipe::quantize::{Choice, Choices, Selection};
use crate::checkpoint::write::recipe::{self, Quantization, Step, plain_modules};
use crate::cli::advice::word;
use crate::cli::args::{AnyScheme, InputArgs, QuantizeArgs, Usage};
use crate::cli::input::read_model;
use crate::{Endian, Format};

const ALREADY: &str = "the model is quantised already";

pub(crate) fn run(args: &QuantizeArgs) -> Result<()> {
    let (input, scheme) = match args.scheme {
        AnyScheme::ForFolder(scheme) => (InputArgs::from(&args.input), args.adjusted(scheme)?),
        AnyScheme::ForGguf(mix) => return quantize_gguf::run(args, mix),
    };
    Usage::refuse([(
        is_lone(&input.path),
        "IN must be a model folder: a loader needs the scheme in its config.json. A GGUF takes a scheme such as q4_k_m",
    )])?;
    let allowed = Allowed {
        assumed_layout: args.layout.assume_layout,
        only_servers: args.for_server,
        ..args.run.allowed()
    };
    let job = Job::new(&input, &args.output, &args.run, allowed)?;
    let model = read_model(&input, &args.run.keep_file)?;
    allowed.check(&model.findings)?;
    let is_quantized = is_quantized(&model)?;
    let need = if is_quantized { Need::AllValues } else { Need::Bytes };
    let Opened { model, survey, mut found, mut findings, .. } =
        Opened::new(model, need, args.layout.block, allowed)?;
    recipe::dequantize::keep_files(&model, &mut found)?;
    ensure!(
        found.has_weights(&model) == is_quantized,
        "{}: {ALREADY}, but has no weight to dequantise first",
        shown_path(&input.path)
    );
    let (config, plain) =
        (own_config(&model, &input.path)?, recipe::dequantize::recipe(&model, &found, args.to));
    let stays_quantized = if is_quantized { &vec![false; plain.len()] } else { &survey.tensors };

    let mut selection = Selection {
        all_linear: args.all_linear,
        include: Globs::new(Patterns::Include, &args.include)?.with_modules(),
        keep: Globs::new(Patterns::Keep, &args.keep)?.with_modules(),
    };
    let choices = Choices::new(&model, config, &plain, &scheme, &mut selection);
    findings.extend(loaders::of_quantized(&choices, |other| {
        Choices::new(&model, config, &plain, other, &mut selection)
    }));
    let widest = (!args.all_linear).then(|| {
        selection.all_linear = true;
        Choices::new(&model, config, &plain, &scheme, &mut selection)
    });
    let mut summary = QuantizeSummary::new(&choices, widest);
    let unmatched = [selection.include, selection.keep]
        .map(|globs| globs.unmatched("tensor", &model.tensors))
        .concat();
    allowed.check(&findings)?;
    if choices.tensors(Choice::is_quantize).next().is_none() {
        bail!(
            "{}: no weight is chosen: {}",
            shown_path(&input.path),
            summary.why_none(unmatched.iter().map(word))
        );
    }

    let (mut others, to) = (plain.clone(), args.to.map(|to| Format::new(to, Endian::Little)));
    let cast = to.map(|to| Cast {
        to,
        keep_types: &args.keep_type,
        takes_all: args.convert_all,
        is_for_gguf: false,
    });
    let is_chosen = |index: usize| choices.choices[index].is_quantize();
    let kept_wide =
        cast.map(|cast| cast.apply(&model, &mut others, stays_quantized, is_chosen)).transpose()?;
    let weights = choices.weights(to);
    let recipe = choices.recipe(&weights, &others);
    drop(others);
    let new = scheme.config(&plain_modules::list(&choices));
    let quantization = |network: &Path| match (network == Path::new(""), is_quantized) {
        (true, removes_old) => {
            Quantization::Set { new: &new, removes_old, adds_dtype: args.to.is_some() }
        }
        (false, true) => Quantization::Remove,
        (false, false) => Quantization::Keep,
    };
    summary.set_sizes(ModelBytes::new(&model, &plain, stays_quantized, &recipe), args.to);

    findings.splice(..0, unmatched);

    let mut written =
        job.run((&model, &survey), &recipe, quantization, args.run.converter(), findings)?;

    let floats = args.to.or(plain.iter().find_map(Step::target).map(Format::dtype));
    let converted = floats.map(|to| {
        Converted::new(&model, to, is_quantized.then_some(&found), &kept_wide.unwrap_or_default())
    });
    let ruined = summary.set_errors(std::mem::take(&mut written.summary.quantized), &weights);
    // Here `--keep` only leaves a weight unquantised.
    written.can_keep = false;
    written.commit(converted.as_ref(), ruined.into_iter().collect())?;
    if !args.output.quiet {
        summary.print();
    }
    written.print_json(summary.json(converted.as_ref().map(|converted| written.json_of(converted))))
}

/// Whether the model's own network must be dequantised first.
fn is_quantized(model: &Model) -> Result<bool> {
    let survey = Survey::find(model);
    if let Some(tensor) = survey.first_in(model, Path::new("")) {
        ensure!(
            has_known_layout(model, &survey),
            "{}: {ALREADY} ({}); to get plain floats first, {}",
            model.describe(tensor),
            shorten(survey.method.as_deref().unwrap_or_default()),
            way_to_plain(model, &survey)
        );
        return Ok(true);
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
    Ok(false)
}

/// The config beside the model's weights, which gets the scheme.
fn own_config<'a>(model: &'a Model, path: &Path) -> Result<&'a Config> {
    let is_at_top = |file: &&File| file.relative.parent() == Some(Path::new(""));
    let mut shards = model
        .files
        .iter()
        .filter(is_at_top)
        .filter(|file| {
            Container::by_extension(
                as_safetensors(&file.relative).as_ref().unwrap_or(&file.relative),
            ) == Container::Safetensors
        })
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
