//! Scaled blocks. The typed calls wrap those on bytes, which check every length and then go through a
//! piece tile by tile.

mod bytes;
mod choose;
mod read;
mod scales;
#[cfg(vector)]
mod tables;
#[cfg(feature = "rayon")]
mod threads;
mod typed;
mod write;

use core::ops::Range;

use super::Converter;
use crate::dispatch::backend::Backend;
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
    encoding: &'a BlockEncoding,
    /// The format of the plain values.
    plain: Format,
    /// The CPU takes subnormals for zero, so the reference must do whatever could meet one.
    flushes: bool,
}

impl<'a> Engine<'a> {
    fn new(converter: Converter, encoding: &'a BlockEncoding, plain: Format) -> Self {
        #[cfg(vector)]
        let flushes = crate::kernel::ieee::portable::cpu_flushes();
        #[cfg(not(vector))]
        let flushes = false;
        Self { converter, backend: converter.backend_and_tuning().0, encoding, plain, flushes }
    }

    fn is_scalar(&self) -> bool {
        self.backend == Backend::SCALAR
    }

    /// Converts with the default options. The slices hold equally many values.
    fn convert(&self, src: &[u8], from: Format, dst: &mut [Sink], to: Format) {
        _ = Converter { options: Options::DEFAULT, ..self.converter }
            .cast_bytes(src, from, dst, to);
    }

    /// The bytes that some values take in their plain format, and as codes.
    fn bytes_of(&self, values: &Range<usize>) -> [Range<usize>; 2] {
        let shift = self.encoding.code.values_in_a_byte() / 2;
        [times(values, self.plain.dtype().size()), values.start >> shift..values.end >> shift]
    }
}

fn times(elements: &Range<usize>, size: usize) -> Range<usize> {
    elements.start * size..elements.end * size
}

/// The indices of `part` in a slice that holds `whole`.
fn within(part: Range<u64>, whole: Range<u64>) -> Range<usize> {
    (part.start - whole.start) as usize..(part.end - whole.start) as usize
}
