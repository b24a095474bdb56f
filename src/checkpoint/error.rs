//! The error of the public API.

use std::{fmt, io};

use super::fault::{Advised, InConfig, InFile, InTensor, Remedy};
use super::tensor::Tensor;
use super::text::escape;

/// Why a model could not be opened, or a tensor not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReadErrorKind {
    /// The system could not open or read a file. [`ReadError::io_error`] has its error.
    Io,
    /// A file was changed, replaced or removed after the model was opened.
    Changed,
    /// A file is truncated, missing though an index names it, or not in the format that it should have.
    Damaged,
    /// The files are sound, but their layout is unknown or ambiguous, so any values would be a guess.
    Refused,
    /// The model has no tensor of that name.
    NoSuchTensor,
    /// The tensor holds no floats, and can only be read as bytes.
    WrongType,
    /// An option, a range or the length of a buffer is wrong.
    BadArgument,
    /// The tensor does not fit in memory.
    TooLarge,
}

/// An error of a [`Checkpoint`](super::Checkpoint). Its message names the file, the tensor and the
/// cause, and has no control characters.
pub struct ReadError {
    kind: ReadErrorKind,
    cause: anyhow::Error,
}

impl ReadError {
    /// It has the `usual` kind, unless the system or a changed file is at fault.
    pub(super) fn new(usual: ReadErrorKind, cause: anyhow::Error) -> Self {
        let kind = match cause.downcast_ref() {
            Some(Advised(_, Remedy::StartAgain)) => ReadErrorKind::Changed,
            _ if cause.is::<io::Error>() => ReadErrorKind::Io,
            _ => usual,
        };
        Self { kind, cause }
    }

    /// Names the tensor whose read has failed. The cause already names the file.
    pub(super) fn about(self, tensor: &Tensor) -> Self {
        Self { cause: self.cause.context(InTensor::from(tensor)), ..self }
    }

    /// What went wrong.
    pub fn kind(&self) -> ReadErrorKind {
        self.kind
    }

    /// The path of the file or the folder that the error concerns, with `/` on every system.
    pub fn file(&self) -> Option<&str> {
        let config = || self.cause.downcast_ref().map(|InConfig(name, _)| &**name);
        self.cause.downcast_ref().map(|InFile(name)| &**name).or_else(config)
    }

    /// The name of the tensor that it concerns, if there is one. For a quantised weight that can be
    /// the name of its codes or its scales in the file.
    pub fn tensor(&self) -> Option<&str> {
        let in_config = || self.cause.downcast_ref::<InConfig>()?.1.as_ref();
        self.cause.downcast_ref().or_else(in_config).map(|InTensor(name)| &**name)
    }

    /// The system's own error, which the message includes.
    pub fn io_error(&self) -> Option<&io::Error> {
        self.cause.downcast_ref()
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&escape(&format!("{:#}", self.cause)))
    }
}

impl fmt::Debug for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind)
    }
}

impl std::error::Error for ReadError {}
