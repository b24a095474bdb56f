//! The formats of files that hold tensors. Each parser lists them, and says where their bytes lie.

/// A `Regex` that is compiled only once, since an .npz file has a header for each array.
macro_rules! regex {
    ($pattern:literal) => {{
        static COMPILED: std::sync::LazyLock<Result<Regex, regex::Error>> =
            std::sync::LazyLock::new(|| Regex::new($pattern));
        COMPILED.as_ref().map_err(Clone::clone)
    }};
}

mod archive;
pub(crate) mod gguf;
pub(crate) mod npy;
pub(crate) mod npy_fields;
pub(crate) mod npy_type;
mod npz;
mod pickle;
mod raw;
pub(crate) mod safetensors;
mod torch;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::findings::Finding;
use super::input::Handle;
use super::source::{Source, Sources};
use super::tensor::{Storage, Tensor, count_elements};
use crate::{Dtype, Endian};

/// The tensors may have this many times the bytes of their file, and `SMALL` more. Deflating zeros reaches half of that.
const MOST_GROWTH: u64 = 2048;
const SMALL: u64 = 256 << 20;
/// The name of a tensor that has none, where one is needed.
pub(crate) const LONE_NAME: &str = "tensor";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Container {
    Raw,
    Npy,
    Safetensors,
    /// What `torch.save` or `numpy.savez` writes.
    Archive,
    Gguf,
}

/// What the user says of a file that leaves it open.
#[derive(Clone, Default)]
pub(crate) struct Stated {
    pub(crate) container: Option<Container>,
    pub(crate) dtype: Option<Dtype>,
    pub(crate) endian: Option<Endian>,
    /// The entry of a PyTorch file that holds the weights.
    pub(crate) key: Option<String>,
}

/// All that is needed beside a file's tensors to write it again.
pub(crate) enum Parsed {
    /// Its tensors have names, and are written as safetensors.
    Shard(safetensors::ShardHeader),
    Gguf(gguf::GgufHeader),
    Npy(npy::NpyHeader),
    Raw,
}

/// What a parser finds in the file with this index.
pub(crate) struct Inventory<'a> {
    pub(crate) file: usize,
    pub(crate) tensors: &'a mut Vec<Tensor>,
    pub(crate) sources: Sources,
    pub(crate) findings: Vec<Finding>,
}

impl Inventory<'_> {
    /// Lists a tensor whose elements have `width` bytes.
    fn add(
        &mut self,
        name: Box<str>,
        shape: Box<[u64]>,
        (storage, width): (Storage, usize),
        source: Source,
    ) -> Result<()> {
        let len = count_elements(&shape).and_then(|count| count.checked_mul(width as u64));
        let bytes = self.sources.add(self.file, len.context("its shape overflows")?, source)?;
        self.tensors.push(Tensor::new(name, shape, storage, bytes));
        Ok(())
    }
}

impl Container {
    /// What the name promises.
    pub(crate) fn by_extension(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("safetensors" | "sft") => Self::Safetensors,
            Some("npy") => Self::Npy,
            Some("npz" | "pt" | "pth" | "ckpt") => Self::Archive,
            Some("gguf") => Self::Gguf,
            _ => Self::Raw,
        }
    }

    /// The formats that go by many names, and so are told by their first bytes.
    pub(crate) fn by_content(start: &[u8]) -> Option<Self> {
        match start {
            // The length of a safetensors header can spell any four letters.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => None,
            _ if start.starts_with(gguf::MAGIC) => Some(Self::Gguf),
            _ => (archive::is_zip(start) || torch::is_legacy(start)).then_some(Self::Archive),
        }
    }

    pub(crate) fn read(
        self,
        input: &Handle<'_>,
        stated: &Stated,
        found: &mut Inventory<'_>,
    ) -> Result<Parsed> {
        let first = found.tensors.len();
        let parsed = match self {
            Self::Raw => return raw::read(input, stated, found.tensors).map(|()| Parsed::Raw),
            Self::Npy => return npy::read(input, stated, found.tensors).map(Parsed::Npy),
            Self::Gguf => return gguf::read(input, found).map(Parsed::Gguf),
            Self::Safetensors => {
                return safetensors::read(input, found.file, found.tensors).map(Parsed::Shard);
            }
            Self::Archive if !archive::is_zip(&input.peek()?) => {
                torch::read_legacy(input, stated, found)?
            }
            Self::Archive => match archive::Archive::read(input)? {
                archive if torch::is_in(&archive) => torch::read_zip(&archive, stated, found)?,
                archive => npz::read(&archive, stated, found)?,
            },
        };
        let new = &found.tensors[first..];
        safetensors::check_names(new)?;
        let bytes = new.iter().filter_map(|tensor| tensor.bytes.len).fold(0, u64::saturating_add);
        ensure!(
            bytes <= input.len().unwrap_or(0).saturating_mul(MOST_GROWTH).saturating_add(SMALL),
            "its tensors claim {bytes} bytes, over the limit of {MOST_GROWTH} times the file's size"
        );
        Ok(Parsed::Shard(parsed))
    }
}
