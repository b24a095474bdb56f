//! The contexts of an error that say where it lies.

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
