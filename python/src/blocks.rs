//! `quantize` and `dequantize`, a piece at a time.
#![expect(unsafe_code, reason = "writes to the destinations, once they are checked")]
#![expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]

use std::ops::Range;

use lanecast::{Endian, Passes, Quantized, Report, ScaleRule};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::array::{Array, Axes};
use crate::dtypes::parse_float;
use crate::elements::Elements;
use crate::encoding::{self, Stack};
use crate::kinds::Kind;
use crate::options::{self, refused};
use crate::running::{LONGEST_STEP, run};

/// The most values that go through the buffers at a time.
const PIECE: u64 = 128 << 10;

/// The most values that are quantised between two looks at the signals.
const QUANTIZED: u64 = 4 << 20;

fn indices(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

/// Arrays that lie together need no buffers.
fn step<'a>(arrays: impl IntoIterator<Item = &'a Elements<'a>>) -> u64 {
    if arrays.into_iter().all(Elements::is_contiguous) { LONGEST_STEP as u64 } else { PIECE }
}

/// Cuts the last two axes of `x` into blocks, chooses a scale for each, and returns (codes, scales).
///
/// A block that holds a NaN or an infinity gets a NaN scale. Blocks at the edges may be smaller. A vector
/// is one row, and its scales are a vector too.
///
/// dtype: "f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz", "f4x2", "i8", "u8" or "u4x2". "f4x2" and
///     "u4x2" give uint8 with two values in each, the first in the low four bits. In "u8" and "u4x2",
///     128 and 8 stand for zero.
/// block: (rows, columns), where -1 is a whole axis.
/// scale_dtype: "f32", "f16", "bf16", "f8e4m3", or "e8m0" for powers of two as float8_e8m0fnu.
/// scale_rule: "ocp" (or "max") goes by a block's largest value, which an "e8m0" scale may clip, but
///     not under "round-up". "search" tries several scales for the least error. It takes integers and
///     "f4x2", in blocks of one row and at most 256 values.
/// global_scale: a positive float that will multiply every scale, as in NVFP4.
/// backend, threads: as for `convert`. One thread takes each block whole.
#[pyfunction]
#[pyo3(signature = (x, dtype, block, *, scale_dtype=None, scale_rule="ocp", global_scale=None, backend=None, threads=1))]
#[pyo3(
    text_signature = "(x, dtype, block, *, scale_dtype='f32', scale_rule='ocp', global_scale=None, backend=None, threads=1)"
)]
pub(crate) fn quantize<'py>(
    x: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    block: &Bound<'py, PyAny>,
    scale_dtype: Option<&Bound<'py, PyAny>>,
    scale_rule: &str,
    global_scale: Option<f32>,
    backend: Option<&str>,
    #[pyo3(from_py_with = options::threads)] threads: usize,
) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let (block, converter) = (encoding::parse_block(block)?, options::on_backend(backend)?);
    let (scale_kind, scale) = encoding::parse_scale(scale_dtype)?;
    let ((code_kind, code), rule) =
        (encoding::parse_code(dtype)?, options::parse("scale_rule", scale_rule)?);
    let src = Array::new("x", x)?;
    let (stack, from) = (Stack::new(&src, 1, code, block)?, src.format()?);
    let encoding = encoding::of(code, scale, block, global_scale).with_scale_rule(rule);
    let whole = stack.piece(encoding)?;
    // A call on no values has the library refuse an encoding before anything is allocated.
    let nothing = whole.part(0..0).map_err(refused)?;
    converter.quantize_bytes(&nothing, &[], from, &mut [0u8; 0], &mut [0u8; 0]).map_err(refused)?;
    let allocate = |kind, shape: Axes<usize>| {
        src.allocate(&src.dtype_for(kind, Endian::NATIVE)?, Some(&shape))
    };
    let (codes, scales) =
        (allocate(code_kind, stack.code_shape())?, allocate(scale_kind, stack.scale_shape())?);

    [&*src, &codes, &scales].into_iter().try_for_each(Array::check_memory)?;
    let arrays = &[&*src, &codes, &scales].map(Elements::in_c_order);
    let ([source, code_writer, scale_writer], count) = (arrays, src.count());
    // A search is slow, so it looks for Ctrl-C more often.
    let step = if rule == ScaleRule::Search { PIECE } else { step(arrays).min(QUANTIZED) };
    run(x.py(), [count, count.saturating_mul(src.width), threads], |share, watch| {
        // Each run of whole blocks goes to the thread in whose share it starts.
        let runs = whole.cut_between_blocks(if share.len() == count { u64::MAX } else { PIECE });
        let [mut values, mut codes, mut scales]: [Vec<u8>; 3] = Default::default();
        for blocks in runs.filter(|blocks| share.contains(&(blocks.values().start as usize))) {
            let mut passes = Passes::new(converter, &blocks, from, step).map_err(refused)?;
            while let Some(piece) = passes.piece() {
                watch.check()?;
                let src = source.read(indices(piece.values()), &mut values);
                // SAFETY: both results are new and contiguous, and no other thread has these blocks.
                let done = unsafe {
                    code_writer.write(indices(piece.codes()), &mut codes, |codes| {
                        scale_writer.write(indices(piece.scales()), &mut scales, |scales| {
                            passes.run(src, codes, scales)
                        })
                    })
                };
                done.map_err(refused)?;
            }
        }
        Ok(Report::default())
    })?;
    Ok((codes.object.clone(), scales.object.clone()))
}

/// Multiplies each code, less its zero point, by its block's scale in f32, and rounds that to `dtype`.
///
/// codes: 8-bit floats, int8, or uint8 that are read as `code` says.
/// scales: floats, which are taken as f32, or powers of two as float8_e8m0fnu or uint8. There is one
///     for each block, or a scalar if there is one block.
/// block: (rows, columns) over the last two axes, counted in values. -1 is a whole axis. A vector is one row.
/// code: for uint8 codes: "f4x2" (the default), "u4x2", "u8", or a table of 16 floats. All but "u8"
///     have two values in each byte, the first in the low four bits.
/// high_first: for a table, the first value is in the high four bits, as in bitsandbytes.
/// zeros: for integers, a zero point for each scale, of the codes' dtype. The default is 0 for int8,
///     128 for "u8" and 8 for "u4x2".
/// global_scale: a float that multiplies every scale.
/// dtype, out, backend, threads: as for `convert`.
#[pyfunction]
#[pyo3(signature = (codes, scales, block, dtype, *, code=None, high_first=false, zeros=None, global_scale=None, out=None, backend=None, threads=1))]
pub(crate) fn dequantize<'py>(
    codes: &Bound<'py, PyAny>,
    scales: &Bound<'py, PyAny>,
    block: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    code: Option<&Bound<'py, PyAny>>,
    high_first: bool,
    zeros: Option<&Bound<'py, PyAny>>,
    global_scale: Option<f32>,
    out: Option<&Bound<'py, PyAny>>,
    backend: Option<&str>,
    #[pyo3(from_py_with = options::threads)] threads: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, block, wanted) = (block.py(), encoding::parse_block(block)?, parse_float(dtype)?);
    let (named, converter) =
        (encoding::parse_reading(code, high_first)?, options::on_backend(backend)?);
    let (codes, scales) = (Array::new("codes", codes)?, Array::of_float_too("scales", scales)?);
    let zeros = zeros.map(|zeros| Array::of_float_too("zeros", zeros)).transpose()?;
    let (code, scale) = (encoding::code_of(&codes, named)?, encoding::scale_of(&scales)?);
    let stack = Stack::new(&codes, code.values_in_a_byte(), code, block)?;
    stack.check_one_for_each_block(&scales)?;
    if let Some(zeros) = &zeros {
        if !encoding::has_zero_points(code) {
            return Err(PyValueError::new_err(format!(
                "zeros is given, but {} codes have no zero points",
                code.name()
            )));
        } else if zeros.kind != codes.kind {
            return Err(zeros.wrong_type(codes.kind.unwrap_or(Kind::U8)));
        }
        stack.check_one_for_each_block(zeros)?;
    }
    let whole = stack.piece(encoding::of(code, scale, block, global_scale))?;
    let sources = Vec::from_iter([&*codes, &scales].into_iter().chain(zeros.as_deref()));
    let dst = Array::destination(&sources, out, wanted, Some(&stack.shape))?;

    let (to, in_a_byte) = (dst.format()?, code.values_in_a_byte() as u64);
    sources.iter().chain([&&*dst]).try_for_each(|array| array.check_memory())?;
    let (arrays @ [code_reader, scale_reader, writer], zero_reader) = (
        &[&*codes, &scales, &dst].map(Elements::in_c_order),
        &zeros.as_deref().map(Elements::in_c_order),
    );
    let step = step(arrays.iter().chain(zero_reader));
    run(py, [codes.count(), dst.count().saturating_mul(dst.width), threads], |bytes, watch| {
        let [mut codes, mut scales, mut zeros, mut written]: [Vec<u8>; 4] = Default::default();
        let share = whole
            .part(bytes.start as u64 * in_a_byte..bytes.end as u64 * in_a_byte)
            .map_err(refused)?;
        for piece in share.cut(step) {
            watch.check()?;
            let own = indices(piece.scales());
            let mut stored = Quantized::new(
                code_reader.read(indices(piece.codes()), &mut codes),
                scale_reader.read(own.clone(), &mut scales),
            );
            if let Some(reader) = zero_reader {
                stored = stored.with_zeros(reader.read(own, &mut zeros));
            }
            let dequantize = |dst: &mut [_]| converter.dequantize_bytes(&piece, stored, dst, to);
            // SAFETY: `dst` is checked, and each share has elements of its own.
            unsafe { writer.write(indices(piece.values()), &mut written, dequantize) }
                .map_err(refused)?;
        }
        Ok(Report::default())
    })?;
    Ok(dst.object.clone())
}
