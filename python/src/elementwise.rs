//! `convert`, `convert_with_report` and `swap_bytes`.
#![expect(unsafe_code, reason = "writes to the destination, once it is checked")]
#![expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]

use std::mem::MaybeUninit;

use lanecast::{BlockEncoding, Code, Converter, Dtype, Endian, Error, Format, ScaleType};
use pyo3::prelude::*;

use crate::array::Array;
use crate::dtypes::parse_float;
use crate::elements::{Elements, step};
use crate::kinds::Kind;
use crate::options::{self, converter, refused};
use crate::running::{cut, run};
use crate::transposed::Matrices;

const TRANSPOSED_STEP: usize = 128 << 10;

/// How many values a conversion could not keep as they were.
#[pyclass(module = "lanecast", frozen, eq, get_all)]
#[derive(Debug, PartialEq)]
pub(crate) struct Report {
    /// Inputs that were NaN.
    nan: usize,
    /// Finite inputs that, once rounded, exceed the target's largest value.
    overflowed: usize,
    /// Non-zero inputs that became zero.
    underflowed: usize,
    /// Inputs other than NaNs whose value changed, the overflowed and underflowed ones included.
    inexact: usize,
}

#[pymethods]
impl Report {
    #[new]
    fn new(nan: usize, overflowed: usize, underflowed: usize, inexact: usize) -> Self {
        Self { nan, overflowed, underflowed, inexact }
    }

    fn __getnewargs__(&self) -> (usize, usize, usize, usize) {
        (self.nan, self.overflowed, self.underflowed, self.inexact)
    }

    fn __repr__(&self) -> String {
        let Self { nan, overflowed, underflowed, inexact } = self;
        format!(
            "Report(nan={nan}, overflowed={overflowed}, underflowed={underflowed}, inexact={inexact})"
        )
    }
}

/// How many elements to take at a time. A transposed source is best read many runs at once.
fn step_for([reader, writer]: &[Elements<'_>; 2], is_direct: bool) -> usize {
    match reader.is_transposed() {
        true => TRANSPOSED_STEP,
        false => step(is_direct && reader.is_contiguous() && writer.is_contiguous()),
    }
}

/// Every E8M0 is exact as an f32.
fn widen_powers<'a>(powers: &[u8], singles: &'a mut Vec<f32>) -> Result<&'a [u8], Error> {
    singles.resize(powers.len(), 0.0);
    let encoding = BlockEncoding::new(Code::F4x2, ScaleType::E8M0, [1, 32]);
    Converter::new().widen_scales(&encoding, powers, singles)?;
    Ok(bytemuck::cast_slice(singles))
}

fn cast<'py>(
    (x, dtype, out): (&Bound<'py, PyAny>, &Bound<'py, PyAny>, Option<&Bound<'py, PyAny>>),
    converter: Converter,
    threads: usize,
    counts: bool,
) -> PyResult<(Bound<'py, PyAny>, lanecast::Report)> {
    let wanted = parse_float(dtype)?;
    let src = Array::new("x", x)?;
    let has_powers = src.kind == Some(Kind::E8M0);
    let from = if has_powers { Format::new(Dtype::F32, Endian::NATIVE) } else { src.format()? };
    let dst = Array::destination(&[&src], out, wanted, None)?;
    let (to, count) = (dst.format()?, src.count());
    src.check_memory().and_then(|()| dst.check_memory())?;
    let bytes = count.saturating_mul(src.width + dst.width);
    let arrays @ [reader, writer] = &Elements::in_step(&src, &dst);
    if !(counts || has_powers || reader.is_contiguous())
        && let Some(matrices) = Matrices::of(&src, &dst)
    {
        let nothing = run(x.py(), [matrices.slabs(), bytes, threads], |slabs, watch| {
            // SAFETY: `dst` is checked, and each share has slabs of its own.
            unsafe { matrices.convert(slabs, converter, [from, to], watch) }?;
            Ok(lanecast::Report::default())
        })?;
        return Ok((dst.object.clone(), nothing));
    }
    let step = step_for(arrays, !has_powers);
    let report = run(x.py(), [count, bytes, threads], |share, watch| {
        let (mut read, mut widened, mut written) = Default::default();
        cut(share, step).try_fold(lanecast::Report::default(), |sum, part| {
            watch.check()?;
            let src = reader.read(part.clone(), &mut read);
            let src =
                if has_powers { widen_powers(src, &mut widened).map_err(refused)? } else { src };
            let convert = |dst: &mut [MaybeUninit<u8>]| match counts {
                true => converter.transcode_uninit(src, from, dst, to).map(|(_, more)| sum + more),
                false => converter.convert_bytes_uninit(src, from, dst, to).map(|_| sum),
            };
            // SAFETY: `dst` is checked, and each share has elements of its own.
            unsafe { writer.write(part, &mut written, convert) }.map_err(refused)
        })
    })?;
    Ok((dst.object.clone(), report))
}

/// Converts an array to another float type. A tensor gives a tensor, and all else a NumPy array.
///
/// Each value is rounded once. The result is laid out as `x` is, and carries no gradient.
///
/// x: a NumPy array or scalar, a torch tensor, a buffer, or anything with `__dlpack__`, on the CPU.
///     It holds one of the types below, or float8_e8m0fnu.
/// dtype: "f64", "f32", "f16", "bf16", "f8e4m3", "f8e5m2", "f8e4m3fnuz" or "f8e5m2fnuz", or the
///     dtype of NumPy, ml_dtypes or torch.
/// out: takes the result. It has that dtype and the shape of `x`, and does not overlap `x`.
///     What has only `__dlpack__` counts as read-only.
/// rounding: "nearest-even", "toward-zero", "toward-positive" or "toward-negative".
/// saturate: overflows and infinities become the largest finite value, where values can round.
/// nan: whose NaNs to give: "propagate", "canonical", "paddle", "onnx-runtime", "eigen" or "cuda".
/// backend: one of `backends()`, instead of the best.
/// threads: how many to use, as far as each gets 1 MiB to read and write.
///
/// Ctrl-C ends a long call, and `out` may then be partly written.
#[pyfunction]
#[pyo3(signature = (x, dtype, *, out=None, rounding="nearest-even", saturate=false, nan="propagate", backend=None, threads=1))]
pub(crate) fn convert<'py>(
    x: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    out: Option<&Bound<'py, PyAny>>,
    rounding: &str,
    saturate: bool,
    nan: &str,
    backend: Option<&str>,
    #[pyo3(from_py_with = options::threads)] threads: usize,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(cast((x, dtype, out), converter(rounding, saturate, nan, backend)?, threads, false)?.0)
}

/// As `convert`, and counts what was lost in the same pass. Returns the result and a `Report`.
#[pyfunction]
#[pyo3(signature = (x, dtype, *, out=None, rounding="nearest-even", saturate=false, nan="propagate", backend=None, threads=1))]
pub(crate) fn convert_with_report<'py>(
    x: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    out: Option<&Bound<'py, PyAny>>,
    rounding: &str,
    saturate: bool,
    nan: &str,
    backend: Option<&str>,
    #[pyo3(from_py_with = options::threads)] threads: usize,
) -> PyResult<(Bound<'py, PyAny>, Report)> {
    let (result, counts) =
        cast((x, dtype, out), converter(rounding, saturate, nan, backend)?, threads, true)?;
    Ok((result, Report::new(counts.nan, counts.overflowed, counts.underflowed, counts.inexact)))
}

/// The bytes that are reversed together.
fn swap_width(array: &Array<'_>) -> PyResult<usize> {
    if array.kind.is_some() {
        return Ok(array.width);
    }
    array.check_not_conjugated()?;
    match array.sort()? {
        b'b' | b'i' | b'u' | b'f' | b'm' | b'M' => Ok(array.width),
        b'c' => Ok(array.width / 2),
        b'U' => Ok(4),
        b'S' => Ok(1),
        _ if array.width == 1 => Ok(1),
        _ => Err(array.wrong_type("one of numbers or of text, with no fields")),
    }
}

/// Reverses the bytes of each element, as `ndarray.byteswap()` does, in an array, a tensor or a buffer.
///
/// The dtype stays, and a complex number is swapped by component. `out=x` works in place.
#[pyfunction]
#[pyo3(signature = (x, *, out=None))]
pub(crate) fn swap_bytes<'py>(
    x: &Bound<'py, PyAny>,
    out: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let src = Array::new("x", x)?;
    let width = swap_width(&src)?;
    let dst = out.map_or_else(|| src.allocate(&src.dtype, None), |out| Array::new("out", out))?;
    if !dst.has_the_type_of(&src)? || swap_width(&dst)? != width {
        return Err(dst.wrong_type(&src.dtype));
    }
    let (in_place, count) = (**dst == **src, src.count());
    if out.is_some() {
        dst.take_as_out(&src.shape, Some(&*src).filter(|_| !in_place).as_slice())?;
    }
    src.check_memory().and_then(|()| dst.check_memory())?;
    let arrays @ [reader, writer] = &Elements::in_step(&src, &dst);
    run(x.py(), [count, count.saturating_mul(2 * src.width), 1], |all, watch| {
        let (mut read, mut written) = (Vec::new(), Vec::new());
        for part in cut(all, step_for(arrays, true)) {
            watch.check()?;
            // SAFETY: `dst` is checked, and `src` is read only if it lies apart.
            let swapped = unsafe {
                if in_place {
                    writer.update(part, &mut written, |dst| lanecast::swap_raw_in_place(dst, width))
                } else {
                    let src = reader.read(part.clone(), &mut read);
                    writer.write(part, &mut written, |dst| lanecast::swap_raw(src, dst, width))
                }
            };
            swapped.map_err(refused)?;
        }
        Ok(lanecast::Report::default())
    })?;
    Ok(dst.object.clone())
}
