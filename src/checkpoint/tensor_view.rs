//! Reading one tensor of an open model.

use std::collections::HashMap;
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::anyhow;
use bytemuck::allocation::try_zeroed_vec;
use bytemuck::{Pod, cast_slice_mut};

use super::catalog::Entry;
use super::container::safetensors::{float_name, stored_name};
use super::conversion::Conversion;
use super::error::ReadErrorKind::{BadArgument, Damaged, Refused, TooLarge, WrongType};
use super::error::{ReadError, ReadErrorKind};
use super::families::tensors::holds_matrices;
use super::findings::{Allowed, Finding};
use super::layouts::{Role, Roles, is_e8m0, seemingly_scaled};
use super::load::{self, fill_with_weight};
use super::losses::{Loss, Losses, judge};
use super::model::Model;
use super::opened::PlainTypes;
use super::ranges::{cut, within};
use super::reader::{Reader, chunk_elements};
use super::tensor::{Storage, Tensor};
use super::values::special::{can_round, may_have_lost_range, reaches_largest};
use crate::{Converter, Dtype, Endian, Float, Format};

/// What a whole tensor loses in a type, once one thread has measured it.
type Measured = Arc<Mutex<Option<Losses>>>;

/// What the tensors of an open model share.
pub(super) struct Contents {
    pub(super) model: Model,
    pub(super) found: Roles,
    plain_types: PlainTypes,
    allowed: Allowed,
    /// Only the values show it.
    pub(super) seemingly_scaled: OnceLock<Finding>,
    /// Under the index of each stored tensor whose values have looked suspect.
    measured: Mutex<HashMap<(usize, Dtype), Measured>>,
}

impl Contents {
    pub(super) fn new(model: Model, found: Roles, allowed: Allowed) -> Self {
        let (plain_types, (seemingly_scaled, measured)) =
            (PlainTypes::new(&model, &found), Default::default());
        Self { model, found, plain_types, allowed, seemingly_scaled, measured }
    }
}

/// One tensor of a [`Checkpoint`](super::Checkpoint). Its values stay on disk until they are read.
///
/// Values are rounded once, to nearest even, from what is stored to the type that is asked for.
/// A read needs less than 16 MiB beside its result, or twice that for shuffled rows of over
/// 100,000 values. After an error, the buffer's content is unspecified.
///
/// A read is refused if the tensor overflows that type, or becomes mostly zeros in it and is no bias,
/// unless [`allow_overflow`](super::OpenOptions::allow_overflow) is set. In a mask, which holds only
/// zeros and values of -1e9 or less, a finite value becomes the lowest finite one.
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

    /// Its type as safetensors names it, such as `"F32"` or `"I64"`. A quantised tensor has the type
    /// that the config names, or else that of its 16-bit scales, or else `"BF16"`. In a GGUF it has `"F16"`.
    pub fn dtype(&self) -> &'a str {
        if self.is_quantized() {
            float_name(self.dequantized().dtype())
        } else {
            stored_name(&self.stored().storage)
        }
    }

    /// The tensor's type, if it is one of this crate's floats. Only such a tensor can be read as floats.
    pub fn float_type(&self) -> Option<Dtype> {
        if self.is_quantized() {
            Some(self.dequantized().dtype())
        } else {
            self.stored().storage.dtype()
        }
    }

    /// Whether it is a matrix or a stack of them. A model that is cast to 8 bits keeps the types of its
    /// other tensors, which are scalars, vectors and convolutions.
    pub fn holds_matrices(&self) -> bool {
        holds_matrices(
            self.name(),
            &Vec::from_iter(self.shape().iter().map(|&extent| extent as u64)),
        )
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
        let Contents { found, allowed, .. } = self.contents;
        let converter = Converter::new().with_overflow(allowed.on_overflow());
        let is_suspect =
            self.with_reader(|reader| match (self.role(), &self.stored().storage) {
                (Role::Codes(weight), _) => {
                    fill_with_weight(&found.weights[weight], wanted, reader, dst, (to, converter))
                }
                (_, &Storage::Float(from)) => {
                    self.convert([from, to], converter, wanted, reader, dst)
                }
                _ => Ok(false),
            })?;
        if is_suspect && !allowed.overflow { self.check_range(to) } else { Ok(()) }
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
            let to = self.dequantized();
            return self.read_values(self.whole_values(offset, to)?, dst, to);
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

    fn dequantized(&self) -> Format {
        Format::new(
            self.contents.plain_types.of(&self.contents.model, self.stored()),
            Endian::Little,
        )
    }

    fn count(&self) -> u64 {
        self.shape().iter().fold(1, |count, &extent| count.saturating_mul(extent as u64))
    }

    fn byte_len(&self) -> u64 {
        let dequantized = self.count().saturating_mul(self.dequantized().dtype().size() as u64);
        self.stored().bytes.len.filter(|_| !self.is_quantized()).unwrap_or(dequantized)
    }

    fn error(&self, kind: ReadErrorKind, cause: impl fmt::Display) -> ReadError {
        ReadError::new(kind, self.contents.model.blame(self.stored(), anyhow!("{cause}")))
    }

    fn check_layout(&self) -> Result<(), ReadError> {
        let Contents { model, found, .. } = self.contents;
        // Powers of two mean the same whatever they scale.
        let refusal =
            found.refusal_of(self.entry.stored).filter(|_| !is_e8m0(&self.stored().storage));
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

    fn allocate<T: Pod>(&self, count: u64) -> Result<Vec<T>, ReadError> {
        let values = usize::try_from(count).ok().and_then(|count| try_zeroed_vec(count).ok());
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
            cast_slice_mut(dst),
            Format::new(Dtype::of::<T>(), Endian::NATIVE),
        )
    }

    fn with_reader<T>(
        &self,
        read: impl FnOnce(&mut Reader<'_>) -> anyhow::Result<T>,
    ) -> Result<T, ReadError> {
        let mut reader = Reader::new(&self.contents.model);
        let result = read(&mut reader).and_then(|result| reader.close().map(|()| result));
        result.map_err(|cause| ReadError::new(Damaged, cause).about(self.stored()))
    }

    /// Judges the whole tensor, so that the answer does not depend on how it is cut into reads.
    fn check_range(&self, to: Format) -> Result<(), ReadError> {
        let Contents { model, found, allowed, measured, .. } = self.contents;
        let key = (self.entry.stored, to.dtype());
        let slot = Arc::clone(
            measured.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default(),
        );
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let measure = |reader: &mut Reader<'_>| match (self.role(), &self.stored().storage) {
            (Role::Codes(weight), _) => load::measure(&found.weights[weight], to, reader),
            (_, &Storage::Float(from)) => {
                self.conversion([from, to]).measure(self.stored(), reader)
            }
            _ => Ok(Losses::default()),
        };
        let losses = slot.map_or_else(|| self.with_reader(measure), Ok)?;
        *slot = Some(losses);
        let findings = judge(&[Loss { name: Some(self.name()), to: to.dtype(), losses }], false);
        allowed
            .check(&findings)
            .map_err(|cause| ReadError::new(Refused, model.blame(self.stored(), cause)))
    }

    fn conversion(&self, formats: [Format; 2]) -> Conversion {
        Conversion::new(Converter::new(), self.contents.allowed, self.stored(), formats)
    }

    /// Returns whether the values may have lost their range.
    fn convert(
        &self,
        [from, to]: [Format; 2],
        converter: Converter,
        wanted: Range<u64>,
        reader: &mut Reader<'_>,
        dst: &mut [u8],
    ) -> anyhow::Result<bool> {
        let (tensor, width, is_bare) =
            (self.stored(), from.dtype().size(), self.role() == Role::Bare);
        if from == to && (!is_bare || width > 1) {
            return reader.read_at(tensor.bytes, wanted.start * width as u64, dst).map(|()| false);
        }
        let (mut chunk, mut converted, mut is_suspect) = (Vec::new(), Vec::new(), false);
        for part in cut(wanted.clone(), chunk_elements(width) as u64) {
            reader.read_elements(tensor, part.clone(), &mut chunk)?;
            if is_bare && reaches_largest(&chunk, from) {
                _ = seemingly_scaled(&[self.name()])
                    .map(|finding| self.contents.seemingly_scaled.set(finding));
            }
            let dst = &mut dst[within(part, &wanted, to.dtype().size())];
            converter.convert_bytes(&chunk, from, dst, to)?;
            if can_round(from.dtype(), to.dtype()) && may_have_lost_range(dst, to) {
                let losses = self.conversion([from, to]).run(&chunk, &mut converted)?;
                dst.copy_from_slice(&converted);
                is_suspect |= losses.out_of_range() > 0 || losses.mostly_underflowed();
            }
        }
        Ok(is_suspect)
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
