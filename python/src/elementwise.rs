//! `convert` and `convert_with_report`.
#![expect(unsafe_code, reason = "writes to the destination, once it is checked")]
#![expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]

use std::mem::MaybeUninit;
use std::sync::mpsc;

use lanecast::{BlockEncoding, Code, Converter, Dtype, Endian, Error, Format, ScaleType, Threads};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyMapping};

use crate::array::Array;
use crate::dtypes::parse_float;
use crate::elements::{Elements, step_for};
use crate::kinds::Kind;
use crate::options::{converter, refused};
use crate::running::{Job, Share, cut};
use crate::threads::Wanted;
use crate::transposed::Matrices;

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
    threads: Wanted,
    counts: bool,
) -> PyResult<(Bound<'py, PyAny>, lanecast::Report)> {
    let wanted = parse_float(dtype)?;
    let src = match Array::new("x", x) {
        Err(_) if x.cast::<PyMapping>().is_ok() => {
            return cast_each((x, dtype, out), converter, threads, counts);
        }
        src => src?,
    };
    let has_powers = src.kind == Some(Kind::E8M0);
    let from = if has_powers { Format::new(Dtype::F32, Endian::NATIVE) } else { src.format()? };
    let dst = Array::destination(&[&src], out, wanted, None)?;
    let (to, count) = (dst.format()?, src.count());
    let bytes = count.saturating_mul(src.width + dst.width);
    let threads = Threads::up_to(threads.count(x.py(), src.torch(), bytes)?);
    src.check_memory().and_then(|()| dst.check_memory())?;
    let arrays @ [reader, writer] = &Elements::in_step(&src, &dst);
    if !(counts || has_powers || reader.is_contiguous())
        && let Some(matrices) = Matrices::of(&src, &dst)
    {
        let job = Job { count: matrices.slabs(), bytes, threads, is_direct: matrices.are_large() };
        let nothing = job.run(x.py(), |Share { parts, threads, watch }| {
            for slabs in parts {
                // SAFETY: `dst` is checked, and each part has slabs of its own.
                unsafe {
                    matrices.convert(slabs, converter.with_threads(threads), [from, to], watch)
                }?;
            }
            Ok(lanecast::Report::default())
        })?;
        return Ok((dst.object.clone(), nothing));
    }
    let is_direct = !has_powers && reader.is_contiguous() && writer.is_contiguous();
    let step = step_for(arrays, is_direct);
    let report = Job { count, bytes, threads, is_direct }.run(
        x.py(),
        |Share { parts, threads, watch }| {
            let (converter, (mut read, mut widened, mut written)) =
                (converter.with_threads(threads), Default::default());
            parts.flat_map(|part| cut(part, step)).try_fold(
                lanecast::Report::default(),
                |sum, part| {
                    watch.check()?;
                    let src = reader.read(part.clone(), &mut read);
                    let src = if has_powers {
                        widen_powers(src, &mut widened).map_err(refused)?
                    } else {
                        src
                    };
                    let convert = |dst: &mut [MaybeUninit<u8>]| match counts {
                        true => converter
                            .transcode_uninit(src, from, dst, to)
                            .map(|(_, more)| sum + more),
                        false => converter.convert_bytes_uninit(src, from, dst, to).map(|_| sum),
                    };
                    // SAFETY: `dst` is checked, and each part has elements of its own.
                    unsafe { writer.write(part, &mut written, convert) }.map_err(refused)
                },
            )
        },
    )?;
    Ok((dst.object.clone(), report))
}

/// As `cast`, for a mapping of arrays. `_mapping.py` picks those that are converted.
#[cold]
fn cast_each<'py>(
    (x, dtype, out): (&Bound<'py, PyAny>, &Bound<'py, PyAny>, Option<&Bound<'py, PyAny>>),
    converter: Converter,
    threads: Wanted,
    counts: bool,
) -> PyResult<(Bound<'py, PyAny>, lanecast::Report)> {
    if out.is_some() {
        return Err(PyTypeError::new_err(
            "out is given, but x is a mapping; convert each of its arrays instead",
        ));
    }
    let (dtype, (sender, reports)) = (dtype.clone().unbind(), mpsc::channel());
    let convert = PyCFunction::new_closure(x.py(), None, None, move |arguments, _| {
        let (array, dtype) = (&arguments.get_item(0)?, dtype.bind(arguments.py()));
        let (result, report) = cast((array, dtype, None), converter, threads, counts)?;
        _ = sender.send(report);
        PyResult::Ok(result.unbind())
    })?;
    let result = x.py().import("lanecast._mapping")?.call_method1("convert_each", (x, convert))?;
    Ok((result, reports.try_iter().fold(lanecast::Report::default(), |sum, more| sum + more)))
}

/// Converts an array to another float type. A tensor gives a tensor, and all else a NumPy array.
///
/// Each value is rounded once. The result is laid out as `x` is, and carries no gradient.
///
/// x: a NumPy array or scalar, a torch tensor, a buffer, or anything with `__dlpack__`, on the CPU.
///     It holds one of the types below, or float8_e8m0fnu. A mapping of arrays, such as a
///     `state_dict`, gives a dict. Its floats of 16 bits or more are converted, unless they belong to
///     quantised weights. All else is passed through, and tied arrays stay tied.
/// dtype: "f64", "f32", "f16", "bf16", "f8e4m3", "f8e5m2", "f8e4m3fnuz" or "f8e5m2fnuz", or the
///     dtype of NumPy, ml_dtypes or torch.
/// out: takes the result. It has that dtype and the shape of `x`, and does not overlap `x`.
///     What has only `__dlpack__` counts as read-only.
/// rounding: "nearest-even", "toward-zero", "toward-positive" or "toward-negative".
/// saturate: overflows and infinities become the largest finite value, where values can round. By
///     default they do so in the types that have no infinity. With False they become NaNs there.
/// nan: whose NaNs to give: "propagate", "canonical", "paddle", "onnx-runtime", "eigen" or "cuda".
/// backend: one of `backends()`, instead of the best.
/// threads: the most to use. The default is one for each core that the process may use, and at most
///     `torch.get_num_threads()` for a tensor and `OMP_NUM_THREADS` for all else.
///
/// Ctrl-C ends a long call, and `out` may then be partly written.
#[pyfunction]
#[pyo3(signature = (x, dtype, *, out=None, rounding="nearest-even", saturate=None, nan="propagate", backend=None, threads=Wanted::DEFAULT))]
#[pyo3(
    text_signature = "(x, dtype, *, out=None, rounding='nearest-even', saturate=None, nan='propagate', backend=None, threads=None)"
)]
pub(crate) fn convert<'py>(
    x: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    out: Option<&Bound<'py, PyAny>>,
    rounding: &str,
    saturate: Option<bool>,
    nan: &str,
    backend: Option<&str>,
    #[pyo3(from_py_with = Wanted::parse)] threads: Wanted,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(cast((x, dtype, out), converter(rounding, saturate, nan, backend)?, threads, false)?.0)
}

/// As `convert`, and counts what was lost in the same pass. Returns the result and a `Report`.
#[pyfunction]
#[pyo3(signature = (x, dtype, *, out=None, rounding="nearest-even", saturate=None, nan="propagate", backend=None, threads=Wanted::DEFAULT))]
#[pyo3(
    text_signature = "(x, dtype, *, out=None, rounding='nearest-even', saturate=None, nan='propagate', backend=None, threads=None)"
)]
pub(crate) fn convert_with_report<'py>(
    x: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    out: Option<&Bound<'py, PyAny>>,
    rounding: &str,
    saturate: Option<bool>,
    nan: &str,
    backend: Option<&str>,
    #[pyo3(from_py_with = Wanted::parse)] threads: Wanted,
) -> PyResult<(Bound<'py, PyAny>, Report)> {
    let (result, counts) =
        cast((x, dtype, out), converter(rounding, saturate, nan, backend)?, threads, true)?;
    Ok((result, Report::new(counts.nan, counts.overflowed, counts.underflowed, counts.inexact)))
}
