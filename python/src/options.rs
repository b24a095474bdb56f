//! Keyword arguments.

use lanecast::{Backend, Converter, NanPolicy, Overflow, Rounding};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

const ROUNDINGS: &[(&str, Rounding)] = &[
    ("nearest-even", Rounding::NearestEven),
    ("toward-zero", Rounding::TowardZero),
    ("toward-positive", Rounding::TowardPositive),
    ("toward-negative", Rounding::TowardNegative),
];
const NAN_POLICIES: &[(&str, NanPolicy)] = &[
    ("propagate", NanPolicy::PROPAGATE),
    ("canonical", NanPolicy::CANONICAL),
    ("paddle", NanPolicy::PADDLE),
    ("onnx-runtime", NanPolicy::ONNX_RUNTIME),
    ("eigen", NanPolicy::EIGEN),
    ("cuda", NanPolicy::CUDA),
];

pub(crate) fn refused(error: lanecast::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

pub(crate) fn one_of<T: Copy>(argument: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|&&(known, _)| known == name).map(|&(_, value)| value).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|&(known, _)| known)).join(", ");
        PyValueError::new_err(format!("{argument} is {name:?}; it must be one of {names}"))
    })
}

pub(crate) fn converter(
    rounding: &str,
    saturate: bool,
    nan: &str,
    backend: Option<&str>,
) -> PyResult<Converter> {
    let backend = backend.map_or(Ok(Backend::best()), str::parse).map_err(refused)?;
    Ok(Converter::new()
        .with_backend(backend)
        .with_rounding(one_of("rounding", rounding, ROUNDINGS)?)
        .with_overflow(if saturate { Overflow::Saturate } else { Overflow::Ieee })
        .with_nan(one_of("nan", nan, NAN_POLICIES)?))
}

/// An integer from 1 up.
pub(crate) fn count(argument: &str, value: &Bound<'_, PyAny>) -> PyResult<usize> {
    let message =
        || format!("{argument} is {value:?}; it must be an integer from 1 to {}", usize::MAX);
    match value.extract() {
        Ok(count @ 1..) => Ok(count),
        Err(error) if error.is_instance_of::<PyTypeError>(value.py()) => {
            Err(PyTypeError::new_err(message()))
        }
        _ => Err(PyValueError::new_err(message())),
    }
}

pub(crate) fn threads(value: &Bound<'_, PyAny>) -> PyResult<usize> {
    count("threads", value)
}
