//! Between integer samples and scaled floats.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use bytemuck::{Pod, cast_slice, cast_slice_mut, try_cast_slice};
use lanecast::{Arithmetic, Converter, Dtype, Endian, Error, Format, I24, Sample, U24};

use crate::about::lanecast_dtype_size;
use crate::backend;
use crate::call::{Checked, Room, Span, guarded, settings, slices};
use crate::types::*;

/// The floats in a buffer, through which those pass that are not aligned, or not in native order.
const BUFFERED: usize = 1024;

/// Writes `sample * scale + offset` for each of `count` samples.
///
/// `from` is one of the types from `LANECAST_I8` to `LANECAST_U24`. `to` is `LANECAST_F32` or
/// `LANECAST_F64`, and `scale`, `offset` and each step are rounded to that type. `src` and `dst` do not
/// overlap. Of `options`, which may be null, only the byte orders are used.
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
    guarded(|| unsafe {
        run(coders(from, to)?[0], (src, dst, options), [from, to], count, [scale, offset])
    })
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
    guarded(|| unsafe {
        run(coders(to, from)?[1], (src, dst, options), [from, to], count, [scale, offset])
    })
}

/// The pairs have the source's and then the destination's.
struct SampleCall {
    converter: Converter,
    endians: [Endian; 2],
    widths: [usize; 2],
    scale_and_offset: [f64; 2],
}

type SampleCoder = fn(SampleCall, &[u8], &mut Room) -> Result<(), Error>;

/// # Safety
/// The pointers are as the two functions above ask.
unsafe fn run(
    coder: SampleCoder,
    (src, dst, options): (*const c_void, *mut c_void, *const lanecast_options),
    types: [lanecast_dtype; 2],
    count: usize,
    scale_and_offset: [f64; 2],
) -> Checked<()> {
    let widths = types.map(|dtype| lanecast_dtype_size(dtype));
    // SAFETY: it is null or points to options.
    let (_, endians) = unsafe { settings(options) }?;
    let (read, written) = (Span::new(src, count, widths[0])?, Span::new(dst, count, widths[1])?);
    // SAFETY: the caller gives that much memory at each pointer.
    let ([src], [dst]) = unsafe { slices([read], [written]) }?;
    let converter = backend::converter();
    coder(SampleCall { converter, endians, widths, scale_and_offset }, src, dst).map_err(status)
}

/// The decoder and the encoder.
fn coders(sample: lanecast_dtype, float: lanecast_dtype) -> Checked<[SampleCoder; 2]> {
    fn of<S: Sample>(float: lanecast_dtype) -> Checked<[SampleCoder; 2]> {
        match float {
            LANECAST_F32 => Ok([decode::<S, f32>, encode::<S, f32>]),
            LANECAST_F64 => Ok([decode::<S, f64>, encode::<S, f64>]),
            _ => Err(LANECAST_ERROR_DTYPE),
        }
    }
    match sample {
        LANECAST_I8 => of::<i8>(float),
        LANECAST_U8 => of::<u8>(float),
        LANECAST_I16 => of::<i16>(float),
        LANECAST_U16 => of::<u16>(float),
        LANECAST_I24 => of::<I24>(float),
        LANECAST_U24 => of::<U24>(float),
        LANECAST_I32 => of::<i32>(float),
        LANECAST_U32 => of::<u32>(float),
        _ => Err(LANECAST_ERROR_DTYPE),
    }
}

fn format_of<F>(endian: Endian) -> Format {
    Format::new(if size_of::<F>() == 8 { Dtype::F64 } else { Dtype::F32 }, endian)
}

fn decode<S: Sample, F: Arithmetic + Pod>(
    call: SampleCall,
    src: &[u8],
    dst: &mut Room,
) -> Result<(), Error> {
    let SampleCall { converter, endians: [order, endian], widths, scale_and_offset } = call;
    let [scale, offset] = scale_and_offset.map(|value| converter.convert_one(value));
    // SAFETY: neither type asks anything of its content.
    if let ([], floats, []) = unsafe { dst.align_to_mut::<MaybeUninit<F>>() }
        && endian == Endian::NATIVE
    {
        return converter
            .decode_samples_uninit::<S, F>(src, order, scale, offset, floats)
            .map(drop);
    }
    let (mut buffer, [native, to]) =
        ([MaybeUninit::uninit(); BUFFERED], [Endian::NATIVE, endian].map(format_of::<F>));
    for (src, dst) in src.chunks(BUFFERED * widths[0]).zip(dst.chunks_mut(BUFFERED * widths[1])) {
        let room = &mut buffer[..src.len() / widths[0]];
        let floats = converter.decode_samples_uninit::<S, F>(src, order, scale, offset, room)?;
        converter.convert_bytes_uninit(cast_slice(floats), native, dst, to)?;
    }
    Ok(())
}

fn encode<S: Sample, F: Arithmetic + Pod>(
    call: SampleCall,
    src: &[u8],
    dst: &mut Room,
) -> Result<(), Error> {
    let SampleCall { converter, endians: [endian, order], widths, scale_and_offset } = call;
    let [scale, offset] = scale_and_offset.map(|value| converter.convert_one(value));
    if let (Ok(floats), Endian::NATIVE) = (try_cast_slice(src), endian) {
        return converter
            .encode_samples_uninit::<F, S>(floats, order, scale, offset, dst)
            .map(drop);
    }
    let (mut buffer, [from, native]) =
        ([F::zeroed(); BUFFERED], [endian, Endian::NATIVE].map(format_of::<F>));
    for (src, dst) in src.chunks(BUFFERED * widths[0]).zip(dst.chunks_mut(BUFFERED * widths[1])) {
        let floats = &mut buffer[..src.len() / widths[0]];
        converter.convert_bytes(src, from, cast_slice_mut(floats), native)?;
        converter.encode_samples_uninit::<F, S>(floats, order, scale, offset, dst)?;
    }
    Ok(())
}
