//! Conversions into memory that holds nothing yet.
#![expect(unsafe_code, reason = "vouches that a conversion wrote its whole destination")]

#[cfg(feature = "alloc")]
use alloc::vec::Vec;
use core::mem::MaybeUninit;

use super::Converter;
use super::samples::settle_nans;
use crate::types::dtype::{Endian, Format};
use crate::types::element::Float;
use crate::types::error::Error;
use crate::types::report::Report;
use crate::types::request::Request;
use crate::types::sample::{Arithmetic, Sample};
use crate::types::view::{self, Sink};
#[cfg(feature = "alloc")]
use crate::types::{element::CastTo, element::Element, encoding::Foreign};

/// # New and uninitialised results
impl Converter {
    /// Converts into uninitialised memory, and returns that memory as values.
    ///
    /// ```
    /// use core::mem::MaybeUninit;
    /// use lanecast::{Converter, F16};
    ///
    /// let mut buffer = [MaybeUninit::<f32>::uninit(); 2];
    /// let singles = Converter::new().convert_uninit(&[F16::ONE, F16::MAX], &mut buffer)?;
    /// assert_eq!(singles, [1.0, 65504.0]);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths differ.
    #[inline]
    pub fn convert_uninit<'a, S: Float, D: Float>(
        self,
        src: &[S],
        dst: &'a mut [MaybeUninit<D>],
    ) -> Result<&'a mut [D], Error> {
        Error::check_lengths(src.len(), dst.len())?;
        self.cast::<S, D>(view::slice_as(src), Sink::of_uninit(dst), Request::PLAIN);
        // SAFETY: the lengths are equal, so `cast` wrote every element.
        Ok(unsafe { core::slice::from_raw_parts_mut(dst.as_mut_ptr().cast(), dst.len()) })
    }

    /// As [`convert_bytes`](Self::convert_bytes), into uninitialised memory, which it returns as bytes.
    ///
    /// ```
    /// use core::mem::MaybeUninit;
    /// use lanecast::{Converter, Dtype, Endian, Format};
    ///
    /// let [from, to] = [Dtype::F8E5M2, Dtype::F16].map(|dtype| Format::new(dtype, Endian::Big));
    /// let mut buffer = [MaybeUninit::uninit(); 2];
    /// assert_eq!(Converter::new().convert_bytes_uninit(&[0x3C], from, &mut buffer, to)?, [0x3C, 0]);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `src` is not a whole number of values, or `dst` is not the size of as many results.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub fn convert_bytes_uninit<'a>(
        self,
        src: &[u8],
        from: Format,
        dst: &'a mut [MaybeUninit<u8>],
        to: Format,
    ) -> Result<&'a mut [u8], Error> {
        self.cast_bytes(src, from, Sink::of_uninit(dst), to)?;
        // SAFETY: `cast_bytes` succeeded, so it wrote every byte.
        Ok(unsafe { core::slice::from_raw_parts_mut(dst.as_mut_ptr().cast(), dst.len()) })
    }

    /// As [`transcode`](Self::transcode), into uninitialised memory, all of which it writes.
    ///
    /// ```
    /// use core::mem::MaybeUninit;
    /// use lanecast::{Converter, Dtype, Endian, Format};
    ///
    /// let [from, to] = [Dtype::F32, Dtype::F16].map(|dtype| Format::new(dtype, Endian::Big));
    /// let mut buffer = [MaybeUninit::uninit(); 2];
    /// let (bytes, report) =
    ///     Converter::new().transcode_uninit(&1e6f32.to_be_bytes(), from, &mut buffer, to)?;
    /// assert_eq!((&*bytes, report.overflowed), (&[0x7C, 0][..], 1));
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `src` is not a whole number of values, or `dst` is not the size of as many results.
    #[inline]
    pub fn transcode_uninit<'a>(
        self,
        src: &[u8],
        from: Format,
        dst: &'a mut [MaybeUninit<u8>],
        to: Format,
    ) -> Result<(&'a mut [u8], Report), Error> {
        let report = self.count_bytes(src, from, Sink::of_uninit(dst), to)?;
        // SAFETY: `count_bytes` succeeded, so it wrote every byte.
        Ok((unsafe { core::slice::from_raw_parts_mut(dst.as_mut_ptr().cast(), dst.len()) }, report))
    }

    /// As [`decode_samples`](Self::decode_samples), into uninitialised memory, which it returns as values.
    ///
    /// ```
    /// use lanecast::{Converter, Endian};
    ///
    /// let mut room = [core::mem::MaybeUninit::uninit(); 2];
    /// let values = Converter::new().decode_samples_uninit::<i8, f32>(&[3, 0xFF], Endian::Big, 0.5, 0.0, &mut room)?;
    /// assert_eq!(values, [1.5, -0.5]);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `bytes` does not hold exactly one `S` for each element of `dst`.
    #[inline]
    pub fn decode_samples_uninit<'a, S: Sample, D: Arithmetic>(
        self,
        bytes: &[u8],
        order: Endian,
        scale: D,
        offset: D,
        dst: &'a mut [MaybeUninit<D>],
    ) -> Result<&'a mut [D], Error> {
        self.read_samples::<S, D>(bytes, order, [scale, offset], Sink::of_uninit(dst))?;
        // SAFETY: `read_samples` succeeded, so it wrote every element.
        let values = unsafe { core::slice::from_raw_parts_mut(dst.as_mut_ptr().cast(), dst.len()) };
        settle_nans(values, [scale, offset]);
        Ok(values)
    }

    /// As [`encode_samples`](Self::encode_samples), into uninitialised memory, which it returns as bytes.
    ///
    /// ```
    /// use lanecast::{Converter, Endian};
    ///
    /// let mut room = [core::mem::MaybeUninit::uninit(); 2];
    /// let bytes = Converter::new().encode_samples_uninit::<f32, i8>(&[1.5, -0.5], Endian::Big, 0.5, 0.0, &mut room)?;
    /// assert_eq!(bytes, [3, 0xFF]);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `bytes` does not hold exactly one `D` for each element of `src`.
    #[inline]
    pub fn encode_samples_uninit<'a, S: Arithmetic, D: Sample>(
        self,
        src: &[S],
        order: Endian,
        scale: S,
        offset: S,
        bytes: &'a mut [MaybeUninit<u8>],
    ) -> Result<&'a mut [u8], Error> {
        self.write_samples::<S, D>(src, order, [scale, offset], Sink::of_uninit(bytes))?;
        // SAFETY: `write_samples` succeeded, so it wrote every byte.
        Ok(unsafe { core::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len()) })
    }

    /// Converts into a new vector, as [`convert_to_vec`](crate::convert_to_vec) does with the
    /// default options.
    #[cfg(feature = "alloc")]
    #[inline]
    pub fn convert_to_vec<S: Float, D: Float>(self, src: &[S]) -> Vec<D> {
        self.cast_to_vec::<S, D>(view::slice_as(src), Request::CACHED)
    }

    /// Reads values of type `S` into a new vector, as [`decode_to_vec`](crate::decode_to_vec) does with
    /// the default options.
    ///
    /// # Errors
    /// If `bytes` is not a whole number of `S`.
    #[cfg(feature = "alloc")]
    #[inline]
    pub fn decode_to_vec<S: CastTo<D>, D>(
        self,
        bytes: &[u8],
        order: Endian,
    ) -> Result<Vec<D>, Error> {
        Error::count_elements(bytes.len(), size_of::<S>())?;
        let request = Request { foreign: Foreign::new(order, Endian::NATIVE), ..Request::CACHED };
        Ok(S::from_cast_targets(self.cast_to_vec::<S, S::CastTarget>(bytes, request)))
    }

    /// `src` is a whole number of `S`.
    #[cfg(feature = "alloc")]
    #[inline(always)]
    fn cast_to_vec<S: Element, D: Element>(self, src: &[u8], request: Request) -> Vec<D> {
        let count = src.len() / size_of::<S>();
        let mut converted = Vec::with_capacity(count);
        self.cast::<S, D>(
            src,
            Sink::of_uninit(&mut converted.spare_capacity_mut()[..count]),
            request,
        );
        // SAFETY: `cast` wrote that many elements.
        unsafe { converted.set_len(count) };
        converted
    }
}
