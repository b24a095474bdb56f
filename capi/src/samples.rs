//! Between integer samples and scaled floats.

use std::ffi::c_void;

use lanecast::{Dtype, Format, SampleCoding, SampleType};

use crate::about::lanecast_dtype_size;
use crate::backend;
use crate::call::{Checked, Span, guarded, settings, slices};
use crate::types::*;

/// Writes `sample * scale + offset` for each of `count` samples.
///
/// `from` is one of the types from `LANECAST_I8` to `LANECAST_U24`. `to` is `LANECAST_F32` or
/// `LANECAST_F64`, and `scale`, `offset` and each step are rounded to that type, but 32-bit samples are
/// computed as doubles and rounded once. `src` and `dst` do not overlap. Of `options`, which may be null,
/// only the byte orders are used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_decode_samples(
    src: *const c_void,
    from: lanecast_dtype,
    dst: *mut c_void,
    to: lanecast_dtype,
    count: usize,
    scale: f64,
    offset: f64,
    options: *const lanecast_options,
) -> lanecast_status {
    // SAFETY: the caller promises what it needs.
    guarded(|| unsafe { run(Way::Decode, (src, dst, options), [from, to], count, [scale, offset]) })
}

/// Writes the sample nearest to `(value - offset) / scale` for each of `count` values. It is clamped
/// to the samples' range, and a NaN gives 0.
///
/// The arguments are those of `lanecast_decode_samples`, with the floats as the source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_encode_samples(
    src: *const c_void,
    from: lanecast_dtype,
    dst: *mut c_void,
    to: lanecast_dtype,
    count: usize,
    scale: f64,
    offset: f64,
    options: *const lanecast_options,
) -> lanecast_status {
    // SAFETY: the caller promises what it needs.
    guarded(|| unsafe { run(Way::Encode, (src, dst, options), [from, to], count, [scale, offset]) })
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Decode,
    Encode,
}

/// # Safety
/// The pointers are as the two functions above ask.
unsafe fn run(
    way: Way,
    (src, dst, options): (*const c_void, *mut c_void, *const lanecast_options),
    types: [lanecast_dtype; 2],
    count: usize,
    [scale, offset]: [f64; 2],
) -> Checked<()> {
    let [of_samples, of_floats] = if way == Way::Decode { [0, 1] } else { [1, 0] };
    let sample = match types[of_samples] {
        LANECAST_I8 => SampleType::I8,
        LANECAST_U8 => SampleType::U8,
        LANECAST_I16 => SampleType::I16,
        LANECAST_U16 => SampleType::U16,
        LANECAST_I24 => SampleType::I24,
        LANECAST_U24 => SampleType::U24,
        LANECAST_I32 => SampleType::I32,
        LANECAST_U32 => SampleType::U32,
        _ => return Err(LANECAST_ERROR_DTYPE),
    };
    let float = match types[of_floats] {
        LANECAST_F32 => Dtype::F32,
        LANECAST_F64 => Dtype::F64,
        _ => return Err(LANECAST_ERROR_DTYPE),
    };
    let widths = types.map(|dtype| lanecast_dtype_size(dtype));
    // SAFETY: it is null or points to options.
    let (_, endians) = unsafe { settings(options) }?;
    let (read, written) = (Span::new(src, count, widths[0])?, Span::new(dst, count, widths[1])?);
    // SAFETY: the caller gives that much memory at each pointer.
    let ([src], [dst]) = unsafe { slices([read], [written]) }?;
    let coding = SampleCoding::new(sample, endians[of_samples], scale, offset);
    let floats = Format::new(float, endians[of_floats]);
    match way {
        Way::Decode => coding.decode(backend::converter(), src, dst, floats),
        Way::Encode => coding.encode(backend::converter(), src, floats, dst),
    }
    .map_err(status)
}
