//! `lanecast dequantize`.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::job::{Dequantized, Job};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::{self, is_standard_stream};
use crate::checkpoint::layouts::{Refuse, Survey, find_roles};
use crate::checkpoint::load::comes_in_order;
use crate::checkpoint::write::recipe;
use crate::checkpoint::write::recipe::Quantization;
use crate::checkpoint::write::recipe::{Action, Step};
use crate::cli::args::{DequantizeArgs, InputArgs};
use crate::cli::input::read_model;
use crate::cli::warnings;
use crate::cli::warnings::Target;
use crate::{Endian, Format, Rounding};

pub(crate) fn run(args: &DequantizeArgs) -> Result<()> {
    let input = InputArgs::from(&args.input);
    let job = Job::new(&input, &args.output, &args.run, args.strict)?;
    let model = read_model(&input, &args.run.keep_file)?;
    let mut found = find_roles(&model, &Survey::find(&model), args.block.block, Refuse::AtOnce)?;
    recipe::dequantize::keep_files(&model, &mut found)?;
    let name = input::name(&input.path);
    let but =
        if model.files.iter().any(|file| file.is_kept) { " outside the kept files" } else { "" };
    ensure!(found.has_weights(), "{name}: nothing to dequantise: no tensor is quantised{but}");
    let mut keep = Globs::new("--keep", &args.keep)?.with_modules();
    let still_quantized = recipe::dequantize::keep(&model, &mut found, &mut keep);
    ensure!(
        found.has_weights(),
        "{name}: nothing to dequantise: --keep matches every quantised tensor"
    );

    let recipe = recipe::dequantize::recipe(&model, &found, Format::new(args.to, Endian::Little));
    let is_scattered = |step: &&Step<'_>| matches!(step.action, Action::Dequantize { weight, .. } if !comes_in_order(weight));
    if is_standard_stream(&args.output.path)
        && let Some(step) = recipe.iter().find(is_scattered)
    {
        bail!(
            "{}: it is too tall to be transposed into a stream; name a file as OUT",
            model.describe(step.tensor)
        );
    }
    let quantization = |folder: &Path| {
        if still_quantized.contains(folder) { Quantization::Keep } else { Quantization::Remove }
    };
    let mut warnings = keep.unmatched("quantised tensor", &model.tensors);
    warnings.extend(found.ignored_block("--block", args.block.block));
    warnings.extend(model.all_warnings());
    warnings.extend((!still_quantized.is_empty()).then(|| warnings::CONFIG_STAYS.into()));
    warnings.extend(warnings::about_dequantizing(&model, &found, &recipe, "--keep them"));
    warnings.extend(warnings::about_files(&model, &recipe, &args.output.path));

    let target = Target {
        to: args.to,
        strict: args.strict,
        saturate: None,
        rounding: Rounding::NearestEven,
        keep: Target::KEEP,
    };
    let written = job.run(&model, &recipe, quantization, args.run.converter(), warnings)?;
    written.finish_conversion(&model, target, Some(Dequantized::of(&model, &found)))
}
