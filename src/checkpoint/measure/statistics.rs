//! What the values of one tensor are like, as they are stored and with their scales applied.

use anyhow::Result;
use bytemuck::cast_slice;
use serde::Serialize;

use crate::checkpoint::layouts::Weight;
use crate::checkpoint::load::{Dequantizer, Portion, visit_all};
use crate::checkpoint::losses::is_zero;
use crate::checkpoint::memory::resize;
use crate::checkpoint::reader::{Reader, chunk_elements};
use crate::checkpoint::tensor::{SINGLES, Storage, Tensor};
use crate::checkpoint::values::norms::Norm;
use crate::checkpoint::values::special::{count_infinities, reaches_largest};
use crate::checkpoint::values::widen::{WIDENED, widen};
use crate::{Converter, Dtype, E8M0, Endian, Format};

// The serialised names are promised to scripts: never change one.

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Statistics {
    /// The largest magnitude among the finite values.
    pub(crate) max_abs: f64,
    pub(crate) nan: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) infinite: u64,
    /// They have 8 bits, and one has its type's largest magnitude.
    #[serde(skip)]
    pub(crate) reaches_largest: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct InF16 {
    pub(crate) f16_overflowed: u64,
    pub(crate) f16_underflowed: u64,
}

pub(crate) struct Inspector {
    doubles: [f64; WIDENED],
    halves: Vec<u8>,
    found: (Statistics, InF16),
}

impl Inspector {
    pub(crate) fn new() -> Self {
        Self { doubles: [0.0; WIDENED], halves: Vec::new(), found: Default::default() }
    }

    /// Measures a tensor of floats, and also returns the number of bytes read.
    pub(crate) fn floats(
        &mut self,
        tensor: &Tensor,
        format: Format,
        reader: &mut Reader<'_>,
    ) -> Result<(u64, (Statistics, InF16))> {
        let (mut rest, width) = (tensor.bytes, format.dtype().size());
        while let Some(chunk) = reader.next_chunk(&mut rest, width, chunk_elements(width))? {
            self.add(chunk, format)?;
        }
        Ok((rest.offset - tensor.bytes.offset, std::mem::take(&mut self.found)))
    }

    /// Measures a tensor of scales whose bytes are E8M0.
    pub(crate) fn powers(
        &mut self,
        tensor: &Tensor,
        reader: &mut Reader<'_>,
    ) -> Result<Statistics> {
        let mut rest = tensor.bytes;
        while let Some(chunk) = reader.next_chunk(&mut rest, 1, chunk_elements(4))? {
            let singles = Vec::from_iter(chunk.iter().map(|&bits| E8M0::from_bits(bits).to_f32()));
            self.add(cast_slice(&singles), SINGLES)?;
        }
        Ok(std::mem::take(&mut self.found).0)
    }

    /// Counts overflows as `dequantize --to f16` does.
    pub(crate) fn weight(
        &mut self,
        weight: &Weight,
        reader: &mut Reader<'_>,
    ) -> Result<(Statistics, InF16)> {
        let mut dequantizer =
            Dequantizer::new(weight, SINGLES, Converter::new(), reader)?.with_report();
        let portions = Portion::as_stored(weight, 0..weight.count());
        visit_all(portions, &mut dequantizer, reader, &mut |_, values| self.add(values, SINGLES))?;
        self.found.1.f16_overflowed +=
            dequantizer.arithmetic.report.unwrap_or_default().overflowed as u64;
        Ok(std::mem::take(&mut self.found))
    }

    fn add(&mut self, chunk: &[u8], format: Format) -> Result<()> {
        let (width, (values, in_f16)) = (format.dtype().size(), &mut self.found);
        resize(&mut self.halves, chunk.len() / width * 2)?;
        let to = Format::new(Dtype::F16, Endian::NATIVE);
        let report = Converter::new().transcode(chunk, format, &mut self.halves, to)?;
        values.nan += report.nan as u64;
        in_f16.f16_overflowed += report.overflowed as u64;
        in_f16.f16_underflowed += report.underflowed as u64;
        let mut norm = Norm::default();
        for part in chunk.chunks(WIDENED * width) {
            norm.add(widen(part, &Storage::Float(format), &mut self.doubles)?);
        }
        values.max_abs = values.max_abs.max(norm.largest);
        values.reaches_largest |= reaches_largest(chunk, format);
        if norm.skipped_any {
            values.infinite += count_infinities(chunk, format) as u64;
        }
        Ok(())
    }
}
