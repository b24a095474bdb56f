//! The types of elements, by our names and by those of NumPy, ml_dtypes and PyTorch.

use std::fmt;
use std::sync::OnceLock;

use lanecast::{Dtype, Endian};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Float(Dtype),
    F4x2,
    E8M0,
    I8,
    U8,
}

/// Each with its name in PyTorch, which is also that in NumPy or ml_dtypes if they have it.
pub(crate) const KINDS: [(Kind, &str); 12] = [
    (Kind::Float(Dtype::F32), "float32"),
    (Kind::Float(Dtype::F16), "float16"),
    (Kind::Float(Dtype::Bf16), "bfloat16"),
    (Kind::Float(Dtype::F64), "float64"),
    (Kind::Float(Dtype::F8E4M3), "float8_e4m3fn"),
    (Kind::Float(Dtype::F8E5M2), "float8_e5m2"),
    (Kind::Float(Dtype::F8E4M3Fnuz), "float8_e4m3fnuz"),
    (Kind::Float(Dtype::F8E5M2Fnuz), "float8_e5m2fnuz"),
    (Kind::F4x2, "float4_e2m1fn_x2"),
    (Kind::E8M0, "float8_e8m0fnu"),
    (Kind::I8, "int8"),
    (Kind::U8, "uint8"),
];
pub(crate) const FLOATS: &str = "f64, f32, f16, bf16, f8e4m3, f8e5m2, f8e4m3fnuz or f8e5m2fnuz";

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(dtype) => dtype.fmt(f),
            Self::F4x2 => f.write_str("f4x2"),
            Self::E8M0 => f.write_str("e8m0"),
            Self::I8 => f.write_str("int8"),
            Self::U8 => f.write_str("uint8"),
        }
    }
}

/// NumPy or PyTorch.
pub(crate) struct Library {
    pub(crate) module: Py<PyModule>,
    /// `ndarray` or `Tensor`.
    pub(crate) array: Py<PyAny>,
    /// NumPy's scalar types, or PyTorch's dtypes.
    types: Vec<(Kind, Py<PyAny>)>,
}

impl Library {
    pub(crate) fn new(modules: &[Bound<'_, PyModule>], array: &str) -> PyResult<Self> {
        let find = |name| modules.iter().find_map(|module| module.getattr(name).ok());
        let types = KINDS.iter().filter_map(|&(kind, name)| Some((kind, find(name)?.unbind())));
        let (module, array) = (modules[0].clone().unbind(), modules[0].getattr(array)?.unbind());
        Ok(Self { module, array, types: types.collect() })
    }

    pub(crate) fn numpy(py: Python<'_>) -> PyResult<&'static Self> {
        static NUMPY: OnceLock<Library> = OnceLock::new();
        cached(&NUMPY, || Self::new(&[py.import("numpy")?, py.import("ml_dtypes")?], "ndarray"))
    }

    pub(crate) fn kind_of(&self, dtype: &Bound<'_, PyAny>) -> Option<Kind> {
        self.types.iter().find(|(_, known)| known.is(dtype)).map(|&(kind, _)| kind)
    }

    pub(crate) fn dtype<'py>(&self, py: Python<'py>, kind: Kind) -> PyResult<&Bound<'py, PyAny>> {
        let found = self.types.iter().find(|&&(known, _)| known == kind);
        let missing =
            || PyTypeError::new_err(format!("this version of the array's library has no {kind}"));
        found.map(|(_, dtype)| dtype.bind(py)).ok_or_else(missing)
    }
}

/// No lock is held while `make` runs Python's code, during which another thread could fork.
pub(crate) fn cached<T>(
    cell: &'static OnceLock<T>,
    make: impl FnOnce() -> PyResult<T>,
) -> PyResult<&'static T> {
    match cell.get() {
        Some(library) => Ok(library),
        None => make().map(|library| cell.get_or_init(|| library)),
    }
}

pub(crate) fn describe(descr: &Bound<'_, PyArrayDescr>) -> PyResult<(Option<Kind>, Endian)> {
    let endian = match descr.byteorder() {
        b'>' => Endian::Big,
        b'<' => Endian::Little,
        _ => Endian::NATIVE,
    };
    Ok((Library::numpy(descr.py())?.kind_of(&descr.typeobj()), endian))
}
