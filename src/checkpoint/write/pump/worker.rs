//! Carries out tasks on one thread.

use anyhow::Result;

use super::tasks::{Task, Work};
use crate::Converter;
use crate::checkpoint::load::{Dequantizer, PortionBuffers};
use crate::checkpoint::reader::{Reader, chunk_elements};
use crate::checkpoint::values::special::count_zeros;
use crate::checkpoint::write::output::{OutputFile, Writer};
use crate::checkpoint::write::quantizer::{Quantizer, WeightSink};
use crate::checkpoint::write::recipe::{Action, Step};
use crate::checkpoint::write::source::{Conversion, StepSource, take_losses};
use crate::checkpoint::write::summary::Losses;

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
    /// One buffer for the writer of results, and one for the writer of scales.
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
        let (mut findings, mut dequantizer, mut source) = (Vec::new(), None, None);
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
                            (_, Action::Swap { widths }) => {
                                converter.swap_fields_in_place(chunk, widths)?;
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
                    findings.push(Finding::Losses(take_losses(
                        dequantizer,
                        portion.count(),
                        zeros,
                    )));
                }
                Work::Quantize { weight, blocks, starts } => {
                    let source = match &mut source {
                        Some(source) => source,
                        None => source.insert(StepSource::new(weight.source, *converter, reader)?),
                    };
                    let sink =
                        WeightSink { weight, starts, writers: [&mut writer, &mut scale_writer] };
                    let made = quantizer.run(&blocks, source, reader, sink);
                    let (losses, sums) =
                        made.map_err(|error| reader.model().blame(step.tensor, error))?;
                    findings.push(Finding::Losses(losses));
                    findings.extend(sums.into_iter().map(Finding::Squares));
                }
                Work::Bytes { bytes, at } => writer.seek(at).and_then(|()| writer.write(&bytes))?,
                Work::End => {
                    (dequantizer, source) = (None, None);
                    findings.push(Finding::End(step));
                }
            }
        }
        reader.close()?;
        findings.push(Finding::Reached(writer.position()));
        writer.flush().and_then(|()| scale_writer.flush()).map(|()| findings)
    }
}
