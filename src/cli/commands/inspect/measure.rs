//! What the values of one tensor are like, as they are stored and with their scales applied.

use anyhow::Result;
use serde::Serialize;

use crate::checkpoint::blocks::{Dequantizer, SINGLES};
use crate::checkpoint::input::{Inputs, block_elements};
use crate::checkpoint::layouts::Weight;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::checkpoint::values::{Norm, TILE, count_infinities, reaches_largest, widen};
use crate::cli::summary::is_zero;
use crate::types::view::slice_as;
use crate::{Converter, Dtype, E8M0, Endian, Format};

// The serialised names are promised to scripts: never change one.

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Values {
    /// Of the finite ones.
    pub(super) max_abs: f64,
    pub(super) nan: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) infinite: u64,
    /// They have 8 bits, and one has its type's largest magnitude.
    #[serde(skip)]
    pub(super) reaches_largest: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct InF16 {
    pub(super) f16_overflowed: u64,
    pub(super) f16_underflowed: u64,
}

pub(super) struct Meter {
    tile: [f64; TILE],
    halves: Vec<u8>,
    found: (Values, InF16),
}

impl Meter {
    pub(super) fn new() -> Self {
        Self { tile: [0.0; TILE], halves: Vec::new(), found: Default::default() }
    }

    /// Also returns the bytes read.
    pub(super) fn floats(
        &mut self,
        tensor: &Tensor,
        format: Format,
        inputs: &mut Inputs,
    ) -> Result<(u64, (Values, InF16))> {
        let (mut rest, width) = (tensor.bytes, format.dtype().size());
        while let Some(block) = inputs.next_block(&mut rest, width, block_elements(width))? {
            self.add(block, format)?;
        }
        Ok((rest.offset - tensor.bytes.offset, std::mem::take(&mut self.found)))
    }

    /// For scales whose bytes are E8M0.
    pub(super) fn powers(&mut self, tensor: &Tensor, inputs: &mut Inputs) -> Result<Values> {
        let mut rest = tensor.bytes;
        while let Some(block) = inputs.next_block(&mut rest, 1, block_elements(4))? {
            let singles = Vec::from_iter(block.iter().map(|&bits| E8M0::from_bits(bits).to_f32()));
            self.add(slice_as(&singles), SINGLES)?;
        }
        Ok(std::mem::take(&mut self.found).0)
    }

    /// Counts overflows as `dequantize --to f16` does.
    pub(super) fn weight(
        &mut self,
        weight: &Weight<'_>,
        inputs: &mut Inputs,
    ) -> Result<(Values, InF16)> {
        let mut dequantizer = Dequantizer::new(weight, SINGLES, Converter::new(), inputs)?;
        dequantizer.visit_stored(inputs, &mut |_, values| self.add(values, SINGLES))?;
        self.found.1.f16_overflowed += dequantizer.report.overflowed as u64;
        Ok(std::mem::take(&mut self.found))
    }

    fn add(&mut self, block: &[u8], format: Format) -> Result<()> {
        let (width, (values, in_f16)) = (format.dtype().size(), &mut self.found);
        self.halves.resize(block.len() / width * 2, 0);
        let to = Format::new(Dtype::F16, Endian::NATIVE);
        let report = Converter::new().transcode(block, format, &mut self.halves, to)?;
        values.nan += report.nan as u64;
        in_f16.f16_overflowed += report.overflowed as u64;
        in_f16.f16_underflowed += report.underflowed as u64;
        let mut norm = Norm::default();
        for part in block.chunks(TILE * width) {
            norm.add(widen(part, &Storage::Float(format), &mut self.tile)?);
        }
        values.max_abs = values.max_abs.max(norm.largest);
        values.reaches_largest |= reaches_largest(block, format);
        if norm.skipped_any {
            values.infinite += count_infinities(block, format) as u64;
        }
        Ok(())
    }
}
