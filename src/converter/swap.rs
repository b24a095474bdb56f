//! Byte swaps of slices.

use super::Converter;
use crate::dispatch::backend::Backend;
use crate::dispatch::{fields, routes};
use crate::tuning::Tuning;
use crate::types::element::Element;
use crate::types::error::Error;
use crate::types::record::Record;
use crate::types::request::Request;
use crate::types::view::{self, OutputByte, Sink};

/// # Byte order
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
        self.swap_fields(src, dst, &[width])
    }

    /// [`swap_raw_in_place`](crate::swap_raw_in_place) on this converter's backend.
    ///
    /// # Errors
    /// If `width` is 0, or `bytes` is not a whole number of elements.
    #[inline]
    pub fn swap_raw_in_place(self, bytes: &mut [u8], width: usize) -> Result<(), Error> {
        self.swap_fields_in_place(bytes, &[width])
    }

    /// [`swap_fields`](crate::swap_fields) on this converter's backend.
    ///
    /// # Errors
    /// If there is no field, a width is 0, `src` is not a whole number of records, or the lengths differ.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub fn swap_fields(
        self,
        src: &[u8],
        dst: &mut [impl OutputByte],
        widths: &[usize],
    ) -> Result<(), Error> {
        let (record, dst) = (Record::new(widths)?, Sink::of_output(dst));
        let count = Error::count_elements(src.len(), record.bytes)?;
        Error::check_lengths(src.len(), dst.len())?;
        if let Some(route) = record.only_width().and_then(routes::swap) {
            self.follow(route, src.len() / record.widest, src, dst, Request::PLAIN);
            return Ok(());
        }
        let (backend, tuning) = self.backend_and_tuning();
        self.in_shares(count, src, dst, tuning, |src, dst, _| {
            fields::swap(src, dst, record, backend)
        });
        Ok(())
    }

    /// [`swap_fields_in_place`](crate::swap_fields_in_place) on this converter's backend.
    ///
    /// # Errors
    /// If there is no field, a width is 0, or `bytes` is not a whole number of records.
    #[inline]
    pub fn swap_fields_in_place(self, bytes: &mut [u8], widths: &[usize]) -> Result<(), Error> {
        let record = Record::new(widths)?;
        Error::count_elements(bytes.len(), record.bytes)?;
        match record.only_width().and_then(routes::swap_in_place) {
            Some(route) => self.follow_in_place(route, bytes, record.widest),
            None => self.follow_in_place(
                |bytes, backend, _| fields::swap_in_place(bytes, record, backend),
                bytes,
                record.bytes,
            ),
        }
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
        if let Some(team) = self.threads.team(2 * bytes.len()) {
            let work = |part: &mut [u8], tuning: &Tuning| route(part, backend, tuning);
            return super::parallel::follow_in_place(&work, (team, width), bytes, tuning);
        }
        route(bytes, backend, tuning);
    }
}
