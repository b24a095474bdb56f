//! The error of the public API.

use std::{fmt, io};

use super::findings::{Cure, Finding, Kind, Patterns, explain};
use super::place::{InConfig, InFile, InTensor};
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
    /// The files are sound, but any values would be wrong or a guess: the layout is unknown or ambiguous,
    /// or the type that is asked for cannot hold the tensor.
    Refused,
    /// The model has no tensor of that name.
    NoSuchTensor,
    /// The tensor holds no floats, and can only be read as bytes.
    WrongType,
    /// An option, a range or the length of a buffer is wrong.
    BadArgument,
    /// The tensor, or a buffer to read it through, does not fit in memory.
    TooLarge,
}

/// An error of a [`Checkpoint`](super::Checkpoint). Its message names the file, the tensor and the
/// cause, and has no control characters.
pub struct ReadError {
    kind: ReadErrorKind,
    cause: anyhow::Error,
}

/// A finding with its way on, in the words of the library's options.
pub(super) fn word(Finding { kind, cause }: &Finding) -> String {
    const OVERFLOW: &str = "the option `allow_overflow` reads it all the same";
    let way_on = match *kind {
        Kind::ForbiddenBlock => return format!("the option `block` means {cause}"),
        Kind::IgnoredBlock => return format!("the option `block` is ignored: {cause}"),
        Kind::Unmatched(Patterns::Key) => return format!("the option `key` {cause}"),
        Kind::Unmatched(_) => return format!("the option `exclude` {cause}"),
        Kind::Changed => {
            return format!("{cause} while it was open; open it again once nothing writes it");
        }
        Kind::UnknownBlock => {
            "open the folder with its config, or say which with the option `block`, such as 128 by 128"
        }
        Kind::AmbiguousBlock => "say which with the option `block`",
        Kind::UnknownKey => "say which with the option `key`, which is empty for all",
        Kind::OtherEntry => "if another entry holds the weights, name it in the option `key`",
        Kind::SecondCopy => {
            "if this file is a second copy of the model, name it in the option `exclude`"
        }
        Kind::OtherModels => "name those of other models in the option `exclude`",
        Kind::DoubtfulLayout => "the option `assume_layout` reads it as the usual layout",
        Kind::Overflowed(Cure { wider: Some(wider), .. })
        | Kind::Vanished(Cure { wider: Some(wider), .. }) => {
            &format!("read it as {wider}, or {OVERFLOW}")
        }
        Kind::Overflowed(_) | Kind::Vanished(_) | Kind::InfiniteScale => OVERFLOW,
        _ => return cause.clone(),
    };
    format!("{cause}; {way_on}")
}

impl ReadError {
    /// It has the `usual` kind, unless the system or a changed file is at fault.
    pub(super) fn new(usual: ReadErrorKind, cause: anyhow::Error) -> Self {
        let kind = match Kind::of(&cause) {
            Some(Kind::Changed) => ReadErrorKind::Changed,
            Some(Kind::OutOfMemory) => ReadErrorKind::TooLarge,
            Some(Kind::MissingShard) => ReadErrorKind::Damaged,
            Some(Kind::UnknownKey | Kind::OtherEntry) => ReadErrorKind::Refused,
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
        f.write_str(&escape(&explain(&self.cause, word)))
    }
}

impl fmt::Debug for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind)
    }
}

impl std::error::Error for ReadError {}
