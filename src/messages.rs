//! What errors say. It stands apart from them because one message lists the backends.

use core::fmt;

use crate::dispatch::backend::NAMES;
use crate::types::dtype::Dtype;
use crate::types::error::{Error, ErrorKind};
use crate::types::names::Named;
use crate::types::options::ScaleRule;
use crate::types::options::{NanPolicy, Rounding};

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            ErrorKind::LengthMismatch { src, dst } => {
                write!(f, "the source has {src} elements but the destination has {dst}")
            }
            ErrorKind::ByteCountMismatch { expected, actual } => {
                write!(f, "the values take {expected} bytes but the byte slice has {actual}")
            }
            ErrorKind::PartialElement { bytes, width } => {
                write!(f, "{bytes} bytes are not a whole number of {width}-byte elements")
            }
            ErrorKind::ZeroWidth => f.write_str("the element width is 0; it must be 1 or more"),
            ErrorKind::UnknownBackend => {
                f.write_str("unknown backend; the names are:")?;
                NAMES.iter().try_for_each(|name| write!(f, " {name}"))
            }
            ErrorKind::BackendNotBuilt { backend } => write!(
                f,
                "backend {backend} is not in this build: \
                 it is for another CPU architecture, or SIMD is turned off"
            ),
            ErrorKind::MissingCpuFeature { backend, feature } => {
                let why = if cfg!(feature = "std") {
                    "this CPU lacks"
                } else {
                    "was not enabled at compile time"
                };
                write!(f, "backend {backend} needs the CPU feature {feature}, which {why}")
            }
            ErrorKind::UnknownDtype => {
                f.write_str("unknown type; the names are:")?;
                Dtype::ALL.iter().try_for_each(|dtype| write!(f, " {}", dtype.name()))
            }
            ErrorKind::EmptyBlock { block: [rows, columns] } => {
                write!(f, "a block of {rows} × {columns} is empty; both must be 1 or more")
            }
            ErrorKind::ShapeOverflow { shape: [rows, columns] } => {
                write!(f, "a matrix of {rows} × {columns} has too many values to count")
            }
            ErrorKind::OddWidth { columns, block_columns } => write!(
                f,
                "the matrix has {columns} columns and a block {block_columns}; \
                 with two values in a byte, both must be even"
            ),
            ErrorKind::ValueCountMismatch { expected, actual } => {
                write!(f, "the matrix has {expected} values but their slice has {actual}")
            }
            ErrorKind::CodeCountMismatch { expected, actual } => {
                write!(f, "the matrix takes {expected} bytes of codes but their slice has {actual}")
            }
            ErrorKind::ScaleCountMismatch { expected, actual } => {
                write!(f, "the matrix has {expected} blocks but the slice of scales has {actual}")
            }
            ErrorKind::ZeroPointCountMismatch { expected, actual } => write!(
                f,
                "the codes take {expected} zero points but their slice has {actual}; \
                 integers take one for each scale, and other codes none"
            ),
            ErrorKind::TooManyValues => f.write_str("the tensor has too many values to count"),
            ErrorKind::UnusablePart { start, end } => {
                write!(
                    f,
                    "the values {start}..{end} do not lie within the piece, or split a byte of codes"
                )
            }
            ErrorKind::SplitBlock { start, end } => {
                write!(
                    f,
                    "the values {start}..{end} have only a part of a block, so its scale cannot be chosen"
                )
            }
            ErrorKind::TableIsReadOnly => f.write_str("codes of a table can only be dequantised"),
            ErrorKind::CannotSearch => f.write_str(
                "the search needs the values, and takes only integer and FP4 codes \
                 in blocks of one row and at most 256 values",
            ),
            ErrorKind::UnusableGlobalScale => {
                f.write_str("to quantise, the global scale must be positive and finite")
            }
            ErrorKind::OutOfMemory => {
                f.write_str("there is no memory for the scales of a row of blocks")
            }
            ErrorKind::UnknownBlockType => {
                f.write_str("unknown type of block; the names are:")?;
                #[cfg(feature = "ggml")]
                crate::ggml::BlockType::ALL.iter().try_for_each(|name| write!(f, " {name}"))?;
                Ok(())
            }
            ErrorKind::BlockTypeIsReadOnly => {
                f.write_str("ggml's FP4 types can only be dequantised")
            }
            ErrorKind::PartialBlock { values, block } => {
                write!(f, "{values} values are not a whole number of blocks of {block}")
            }
            ErrorKind::UnreachableValue { index } => {
                write!(
                    f,
                    "the value at index {index} is a NaN, or too large for this type of block"
                )
            }
            ErrorKind::ImportanceCountMismatch { columns, values, block } => write!(
                f,
                "there are {columns} importances, which must be whole blocks of {block} and divide the {values} values"
            ),
            ErrorKind::UnusableImportance { index } => {
                write!(f, "the importance at index {index} is negative or not finite")
            }
            ErrorKind::UnknownRounding => unknown::<Rounding>(f, "rounding"),
            ErrorKind::UnknownNanPolicy => unknown::<NanPolicy>(f, "NaN policy"),
            ErrorKind::UnknownScaleRule => unknown::<ScaleRule>(f, "scale rule"),
            ErrorKind::OverlappingRows { stride, row } => {
                write!(f, "the destination's rows have {row} values but start only {stride} apart")
            }
        }
    }
}

fn unknown<T: Named>(f: &mut fmt::Formatter<'_>, what: &str) -> fmt::Result {
    write!(f, "unknown {what}; the names are:")?;
    T::NAMES.iter().try_for_each(|(names, _)| write!(f, " {}", names[0]))
}

impl core::error::Error for Error {}
