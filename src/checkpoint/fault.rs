//! What an error carries beside its text: where it lies, and what would help.

use std::fmt;

use super::tensor::Tensor;
use super::text::shorten;

/// The context that names a file.
#[derive(Clone, Debug)]
pub(crate) struct InFile(pub(crate) String);

impl fmt::Display for InFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The context that names a tensor.
#[derive(Clone, Debug)]
pub(crate) struct InTensor(pub(crate) String);

impl From<&Tensor> for InTensor {
    fn from(tensor: &Tensor) -> Self {
        Self(tensor.name.as_deref().unwrap_or("the data").into())
    }
}

impl fmt::Display for InTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tensor \"{}\"", shorten(&self.0))
    }
}

/// The context that names a config, and one of the tensors that it describes.
#[derive(Clone, Debug)]
pub(crate) struct InConfig(pub(crate) String, pub(crate) Option<InTensor>);

impl fmt::Display for InConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)?;
        self.1.as_ref().map_or(Ok(()), |tensor| write!(f, ", for {tensor}"))
    }
}

/// What the user can do about an error. The library and the command each have their own words for
/// it, since one has options and the other flags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remedy {
    /// The file has changed since it was opened.
    StartAgain,
    /// The option for blocks means what the cause says, and is at fault.
    DropBlock,
    GiveBlock,
    ChooseBlock,
    ExcludeCopy,
    ExcludeOtherModels,
    /// The file has another `format`, which may be one that can be read. It was to be read
    /// `as_raw` data, which it might be after all.
    OtherFormat {
        format: Option<&'static str>,
        as_raw: bool,
    },
}

/// The cause of an error, and its remedy.
#[derive(Clone, Debug)]
pub(crate) struct Advised(pub(crate) String, pub(crate) Remedy);

impl fmt::Display for Advised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1 == Remedy::DropBlock {
            f.write_str("the option `block` means ")?;
        }
        f.write_str(&self.0)?;
        f.write_str(match self.1 {
            Remedy::StartAgain => " while it was open; open it again once nothing writes it",
            Remedy::GiveBlock => "; open the folder with its config, or say which with the option `block`, such as 128 by 128",
            Remedy::ChooseBlock => "; say which with the option `block`",
            Remedy::ExcludeCopy => {
                "; if this file is a second copy of the model, name it in the option `exclude`"
            }
            Remedy::ExcludeOtherModels => "; name those of other models in the option `exclude`",
            Remedy::DropBlock | Remedy::OtherFormat { .. } => "",
        })
    }
}

impl std::error::Error for Advised {}
