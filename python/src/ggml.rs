//! The blocks of ggml. `ggml.py` adds the types that are plain floats, and the docstrings.
#![expect(unsafe_code, reason = "writes to the destination, once it is checked")]

use std::ops::Range;

use lanecast::ggml::{self, BlockType};
use lanecast::{Converter, Dtype, Endian, ErrorKind, Format, Report, Threads};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::array::{Array, Axes};
use crate::dtypes::parse_float;
use crate::elements::Elements;
use crate::kinds::Kind;
use crate::options::{self, refused};
use crate::running::{Job, LONGEST_STEP, Share, cut};
use crate::threads::Wanted;

/// The values that go through the buffers at a time.
const BUFFERED: usize = 64 << 10;
/// The values that a thread quantises between two looks at the signals.
const QUANTIZED: usize = 1 << 20;
/// At most so many times as long does it take to quantise values as to move them.
const SLOWNESS: usize = 64;

fn parse_type(qtype: &Bound<'_, PyAny>) -> PyResult<BlockType> {
    if let Ok(name) = qtype.cast::<PyString>() {
        return options::parse("qtype", &name.to_string_lossy());
    }
    let number = u32::try_from(qtype.extract::<i64>()?).ok();
    number.and_then(BlockType::from_number).ok_or_else(|| {
        let known = Vec::from_iter(BlockType::ALL.iter().map(BlockType::to_string)).join(", ");
        PyValueError::new_err(format!("qtype is {qtype:?}; it must be one of {known}"))
    })
}

/// The shape of an array whose last axis has `new` elements for each `old` ones of this array's.
fn reshaped(
    array: &Array<'_>,
    [old, new]: [usize; 2],
    block_type: BlockType,
) -> PyResult<Axes<usize>> {
    let mut shape = array.shape.clone();
    let Some(row) = shape.last_mut().filter(|row| row.is_multiple_of(old)) else {
        return Err(PyValueError::new_err(format!(
            "{} has the shape {:?}; for {block_type} its last axis must be a multiple of {old}",
            array.name, array.shape
        )));
    };
    *row = (*row / old).saturating_mul(new);
    Ok(shape)
}

fn times(blocks: &Range<usize>, len: usize) -> Range<usize> {
    blocks.start * len..blocks.end * len
}

#[pyfunction]
pub(crate) fn dequantize_ggml<'py>(
    data: &Bound<'py, PyAny>,
    qtype: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    out: Option<&Bound<'py, PyAny>>,
    backend: Option<&str>,
    #[pyo3(from_py_with = Wanted::parse)] threads: Wanted,
) -> PyResult<Bound<'py, PyAny>> {
    let (block_type, wanted, converter) =
        (parse_type(qtype)?, parse_float(dtype)?, options::on_backend(backend)?);
    let (src, sizes @ [bytes, values]) =
        (Array::new("data", data)?, [block_type.bytes(), block_type.values()]);
    if src.kind != Some(Kind::U8) {
        return Err(src.wrong_type(Kind::U8));
    }
    let dst = Array::destination(&[&src], out, wanted, Some(&reshaped(&src, sizes, block_type)?))?;
    let (to, moved) = (dst.format()?, src.count() + dst.count() * dst.width);
    let threads = Threads::up_to(threads.count(data.py(), src.torch(), moved)?);
    src.check_memory().and_then(|()| dst.check_memory())?;
    let [reader, writer] = [&*src, &dst].map(Elements::in_c_order);
    let is_direct = reader.is_contiguous() && writer.is_contiguous();
    let step = if is_direct { LONGEST_STEP } else { BUFFERED } / values;
    let job = Job { count: src.count() / bytes, bytes: moved, threads, is_direct };
    job.run(data.py(), |Share { parts, threads, watch }| {
        let (converter, mut read, mut written) =
            (converter.with_threads(threads), Vec::new(), Vec::new());
        for blocks in parts.flat_map(|part| cut(part, step)) {
            watch.check()?;
            let src = reader.read(times(&blocks, bytes), &mut read);
            let dequantize =
                |dst: &mut [_]| ggml::dequantize_bytes(converter, src, block_type, dst, to);
            // SAFETY: `dst` is checked, and each part has elements of its own.
            unsafe { writer.write(times(&blocks, values), &mut written, dequantize) }
                .map_err(refused)?;
        }
        Ok(Report::default())
    })?;
    Ok(dst.object.clone())
}

/// One f32 for each of `columns`.
fn read_importance(importance: &Bound<'_, PyAny>, columns: usize) -> PyResult<Vec<f32>> {
    let array = Array::new("importance", importance)?;
    if *array.shape != [columns] {
        return Err(PyValueError::new_err(format!(
            "importance has the shape {:?}, but x has {columns} columns",
            array.shape
        )));
    }
    let (from, mut singles) = (array.format()?, Vec::new());
    singles
        .try_reserve_exact(columns)
        .map_err(|_| PyMemoryError::new_err("there is no memory for a copy of importance"))?;
    array.check_memory()?;
    let (reader, mut buffer) = (Elements::in_c_order(&array), Vec::new());
    for part in cut(0..columns, BUFFERED) {
        singles.resize(part.end, 0f32);
        let (dst, to) = (
            bytemuck::cast_slice_mut(&mut singles[part.start..]),
            Format::new(Dtype::F32, Endian::NATIVE),
        );
        Converter::new()
            .convert_bytes(reader.read(part, &mut buffer), from, dst, to)
            .map_err(refused)?;
    }
    Ok(singles)
}

#[pyfunction]
pub(crate) fn quantize_ggml<'py>(
    x: &Bound<'py, PyAny>,
    qtype: &Bound<'py, PyAny>,
    importance: Option<&Bound<'py, PyAny>>,
    backend: Option<&str>,
    #[pyo3(from_py_with = Wanted::parse)] threads: Wanted,
) -> PyResult<Bound<'py, PyAny>> {
    let (block_type, converter, src) =
        (parse_type(qtype)?, options::on_backend(backend)?, Array::new("x", x)?);
    let (from, sizes @ [values, bytes]) =
        (src.format()?, [block_type.values(), block_type.bytes()]);
    let (shape, columns) = (reshaped(&src, sizes, block_type)?, src.shape[src.shape.len() - 1]);
    let importance =
        importance.map(|importance| read_importance(importance, columns)).transpose()?;
    let quantize = |converter, src: &[u8], dst: &mut [_]| {
        ggml::quantize_bytes(converter, src, from, block_type, importance.as_deref(), dst)
    };
    // A call on no values has the library refuse the rest before anything is allocated.
    quantize(converter, &[], &mut []).map_err(refused)?;
    let dst = src.allocate(&src.dtype_for(Kind::U8, Endian::NATIVE)?, Some(&shape))?;
    let moved = src.count().saturating_mul(src.width * SLOWNESS);
    let threads = threads.count(x.py(), src.torch(), moved)?;
    src.check_memory().and_then(|()| dst.check_memory())?;
    let [reader, writer] = [&*src, &dst].map(Elements::in_c_order);
    let step = if reader.is_contiguous() { QUANTIZED } else { BUFFERED } * threads.min(32);
    let step =
        step.next_multiple_of(if importance.is_some() { columns.max(1) } else { values }) / values;
    // The search takes far longer than gathering does, so the library shares all of the work.
    let job = Job {
        count: src.count() / values,
        bytes: moved,
        threads: Threads::up_to(threads),
        is_direct: true,
    };
    job.run(x.py(), |Share { parts, threads, watch }| {
        let (converter, mut read, mut written) = (converter.with_threads(threads), Vec::new(), Vec::new());
        for blocks in parts.flat_map(|part| cut(part, step)) {
            watch.check()?;
            let src = reader.read(times(&blocks, values), &mut read);
            // SAFETY: `dst` is new.
            let done = unsafe { writer.write(times(&blocks, bytes), &mut written, |dst| quantize(converter, src, dst)) };
            done.map_err(|error| match error.kind() {
                ErrorKind::UnreachableValue { index } => {
                    let index = blocks.start * values + index;
                    let (row, column) = (index / columns, index % columns);
                    PyValueError::new_err(format!("x has a value in row {row}, column {column} that is a NaN, or too large for {block_type}"))
                }
                _ => refused(error),
            })?;
        }
        Ok(Report::default())
    })?;
    Ok(dst.object.clone())
}
