//! What a run read, wrote and lost. The serialised names are promised to scripts: never change one.

use std::borrow::Cow;
use std::time::Instant;

use serde::Serialize;

use crate::Dtype;
use crate::checkpoint::losses::{Loss, Losses};
use crate::checkpoint::tensor::Tensor;

#[derive(Serialize)]
pub(crate) struct LossyTensor<'a> {
    pub(crate) file: &'a str,
    pub(crate) name: Option<&'a str>,
    from: Cow<'static, str>,
    #[serde(skip)]
    to: Dtype,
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
        (from, to): (Cow<'static, str>, Dtype),
        losses: Losses,
    ) {
        self.total.add(losses);
        self.seemingly_scaled.extend(tensor.name.as_deref().filter(|_| losses.reaches_largest));
        if losses.is_notable() {
            self.tensors.push(LossyTensor { file, name: tensor.name.as_deref(), from, to, losses });
        }
    }

    pub(crate) fn losses(&self) -> Vec<Loss<'a>> {
        self.tensors
            .iter()
            .map(|&LossyTensor { name, to, losses, .. }| Loss { name, to, losses })
            .collect()
    }
}
