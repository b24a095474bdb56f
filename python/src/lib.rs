//! The functions of the Python package. Their doc comments are its docstrings.

mod array;
mod blocks;
mod checkpoint;
mod dtypes;
mod elements;
mod elementwise;
mod encoding;
mod ggml;
mod kinds;
mod options;
mod reach;
mod running;
mod runs;
mod samples;
mod swap;
mod threads;
mod transposed;

use pyo3::prelude::*;

/// As `pyo3::intern!`, but it keeps the GIL while it makes the string. Otherwise another thread could
/// fork meanwhile, and its child would wait for that string for ever.
macro_rules! intern {
    ($py:expr, $text:literal) => {{
        static TEXT: std::sync::OnceLock<Py<pyo3::types::PyString>> = std::sync::OnceLock::new();
        TEXT.get_or_init(|| pyo3::types::PyString::intern($py, $text).unbind()).bind($py)
    }};
}
pub(crate) use intern;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::Write;

    use lanecast::Backend;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::blocks::{dequantize, quantize};
    #[pymodule_export]
    use crate::checkpoint::{OpenModel, which_are_quantized};
    #[pymodule_export]
    use crate::elementwise::{Report, convert, convert_with_report};
    #[pymodule_export]
    use crate::ggml::{dequantize_ggml, quantize_ggml};
    #[pymodule_export]
    use crate::samples::{decode_samples, encode_samples};
    #[pymodule_export]
    use crate::swap::swap_bytes;

    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    /// Imports NumPy and ml_dtypes, and reads an array. A fork or an exit must not find a call's
    /// thread in the middle of what is set up on first use.
    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let numpy = crate::kinds::Library::numpy(module.py())?.module.bind(module.py());
        crate::array::Array::new("x", &numpy.call_method1("empty", (0,))?).map(drop)
    }

    /// The names of the backends that this CPU can run, the best last. All give the same bits.
    #[pyfunction]
    fn backends() -> Vec<&'static str> {
        Backend::available().map(Backend::name).collect()
    }

    /// Runs the command, and returns its exit status.
    #[pyfunction]
    fn run(py: Python<'_>, args: Vec<OsString>) -> u8 {
        let status = py.detach(|| lanecast::cli::run(args));
        // Only a Rust program does this by itself at its end.
        _ = std::io::stdout().flush();
        status
    }
}
