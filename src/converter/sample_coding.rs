//! Integer samples whose types are chosen at run time.

use super::Converter;
use super::samples::settle_nans;
use crate::dispatch::samples::{SampleRoute, decoding, encoding};
use crate::types::dtype::{Dtype, Endian, Format};
use crate::types::error::Error;
use crate::types::sample::SampleType;
use crate::types::view::{self, OutputByte, Sink};

/// The floats that pass through a buffer at a time, if the routes do not take their format.
const BUFFERED: usize = 1024;

/// How integer samples stand for `sample * scale + offset`, for a program that learns the types at run
/// time. The floats may have any format and alignment. Those that are not f64 are computed as f32.
///
/// ```
/// use lanecast::{Converter, Dtype, Endian, Format, SampleCoding, SampleType};
///
/// let fits = SampleCoding::new(SampleType::I32, Endian::Big, 1.0, 2147483648.0);
/// let (singles, mut pixel, mut back) = (Format::new(Dtype::F32, Endian::Big), [0u8; 4], [0u8; 4]);
/// fits.decode(Converter::new(), &[0x80, 0, 0, 100], &mut pixel, singles)?;
/// fits.encode(Converter::new(), &pixel, singles, &mut back)?;
/// assert_eq!((f32::from_be_bytes(pixel), back), (100.0, [0x80, 0, 0, 100]));
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleCoding {
    sample: SampleType,
    order: Endian,
    scale_and_offset: [f64; 2],
}

/// What the routes take in place of `floats`.
fn computed(floats: Format) -> Format {
    Format::new(if floats.dtype() == Dtype::F64 { Dtype::F64 } else { Dtype::F32 }, Endian::NATIVE)
}

impl SampleCoding {
    /// `order` is that of the samples. The scale and the offset are rounded to f32 where the
    /// [computation](crate::decode_samples) is in f32.
    pub const fn new(sample: SampleType, order: Endian, scale: f64, offset: f64) -> Self {
        Self { sample, order, scale_and_offset: [scale, offset] }
    }

    /// Does what [`Converter::decode_samples`] does.
    ///
    /// # Errors
    /// If `bytes` is no whole number of samples, or `dst` does not hold exactly one float for each.
    pub fn decode(
        self,
        converter: Converter,
        bytes: &[u8],
        dst: &mut [impl OutputByte],
        to: Format,
    ) -> Result<(), Error> {
        let (dst, own, size) = (Sink::of_output(dst), computed(to), self.sample.size());
        let (count, width) = (bytes.len() / size, to.dtype().size());
        Error::check_bytes(bytes.len(), count, size)?;
        Error::check_bytes(dst.len(), count, width)?;
        let route = decoding(self.sample, own.dtype() == Dtype::F64);
        let singles = self.scale_and_offset.map(|value| value as f32);
        if to == own && singles.iter().all(|value| value.is_finite()) {
            self.follow(converter, route, count, (bytes, dst));
            return Ok(());
        }
        let mut buffer = [0f64; BUFFERED];
        for (bytes, dst) in bytes.chunks(BUFFERED * size).zip(dst.chunks_mut(BUFFERED * width)) {
            let (count, floats) = (bytes.len() / size, view::slice_as_mut::<f64, u8>(&mut buffer));
            let len = count * own.dtype().size();
            self.follow(converter, route, count, (bytes, Sink::of(&mut floats[..len])));
            match own.dtype() {
                Dtype::F64 => settle_nans(&mut buffer, self.scale_and_offset),
                _ => settle_nans(view::slice_as_mut(&mut buffer), singles),
            }
            converter.cast_bytes(&view::slice_as(&buffer)[..len], own, dst, to)?;
        }
        Ok(())
    }

    /// Does what [`Converter::encode_samples`] does.
    ///
    /// # Errors
    /// If `src` is no whole number of floats, or `bytes` does not hold exactly one sample for each.
    pub fn encode(
        self,
        converter: Converter,
        src: &[u8],
        from: Format,
        bytes: &mut [impl OutputByte],
    ) -> Result<(), Error> {
        let (bytes, own, width) = (Sink::of_output(bytes), computed(from), from.dtype().size());
        let (count, size) = (src.len() / width, self.sample.size());
        Error::check_bytes(src.len(), count, width)?;
        Error::check_bytes(bytes.len(), count, size)?;
        let route = encoding(self.sample, own.dtype() == Dtype::F64);
        if from == own {
            self.follow(converter, route, count, (src, bytes));
            return Ok(());
        }
        let mut buffer = [0; BUFFERED * size_of::<f64>()];
        for (src, bytes) in src.chunks(BUFFERED * width).zip(bytes.chunks_mut(BUFFERED * size)) {
            let count = src.len() / width;
            let floats = &mut buffer[..count * own.dtype().size()];
            converter.convert_bytes(src, from, floats, own)?;
            self.follow(converter, route, count, (floats, bytes));
        }
        Ok(())
    }

    fn follow(
        self,
        converter: Converter,
        route: SampleRoute,
        count: usize,
        slices: (&[u8], &mut [Sink]),
    ) {
        converter.follow_samples(route, count, slices, self.order, self.scale_and_offset);
    }
}
