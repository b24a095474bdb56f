//! Conversions from and to raw bytes, in either order and at any alignment.

use super::Converter;
use crate::dispatch::routes::{self, Routes};
use crate::types::dtype::{Endian, Format};
use crate::types::element::CastTo;
use crate::types::encoding::Foreign;
use crate::types::error::Error;
use crate::types::report::Report;
use crate::types::request::Request;
use crate::types::view::{self, Sink};

/// # Converting from and to bytes
impl Converter {
    /// Reads values of type `S` from `bytes` and converts them into `dst`, as
    /// [`decode`](crate::decode) does with the default options.
    ///
    /// # Errors
    /// If `bytes` does not hold exactly one `S` for each element of `dst`.
    #[inline]
    pub fn decode<S: CastTo<D>, D>(
        self,
        bytes: &[u8],
        order: Endian,
        dst: &mut [D],
    ) -> Result<(), Error> {
        Error::check_bytes(bytes.len(), dst.len(), size_of::<S>())?;
        let request = Request { foreign: Foreign::new(order, Endian::NATIVE), ..Request::PLAIN };
        self.cast::<S, S::CastTarget>(bytes, Sink::of(S::as_cast_target(dst)), request);
        Ok(())
    }

    /// Converts `src` to type `D` and writes the results to `bytes`, as [`encode`](crate::encode)
    /// does with the default options.
    ///
    /// # Errors
    /// If `bytes` does not hold exactly one `D` for each element of `src`.
    #[inline]
    pub fn encode<S: CastTo<D>, D>(
        self,
        src: &[S],
        order: Endian,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        Error::check_bytes(bytes.len(), src.len(), size_of::<D>())?;
        let request = Request { foreign: Foreign::new(Endian::NATIVE, order), ..Request::PLAIN };
        self.cast::<S, S::CastTarget>(view::slice_as(src), Sink::of(bytes), request);
        Ok(())
    }

    /// Converts bytes to bytes between formats that are known only at run time, and counts what
    /// was lost. Calling this links the kernels of all pairs.
    ///
    /// ```
    /// use lanecast::{Converter, Dtype, Endian, Format};
    ///
    /// let from = Format::new(Dtype::F32, Endian::Big);
    /// let to = Format::new(Dtype::Bf16, Endian::Little);
    /// let mut bytes = [0; 2];
    /// let report = Converter::new().transcode(&0.1f32.to_be_bytes(), from, &mut bytes, to)?;
    /// assert_eq!((bytes, report.inexact), ([0xCD, 0x3D], 1));
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `src` is not a whole number of values, or `dst` is not the size of as many results.
    #[inline]
    pub fn transcode(
        self,
        src: &[u8],
        from: Format,
        dst: &mut [u8],
        to: Format,
    ) -> Result<Report, Error> {
        self.count_bytes(src, from, Sink::of(dst), to)
    }

    /// Writes all of `dst`, or else none of it.
    #[inline]
    pub(super) fn count_bytes(
        self,
        src: &[u8],
        from: Format,
        dst: &mut [Sink],
        to: Format,
    ) -> Result<Report, Error> {
        let (count, foreign) = check_formats(src, from, dst, to)?;
        let route = routes::general_conversion(from.dtype(), to.dtype());
        let request = Request { foreign, ..Request::REPORT.for_pair(from.dtype(), to.dtype()) };
        Ok(self.follow(route, count, src, dst, request))
    }

    /// As [`transcode`](Self::transcode), but faster, since nothing is counted.
    ///
    /// ```
    /// use lanecast::{Converter, Endian, Format};
    ///
    /// let from = Format::new("bf16".parse()?, Endian::Big);
    /// let to = Format::new("f8e4m3".parse()?, Endian::NATIVE);
    /// let mut bytes = [0];
    /// Converter::new().convert_bytes(&[0x3F, 0x80], from, &mut bytes, to)?;
    /// assert_eq!(bytes, [0x38]);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `src` is not a whole number of values, or `dst` is not the size of as many results.
    #[inline]
    pub fn convert_bytes(
        self,
        src: &[u8],
        from: Format,
        dst: &mut [u8],
        to: Format,
    ) -> Result<(), Error> {
        self.cast_bytes(src, from, Sink::of(dst), to)
    }

    /// Writes all of `dst`, or else none of it.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(crate) fn cast_bytes(
        self,
        src: &[u8],
        from: Format,
        dst: &mut [Sink],
        to: Format,
    ) -> Result<(), Error> {
        let (count, foreign) = check_formats(src, from, dst, to)?;
        let routes = Routes::between(from.dtype(), to.dtype());
        self.pick_route(routes, count, src, dst, Request { foreign, ..Request::PLAIN });
        Ok(())
    }
}

/// Returns the number of values, and which sides need a swap.
#[inline]
fn check_formats<T>(
    src: &[u8],
    from: Format,
    dst: &[T],
    to: Format,
) -> Result<(usize, Foreign), Error> {
    let count = Error::count_elements(src.len(), from.dtype().size())?;
    Error::check_bytes(dst.len(), count, to.dtype().size())?;
    Ok((count, Foreign::new(from.endian(), to.endian())))
}
