//! lanecast for C and C++. cbindgen writes `include/lanecast.h` from these files.
#![expect(unsafe_code, reason = "takes pointers from C")]
#![expect(
    clippy::missing_safety_doc,
    reason = "the comments are a C header's, and say what each pointer needs"
)]

mod types;

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::LazyLock;

use lanecast::{Backend, Format, Report};

pub use types::*;

type Checked<T> = Result<T, lanecast_status>;

fn guarded(call: impl FnOnce() -> Checked<()>) -> lanecast_status {
    let result = catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(LANECAST_ERROR_INTERNAL));
    result.err().unwrap_or(LANECAST_OK)
}

/// The addresses of `count` elements.
fn span<T>(start: *const T, count: usize, width: usize) -> Checked<Range<usize>> {
    if start.is_null() && count > 0 {
        return Err(LANECAST_ERROR_NULL);
    }
    let len = count.checked_mul(width).filter(|&len| isize::try_from(len).is_ok());
    let end = len.and_then(|len| start.addr().checked_add(len)).ok_or(LANECAST_ERROR_SIZE)?;
    Ok(start.addr()..end)
}

fn check_apart(a: &Range<usize>, b: &Range<usize>) -> Checked<()> {
    if a.start.max(b.start) < a.end.min(b.end) { Err(LANECAST_ERROR_OVERLAP) } else { Ok(()) }
}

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
        let options = match options.is_null() {
            true => lanecast_options::default(),
            // SAFETY: it points to options, which are any bytes.
            false => unsafe { options.read_unaligned() },
        };
        let converter = converter(&options)?;
        let from = Format::new(dtype(from)?, endian(options.src_endian)?);
        let to = Format::new(dtype(to)?, endian(options.dst_endian)?);
        let (read, written) =
            (span(src, count, from.dtype().size())?, span(dst, count, to.dtype().size())?);
        let reported = span(report, usize::from(!report.is_null()), size_of::<lanecast_report>())?;
        check_apart(&read, &written)
            .and(check_apart(&read, &reported))
            .and(check_apart(&written, &reported))?;

        let counts = if count == 0 {
            Ok(Report::default())
        } else {
            // SAFETY: the caller gives that much memory at each pointer, and none of it overlaps. The
            // destination is taken as uninitialised.
            let (src, dst) = unsafe {
                (
                    from_raw_parts(src.cast(), read.len()),
                    from_raw_parts_mut(dst.cast(), written.len()),
                )
            };
            match report.is_null() {
                true => {
                    converter.convert_bytes_uninit(src, from, dst, to).map(|_| Report::default())
                }
                false => converter.transcode_uninit(src, from, dst, to).map(|(_, counts)| counts),
            }
        };
        let Report { nan, overflowed, underflowed, inexact, .. } =
            counts.or(Err(LANECAST_ERROR_INTERNAL))?;
        if !report.is_null() {
            let [nan, overflowed, underflowed, inexact] =
                [nan, overflowed, underflowed, inexact].map(|count| count as u64);
            // SAFETY: it points to room for a report.
            unsafe {
                report.write_unaligned(lanecast_report {
                    nan,
                    overflowed,
                    underflowed,
                    inexact,
                    reserved: [0; _],
                })
            };
        }
        Ok(())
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
        let (read, written) = (span(src, count, width)?, span(dst, count, width)?);
        let (is_copy, len) = (read != written, read.len());
        if is_copy {
            check_apart(&read, &written)?;
        }
        // SAFETY: the caller gives that much memory at each pointer. `src` is used only if it lies apart,
        // and `dst` is then taken as uninitialised.
        let swapped = unsafe {
            match (count, is_copy) {
                (0, _) => Ok(()),
                (_, true) => {
                    let dst = from_raw_parts_mut(dst.cast::<MaybeUninit<u8>>(), len);
                    lanecast::swap_raw(from_raw_parts(src.cast(), len), dst, width)
                }
                (_, false) => {
                    lanecast::swap_raw_in_place(from_raw_parts_mut(dst.cast(), len), width)
                }
            }
        };
        swapped.or(Err(LANECAST_ERROR_INTERNAL))
    })
}

/// What a status means. It is never null, and lasts as long as the library is loaded.
#[unsafe(no_mangle)]
pub extern "C" fn lanecast_status_message(status: lanecast_status) -> *const c_char {
    message(status).as_ptr()
}

/// The name of the backend that this CPU gets, such as "avx2". It lasts as long as the library is loaded.
#[unsafe(no_mangle)]
pub extern "C" fn lanecast_backend() -> *const c_char {
    static NAME: LazyLock<CString> =
        LazyLock::new(|| CString::new(Backend::best().name()).unwrap_or_default());
    NAME.as_ptr()
}
