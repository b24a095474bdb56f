//! Carries out a plan: streams inputs to an output, block by block, in constant memory.

use anyhow::Result;

use super::formats::{FilePlan, Model};
use super::input::{Inputs, block_elements};
use super::output::{Output, Writer};
use super::recipe::{Action, Step};
use super::summary::{Losses, Summary};
use super::terminal::progress;
use super::values::{count_infinities, count_zeros};
use crate::Converter;
use crate::converter::Infinity;

/// Nothing is in place until `output` is committed.
pub(super) fn run<'a>(
    model: &'a Model,
    plan: &[FilePlan<'a>],
    mut inputs: Inputs,
    output: &Output<'_>,
    converter: Converter,
    quiet: bool,
) -> Result<Summary<'a>> {
    inputs.progress = progress(model.len(), quiet)?;
    let mut pump = Pump { converter, inputs, converted: Vec::new() };
    let mut summary = Summary::start();
    for (file, plan) in model.files.iter().zip(plan) {
        let mut writer = output.writer(&file.relative)?;
        writer.write(&plan.header)?;
        summary.output_bytes += plan.header.len() as u64;
        for step in &plan.steps {
            let (read, losses) = match (step.action, step.tensor.bytes.len) {
                (Action::Copy, Some(len)) if output.is_dry_run() => (len, Losses::default()),
                _ => pump.stream(step, &mut writer)?,
            };
            summary.output_bytes += step.action.output_len(read);
            if let Action::Convert { from, .. } = step.action {
                summary.add_tensor(&file.name, step.tensor, from.dtype(), losses);
            }
        }
        pump.inputs.close()?;
        writer.finish()?;
    }
    summary.input_bytes = pump.inputs.total_bytes();
    Ok(summary)
}

struct Pump {
    converter: Converter,
    inputs: Inputs,
    converted: Vec<u8>,
}

impl Pump {
    /// Returns the bytes read, and what was lost.
    fn stream(&mut self, step: &Step<'_>, writer: &mut Writer) -> Result<(u64, Losses)> {
        let (mut rest, width) = (step.tensor.bytes, step.action.width());
        let mut losses = Losses::default();
        while let Some(block) = self.inputs.next_block(&mut rest, width, block_elements(width))? {
            writer.write(match step.action {
                Action::Copy => block,
                Action::Swap { width } => {
                    self.converter.swap_raw_in_place(block, width)?;
                    block
                }
                Action::Convert { from, to } => {
                    self.converted.resize(step.action.output_len(block.len() as u64) as usize, 0);
                    let report = self.converter.transcode(block, from, &mut self.converted, to)?;
                    let can_underflow = from.dtype().can_round_to(to.dtype());
                    let zeros = if can_underflow { count_zeros(&self.converted, to) } else { 0 };
                    let is_lost =
                        self.converter.infinity_after(from.dtype(), to.dtype()) == Infinity::Nan;
                    let infinities = if is_lost { count_infinities(block, from) } else { 0 };
                    losses.add(Losses::new(block.len() / width, zeros, infinities, report));
                    &self.converted
                }
            })?;
        }
        Ok((rest.offset - step.tensor.bytes.offset, losses))
    }
}
