//! `lanecast convert`.

use std::path::Path;

use anyhow::Result;

use super::job::{Converted, Job};
use crate::checkpoint::container::Container;
use crate::checkpoint::families::layers::Layers;
use crate::checkpoint::families::tensors::split;
use crate::checkpoint::findings::{Allowed, Finding, Kind, Patterns};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::{Survey, way_to_plain};
use crate::checkpoint::model::Model;
use crate::checkpoint::opened::{Need, Opened};
use crate::checkpoint::text::{counted, shorten};
use crate::checkpoint::write::recipe::convert::Cast;
use crate::checkpoint::write::recipe::{self, Quantization, Step};
use crate::cli::args::{ConvertArgs, Usage};
use crate::cli::input::{check_claims, check_typed, output_container, read_model};
use crate::cli::names::MODEL_DTYPES;
use crate::{Dtype, Endian, Format};

pub(crate) fn run(args: &ConvertArgs) -> Result<()> {
    let allowed = Allowed { is_strict: args.strict, ..args.run.allowed() };
    let job = Job::new(&args.input, &args.output, &args.run, allowed)?;
    let mut model = read_model(&args.input, &args.run.keep_file)?;
    check_claims(&model, &args.input)?;
    check_typed(&model)?;
    let container = output_container(&model, &args.input, &args.output.path)?;
    let is_for_gguf = container == Some(Container::Gguf);
    Usage::refuse([
        (
            is_for_gguf && args.output_endian == Endian::Big,
            "a GGUF keeps its byte order; `lanecast swap` changes it",
        ),
        (
            is_for_gguf && args.to.is_some_and(|to| !MODEL_DTYPES.contains(&to)),
            "the weights of a GGUF can be f16, bf16 or f32",
        ),
        (
            !matches!(container, Some(Container::Raw | Container::Npy))
                && args.output_endian == Endian::Big,
            "safetensors is always little-endian",
        ),
        (
            !model.has_names() && !args.keep_type.is_empty(),
            "--keep-type needs a model: one array has only one type",
        ),
    ])?;
    if container.is_some_and(|container| container != model.files[0].container) {
        model.straighten()?;
    }

    let Opened { model, survey, mut findings, .. } =
        Opened::new(model, Need::Bytes, None, allowed)?;
    let (mut keep, mut recipe) = (Globs::new(Patterns::Keep, &args.keep)?, recipe::copies(&model));
    // A lone array of floats gets its new byte order even if it keeps its type.
    let is_array = !model.has_names() || container == Some(Container::Npy);
    let to = args.to.or_else(|| model.tensors.first().filter(|_| is_array)?.storage.dtype());
    let is_kept =
        |index: usize| model.tensors[index].name.as_deref().is_some_and(|name| keep.matches(name));
    let cast = to.map(|to| Cast {
        to: Format::new(to, args.output_endian),
        keep_types: &args.keep_type,
        takes_all: args.convert_all || is_array,
        is_for_gguf,
    });
    let kept_wide =
        cast.map(|cast| cast.apply(&model, &mut recipe, &survey.tensors, is_kept)).transpose()?;
    findings.splice(..0, keep.unmatched("tensor", &model.tensors));
    findings.extend(quantized_tensors(&model, &survey).filter(|_| args.to.is_some()));
    let coarse = to.filter(|to| {
        model.has_names() && to.size() == 1 && recipe.iter().any(Step::changes_values)
    });

    let converted = to.map(|to| Converted::new(&model, to, None, &kept_wide.unwrap_or_default()));
    job.run((&model, &survey), &recipe, |_| Quantization::Keep, args.converter(), findings)?
        .finish_conversion(converted.as_ref(), coarse.map(|to| coarse_cast(&model, to)))
}

/// It suggests `quantize` only where that would work.
fn coarse_cast(model: &Model, to: Dtype) -> Finding {
    let own = model
        .configs()
        .find(|(file, _)| model.folders.is_some() && file.network() == Path::new(""));
    let can_quantize = own.is_some_and(|(_, config)| {
        let layers = Layers::new(&config.model_types, model.tensors.iter());
        !config.is_for_diffusers
            && model.tensors.iter().any(|tensor| layers.is_usual_linear(split(tensor.name()).0))
    });
    let advice = if can_quantize {
        ", and the config keeps its dtype; `lanecast quantize` has scales, and loses less"
    } else {
        ""
    };
    Kind::Remark.because(format!(
        "this is a cast to {to} with no scales, which is coarse for small weights{advice}"
    ))
}

fn quantized_tensors(model: &Model, survey: &Survey) -> Option<Finding> {
    let (first, _) = model.own_tensors().iter().zip(&survey.tensors).find(|(_, stays)| **stays)?;
    Some(Kind::Remark.because(format!(
        "the model is quantised ({}): {} left unchanged, such as {}, and only the rest is converted; \
         for plain floats, {}",
        shorten(survey.method.as_deref()?),
        counted(survey.count(model), "quantised tensor"),
        first.label(),
        way_to_plain(model, survey),
    )))
}
