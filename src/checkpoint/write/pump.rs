//! Carries out a plan: streams inputs to an output, block by block, in constant memory.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::checkpoint::blocks::{Dequantizer, Quantizer};
use crate::checkpoint::formats::{FilePlan, Model};
use crate::checkpoint::input::{Inputs, block_elements};
use crate::checkpoint::layouts::Weight;
use crate::checkpoint::tensor::ByteRange;
use crate::checkpoint::values::{count_infinities, count_zeros, reaches_largest};
use crate::checkpoint::write::output::{Output, Writer};
use crate::checkpoint::write::recipe::{Action, Step};
use crate::cli::summary::{Losses, Quantized, Summary};
use crate::cli::terminal::progress;
use crate::converter::Infinity;
use crate::{Converter, Format};

/// Nothing is in place until `output` is committed.
pub(crate) fn run<'a>(
    model: &'a Model,
    plan: &[FilePlan<'a>],
    mut inputs: Inputs,
    output: &Output<'_>,
    converter: Converter,
    quiet: bool,
) -> Result<Summary<'a>> {
    let input_bytes = plan.iter().map(|plan| plan.file.len).sum::<Option<u64>>();
    inputs.progress = progress(input_bytes, quiet)?;
    let mut pump = Pump {
        inputs,
        caster: Caster { converter, converted: Vec::new(), losses: Losses::default() },
        quantizer: Quantizer::new(converter),
        summary: Summary::start(),
        is_dry_run: output.is_dry_run(),
    };
    for plan in plan {
        let mut writer = output.writer(&plan.file.relative)?;
        pump.write_file(model, plan, &mut writer)?;
        pump.summary.sizes.output_bytes += writer.position();
        pump.inputs.close()?;
        writer.finish()?;
    }
    pump.summary.sizes.input_bytes = input_bytes.unwrap_or_else(|| pump.inputs.total_bytes());
    Ok(pump.summary)
}

struct Pump<'a> {
    inputs: Inputs,
    caster: Caster,
    quantizer: Quantizer,
    summary: Summary<'a>,
    is_dry_run: bool,
}

impl<'a> Pump<'a> {
    fn write_file(
        &mut self,
        model: &Model,
        plan: &FilePlan<'a>,
        writer: &mut Writer,
    ) -> Result<()> {
        writer.write(&plan.header)?;
        let scales = plan.placed().filter(|(step, _)| matches!(step.action, Action::Scales(_)));
        let scales_at: HashMap<&str, u64> =
            scales.map(|(step, at)| (step.tensor.name(), at.start)).collect();
        for (&step @ Step { tensor, action }, place) in plan.placed() {
            match action {
                Action::Copy if self.is_dry_run && tensor.bytes.len.is_some() => {}
                Action::Copy => self.stream(tensor.bytes, 1, |_, block| writer.write(block))?,
                Action::Swap { width } => self.stream(tensor.bytes, width, |caster, block| {
                    caster.converter.swap_raw_in_place(block, width)?;
                    writer.write(block)
                })?,
                Action::Convert { from, to } => {
                    self.stream(tensor.bytes, from.dtype().size(), |caster, block| {
                        writer.write(caster.cast(block, from, to)?)
                    })?;
                    self.note_losses(plan, step, from.dtype().name());
                }
                Action::Dequantize { weight, to } => {
                    self.dequantize(weight, to, writer)?;
                    self.note_losses(plan, step, weight.code.name());
                }
                Action::Quantize { from, scheme, .. } => {
                    let (inputs, at) = (&mut self.inputs, scales_at[tensor.name()]);
                    let error = self.quantizer.run((tensor, from), scheme, inputs, writer, at);
                    let relative_rms_error = error.with_context(|| model.describe(tensor))?;
                    let (file, name) = (&*plan.file.name, tensor.name());
                    self.summary.quantized.push(Quantized { file, name, relative_rms_error });
                }
                Action::Scales(_) => {}
            }
            // Raw data in a stream ends wherever it has ended.
            if tensor.bytes.len.is_some() {
                writer.seek(place.end)?;
            }
        }
        Ok(())
    }

    /// Gives `visit` blocks of whole elements of `width` bytes.
    fn stream(
        &mut self,
        mut rest: ByteRange,
        width: usize,
        mut visit: impl FnMut(&mut Caster, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        while let Some(block) = self.inputs.next_block(&mut rest, width, block_elements(width))? {
            visit(&mut self.caster, block)?;
        }
        Ok(())
    }

    fn dequantize(&mut self, weight: &Weight<'_>, to: Format, writer: &mut Writer) -> Result<()> {
        let mut dequantizer =
            Dequantizer::new(weight, to, self.caster.converter, &mut self.inputs)?;
        let (start, width, mut count, mut zeros) = (writer.position(), to.dtype().size(), 0, 0);
        dequantizer.visit_result(&mut self.inputs, &mut |index, values| {
            (count, zeros) =
                (count + (values.len() / width) as u64, zeros + count_zeros(values, to) as u64);
            writer.seek(start + index * width as u64)?;
            writer.write(values)
        })?;
        self.caster.losses = Losses::new([count, zeros, 0], dequantizer.report);
        self.caster.losses.has_infinite_scale = dequantizer.has_infinite_scale;
        Ok(())
    }

    fn note_losses(&mut self, plan: &FilePlan<'a>, step: Step<'a>, from: &'static str) {
        let losses = std::mem::take(&mut self.caster.losses);
        self.summary.conversions.add(&plan.file.name, step.result(), from, losses);
    }
}

/// Converts blocks, and adds up what they lose.
struct Caster {
    converter: Converter,
    converted: Vec<u8>,
    losses: Losses,
}

impl Caster {
    fn cast(&mut self, block: &[u8], from: Format, to: Format) -> Result<&[u8]> {
        let count = block.len() / from.dtype().size();
        self.converted.resize(count * to.dtype().size(), 0);
        let report = self.converter.transcode(block, from, &mut self.converted, to)?;
        let can_underflow = from.dtype().can_round_to(to.dtype());
        let zeros = if can_underflow { count_zeros(&self.converted, to) } else { 0 };
        let is_lost = self.converter.infinity_after(from.dtype(), to.dtype()) == Infinity::Nan;
        let infinities = if is_lost { count_infinities(block, from) } else { 0 };
        self.losses.add(Losses::new([count, zeros, infinities].map(|count| count as u64), report));
        self.losses.reaches_largest |= reaches_largest(block, from);
        Ok(&self.converted)
    }
}
