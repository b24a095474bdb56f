//! `lanecast convert`.

use anyhow::Result;

use super::job::Job;
use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::Survey;
use crate::checkpoint::write::recipe;
use crate::checkpoint::write::recipe::Quantization;
use crate::cli::args::{ConvertArgs, Usage};
use crate::cli::input::{check_claims, check_typed, read_model};
use crate::cli::warnings;
use crate::cli::warnings::Target;
use crate::{Endian, Format};

pub(crate) fn run(args: &ConvertArgs) -> Result<()> {
    let job = Job::new(&args.input, &args.output, &args.run, args.strict)?;
    let model = read_model(&args.input, &args.run.keep_file)?;
    check_claims(&model, &args.input)?;
    check_typed(&model)?;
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

    let survey = Survey::find(&model);
    let mut keep = Globs::new("--keep", &args.keep)?;
    let to = Format::new(args.to, args.output_endian);
    let recipe = recipe::convert::recipe(&model, &survey, to, &args.keep_type, &mut keep)?;
    let mut warnings = keep.unmatched("tensor", &model.tensors);
    warnings.extend(model.all_warnings());
    warnings.extend(warnings::about_types(&model, &survey, &recipe));
    warnings.extend(warnings::about_files(&model, &recipe, &args.output.path));

    let target = Target {
        to: args.to,
        strict: args.strict,
        saturate: Some(args.saturate),
        rounding: args.rounding,
        keep: Target::KEEP,
    };
    job.run(&model, &recipe, |_| Quantization::Keep, args.converter(), warnings)?
        .finish_conversion(&model, target, None)
}
