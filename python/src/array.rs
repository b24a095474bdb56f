//! A NumPy array or a torch tensor, as memory with a shape and strides.
#![expect(unsafe_code, reason = "reads the fields of a NumPy array")]

use std::ops::Range;

use lanecast::{Endian, Format};
use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyTuple};

use crate::intern;
use crate::kinds::{FLOATS, Kind, Library, describe};

/// Every element that `start`, `shape` and `strides` give lies in memory that `object` or `storage`
/// keeps alive. Python's code can still resize a storage, so `check_memory` comes after all of that.
pub(crate) struct Array<'py> {
    /// Of the argument, for messages.
    pub(crate) name: &'static str,
    pub(crate) object: Bound<'py, PyAny>,
    pub(crate) dtype: Bound<'py, PyAny>,
    pub(crate) kind: Option<Kind>,
    pub(crate) endian: Endian,
    /// `None` for NumPy.
    torch: Option<&'static Library>,
    /// A tensor's. Assigning to its `.data` gives the tensor another, and would free this one.
    storage: Option<Bound<'py, PyAny>>,
    is_read_only: bool,
    pub(crate) start: *mut u8,
    /// Bytes in an element.
    pub(crate) width: usize,
    pub(crate) shape: Vec<usize>,
    /// In bytes.
    pub(crate) strides: Vec<isize>,
}

/// Several times as fast as taking the tuple for any sequence.
fn integers<'py, T: FromPyObjectOwned<'py>>(tuple: &Bound<'py, PyAny>) -> PyResult<Vec<T>> {
    tuple.cast::<PyTuple>()?.iter().map(|item| item.extract().map_err(Into::into)).collect()
}

fn not_dense(name: &str, cause: impl std::fmt::Display) -> PyErr {
    PyTypeError::new_err(format!("{name} is no dense tensor with memory of its own: {cause}"))
}

impl<'py> Array<'py> {
    pub(crate) fn new(name: &'static str, object: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        if let Ok(array) = object.cast::<PyUntypedArray>() {
            return Self::of_numpy(name, array);
        }
        match Library::torch(py) {
            Some(torch) if object.is_instance(torch.array.bind(py))? => {
                Self::of_torch(name, object, torch)
            }
            _ => {
                let found = object.get_type().fully_qualified_name()?;
                Err(PyTypeError::new_err(format!(
                    "{name} is a {found}; it must be a NumPy array or a torch tensor"
                )))
            }
        }
    }

    /// Also takes a float of Python's or a scalar of NumPy's, as an array with no axis.
    pub(crate) fn of_scalar_too(name: &'static str, object: &Bound<'py, PyAny>) -> PyResult<Self> {
        let (py, numpy) = (object.py(), Library::numpy(object.py())?.module.bind(object.py()));
        if object.is_instance_of::<PyFloat>()
            || object.is_instance(&numpy.getattr(intern!(py, "generic"))?)?
        {
            return Self::new(name, &numpy.call_method1(intern!(py, "asarray"), (object,))?);
        }
        Self::new(name, object)
    }

    fn of_numpy(name: &'static str, array: &Bound<'py, PyUntypedArray>) -> PyResult<Self> {
        let (py, descr) = (array.py(), array.dtype());
        if !array.get_type().is(&Library::numpy(py)?.array) && array.hasattr(intern!(py, "mask"))? {
            return Err(PyTypeError::new_err(format!(
                "{name} is a masked array, whose mask would be lost; pass its .data"
            )));
        }
        let (kind, endian) = describe(&descr)?;
        // SAFETY: a live array, and this thread is attached to the interpreter.
        let fields = unsafe { &*_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
        Ok(Self {
            name,
            object: array.clone().into_any(),
            kind,
            endian,
            torch: None,
            storage: None,
            is_read_only: fields.flags & NPY_ARRAY_WRITEABLE == 0,
            start: fields.data.cast(),
            width: descr.itemsize(),
            shape: array.shape().into(),
            strides: array.strides().into(),
            dtype: descr.into_any(),
        })
    }

    fn of_torch(
        name: &'static str,
        tensor: &Bound<'py, PyAny>,
        torch: &'static Library,
    ) -> PyResult<Self> {
        let py = tensor.py();
        if !tensor.getattr(intern!(py, "is_cpu"))?.is_truthy()? {
            let device = tensor.getattr("device")?;
            return Err(PyValueError::new_err(format!(
                "{name} is on the device {device}; it must be on the CPU"
            )));
        }
        if tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
            return Err(PyValueError::new_err(format!(
                "{name} is negated lazily; call resolve_neg() first"
            )));
        }
        let array =
            Self::read_tensor(name, tensor, torch).map_err(|error| not_dense(name, error))?;
        if array.start.is_null() && array.count() > 0 {
            return Err(not_dense(name, "it has no address"));
        }
        Ok(array)
    }

    /// Refuses a tensor whose elements are not in its storage. That can be resized under its
    /// tensors, and a fake one has no address.
    pub(crate) fn check_memory(&self) -> PyResult<()> {
        let (Some(storage), bytes) = (&self.storage, self.bytes()) else { return Ok(()) };
        let addresses = || {
            let first: usize =
                storage.call_method0(intern!(storage.py(), "data_ptr"))?.extract()?;
            PyResult::Ok(first..first.saturating_add(storage.len()?))
        };
        let Range { start, end } = addresses().map_err(|error| not_dense(self.name, error))?;
        if !bytes.is_empty() && (start == 0 || bytes.start < start || bytes.end > end) {
            return Err(not_dense(self.name, "its elements lie outside its storage"));
        }
        Ok(())
    }

    fn read_tensor(
        name: &'static str,
        tensor: &Bound<'py, PyAny>,
        torch: &'static Library,
    ) -> PyResult<Self> {
        let py = tensor.py();
        let dtype = tensor.getattr(intern!(py, "dtype"))?;
        let kind = torch.kind_of(&dtype);
        let width = match kind {
            Some(Kind::Float(dtype)) => dtype.size(),
            _ => tensor.call_method0(intern!(py, "element_size"))?.extract()?,
        };
        let mut strides: Vec<isize> = integers(&tensor.call_method0(intern!(py, "stride"))?)?;
        strides.iter_mut().for_each(|stride| *stride = stride.saturating_mul(width as isize));
        let storage = tensor.call_method0(intern!(py, "untyped_storage"))?;
        Ok(Self {
            name,
            object: tensor.clone(),
            dtype,
            kind,
            endian: Endian::NATIVE,
            torch: Some(torch),
            storage: Some(storage),
            is_read_only: false,
            start: std::ptr::with_exposed_provenance_mut(
                tensor.call_method0(intern!(py, "data_ptr"))?.extract()?,
            ),
            width,
            shape: integers(&tensor.getattr(intern!(py, "shape"))?)?,
            strides,
        })
    }

    pub(crate) fn count(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }

    pub(crate) fn is_tensor(&self) -> bool {
        self.torch.is_some()
    }

    pub(crate) fn wrong_type(&self, expected: impl std::fmt::Display) -> PyErr {
        PyTypeError::new_err(format!(
            "{} has the dtype {}; it must be {expected}",
            self.name, self.dtype
        ))
    }

    pub(crate) fn format(&self) -> PyResult<Format> {
        match self.kind {
            Some(Kind::Float(dtype)) => Ok(Format::new(dtype, self.endian)),
            _ => Err(self.wrong_type(FLOATS)),
        }
    }

    /// From the lowest address of an element to beyond the highest.
    fn bytes(&self) -> Range<usize> {
        if self.count() == 0 {
            return 0..0;
        }
        let mut bytes = self.start.addr()..self.start.addr().saturating_add(self.width);
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            let end = if stride < 0 { &mut bytes.start } else { &mut bytes.end };
            *end = end.saturating_add_signed(stride.saturating_mul(extent as isize - 1));
        }
        bytes
    }

    /// Whether each stride steps over all that the smaller ones reach, so that no elements overlap.
    fn is_spread_out(&self) -> bool {
        let axes = self.strides.iter().map(|stride| stride.unsigned_abs()).zip(&self.shape);
        let mut axes = Vec::from_iter(axes.filter(|&(_, &extent)| extent > 1));
        axes.sort_unstable();
        let step = |reach: usize, (stride, extent): (usize, &usize)| {
            (stride >= reach).then(|| reach.saturating_add(stride.saturating_mul(extent - 1)))
        };
        self.count() == 0 || axes.into_iter().try_fold(self.width, step).is_some()
    }

    /// In either byte order.
    pub(crate) fn has_the_type_of(&self, other: &Self) -> PyResult<bool> {
        if self.dtype.is(&other.dtype) {
            return Ok(true);
        } else if self.kind.is_some() || self.is_tensor() || other.is_tensor() {
            return Ok(self.kind.is_some() && self.kind == other.kind);
        }
        Ok(self.dtype.eq(&other.dtype)?
            || self.dtype.call_method0("newbyteorder")?.eq(&other.dtype)?)
    }

    pub(crate) fn has_the_places_of(&self, other: &Self) -> bool {
        (self.start, &self.shape, &self.strides) == (other.start, &other.shape, &other.strides)
    }

    /// Refuses it as the destination of a result of `shape` that is made from `sources`.
    pub(crate) fn check_out(&self, shape: &[usize], sources: &[&Self]) -> PyResult<()> {
        let (bytes, py) = (self.bytes(), self.object.py());
        let overlaps = |source: &&&Self| {
            let other = source.bytes();
            other.start < bytes.end && bytes.start < other.end
        };
        let cause = if self.shape != shape {
            format!("has the shape {:?}, but the result has {shape:?}", self.shape)
        } else if self.is_read_only {
            "is read-only".into()
        } else if self.is_tensor()
            && self.object.getattr(intern!(py, "requires_grad"))?.is_truthy()?
        {
            "requires a gradient; pass its .detach()".into()
        } else if !self.is_spread_out() {
            "has elements that may overlap each other".into()
        } else if let Some(source) = sources.iter().find(overlaps) {
            format!("overlaps the memory of {}", source.name)
        } else {
            return Ok(());
        };
        Err(PyValueError::new_err(format!("out {cause}")))
    }

    /// The dtype of this array's library.
    pub(crate) fn dtype_for(&self, kind: Kind, endian: Endian) -> PyResult<Bound<'py, PyAny>> {
        let py = self.object.py();
        let dtype = self.torch.map_or_else(|| Library::numpy(py), Ok)?.dtype(py, kind)?;
        match self.torch {
            _ if endian == Endian::NATIVE => Ok(dtype.clone()),
            Some(_) => {
                Err(PyValueError::new_err("dtype is not in native byte order, as a tensor must be"))
            }
            None => PyArrayDescr::new(py, dtype)?.call_method0("newbyteorder"),
        }
    }

    /// A new array of the same library: of `shape` and in C order, or else laid out as this one is.
    pub(crate) fn allocate(
        &self,
        dtype: &Bound<'py, PyAny>,
        shape: Option<&[usize]>,
    ) -> PyResult<Self> {
        let py = self.object.py();
        let module = self.torch.map_or_else(|| Library::numpy(py), Ok)?.module.bind(py);
        let extents = || PyTuple::new(py, shape.unwrap_or(&self.shape));
        let (empty, empty_like) = (intern!(py, "empty"), intern!(py, "empty_like"));
        let object = match self.object.cast::<PyUntypedArray>() {
            // This takes a third of the time of `empty_like`.
            Ok(array) if shape.is_some() || array.is_c_contiguous() => {
                module.call_method1(empty, (extents()?, dtype))?
            }
            Ok(array) => {
                module.call_method1(empty_like, (array, dtype, intern!(py, "K"), false))?
            }
            Err(_) => {
                let options = PyDict::new(py);
                options.set_item(intern!(py, "dtype"), dtype)?;
                options
                    .set_item(intern!(py, "device"), self.object.getattr(intern!(py, "device"))?)?;
                match shape {
                    Some(_) => module.call_method(empty, (extents()?,), Some(&options))?,
                    None => module.call_method(empty_like, (&self.object,), Some(&options))?,
                }
            }
        };
        // A subclass can answer these calls with anything.
        let array = Self::new("the result", &object)?;
        array.check_out(shape.unwrap_or(&self.shape), &[self]).map(|()| array)
    }

    /// `out` after all checks, or else a new array. Either is of `format`'s type.
    pub(crate) fn destination(
        sources: &[&Self],
        out: Option<&Bound<'py, PyAny>>,
        format: Format,
        shape: Option<&[usize]>,
    ) -> PyResult<Self> {
        let (first, kind) = (sources[0], Kind::Float(format.dtype()));
        let dst = match out {
            Some(out) => Self::new("out", out)?,
            None => first.allocate(&first.dtype_for(kind, format.endian())?, shape)?,
        };
        if dst.kind != Some(kind) {
            return Err(dst.wrong_type(kind));
        } else if format.endian() != Endian::NATIVE && dst.endian != format.endian() {
            return Err(dst.wrong_type("in the byte order of dtype"));
        }
        out.map_or(Ok(()), |_| dst.check_out(shape.unwrap_or(&first.shape), sources)).map(|()| dst)
    }
}
