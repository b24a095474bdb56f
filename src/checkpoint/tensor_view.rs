//! Reading one tensor of an open model.

use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::{Mutex, PoisonError};

use anyhow::anyhow;

use super::catalog::Entry;
use super::error::ReadErrorKind::{BadArgument, Damaged, Refused, TooLarge, WrongType};
use super::error::{ReadError, ReadErrorKind};
use super::formats::safetensors::stored_name;
use super::layouts::{Role, Roles, disputed_zeros, seemingly_scaled};
use super::load::fill_with_weight;
use super::memory::{bytes_of_mut, zeroed};
use super::model::Model;
use super::ranges::{cut, within};
use super::reader::{Reader, chunk_elements};
use super::tensor::{Storage, Tensor};
use super::values::special::reaches_largest;
use crate::{Converter, Dtype, Endian, Float, Format, Plain};

/// What `dequantize` writes unless it is told otherwise.
const DEQUANTIZED: Format = Format::new(Dtype::Bf16, Endian::Little);

/// What the tensors of an open model share.
pub(super) struct Contents {
    pub(super) model: Model,
    pub(super) found: Roles,
    /// The warnings of what only the values have shown, in the order in which they were found.
    late_warnings: Mutex<Vec<(LateDoubt, String)>>,
}

#[derive(Clone, Copy, PartialEq)]
enum LateDoubt {
    MissingScale,
    DisputedZero,
}

impl Contents {
    pub(super) fn new(model: Model, found: Roles) -> Self {
        Self { model, found, late_warnings: Mutex::default() }
    }

    pub(super) fn late_warnings(&self) -> Vec<String> {
        let warnings = self.late_warnings.lock().unwrap_or_else(PoisonError::into_inner);
        warnings.iter().map(|(_, warning)| warning.clone()).collect()
    }

    /// Only the first warning of each kind is kept.
    fn warn(&self, kind: LateDoubt, warning: Option<String>) {
        let Some(warning) = warning else { return };
        let mut warnings = self.late_warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if warnings.iter().all(|&(other, _)| other != kind) {
            warnings.push((kind, warning));
        }
    }
}

/// One tensor of a [`Checkpoint`](super::Checkpoint). Its values stay on disk until they are read.
///
/// Values are rounded once, to nearest even, from what is stored to the type that is asked for.
/// A read needs less than 16 MiB beside its result, or twice that for shuffled rows of over
/// 100,000 values. After an error, the buffer's content is unspecified.
///
/// A tensor whose layout is refused is listed with the type and the shape that it is stored in, and
/// every read of it gives the reason.
#[derive(Clone, Copy)]
pub struct TensorView<'a> {
    contents: &'a Contents,
    entry: &'a Entry,
}

impl<'a> TensorView<'a> {
    pub(super) fn new(contents: &'a Contents, entry: &'a Entry) -> Self {
        Self { contents, entry }
    }

    /// The tensor's name in the plain model.
    pub fn name(&self) -> &'a str {
        &self.entry.name
    }

    /// The length of each axis, the outermost first. A scalar has no axis.
    pub fn shape(&self) -> &'a [usize] {
        &self.entry.shape
    }

    /// Its type as safetensors names it, such as `"F32"` or `"I64"`. A quantised tensor has `"BF16"`.
    pub fn dtype(&self) -> &'a str {
        if self.is_quantized() { "BF16" } else { stored_name(&self.stored().storage) }
    }

    /// The tensor's type, if it is one of this crate's floats. Only such a tensor can be read as floats.
    pub fn float_type(&self) -> Option<Dtype> {
        if self.is_quantized() { Some(DEQUANTIZED.dtype()) } else { self.stored().storage.dtype() }
    }

    /// Reads all the tensor's values into a new vector.
    pub fn to_vec<T: Float>(&self) -> Result<Vec<T>, ReadError> {
        self.check_floats()?;
        let mut values = self.allocate(self.count())?;
        self.read(&mut values).map(|()| values)
    }

    /// Fills `dst`, which has room for just all its values.
    pub fn read<T: Float>(&self, dst: &mut [T]) -> Result<(), ReadError> {
        self.read_exactly(0..self.count(), dst)
    }

    /// Fills `dst` with some rows of the first axis, and reads no more of the file than they need.
    pub fn read_rows<T: Float>(
        &self,
        rows: impl RangeBounds<usize>,
        dst: &mut [T],
    ) -> Result<(), ReadError> {
        self.check_floats()?;
        let Some(&all) = self.shape().first() else {
            return Err(self.error(BadArgument, "it is a scalar, and has no rows"));
        };
        let start = match rows.start_bound() {
            Bound::Included(&row) => row as u128,
            Bound::Excluded(&row) => row as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match rows.end_bound() {
            Bound::Included(&row) => row as u128 + 1,
            Bound::Excluded(&row) => row as u128,
            Bound::Unbounded => all as u128,
        };
        if start > end || end > all as u128 {
            return Err(
                self.error(BadArgument, format!("{start}..{end} is no range of its {all} rows"))
            );
        }
        let row = self.count().checked_div(all as u64).unwrap_or(0);
        self.read_exactly(start as u64 * row..end as u64 * row, dst)
    }

    /// Fills `dst` with values in a format that is known only at run time. They start at the one
    /// with the index `first`, counted through the whole tensor with the last axis fastest.
    pub fn read_values(&self, first: u64, dst: &mut [u8], to: Format) -> Result<(), ReadError> {
        self.check_floats()?;
        let count = self.whole_values(dst.len() as u64, to)?;
        let wanted = self.range(first, count, self.count(), "values")?;
        let found = &self.contents.found;
        self.with_reader(|reader| match (self.role(), &self.stored().storage) {
            (Role::Codes(weight), _) => {
                fill_with_weight(&found.weights[weight], wanted, reader, dst, to)?;
                self.contents
                    .warn(LateDoubt::DisputedZero, disputed_zeros(&found.weights[weight..=weight]));
                Ok(())
            }
            (_, &Storage::Float(from)) => self.convert(from, wanted, reader, dst, to),
            _ => Ok(()),
        })
    }

    /// All its bytes as a safetensors file would hold them: little-endian, in the type that
    /// [`dtype`](Self::dtype) names. This is how integers are read.
    pub fn to_bytes(&self) -> Result<Vec<u8>, ReadError> {
        self.check_layout()?;
        let mut bytes = self.allocate(self.byte_len())?;
        self.read_bytes(0, &mut bytes).map(|()| bytes)
    }

    /// Fills `dst` with some of those bytes, from `offset` on. In a quantised tensor they must be
    /// whole values.
    pub fn read_bytes(&self, offset: u64, dst: &mut [u8]) -> Result<(), ReadError> {
        if self.is_quantized() {
            return self.read_values(self.whole_values(offset, DEQUANTIZED)?, dst, DEQUANTIZED);
        }
        self.check_layout()?;
        self.range(offset, dst.len() as u64, self.byte_len(), "bytes")?;
        self.with_reader(|reader| reader.read_at(self.stored().bytes, offset, dst))
    }

    fn stored(&self) -> &'a Tensor {
        &self.contents.model.tensors[self.entry.stored]
    }

    fn role(&self) -> Role {
        self.contents.found.roles[self.entry.stored]
    }

    fn is_quantized(&self) -> bool {
        matches!(self.role(), Role::Codes(_) | Role::Bare)
    }

    fn count(&self) -> u64 {
        self.shape().iter().fold(1, |count, &extent| count.saturating_mul(extent as u64))
    }

    fn byte_len(&self) -> u64 {
        let dequantized = self.count().saturating_mul(DEQUANTIZED.dtype().size() as u64);
        self.stored().bytes.len.filter(|_| !self.is_quantized()).unwrap_or(dequantized)
    }

    fn error(&self, kind: ReadErrorKind, cause: impl fmt::Display) -> ReadError {
        ReadError::new(kind, self.contents.model.blame(self.stored(), anyhow!("{cause}")))
    }

    fn check_layout(&self) -> Result<(), ReadError> {
        let Contents { model, found, .. } = self.contents;
        let refusal = found.refusal_of(self.entry.stored);
        refusal.map_or(Ok(()), |refusal| Err(ReadError::new(Refused, refusal.error(model))))
    }

    fn check_floats(&self) -> Result<(), ReadError> {
        self.check_layout()?;
        if self.float_type().is_some() {
            return Ok(());
        }
        Err(self.error(WrongType, format!("its type {} can only be read as bytes", self.dtype())))
    }

    fn whole_values(&self, bytes: u64, format: Format) -> Result<u64, ReadError> {
        let (dtype, width) = (format.dtype(), format.dtype().size() as u64);
        let error = || {
            self.error(BadArgument, format!("{bytes} bytes are no whole number of {dtype} values"))
        };
        bytes.is_multiple_of(width).then_some(bytes / width).ok_or_else(error)
    }

    fn range(&self, start: u64, len: u64, all: u64, unit: &str) -> Result<Range<u64>, ReadError> {
        let end = start.checked_add(len).filter(|&end| end <= all);
        let error = || {
            self.error(
                BadArgument,
                format!("it has {all} {unit}, so {len} cannot be read from {start} on"),
            )
        };
        Ok(start..end.ok_or_else(error)?)
    }

    fn allocate<T: Plain>(&self, count: u64) -> Result<Vec<T>, ReadError> {
        let values = usize::try_from(count).ok().and_then(zeroed);
        values.ok_or_else(|| self.error(TooLarge, "it does not fit in memory; read it in parts"))
    }

    fn read_exactly<T: Float>(&self, wanted: Range<u64>, dst: &mut [T]) -> Result<(), ReadError> {
        self.check_floats()?;
        let (count, room) = (wanted.end - wanted.start, dst.len());
        if count != room as u64 {
            return Err(self.error(
                BadArgument,
                format!("the buffer has room for {room} values, but {count} are read"),
            ));
        }
        self.read_values(
            wanted.start,
            bytes_of_mut(dst),
            Format::new(Dtype::of::<T>(), Endian::NATIVE),
        )
    }

    fn with_reader(
        &self,
        read: impl FnOnce(&mut Reader<'_>) -> anyhow::Result<()>,
    ) -> Result<(), ReadError> {
        let model = &self.contents.model;
        let mut reader = Reader::new(model);
        let result = read(&mut reader).and_then(|()| reader.close());
        result.map_err(|cause| ReadError::new(Damaged, cause).about(self.stored()))
    }

    fn convert(
        &self,
        from: Format,
        wanted: Range<u64>,
        reader: &mut Reader<'_>,
        dst: &mut [u8],
        to: Format,
    ) -> anyhow::Result<()> {
        let (tensor, width) = (self.stored(), from.dtype().size());
        let is_bare = self.role() == Role::Bare;
        if from == to && !is_bare {
            return reader.read_at(tensor.bytes, wanted.start * width as u64, dst);
        }
        let mut chunk = Vec::new();
        for part in cut(wanted.clone(), chunk_elements(width) as u64) {
            reader.read_elements(tensor, part.clone(), &mut chunk)?;
            if is_bare && reaches_largest(&chunk, from) {
                self.contents.warn(LateDoubt::MissingScale, seemingly_scaled(&[self.name()]));
            }
            let dst = &mut dst[within(part, &wanted, to.dtype().size())];
            Converter::new().convert_bytes(&chunk, from, dst, to)?;
        }
        Ok(())
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("TensorView");
        fields
            .field("name", &self.name())
            .field("dtype", &self.dtype())
            .field("shape", &self.shape())
            .finish()
    }
}
