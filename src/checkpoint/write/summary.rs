//! What a run read, wrote and lost. The serialised names are promised to scripts: never change one.

use std::borrow::Cow;
use std::fmt;
use std::time::Instant;

use serde::Serialize;

use crate::Report;
use crate::checkpoint::tensor::Tensor;

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Losses {
    pub(crate) values: u64,
    pub(crate) nan: u64,
    pub(crate) overflowed: u64,
    pub(crate) underflowed: u64,
    pub(crate) inexact: u64,
    /// Infinities that became NaNs, since the type has none.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) infinity_to_nan: u64,
    /// Results that are zero, the underflowed ones included.
    #[serde(skip)]
    zeros: u64,
    #[serde(skip)]
    pub(crate) has_infinite_scale: bool,
    /// A source of 8 bits has its type's largest magnitude.
    #[serde(skip)]
    pub(crate) reaches_largest: bool,
}

pub(crate) fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Losses {
    pub(crate) fn new([values, zeros, infinity_to_nan]: [u64; 3], report: Report) -> Self {
        let [nan, overflowed, underflowed, inexact] =
            [report.nan, report.overflowed, report.underflowed, report.inexact]
                .map(|count| count as u64);
        Self {
            values,
            nan,
            overflowed,
            underflowed,
            inexact,
            zeros,
            infinity_to_nan,
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.values += other.values;
        self.nan += other.nan;
        self.overflowed += other.overflowed;
        self.underflowed += other.underflowed;
        self.inexact += other.inexact;
        self.infinity_to_nan += other.infinity_to_nan;
        self.zeros += other.zeros;
        self.has_infinite_scale |= other.has_infinite_scale;
        self.reaches_largest |= other.reaches_largest;
    }

    /// Whether most of the values that were not zero have become zero.
    pub(crate) fn mostly_underflowed(self) -> bool {
        self.underflowed > self.values - self.zeros
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nan, overflowed, underflowed, .. } = self;
        write!(f, "{nan} NaN, {overflowed} overflowed, {underflowed} underflowed to zero")?;
        match self.infinity_to_nan {
            0 => Ok(()),
            count => write!(f, ", {count} infinite became NaN"),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct LossyTensor<'a> {
    pub(crate) file: &'a str,
    pub(crate) name: Option<&'a str>,
    from: Cow<'static, str>,
    #[serde(flatten)]
    pub(crate) losses: Losses,
}

#[derive(Serialize)]
pub(crate) struct QuantizedTensor<'a> {
    pub(crate) file: &'a str,
    pub(crate) name: &'a str,
    pub(crate) relative_rms_error: f64,
}

pub(crate) struct Summary<'a> {
    pub(crate) traffic: Traffic,
    pub(crate) conversions: Conversions<'a>,
    pub(crate) quantized: Vec<QuantizedTensor<'a>>,
}

impl Summary<'_> {
    pub(crate) fn start() -> Self {
        let traffic =
            Traffic { input_bytes: 0, output_bytes: 0, seconds: 0.0, started: Instant::now() };
        Self { traffic, conversions: Conversions::default(), quantized: Vec::new() }
    }
}

#[derive(Serialize)]
pub(crate) struct Traffic {
    pub(crate) input_bytes: u64,
    pub(crate) output_bytes: u64,
    pub(crate) seconds: f64,
    #[serde(skip)]
    started: Instant,
}

impl Traffic {
    pub(crate) fn stop_clock(&mut self) {
        self.seconds = self.started.elapsed().as_secs_f64();
    }
}

#[derive(Default, Serialize)]
pub(crate) struct Conversions<'a> {
    #[serde(flatten)]
    pub(crate) total: Losses,
    /// Lists only the tensors with NaNs, overflows, underflows or lost infinities.
    pub(crate) tensors: Vec<LossyTensor<'a>>,
    /// The names of the FP8 tensors that were widened with no scale, and seem to need one.
    #[serde(skip)]
    pub(crate) seemingly_scaled: Vec<&'a str>,
}

impl<'a> Conversions<'a> {
    pub(crate) fn add(
        &mut self,
        file: &'a str,
        tensor: &'a Tensor,
        from: Cow<'static, str>,
        losses: Losses,
    ) {
        self.total.add(losses);
        self.seemingly_scaled.extend(tensor.name.as_deref().filter(|_| losses.reaches_largest));
        if losses.nan + losses.overflowed + losses.underflowed + losses.infinity_to_nan > 0 {
            self.tensors.push(LossyTensor { file, name: tensor.name.as_deref(), from, losses });
        }
    }
}
