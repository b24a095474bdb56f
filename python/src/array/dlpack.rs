//! DLPack 1, in which array libraries describe their memory to each other.
#![expect(unsafe_code, reason = "reads structures and calls a function of another library")]

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::slice;

use lanecast::Dtype;
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyException, PyTypeError, PyValueError};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule, PyType};

use super::method::is_instance;
use super::{Axes, Memory, dense_strides};
use crate::kinds::{Kind, Library};

/// The CPU, and memory of the CPU that CUDA or ROCm has pinned.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];

/// `DLTensor`.
#[repr(C)]
struct Tensor {
    data: *mut u8,
    device: [i32; 2],
    axes: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// The strides count elements. Null stands for C order.
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`. Under another major version, only `version` is there.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context_and_deleter: [*const c_void; 2],
    flags: u64,
    tensor: Tensor,
}

/// The start of `DLPackExchangeAPI`. Under another major version, only `version` is there.
#[repr(C)]
struct ExchangeApi {
    version: [u32; 2],
    unused: [*const c_void; 4],
    describe: Option<Describe>,
}

type Describe = unsafe extern "C" fn(*mut PyObject, *mut Tensor) -> c_int;

impl Tensor {
    /// # Safety
    /// Its producer still keeps the shape and the strides.
    unsafe fn describe(&self, memory: &mut Memory) {
        let width = usize::from(self.bits) * usize::from(self.lanes) / 8;
        let read = |first| match usize::try_from(self.axes) {
            // SAFETY: the caller's promise.
            Ok(axes @ 1..) => unsafe { slice::from_raw_parts::<i64>(first, axes) },
            _ => &[],
        };
        let (start, extents) =
            (self.data.wrapping_add(self.byte_offset as usize), read(self.shape));
        let extents = extents.iter().map(|&extent| extent as usize);
        if self.strides.is_null() {
            let shape = Axes::from_iter(extents);
            let strides = dense_strides(&shape, (0..shape.len()).rev(), width);
            return memory.describe(start, width, shape.into_iter().zip(strides));
        }
        let in_bytes = |&stride: &i64| (stride as isize).saturating_mul(width as isize);
        memory.describe(start, width, extents.zip(read(self.strides).iter().map(in_bytes)));
    }

    fn kind(&self) -> Option<Kind> {
        Some(match (self.code, self.bits, self.lanes) {
            (0, 8, 1) => Kind::I8,
            (1, 8, 1) => Kind::U8,
            (2, 16, 1) => Kind::Float(Dtype::F16),
            (2, 32, 1) => Kind::Float(Dtype::F32),
            (2, 64, 1) => Kind::Float(Dtype::F64),
            (4, 16, 1) => Kind::Float(Dtype::Bf16),
            (10, 8, 1) => Kind::Float(Dtype::F8E4M3),
            (11, 8, 1) => Kind::Float(Dtype::F8E4M3Fnuz),
            (12, 8, 1) => Kind::Float(Dtype::F8E5M2),
            (13, 8, 1) => Kind::Float(Dtype::F8E5M2Fnuz),
            (14, 8, 1) => Kind::E8M0,
            _ => return None,
        })
    }

    fn numpy_dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        let Self { code, bits, lanes, .. } = *self;
        let letter = match (self.kind(), code, bits, lanes) {
            (Some(kind), ..) => return PyArrayDescr::new(py, Library::numpy(py)?.dtype(py, kind)?),
            (_, 0, 16 | 32 | 64, 1) => 'i',
            (_, 1, 16 | 32 | 64, 1) => 'u',
            (_, 5, 64 | 128, 1) => 'c',
            (_, 6, 8, 1) => 'b',
            _ => {
                return Err(PyTypeError::new_err(format!(
                    "its type has the code {code}, with {lanes} × {bits} bits"
                )));
            }
        };
        PyArrayDescr::new(py, format!("{letter}{}", bits / 8))
    }
}

/// A type's way to describe its instances without running any Python code.
pub(crate) struct Exchange {
    class: Py<PyType>,
    describe: Describe,
}

impl Exchange {
    pub(crate) fn of(class: &Bound<'_, PyAny>) -> Option<Self> {
        let capsule = class.getattr("__dlpack_c_exchange_api__").ok()?;
        let api = pointer::<ExchangeApi>(&capsule, c"dlpack_exchange_api")?.as_ptr();
        // SAFETY: a capsule of this name holds the table, which lives as long as the process.
        let describe = unsafe { if (*api).version[0] == 1 { (*api).describe } else { None } };
        Some(Self { class: class.cast::<PyType>().ok()?.clone().unbind(), describe: describe? })
    }

    /// Fills in `memory` if `object` is an instance with plain memory on the CPU, and holds floats.
    pub(super) fn read(&self, object: &Bound<'_, PyAny>, memory: &mut Memory) -> Option<Kind> {
        is_instance(object, &self.class).then_some(())?;
        // SAFETY: all zeros are a valid `Tensor`. The function takes such an instance from a thread
        // that is attached, and its result holds until Python's code runs again.
        unsafe {
            let mut tensor: Tensor = std::mem::zeroed();
            if (self.describe)(object.as_ptr(), &raw mut tensor) != 0 {
                PyErr::take(object.py());
                return None;
            }
            tensor
                .kind()
                // PyTorch describes its integers of fewer bits as bytes too.
                .filter(|kind| {
                    !matches!(kind, Kind::I8 | Kind::U8) && tensor.device[0] == HOST_DEVICES[0]
                })
                .inspect(|_| tensor.describe(memory))
        }
    }
}

fn pointer<T>(capsule: &Bound<'_, PyAny>, name: &std::ffi::CStr) -> Option<NonNull<T>> {
    Some(capsule.cast::<PyCapsule>().ok()?.pointer_checked(Some(name)).ok()?.cast())
}

/// What `object.__dlpack__()` describes: the memory, its dtype, and a capsule that keeps
/// the memory alive.
pub(super) fn export<'py>(
    name: &str,
    object: &Bound<'py, PyAny>,
) -> PyResult<(Memory, Bound<'py, PyArrayDescr>, Bound<'py, PyAny>)> {
    let py = object.py();
    let unreadable = |cause: &dyn std::fmt::Display| {
        PyTypeError::new_err(format!("{name} cannot be read through DLPack: {cause}"))
    };
    // Ctrl-C is no `Exception`, and stays what it is.
    let failed = |error: PyErr| {
        if error.is_instance_of::<PyException>(py) { unreadable(&error) } else { error }
    };
    let check_device = |device: i32| match HOST_DEVICES.contains(&device) {
        true => Ok(()),
        false => Err(PyValueError::new_err(format!(
            "{name} is on DLPack's device type {device}; it must be on the CPU"
        ))),
    };
    if let Some(device) = object.getattr_opt("__dlpack_device__")? {
        check_device(device.call0().map_err(failed)?.get_item(0)?.extract()?)?;
    }
    // A producer from before version 1 takes no keyword.
    let newest = [("max_version", (1, 1))].into_py_dict(py)?;
    let capsule = match object.call_method("__dlpack__", (), Some(&newest)) {
        Err(error) if error.value(py).is_exact_instance_of::<PyTypeError>() => {
            object.call_method0("__dlpack__")
        }
        exported => exported,
    };
    let capsule = capsule.map_err(failed)?;
    // SAFETY: capsules of these names hold these structures. The capsule keeps its name, so it frees
    // them when it is dropped, and no sooner.
    let tensor = unsafe {
        match pointer::<Versioned>(&capsule, c"dltensor_versioned").map(NonNull::as_ptr) {
            Some(managed) => ((*managed).version[0] == 1).then(|| &(*managed).tensor),
            None => pointer::<Tensor>(&capsule, c"dltensor").map(|tensor| tensor.as_ref()),
        }
    };
    let tensor = tensor.ok_or_else(|| unreadable(&"it gives no tensor of version 0 or 1"))?;
    check_device(tensor.device[0])?;
    let dtype = tensor.numpy_dtype(py).map_err(|error| unreadable(error.value(py)))?;
    let mut memory = Memory::default();
    // SAFETY: the capsule is alive.
    unsafe { tensor.describe(&mut memory) };
    if tensor.data.is_null() && memory.count() > 0 {
        return Err(unreadable(&"it has no address"));
    }
    Ok((memory, dtype, capsule))
}
