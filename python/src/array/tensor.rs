//! PyTorch's tensors.

use std::ops::Range;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::method::Method;
use super::torch::Torch;
use super::{Array, Axes, Memory, Owner};
use crate::intern;
use crate::kinds::Kind;

static IS_NEG: Method = Method::named("is_neg");
static UNTYPED_STORAGE: Method = Method::named("untyped_storage");
static STORAGE_DATA_PTR: Method = Method::named("data_ptr");

/// Several times as fast as taking the tuple for any sequence.
fn integers<'py, T: FromPyObjectOwned<'py>>(tuple: &Bound<'py, PyAny>) -> PyResult<Axes<T>> {
    tuple.cast::<PyTuple>()?.iter().map(|item| item.extract().map_err(Into::into)).collect()
}

fn not_dense(name: &str, cause: impl std::fmt::Display) -> PyErr {
    PyTypeError::new_err(format!("{name} is no dense tensor with memory of its own: {cause}"))
}

pub(super) fn read<'py>(
    name: &'static str,
    tensor: &Bound<'py, PyAny>,
    torch: &'static Torch,
) -> PyResult<Box<Array<'py>>> {
    let (py, is_plain) = (tensor.py(), torch.is_plain(tensor));
    if IS_NEG.call(tensor, is_plain)?.is_truthy()? {
        return Err(PyValueError::new_err(format!(
            "{name} is negated lazily; call resolve_neg() first"
        )));
    }
    let storage = match UNTYPED_STORAGE.call(tensor, is_plain) {
        Ok(storage) => Some(storage),
        Err(error) => return check_device(name, tensor).and(Err(not_dense(name, error))),
    };
    let mut array = Array::blank(
        name,
        tensor.clone(),
        py.None().into_bound(py),
        Owner::Torch { torch, storage },
    );
    // A subclass may answer for itself, and whatever the quick way cannot read may need a message.
    let exchange = torch.exchange.as_ref().filter(|_| is_plain);
    if let Some(kind) = exchange.and_then(|exchange| exchange.read(tensor, &mut array.memory)) {
        (array.dtype, array.kind) = (torch.library.dtype(py, kind)?.clone(), Some(kind));
    } else {
        check_device(name, tensor)?;
        array.dtype = tensor.getattr(intern!(py, "dtype"))?;
        array.kind = torch.library.kind_of(&array.dtype);
        ask_for_memory(tensor, array.kind, &mut array.memory)
            .map_err(|error| not_dense(name, error))?;
    }
    if array.start.is_null() && array.count() > 0 {
        return Err(not_dense(name, "it has no address"));
    }
    Ok(array)
}

fn check_device(name: &str, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
    if tensor.getattr(intern!(tensor.py(), "is_cpu"))?.is_truthy()? {
        return Ok(());
    }
    let device = tensor.getattr("device")?;
    Err(PyValueError::new_err(format!("{name} is on the device {device}; it must be on the CPU")))
}

fn ask_for_memory(
    tensor: &Bound<'_, PyAny>,
    kind: Option<Kind>,
    memory: &mut Memory,
) -> PyResult<()> {
    let py = tensor.py();
    let width = match kind {
        Some(Kind::Float(dtype)) => dtype.size(),
        Some(Kind::F4x2 | Kind::E8M0 | Kind::I8 | Kind::U8) => 1,
        None => tensor.call_method0(intern!(py, "element_size"))?.extract()?,
    };
    let mut strides: Axes<isize> = integers(&tensor.call_method0(intern!(py, "stride"))?)?;
    strides.iter_mut().for_each(|stride| *stride = stride.saturating_mul(width as isize));
    let address = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
    let shape: Axes<usize> = integers(&tensor.getattr(intern!(py, "shape"))?)?;
    let start = std::ptr::with_exposed_provenance_mut(address);
    memory.describe(start, width, shape.into_iter().zip(strides));
    Ok(())
}

/// Refuses a tensor whose `bytes` are not in its storage. That can be resized under its tensors, and
/// a fake one has no address.
pub(super) fn check_storage(
    name: &str,
    storage: &Bound<'_, PyAny>,
    bytes: Range<usize>,
) -> PyResult<()> {
    let addresses = || {
        // Python converts to a signed integer several times as fast.
        let first = STORAGE_DATA_PTR.call(storage, true)?.extract::<i64>()? as usize;
        PyResult::Ok(first..first.saturating_add(storage.len()?))
    };
    let Range { start, end } = addresses().map_err(|error| not_dense(name, error))?;
    if !bytes.is_empty() && (start == 0 || bytes.start < start || bytes.end > end) {
        return Err(not_dense(name, "its elements lie outside its storage"));
    }
    Ok(())
}

/// Of `shape` and in C order, or else laid out as `like` is. PyTorch allocates it, so that it can be
/// resized like any other.
pub(super) fn allocate<'py>(
    torch: &'static Torch,
    like: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    shape: Option<&[usize]>,
) -> PyResult<Box<Array<'py>>> {
    let (py, options, name) = (like.py(), PyDict::new(like.py()), "the result");
    options.set_item(intern!(py, "dtype"), dtype)?;
    if let Some(shape) = shape {
        options.set_item(intern!(py, "device"), like.getattr(intern!(py, "device"))?)?;
        let (module, extents) = (torch.library.module.bind(py), PyTuple::new(py, shape)?);
        return Array::new(
            name,
            &module.call_method(intern!(py, "empty"), (extents,), Some(&options))?,
        );
    }
    // A subclass or a mode can answer with anything. PyTorch's own result needs no look at its storage,
    // which would take a quarter of a short call.
    let exchange =
        torch.exchange.as_ref().filter(|_| torch.is_plain(like) && torch.allocates_by_itself(py));
    let object = torch.empty_like.bind(py).call((like,), Some(&options))?;
    let mut array =
        Array::blank(name, object, dtype.clone(), Owner::Torch { torch, storage: None });
    array.kind = exchange.and_then(|exchange| exchange.read(&array.object, &mut array.memory));
    if array.kind.is_some() && !array.start.is_null() {
        Ok(array)
    } else {
        Array::new(name, &array.object)
    }
}

/// Asks for huge pages, as NumPy does for its own arrays. Without them, the first write to each page
/// takes longer than the conversion.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "calls the system")]
pub(super) fn advise_huge_pages(bytes: Range<usize>) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes.len() >= 2 * HUGE_PAGE {
        let (start, end) =
            (bytes.start.next_multiple_of(HUGE_PAGE), bytes.end / HUGE_PAGE * HUGE_PAGE);
        // SAFETY: this advice changes no content and no permission, at any address.
        unsafe {
            libc::madvise(std::ptr::without_provenance_mut(start), end - start, libc::MADV_HUGEPAGE)
        };
    }
}
