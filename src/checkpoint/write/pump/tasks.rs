//! Cuts the work on a file into tasks, which depend on the plan alone.

use std::collections::HashMap;
use std::iter::{empty, once};
use std::ops::Range;

use anyhow::Result;

use crate::checkpoint::container::gguf::GgmlType;
use crate::checkpoint::layouts::{Weight, WeightPart};
use crate::checkpoint::load::{Order, Portion};
use crate::checkpoint::ranges::cut;
use crate::checkpoint::reader::chunk_elements;
use crate::checkpoint::source::{BAND_BYTES, is_made};
use crate::checkpoint::tensor::ByteRange;
use crate::checkpoint::write::mixer::pieces;
use crate::checkpoint::write::plan::FilePlan;
use crate::checkpoint::write::recipe::mix::MixedWeight;
use crate::checkpoint::write::recipe::stacks::Stack;
use crate::checkpoint::write::recipe::{Action, ChosenWeight, Step};
use crate::checkpoint::write::source::span;
use crate::checkpoint::write::stacker::{Band, bands};
use crate::{Format, Piece};

/// About how many bytes a thread moves before it takes more work.
pub(super) const LOAD_BYTES: u64 = 4 << 20;
/// The most chunks in one task.
const CHUNKS: usize = 4;
/// What a task costs beside its bytes.
const OVERHEAD: u64 = 4 << 10;

/// Positions are in the output file.
pub(super) enum Work<'a> {
    /// Elements of `width` bytes are copied, swapped or converted.
    Elements { bytes: ByteRange, width: usize, at: u64 },
    /// `start` is where the weight's first value goes.
    Dequantize { weight: &'a Weight, to: Format, portion: Portion, start: u64 },
    /// `starts` are where the first code and the first scale go, if they go into this file.
    Quantize { weight: &'a ChosenWeight<'a>, blocks: Box<Piece>, starts: [Option<u64>; 2] },
    /// `start` is where the stack's first value goes.
    Stack { stack: &'a Stack<'a>, band: Band, start: u64 },
    /// `at` is where their blocks go.
    Mix { weight: &'a MixedWeight<'a>, values: Range<u64>, at: u64 },
    /// A result of a few bytes, which are known already.
    Bytes { bytes: Vec<u8>, at: u64 },
    /// The step has no more tasks.
    End,
}

pub(super) struct Task<'a> {
    pub(super) step: Step<'a>,
    pub(super) work: Work<'a>,
}

impl Task<'_> {
    /// About as many bytes as it moves.
    pub(super) fn cost(&self) -> u64 {
        OVERHEAD
            + match &self.work {
                // A thread takes a whole band of such bytes, since it may have to gather them.
                Work::Elements { bytes, .. } if is_made(*bytes) => {
                    bytes.len.unwrap_or(0) / (BAND_BYTES / LOAD_BYTES)
                }
                Work::Elements { bytes, .. } => bytes.len.unwrap_or(0),
                Work::Dequantize { portion, .. } => 2 * portion.count(),
                Work::Quantize { blocks, .. } => 2 * (blocks.values().end - blocks.values().start),
                Work::Stack { stack, band, .. } => {
                    2 * (band.rows.end - band.rows.start) * stack.shape[1]
                }
                Work::Mix { values, .. } => 2 * (values.end - values.start),
                Work::Bytes { .. } | Work::End => 0,
            }
    }
}

type Works<'a> = Box<dyn Iterator<Item = Work<'a>> + Send + 'a>;

pub(super) fn of_file<'p, 'a>(
    plan: &'p FilePlan<'a>,
    order: Order,
    is_dry_run: bool,
) -> impl Iterator<Item = Result<Task<'a>>> + Send + 'p {
    // For each weight that is quantised, where its codes and its scales start.
    let mut starts = HashMap::<&str, [Option<u64>; 2]>::new();
    for (step, place) in plan.placed() {
        if let Action::Quantize { part: part @ (WeightPart::Codes | WeightPart::Scales), .. } =
            step.action
        {
            starts.entry(step.tensor.name()).or_default()
                [usize::from(part == WeightPart::Scales)] = Some(place.start);
        }
    }
    plan.placed().flat_map(move |(&step, place)| {
        let works = match step.action {
            Action::Copy if is_dry_run && step.tensor.bytes.len.is_some() => {
                Ok(Box::new(empty()) as Works<'a>)
            }
            Action::Copy => Ok(elements(step, [1, 1], place.start)),
            Action::Swap { widths } => Ok(elements(step, [widths.iter().sum(); 2], place.start)),
            Action::Convert { from, to } => {
                Ok(elements(step, [from, to].map(|format| format.dtype().size()), place.start))
            }
            Action::Dequantize { weight, to } => Ok(portions(weight, to, order, place.start)),
            Action::Mix(weight) => Ok(mixed(weight, place.start)),
            Action::Stack(stack) => Ok(Box::new(bands(stack).map(move |band| Work::Stack {
                stack,
                band,
                start: place.start,
            })) as Works<'a>),
            Action::Quantize { weight, part: WeightPart::Shape, .. } => {
                Ok(known(weight.shape.map(u64::to_le_bytes).concat(), place.start))
            }
            Action::Quantize { weight, part: WeightPart::GlobalScale, .. } => {
                let bytes = weight.set.iter().flat_map(|set| set.global_scale().to_le_bytes());
                Ok(known(bytes.collect(), place.start))
            }
            Action::Quantize { weight, part, .. } => match starts[step.tensor.name()] {
                // The scales are written together with the codes.
                [Some(_), _] if part == WeightPart::Scales => Ok(Box::new(empty()) as Works<'a>),
                starts => runs_of_blocks(weight, starts),
            },
        };
        let at = place.start.saturating_add(step.output_len());
        let padding =
            (at < place.end).then(|| Work::Bytes { bytes: vec![0; (place.end - at) as usize], at });
        let (works, error) = match works {
            Ok(works) => (Some(works.chain(padding).chain(once(Work::End))), None),
            Err(error) => (None, Some(Err(error))),
        };
        works.into_iter().flatten().map(move |work| Ok(Task { step, work })).chain(error)
    })
}

/// An element has `width` bytes in the input, and `new_width` in the output.
fn elements(step: Step<'_>, [width, new_width]: [usize; 2], start: u64) -> Works<'_> {
    let whole = step.tensor.bytes;
    // The reader refuses what is no whole number of elements, and must see all of it to say so.
    let Some(len) = whole.len.filter(|len| len.is_multiple_of(width as u64)) else {
        return Box::new(once(Work::Elements { bytes: whole, width, at: start }));
    };
    let counts = cut(0..len / width as u64, (CHUNKS * chunk_elements(width)) as u64);
    Box::new(counts.map(move |part| {
        let (offset, len) = (part.start * width as u64, (part.end - part.start) * width as u64);
        let bytes = ByteRange { offset: whole.offset + offset, len: Some(len), ..whole };
        Work::Elements { bytes, width, at: start + part.start * new_width as u64 }
    }))
}

fn portions(weight: &Weight, to: Format, order: Order, start: u64) -> Works<'_> {
    let portions = Portion::covering(weight, 0..weight.count(), order);
    Box::new(portions.map(move |portion| Work::Dequantize { weight, to, portion, start }))
}

fn mixed<'a>(weight: &'a MixedWeight<'a>, start: u64) -> Works<'a> {
    let [values, bytes] = GgmlType::Blocks(weight.block_type).block();
    Box::new(pieces(weight).map(move |piece| Work::Mix {
        weight,
        at: start + piece.start / values * bytes,
        values: piece,
    }))
}

fn known<'a>(bytes: Vec<u8>, at: u64) -> Works<'a> {
    Box::new(once(Work::Bytes { bytes, at }))
}

fn runs_of_blocks<'a>(weight: &'a ChosenWeight<'a>, starts: [Option<u64>; 2]) -> Result<Works<'a>> {
    let runs =
        Piece::new(weight.encoding(), &weight.shape)?.cut_between_blocks(span(weight.source));
    Ok(Box::new(runs.map(move |blocks| Work::Quantize { weight, blocks: blocks.into(), starts })))
}
