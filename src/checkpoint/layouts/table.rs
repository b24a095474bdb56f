//! The layouts that are read, with all the parts that a weight has in each.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::checkpoint::block::Block;
use crate::checkpoint::tensor::{IntegerType, Storage};
use crate::{Code, Dtype, GlobalScale};

/// Who saved a model, as its config or its markers say.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    Fp8,
    CompressedTensors,
    ModelOpt,
    Mxfp4,
    ComfyUi,
}

/// A set of stored types.
#[derive(Clone, Copy)]
pub(super) enum StorageSet {
    Fp8,
    E4M3,
    /// A float of 16 bits or more.
    Wide,
    E8M0,
    /// As a scale, it holds an E8M0.
    U8,
    I8,
}

/// What a layout's codes are.
#[derive(Clone, Copy)]
pub(super) enum CodeStorage {
    /// Floats of the 8-bit type that their tensor has.
    Fp8,
    /// Bytes of that type, which hold these codes.
    Packed(StorageSet, Code),
}

/// What a weight's global scale does to the scale of each block.
pub(crate) type Combine = fn(f32) -> GlobalScale;

/// The names of a weight's tensors have a common stem, and the endings given here.
pub(crate) struct Layout {
    pub(crate) name: &'static str,
    pub(super) method: Method,
    pub(super) codes: (&'static str, CodeStorage),
    pub(super) scale: (&'static [&'static str], &'static [StorageSet]),
    pub(super) global_scale: Option<(&'static str, Combine)>,
    /// The scales of activations, which a plain model has no use for.
    input_scales: &'static [&'static str],
    /// A tensor that describes the weight in place of a config.
    marker: Option<&'static str>,
    /// `None` where the config decides.
    pub(super) block: Option<Block>,
    pub(super) result: &'static str,
    /// The codes are `[E, N, K/32, 16]`, and the result is `[E, K, N]`.
    pub(super) is_transposed: bool,
}

pub(super) const BARE: &str = "FP8 with no scales";
pub(super) const COMFY_MARKER: &str = "comfy_quant";
pub(super) const MX: Block = Block::of(1, 32);
const NV: Block = Block::of(1, 16);

const FP8: Layout = Layout {
    name: "DeepSeek V3 FP8",
    method: Method::Fp8,
    codes: ("weight", CodeStorage::Fp8),
    scale: (&["weight_scale"], &[StorageSet::Wide]),
    global_scale: None,
    input_scales: &["input_scale", "activation_scale"],
    marker: None,
    block: None,
    result: "weight",
    is_transposed: false,
};
pub(super) const DEEPSEEK_V3: Layout = Layout {
    // Fused experts have any name. Despite its own, this scale multiplies.
    codes: ("", CodeStorage::Fp8),
    scale: (&["_scale_inv"], &[StorageSet::Wide, StorageSet::E8M0]),
    result: "",
    ..FP8
};
pub(super) const COMPRESSED_FP8: Layout =
    Layout { name: "compressed-tensors FP8", method: Method::CompressedTensors, ..FP8 };
pub(super) const COMPRESSED_MXFP4: Layout = Layout {
    name: "compressed-tensors MXFP4",
    codes: ("weight_packed", CodeStorage::Packed(StorageSet::U8, Code::F4x2)),
    scale: (&["weight_scale"], &[StorageSet::U8, StorageSet::E8M0]),
    block: Some(MX),
    ..COMPRESSED_FP8
};

/// With no config, the first that fits is taken. Those that share names mean the same by them.
pub(super) const LAYOUTS: &[Layout] = &[
    DEEPSEEK_V3,
    COMPRESSED_FP8,
    FP8,
    Layout {
        name: "DeepSeek V4 FP8",
        scale: (&["scale"], &[StorageSet::E8M0, StorageSet::Wide]),
        ..FP8
    },
    Layout {
        name: "DeepSeek V4 FP4",
        codes: ("weight", CodeStorage::Packed(StorageSet::I8, Code::F4x2)),
        scale: (&["scale", "weight_scale_inv"], &[StorageSet::E8M0]),
        block: Some(MX),
        ..FP8
    },
    Layout { name: "compressed-tensors MXFP8", codes: FP8.codes, ..COMPRESSED_MXFP4 },
    COMPRESSED_MXFP4,
    Layout {
        name: "compressed-tensors NVFP4",
        scale: (&["weight_scale"], &[StorageSet::E4M3]),
        global_scale: Some(("weight_global_scale", GlobalScale::Divide)),
        input_scales: &["input_global_scale"],
        block: Some(NV),
        ..COMPRESSED_MXFP4
    },
    Layout { name: "ModelOpt FP8", method: Method::ModelOpt, ..FP8 },
    Layout {
        name: "ModelOpt NVFP4",
        method: Method::ModelOpt,
        codes: ("weight", CodeStorage::Packed(StorageSet::U8, Code::F4x2)),
        scale: (&["weight_scale"], &[StorageSet::E4M3]),
        global_scale: Some(("weight_scale_2", GlobalScale::Multiply)),
        block: Some(NV),
        ..FP8
    },
    Layout {
        name: "gpt-oss MXFP4",
        method: Method::Mxfp4,
        codes: ("_blocks", CodeStorage::Packed(StorageSet::U8, Code::F4x2)),
        scale: (&["_scales"], &[StorageSet::U8, StorageSet::E8M0]),
        result: "",
        is_transposed: true,
        ..COMPRESSED_MXFP4
    },
    Layout {
        name: "ComfyUI FP8",
        method: Method::ComfyUi,
        scale: (&["weight_scale", "scale_weight"], &[StorageSet::Wide]),
        input_scales: &["input_scale", "scale_input"],
        marker: Some(COMFY_MARKER),
        block: Some(Block::TENSOR),
        ..FP8
    },
];

/// What the layouts call the parts of a weight, as the last word of a name.
pub(super) struct PartNames {
    pub(super) codes: BTreeSet<&'static str>,
    /// What stands only beside a quantised weight. A plain `scale` can be anything.
    pub(super) companions: BTreeSet<&'static str>,
    pub(super) input_scales: BTreeSet<&'static str>,
}

pub(super) static PART_NAMES: LazyLock<PartNames> = LazyLock::new(|| {
    let codes = LAYOUTS.iter().map(|layout| layout.codes.0);
    let companions = LAYOUTS.iter().flat_map(|layout| {
        let scales = layout.scale.0.iter().copied().filter(|ending| ending.contains("weight"));
        scales.chain(layout.global_scale.map(|(name, _)| name)).chain(layout.marker)
    });
    PartNames {
        codes: codes.filter(|ending| ending.starts_with(char::is_alphabetic)).collect(),
        companions: companions.collect(),
        input_scales: LAYOUTS.iter().flat_map(|layout| layout.input_scales).copied().collect(),
    }
});

pub(crate) fn is_e8m0(storage: &Storage) -> bool {
    matches!(storage, Storage::Opaque(name) if &**name == "F8_E8M0")
}

impl StorageSet {
    pub(super) fn holds(self, storage: &Storage) -> bool {
        let is_byte = |wanted| matches!(*storage, Storage::Integer(IntegerType { size: 1, signed, .. }) if signed == wanted);
        match self {
            Self::Fp8 => storage.dtype().is_some_and(|dtype| dtype.size() == 1),
            Self::E4M3 => storage.dtype() == Some(Dtype::F8E4M3),
            Self::Wide => storage.dtype().is_some_and(|dtype| dtype.size() > 1),
            Self::E8M0 => is_e8m0(storage),
            Self::U8 => is_byte(false),
            Self::I8 => is_byte(true),
        }
    }
}

impl Layout {
    /// `None` if its codes cannot be stored so.
    pub(super) fn code(&self, storage: &Storage) -> Option<Code> {
        match self.codes.1 {
            CodeStorage::Fp8 => Code::from_dtype(storage.dtype()?),
            CodeStorage::Packed(kind, code) => kind.holds(storage).then_some(code),
        }
    }

    /// Of a tensor that can be this layout's codes. An ending that is a word is a whole word.
    pub(super) fn stem<'a>(&self, name: &'a str, storage: &Storage) -> Option<&'a str> {
        let ending = self.codes.0;
        let is_word = ending.starts_with(char::is_alphabetic);
        let stem = name.strip_suffix(ending).filter(|_| self.code(storage).is_some())?;
        (!is_word || stem.is_empty() || stem.ends_with('.')).then_some(stem)
    }

    /// The names of the codes and of the scale that would be read back as `result`.
    pub(super) fn names_for(&self, result: &str) -> [String; 2] {
        let stem = result.strip_suffix(self.result).unwrap_or(result);
        [self.codes.0, self.scale.0[0]].map(|ending| [stem, ending].concat())
    }
}
