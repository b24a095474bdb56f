//! A tensor: a name, a shape, a storage, and where its bytes lie.

use std::borrow::Cow;

use crate::checkpoint::text::shorten;
use crate::{Dtype, Endian, Format};

pub(crate) const SINGLES: Format = Format::new(Dtype::F32, Endian::NATIVE);

pub(crate) const LITTLE_SINGLES: Format = Format::new(Dtype::F32, Endian::Little);

pub(crate) struct Tensor {
    /// A tensor in .npy or raw data has no name.
    pub(crate) name: Option<Box<str>>,
    /// Raw data has no shape.
    pub(crate) shape: Option<Box<[u64]>>,
    pub(crate) storage: Storage,
    pub(crate) bytes: ByteRange,
    /// A GGUF's tensor is the plain one that it stands for. This has the type and the bytes in the file.
    pub(crate) in_gguf: Option<Box<Self>>,
}

impl Tensor {
    pub(crate) fn new(
        name: impl Into<Box<str>>,
        shape: impl Into<Box<[u64]>>,
        storage: Storage,
        bytes: ByteRange,
    ) -> Self {
        Self { name: Some(name.into()), shape: Some(shape.into()), storage, bytes, in_gguf: None }
    }

    /// All of an input, with nothing known of it but `storage`.
    pub(crate) fn whole(file: usize, len: Option<u64>, storage: Storage) -> Self {
        Self {
            name: None,
            shape: None,
            storage,
            bytes: ByteRange { file, offset: 0, len },
            in_gguf: None,
        }
    }

    pub(crate) fn as_stored(&self) -> &Self {
        self.in_gguf.as_deref().unwrap_or(self)
    }

    /// Whether a GGUF holds it in ggml's blocks.
    pub(crate) fn has_blocks(&self) -> bool {
        self.in_gguf.as_ref().is_some_and(|stored| matches!(stored.storage, Storage::Opaque(_)))
    }

    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// Raw data has none.
    pub(crate) fn extents(&self) -> &[u64] {
        self.shape.as_deref().unwrap_or_default()
    }

    /// What messages call it.
    pub(crate) fn label(&self) -> Cow<'_, str> {
        shorten(self.name.as_deref().unwrap_or("the data"))
    }

    pub(crate) fn quoted(&self) -> String {
        format!("tensor \"{}\"", self.label())
    }

    /// Returns `None` for raw data.
    pub(crate) fn count(&self) -> Option<u64> {
        count_elements(self.shape.as_deref()?)
    }
}

pub(crate) fn count_elements(shape: &[u64]) -> Option<u64> {
    shape.iter().try_fold(1u64, |count, &extent| count.checked_mul(extent))
}

#[derive(Clone, Copy)]
pub(crate) struct ByteRange {
    /// An index into the model's files.
    pub(crate) file: usize,
    pub(crate) offset: u64,
    /// `None` stands for the rest of a stream.
    pub(crate) len: Option<u64>,
}

impl ByteRange {
    /// Sorts ranges as a reader meets them.
    pub(crate) fn position(self) -> impl Ord {
        (self.file, self.offset, self.len)
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Storage {
    Float(Format),
    Integer(IntegerType),
    /// A type whose values are never looked at, under its name in the file.
    Opaque(Box<str>),
    /// Bytes whose type only the user knows.
    Untyped,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct IntegerType {
    pub(crate) signed: bool,
    /// 1, 2, 4 or 8 bytes.
    pub(crate) size: usize,
    pub(crate) endian: Endian,
}

impl Storage {
    pub(crate) fn dtype(&self) -> Option<Dtype> {
        if let Self::Float(format) = self { Some(format.dtype()) } else { None }
    }

    /// The bytes in which it is read: a whole value, if that is a number that can be decoded.
    pub(crate) fn width(&self) -> usize {
        match self {
            Self::Float(format) => format.dtype().size(),
            Self::Integer(integer) => integer.size,
            Self::Opaque(_) | Self::Untyped => 1,
        }
    }

    /// What messages and JSON call it.
    pub(crate) fn name(&self) -> Cow<'static, str> {
        match self {
            Self::Float(format) => format.dtype().to_string().into(),
            Self::Integer(IntegerType { signed, size, .. }) => {
                format!("{}{}", if *signed { 'i' } else { 'u' }, 8 * size).into()
            }
            Self::Opaque(name) => name.to_ascii_lowercase().into(),
            Self::Untyped => "bytes".into(),
        }
    }
}
