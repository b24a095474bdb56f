//! `lanecast dequantize`.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::job::{Converted, Job};
use crate::Dtype;
use crate::checkpoint::findings::{Allowed, Patterns};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::{self, is_standard_stream};
use crate::checkpoint::load::comes_in_order;
use crate::checkpoint::opened::{Need, Opened, PlainTypes};
use crate::checkpoint::write::loaders;
use crate::checkpoint::write::recipe::{self, Action, Quantization, Step, stacks};
use crate::cli::args::{DequantizeArgs, InputArgs};
use crate::cli::input::read_model;

pub(crate) fn run(args: &DequantizeArgs) -> Result<()> {
    let (input, assumed_layout) = (InputArgs::from(&args.input), args.layout.assume_layout);
    let allowed = Allowed {
        assumed_layout,
        only_servers: args.for_server,
        is_strict: args.strict,
        ..args.run.allowed()
    };
    let job = Job::new(&input, &args.output, &args.run, allowed)?;
    let model = read_model(&input, &args.run.keep_file)?;
    let Opened { model, survey, mut found, mut findings, .. } =
        Opened::new(model, Need::AllValues, args.layout.block, allowed)?;
    recipe::dequantize::keep_files(&model, &mut found)?;
    let name = input::name(&input.path);
    let but =
        if model.files.iter().any(|file| file.is_kept) { " outside the kept files" } else { "" };
    // A shard of a quantised model may have no quantised weight of its own.
    let is_shard = model.folders.is_none()
        && model.configs().any(|(_, config)| config.mentions_quantization())
        || !found.weights.is_empty();
    ensure!(
        found.has_weights(&model) || is_shard,
        "{name}: nothing to dequantise: no tensor is quantised{but}"
    );
    let (had_weights, mut keep) =
        (found.has_weights(&model), Globs::new(Patterns::Keep, &args.keep)?.with_modules());
    let still_quantized = recipe::dequantize::keep(&model, &mut found, &mut keep)?;
    ensure!(
        found.has_weights(&model) == had_weights,
        "{name}: nothing to dequantise: --keep matches every quantised tensor"
    );

    let (mut recipe, types) =
        (recipe::dequantize::recipe(&model, &found, args.to), PlainTypes::new(&model, &found));
    let dtype = |tensor: &_| args.to.unwrap_or_else(|| types.of(&model, tensor));
    let stacks = match args.for_server {
        true => Vec::new(),
        false => {
            stacks::find(&model, &recipe, dtype, |network| !still_quantized.contains_key(network))
        }
    };
    stacks::apply(&stacks, &mut recipe);
    let is_scattered = |step: &&Step<'_>| matches!(step.action, Action::Dequantize { weight, .. } if !comes_in_order(weight));
    if is_standard_stream(&args.output.path)
        && let Some(step) = recipe.iter().find(is_scattered)
    {
        bail!(
            "{}: it is too tall to be transposed into a stream; name a file as OUT",
            model.describe(step.tensor)
        );
    }
    let quantization = |network: &Path| {
        still_quantized.get(network).map_or(Quantization::Remove, Quantization::Exempt)
    };
    findings.splice(..0, keep.unmatched("quantised tensor", &model.tensors));
    findings.extend(loaders::of_dequantized(&model, &recipe));

    let to = args
        .to
        .or(recipe.iter().find_map(Step::target).map(|to| to.dtype()))
        .unwrap_or(Dtype::Bf16);
    let mut written =
        job.run((&model, &survey), &recipe, quantization, args.run.converter(), findings)?;
    // A weight that stays quantised overflows when its loader dequantises it.
    written.can_keep = false;
    written.finish_conversion(Some(&Converted::new(&model, to, Some(&found), &[])), None)
}
