//! `decode_samples` and `encode_samples`.
#![expect(unsafe_code, reason = "writes to the destination, once it is checked")]
#![expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]

use std::ops::Range;

use lanecast::{Converter, Dtype, Endian, Error, Report, SampleCoding, SampleType, Threads};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::array::Array;
use crate::dtypes::parse;
use crate::elements::Elements;
use crate::kinds::Kind;
use crate::options::refused;
use crate::running::{Job, LONGEST_STEP, Share, cut};
use crate::threads::Wanted;

/// The values that go through buffers at a time, for each thread.
const BUFFERED: usize = 64 << 10;

/// Each type of sample with its name, and with the dtype that holds one in NumPy and PyTorch.
const SAMPLES: [(&str, SampleType, &str); 8] = [
    ("i8", SampleType::I8, "int8"),
    ("u8", SampleType::U8, "uint8"),
    ("i16", SampleType::I16, "int16"),
    ("u16", SampleType::U16, "uint16"),
    ("i24", SampleType::I24, "uint8"),
    ("u24", SampleType::U24, "uint8"),
    ("i32", SampleType::I32, "int32"),
    ("u32", SampleType::U32, "uint32"),
];

fn parse_sample(sample: &str) -> PyResult<(SampleType, &'static str)> {
    let found = SAMPLES.iter().find(|(name, ..)| *name == sample);
    found.map(|&(_, sample, dtype)| (sample, dtype)).ok_or_else(|| {
        PyValueError::new_err(format!(
            "sample is {sample:?}; it must be i8, u8, i16, u16, i24, u24, i32 or u32"
        ))
    })
}

/// The byte order of `data`, which must be bytes or have the dtype that is `wanted`.
fn own_order(data: &Array<'_>, wanted: &str) -> PyResult<Endian> {
    if data.kind == Some(Kind::U8) {
        return Ok(Endian::Little);
    }
    let (name, is_swapped) = match data.dtype.cast::<PyArrayDescr>() {
        Ok(descr)
            if matches!(descr.kind(), b'S' | b'V')
                && !descr.has_fields()
                && descr.typeobj().module()? == "numpy" =>
        {
            return Ok(Endian::Little);
        }
        Ok(descr) => (descr.getattr("name")?.str()?, descr.is_native_byteorder() == Some(false)),
        Err(_) => (data.dtype.str()?, false),
    };
    if name.to_cow()?.trim_start_matches("torch.") != wanted {
        let own = if wanted == "uint8" { String::new() } else { format!("{wanted}, or ") };
        return Err(data.wrong_type(format!("{own}uint8 if its bytes are the samples")));
    }
    Ok(if is_swapped == (Endian::NATIVE == Endian::Little) { Endian::Big } else { Endian::Little })
}

/// Gives `work` the runs of `count` values, with a converter. Only the library knows
/// which scales allow other threads, so it alone shares the work.
fn in_steps(
    py: Python<'_>,
    [count, bytes, threads]: [usize; 3],
    is_direct: bool,
    work: impl Fn(Converter, Range<usize>, &mut Buffers) -> Result<(), Error> + Sync,
) -> PyResult<()> {
    let step = if is_direct { LONGEST_STEP } else { BUFFERED * threads.min(16) };
    let job = Job { count, bytes, threads: Threads::up_to(threads), is_direct: true };
    job.run(py, |Share { parts, threads, watch }| {
        let (converter, mut buffers) = (Converter::new().with_threads(threads), Buffers::default());
        for part in parts.flat_map(|part| cut(part, step)) {
            watch.check()?;
            work(converter, part, &mut buffers).map_err(refused)?;
        }
        Ok(Report::default())
    })
    .map(drop)
}

#[derive(Default)]
struct Buffers {
    read: Vec<u8>,
    written: Vec<u8>,
}

fn parse_endian(endian: &str) -> PyResult<Endian> {
    match endian {
        "little" => Ok(Endian::Little),
        "big" => Ok(Endian::Big),
        _ => Err(PyValueError::new_err(format!("endian is {endian:?}; it must be little or big"))),
    }
}

/// Reads integer samples from the bytes of `data`, and returns `sample * scale + offset` for each.
///
/// The result has one axis. It is a tensor if `data` is one, and else a NumPy array.
///
/// data: a C-contiguous buffer or array, of bytes or of the samples' own type.
/// sample: "i8", "u8", "i16", "u16", "i24", "u24", "i32" or "u32".
/// dtype: "f32" or "f64", in which each step is rounded. 32-bit samples are computed in f64, and rounded once.
/// endian: the samples' byte order, "little" or "big". The default is the array's own, and little for bytes.
/// out, threads: as for `convert`.
#[pyfunction]
#[pyo3(signature = (data, sample, dtype=None, *, endian=None, scale=1.0, offset=0.0, out=None, threads=Wanted::DEFAULT))]
#[pyo3(
    text_signature = "(data, sample, dtype='f32', *, endian=None, scale=1.0, offset=0.0, out=None, threads=None)"
)]
pub(crate) fn decode_samples<'py>(
    data: &Bound<'py, PyAny>,
    sample: &str,
    dtype: Option<&Bound<'py, PyAny>>,
    endian: Option<&str>,
    scale: f64,
    offset: f64,
    out: Option<&Bound<'py, PyAny>>,
    #[pyo3(from_py_with = Wanted::parse)] threads: Wanted,
) -> PyResult<Bound<'py, PyAny>> {
    let arithmetic = |kind, endian| match kind {
        Kind::Float(dtype @ (Dtype::F32 | Dtype::F64)) => Some((dtype, endian)),
        _ => None,
    };
    let (dtype, order) = dtype.map_or(Ok((Dtype::F32, Endian::NATIVE)), |dtype| {
        parse(("dtype", dtype), "f32 or f64", arithmetic)
    })?;
    let ((sample_type, holder), endian) =
        (parse_sample(sample)?, endian.map(parse_endian).transpose()?);
    let src = Array::new("data", data)?;
    let own = own_order(&src, holder)?;
    let coding = SampleCoding::new(sample_type, endian.unwrap_or(own), scale, offset);
    let not_contiguous = || PyValueError::new_err("data is not contiguous in C order");
    let reader = Elements::in_c_order(&src).into_bytes().ok_or_else(not_contiguous)?;
    let (bytes, size) = (src.count() * src.width, sample_type.size());
    if !bytes.is_multiple_of(size) {
        return Err(PyValueError::new_err(format!(
            "data has {bytes} bytes, which is no whole number of {sample} samples"
        )));
    }
    let dst = Array::destination(&[&src], out, (Kind::Float(dtype), order), Some(&[bytes / size]))?;
    let moved = bytes + dst.count() * dst.width;
    let threads = threads.count(data.py(), src.torch(), moved)?;
    src.check_memory().and_then(|()| dst.check_memory())?;
    let (to, writer) = (dst.format()?, Elements::in_c_order(&dst));
    in_steps(
        data.py(),
        [dst.count(), moved, threads],
        writer.is_contiguous(),
        |converter, part, buffers| {
            let Buffers { read, written } = buffers;
            let src = reader.read(part.start * size..part.end * size, read);
            let decode = |dst: &mut [_]| coding.decode(converter, src, dst, to);
            // SAFETY: `dst` is checked.
            unsafe { writer.write(part, written, decode) }
        },
    )?;
    Ok(dst.object.clone())
}

/// The inverse of `decode_samples`. Returns the bytes of `(x - offset) / scale` as integer samples.
///
/// Each is rounded to the nearest integer with ties to even, and clamped. A NaN gives 0. The result is
/// uint8 with one axis, and has the samples in C order.
///
/// x: floats. The expression is computed in f64 for that type and for 32-bit samples, and else in f32.
/// sample: as for `decode_samples`.
/// endian: the samples' byte order, "little" or "big".
/// out: takes the result. It is uint8 with one axis, as a bytearray is.
/// threads: as for `convert`.
#[pyfunction]
#[pyo3(signature = (x, sample, *, endian="little", scale=1.0, offset=0.0, out=None, threads=Wanted::DEFAULT))]
#[pyo3(
    text_signature = "(x, sample, *, endian='little', scale=1.0, offset=0.0, out=None, threads=None)"
)]
pub(crate) fn encode_samples<'py>(
    x: &Bound<'py, PyAny>,
    sample: &str,
    endian: &str,
    scale: f64,
    offset: f64,
    out: Option<&Bound<'py, PyAny>>,
    #[pyo3(from_py_with = Wanted::parse)] threads: Wanted,
) -> PyResult<Bound<'py, PyAny>> {
    let (src, (sample_type, _)) = (Array::new("x", x)?, parse_sample(sample)?);
    let (from, coding) =
        (src.format()?, SampleCoding::new(sample_type, parse_endian(endian)?, scale, offset));
    let (count, size) = (src.count(), sample_type.size());
    let bytes = count.saturating_mul(size);
    let dst = Array::destination(&[&src], out, (Kind::U8, Endian::NATIVE), Some(&[bytes]))?;
    let moved = count.saturating_mul(src.width + size);
    let threads = threads.count(x.py(), src.torch(), moved)?;
    src.check_memory().and_then(|()| dst.check_memory())?;
    let [reader, writer] = [&*src, &dst].map(Elements::in_c_order);
    let is_direct = reader.is_contiguous() && writer.is_contiguous();
    in_steps(x.py(), [count, moved, threads], is_direct, |converter, part, buffers| {
        let src = reader.read(part.clone(), &mut buffers.read);
        let encode = |dst: &mut [_]| coding.encode(converter, src, from, dst);
        // SAFETY: `dst` is checked.
        unsafe { writer.write(part.start * size..part.end * size, &mut buffers.written, encode) }
    })?;
    Ok(dst.object.clone())
}
