//! What `convert`, `dequantize` and `quantize` do with a recipe.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::Converter;
use crate::checkpoint::input::is_standard_stream;
use crate::checkpoint::layouts::{Roles, disputed_zeros, seemingly_scaled};
use crate::checkpoint::model::Model;
use crate::checkpoint::model::paths::is_lone;
use crate::checkpoint::text::{counted, shorten, shown_path};
use crate::checkpoint::write::output::{Destination, Output};
use crate::checkpoint::write::plan::FilePlan;
use crate::checkpoint::write::pump::{Pump, bytes_to_read};
use crate::checkpoint::write::recipe::{Quantization, Step};
use crate::checkpoint::write::reshard::reshard;
use crate::checkpoint::write::summary::{Conversions, Summary, Traffic};
use crate::cli::args::{InputArgs, OutputArgs, RunArgs, Usage};
use crate::cli::input::{check_output_name, is_read_back};
use crate::cli::signals::SIGNALS;
use crate::cli::summary::{print_conversions, print_traffic};
use crate::cli::terminal::{note, print_json, progress, warn};
use crate::cli::warnings;
use crate::cli::warnings::Target;

// The serialised names are promised to scripts: never change one.

#[derive(Serialize)]
struct RunJson<'a, T> {
    input: String,
    output: String,
    backend: &'a str,
    written: bool,
    #[serde(flatten)]
    traffic: &'a Traffic,
    #[serde(flatten)]
    details: T,
    warnings: &'a [String],
}

#[derive(Serialize)]
pub(super) struct Converted<'a> {
    to: String,
    #[serde(flatten)]
    dequantized: Option<Dequantized<'a>>,
    #[serde(flatten)]
    conversions: &'a Conversions<'a>,
}

/// How many tensors of the whole model have each layout, and how many of each kind are dropped.
#[derive(Serialize)]
pub(super) struct Dequantized<'a> {
    layouts: BTreeMap<String, usize>,
    dropped: BTreeMap<&'a str, usize>,
    /// A warning of what only the values have shown.
    #[serde(skip)]
    doubt: Option<String>,
}

impl<'a> Dequantized<'a> {
    /// The weights must have been read.
    pub(super) fn of(model: &'a Model, found: &Roles) -> Self {
        Self {
            layouts: found.layouts(),
            dropped: found.dropped(model),
            doubt: disputed_zeros(&found.weights),
        }
    }

    fn print(&self) {
        for (layout, &count) in &self.layouts {
            note(format_args!("{layout}: {}", counted(count, "tensor")));
        }
        for (kind, &count) in &self.dropped {
            note(format_args!("dropped {}: {}", shorten(kind), counted(count, "tensor")));
        }
    }
}

pub(super) fn start_output<'a>(
    args: &'a OutputArgs,
    model: &Model,
    dry_run: bool,
) -> Result<Output<'a>> {
    let destination = Destination { path: &args.path, replace: args.force, signals: SIGNALS };
    Output::start(destination, model, dry_run)
}

/// Carries out the plan under a progress bar.
pub(super) fn pump<'a>(
    model: &'a Model,
    plan: &[FilePlan<'a>],
    output: &Output<'_>,
    converter: Converter,
    args: &OutputArgs,
) -> Result<Summary<'a>> {
    let bar = progress(bytes_to_read(plan), args.quiet)?;
    Pump { converter, threads: args.threads, progress: &|bytes| bar.inc(bytes) }
        .run(model, plan, output)
}

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    input: &'a InputArgs,
    output: &'a OutputArgs,
    args: &'a RunArgs,
}

/// A job whose output is whole, but not yet in its place.
pub(super) struct Written<'a> {
    job: Job<'a>,
    output: Option<Output<'a>>,
    pub(super) summary: Summary<'a>,
    warnings: Vec<String>,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        input: &'a InputArgs,
        output: &'a OutputArgs,
        args: &'a RunArgs,
        strict: bool,
    ) -> Result<Self> {
        let to_stdout = is_standard_stream(&output.path) && !args.dry_run;
        Usage::refuse([
            (
                to_stdout && strict,
                "--strict does not go with - as OUT: what was sent cannot be taken back",
            ),
            (to_stdout && args.json, "--json does not go with - as OUT: both need standard output"),
            (
                is_lone(&input.path) && args.part.is_some(),
                "--part shares the files of a folder, but IN is not one",
            ),
            (
                is_lone(&input.path) && args.max_shard_size.is_some(),
                "--max-shard-size writes the shards of a folder, but IN is not one; put the file in a folder",
            ),
            (
                args.part.is_some() && is_read_back(input, &output.path)?,
                "OUT lies inside IN, where the other parts would count it as input and some files \
                 would be in no part; put the parts elsewhere, or --exclude them all",
            ),
        ])?;
        Ok(Self { input, output, args })
    }

    /// Gives the warnings once nothing is left to refuse.
    pub(super) fn run<'q>(
        self,
        model: &'a Model,
        recipe: &[Step<'a>],
        quantization: impl Fn(&Path) -> Quantization<'q>,
        converter: Converter,
        mut warnings: Vec<String>,
    ) -> Result<Written<'a>> {
        let (mut plan, about_shards) = match self.args.max_shard_size {
            Some(limit) => reshard(model, recipe, quantization, limit)?,
            None => (model.plan(recipe, quantization, HashMap::new())?, Vec::new()),
        };
        warnings.extend(about_shards);
        check_output_name(self.input, &self.output.path)?;
        if let Some(part) = self.args.part {
            part.select(&mut plan);
        }
        let output = start_output(self.output, model, self.args.dry_run)?;
        warn(&warnings);
        let summary = pump(model, &plan, &output, converter, self.output)?;
        Ok(Written { job: self, output: Some(output), summary, warnings })
    }
}

impl Written<'_> {
    pub(super) fn commit(&mut self) -> Result<()> {
        self.output.take().map_or(Ok(()), Output::commit)?;
        self.summary.traffic.stop_clock();
        if !self.job.output.quiet {
            print_traffic(&self.summary.traffic, self.job.args.dry_run);
        }
        Ok(())
    }

    /// Prints nothing unless `--json` was given.
    pub(super) fn print_json(&self, details: impl Serialize) -> Result<()> {
        let Job { input, output, args } = self.job;
        let json = RunJson {
            input: shown_path(&input.path),
            output: shown_path(&output.path),
            backend: args.backend().name(),
            written: self.output.is_none() && !args.dry_run,
            traffic: &self.summary.traffic,
            details,
            warnings: &self.warnings,
        };
        if args.json { print_json(&json) } else { Ok(()) }
    }

    /// Tells what was lost, and commits unless `--strict` forbids it.
    pub(super) fn finish_conversion(
        mut self,
        model: &Model,
        target: Target,
        dequantized: Option<Dequantized<'_>>,
    ) -> Result<()> {
        let refusals = match target.strict {
            true => warnings::lost_range(model, &self.summary.conversions, target),
            false => Vec::new(),
        };
        let is_refused = !refusals.is_empty();
        if is_refused {
            self.summary.traffic.stop_clock();
        } else {
            self.commit()?;
        }
        self.tell_losses(model, target, dequantized.as_ref());
        self.print_json(self.converted(target, dequantized))?;
        ensure!(!is_refused, "nothing was written, because of --strict: {}", refusals.join(". "));
        Ok(())
    }

    /// If nothing was committed, the caller's error tells of the overflows.
    pub(super) fn tell_losses(
        &mut self,
        model: &Model,
        target: Target,
        dequantized: Option<&Dequantized<'_>>,
    ) {
        let (conversions, is_refused) = (&self.summary.conversions, self.output.is_some());
        if is_refused || !self.job.output.quiet {
            dequantized.into_iter().for_each(Dequantized::print);
            print_conversions(conversions, target.to, model.folders.is_some());
        }
        let mut warnings = Vec::from_iter(dequantized.and_then(|it| it.doubt.clone()));
        warnings.extend(seemingly_scaled(&conversions.seemingly_scaled));
        warnings.extend(warnings::emptied_tensors(model, conversions, target));
        if !is_refused {
            warnings.extend(warnings::lost_range(model, conversions, target));
        }
        self.warn(warnings);
    }

    /// Prints warnings that only the values have shown, and keeps them for the JSON.
    pub(super) fn warn(&mut self, warnings: Vec<String>) {
        warn(&warnings);
        self.warnings.extend(warnings);
    }

    /// What the JSON says of the conversions.
    pub(super) fn converted<'s>(
        &'s self,
        target: Target,
        dequantized: Option<Dequantized<'s>>,
    ) -> Converted<'s> {
        Converted { to: target.to.to_string(), dequantized, conversions: &self.summary.conversions }
    }
}
