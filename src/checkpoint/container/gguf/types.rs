//! The types that a GGUF's tensors can have.

use crate::checkpoint::container::safetensors::storage;
use crate::checkpoint::tensor::{IntegerType, Storage};
use crate::ggml::BlockType;
use crate::{Endian, Format};

/// A type's number and name in ggml, and the values and the bytes in one of its blocks.
type GgmlRow = (u32, &'static str, u64, u64);

/// All but the engine's. The plain ones have the same names in safetensors.
const OTHERS: &[GgmlRow] = &[
    (0, "F32", 1, 4),
    (1, "F16", 1, 2),
    (30, "BF16", 1, 2),
    (28, "F64", 1, 8),
    (24, "I8", 1, 1),
    (25, "I16", 1, 2),
    (26, "I32", 1, 4),
    (27, "I64", 1, 8),
    (15, "Q8_K", 256, 292),
    (16, "IQ2_XXS", 256, 66),
    (17, "IQ2_XS", 256, 74),
    (18, "IQ3_XXS", 256, 98),
    (19, "IQ1_S", 256, 50),
    (21, "IQ3_S", 256, 110),
    (22, "IQ2_S", 256, 82),
    (29, "IQ1_M", 256, 56),
    (34, "TQ1_0", 256, 54),
    (35, "TQ2_0", 256, 66),
    (41, "Q1_0", 128, 18),
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GgmlType {
    /// Blocks whose values can be read.
    Blocks(BlockType),
    Other(&'static GgmlRow),
}

impl GgmlType {
    pub(super) fn from_number(number: u32) -> Option<Self> {
        let other = || OTHERS.iter().find(|row| row.0 == number).map(Self::Other);
        BlockType::from_number(number).map(Self::Blocks).or_else(other)
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let other = || OTHERS.iter().find(|row| row.1.eq_ignore_ascii_case(name)).map(Self::Other);
        name.parse().ok().map(Self::Blocks).or_else(other)
    }

    pub(crate) fn of(storage: &Storage) -> Option<Self> {
        Self::from_name(&storage.name())
    }

    pub(crate) fn number(self) -> u32 {
        match self {
            Self::Blocks(block_type) => block_type.number(),
            Self::Other(row) => row.0,
        }
    }

    /// The values and the bytes in a block.
    pub(crate) fn block(self) -> [u64; 2] {
        match self {
            Self::Blocks(block_type) => [block_type.values() as u64, block_type.bytes() as u64],
            Self::Other(row) => [row.2, row.3],
        }
    }

    /// The bytes of `count` values, which are whole blocks.
    pub(crate) fn len_of(self, count: u64) -> Option<u64> {
        let [values, bytes] = self.block();
        (count / values).checked_mul(bytes)
    }

    pub(crate) fn storage(self, endian: Endian) -> Storage {
        match self {
            Self::Blocks(block_type) => Storage::Opaque(block_type.to_string().into()),
            Self::Other(row) => match storage(row.1.into()) {
                Storage::Float(format) => Storage::Float(Format::new(format.dtype(), endian)),
                Storage::Integer(integer) => Storage::Integer(IntegerType { endian, ..integer }),
                unread => unread,
            },
        }
    }

    /// The widths of a block's fields, each of which is reversed in the other byte order, if they are known.
    pub(crate) fn fields(self) -> Option<Box<[usize]>> {
        match self {
            Self::Blocks(block_type) => Some(block_type.fields().collect()),
            Self::Other(&(_, _, values, bytes)) => (values == 1).then(|| [bytes as usize].into()),
        }
    }
}
