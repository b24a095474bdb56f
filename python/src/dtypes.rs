//! The `dtype` arguments, as names or as the types of NumPy, ml_dtypes and PyTorch.

use lanecast::{Dtype, Endian};
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use crate::array::Torch;
use crate::kinds::{FLOATS, KINDS, Kind, Library, describe};

/// NumPy's "f8" would be f64, and is too easily taken for an 8-bit float. Its "i8" would be int64.
fn named(name: &str) -> Option<Kind> {
    let other = || KINDS.iter().find(|&&(kind, theirs)| name == theirs || name == kind.to_string());
    match name {
        "f2" => Some(Kind::Float(Dtype::F16)),
        "f4" => Some(Kind::Float(Dtype::F32)),
        "i8" | "I8" => Some(Kind::I8),
        _ => name.parse().map(Kind::Float).ok().or_else(|| other().map(|&(kind, _)| kind)),
    }
}

/// A `dtype` argument. `choose` takes those that are among `expected`.
pub(crate) fn parse<T>(
    (argument, dtype): (&str, &Bound<'_, PyAny>),
    expected: &str,
    choose: impl Fn(Kind, Endian) -> Option<T>,
) -> PyResult<T> {
    let (py, name) = (dtype.py(), dtype.cast::<PyString>().ok());
    let (kind, endian) = if let Some(name) = name {
        (named(&name.to_string_lossy()), Endian::NATIVE)
    } else if let Ok(descr) = dtype.cast::<PyArrayDescr>() {
        describe(descr)?
    } else if let known @ Some(_) = Library::numpy(py)?.kind_of(dtype) {
        (known, Endian::NATIVE)
    } else if dtype.is_instance_of::<PyType>() {
        describe(&PyArrayDescr::new(py, dtype)?)?
    } else {
        (Torch::imported(py).and_then(|torch| torch.library.kind_of(dtype)), Endian::NATIVE)
    };
    kind.and_then(|kind| choose(kind, endian)).ok_or_else(|| {
        let message = format!("{argument} is {dtype:?}; it must be {expected}");
        if name.is_some() { PyValueError::new_err(message) } else { PyTypeError::new_err(message) }
    })
}

pub(crate) fn parse_float(dtype: &Bound<'_, PyAny>) -> PyResult<(Kind, Endian)> {
    parse(("dtype", dtype), FLOATS, |kind, endian| {
        matches!(kind, Kind::Float(_)).then_some((kind, endian))
    })
}
