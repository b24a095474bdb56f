//! Carries out tasks on one thread.

use anyhow::Result;

use super::tasks::{Task, Work};
use crate::checkpoint::load::{Dequantizer, PortionBuffers};
use crate::checkpoint::reader::{Reader, chunk_elements};
use crate::checkpoint::values::special::{
    can_round, count_infinities, count_zeros, infinity_after, reaches_largest,
};
use crate::checkpoint::write::output::{OutputFile, Writer};
use crate::checkpoint::write::quantizer::Quantizer;
use crate::checkpoint::write::recipe::{Action, Step};
use crate::checkpoint::write::summary::Losses;
use crate::{Converter, Format};

/// What a task adds to the summary.
pub(super) enum Finding<'a> {
    Losses(Losses),
    /// The sums of the squares of some values, and of their errors.
    Squares([f64; 2]),
    End(Step<'a>),
    /// The file has this many bytes or more. Only raw data in a stream has more than was planned.
    Reached(u64),
}

pub(super) struct Worker<'m> {
    reader: Reader<'m>,
    converter: Converter,
    quantizer: Quantizer,
    buffers: PortionBuffers,
    converted: Vec<u8>,
    /// For the writer of results, and for that of scales.
    chunks: [Vec<u8>; 2],
}

impl<'m> Worker<'m> {
    pub(super) fn new(reader: Reader<'m>, converter: Converter) -> Self {
        let (buffers, converted, chunks) = Default::default();
        Self { reader, converter, quantizer: Quantizer::new(converter), buffers, converted, chunks }
    }

    /// `header` goes to the start of the file.
    pub(super) fn run<'a>(
        &mut self,
        file: &OutputFile,
        header: &[u8],
        tasks: Vec<Task<'a>>,
    ) -> Result<Vec<Finding<'a>>> {
        let Self { reader, converter, quantizer, buffers, converted, chunks } = self;
        let [mut writer, mut scale_writer] =
            chunks.each_mut().map(|chunk| Writer::new(file, chunk));
        let (mut findings, mut dequantizer) = (Vec::new(), None);
        writer.write(header)?;
        for Task { step, work } in tasks {
            match work {
                Work::Elements { mut bytes, width, at } => {
                    let mut losses = Losses::default();
                    let conversion = Conversion::of(step.action, *converter);
                    writer.seek(at)?;
                    while let Some(chunk) =
                        reader.next_chunk(&mut bytes, width, chunk_elements(width))?
                    {
                        writer.write(match (&conversion, step.action) {
                            (Some(conversion), _) => {
                                losses.add(conversion.run(chunk, converted)?);
                                converted
                            }
                            (_, Action::Swap { .. }) => {
                                converter.swap_raw_in_place(chunk, width)?;
                                chunk
                            }
                            _ => chunk,
                        })?;
                    }
                    findings.push(Finding::Losses(losses));
                }
                Work::Dequantize { weight, to, portion, start } => {
                    let dequantizer = match &mut dequantizer {
                        Some(dequantizer) => dequantizer,
                        None => dequantizer.insert(
                            Dequantizer::new(weight, to, *converter, reader)?.with_report(),
                        ),
                    };
                    let mut zeros = 0;
                    portion.visit(dequantizer, reader, buffers, &mut |index, values| {
                        zeros += count_zeros(values, to) as u64;
                        writer.seek(start + index * to.dtype().size() as u64)?;
                        writer.write(values)
                    })?;
                    let report = dequantizer
                        .arithmetic
                        .report
                        .as_mut()
                        .map(std::mem::take)
                        .unwrap_or_default();
                    let mut losses = Losses::new([portion.count(), zeros, 0], report);
                    losses.has_infinite_scale = dequantizer.arithmetic.has_infinite_scale;
                    findings.push(Finding::Losses(losses));
                }
                Work::Quantize { original, blocks, starts: [codes_start, scales_start] } => {
                    if let Some(start) = codes_start {
                        writer.seek(start + blocks.codes().start)?;
                    }
                    let write = |codes: &[u8]| codes_start.map_or(Ok(()), |_| writer.write(codes));
                    let made = quantizer.run(original, &blocks, reader, write);
                    let (scales, sums) =
                        made.map_err(|error| reader.model().blame(step.tensor, error))?;
                    if let Some(start) = scales_start {
                        scale_writer
                            .seek(start + blocks.scales().start * original.scale_size as u64)?;
                        scale_writer.write(scales)?;
                    }
                    findings.extend(sums.into_iter().map(Finding::Squares));
                }
                Work::End => {
                    dequantizer = None;
                    findings.push(Finding::End(step));
                }
            }
        }
        reader.close()?;
        findings.push(Finding::Reached(writer.position()));
        writer.flush().and_then(|()| scale_writer.flush()).map(|()| findings)
    }
}

/// What stays the same for all chunks that a step converts.
struct Conversion {
    converter: Converter,
    from: Format,
    to: Format,
    can_round: bool,
    loses_infinities: bool,
}

impl Conversion {
    fn of(action: Action<'_>, converter: Converter) -> Option<Self> {
        let Action::Convert { from, to } = action else { return None };
        let loses_infinities = infinity_after(converter, from, to).is_nan();
        Some(Self {
            converter,
            from,
            to,
            can_round: can_round(from.dtype(), to.dtype()),
            loses_infinities,
        })
    }

    fn run(&self, chunk: &[u8], converted: &mut Vec<u8>) -> Result<Losses> {
        let Self { converter, from, to, .. } = *self;
        let count = chunk.len() / from.dtype().size();
        converted.resize(count * to.dtype().size(), 0);
        let report = converter.transcode(chunk, from, converted, to)?;
        let zeros = if self.can_round { count_zeros(converted, to) } else { 0 };
        let infinities = if self.loses_infinities { count_infinities(chunk, from) } else { 0 };
        let mut losses = Losses::new([count, zeros, infinities].map(|count| count as u64), report);
        losses.reaches_largest = reaches_largest(chunk, from);
        Ok(losses)
    }
}
