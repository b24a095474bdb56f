//! `swap_bytes`.
#![expect(unsafe_code, reason = "writes to the destination, once it is checked")]

use std::iter::repeat_n;

use lanecast::{Converter, Report, Threads};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::{PyMemoryError, PyTypeError};
use pyo3::prelude::*;
use smallvec::{SmallVec, smallvec};

use crate::array::Array;
use crate::elements::{Elements, step_for};
use crate::kinds::{Library, describe};
use crate::options::refused;
use crate::running::{Job, Share, cut};
use crate::threads::Wanted;

/// The most levels of records within a record.
const DEPTH: usize = 64;

/// The bytes that are reversed together in an element of this sort and size, if it is a number or text.
fn swap_width(sort: u8, size: usize) -> Option<usize> {
    match sort {
        b'b' | b'i' | b'u' | b'f' | b'm' | b'M' => Some(size),
        b'c' => Some(size / 2),
        b'U' => Some(4),
        b'S' => Some(1),
        _ => (size == 1).then_some(1),
    }
}

/// How the bytes of an element are swapped.
#[derive(Default)]
struct Fields {
    /// They repeat to the end of the element.
    widths: SmallVec<[usize; 16]>,
    /// Some bytes belong to no field. In a view they may belong to other fields.
    has_gaps: bool,
}

impl Fields {
    fn of(array: &Array<'_>) -> PyResult<Self> {
        if let Ok(descr) = array.dtype.cast::<PyArrayDescr>()
            && descr.has_fields()
        {
            let mut fields = Self::default();
            return fields.add(array, descr, 0).map(|()| fields);
        }
        let width = match array.kind {
            Some(_) => Some(array.width),
            None => swap_width(array.sort()?, array.width),
        };
        let width =
            width.ok_or_else(|| array.wrong_type("one of numbers, of text or of records"))?;
        Ok(Self { widths: smallvec![width], has_gaps: false })
    }

    fn add(
        &mut self,
        array: &Array<'_>,
        descr: &Bound<'_, PyArrayDescr>,
        depth: usize,
    ) -> PyResult<()> {
        let refuse = |cause: &str| Err(PyTypeError::new_err(format!("{} has {cause}", array.name)));
        let (base, size, first) = (descr.base(), descr.itemsize(), self.widths.len());
        if descr.has_object() {
            return refuse("a field of objects, which have no byte order");
        } else if depth > DEPTH {
            return refuse("records that are nested too deeply");
        } else if size == 0 {
            return Ok(());
        } else if descr.has_subarray() {
            self.add(array, &base, depth + 1)?;
            let count = (self.widths.len() - first) * (size / base.itemsize() - 1);
            self.reserve(count)?;
            (first..first + count).for_each(|at| self.widths.push(self.widths[at]));
            return Ok(());
        }
        let Some(names) = descr.names().filter(|_| descr.kind() == b'V') else {
            // A number is swapped whole even if it has fields. The rest is raw bytes, or of ml_dtypes.
            let other = if describe(descr)?.0.is_some() { size } else { 1 };
            return self.push(array, swap_width(descr.kind(), size).unwrap_or(other), size);
        };
        let mut fields =
            names.iter().map(|name| descr.get_field(name)).collect::<PyResult<Vec<_>>>()?;
        fields.retain(|(field, _)| field.itemsize() > 0);
        fields.sort_by_key(|&(_, offset)| offset);
        let mut end = 0;
        for (field, offset) in fields {
            let Some(gap) = offset.checked_sub(end) else {
                return refuse("fields that overlap, so their bytes have no single order");
            };
            self.push_gap(array, gap)?;
            self.add(array, &field, depth + 1)?;
            end = offset + field.itemsize();
        }
        self.push_gap(array, size.saturating_sub(end))
    }

    fn push_gap(&mut self, array: &Array<'_>, bytes: usize) -> PyResult<()> {
        self.has_gaps |= bytes > 0;
        self.push(array, 1, bytes)
    }

    /// An empty array needs no widths, however large its type is.
    fn push(&mut self, array: &Array<'_>, width: usize, bytes: usize) -> PyResult<()> {
        let count = if array.count() > 0 { bytes / width } else { 0 };
        self.reserve(count).map(|()| self.widths.extend(repeat_n(width, count)))
    }

    fn reserve(&mut self, count: usize) -> PyResult<()> {
        self.widths
            .try_reserve(count)
            .map_err(|_| PyMemoryError::new_err("there is no memory to list a record's fields"))
    }
}

/// Reverses the bytes of each element, as `ndarray.byteswap()` does, in an array, a tensor or a buffer.
///
/// The dtype stays. A complex number is swapped by component, and a structured array by field.
/// `out=x` works in place. `threads` is as for `convert`.
#[pyfunction]
#[pyo3(signature = (x, *, out=None, threads=Wanted::DEFAULT), text_signature = "(x, *, out=None, threads=None)")]
pub(crate) fn swap_bytes<'py>(
    x: &Bound<'py, PyAny>,
    out: Option<&Bound<'py, PyAny>>,
    #[pyo3(from_py_with = Wanted::parse)] threads: Wanted,
) -> PyResult<Bound<'py, PyAny>> {
    let src = Array::new("x", x)?;
    let (fields, count) = (Fields::of(&src)?, src.count());
    let dst = out.map_or_else(|| src.allocate(&src.dtype, None), |out| Array::new("out", out))?;
    if !dst.has_the_type_of(&src)? {
        return Err(dst.wrong_type(&src.dtype));
    }
    if src.kind.is_none() {
        src.check_not_conjugated().and_then(|()| dst.check_not_conjugated())?;
    }
    let mut in_place = **dst == **src;
    if out.is_some() {
        dst.take_as_out(&src.shape, Some(&*src).filter(|_| !in_place).as_slice())?;
        if fields.has_gaps && !in_place {
            // NumPy leaves alone what lies between the fields of `out`.
            let numpy = Library::numpy(x.py())?.module.bind(x.py());
            let view = numpy
                .call_method1("asarray", (&dst.object,))?
                .call_method1("view", (&src.dtype,))?;
            numpy.call_method1("copyto", (view, &src.object))?;
            in_place = true;
        }
    }
    let bytes = count.saturating_mul(2 * src.width);
    let threads = Threads::up_to(threads.count(x.py(), src.torch(), bytes)?);
    src.check_memory().and_then(|()| dst.check_memory())?;
    let arrays @ [reader, writer] = &Elements::in_step(&src, &dst);
    let (is_direct, widths) =
        (writer.is_contiguous() && (in_place || reader.is_contiguous()), &fields.widths);
    // A step is counted in elements of the widest number.
    let step = (step_for(arrays, is_direct) / src.width.div_ceil(8).max(1)).max(1);
    Job { count: count.min(bytes), bytes, threads, is_direct }.run(
        x.py(),
        |Share { parts, threads, watch }| {
            let (converter, mut read, mut written) =
                (Converter::new().with_threads(threads), Vec::new(), Vec::new());
            for part in parts.flat_map(|part| cut(part, step)) {
                watch.check()?;
                // SAFETY: `dst` is checked, each part has elements of its own, and `src` is read only if it
                // lies apart.
                let swapped = unsafe {
                    if in_place {
                        writer.update(part, &mut written, |dst| {
                            converter.swap_fields_in_place(dst, widths)
                        })
                    } else {
                        let src = reader.read(part.clone(), &mut read);
                        writer.write(part, &mut written, |dst| {
                            converter.swap_fields(src, dst, widths)
                        })
                    }
                };
                swapped.map_err(refused)?;
            }
            Ok(Report::default())
        },
    )?;
    Ok(dst.object.clone())
}
