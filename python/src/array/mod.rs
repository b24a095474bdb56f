//! Any array that a call takes, as memory with a shape and strides, and the checks on a destination.

mod dlpack;
mod memory;
mod method;
mod ndarray;
mod tensor;
mod torch;

use std::ops::Deref;

use lanecast::{Endian, Format};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyFloat;

use crate::intern;
use crate::kinds::{FLOATS, Kind, Library};
use memory::dense_strides;
pub(crate) use memory::{Axes, Memory};
pub(crate) use torch::Torch;

/// Every element lies in memory that `object` or `owner` keeps alive. Python's code can still resize
/// a storage, so `check_memory` comes after the last call into Python.
///
/// It is boxed and filled in where it lies, since moving it would be a good part of a short call.
pub(crate) struct Array<'py> {
    /// The name of the argument, for messages.
    pub(crate) name: &'static str,
    pub(crate) object: Bound<'py, PyAny>,
    /// NumPy's, unless this is a tensor.
    pub(crate) dtype: Bound<'py, PyAny>,
    pub(crate) kind: Option<Kind>,
    pub(crate) endian: Endian,
    owner: Owner<'py>,
    is_read_only: bool,
    memory: Memory,
}

enum Owner<'py> {
    /// An object of another library is seen through a view.
    Numpy { _view: Option<Bound<'py, PyUntypedArray>> },
    /// Assigning to a tensor's `.data` gives it another storage, and would free this one. A new tensor
    /// that no other code has seen needs no such hold.
    Torch { torch: &'static Torch, storage: Option<Bound<'py, PyAny>> },
}

impl Deref for Array<'_> {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.memory
    }
}

impl<'py> Array<'py> {
    /// Its type and its memory are still to be filled in.
    #[inline(always)]
    fn blank(
        name: &'static str,
        object: Bound<'py, PyAny>,
        dtype: Bound<'py, PyAny>,
        owner: Owner<'py>,
    ) -> Box<Self> {
        let (kind, endian, memory) = (None, Endian::NATIVE, Memory::default());
        Box::new(Self { name, object, dtype, kind, endian, owner, is_read_only: false, memory })
    }

    pub(crate) fn new(name: &'static str, object: &Bound<'py, PyAny>) -> PyResult<Box<Self>> {
        let py = object.py();
        if let Ok(array) = object.cast::<PyUntypedArray>() {
            return ndarray::read(name, array);
        }
        match Torch::imported(py) {
            Some(torch) if object.is_instance(torch.library.array.bind(py))? => {
                tensor::read(name, object, torch)
            }
            _ => ndarray::read_other(name, object),
        }
    }

    /// Also takes a float of Python's, as an array with no axis.
    pub(crate) fn of_float_too(
        name: &'static str,
        object: &Bound<'py, PyAny>,
    ) -> PyResult<Box<Self>> {
        match object.is_instance_of::<PyFloat>() {
            true => ndarray::read_scalar(name, object),
            false => Self::new(name, object),
        }
    }

    pub(crate) fn torch(&self) -> Option<&'static Torch> {
        match self.owner {
            Owner::Numpy { .. } => None,
            Owner::Torch { torch, .. } => Some(torch),
        }
    }

    /// Refuses a tensor whose elements are not in its storage.
    pub(crate) fn check_memory(&self) -> PyResult<()> {
        match &self.owner {
            Owner::Numpy { .. } | Owner::Torch { storage: None, .. } => Ok(()),
            Owner::Torch { storage: Some(storage), .. } => {
                tensor::check_storage(self.name, storage, self.bytes())
            }
        }
    }

    pub(crate) fn wrong_type(&self, expected: impl std::fmt::Display) -> PyErr {
        PyTypeError::new_err(format!(
            "{} has the dtype {}; it must be {expected}",
            self.name, self.dtype
        ))
    }

    /// NumPy's letter for the sort of its elements, such as `f` for floats. A tensor's is `c` for
    /// complex numbers, `f` for floats, and else `i`.
    pub(crate) fn sort(&self) -> PyResult<u8> {
        Ok(match self.dtype.cast::<PyArrayDescr>() {
            Ok(descr) => descr.kind(),
            Err(_) if self.dtype.getattr("is_complex")?.is_truthy()? => b'c',
            Err(_) if self.dtype.getattr("is_floating_point")?.is_truthy()? => b'f',
            Err(_) => b'i',
        })
    }

    /// Refuses a tensor whose memory does not hold the values that it stands for.
    pub(crate) fn check_not_conjugated(&self) -> PyResult<()> {
        if self.torch().is_some()
            && self.object.call_method0(intern!(self.object.py(), "is_conj"))?.is_truthy()?
        {
            return Err(PyValueError::new_err(format!(
                "{} is conjugated lazily; call resolve_conj() first",
                self.name
            )));
        }
        Ok(())
    }

    pub(crate) fn format(&self) -> PyResult<Format> {
        if let Some(Kind::Float(dtype)) = self.kind {
            return Ok(Format::new(dtype, self.endian));
        }
        let is_raw = |descr: &Bound<'_, PyArrayDescr>| descr.char() == b'V' && !descr.has_fields();
        let hint = match (self.width, self.sort()?) {
            (_, b'i' | b'u') => ". decode_samples turns integers into floats",
            // `numpy.save` writes the types of ml_dtypes as raw bytes.
            _ if !self.dtype.cast().is_ok_and(is_raw) => "",
            (1, _) => {
                ". If it holds 8-bit floats, name their type, as in .view(ml_dtypes.float8_e4m3fn)"
            }
            (2, _) => ". If it holds bf16, pass its .view(ml_dtypes.bfloat16)",
            _ => "",
        };
        Err(self.wrong_type(format_args!("{FLOATS}{hint}")))
    }

    /// The byte orders may differ.
    pub(crate) fn has_the_type_of(&self, other: &Self) -> PyResult<bool> {
        if self.dtype.is(&other.dtype) {
            return Ok(true);
        } else if self.kind.is_some() || self.torch().is_some() || other.torch().is_some() {
            return Ok(self.kind.is_some() && self.kind == other.kind);
        }
        Ok(self.dtype.eq(&other.dtype)?
            || self.dtype.call_method0("newbyteorder")?.eq(&other.dtype)?)
    }

    /// Refuses it as the destination of a result of `shape` that is made from `sources`.
    fn check_destination(&self, shape: &[usize], sources: &[&Self]) -> PyResult<()> {
        let bytes = self.bytes();
        let overlaps = |source: &&&Self| {
            let other = source.bytes();
            other.start < bytes.end && bytes.start < other.end
        };
        let cause = if *self.shape != *shape {
            format!("has the shape {:?}, but the result has {shape:?}", self.shape)
        } else if self.is_read_only {
            "is read-only".into()
        } else if !self.is_spread_out() {
            "has elements that may overlap each other".into()
        } else if let Some(source) = sources.iter().find(overlaps) {
            // Elements beyond a storage that has shrunk can seem to overlap anything.
            self.check_memory().and_then(|()| source.check_memory())?;
            format!("overlaps the memory of {}", source.name)
        } else {
            return Ok(());
        };
        Err(PyValueError::new_err(format!("out {cause}")))
    }

    /// Checks it as the caller's destination for a result of `shape` that is made from `sources`, and
    /// tells autograd of the write. That may run Python's code, so it cannot wait until the write.
    pub(crate) fn take_as_out(&self, shape: &[usize], sources: &[&Self]) -> PyResult<()> {
        self.check_destination(shape, sources)?;
        let Some(torch) = self.torch() else { return Ok(()) };
        if self.object.getattr(intern!(self.object.py(), "requires_grad"))?.is_truthy()? {
            return Err(PyValueError::new_err("out requires a gradient; pass its .detach()"));
        }
        torch.note_write(&self.object)
    }

    /// The dtype of this array's library.
    pub(crate) fn dtype_for(&self, kind: Kind, endian: Endian) -> PyResult<Bound<'py, PyAny>> {
        let py = self.object.py();
        let library =
            self.torch().map_or_else(|| Library::numpy(py), |torch| Ok(&torch.library))?;
        let dtype = library.dtype(py, kind)?;
        match self.torch() {
            _ if endian == Endian::NATIVE => Ok(dtype.clone()),
            Some(_) => {
                Err(PyValueError::new_err("dtype is not in native byte order, as a tensor must be"))
            }
            None => PyArrayDescr::new(py, dtype)?.call_method0("newbyteorder"),
        }
    }

    /// A new tensor for a tensor, and else a new NumPy array: of `shape` and in C order, or else laid
    /// out as this one is.
    pub(crate) fn allocate(
        &self,
        dtype: &Bound<'py, PyAny>,
        shape: Option<&[usize]>,
    ) -> PyResult<Box<Self>> {
        let Some(torch) = self.torch() else {
            return match shape {
                Some(shape) => ndarray::allocate(dtype, shape, (0..shape.len()).rev()),
                None => ndarray::allocate(dtype, &self.shape, self.order().into_iter()),
            };
        };
        let array = tensor::allocate(torch, &self.object, dtype, shape)?;
        array.check_destination(shape.unwrap_or(&self.shape), &[self])?;
        #[cfg(target_os = "linux")]
        tensor::advise_huge_pages(array.bytes());
        Ok(array)
    }

    /// `out` after all checks, or else a new array. Either has elements of that `kind`.
    pub(crate) fn destination(
        sources: &[&Self],
        out: Option<&Bound<'py, PyAny>>,
        (kind, endian): (Kind, Endian),
        shape: Option<&[usize]>,
    ) -> PyResult<Box<Self>> {
        let first = sources[0];
        let dst = match out {
            Some(out) => Self::new("out", out)?,
            None => first.allocate(&first.dtype_for(kind, endian)?, shape)?,
        };
        if dst.kind != Some(kind) {
            return Err(dst.wrong_type(kind));
        } else if endian != Endian::NATIVE && dst.endian != endian {
            return Err(dst.wrong_type("in the byte order of dtype"));
        } else if out.is_some() {
            dst.take_as_out(shape.unwrap_or(&first.shape), sources)?;
        }
        Ok(dst)
    }
}
