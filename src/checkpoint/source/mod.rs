//! Makes every tensor look as it would in safetensors: contiguous, little-endian and not compressed.
//!
//! A tensor that does not lie so in its file gets a range beyond the end of any file, whose bytes are made
//! as they are read. So nothing above the reader knows how a container stores them.

mod inflate;
mod strided;

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::input::Handle;
use super::memory::resize;
use super::ranges::{cut, len, within};
use super::tensor::{ByteRange, LITTLE_SINGLES};
use crate::Converter;
use crate::ggml::{BlockType, dequantize_bytes};
use inflate::Inflation;
pub(crate) use inflate::{Deflated, Inflater};
pub(crate) use strided::Strides;

/// Where the made bytes start.
const MADE: u64 = 1 << 62;
/// What is gathered at a time for one who reads a strided tensor in order. A wider band needs fewer reads.
pub(crate) const BAND_BYTES: u64 = 12 << 20;
/// One who reads this much of it is taken to go on.
const LONG_READ: usize = 128 << 10;
/// The blocks that are decoded at a time, and then still lie in the cache.
const BLOCKS: u64 = 1024;

pub(crate) fn is_made(bytes: ByteRange) -> bool {
    bytes.offset >= MADE
}

/// A run of bytes that a file holds.
#[derive(Clone, Copy)]
pub(crate) enum Store {
    Plain { offset: u64 },
    Deflated(Deflated),
}

pub(crate) enum Form {
    Contiguous,
    Strided(Strides),
    /// The values of these blocks, as f32s.
    Blocks(BlockType),
}

/// How a tensor's bytes are made.
pub(crate) struct Source {
    pub(crate) store: Store,
    /// Where the first element lies in the store.
    pub(crate) first: u64,
    pub(crate) form: Form,
    /// The widths of a stored element's fields, if each must be reversed.
    pub(crate) swap: Option<Box<[usize]>>,
}

impl Source {
    /// The fewest bytes that can be made.
    fn unit(&self) -> usize {
        match (&self.form, &self.swap) {
            (Form::Blocks(block_type), _) => block_type.values() * size_of::<f32>(),
            (Form::Strided(strides), _) => strides.width,
            (Form::Contiguous, Some(widths)) => widths.iter().sum(),
            (Form::Contiguous, None) => 1,
        }
    }

    fn swap(&self, stored: &mut [u8]) -> Result<()> {
        let swap = |widths| Converter::new().swap_fields_in_place(stored, widths);
        Ok(self.swap.as_deref().map_or(Ok(()), swap)?)
    }
}

/// Those of one file.
#[derive(Default)]
pub(crate) struct Sources {
    /// Each with the range that stands for its bytes, in order.
    list: Vec<(Range<u64>, Source)>,
    inflation: Inflation,
}

/// What one reader keeps from one read to the next.
#[derive(Default)]
pub(crate) struct Lookahead {
    /// The file that all the rest is about.
    file: usize,
    band: Vec<u8>,
    banded: Range<u64>,
    /// Where the last read ended.
    next: u64,
    stored: Vec<u8>,
    inflater: Option<Inflater>,
}

impl Lookahead {
    /// Lets other readers go on where this one stops. `sources` gives those of a file.
    pub(crate) fn release<'s>(&mut self, sources: impl FnOnce(usize) -> &'s Sources) {
        if let Some(inflater) = self.inflater.take() {
            sources(self.file).inflation.park(inflater);
        }
    }

    pub(crate) fn turn_to<'s>(&mut self, file: usize, sources: impl FnOnce(usize) -> &'s Sources) {
        if file != self.file {
            self.release(sources);
            (self.file, self.banded, self.next) = (file, 0..0, 0);
        }
    }
}

impl Sources {
    /// Returns the range that stands for the `len` bytes of a tensor.
    pub(crate) fn add(&mut self, file: usize, len: u64, source: Source) -> Result<ByteRange> {
        let offset = match source {
            Source {
                store: Store::Plain { offset },
                first,
                form: Form::Contiguous,
                swap: None,
            } => offset + first,
            _ => {
                let start = self.list.last().map_or(MADE, |(range, _)| range.end);
                let end = start.checked_add(len).context("its size overflows")?;
                self.list.push((start..end, source));
                start
            }
        };
        Ok(ByteRange { file, offset, len: Some(len) })
    }

    /// As `Handle::fill`, for bytes of one tensor.
    pub(crate) fn fill(
        &self,
        input: &Handle<'_>,
        ahead: &mut Lookahead,
        offset: u64,
        bytes: &mut [u8],
    ) -> Result<usize> {
        if offset < MADE || bytes.is_empty() {
            return if bytes.is_empty() { Ok(0) } else { input.fill(offset, bytes) };
        }
        let wanted = offset..offset + bytes.len() as u64;
        let found = self.list.get(self.list.partition_point(|(range, _)| range.end <= offset));
        let (whole, source) = found
            .filter(|(whole, _)| wanted.end <= whole.end)
            .context("a read lies beyond its tensor")?;
        let Lookahead { band, banded, next, stored, inflater, .. } = ahead;
        let is_in_order = std::mem::replace(next, wanted.end) == offset || bytes.len() >= LONG_READ;
        let (unit, is_strided) = (source.unit() as u64, matches!(source.form, Form::Strided(_)));
        let mut make = |range: &Range<u64>, made: &mut [u8]| {
            let units = (range.start - whole.start) / unit..(range.end - whole.start) / unit;
            self.make(input, source, units, (stored, inflater), made)
        };
        let is_whole = |at: u64| (at - whole.start).is_multiple_of(unit);
        if is_whole(wanted.start) && is_whole(wanted.end) && !is_strided {
            return make(&wanted, bytes).map(|()| bytes.len());
        }
        let mut at = offset;
        while at < wanted.end {
            if !banded.contains(&at) {
                let start = at - (at - whole.start) % unit;
                let needed = if is_strided && is_in_order { whole.end } else { wanted.end } - start;
                let new = start..start + needed.min(BAND_BYTES).next_multiple_of(unit);
                *banded = 0..0;
                resize(band, len(&new))?;
                make(&new, band)?;
                *banded = new;
            }
            let part = at..wanted.end.min(banded.end);
            bytes[within(part.clone(), &wanted, 1)]
                .copy_from_slice(&band[within(part.clone(), banded, 1)]);
            at = part.end;
        }
        Ok(bytes.len())
    }

    fn make(
        &self,
        input: &Handle<'_>,
        source: &Source,
        units: Range<u64>,
        (stored, inflater): (&mut Vec<u8>, &mut Option<Inflater>),
        made: &mut [u8],
    ) -> Result<()> {
        let mut read = |offset: u64, bytes: &mut [u8]| match (source.store, &source.form) {
            (Store::Plain { offset: start }, _) => {
                ensure!(
                    input.fill(start + source.first + offset, bytes)? == bytes.len(),
                    input.ended_early()
                );
                Ok(())
            }
            (Store::Deflated(member), Form::Strided(_)) => {
                self.inflation.read_anywhere(input, member, source.first + offset, bytes)
            }
            (Store::Deflated(member), _) => {
                self.inflation.read_on(input, member, inflater, source.first + offset, bytes)
            }
        };
        match &source.form {
            Form::Contiguous => read(units.start * source.unit() as u64, made)?,
            Form::Strided(strides) => strides.gather(units, &mut read, stored, made)?,
            &Form::Blocks(block_type) => {
                return cut(units.clone(), BLOCKS).try_for_each(|blocks| {
                    resize(stored, len(&blocks) * block_type.bytes())?;
                    read(blocks.start * block_type.bytes() as u64, stored)?;
                    source.swap(stored)?;
                    let values = &mut made[within(blocks, &units, source.unit())];
                    Ok(dequantize_bytes(
                        Converter::new(),
                        stored,
                        block_type,
                        values,
                        LITTLE_SINGLES,
                    )?)
                });
            }
        }
        source.swap(made)
    }
}
