//! `lanecast convert`.

use anyhow::{Result, bail};
use serde::Serialize;

use crate::Endian;
use crate::cli::args::{ConvertArgs, Usage};
use crate::cli::formats::{Model, check_output_name};
use crate::cli::globs::Globs;
use crate::cli::input::is_standard_stream;
use crate::cli::output::Output;
use crate::cli::quantised::Quantised;
use crate::cli::summary::Summary;
use crate::cli::terminal::{print_json, warn};
use crate::cli::{pump, recipe, warnings};

/// The serialised names are promised to scripts: never change one.
#[derive(Serialize)]
struct Json<'a> {
    input: &'a str,
    output: &'a str,
    to: &'a str,
    backend: &'a str,
    written: bool,
    #[serde(flatten)]
    summary: &'a Summary<'a>,
    warnings: &'a [String],
}

pub(crate) fn run(args: &ConvertArgs) -> Result<()> {
    let to_stdout = is_standard_stream(&args.output.path) && !args.dry_run;
    Usage::refuse([
        (
            to_stdout && args.strict,
            "--strict does not go with - as OUT: what was sent cannot be taken back",
        ),
        (to_stdout && args.json, "--json does not go with - as OUT: both need standard output"),
    ])?;
    let (model, inputs) = Model::read(&args.input)?;
    model.check_claims(&args.input)?;
    model.check_typed()?;
    Usage::refuse([
        (
            model.has_names() && args.output_endian == Endian::Big,
            "safetensors is always little-endian",
        ),
        (
            !model.has_names() && !args.keep_type.is_empty(),
            "--keep-type needs a model: one array has only one type",
        ),
    ])?;

    let quantised = Quantised::find(&model);
    let mut keep = Globs::new("--keep", &args.keep)?;
    let recipe = recipe::convert::recipe(&model, &quantised, args, &mut keep)?;
    let plan = model.plan(&recipe)?;
    check_output_name(&args.input, &args.output.path)?;
    let mut warnings: Vec<String> = keep.unmatched("tensor").collect();
    warnings.extend(model.unmatched.iter().chain(&model.warnings).cloned());
    warnings.extend(warnings::before_converting(&model, &quantised, &recipe, args));

    let output = Output::start(&args.output, model.folders.as_deref(), args.dry_run)?;
    warn(&warnings);
    let quiet = args.output.quiet;
    let mut summary = pump::run(&model, &plan, inputs, &output, args.converter(), quiet)?;
    let mut lost_range = warnings::lost_range(&model, &summary, args);
    let is_refused = args.strict && !lost_range.is_empty();
    let refusal = is_refused.then(|| std::mem::take(&mut lost_range).join(". "));
    if refusal.is_none() {
        output.commit()?;
    }
    summary.stop_clock();

    if refusal.is_none() && !quiet {
        summary.print_sizes(args.dry_run);
    }
    if refusal.is_some() || !quiet {
        summary.print_losses(args.to, model.folders.is_some());
    }
    let printed = warnings.len();
    warnings
        .extend(warnings::emptied_tensors(&model, &summary, args).into_iter().chain(lost_range));
    warn(&warnings[printed..]);
    if args.json {
        print_json(&Json {
            input: &args.input.path.to_string_lossy(),
            output: &args.output.path.to_string_lossy(),
            to: args.to.name(),
            backend: args.backend().name(),
            written: refusal.is_none() && !args.dry_run,
            summary: &summary,
            warnings: &warnings,
        })?;
    }
    match refusal {
        Some(advice) => bail!("nothing was written, because of --strict: {advice}"),
        None => Ok(()),
    }
}
