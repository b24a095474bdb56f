//! Scaled blocks. The typed calls wrap those on bytes, which check every length and then go through a
//! piece tile by tile. A lone block is not cut, so a short row costs little more than the checks.
//!
//! The passes in `kernel/blocks/` need *ordinary* scales, from 2^-50 to 2^50, under which no product is subnormal
//! or infinite. They round to nearest even, in the CPU's byte order. Everything else takes the *exact path*, which
//! makes the products as f32s and converts them under any options. Quantising finds a tile's maxima, chooses its
//! scales, and encodes the tile while it is still in the L1 cache.

// rustdoc lists the typed calls first.
mod typed;

mod bytes;
mod choose;
#[cfg(feature = "alloc")]
pub(crate) mod passes;
mod read;
mod scales;
#[cfg(feature = "rayon")]
mod threads;
mod write;

use core::ops::Range;

use super::Converter;
use crate::dispatch::backend::Backend;
use crate::tuning::Tuning;
use crate::types::block_encoding::BlockEncoding;
use crate::types::dtype::{Dtype, Endian, Format};
use crate::types::options::Options;
use crate::types::view::Sink;

const SINGLES: Format = Format::new(Dtype::F32, Endian::NATIVE);

/// What stays the same while one thread works on one tensor.
#[derive(Clone, Copy)]
struct Engine<'a> {
    converter: Converter,
    backend: Backend,
    tuning: &'static Tuning,
    encoding: &'a BlockEncoding,
    /// The format of the plain values.
    plain: Format,
}

impl<'a> Engine<'a> {
    #[inline(always)]
    fn new(converter: Converter, encoding: &'a BlockEncoding, plain: Format) -> Self {
        let (backend, tuning) = converter.backend_and_tuning();
        Self { converter, backend, tuning, encoding, plain }
    }

    /// Converts with the default options. The slices hold equally many values.
    fn convert(&self, src: &[u8], from: Format, dst: &mut [Sink], to: Format) {
        _ = Converter { options: Options::DEFAULT, ..self.converter }
            .cast_bytes(src, from, dst, to);
    }

    /// The bytes that some values take in their plain format, and as codes.
    #[inline]
    fn bytes_of(&self, values: &Range<usize>) -> [Range<usize>; 2] {
        let shift = self.encoding.code.values_in_a_byte() / 2;
        [times(values, self.plain.dtype().size()), values.start >> shift..values.end >> shift]
    }
}

fn times(elements: &Range<usize>, size: usize) -> Range<usize> {
    elements.start * size..elements.end * size
}

/// The indices of `part` in a slice that holds `whole`.
#[cfg(feature = "alloc")]
fn within(part: Range<u64>, whole: Range<u64>) -> Range<usize> {
    (part.start - whole.start) as usize..(part.end - whole.start) as usize
}
