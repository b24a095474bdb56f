//! What a run read, wrote and lost. The serialised names are promised to scripts: never change one.

use std::fmt;
use std::time::Instant;

use crate::{Dtype, Report};
use indicatif::DecimalBytes;
use serde::Serialize;

use crate::cli::args::dtype_name;
use crate::cli::terminal::note;

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Losses {
    pub(crate) values: u64,
    nan: u64,
    pub(crate) overflowed: u64,
    underflowed: u64,
    inexact: u64,
}

impl Losses {
    pub(crate) fn new(values: u64, report: Report) -> Self {
        let [nan, overflowed, underflowed, inexact] =
            [report.nan, report.overflowed, report.underflowed, report.inexact]
                .map(|count| count as u64);
        Self { values, nan, overflowed, underflowed, inexact }
    }

    fn add(&mut self, other: Self) {
        self.values += other.values;
        self.nan += other.nan;
        self.overflowed += other.overflowed;
        self.underflowed += other.underflowed;
        self.inexact += other.inexact;
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nan, overflowed, underflowed, .. } = self;
        write!(f, "{nan} NaN, {overflowed} overflowed, {underflowed} underflowed to zero")
    }
}

#[derive(Serialize)]
struct Tensor {
    file: String,
    name: Option<String>,
    from: &'static str,
    #[serde(flatten)]
    losses: Losses,
}

#[derive(Serialize)]
pub(crate) struct Summary {
    pub(crate) input_bytes: u64,
    pub(crate) output_bytes: u64,
    seconds: f64,
    #[serde(flatten)]
    pub(crate) total: Losses,
    /// Only those with NaNs, overflows or underflows.
    tensors: Vec<Tensor>,
    #[serde(skip)]
    started: Instant,
}

impl Summary {
    pub(crate) fn start() -> Self {
        let (total, tensors) = Default::default();
        Self {
            input_bytes: 0,
            output_bytes: 0,
            seconds: 0.0,
            total,
            tensors,
            started: Instant::now(),
        }
    }

    pub(crate) fn add_tensor(
        &mut self,
        file: &str,
        name: Option<String>,
        from: Dtype,
        losses: Losses,
    ) {
        self.total.add(losses);
        if losses.nan + losses.overflowed + losses.underflowed > 0 {
            self.tensors.push(Tensor {
                file: file.to_owned(),
                name,
                from: dtype_name(from),
                losses,
            });
        }
    }

    pub(crate) fn stop_clock(&mut self) {
        self.seconds = self.started.elapsed().as_secs_f64();
    }

    pub(crate) fn print_sizes(&self) {
        let (read, written) = (DecimalBytes(self.input_bytes), DecimalBytes(self.output_bytes));
        let speed = DecimalBytes((self.input_bytes as f64 / self.seconds) as u64);
        note(format_args!("read {read}, wrote {written} in {:.2} s ({speed}/s)", self.seconds));
    }

    pub(crate) fn print_losses(&self, to: Dtype, name_files: bool) {
        let Losses { values, inexact, .. } = self.total;
        note(format_args!(
            "{values} values to {}: {inexact} inexact, {}",
            dtype_name(to),
            self.total
        ));
        for Tensor { file, name, losses, .. } in &self.tensors {
            match name {
                Some(name) if name_files => note(format_args!("  {file}: {name}: {losses}")),
                Some(name) => note(format_args!("  {name}: {losses}")),
                None => {}
            }
        }
    }
}
