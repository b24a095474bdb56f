//! Byte swaps of slices.

use super::Converter;
use crate::dispatch::backend::Backend;
use crate::dispatch::routes;
use crate::tuning::Tuning;
use crate::types::element::Element;
use crate::types::error::Error;
use crate::types::request::Request;
use crate::types::view::{self, OutputByte, Sink};

impl Converter {
    /// [`swap_bytes`](crate::swap_bytes) on this converter's backend.
    ///
    /// # Errors
    /// If the lengths differ.
    #[inline]
    pub fn swap_bytes<T: Element>(self, src: &[T], dst: &mut [T]) -> Result<(), Error> {
        Error::check_lengths(src.len(), dst.len())?;
        let route = const { routes::swap(size_of::<T>()).unwrap() };
        self.follow(route, src.len(), view::slice_as(src), Sink::of(dst), Request::PLAIN);
        Ok(())
    }

    /// [`swap_bytes_in_place`](crate::swap_bytes_in_place) on this converter's backend.
    #[inline]
    pub fn swap_bytes_in_place<T: Element>(self, data: &mut [T]) {
        let route = const { routes::swap_in_place(size_of::<T>()).unwrap() };
        self.follow_in_place(route, view::slice_as_mut(data), size_of::<T>());
    }

    /// [`swap_raw`](crate::swap_raw) on this converter's backend.
    ///
    /// # Errors
    /// If `width` is 0, `src` is not a whole number of elements, or the lengths differ.
    #[inline]
    pub fn swap_raw(
        self,
        src: &[u8],
        dst: &mut [impl OutputByte],
        width: usize,
    ) -> Result<(), Error> {
        let (count, dst) = (Error::count_elements(src.len(), width)?, Sink::of_output(dst));
        Error::check_lengths(src.len(), dst.len())?;
        if let Some(route) = routes::swap(width) {
            self.follow(route, count, src, dst, Request::PLAIN);
            return Ok(());
        }
        self.in_shares(count, src, dst, self.backend_and_tuning().1, |src, dst, _| {
            for (src, dst) in src.chunks_exact(width).zip(dst.chunks_exact_mut(width)) {
                src.rchunks(1)
                    .zip(dst.chunks_mut(1))
                    .for_each(|(byte, place)| Sink::copy(byte, place));
            }
        });
        Ok(())
    }

    /// [`swap_raw_in_place`](crate::swap_raw_in_place) on this converter's backend.
    ///
    /// # Errors
    /// If `width` is 0, or `bytes` is not a whole number of elements.
    #[inline]
    pub fn swap_raw_in_place(self, bytes: &mut [u8], width: usize) -> Result<(), Error> {
        Error::count_elements(bytes.len(), width)?;
        let route = |bytes: &mut [u8], backend, tuning: &Tuning| match routes::swap_in_place(width)
        {
            Some(route) => route(bytes, backend, tuning),
            None => bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse),
        };
        self.follow_in_place(route, bytes, width);
        Ok(())
    }

    #[inline(always)]
    #[cfg_attr(not(feature = "rayon"), expect(unused_variables))]
    fn follow_in_place(
        self,
        route: impl Fn(&mut [u8], Backend, &Tuning) + Sync,
        bytes: &mut [u8],
        width: usize,
    ) {
        let (backend, tuning) = self.backend_and_tuning();
        #[cfg(feature = "rayon")]
        if let Some(share) = self.share(bytes.len() / width, 2 * bytes.len()) {
            return super::parallel::follow_in_place(
                &|part| route(part, backend, tuning),
                bytes,
                share * width,
            );
        }
        route(bytes, backend, tuning);
    }
}
