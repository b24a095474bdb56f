//! NumPy's arrays, and whatever else can be seen as one.
#![expect(unsafe_code, reason = "uses NumPy's C API")]

use std::ffi::c_int;
use std::ptr;

use numpy::npyffi::{self, _PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

use super::{Array, Owner, dlpack};
use crate::intern;
use crate::kinds::{Library, describe};

pub(super) fn read<'py>(
    name: &'static str,
    array: &Bound<'py, PyUntypedArray>,
) -> PyResult<Box<Array<'py>>> {
    let (py, descr) = (array.py(), array.dtype());
    if !array.get_type().is(&Library::numpy(py)?.array) && array.hasattr(intern!(py, "mask"))? {
        return Err(PyTypeError::new_err(format!(
            "{name} is a masked array, whose mask would be lost; pass its .data"
        )));
    }
    let (kind, endian) = describe(&descr)?;
    // SAFETY: a live array, and this thread is attached to the interpreter.
    let fields = unsafe { &*_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
    let (width, owner) = (descr.itemsize(), Owner::Numpy { _view: None });
    let mut read = Array::blank(name, array.clone().into_any(), descr.into_any(), owner);
    (read.kind, read.endian, read.is_read_only) =
        (kind, endian, fields.flags & NPY_ARRAY_WRITEABLE == 0);
    let axes = array.shape().iter().copied().zip(array.strides().iter().copied());
    read.memory.describe(fields.data.cast(), width, axes);
    Ok(read)
}

/// Reads a copy of a scalar, which is no place for a result.
pub(super) fn read_scalar<'py>(
    name: &'static str,
    scalar: &Bound<'py, PyAny>,
) -> PyResult<Box<Array<'py>>> {
    let mut array = read(name, &as_array(scalar)?)?;
    array.is_read_only = true;
    Ok(array)
}

/// Reads a scalar of NumPy's, a buffer, or what has `__dlpack__`.
pub(super) fn read_other<'py>(
    name: &'static str,
    object: &Bound<'py, PyAny>,
) -> PyResult<Box<Array<'py>>> {
    let (py, numpy) = (object.py(), Library::numpy(object.py())?.module.bind(object.py()));
    if object.is_instance(&numpy.getattr(intern!(py, "generic"))?)?
        && !object.is_instance_of::<PyBytes>()
    {
        return read_scalar(name, object);
    }
    // A buffer comes first, since it tells whether it may be written.
    let view = match PyMemoryView::from(object) {
        Ok(buffer) => as_array(&buffer)?,
        Err(error) if !error.is_instance_of::<PyException>(py) => return Err(error),
        Err(_) if object.hasattr(intern!(py, "__dlpack__"))? => view_by_dlpack(name, object)?,
        Err(_) => {
            return Err(PyTypeError::new_err(format!(
                "{name} is a {}; it must be a NumPy array or scalar, a torch tensor, a buffer, or have __dlpack__",
                object.get_type().fully_qualified_name()?
            )));
        }
    };
    let mut array = read(name, &view)?;
    (array.object, array.owner) = (object.clone(), Owner::Numpy { _view: Some(view) });
    Ok(array)
}

fn as_array<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyUntypedArray>> {
    let (py, numpy) = (object.py(), Library::numpy(object.py())?.module.bind(object.py()));
    Ok(numpy.call_method1(intern!(py, "asarray"), (object,))?.cast_into()?)
}

/// The view is read-only. DLPack does not mark the memory of an immutable array, such as JAX's.
fn view_by_dlpack<'py>(
    name: &str,
    object: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let (py, (memory, descr, capsule)) = (object.py(), dlpack::export(name, object)?);
    // SAFETY: the producer vouches for the memory while the capsule lives, which the view then owns.
    unsafe {
        let view = new_array(descr, &memory.shape, &memory.strides, memory.start)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, view.as_array_ptr(), capsule.into_ptr()) {
            0 => Ok(view),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// `order` has each axis once, the innermost first.
pub(super) fn allocate<'py>(
    dtype: &Bound<'py, PyAny>,
    shape: &[usize],
    order: impl Iterator<Item = usize>,
) -> PyResult<Box<Array<'py>>> {
    let descr = match dtype.cast::<PyArrayDescr>() {
        Ok(descr) => descr.clone(),
        Err(_) => PyArrayDescr::new(dtype.py(), dtype)?,
    };
    let strides = super::dense_strides(shape, order, descr.itemsize());
    // SAFETY: these strides fill exactly the memory that NumPy allocates for the shape.
    read("the result", &unsafe { new_array(descr, shape, &strides, ptr::null_mut()) }?)
}

/// A read-only view of `data`, or an array with new memory if that is null.
///
/// # Safety
/// There is a stride for each extent, and all elements lie in that memory.
unsafe fn new_array<'py>(
    descr: Bound<'py, PyArrayDescr>,
    shape: &[usize],
    strides: &[isize],
    data: *mut u8,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = descr.py();
    // SAFETY: the caller's promise. NumPy copies both lists, refuses extents that are negative or too
    // many, and takes over the reference to `descr`.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_ptr().cast_mut().cast(),
            strides.as_ptr().cast_mut(),
            data.cast(),
            0,
            ptr::null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}
