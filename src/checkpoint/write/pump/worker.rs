//! Carries out tasks on one thread.

use anyhow::Result;

use super::tasks::{Task, Work};
use crate::Converter;
use crate::checkpoint::conversion::Conversion;
use crate::checkpoint::findings::{Allowed, Kind};
use crate::checkpoint::load::{Dequantizer, PortionBuffers};
use crate::checkpoint::losses::{Loss, Losses, judge};
use crate::checkpoint::reader::{Reader, chunk_elements};
use crate::checkpoint::values::special::count_zeros;
use crate::checkpoint::write::headers::Header;
use crate::checkpoint::write::mixer::Mixer;
use crate::checkpoint::write::output::{OutputFile, Writer};
use crate::checkpoint::write::quantizer::{Quantizer, WeightSink};
use crate::checkpoint::write::recipe::{Action, Step};
use crate::checkpoint::write::source::StepSource;
use crate::checkpoint::write::stacker::Stacker;

/// What a task adds to the summary.
pub(super) enum Outcome<'a> {
    Losses(Losses),
    /// The sums of the squares of some values, and of their errors.
    Squares([f64; 2]),
    End(Step<'a>),
    /// The file has this many bytes or more. Only raw data in a stream has more than was planned.
    Reached(u64),
}

/// Stops a stream at its first fatal loss, since what was sent cannot be taken back. One worker sees
/// all of a stream.
struct Guard {
    /// This is `None` for a file, which is judged once it is whole.
    allowed: Option<Allowed>,
    /// The losses of the current step.
    so_far: Losses,
}

impl Guard {
    fn add(&mut self, step: Step<'_>, losses: Losses) -> Result<()> {
        self.so_far.add(losses);
        // Only a whole tensor shows whether most of it is gone.
        self.check(step, |kind| !matches!(kind, Kind::Vanished(_)))
    }

    fn end(&mut self, step: Step<'_>) -> Result<()> {
        self.check(step, |_| true).map(|()| self.so_far = Losses::default())
    }

    fn check(&self, step: Step<'_>, counts: fn(Kind) -> bool) -> Result<()> {
        let (Some(allowed), Some(to)) = (self.allowed, step.target()) else { return Ok(()) };
        let name = step.result().name.as_deref();
        let findings = judge(&[Loss { name, to: to.dtype(), losses: self.so_far }], false);
        allowed.check(findings.iter().filter(|finding| counts(finding.kind)))
    }
}

pub(super) struct Worker<'m, 'a> {
    reader: Reader<'m>,
    converter: Converter,
    allowed: Allowed,
    guard: Guard,
    quantizer: Quantizer,
    stacker: Stacker,
    mixer: Mixer<'a>,
    buffers: PortionBuffers,
    converted: Vec<u8>,
    /// One buffer for the writer of results, and one for the writer of scales.
    chunks: [Vec<u8>; 2],
}

impl<'m, 'a> Worker<'m, 'a> {
    pub(super) fn new(
        reader: Reader<'m>,
        converter: Converter,
        allowed: Allowed,
        is_stream: bool,
    ) -> Self {
        let (buffers, converted, chunks) = Default::default();
        let guard = Guard { allowed: is_stream.then_some(allowed), so_far: Losses::default() };
        Self {
            reader,
            converter,
            allowed,
            guard,
            quantizer: Quantizer::new(converter),
            stacker: Stacker::default(),
            mixer: Mixer::default(),
            buffers,
            converted,
            chunks,
        }
    }

    /// `header` goes to the start of the file.
    pub(super) fn run(
        &mut self,
        file: &OutputFile,
        header: Option<&Header>,
        tasks: Vec<Task<'a>>,
    ) -> Result<Vec<Outcome<'a>>> {
        let Self {
            reader,
            converter,
            allowed,
            guard,
            quantizer,
            stacker,
            mixer,
            buffers,
            converted,
            chunks,
        } = self;
        let [mut writer, mut scale_writer] =
            chunks.each_mut().map(|chunk| Writer::new(file, chunk));
        let (mut outcomes, mut dequantizer, mut source) = (Vec::new(), None, None);
        header.iter().flat_map(|header| &header.0).try_for_each(|piece| writer.write(piece))?;
        for Task { step, work } in tasks {
            match work {
                Work::Elements { mut bytes, width, at } => {
                    let mut losses = Losses::default();
                    let conversion = match step.action {
                        Action::Convert { from, to } => {
                            Some(Conversion::new(*converter, *allowed, step.tensor, [from, to]))
                        }
                        _ => None,
                    };
                    writer.seek(at)?;
                    while let Some(chunk) =
                        reader.next_chunk(&mut bytes, width, chunk_elements(width))?
                    {
                        writer.write(match (&conversion, step.action) {
                            (Some(conversion), _) => {
                                let lost = conversion.run(chunk, converted)?;
                                guard.add(step, lost)?;
                                losses.add(lost);
                                converted
                            }
                            (_, Action::Swap { widths }) => {
                                converter.swap_fields_in_place(chunk, widths)?;
                                chunk
                            }
                            _ => chunk,
                        })?;
                    }
                    outcomes.push(Outcome::Losses(losses));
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
                    let losses = dequantizer.take_losses(portion.count(), zeros);
                    guard.add(step, losses)?;
                    outcomes.push(Outcome::Losses(losses));
                }
                Work::Quantize { weight, blocks, starts } => {
                    let source = match &mut source {
                        Some(source) => source,
                        None => source.insert(StepSource::new(
                            weight.source,
                            (*converter, *allowed),
                            reader,
                        )?),
                    };
                    let sink =
                        WeightSink { weight, starts, writers: [&mut writer, &mut scale_writer] };
                    let made = quantizer.run(&blocks, source, reader, sink);
                    let (losses, sums) =
                        made.map_err(|error| reader.model().blame(step.tensor, error))?;
                    outcomes.push(Outcome::Losses(losses));
                    outcomes.extend(sums.into_iter().map(Outcome::Squares));
                }
                Work::Stack { stack, band, start } => {
                    let source = StepSource::new(
                        stack.members[band.member],
                        (*converter, *allowed),
                        reader,
                    )?;
                    outcomes.push(Outcome::Losses(stacker.run(
                        (stack, band),
                        source,
                        reader,
                        (&mut writer, start),
                    )?));
                }
                Work::Mix { weight, values, at } => {
                    outcomes.push(Outcome::Squares(mixer.run(
                        (step.tensor, weight),
                        values,
                        *converter,
                        reader,
                    )?));
                    writer.seek(at).and_then(|()| writer.write(&mixer.blocks))?;
                }
                Work::Bytes { bytes, at } => writer.seek(at).and_then(|()| writer.write(&bytes))?,
                Work::End => {
                    (dequantizer, source) = (None, None);
                    guard.end(step)?;
                    outcomes.push(Outcome::End(step));
                }
            }
        }
        reader.close()?;
        outcomes.push(Outcome::Reached(writer.position()));
        writer.flush().and_then(|()| scale_writer.flush()).map(|()| outcomes)
    }
}
