//! The reading behind `safe_open`. `_checkpoint.py` gives the bytes their type and their shape.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use lanecast::checkpoint::{Checkpoint, OpenOptions, ReadError, ReadErrorKind, TensorView};
use lanecast::{Dtype, Endian, Format, Report, Threads};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::{PyKeyError, PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;

use crate::array::Torch;
use crate::dtypes;
use crate::kinds::{FLOATS, Kind, Library};
use crate::running::{DETACH_FROM, Job, Share};
use crate::threads::Wanted;

/// The least and the most bytes that are read at a time. Each read opens the file, and the signals are
/// looked at between two.
const READ: [usize; 2] = [512 << 10, 64 << 20];

pyo3::import_exception!(lanecast._checkpoint, DamagedFileError);

fn raise(error: ReadError) -> PyErr {
    let message = error.to_string();
    match (error.kind(), error.io_error()) {
        (ReadErrorKind::Io, Some(cause)) => match (cause.raw_os_error(), error.file()) {
            // Python picks the subclass by the number. Windows's own numbers come fourth.
            (Some(code), Some(file)) if cfg!(windows) => {
                PyOSError::new_err((0, message, file.to_owned(), code))
            }
            (Some(code), Some(file)) => PyOSError::new_err((code, message, file.to_owned())),
            _ => io::Error::new(cause.kind(), message).into(),
        },
        (ReadErrorKind::Changed, _) => PyOSError::new_err(message),
        (ReadErrorKind::Damaged, _) => DamagedFileError::new_err(message),
        (ReadErrorKind::NoSuchTensor, _) => PyKeyError::new_err(message),
        (ReadErrorKind::TooLarge, _) => PyMemoryError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// An open model.
#[pyclass(frozen, module = "lanecast._native")]
pub(crate) struct OpenModel {
    checkpoint: Checkpoint,
    /// What every float becomes, or every matrix if it has 8 bits.
    to: Option<Dtype>,
    threads: Wanted,
    /// It is there if the results are tensors.
    torch: Option<&'static Torch>,
}

impl OpenModel {
    /// Returns the tensor, and the type that it is converted to.
    fn find(&self, name: &str) -> PyResult<(TensorView<'_>, Option<Dtype>)> {
        let tensor = self.checkpoint.tensor(name).map_err(raise)?;
        let is_cast = |to: &Dtype| {
            tensor.float_type().is_some() && (to.size() > 1 || tensor.holds_matrices())
        };
        Ok((tensor, self.to.filter(is_cast)))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Rules {
    assume_layout: bool,
    allow_overflow: bool,
    require_all_shards: bool,
    key: Option<String>,
}

#[pymethods]
impl OpenModel {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are Python's")]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        dtype: Option<&Bound<'_, PyAny>>,
        exclude: Vec<String>,
        block: Option<[i64; 2]>,
        rules: Rules,
        #[pyo3(from_py_with = Wanted::parse)] threads: Wanted,
        for_torch: bool,
    ) -> PyResult<Self> {
        let float = |kind, endian| match kind {
            Kind::Float(dtype) if endian == Endian::NATIVE || dtype.size() == 1 => Some(dtype),
            _ => None,
        };
        let to = dtype.map(|dtype| dtypes::parse(("dtype", dtype), FLOATS, float)).transpose()?;
        let options = Checkpoint::options()
            .assume_layout(rules.assume_layout)
            .allow_overflow(rules.allow_overflow);
        let mut options = exclude
            .into_iter()
            .fold(options.require_all_shards(rules.require_all_shards), OpenOptions::exclude);
        options = rules.key.into_iter().fold(options, OpenOptions::key);
        let extent =
            |extent: i64| if extent == -1 { usize::MAX } else { extent.try_into().unwrap_or(0) };
        if let Some([rows, columns]) = block.map(|block| block.map(extent)) {
            options = options.block(rows, columns);
        }
        Ok(Self {
            checkpoint: py.detach(|| options.open(path)).map_err(raise)?,
            to,
            threads,
            torch: for_torch.then(|| Torch::imported(py)).flatten(),
        })
    }

    /// The tensors' names, in the order of their data.
    fn names(&self) -> Vec<&str> {
        self.checkpoint.tensors().map(|tensor| tensor.name()).collect()
    }

    fn metadata(&self) -> Option<&BTreeMap<String, String>> {
        self.checkpoint.metadata()
    }

    fn warnings(&self) -> Vec<String> {
        self.checkpoint.warnings()
    }

    /// The type that a tensor is read in, as safetensors names it, and its shape.
    fn describe(&self, name: &str) -> PyResult<(String, &[usize])> {
        let (tensor, to) = self.find(name)?;
        // A refused tensor has no plain type or shape to give.
        tensor.read_bytes(0, &mut []).map_err(raise)?;
        let converted = to.map(|to| to.to_string().to_uppercase().replace("F8", "F8_"));
        Ok((converted.unwrap_or_else(|| tensor.dtype().into()), tensor.shape()))
    }

    /// Some of a tensor's bytes in that type, little-endian.
    fn read<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        offset: u64,
        len: usize,
    ) -> PyResult<Bound<'py, PyArray1<u8>>> {
        let (tensor, to) = self.find(name)?;
        let numpy = Library::numpy(py)?.module.bind(py);
        let result = numpy.call_method1("zeros", (len, "u1"))?.cast_into::<PyArray1<u8>>()?;
        let mut borrowed = result.try_readwrite()?;
        let threads = self.threads.count(py, self.torch, len)?;
        // A power of two splits no value.
        let step = (len / threads.min(64) / 2).clamp(READ[0], READ[1]).next_power_of_two();
        let parts = Vec::from_iter(borrowed.as_slice_mut()?.chunks_mut(step).map(Mutex::new));
        // Reading takes longer than moving, and even a short read can wait for the disk.
        let (bytes, threads) =
            (len.saturating_mul(4).max(DETACH_FROM), Threads::up_to(threads.min(parts.len())));
        Job { count: parts.len(), bytes, threads, is_direct: false }.run(
            py,
            |Share { parts: indices, watch, .. }| {
                for index in indices.flatten() {
                    watch.check()?;
                    let part = &mut parts[index].lock().unwrap_or_else(PoisonError::into_inner);
                    let offset = offset.saturating_add((index * step) as u64);
                    let read = match to {
                        Some(to) => tensor.read_values(
                            offset / to.size() as u64,
                            part,
                            Format::new(to, Endian::Little),
                        ),
                        None => tensor.read_bytes(offset, part),
                    };
                    read.map_err(raise)?;
                }
                Ok(Report::default())
            },
        )?;
        drop(borrowed);
        Ok(result)
    }
}

/// Takes the name, the type in safetensors' words, and the shape of each array of a model.
#[pyfunction]
pub(crate) fn which_are_quantized(arrays: Vec<(String, String, Vec<u64>)>) -> Vec<bool> {
    let arrays = arrays.iter().map(|(name, dtype, shape)| (&**name, &**dtype, &**shape));
    lanecast::checkpoint::which_are_quantized(arrays)
}
