//! PyTorch itself, with all that a short call has no time to look up.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::PyCFunction;

use super::dlpack::Exchange;
use crate::kinds::{Library, cached};

/// Older releases lack what is optional.
pub(crate) struct Torch {
    pub(crate) library: Library,
    parameter: Py<PyAny>,
    pub(super) empty_like: Py<PyAny>,
    get_num_threads: Py<PyAny>,
    increment_version: Option<Py<PyAny>>,
    /// The private function behind `increment_version`, which takes half the time.
    increment_versions: Option<Py<PyAny>>,
    pub(super) exchange: Option<Exchange>,
    /// Each tells how many modes of one sort are active. `None` if `empty_like` has been replaced.
    count_modes: Option<[Py<PyAny>; 2]>,
}

impl Torch {
    /// Returns `None` unless the program has imported torch.
    pub(crate) fn imported(py: Python<'_>) -> Option<&'static Self> {
        static TORCH: OnceLock<Torch> = OnceLock::new();
        let make = || {
            let torch = py.import("sys")?.getattr("modules")?.get_item("torch")?;
            let find = |path: &str| {
                let found =
                    path.split('.').try_fold(torch.clone(), |parent, name| parent.getattr(name));
                found.map(Bound::unbind)
            };
            let (class, empty_like) = (find("Tensor")?.into_bound(py), find("empty_like")?);
            let count_modes = || {
                empty_like.bind(py).cast::<PyCFunction>().ok()?;
                Some([
                    find("_C._len_torch_function_stack").ok()?,
                    find("_C._len_torch_dispatch_stack").ok()?,
                ])
            };
            Ok(Self {
                library: Library::new(&[torch.clone().cast_into()?], "Tensor")?,
                parameter: find("nn.Parameter")?,
                get_num_threads: find("get_num_threads")?,
                increment_versions: find("_C._increment_version").ok(),
                increment_version: find("autograd.graph.increment_version").ok(),
                exchange: Exchange::of(&class),
                count_modes: count_modes(),
                empty_like,
            })
        };
        cached(&TORCH, make).ok()
    }

    /// Whether it is a tensor, and of no subclass that could change what its methods answer.
    pub(super) fn is_plain(&self, object: &Bound<'_, PyAny>) -> bool {
        let class = object.get_type_ptr().cast();
        class == self.library.array.as_ptr() || class == self.parameter.as_ptr()
    }

    pub(crate) fn threads(&self, py: Python<'_>) -> PyResult<usize> {
        self.get_num_threads.bind(py).call0()?.extract()
    }

    /// Lets autograd refuse a backward pass that needs the tensor's old values.
    pub(super) fn note_write(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = tensor.py();
        // It takes a tuple in the releases that have the exchange API.
        if let Some(quick) = self.increment_versions.as_ref().filter(|_| self.exchange.is_some())
            && quick.bind(py).call1(((tensor,),)).is_ok()
        {
            return Ok(());
        }
        match self.increment_version.as_ref().map(|public| public.bind(py).call1((tensor,))) {
            // Such a tensor has no version, which older releases take for an error.
            Some(Err(error)) if !tensor.call_method0("is_inference")?.is_truthy()? => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether PyTorch's own code will make the next `empty_like` of a plain tensor.
    pub(super) fn allocates_by_itself(&self, py: Python<'_>) -> bool {
        let is_zero = |count: &Py<PyAny>| {
            matches!(count.bind(py).call0().and_then(|count| count.is_truthy()), Ok(false))
        };
        self.count_modes.as_ref().is_some_and(|counts| counts.iter().all(is_zero))
    }
}
