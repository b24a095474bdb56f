//! `quantize` and `dequantize`, a piece at a time.
#![expect(unsafe_code, reason = "writes to the destinations, once they are checked")]
#![expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]

use std::ops::Range;

use lanecast::{Endian, Passes, Piece, Quantized, Report, ScaleRule, Threads};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::array::{Array, Axes};
use crate::dtypes::parse_float;
use crate::elements::Elements;
use crate::encoding::{self, Stack};
use crate::kinds::Kind;
use crate::options::{self, refused};
use crate::reach::Reach;
use crate::running::{Job, LONGEST_STEP, Share};
use crate::threads::Wanted;

/// The most values that go through the buffers at a time.
const PIECE: u64 = 128 << 10;

/// The most values that a thread quantises between two looks at the signals.
const QUANTIZED: u64 = 4 << 20;

/// At most so many times as long does it take to quantise values as to move them.
const SLOWNESS: usize = 32;

fn indices(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

/// A place near `index` at which a tensor can be cut. It never falls as `index` rises.
fn start_of_blocks(whole: &Piece, index: usize) -> u64 {
    let first = whole.cut_between_blocks(index as u64).next().filter(|_| index > 0);
    first.map_or(0, |blocks| blocks.values().end)
}

/// Cuts the last two axes of `x` into blocks, chooses a scale for each, and returns (codes, scales).
///
/// Blocks at the edges may be smaller. A vector is one row, and its scales are a vector too. A NaN, an
/// infinity, or a value whose scale would be too large for `scale_dtype` raises ValueError.
///
/// dtype: "f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz", "f4x2", "i8", "u8" or "u4x2". "f4x2" and
///     "u4x2" give uint8 with two values in each, the first in the low four bits. In "u8" and "u4x2",
///     128 and 8 stand for zero.
/// block: (rows, columns), where -1 is a whole axis.
/// scale_dtype: "f32", "f16", "bf16", "f8e4m3", or "e8m0" for powers of two as float8_e8m0fnu. "u8" and
///     "u4x2" take only the first three.
/// scale_rule: "ocp" (or "max") goes by a block's largest value, which an "e8m0" scale may clip, but
///     not under "round-up". "search" tries several scales for the least error. It takes integers and
///     "f4x2", in blocks of one row and at most 256 values.
/// global_scale: a positive float that will multiply every scale, as in NVFP4.
/// backend, threads: as for `convert`.
#[pyfunction]
#[pyo3(signature = (x, dtype, block, *, scale_dtype=None, scale_rule="ocp", global_scale=None, backend=None, threads=Wanted::DEFAULT))]
#[pyo3(
    text_signature = "(x, dtype, block, *, scale_dtype='f32', scale_rule='ocp', global_scale=None, backend=None, threads=None)"
)]
pub(crate) fn quantize<'py>(
    x: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    block: &Bound<'py, PyAny>,
    scale_dtype: Option<&Bound<'py, PyAny>>,
    scale_rule: &str,
    global_scale: Option<f32>,
    backend: Option<&str>,
    #[pyo3(from_py_with = Wanted::parse)] threads: Wanted,
) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let (block, converter) = (encoding::parse_block(block)?, options::on_backend(backend)?);
    let (scale_kind, scale) = encoding::parse_scale(scale_dtype)?;
    let ((code_kind, code), rule) =
        (encoding::parse_code(dtype)?, options::parse("scale_rule", scale_rule)?);
    encoding::check_readable(code, scale)?;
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

    let (count, bytes) = (src.count(), src.count().saturating_mul(src.width));
    let threads = threads.count(x.py(), src.torch(), bytes.saturating_mul(SLOWNESS))?;
    [&*src, &codes, &scales].into_iter().try_for_each(Array::check_memory)?;
    let [source, code_writer, scale_writer] = &[&*src, &codes, &scales].map(Elements::in_c_order);
    // A search is slow, so it looks for Ctrl-C more often.
    let step = match (source.is_contiguous(), rule) {
        (false, _) => PIECE,
        (true, ScaleRule::Search) => PIECE.saturating_mul(threads as u64).min(QUANTIZED),
        (true, _) => QUANTIZED.saturating_mul(threads as u64).min(LONGEST_STEP as u64),
    };
    // Threads gather their own values only where there are enough blocks to go round.
    let is_direct = source.is_contiguous()
        || whole.cut_between_blocks(1).next().is_some_and(|blocks| blocks.values().end > QUANTIZED);
    let reach = Reach::new(converter, (code, scale, global_scale), from);
    let job = Job { count, bytes, threads: Threads::up_to(threads), is_direct };
    job.run(x.py(), |Share { parts, threads, watch }| {
        let [mut values, mut codes, mut scales]: [Vec<u8>; 3] = Default::default();
        for part in parts {
            let [start, end] = [part.start, part.end].map(|index| start_of_blocks(&whole, index));
            let blocks = whole.part(start..end).map_err(refused)?;
            let mut passes = Passes::new(converter.with_threads(threads), &blocks, from, step)
                .map_err(refused)?;
            while let Some(piece) = passes.piece() {
                watch.check()?;
                let (src, writes) =
                    (source.read(indices(piece.values()), &mut values), passes.writes());
                // SAFETY: both results are new and contiguous, and no other thread has these blocks.
                let done = unsafe {
                    code_writer.write(indices(piece.codes()), &mut codes, |codes| {
                        scale_writer.write(indices(piece.scales()), &mut scales, |scales| {
                            passes.run(src, codes, scales)
                        })
                    })
                };
                done.map_err(refused)?;
                if writes {
                    reach.check(
                        &piece,
                        src,
                        scale_writer.read(indices(piece.scales()), &mut scales),
                    )?;
                }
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
/// code: for uint8 codes: "f4x2", "u4x2", "u8", or a table of 16 floats. All but "u8" have two values in
///     each byte, the first in the low four bits. With scales of one byte, the default is "f4x2".
/// high_first: for a table, the first value is in the high four bits, as in bitsandbytes.
/// zeros: for integers, a zero point for each scale, of the codes' dtype. The default is 0 for int8,
///     128 for "u8" and 8 for "u4x2".
/// global_scale: a float that multiplies every scale.
/// dtype, out, backend, threads: as for `convert`.
#[pyfunction]
#[pyo3(signature = (codes, scales, block, dtype, *, code=None, high_first=false, zeros=None, global_scale=None, out=None, backend=None, threads=Wanted::DEFAULT))]
#[pyo3(
    text_signature = "(codes, scales, block, dtype, *, code=None, high_first=False, zeros=None, global_scale=None, out=None, backend=None, threads=None)"
)]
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
    #[pyo3(from_py_with = Wanted::parse)] threads: Wanted,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, block, wanted) = (block.py(), encoding::parse_block(block)?, parse_float(dtype)?);
    let (named, converter) =
        (encoding::parse_reading(code, high_first)?, options::on_backend(backend)?);
    let (codes, scales) = (Array::new("codes", codes)?, Array::of_float_too("scales", scales)?);
    let zeros = zeros.map(|zeros| Array::of_float_too("zeros", zeros)).transpose()?;
    let scale = encoding::scale_of(&scales)?;
    let code = encoding::code_of(&codes, named, scale)?;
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
    let bytes = dst.count().saturating_mul(dst.width + 1);
    let threads = Threads::up_to(threads.count(py, codes.torch(), bytes)?);
    sources.iter().chain([&&*dst]).try_for_each(|array| array.check_memory())?;
    let (arrays @ [code_reader, scale_reader, writer], zero_reader) = (
        &[&*codes, &scales, &dst].map(Elements::in_c_order),
        &zeros.as_deref().map(Elements::in_c_order),
    );
    let is_direct = arrays.iter().chain(zero_reader).all(Elements::is_contiguous);
    let step = if is_direct { LONGEST_STEP as u64 } else { PIECE };
    Job { count: codes.count(), bytes, threads, is_direct }.run(
        py,
        |Share { parts, threads, watch }| {
            let [mut codes, mut scales, mut zeros, mut written]: [Vec<u8>; 4] = Default::default();
            let converter = converter.with_threads(threads);
            // Every byte of codes can start a part.
            let parts = parts.flat_map(|bytes| {
                whole.part(bytes.start as u64 * in_a_byte..bytes.end as u64 * in_a_byte)
            });
            for piece in parts.flat_map(|part| part.cut(step)) {
                watch.check()?;
                let own = indices(piece.scales());
                let mut stored = Quantized::new(
                    code_reader.read(indices(piece.codes()), &mut codes),
                    scale_reader.read(own.clone(), &mut scales),
                );
                if let Some(reader) = zero_reader {
                    stored = stored.with_zeros(reader.read(own, &mut zeros));
                }
                let dequantize =
                    |dst: &mut [_]| converter.dequantize_bytes(&piece, stored, dst, to);
                // SAFETY: `dst` is checked, and each part has elements of its own.
                unsafe { writer.write(indices(piece.values()), &mut written, dequantize) }
                    .map_err(refused)?;
            }
            Ok(Report::default())
        },
    )?;
    Ok(dst.object.clone())
}
