//! Scaled blocks.

use std::ffi::c_void;

use bytemuck::{cast_slice, pod_collect_to_vec};
use lanecast::{Converter, Format, Quantized};

use crate::backend;
use crate::call::{Checked, Span, guarded, settings, slices, store};
use crate::encoding::{Selection, lanecast_blocks, lanecast_location};
use crate::types::*;

/// Says where the codes and the scales of `count` values lie, from the value with the index `first`.
///
/// Values are counted through the whole tensor, in row-major order. The other functions on blocks take
/// such a run of values too, and their pointers are to the run's own values, codes and scales. For a whole
/// tensor `first` is 0, and this gives the sizes of its buffers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_locate(
    blocks: *const lanecast_blocks,
    first: u64,
    count: usize,
    location: *mut lanecast_location,
) -> lanecast_status {
    guarded(|| {
        // SAFETY: each is null or points to its struct.
        let (selection, (_, [room])) = unsafe {
            (
                Selection::new(blocks, first, count)?,
                slices([], [Span::new(location, 1, size_of::<lanecast_location>())?])?,
            )
        };
        store(room, selection.location());
        Ok(())
    })
}

/// Writes `count` values of a quantised tensor in the float type `to`.
///
/// `zeros` has a byte for each scale of integer codes, or is null for the default zero point. `options`
/// apply as the products are converted, and may be null. `report` may be null, which is faster.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_dequantize(
    blocks: *const lanecast_blocks,
    first: u64,
    count: usize,
    codes: *const c_void,
    scales: *const c_void,
    zeros: *const c_void,
    dst: *mut c_void,
    to: lanecast_dtype,
    options: *const lanecast_options,
    report: *mut lanecast_report,
) -> lanecast_status {
    guarded(|| {
        // SAFETY: each is null or points to its struct.
        let (selection, (converter, [_, endian])) =
            unsafe { (Selection::new(blocks, first, count)?, settings(options)?) };
        let (to, piece) = (format(to, endian)?, &selection.piece);
        let zeros =
            if zeros.is_null() { Span::optional(zeros) } else { selection.for_blocks(zeros, 1) };
        let read =
            [selection.codes(codes)?, selection.for_blocks(scales, selection.scale_size)?, zeros?];
        let written = [Span::new(dst, count, to.dtype().size())?, Span::optional(report)?];
        // SAFETY: the caller gives that much memory at each pointer.
        let ([codes, scales, zeros], [dst, report]) = unsafe { slices(read, written) }?;
        let stored = Quantized::new(codes, scales);
        let stored = if zeros.is_empty() { stored } else { stored.with_zeros(zeros) };
        if report.is_empty() {
            return converter.dequantize_bytes(piece, stored, dst, to).map_err(status);
        }
        let counts =
            converter.dequantize_bytes_with_report(piece, stored, dst, to).map_err(status)?;
        store(report, lanecast_report::from(counts));
        Ok(())
    })
}

/// Chooses the scales for `count` values of the float type `from`, and writes them and the codes.
///
/// The values must be whole blocks, and whole rows of blocks if a block has several rows. Of `options`,
/// which may be null, only `src_endian` is used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_quantize(
    blocks: *const lanecast_blocks,
    first: u64,
    count: usize,
    src: *const c_void,
    from: lanecast_dtype,
    codes: *mut c_void,
    scales: *mut c_void,
    options: *const lanecast_options,
) -> lanecast_status {
    guarded(|| {
        // SAFETY: each is null or points to its struct.
        let (selection, converter, from) =
            unsafe { to_quantize(blocks, first, count, from, options) }?;

        let read = [Span::new(src, count, from.dtype().size())?];
        let written =
            [selection.codes(codes)?, selection.for_blocks(scales, selection.scale_size)?];
        // SAFETY: the caller gives that much memory at each pointer.
        let ([src], [codes, scales]) = unsafe { slices(read, written) }?;
        converter.quantize_bytes(&selection.piece, src, from, codes, scales).map_err(status)
    })
}

/// The first of three steps that quantise a block in several runs, as when a tensor has one scale.
///
/// `maxima` has a float for each of the run's scales, which starts as 0. Each is raised to the largest
/// magnitude that its block has in `src`. A NaN counts as the largest of all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_raise_block_maxima(
    blocks: *const lanecast_blocks,
    first: u64,
    count: usize,
    src: *const c_void,
    from: lanecast_dtype,
    maxima: *mut f32,
    options: *const lanecast_options,
) -> lanecast_status {
    guarded(|| {
        // SAFETY: each is null or points to its struct.
        let (selection, converter, from) =
            unsafe { to_quantize(blocks, first, count, from, options) }?;
        let span = selection.for_blocks(maxima, size_of::<f32>())?;
        let read = [Span::new(src, count, from.dtype().size())?];
        // SAFETY: the caller gives those floats. They are copied, since they may not be aligned.
        let mut raised: Vec<f32> = pod_collect_to_vec(unsafe { slices([span], []) }?.0[0]);
        // SAFETY: the caller gives that much memory at each pointer.
        let ([src], [room]) = unsafe { slices(read, [span]) }?;
        converter.raise_block_maxima(&selection.piece, src, from, &mut raised).map_err(status)?;
        room.iter_mut().zip(cast_slice(&raised)).for_each(|(slot, &byte)| _ = slot.write(byte));
        Ok(())
    })
}

/// The second step: writes a scale for each of `count` maxima, which are of values of the type `from`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_choose_scales(
    blocks: *const lanecast_blocks,
    maxima: *const f32,
    count: usize,
    from: lanecast_dtype,
    scales: *mut c_void,
) -> lanecast_status {
    guarded(|| {
        // SAFETY: it is null or points to its struct.
        let (Selection { encoding, scale_size, .. }, from) =
            (unsafe { Selection::new(blocks, 0, 0) }?, dtype(from)?);
        let (read, written) =
            (Span::new(maxima, count, size_of::<f32>())?, Span::new(scales, count, scale_size)?);
        // SAFETY: the caller gives that much memory at each pointer.
        let ([maxima], [scales]) = unsafe { slices([read], [written]) }?;
        let converter = backend::converter();
        converter
            .choose_scales(&encoding, &pod_collect_to_vec(maxima), from, scales)
            .map_err(status)
    })
}

/// The third step: writes the codes of `count` values under the given `scales`, wherever those come from.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_quantize_with_scales(
    blocks: *const lanecast_blocks,
    first: u64,
    count: usize,
    src: *const c_void,
    from: lanecast_dtype,
    scales: *const c_void,
    codes: *mut c_void,
    options: *const lanecast_options,
) -> lanecast_status {
    guarded(|| {
        // SAFETY: each is null or points to its struct.
        let (selection, converter, from) =
            unsafe { to_quantize(blocks, first, count, from, options) }?;

        let read = [
            Span::new(src, count, from.dtype().size())?,
            selection.for_blocks(scales, selection.scale_size)?,
        ];
        // SAFETY: the caller gives that much memory at each pointer.
        let ([src, scales], [codes]) = unsafe { slices(read, [selection.codes(codes)?]) }?;
        converter
            .quantize_bytes_with_scales(&selection.piece, src, from, scales, codes)
            .map_err(status)
    })
}

/// The run of values that a call quantises, its converter, and the format of its source.
///
/// # Safety
/// Each pointer is null, or points to its struct.
#[inline(always)]
unsafe fn to_quantize(
    blocks: *const lanecast_blocks,
    first: u64,
    count: usize,
    from: lanecast_dtype,
    options: *const lanecast_options,
) -> Checked<(Selection, Converter, Format)> {
    // SAFETY: as the caller promises.
    let (selection, (converter, [endian, _])) =
        unsafe { (Selection::new(blocks, first, count)?, settings(options)?) };
    Ok((selection, converter, format(from, endian)?))
}
