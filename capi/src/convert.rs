//! Conversions between float types, and byte swaps.

use std::ffi::c_void;
use std::slice::from_raw_parts_mut;

use lanecast::Format;

use crate::backend;
use crate::call::{Span, guarded, settings, slices, store};
use crate::types::*;

/// Converts `count` values, each rounded once.
///
/// `src` and `dst` each have room for that many, and do not overlap. They may be null if `count` is 0.
/// `options` may be null for the defaults. `report` may be null, which is faster.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_convert(
    src: *const c_void,
    from: lanecast_dtype,
    dst: *mut c_void,
    to: lanecast_dtype,
    count: usize,
    options: *const lanecast_options,
    report: *mut lanecast_report,
) -> lanecast_status {
    guarded(|| {
        // SAFETY: it is null or points to options.
        let (converter, endians) = unsafe { settings(options) }?;
        let (from, to) = (format(from, endians[0])?, format(to, endians[1])?);
        let read = [Span::new(src, count, from.dtype().size())?];
        let written = [Span::new(dst, count, to.dtype().size())?, Span::optional(report)?];
        // SAFETY: the caller gives that much memory at each pointer.
        let ([src], [dst, report]) = unsafe { slices(read, written) }?;
        if report.is_empty() {
            return converter.convert_bytes_uninit(src, from, dst, to).map(drop).map_err(status);
        }
        let (_, counts) = converter.transcode_uninit(src, from, dst, to).map_err(status)?;
        store(report, lanecast_report::from(counts));
        Ok(())
    })
}

/// Converts a matrix of `rows` and `columns`, and writes its transpose, which has `columns` rows.
///
/// A stride counts the values from the start of one row to that of the next. With no gaps,
/// `src_stride` is `columns` and `dst_stride` is `rows`. The gaps keep their bytes, but belong to their
/// matrix: they must not overlap the other one, and no other thread may write to them meanwhile.
/// `options` may be null for the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_convert_transposed(
    src: *const c_void,
    from: lanecast_dtype,
    src_stride: usize,
    dst: *mut c_void,
    to: lanecast_dtype,
    dst_stride: usize,
    rows: usize,
    columns: usize,
    options: *const lanecast_options,
) -> lanecast_status {
    guarded(|| {
        // SAFETY: it is null or points to options.
        let (converter, endians) = unsafe { settings(options) }?;
        let (from, to) = (format(from, endians[0])?, format(to, endians[1])?);
        let span = |start: *const c_void, format: Format, [rows, columns, stride]: [usize; 3]| {
            let count = rows.saturating_sub(1).saturating_mul(stride).saturating_add(columns);
            Span::new(
                start,
                if rows == 0 || columns == 0 { 0 } else { count },
                format.dtype().size(),
            )
        };
        let read = [span(src, from, [rows, columns, src_stride])?];
        // SAFETY: the caller gives that much memory at each pointer.
        let ([src], [dst]) =
            unsafe { slices(read, [span(dst, to, [columns, rows, dst_stride])?]) }?;
        converter
            .convert_bytes_transposed(src, from, dst, to, [rows, columns], [src_stride, dst_stride])
            .map_err(status)
    })
}

/// Reverses the bytes of each of `count` elements of `width` bytes. Any width but 0 works.
///
/// `src` and `dst` each have room for that many. They are equal, or else do not overlap. They may be
/// null if `count` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_swap(
    src: *const c_void,
    dst: *mut c_void,
    count: usize,
    width: usize,
) -> lanecast_status {
    guarded(|| {
        if width == 0 {
            return Err(LANECAST_ERROR_WIDTH);
        }
        let converter = backend::converter();
        let (read, written) = (Span::new(src, count, width)?, Span::new(dst, count, width)?);
        if count > 0 && read == written {
            // SAFETY: the caller gives that many bytes, and they are the source too.
            let bytes = unsafe { from_raw_parts_mut(dst.cast(), count * width) };
            return converter.swap_raw_in_place(bytes, width).map_err(status);
        }
        // SAFETY: the caller gives that much memory at each pointer.
        let ([src], [dst]) = unsafe { slices([read], [written]) }?;
        converter.swap_raw(src, dst, width).map_err(status)
    })
}
