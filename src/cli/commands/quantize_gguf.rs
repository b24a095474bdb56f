//! `lanecast quantize`, for a GGUF.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::job::Job;
use super::quantize_summary::{ModelBytes, print_results};
use crate::checkpoint::container::{Container, Stated};
use crate::checkpoint::families::mixes::Mix;
use crate::checkpoint::findings::{Cure, Kind, Patterns};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::is_folder;
use crate::checkpoint::model::Model;
use crate::checkpoint::opened::{Need, Opened};
use crate::checkpoint::text::{counted, list, shown_path};
use crate::checkpoint::write::recipe::importance::Importances;
use crate::checkpoint::write::recipe::mix::{self, Fate, Spared, Wish};
use crate::checkpoint::write::recipe::{Quantization, Step};
use crate::checkpoint::write::summary::QuantizedTensor;
use crate::cli::args::{InputArgs, QuantizeArgs, Usage};
use crate::cli::input::{needs_converter, output_container, read_model};
use crate::cli::terminal::note;

/// With a relative error above this, nothing is left of a weight. The coarsest type has a third.
const RUINED: f64 = 0.9;

// The serialised names are promised to scripts: never change one.

#[derive(Serialize)]
struct MixSummary<'a> {
    scheme: &'a str,
    imatrix: Option<String>,
    /// How many weights get each type.
    types: BTreeMap<Cow<'a, str>, usize>,
    #[serde(flatten)]
    sizes: ModelBytes,
    /// The worst comes first.
    quantized: Vec<QuantizedTensor<'a>>,
    left: Vec<SparedTensor<'a>>,
}

#[derive(Serialize)]
struct SparedTensor<'a> {
    name: &'a str,
    reason: Spared,
}

pub(super) fn run(args: &QuantizeArgs, mix: &Mix) -> Result<()> {
    let (input, allowed) = (InputArgs::from(&args.input), args.run.allowed());
    args.check_for_gguf()?;
    ensure!(!is_folder(&input.path), needs_converter(&input.path));
    let job = Job::new(&input, &args.output, &args.run, allowed)?;
    let Opened { model, survey, mut findings, .. } =
        Opened::new(read_model(&input, &args.run.keep_file)?, Need::Bytes, None, allowed)?;
    let Some(header) = model.gguf() else { bail!(needs_converter(&input.path)) };
    let is_other = output_container(&model, &input, &args.output.path)? != Some(Container::Gguf);
    Usage::refuse([(is_other, "only a GGUF holds this scheme, so OUT must end in .gguf")])?;
    let stated = || Stated { container: Some(Container::Gguf), ..Stated::default() };
    let imatrix = args
        .imatrix
        .as_ref()
        .map(|path| Model::read_lone(path, stated(), Container::Gguf))
        .transpose()?;
    let importances = Importances::new(&model, &header.metadata, imatrix.as_ref())?;

    let mut keep = Globs::new(Patterns::Keep, &args.keep)?.with_modules();
    let types = args.tensor_type.iter().map(|(glob, kind)| {
        Ok((Globs::new(Patterns::TensorType, std::slice::from_ref(glob))?.with_modules(), *kind))
    });
    let mut types = types.collect::<Result<Vec<_>>>()?;
    let fates = mix::choose((&model, header), mix, &importances, |name| {
        let matches = |globs: &mut Globs<'_>| {
            globs.matches(name) | globs.matches(name.trim_end_matches(".weight"))
        };
        let wished = Vec::from_iter(
            types.iter_mut().filter_map(|(globs, kind)| matches(globs).then_some(*kind)),
        );
        if matches(&mut keep) { Some(Wish::Keep) } else { wished.first().copied().map(Wish::Type) }
    });
    let patterns = [&keep].into_iter().chain(types.iter().map(|(globs, _)| globs));
    findings.splice(
        ..0,
        patterns.flat_map(|globs| globs.unmatched("weight that can be quantised", &model.tensors)),
    );
    let recipe = mix::recipe(&model, &fates);
    let mut summary = MixSummary::new(mix, &recipe, &fates);
    summary.imatrix = args.imatrix.as_deref().map(shown_path);
    ensure!(
        fates.iter().any(|fate| matches!(fate, Fate::Blocks(_))),
        "{}: no weight is chosen: {}",
        model.files[0].name,
        summary.explain().join("; ")
    );

    let metadata = mix::metadata(&header.metadata, mix, &importances);
    let mut written = job.run(
        (&model, &survey),
        &recipe,
        |_| Quantization::Mix(&metadata),
        args.run.converter(),
        findings,
    )?;
    summary.quantized = std::mem::take(&mut written.summary.quantized);
    summary.quantized.sort_by(|a, b| b.relative_rms_error.total_cmp(&a.relative_rms_error));
    let ruined = summary.quantized.iter().filter(|weight| weight.relative_rms_error > RUINED);
    let ruined = Vec::from_iter(ruined.map(|weight| weight.name));
    let cause = || {
        format!(
            "these would become mostly zeros, since they are too small for their scales: {}",
            list(&ruined)
        )
    };
    let ruined = (!ruined.is_empty())
        .then(|| Kind::Vanished(Cure { wider: None, can_keep: true }).because(cause()));
    written.commit(None, ruined.into_iter().collect())?;
    if !args.output.quiet {
        summary.print();
    }
    written.print_json(summary)
}

impl<'a> MixSummary<'a> {
    fn new(mix: &'a Mix, recipe: &[Step<'a>], fates: &[Fate<'_>]) -> Self {
        let (mut types, mut left, [mut before, mut after]) = (BTreeMap::new(), Vec::new(), [0; 2]);
        for (step, fate) in recipe.iter().zip(fates) {
            let own = step.tensor.as_stored().bytes.len.unwrap_or(0);
            before += own;
            if let &Fate::Left(reason) = fate {
                left.push(SparedTensor { name: step.tensor.name(), reason });
                after += own;
            } else {
                *types.entry(step.storage().name()).or_default() += 1;
                after += step.output_len();
            }
        }
        let sizes = ModelBytes::of(before, after);
        Self { scheme: mix.name, imatrix: None, types, sizes, quantized: Vec::new(), left }
    }

    /// A line for each reason.
    fn explain(&self) -> Vec<String> {
        let mut names = BTreeMap::<Spared, Vec<&str>>::new();
        self.left.iter().for_each(|left| names.entry(left.reason).or_default().push(left.name));
        let lines = names.into_iter().map(|(reason, names)| {
            let why = match reason {
                Spared::Kept => "--keep names them",
                Spared::NoKnownWeight => "not known to take a quantised type",
                Spared::SmallEnough => "no larger than their new type",
                Spared::UnreadType => "their type is not read",
            };
            format!("left {} ({why}): {}", counted(names.len(), "tensor"), list(&names))
        });
        lines.collect()
    }

    fn print(&self) {
        let types =
            Vec::from_iter(self.types.iter().map(|(name, count)| format!("{count} in {name}")));
        note(format_args!(
            "{} to {}: {}",
            counted(self.types.values().sum::<usize>(), "weight"),
            self.scheme,
            types.join(", ")
        ));
        self.explain().into_iter().for_each(note);
        print_results(&self.quantized, &self.sizes);
        if self.imatrix.is_none() {
            note(
                "note: the importance of each column is estimated from the weights; --imatrix gives a better model",
            );
        }
    }
}
