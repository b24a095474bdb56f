//! Integer samples to scaled floats.

use super::Converter;
use crate::dispatch::samples::{Scaled, route};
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
        let route = const { route(S::SAMPLE_TYPE, size_of::<D>() == 8) };
        let scale_and_offset = [scale, offset].map(|value| view::to_bits(value) as u64);
        let (backend, tuning) = self.backend_and_tuning();
        let call = Scaled { backend, order, scale_and_offset };
        self.in_shares(count, bytes, Sink::of(dst), tuning, |src, dst, _| route(src, dst, call));

        // CPUs differ in the NaNs that they make. Finite parameters make none.
        if scale_and_offset.iter().any(|bits| bits & layout.infinity() == layout.infinity()) {
            let nans = dst.iter_mut().filter(|value| layout.is_nan(view::to_bits(**value) as u64));
            nans.for_each(|value| *value = view::from_bits(layout.nan().into()));
        }
        Ok(())
    }
}
