//! Calling a method that is written in C without Python's help, which costs as much as a short method.
#![expect(unsafe_code, reason = "calls Python's C API")]

use std::ptr;
use std::sync::OnceLock;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyType};

use crate::kinds::cached;

/// A method that takes no argument.
pub(super) struct Method {
    name: &'static str,
    /// The class that defines it, and its function.
    in_c: OnceLock<Option<(Py<PyType>, ffi::PyCFunction)>>,
}

impl Method {
    pub(super) const fn named(name: &'static str) -> Self {
        Self { name, in_c: OnceLock::new() }
    }

    /// `is_plain` promises that the object's class does not override the method.
    pub(super) fn call<'py>(
        &'static self,
        object: &Bound<'py, PyAny>,
        is_plain: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        if is_plain
            && let Some((class, function)) = cached(&self.in_c, || Ok(self.find(object)))?
            && is_instance(object, class)
        {
            // SAFETY: this is how Python calls such a method on an instance of its class.
            return unsafe {
                Bound::from_owned_ptr_or_err(
                    object.py(),
                    function(object.as_ptr(), ptr::null_mut()),
                )
            };
        }
        object.call_method0(self.name)
    }

    fn find(&self, object: &Bound<'_, PyAny>) -> Option<(Py<PyType>, ffi::PyCFunction)> {
        let unbound = object.get_type().getattr(self.name).ok()?;
        (unbound.get_type_ptr() == &raw mut ffi::PyMethodDescr_Type).then_some(())?;
        let class = unbound.getattr("__objclass__").ok()?.cast_into::<PyType>().ok()?;
        let bound =
            unbound.call_method1("__get__", (object,)).ok()?.cast_into::<PyCFunction>().ok()?;
        // SAFETY: a live function of that type.
        let (flags, function) = unsafe {
            (
                ffi::PyCFunction_GetFlags(bound.as_ptr()),
                ffi::PyCFunction_GetFunction(bound.as_ptr()),
            )
        };
        Some((class.unbind(), function.filter(|_| flags == ffi::METH_NOARGS)?))
    }
}

/// Unlike `isinstance`, this takes neither the object's word for it nor the class's.
pub(super) fn is_instance(object: &Bound<'_, PyAny>, class: &Py<PyType>) -> bool {
    // SAFETY: a live object and a live type, on a thread that is attached.
    unsafe { ffi::PyObject_TypeCheck(object.as_ptr(), class.as_ptr().cast()) != 0 }
}
