//! The functions of the Python package. Their doc comments are its docstrings.

mod array;
mod blocks;
mod elementwise;
mod kinds;
mod options;
mod walk;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::Write;

    use lanecast::Backend;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::blocks::{dequantize, quantize};
    #[pymodule_export]
    use crate::elementwise::{Report, convert, convert_with_report, swap_bytes};

    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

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
