//! Carries out a plan on several threads, in constant memory.

mod global_scales;
mod tasks;
mod threads;
mod worker;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{iter, mem, thread};

use anyhow::Result;

use super::headers::Header;
use super::output::{Output, OutputFile};
use super::plan::FilePlan;
use super::recipe::Action;
use super::recipe::importance::Importance;
use super::summary::{QuantizedTensor, Summary};
use crate::Converter;
use crate::checkpoint::findings::Allowed;
use crate::checkpoint::layouts::WeightPart;
use crate::checkpoint::load::Order;
use crate::checkpoint::losses::Losses;
use crate::checkpoint::model::Model;
use crate::checkpoint::reader::{Progress, Reader};
use tasks::{LOAD_BYTES, Task};
use worker::{Outcome, Worker};

/// More gain nothing, and each has some files open.
const MOST_THREADS: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Pump<'a> {
    pub(crate) converter: Converter,
    pub(crate) allowed: Allowed,
    /// `None` for one on each core.
    pub(crate) threads: Option<NonZeroUsize>,
    pub(crate) progress: Progress<'a>,
}

/// Consecutive tasks of one file. Whoever has the file last finishes it.
struct Load<'p, 'a> {
    file: Arc<OutputFile>,
    /// The file's first load has its header.
    header: Option<&'p Header>,
    tasks: Vec<Task<'a>>,
}

/// The bytes of input that a plan stands for. `None` for a stream.
fn input_bytes(plan: &[FilePlan<'_>]) -> Option<u64> {
    plan.iter().map(|file| file.input_len).sum()
}

/// Those, the bytes that are read once more for global scales, and what ggml's blocks grow by as they are read.
pub(crate) fn bytes_to_read(plan: &[FilePlan<'_>]) -> Option<u64> {
    let again = global_scales::members(plan).map(|(_, source, _)| source.tensor.bytes.len);
    let tensors = plan.iter().flat_map(|file| &file.steps).map(|step| step.tensor);
    let growth = tensors
        .filter(|tensor| tensor.has_blocks())
        .map(|tensor| Some(tensor.bytes.len? - tensor.as_stored().bytes.len?));
    again.chain(growth).chain([input_bytes(plan)]).sum()
}

impl Pump<'_> {
    /// Nothing is in place until `output` is committed.
    pub(crate) fn run<'a>(
        self,
        model: &'a Model,
        plan: &[FilePlan<'a>],
        output: &Output<'_>,
    ) -> Result<Summary<'a>> {
        let mut collector = Collector {
            model,
            summary: Summary::start(),
            losses: Losses::default(),
            sums: [0.0; 2],
        };
        collector.summary.traffic.output_bytes = plan.iter().map(FilePlan::len).sum();
        let new_worker = || {
            let reader = Reader::new(model).with_progress(self.progress);
            let mut worker = Worker::new(reader, self.converter, self.allowed, output.is_stream());
            move |Load { file, header, tasks }: Load<'_, 'a>| {
                let outcomes = worker.run(&file, header, tasks)?;
                Arc::into_inner(file).map_or(Ok(()), OutputFile::finish).map(|()| outcomes)
            }
        };
        let loads = plan.iter().flat_map(|file| loads(file, output));
        let is_streamed = output.is_stream() || model.len().is_none();
        let threads = if is_streamed { 1 } else { self.threads_for(plan) };
        global_scales::measure(
            model,
            plan,
            (self.converter, self.allowed),
            threads,
            self.progress,
        )?;
        estimate_importances(model, plan, threads)?;
        threads::in_order(threads, loads, new_worker, |outcomes: Vec<Outcome<'a>>| {
            outcomes.into_iter().for_each(|outcome| collector.add(outcome));
        })?;
        model.check_whole()?;
        collector.summary.traffic.input_bytes =
            input_bytes(plan).unwrap_or_else(|| model.bytes_seen());
        Ok(collector.summary)
    }

    fn threads_for(self, plan: &[FilePlan<'_>]) -> usize {
        let threads =
            self.threads.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let loads = input_bytes(plan).unwrap_or(0) / (LOAD_BYTES / 8) + plan.len() as u64;
        threads.min(loads.min(MOST_THREADS as u64) as usize)
    }
}

/// Makes beforehand those that take a pass over other weights. Otherwise each thread would make each of them.
fn estimate_importances(model: &Model, plan: &[FilePlan<'_>], threads: usize) -> Result<()> {
    let costly = plan.iter().flat_map(|file| &file.steps).filter_map(|step| match step.action {
        Action::Mix(weight) if weight.importance.is_costly() => Some(Ok(&weight.importance)),
        _ => None,
    });
    let new_worker = || {
        let mut reader = Reader::new(model);
        move |importance: &Importance<'_>| {
            importance.read(0, &mut reader).and_then(|_| reader.close())
        }
    };
    threads::in_order(threads.min(costly.clone().count()), costly, new_worker, |()| {})
}

/// The file is created when the first is taken.
fn loads<'p, 'a>(
    plan: &'p FilePlan<'a>,
    output: &Output<'_>,
) -> impl Iterator<Item = Result<Load<'p, 'a>>> + Send + use<'p, 'a> {
    let order = if output.is_stream() { Order::Rising } else { Order::Any };
    let mut tasks = tasks::of_file(plan, order, output.is_dry_run()).peekable();
    let (mut file, mut header) =
        (Some(output.create(&plan.relative, plan.access).map(Arc::new)), Some(&plan.header));
    iter::from_fn(move || {
        Some(file.take()?.and_then(|created| {
            let (mut taken, mut cost) = (Vec::new(), 0);
            while cost < LOAD_BYTES
                && let Some(task) = tasks.next().transpose()?
            {
                cost += task.cost();
                taken.push(task);
            }
            file = tasks.peek().map(|_| Ok(Arc::clone(&created)));
            Ok(Load { file: created, header: header.take(), tasks: taken })
        }))
    })
}

/// Adds up the outcomes, which come in the order of the plan.
struct Collector<'a> {
    model: &'a Model,
    summary: Summary<'a>,
    /// The losses of the current step.
    losses: Losses,
    sums: [f64; 2],
}

impl<'a> Collector<'a> {
    fn add(&mut self, outcome: Outcome<'a>) {
        let Summary { traffic, conversions, quantized } = &mut self.summary;
        match outcome {
            Outcome::Losses(losses) => self.losses.add(losses),
            Outcome::Squares([squares, errors]) => {
                self.sums = [self.sums[0] + squares, self.sums[1] + errors]
            }
            Outcome::Reached(end) => traffic.output_bytes = traffic.output_bytes.max(end),
            Outcome::End(step) => {
                let (losses, [squares, errors]) =
                    (mem::take(&mut self.losses), mem::take(&mut self.sums));
                let (file, mut step) = (&*self.model.file_of(step.tensor).name, step);
                if let Action::Quantize { part: WeightPart::Codes, .. } | Action::Mix(_) =
                    step.action
                {
                    if let Action::Quantize { weight, .. } = step.action {
                        step = weight.source;
                    }
                    let relative_rms_error =
                        if errors == 0.0 { 0.0 } else { (errors / squares).sqrt() };
                    quantized.push(QuantizedTensor {
                        file,
                        name: step.result().name(),
                        relative_rms_error,
                    });
                }
                let made =
                    if let Action::Stack(stack) = step.action { stack.members[0] } else { step };
                let (from, to) = match made.action {
                    Action::Convert { to, .. } => (made.tensor.as_stored().storage.name(), to),
                    Action::Dequantize { weight, to } => (weight.code_name().into(), to),
                    _ => return,
                };
                conversions.add(file, step.result(), (from, to.dtype()), losses);
            }
        }
    }
}
