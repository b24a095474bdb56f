//! What `convert`, `dequantize` and `quantize` do with a recipe.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Result, bail};
use indicatif::DecimalBytes;
use serde::Serialize;

use crate::checkpoint::container::Container;
use crate::checkpoint::container::safetensors::ShardHeader;
use crate::checkpoint::families::files::has_other_format;
use crate::checkpoint::findings::{Allowed, Finding, Kind};
use crate::checkpoint::input::is_standard_stream;
use crate::checkpoint::layouts::{Roles, Survey, seemingly_scaled};
use crate::checkpoint::losses::judge;
use crate::checkpoint::model::paths::is_lone;
use crate::checkpoint::model::{Content, File, Model};
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::{counted, list, shorten, shown_path};
use crate::checkpoint::write::output::{Destination, Output, Shape};
use crate::checkpoint::write::plan::FilePlan;
use crate::checkpoint::write::pump::{Pump, bytes_to_read};
use crate::checkpoint::write::recipe::{Quantization, Step};
use crate::checkpoint::write::renaming::rename;
use crate::checkpoint::write::reshard::reshard;
use crate::checkpoint::write::summary::{Conversions, Summary, Traffic};
use crate::checkpoint::write::{copies, gguf, loaders};
use crate::cli::advice::with_cure;
use crate::cli::args::{InputArgs, OutputArgs, RunArgs, Usage};
use crate::cli::input::{is_read_back, output_container};
use crate::cli::signals::SIGNALS;
use crate::cli::summary::{print_conversions, print_traffic};
use crate::cli::terminal::{note, print_json, progress, warn};
use crate::{Converter, Dtype};

/// A copied file of this size is worth a word, whatever it holds.
const LARGE_FILE: u64 = 64_000_000;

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    entries_left_out: Vec<&'a str>,
    warnings: &'a [String],
}

/// What became of the values that are written as floats.
#[derive(Serialize)]
pub(super) struct Converted<'a> {
    #[serde(serialize_with = "as_text")]
    to: Dtype,
    #[serde(flatten)]
    dequantized: Option<Dequantized<'a>>,
    /// The tensors that stay wide although the user does not keep them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kept_wide: Vec<&'a str>,
}

fn as_text<S: serde::Serializer>(dtype: &Dtype, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(dtype)
}

#[derive(Serialize)]
pub(super) struct ConvertedJson<'a> {
    #[serde(flatten)]
    converted: &'a Converted<'a>,
    #[serde(flatten)]
    conversions: &'a Conversions<'a>,
}

/// How many tensors of the whole model have each layout, and how many of each kind are dropped.
#[derive(Serialize)]
struct Dequantized<'a> {
    layouts: BTreeMap<String, usize>,
    dropped: BTreeMap<&'a str, usize>,
}

impl<'a> Converted<'a> {
    /// `found` is there if the model is dequantised.
    pub(super) fn new(
        model: &'a Model,
        to: Dtype,
        found: Option<&Roles>,
        kept_wide: &[&'a Tensor],
    ) -> Self {
        let dequantized = found.map(|found| Dequantized {
            layouts: found.layouts(model),
            dropped: found.dropped(model),
        });
        Self { to, dequantized, kept_wide: kept_wide.iter().map(|tensor| tensor.name()).collect() }
    }

    fn print(&self, conversions: &Conversions<'_>, name_files: bool) {
        if let Some(Dequantized { layouts, dropped }) = &self.dequantized {
            for (layout, &count) in layouts {
                note(format_args!("{layout}: {}", counted(count, "tensor")));
            }
            for (kind, &count) in dropped {
                note(format_args!("dropped {}: {}", shorten(kind), counted(count, "tensor")));
            }
        }
        print_conversions(conversions, self.to, name_files);
        if !self.kept_wide.is_empty() {
            note(format_args!(
                "left {} wide, since rounding them can change the model's results: {}; --convert-all takes them too",
                counted(self.kept_wide.len(), "tensor"),
                list(&self.kept_wide)
            ));
        }
    }
}

pub(super) fn start_output<'a>(
    args: &'a OutputArgs,
    shape: Shape<'_>,
    dry_run: bool,
) -> Result<Output<'a>> {
    let destination = Destination { path: &args.path, replace: args.force, signals: SIGNALS };
    Output::start(destination, shape, dry_run)
}

/// Carries out the plan under a progress bar.
pub(super) fn pump<'a>(
    model: &'a Model,
    plan: &[FilePlan<'a>],
    output: &Output<'_>,
    (converter, allowed): (Converter, Allowed),
    args: &OutputArgs,
) -> Result<Summary<'a>> {
    let bar = progress(bytes_to_read(plan), args.quiet)?;
    Pump { converter, allowed, threads: args.threads, progress: &|bytes| bar.inc(bytes) }
        .run(model, plan, output)
}

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    input: &'a InputArgs,
    output: &'a OutputArgs,
    args: &'a RunArgs,
    allowed: Allowed,
}

/// A job whose output is whole, but not yet in its place.
pub(super) struct Written<'a> {
    job: Job<'a>,
    model: &'a Model,
    output: Option<Output<'a>>,
    pub(super) summary: Summary<'a>,
    /// A config's new dtype would undo what keeping a tensor's type gains.
    pub(super) can_keep: bool,
    left_out: Vec<&'a File>,
    /// The files that may hold weights, and are copied as they are.
    unconverted: Vec<&'a File>,
    warnings: Vec<String>,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        input: &'a InputArgs,
        output: &'a OutputArgs,
        args: &'a RunArgs,
        allowed: Allowed,
    ) -> Result<Self> {
        let to_stdout = is_standard_stream(&output.path) && !args.dry_run;
        Usage::refuse([
            (
                to_stdout && allowed.is_strict,
                "--strict does not go with - as OUT: what was sent cannot be taken back",
            ),
            (to_stdout && args.json, "--json does not go with - as OUT: both need standard output"),
            (
                is_lone(&input.path) && args.part.is_some(),
                "--part shares the files of a folder, but IN is not one",
            ),
            (
                to_stdout && args.max_shard_size.is_some(),
                "--max-shard-size does not go with - as OUT, which is one file",
            ),
            (
                args.part.is_some() && is_read_back(input, &output.path)?,
                "OUT lies inside IN, where the other parts would count it as input and some files \
                 would be in no part; put the parts elsewhere, or --exclude them all",
            ),
        ])?;
        Ok(Self { input, output, args, allowed })
    }

    /// Gives the warnings once the headers show nothing more to refuse.
    pub(super) fn run<'q>(
        self,
        (model, survey): (&'a Model, &Survey),
        recipe: &[Step<'a>],
        quantization: impl Fn(&Path) -> Quantization<'q>,
        converter: Converter,
        mut findings: Vec<Finding>,
    ) -> Result<Written<'a>> {
        self.allowed.check(&findings)?;
        let (mut plan, about_shards) = match (
            output_container(model, self.input, &self.output.path)?,
            self.args.max_shard_size,
        ) {
            (Some(Container::Gguf), limit) => (
                gguf::plan(model, recipe, quantization(Path::new("")), (&self.output.path, limit))?,
                Vec::new(),
            ),
            (Some(_), Some(_)) => {
                bail!(Usage("--max-shard-size writes the shards of a folder or a GGUF, but IN is not one; put the file in a folder".into()))
            }
            (Some(container), None) => {
                findings.extend(loaders::of_gguf_names(model));
                (vec![model.plan_lone(container, recipe, quantization(Path::new("")))?], Vec::new())
            }
            (None, Some(limit)) => reshard(model, recipe, quantization, limit)?,
            (None, None) => (model.plan(recipe, quantization, HashMap::new())?, Vec::new()),
        };
        let left_out = copies::leave_out(model, &mut plan);
        findings.extend(about_shards.into_iter().chain(rename(
            model,
            &mut plan,
            &self.output.path,
        )?));
        let shape = match &model.folders {
            None if plan.len() > 1 => {
                Shape::Files(plan.iter().map(|file| file.relative.clone()).collect())
            }
            None => Shape::File(plan[0].access),
            Some(all) => {
                copies::check_links(model, &self.input.path, &plan)?;
                Shape::Folder {
                    source: &self.input.path,
                    folders: copies::folders(all, &plan, &left_out),
                }
            }
        };
        if let Some(part) = self.args.part {
            part.select(&mut plan);
        }
        let output = start_output(self.output, shape, self.args.dry_run)?;
        findings.extend(loaders::overflow_in_kept(model, survey, recipe, &plan)?);
        self.allowed.check(&findings)?;
        let warnings = warn(&findings);
        let summary = pump(model, &plan, &output, (converter, self.allowed), self.output)?;
        let can_keep = model.has_names() && loaders::retyped(model, recipe).is_empty();
        let unconverted = plan
            .iter()
            .map(|file| &model.files[file.source])
            .filter(|file| may_hold_weights(file))
            .collect();
        Ok(Written {
            job: self,
            model,
            output: Some(output),
            summary,
            can_keep,
            left_out,
            unconverted,
            warnings,
        })
    }
}

fn may_hold_weights(file: &File) -> bool {
    let has_sign = has_other_format(&file.relative) && file.own_name() != "training_args.bin";
    matches!(file.content, Content::Other)
        && !file.is_kept
        && (has_sign || file.input.len() >= Some(LARGE_FILE))
}

/// Says which entry of a PyTorch file was taken.
fn print_choice(file: &File) {
    if let Content::Shard(ShardHeader { choice: Some((taken, others)), .. }) = &file.content {
        let others = if others.is_empty() {
            String::new()
        } else {
            format!(", and left out {}", list(others))
        };
        note(format_args!("{}: took the entry {}{others}", file.name, shorten(taken)));
    }
}

fn print_files(what: &str, files: &[&File]) {
    let names = Vec::from_iter(files.iter().map(|file| shown_path(&file.relative)));
    let size = DecimalBytes(files.iter().filter_map(|file| file.input.len()).sum());
    if !files.is_empty() {
        note(format_args!("{what} ({size}): {}", list(&names)));
    }
}

impl Written<'_> {
    /// Puts the output in its place, unless the values have shown it to be wrong. `findings` are the
    /// caller's own about them. `--strict` gets the summary before its refusal, which is returned.
    pub(super) fn commit(
        &mut self,
        converted: Option<&Converted<'_>>,
        mut findings: Vec<Finding>,
    ) -> Result<Option<String>> {
        let (Job { allowed, output, args, .. }, conversions) =
            (self.job, &self.summary.conversions);
        findings.splice(
            ..0,
            seemingly_scaled(&conversions.seemingly_scaled)
                .into_iter()
                .chain(judge(&conversions.losses(), self.can_keep)),
        );
        if !allowed.is_strict {
            allowed.check(&findings)?;
        }
        let refusals =
            Vec::from_iter(findings.extract_if(.., |finding| allowed.is_fatal(finding.kind)));
        if refusals.is_empty() {
            self.output.take().map_or(Ok(()), Output::commit)?;
        }
        self.summary.traffic.stop_clock();
        if !output.quiet && refusals.is_empty() {
            print_traffic(&self.summary.traffic, args.dry_run);
            self.model.own_files().iter().for_each(print_choice);
            print_files("left out other copies of the weights", &self.left_out);
            print_files("copied without conversion", &self.unconverted);
        }
        if let Some(converted) = converted.filter(|_| !output.quiet || !refusals.is_empty()) {
            converted.print(conversions, self.model.folders.is_some());
        }
        findings.retain(|finding| finding.kind != Kind::ClippedMask);
        self.warnings.extend(warn(&findings));
        Ok((!refusals.is_empty())
            .then(|| Vec::from_iter(refusals.iter().map(with_cure)).join(". ")))
    }

    /// Prints nothing unless `--json` was given.
    pub(super) fn print_json(&self, details: impl Serialize) -> Result<()> {
        let Job { input, output, args, .. } = self.job;
        let choices = self.model.own_files().iter().filter_map(|file| match &file.content {
            Content::Shard(header) => header.choice.as_ref(),
            _ => None,
        });
        let json = RunJson {
            input: shown_path(&input.path),
            output: shown_path(&output.path),
            backend: args.backend().name(),
            written: self.output.is_none() && !args.dry_run,
            traffic: &self.summary.traffic,
            details,
            left_out: self.left_out.iter().map(|file| &*file.name).collect(),
            entries_left_out: choices.flat_map(|(_, others)| others).map(|name| &**name).collect(),
            warnings: &self.warnings,
        };
        if args.json { print_json(&json) } else { Ok(()) }
    }

    pub(super) fn finish_conversion(
        mut self,
        converted: Option<&Converted<'_>>,
        remark: Option<Finding>,
    ) -> Result<()> {
        let refusal = self.commit(converted, remark.into_iter().collect())?;
        self.print_json(converted.map(|converted| self.json_of(converted)))?;
        refusal
            .map_or(Ok(()), |refusal| bail!("nothing was written, because of --strict: {refusal}"))
    }

    pub(super) fn json_of<'s>(&'s self, converted: &'s Converted<'s>) -> ConvertedJson<'s> {
        ConvertedJson { converted, conversions: &self.summary.conversions }
    }
}
