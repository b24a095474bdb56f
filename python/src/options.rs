//! Keyword arguments.

use std::str::FromStr;

use lanecast::{Backend, Converter, Error, ErrorKind, Overflow};
use pyo3::exceptions::{PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;

pub(crate) fn refused(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::OutOfMemory => PyMemoryError::new_err(error.to_string()),
        _ => PyValueError::new_err(error.to_string()),
    }
}

pub(crate) fn parse<T: FromStr<Err = Error>>(argument: &str, name: &str) -> PyResult<T> {
    name.parse().map_err(|error| PyValueError::new_err(format!("{argument} is {name:?}: {error}")))
}

pub(crate) fn on_backend(name: Option<&str>) -> PyResult<Converter> {
    Ok(Converter::new()
        .with_backend(name.map_or(Ok(Backend::best()), str::parse).map_err(refused)?))
}

pub(crate) fn converter(
    rounding: &str,
    saturate: Option<bool>,
    nan: &str,
    backend: Option<&str>,
) -> PyResult<Converter> {
    Ok(on_backend(backend)?
        .with_rounding(parse("rounding", rounding)?)
        .with_overflow(match saturate {
            None => Overflow::Auto,
            Some(false) => Overflow::Ieee,
            Some(true) => Overflow::Saturate,
        })
        .with_nan(parse("nan", nan)?))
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
