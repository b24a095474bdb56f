//! What errors say. It stands apart from them because one message lists the backends.

use core::fmt;

use crate::dispatch::backend::NAMES;
use crate::types::dtype::Dtype;
use crate::types::error::{Error, ErrorKind};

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
        }
    }
}

impl core::error::Error for Error {}
