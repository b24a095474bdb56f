//! Converts chunks of a plain tensor, and counts what they lose.

use anyhow::Result;

use super::findings::Allowed;
use super::losses::{Losses, WIDER};
use super::memory::resize;
use super::reader::{Reader, chunk_elements};
use super::tensor::{Storage, Tensor};
use super::values::special::{
    can_round, count_infinities, count_zeros, has_infinity, reaches_largest,
};
use super::values::widen::{WIDENED, widen};
use crate::{Bf16, Converter, Dtype, Endian, Format, Overflow};

/// A mask marks what to ignore with this, or with less.
const MASKED: f64 = -1e9;

/// What stays the same for all chunks of a tensor.
#[derive(Clone, Copy)]
pub(crate) struct Conversion {
    converter: Converter,
    overflow: Overflow,
    from: Format,
    to: Format,
    /// The tensor is a model's, and nobody has said what becomes of its overflows.
    may_be_mask: bool,
}

impl Conversion {
    pub(crate) fn new(
        converter: Converter,
        allowed: Allowed,
        tensor: &Tensor,
        [from, to]: [Format; 2],
    ) -> Self {
        let overflow = allowed.on_overflow();
        let may_be_mask = tensor.name.is_some() && overflow == Overflow::Auto;
        Self { converter: converter.with_overflow(overflow), overflow, from, to, may_be_mask }
    }

    /// Replaces `converted` by the result.
    pub(crate) fn run(&self, chunk: &[u8], converted: &mut Vec<u8>) -> Result<Losses> {
        let Self { from, to, .. } = *self;
        let mut losses = self.convert(chunk, to, converted)?;
        losses.reaches_largest = reaches_largest(chunk, from);
        if !can_round(from.dtype(), to.dtype()) {
            return Ok(losses);
        }
        if !has_infinity(to.dtype()) {
            match self.overflow {
                Overflow::Ieee => losses.infinity_to_nan = count_infinities(chunk, from) as u64,
                Overflow::Auto => losses.clipped_infinities = count_infinities(chunk, from) as u64,
                _ => {}
            }
        }
        losses.is_no_mask = !self.may_be_mask || !self.is_mask(chunk)?;
        if !losses.is_no_mask && losses.overflowed > 0 {
            self.clip_mask(chunk, converted)?;
        } else if losses.overflowed > 0 || losses.mostly_underflowed() {
            for wider in WIDER {
                let there =
                    self.convert(chunk, Format::new(wider, Endian::NATIVE), &mut Vec::new())?;
                if there.overflowed == 0 && !there.mostly_underflowed() {
                    break;
                }
                losses.too_narrow += 1;
            }
        }
        Ok(losses)
    }

    /// What the whole tensor would lose.
    pub(crate) fn measure(&self, tensor: &Tensor, reader: &mut Reader<'_>) -> Result<Losses> {
        let (mut rest, width) = (tensor.bytes, self.from.dtype().size());
        let (mut losses, mut converted) = (Losses::default(), Vec::new());
        while let Some(chunk) = reader.next_chunk(&mut rest, width, chunk_elements(width))? {
            losses.add(self.run(chunk, &mut converted)?);
        }
        Ok(losses)
    }

    fn convert(&self, chunk: &[u8], to: Format, converted: &mut Vec<u8>) -> Result<Losses> {
        let count = chunk.len() / self.from.dtype().size();
        resize(converted, count * to.dtype().size())?;
        let report = self.converter.transcode(chunk, self.from, converted, to)?;
        let zeros =
            if can_round(self.from.dtype(), to.dtype()) { count_zeros(converted, to) } else { 0 };
        Ok(Losses::new([count as u64, zeros as u64], report))
    }

    fn is_mask(&self, chunk: &[u8]) -> Result<bool> {
        // In bf16 the mark is a little above its nominal value.
        let masked =
            if self.from.dtype() == Dtype::Bf16 { Bf16::from_f64(MASKED).to_f64() } else { MASKED };
        let mut doubles = [0.0; WIDENED];
        for part in chunk.chunks(WIDENED * self.from.dtype().size()) {
            let values = widen(part, &Storage::Float(self.from), &mut doubles)?;
            if !values.iter().all(|&value| value == 0.0 || value <= masked) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A finite value stays finite, since a row of infinities has no softmax.
    fn clip_mask(&self, chunk: &[u8], converted: &mut [u8]) -> Result<()> {
        let [width, size] = [self.from, self.to].map(|format| format.dtype().size());
        let (mut doubles, mut clipped) = ([0.0; WIDENED], [0; WIDENED * size_of::<f32>()]);
        for (part, results) in
            chunk.chunks(WIDENED * width).zip(converted.chunks_mut(WIDENED * size))
        {
            let clipped = &mut clipped[..results.len()];
            self.converter
                .with_overflow(Overflow::Saturate)
                .convert_bytes(part, self.from, clipped, self.to)?;
            let values = widen(part, &Storage::Float(self.from), &mut doubles)?.iter();
            for ((value, result), clipped) in
                values.zip(results.chunks_mut(size)).zip(clipped.chunks(size))
            {
                if value.is_finite() {
                    result.copy_from_slice(clipped);
                }
            }
        }
        Ok(())
    }
}
