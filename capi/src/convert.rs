//! Conversions between float types, and byte swaps.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::slice::from_raw_parts_mut;

use lanecast::Format;

use crate::backend;
use crate::call::{Checked, Span, aligned, guarded, settings, slices, store};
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
    macro_rules! plain {
        ($from:ident, $to:ident) => {
            convert(src, $from, dst, $to, count, null(), null_mut())
        };
    }
    guarded(|| {
        // With the commonest arguments as constants, most checks fold away, which halves a short call.
        // SAFETY: each arm passes the caller's own arguments.
        unsafe {
            match (from, to, options.is_null() && report.is_null()) {
                (LANECAST_F32, LANECAST_F16, true) => plain!(LANECAST_F32, LANECAST_F16),
                (LANECAST_F32, LANECAST_BF16, true) => plain!(LANECAST_F32, LANECAST_BF16),
                (LANECAST_F16, LANECAST_F32, true) => plain!(LANECAST_F16, LANECAST_F32),
                (LANECAST_BF16, LANECAST_F32, true) => plain!(LANECAST_BF16, LANECAST_F32),
                _ => convert(src, from, dst, to, count, options, report),
            }
        }
    })
}

/// # Safety
/// As for `lanecast_convert`.
#[inline(always)]
unsafe fn convert(
    src: *const c_void,
    from: lanecast_dtype,
    dst: *mut c_void,
    to: lanecast_dtype,
    count: usize,
    options: *const lanecast_options,
    report: *mut lanecast_report,
) -> Checked<()> {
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
    // SAFETY: the caller promises the same, and `width` is one width.
    guarded(|| unsafe { swap(src, dst, count, &raw const width, 1) })
}

/// Reverses the bytes of each field in `count` records. `widths` has the bytes of each of a record's
/// `field_count` fields. Give a 1 for each byte of text or of padding.
///
/// `src` and `dst` are as for `lanecast_swap`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_swap_fields(
    src: *const c_void,
    dst: *mut c_void,
    count: usize,
    widths: *const usize,
    field_count: usize,
) -> lanecast_status {
    // SAFETY: the caller promises the same.
    guarded(|| unsafe { swap(src, dst, count, widths, field_count) })
}

/// # Safety
/// As for `lanecast_swap_fields`.
#[inline(always)]
unsafe fn swap(
    src: *const c_void,
    dst: *mut c_void,
    count: usize,
    widths: *const usize,
    field_count: usize,
) -> Checked<()> {
    let listed = Span::new(widths, field_count, size_of::<usize>())?;
    // SAFETY: the caller gives that many widths.
    let ([widths], []) = unsafe { slices([listed], []) }?;
    let widths = aligned::<usize>(widths);
    if widths.is_empty() || widths.contains(&0) {
        return Err(LANECAST_ERROR_WIDTH);
    }
    let bytes = widths.iter().fold(0usize, |sum, &width| sum.saturating_add(width));
    let (read, written) = (Span::new(src, count, bytes)?, Span::new(dst, count, bytes)?);
    let (converter, in_place) = (backend::converter(), read == written);
    // SAFETY: the caller gives that much memory at each pointer.
    let ([src, _], [dst]) =
        unsafe { slices([if in_place { listed } else { read }, listed], [written]) }?;
    if in_place {
        // SAFETY: the same bytes, which are initialised, since they are the source too.
        let records = unsafe { from_raw_parts_mut(dst.as_mut_ptr().cast(), dst.len()) };
        return converter.swap_fields_in_place(records, &widths).map_err(status);
    }
    converter.swap_fields(src, dst, &widths).map_err(status)
}
