//! The quantised blocks of ggml.

use std::ffi::c_void;

use lanecast::ggml::{self, BlockType};

use crate::call::{Checked, Span, aligned, guarded, settings, slices};
use crate::types::*;

/// A value of ggml's `enum ggml_type`. These can be read and written: `Q4_0`, `Q4_1`, `Q5_0`, `Q5_1`,
/// `Q8_0`, `Q2_K` to `Q6_K`, `IQ4_NL` and `IQ4_XS`. `MXFP4` and `NVFP4` can only be read.
#[expect(non_camel_case_types, reason = "it is the name in C")]
pub type lanecast_ggml_type = u32;

/// The values in a block of this type, or 0 if it is unknown.
#[unsafe(no_mangle)]
pub extern "C" fn lanecast_ggml_block_values(block_type: lanecast_ggml_type) -> usize {
    BlockType::from_number(block_type).map_or(0, BlockType::values)
}

/// The bytes in a block of this type, or 0 if it is unknown.
#[unsafe(no_mangle)]
pub extern "C" fn lanecast_ggml_block_bytes(block_type: lanecast_ggml_type) -> usize {
    BlockType::from_number(block_type).map_or(0, BlockType::bytes)
}

/// The type, and the blocks of `count` values.
fn blocks(start: *const c_void, number: u32, count: usize) -> Checked<(BlockType, Span)> {
    let block_type = BlockType::from_number(number).ok_or(LANECAST_ERROR_DTYPE)?;
    Ok((block_type, Span::new(start, count / block_type.values(), block_type.bytes())?))
}

/// Reads `count` values, which are whole blocks. Each is the float that ggml gives, converted to `to`.
///
/// `src` and `dst` do not overlap. `options` may be null, and the byte order of its source is not used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_ggml_dequantize(
    src: *const c_void,
    from: lanecast_ggml_type,
    dst: *mut c_void,
    to: lanecast_dtype,
    count: usize,
    options: *const lanecast_options,
) -> lanecast_status {
    guarded(|| {
        // SAFETY: it is null or points to options.
        let (converter, [_, endian]) = unsafe { settings(options) }?;
        let ((from, read), to) = (blocks(src, from, count)?, format(to, endian)?);
        // SAFETY: the caller gives that much memory at each pointer.
        let ([src], [dst]) =
            unsafe { slices([read], [Span::new(dst, count, to.dtype().size())?]) }?;
        ggml::dequantize_bytes(converter, src, from, dst, to).map_err(status)
    })
}

/// Writes the blocks of `count` values, and searches for the scales with the least error.
///
/// `importance` may be null. Otherwise it weighs the error in each of `columns`, and the values are whole
/// rows of that length. Of `options`, which may be null, only the byte order of the source is used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_ggml_quantize(
    src: *const c_void,
    from: lanecast_dtype,
    dst: *mut c_void,
    to: lanecast_ggml_type,
    count: usize,
    importance: *const f32,
    columns: usize,
    options: *const lanecast_options,
) -> lanecast_status {
    guarded(|| {
        // SAFETY: it is null or points to options.
        let (converter, [endian, _]) = unsafe { settings(options) }?;
        let (from, (to, written)) = (format(from, endian)?, blocks(dst, to, count)?);
        let (is_weighted, values) =
            (!importance.is_null(), Span::new(src, count, from.dtype().size())?);
        let weights =
            Span::new(importance, if is_weighted { columns } else { 0 }, size_of::<f32>())?;
        // SAFETY: the caller gives that much memory at each pointer.
        let ([src, weights], [dst]) = unsafe { slices([values, weights], [written]) }?;
        let weights = is_weighted.then(|| aligned(weights));
        ggml::quantize_bytes(converter, src, from, to, weights.as_deref(), dst).map_err(status)
    })
}
