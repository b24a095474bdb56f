//! Between integer samples and scaled floats.

use super::Converter;
use crate::dispatch::samples::{SampleRoute, Scaled, decoding, encoding};
use crate::types::dtype::Endian;
use crate::types::element::dtype_of;
use crate::types::error::Error;
use crate::types::sample::{Arithmetic, Sample};
use crate::types::view::{self, Sink};

impl Converter {
    /// Reads integer samples and scales them, as [`decode_samples`](crate::decode_samples) does. Of the
    /// converter's settings only the backend and the threads apply.
    ///
    /// # Errors
    /// If `bytes` does not hold exactly one `S` for each element of `dst`.
    #[inline]
    pub fn decode_samples<S: Sample, D: Arithmetic>(
        self,
        bytes: &[u8],
        order: Endian,
        scale: D,
        offset: D,
        dst: &mut [D],
    ) -> Result<(), Error> {
        let (count, layout) = (dst.len(), const { dtype_of::<D>().layout() });
        Error::check_bytes(bytes.len(), count, S::SAMPLE_BYTES)?;
        let route = const { decoding(S::SAMPLE_TYPE, size_of::<D>() == 8) };
        let scale_and_offset = [scale, offset].map(|value| view::to_bits(value) as u64);
        self.follow_samples(route, count, (bytes, Sink::of(dst)), order, scale_and_offset);

        // CPUs differ in the NaNs that they make. Finite parameters make none.
        if scale_and_offset.iter().any(|bits| bits & layout.infinity() == layout.infinity()) {
            let nans = dst.iter_mut().filter(|value| layout.is_nan(view::to_bits(**value) as u64));
            nans.for_each(|value| *value = view::from_bits(layout.nan().into()));
        }
        Ok(())
    }

    /// Scales floats back and writes them as integer samples, as
    /// [`encode_samples`](crate::encode_samples) does. Of the converter's settings only the backend and
    /// the threads apply.
    ///
    /// # Errors
    /// If `bytes` does not hold exactly one `D` for each element of `src`.
    #[inline]
    pub fn encode_samples<S: Arithmetic, D: Sample>(
        self,
        src: &[S],
        order: Endian,
        scale: S,
        offset: S,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        Error::check_bytes(bytes.len(), src.len(), D::SAMPLE_BYTES)?;
        let route = const { encoding(D::SAMPLE_TYPE, size_of::<S>() == 8) };
        let scale_and_offset = [scale, offset].map(|value| view::to_bits(value) as u64);
        let slices = (view::slice_as(src), Sink::of(bytes));
        self.follow_samples(route, src.len(), slices, order, scale_and_offset);
        Ok(())
    }

    #[inline(always)]
    fn follow_samples(
        self,
        route: SampleRoute,
        count: usize,
        (src, dst): (&[u8], &mut [Sink]),
        order: Endian,
        scale_and_offset: [u64; 2],
    ) {
        let (backend, tuning) = self.backend_and_tuning();
        let call = Scaled { backend, order, scale_and_offset };
        self.in_shares(count, src, dst, tuning, |src, dst, _| route(src, dst, call));
    }
}
