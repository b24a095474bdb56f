//! `decode_samples` and `encode_samples`.
#![expect(unsafe_code, reason = "writes to the destination, once it is checked")]
#![expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::{Pod, cast_slice};
use lanecast::{
    Arithmetic, Converter, Dtype, Endian, Error, Format, I24, Report, Sample, Threads, U24,
};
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

/// The samples' byte order, the scale and the offset.
type Scaling = (Endian, f64, f64);
/// Works on bytes, and returns those that it wrote. Those of the floats are aligned, and in native order.
type Call =
    for<'a> fn(Converter, &[u8], &'a mut [MaybeUninit<u8>], Scaling) -> Result<&'a [u8], Error>;

/// The calls for one type of sample and one of float.
struct Codec {
    sample_bytes: usize,
    floats: Format,
    decode: Call,
    encode: Call,
}

impl Codec {
    fn of<S: Sample, F: Arithmetic + Pod>(sample_bytes: usize, dtype: Dtype) -> Self {
        fn nearest<F: Arithmetic>(value: f64) -> F {
            Converter::new().convert_one(value)
        }
        Self {
            sample_bytes,
            floats: Format::new(dtype, Endian::NATIVE),
            decode: |converter, src, dst, (order, scale, offset)| {
                // SAFETY: neither type asks anything of its content.
                let (_, dst, _) = unsafe { dst.align_to_mut::<MaybeUninit<F>>() };
                let [scale, offset] = [scale, offset].map(nearest);
                Ok(cast_slice(
                    converter.decode_samples_uninit::<S, F>(src, order, scale, offset, dst)?,
                ))
            },
            encode: |converter, src, dst, (order, scale, offset)| {
                let (src, [scale, offset]) = (cast_slice(src), [scale, offset].map(nearest));
                Ok(converter.encode_samples_uninit::<F, S>(src, order, scale, offset, dst)?)
            },
        }
    }

    /// It computes in f64 for that type, and else in f32.
    fn named(sample: &str, floats: Dtype) -> PyResult<Self> {
        fn of<S: Sample>(bytes: usize, floats: Dtype) -> Codec {
            match floats == Dtype::F64 {
                true => Codec::of::<S, f64>(bytes, Dtype::F64),
                false => Codec::of::<S, f32>(bytes, Dtype::F32),
            }
        }
        Ok(match sample {
            "i8" => of::<i8>(1, floats),
            "u8" => of::<u8>(1, floats),
            "i16" => of::<i16>(2, floats),
            "u16" => of::<u16>(2, floats),
            "i24" => of::<I24>(3, floats),
            "u24" => of::<U24>(3, floats),
            "i32" => of::<i32>(4, floats),
            "u32" => of::<u32>(4, floats),
            _ => {
                return Err(PyValueError::new_err(format!(
                    "sample is {sample:?}; it must be i8, u8, i16, u16, i24, u24, i32 or u32"
                )));
            }
        })
    }

    /// Aligned room for `count` floats.
    fn room<'a>(&self, buffer: &'a mut Vec<f64>, count: usize) -> &'a mut [MaybeUninit<u8>] {
        buffer.reserve(count);
        // SAFETY: neither type asks anything of its content.
        let (_, bytes, _) = unsafe { buffer.spare_capacity_mut().align_to_mut() };
        &mut bytes[..count * self.floats.dtype().size()]
    }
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
    floats: Vec<f64>,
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
/// data: any C-contiguous buffer or array. Its own dtype and byte order are not looked at.
/// sample: "i8", "u8", "i16", "u16", "i24", "u24", "i32" or "u32".
/// dtype: "f32" or "f64", in which each step is rounded. 32-bit samples with an offset need "f64".
/// endian: the samples' byte order, "little" or "big".
/// out, threads: as for `convert`.
#[pyfunction]
#[pyo3(signature = (data, sample, dtype=None, *, endian="little", scale=1.0, offset=0.0, out=None, threads=Wanted::DEFAULT))]
#[pyo3(
    text_signature = "(data, sample, dtype='f32', *, endian='little', scale=1.0, offset=0.0, out=None, threads=None)"
)]
pub(crate) fn decode_samples<'py>(
    data: &Bound<'py, PyAny>,
    sample: &str,
    dtype: Option<&Bound<'py, PyAny>>,
    endian: &str,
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
    let (codec, scaling) = (Codec::named(sample, dtype)?, (parse_endian(endian)?, scale, offset));
    let src = Array::new("data", data)?;
    src.check_not_conjugated()?;
    if src.dtype.cast::<PyArrayDescr>().is_ok_and(|descr| descr.has_object()) {
        return Err(src.wrong_type("one that holds no objects"));
    }
    let not_contiguous = || PyValueError::new_err("data is not contiguous in C order");
    let reader = Elements::in_c_order(&src).into_bytes().ok_or_else(not_contiguous)?;
    let (bytes, size) = (src.count() * src.width, codec.sample_bytes);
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
    let is_direct = to == codec.floats && writer.is_aligned_slice();
    in_steps(data.py(), [dst.count(), moved, threads], is_direct, |converter, part, buffers| {
        let Buffers { read, floats, written } = buffers;
        let (src, count) = (reader.read(part.start * size..part.end * size, read), part.len());
        let decode = |dst: &mut [_]| match is_direct {
            true => (codec.decode)(converter, src, dst, scaling).map(drop),
            false => {
                let floats = (codec.decode)(converter, src, codec.room(floats, count), scaling)?;
                converter.convert_bytes_uninit(floats, codec.floats, dst, to).map(drop)
            }
        };
        // SAFETY: `dst` is checked.
        unsafe { writer.write(part, written, decode) }
    })?;
    Ok(dst.object.clone())
}

/// The inverse of `decode_samples`. Returns the bytes of `(x - offset) / scale` as integer samples.
///
/// Each is rounded to the nearest integer with ties to even, and clamped. A NaN gives 0. The result is
/// uint8 with one axis, and has the samples in C order.
///
/// x: floats. The expression is computed in f64 for that type, and in f32 for the others.
/// sample, endian: as for `decode_samples`.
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
    let (src, scaling) = (Array::new("x", x)?, (parse_endian(endian)?, scale, offset));
    let from = src.format()?;
    let codec = Codec::named(sample, from.dtype())?;
    let (count, size) = (src.count(), codec.sample_bytes);
    let bytes = count.saturating_mul(size);
    let dst = Array::destination(&[&src], out, (Kind::U8, Endian::NATIVE), Some(&[bytes]))?;
    let moved = count.saturating_mul(src.width + size);
    let threads = threads.count(x.py(), src.torch(), moved)?;
    src.check_memory().and_then(|()| dst.check_memory())?;
    let [reader, writer] = [&*src, &dst].map(Elements::in_c_order);
    let is_native = from == codec.floats && reader.is_aligned_slice();
    let is_direct = is_native && writer.is_contiguous();
    in_steps(x.py(), [count, moved, threads], is_direct, |converter, part, buffers| {
        let mut src = reader.read(part.clone(), &mut buffers.read);
        if !is_native {
            let floats = codec.room(&mut buffers.floats, part.len());
            src = converter.convert_bytes_uninit(src, from, floats, codec.floats)?;
        }
        let encode = |dst: &mut [_]| (codec.encode)(converter, src, dst, scaling).map(drop);
        // SAFETY: `dst` is checked.
        unsafe { writer.write(part.start * size..part.end * size, &mut buffers.written, encode) }
    })?;
    Ok(dst.object.clone())
}
