//! What a row of the table says: the names and the types of a weight's parts, and the steps that
//! unpack them.

use super::packing::Streams;
use crate::checkpoint::block::Block;
use crate::checkpoint::tensor::{IntegerType, Storage};
use crate::{Code, Dtype};

/// Who saved a model, as its config or its markers say.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Method {
    Fp8,
    /// GPTQModel has the same names and `quant_method`, but its scales divide.
    DividedFp8,
    Fbgemm,
    Mxfp8,
    CompressedTensors,
    ModelOpt,
    Mxfp4,
    ComfyUi,
    Bitsandbytes,
    Gptq,
    GptqV2,
    Awq,
}

impl Method {
    /// Such a tool writes no scale for activations or for the attention cache.
    pub(super) fn quantizes_only_weights(self) -> bool {
        matches!(self, Self::Bitsandbytes | Self::Gptq | Self::GptqV2 | Self::Awq)
    }
}

/// A set of stored types.
#[derive(Clone, Copy)]
pub(super) enum StorageSet {
    Fp8,
    E4M3,
    /// A float of 16 bits or more.
    Wide,
    E8M0,
    /// As a scale, it holds an E8M0 unless the scales are nested.
    U8,
    I8,
    I32,
}

/// What a layout's codes are.
#[derive(Clone, Copy)]
pub(super) enum CodeStorage {
    /// Floats of the 8-bit type that their tensor has.
    Fp8,
    /// Bytes of that type, which hold these codes.
    Bytes(StorageSet, Code),
    /// FP4 in the shape `[E, N, K/32, 16]`.
    Fp4Blocks,
    /// Integers, whose width and zero points the config gives.
    Integers(IntegerStorage),
    /// Four bits that index the table of this name, the high nibble first. The weight is flattened,
    /// and its bytes may be labelled as any type.
    Table(&'static str),
}

/// How the codes, the scales and the zero points of integers lie in their tensors.
#[derive(Clone, Copy)]
pub(crate) struct IntegerStorage {
    pub(super) codes: Streams,
    pub(super) zeros: Streams,
    /// All three tensors have the weight's columns as their first axis.
    pub(super) is_transposed: bool,
    /// Each zero point is stored as one less than it is.
    pub(super) lowers_zeros: bool,
}

/// What a tensor does for a weight, beside its codes and its scale.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// A global scale that multiplies the scale of each block.
    Multiplier,
    /// A global scale that divides it.
    Divisor,
    Zeros,
    /// The group of each column.
    Groups,
    /// The shape of the weight.
    Shape,
    /// JSON with the shape and the block. A layout that has it is known by it.
    State,
    /// What each code stands for.
    Table,
    /// What each byte of nested scales stands for, and the scales of those.
    NestedTable,
    NestedScale,
    /// A number that is 0 unless the codes lie in tiles for a GPU.
    Tiling,
    /// It is empty, and only holds a place.
    Nothing,
}

/// How a value follows from its code and its scale.
#[derive(Clone, Copy)]
pub(crate) enum Formula {
    Product,
    /// The product is multiplied by this too, with a rounding of its own.
    ProductTimes(f32),
    /// The code is an 8-bit float, and is divided by the scale.
    Quotient,
}

/// The names of a weight's tensors have a common stem, and the endings given here.
pub(crate) struct Layout {
    pub(crate) name: &'static str,
    pub(super) method: Method,
    /// Other layouts have the same tensors, with other meanings.
    pub(super) needs_config: bool,
    pub(super) codes: (&'static str, CodeStorage),
    pub(super) scale: (&'static [&'static str], &'static [StorageSet]),
    /// The modules with this word and a number as their name share their parent's scale.
    pub(super) shard_word: Option<&'static str>,
    pub(super) others: &'static [(&'static str, Purpose)],
    /// What concerns activations, which a plain model has no use for.
    pub(super) input_scales: &'static [&'static str],
    /// A tensor that describes the weight in place of a config.
    pub(super) marker: Option<&'static str>,
    /// The blocks that it can have. Where there are none, the config decides.
    pub(super) blocks: &'static [Block],
    /// A block that it can have whatever the config says.
    pub(super) extra_block: Option<Block>,
    pub(crate) formula: Formula,
    pub(super) result: &'static str,
    /// The result is the transpose of each matrix.
    pub(super) transposes_result: bool,
    /// Its tool stores a `Conv1D` as a linear layer, which is its transpose, and does not say so.
    pub(super) transposes_conv1d: bool,
    /// In a subfolder, it repeats the model that lies at the top.
    pub(super) is_second_copy: bool,
}

pub(crate) fn is_e8m0(storage: &Storage) -> bool {
    matches!(storage, Storage::Opaque(name) if &**name == "F8_E8M0")
}

impl StorageSet {
    pub(super) fn holds(self, storage: &Storage) -> bool {
        let is_integer = |wanted| matches!(*storage, Storage::Integer(IntegerType { size, signed, .. }) if (signed, size) == wanted);
        match self {
            Self::Fp8 => storage.dtype().is_some_and(|dtype| dtype.size() == 1),
            Self::E4M3 => storage.dtype() == Some(Dtype::F8E4M3),
            Self::Wide => storage.dtype().is_some_and(|dtype| dtype.size() > 1),
            Self::E8M0 => is_e8m0(storage),
            Self::U8 => is_integer((false, 1)),
            Self::I8 => is_integer((true, 1)),
            Self::I32 => is_integer((true, 4)),
        }
    }
}

impl CodeStorage {
    fn is_held_by(self, storage: &Storage) -> bool {
        let sets: &[_] = match self {
            Self::Fp8 => &[StorageSet::Fp8],
            Self::Bytes(set, _) => &[set],
            Self::Fp4Blocks => &[StorageSet::U8],
            Self::Integers(IntegerStorage { codes: Streams::None, .. }) => &[StorageSet::I8],
            Self::Integers(_) => &[StorageSet::I32],
            Self::Table(_) => &[StorageSet::U8, StorageSet::I8, StorageSet::Wide],
        };
        sets.iter().any(|set| set.holds(storage))
    }
}

impl Layout {
    /// The name without its ending, if the tensor can be this layout's codes. An ending that is a word must be a whole word.
    pub(super) fn stem<'a>(&self, name: &'a str, storage: &Storage) -> Option<&'a str> {
        let (ending, codes) = self.codes;
        let is_word = ending.starts_with(char::is_alphabetic);
        let stem = name.strip_suffix(ending).filter(|_| codes.is_held_by(storage))?;
        (!is_word || stem.is_empty() || stem.ends_with('.')).then_some(stem)
    }

    /// What the name of the scale starts with. `None` if the stem does not fit this layout.
    pub(super) fn scale_stem<'a>(&self, stem: &'a str) -> Option<&'a str> {
        let Some(word) = self.shard_word else { return Some(stem) };
        let (parent, number) = stem.strip_suffix('.')?.rsplit_once(word)?;
        (parent.ends_with('.') && number.parse::<u32>().is_ok()).then_some(parent)
    }

    /// Whether its tensors have the weight's columns as their first axis.
    pub(super) fn stores_transposed(&self) -> bool {
        matches!(self.codes.1, CodeStorage::Integers(storage) if storage.is_transposed)
    }

    pub(super) fn ending(&self, wanted: Purpose) -> Option<&'static str> {
        self.others.iter().find(|(_, purpose)| *purpose == wanted).map(|(ending, _)| *ending)
    }
}
