//! Between integer samples and scaled floats.

use super::Converter;
use crate::dispatch::samples::{SampleRoute, Scaled, decoding, encoding};
#[cfg(feature = "rayon")]
use crate::threads::Threads;
use crate::types::dtype::{Dtype, Endian};
use crate::types::error::Error;
use crate::types::sample::{Arithmetic, Sample};
use crate::types::view::{self, Sink};

/// # Scaled integer samples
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
        self.read_samples::<S, D>(bytes, order, [scale, offset], Sink::of(dst))?;
        settle_nans(dst, [scale, offset]);
        Ok(())
    }

    /// Writes all of `dst`, or else none of it. [`settle_nans`] must follow.
    #[inline]
    pub(super) fn read_samples<S: Sample, D: Arithmetic>(
        self,
        bytes: &[u8],
        order: Endian,
        scale_and_offset: [D; 2],
        dst: &mut [Sink],
    ) -> Result<(), Error> {
        let count = dst.len() / size_of::<D>();
        Error::check_bytes(bytes.len(), count, S::SAMPLE_BYTES)?;
        let route = const { decoding(S::SAMPLE_TYPE, size_of::<D>() == 8) };
        self.follow_samples(route, count, (bytes, dst), order, scale_and_offset.map(D::to_f64));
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
        self.write_samples::<S, D>(src, order, [scale, offset], Sink::of(bytes))
    }

    /// Writes all of `dst`, or else none of it.
    #[inline]
    pub(super) fn write_samples<S: Arithmetic, D: Sample>(
        self,
        src: &[S],
        order: Endian,
        scale_and_offset: [S; 2],
        dst: &mut [Sink],
    ) -> Result<(), Error> {
        Error::check_bytes(dst.len(), src.len(), D::SAMPLE_BYTES)?;
        let route = const { encoding(D::SAMPLE_TYPE, size_of::<S>() == 8) };
        self.follow_samples(
            route,
            src.len(),
            (view::slice_as(src), dst),
            order,
            scale_and_offset.map(S::to_f64),
        );
        Ok(())
    }

    #[inline(always)]
    pub(super) fn follow_samples(
        self,
        route: SampleRoute,
        count: usize,
        (src, dst): (&[u8], &mut [Sink]),
        order: Endian,
        scale_and_offset: [f64; 2],
    ) {
        let (backend, tuning) = self.backend_and_tuning();
        let (call, converter) = (Scaled { backend, order, scale_and_offset }, self);
        #[cfg(feature = "rayon")]
        let converter = match self.threads == Threads::ONE || !are_tiny(scale_and_offset) {
            true => converter,
            false => converter.alone(),
        };
        converter.in_shares(count, src, dst, tuning, |src, dst, _| route(src, dst, call));
    }
}

/// Only under so tiny a scale or offset can a result depend on whether a thread flushes subnormals. Other
/// threads may be set otherwise than the caller's.
#[cfg(feature = "rayon")]
#[inline]
fn are_tiny(scale_and_offset: [f64; 2]) -> bool {
    let [scale, offset] = scale_and_offset.map(f64::abs);
    scale < 1e-25 || (offset.to_bits() != 0 && offset < 1e-25)
}

/// CPUs differ in the NaNs that they make. Finite parameters make none.
#[inline]
pub(super) fn settle_nans<D: Arithmetic>(dst: &mut [D], scale_and_offset: [D; 2]) {
    let (layout, bits) =
        (const { Dtype::of::<D>().layout() }, |value: D| view::to_bits(value) as u64);
    if scale_and_offset
        .into_iter()
        .any(|value| bits(value) & layout.infinity() == layout.infinity())
    {
        let nans = dst.iter_mut().filter(|value| layout.is_nan(bits(**value)));
        nans.for_each(|value| *value = view::from_bits(layout.nan().into()));
    }
}
