//! `lanecast convert`.

use anyhow::Result;

use super::job::Job;
use crate::Endian;
use crate::checkpoint::formats::{Model, Quantization};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::Quantised;
use crate::checkpoint::write::recipe;
use crate::cli::args::{ConvertArgs, Usage};
use crate::cli::warnings;
use crate::cli::warnings::Target;

pub(crate) fn run(args: &ConvertArgs) -> Result<()> {
    let job = Job::new(&args.input, &args.output, &args.run, args.strict)?;
    let (model, mut inputs) = Model::read(&args.input)?;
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
    let plan = model.plan(&recipe, |_| Quantization::Keep)?;
    let mut warnings = keep.unmatched("tensor", &model.tensors);
    warnings.extend(model.all_warnings());
    warnings.extend(warnings::about_types(&model, &quantised, &recipe, &mut inputs));
    warnings.extend(warnings::about_files(&model, &recipe, &args.output.path));

    let target = Target {
        to: args.to,
        strict: args.strict,
        saturate: Some(args.saturate),
        rounding: args.rounding,
    };
    job.run(&model, plan, inputs, args.converter(), warnings)?
        .finish_conversion(&model, target, None)
}
