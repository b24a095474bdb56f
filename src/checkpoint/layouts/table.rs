//! The layouts that are read, with all the parts that a weight has in each.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::layout::StorageSet::{E4M3, E8M0, I8, U8, Wide};
use super::layout::{CodeStorage, Formula, IntegerStorage, Layout, Method, Purpose};
use super::packing::Streams;
use crate::Code;
use crate::checkpoint::block::Block;

pub(super) const BARE: &str = "FP8 with no scales";
pub(super) const COMFY_MARKER: &str = "comfy_quant";
pub(super) const MX: Block = Block::of(1, 32);
pub(super) const NV: Block = Block::of(1, 16);

const FP8: Layout = Layout {
    name: "DeepSeek V3 FP8",
    method: Method::Fp8,
    needs_config: false,
    codes: ("weight", CodeStorage::Fp8),
    scale: (&["weight_scale"], &[Wide]),
    shard_word: None,
    others: &[],
    input_scales: &["input_scale", "activation_scale"],
    marker: None,
    blocks: &[],
    extra_block: None,
    formula: Formula::Product,
    result: "weight",
    transposes_result: false,
    transposes_conv1d: false,
    is_second_copy: false,
};
pub(super) const DEEPSEEK_V3: Layout = Layout {
    // Fused experts have any name. Despite its own, this scale multiplies.
    codes: ("", CodeStorage::Fp8),
    scale: (&["_scale_inv"], &[Wide, E8M0]),
    result: "",
    ..FP8
};
const SHARDED_FP8: Layout = Layout {
    name: "Qwen3.8 sharded FP8",
    shard_word: Some("shard_"),
    extra_block: Some(Block::TENSOR),
    ..FP8
};
const MXFP8: Layout = Layout {
    name: "MiniMax MXFP8",
    method: Method::Mxfp8,
    scale: (&["weight_scale_inv", "weight_scale"], &[U8, E8M0]),
    blocks: &[MX],
    ..FP8
};
pub(super) const COMPRESSED_FP8: Layout =
    Layout { name: "compressed-tensors FP8", method: Method::CompressedTensors, ..FP8 };
pub(super) const COMPRESSED_MXFP4: Layout = Layout {
    name: "compressed-tensors MXFP4",
    codes: ("weight_packed", CodeStorage::Bytes(U8, Code::F4x2)),
    scale: (&["weight_scale"], &[U8, E8M0]),
    blocks: &[MX],
    ..COMPRESSED_FP8
};
pub(super) const COMPRESSED_NVFP4: Layout = Layout {
    name: "compressed-tensors NVFP4",
    scale: (&["weight_scale"], &[E4M3]),
    others: &[("weight_global_scale", Purpose::Divisor)],
    input_scales: &["input_global_scale"],
    blocks: &[NV],
    ..COMPRESSED_MXFP4
};
const MODELOPT_NVFP4: Layout = Layout {
    name: "ModelOpt NVFP4",
    method: Method::ModelOpt,
    codes: ("weight", CodeStorage::Bytes(U8, Code::F4x2)),
    scale: (&["weight_scale"], &[E4M3]),
    others: &[("weight_scale_2", Purpose::Multiplier)],
    blocks: &[NV],
    ..FP8
};
const GPT_OSS: Layout = Layout {
    name: "gpt-oss MXFP4",
    method: Method::Mxfp4,
    codes: ("_blocks", CodeStorage::Fp4Blocks),
    scale: (&["_scales"], &[U8, E8M0]),
    result: "",
    transposes_result: true,
    ..COMPRESSED_MXFP4
};

const PACKED_ROWS: IntegerStorage = IntegerStorage {
    codes: Streams::Rows,
    zeros: Streams::Columns,
    is_transposed: false,
    lowers_zeros: false,
};
pub(super) const COMPRESSED_INTEGERS: Layout = Layout {
    name: "compressed-tensors packed integers",
    codes: ("weight_packed", CodeStorage::Integers(PACKED_ROWS)),
    others: &[
        ("weight_zero_point", Purpose::Zeros),
        ("weight_g_idx", Purpose::Groups),
        ("weight_shape", Purpose::Shape),
    ],
    input_scales: &["input_scale", "input_zero_point"],
    ..COMPRESSED_FP8
};
const TRANSPOSED: IntegerStorage = IntegerStorage { is_transposed: true, ..PACKED_ROWS };
const GPTQ_V2: Layout = Layout {
    name: "GPTQ v2",
    method: Method::GptqV2,
    needs_config: true,
    codes: ("qweight", CodeStorage::Integers(TRANSPOSED)),
    scale: (&["scales"], &[Wide]),
    others: &[("qzeros", Purpose::Zeros), ("g_idx", Purpose::Groups)],
    transposes_conv1d: true,
    ..FP8
};

/// The other parts of a 4-bit weight of bitsandbytes, whose state has this ending.
const fn bitsandbytes_parts(state: &'static str) -> [(&'static str, Purpose); 4] {
    [
        (state, Purpose::State),
        (".quant_map", Purpose::Table),
        (".nested_quant_map", Purpose::NestedTable),
        (".nested_absmax", Purpose::NestedScale),
    ]
}
const NF4: Layout = Layout {
    name: "bitsandbytes NF4",
    method: Method::Bitsandbytes,
    codes: ("", CodeStorage::Table("nf4")),
    scale: (&[".absmax"], &[Wide, U8]),
    others: &bitsandbytes_parts(".quant_state.bitsandbytes__nf4"),
    result: "",
    transposes_conv1d: true,
    ..FP8
};

/// With no config, the first that fits is taken. Those that share names mean the same by them,
/// unless they need a config.
pub(super) const LAYOUTS: &[Layout] = &[
    DEEPSEEK_V3,
    COMPRESSED_FP8,
    FP8,
    Layout {
        name: "DeepSeek V4.1 FP8 embedding",
        codes: ("engram.embed.weight", CodeStorage::Fp8),
        scale: (&["engram.embed.scale"], &[E8M0]),
        extra_block: Some(MX),
        result: "engram.embed.weight",
        ..FP8
    },
    Layout { name: "DeepSeek V4 FP8", scale: (&["scale"], &[E8M0, Wide]), ..FP8 },
    Layout {
        name: "DeepSeek V4 FP4",
        codes: ("weight", CodeStorage::Bytes(I8, Code::F4x2)),
        scale: (&["scale", "weight_scale_inv"], &[E8M0]),
        blocks: &[MX],
        ..FP8
    },
    Layout {
        name: "GPTQModel FP8",
        method: Method::DividedFp8,
        needs_config: true,
        scale: (&["weight_scale_inv"], &[Wide]),
        formula: Formula::Quotient,
        ..FP8
    },
    Layout {
        name: "Mistral FP8",
        scale: (&["qscale_weight"], &[Wide, E8M0]),
        input_scales: &["qscale_act"],
        ..FP8
    },
    Layout {
        name: "FBGEMM FP8",
        method: Method::Fbgemm,
        input_scales: &["input_scale_ub"],
        blocks: &[Block::ROW],
        ..FP8
    },
    Layout { name: "compressed-tensors MXFP8", codes: FP8.codes, ..COMPRESSED_MXFP4 },
    MXFP8,
    COMPRESSED_MXFP4,
    COMPRESSED_NVFP4,
    Layout {
        name: "ModelOpt FP8",
        method: Method::ModelOpt,
        scale: (&["weight_scale", "weight_scale_inv"], &[Wide]),
        ..FP8
    },
    Layout {
        name: "ModelOpt fused FP8",
        method: Method::ModelOpt,
        scale: (&["_weight_scale"], &[Wide]),
        // More scales than one would run along the last axis.
        blocks: &[Block::TENSOR],
        ..DEEPSEEK_V3
    },
    Layout { name: "ModelOpt MXFP8", method: Method::ModelOpt, ..MXFP8 },
    MODELOPT_NVFP4,
    Layout {
        codes: ("", MODELOPT_NVFP4.codes.1),
        scale: (&["_weight_scale"], &[E4M3]),
        others: &[("_weight_scale_2", Purpose::Multiplier)],
        result: "",
        ..MODELOPT_NVFP4
    },
    SHARDED_FP8,
    Layout { method: Method::ModelOpt, ..SHARDED_FP8 },
    GPT_OSS,
    Layout {
        name: "gpt-oss original MXFP4",
        codes: (".blocks", CodeStorage::Fp4Blocks),
        scale: (&[".scales"], &[U8, E8M0]),
        transposes_result: false,
        is_second_copy: true,
        ..GPT_OSS
    },
    Layout {
        name: "ComfyUI FP8",
        method: Method::ComfyUi,
        scale: (&["weight_scale", "scale_weight"], &[Wide]),
        input_scales: &["input_scale", "scale_input"],
        marker: Some(COMFY_MARKER),
        blocks: &[Block::TENSOR, Block::ROW],
        ..FP8
    },
    COMPRESSED_INTEGERS,
    Layout {
        name: "compressed-tensors integers",
        needs_config: true,
        codes: (
            "weight",
            CodeStorage::Integers(IntegerStorage {
                codes: Streams::None,
                zeros: Streams::None,
                ..PACKED_ROWS
            }),
        ),
        ..COMPRESSED_INTEGERS
    },
    Layout {
        name: "ComfyUI INT8",
        method: Method::ComfyUi,
        needs_config: true,
        codes: ("weight", CodeStorage::Bytes(I8, Code::I8)),
        marker: Some(COMFY_MARKER),
        blocks: &[Block::TENSOR, Block::ROW],
        ..FP8
    },
    Layout {
        name: "GPTQ",
        method: Method::Gptq,
        codes: (
            "qweight",
            CodeStorage::Integers(IntegerStorage { lowers_zeros: true, ..TRANSPOSED }),
        ),
        ..GPTQ_V2
    },
    GPTQ_V2,
    Layout {
        name: "AWQ",
        method: Method::Awq,
        codes: (
            "qweight",
            CodeStorage::Integers(IntegerStorage {
                codes: Streams::DealtColumns,
                zeros: Streams::DealtColumns,
                ..TRANSPOSED
            }),
        ),
        others: &[("qzeros", Purpose::Zeros)],
        ..GPTQ_V2
    },
    NF4,
    Layout {
        name: "bitsandbytes FP4",
        codes: ("", CodeStorage::Table("fp4")),
        others: &bitsandbytes_parts(".quant_state.bitsandbytes__fp4"),
        ..NF4
    },
    Layout {
        name: "bitsandbytes LLM.int8",
        codes: ("weight", CodeStorage::Bytes(I8, Code::I8)),
        scale: (&["SCB"], &[Wide]),
        others: &[("weight_format", Purpose::Tiling)],
        blocks: &[Block::ROW],
        // The factor is 1/127.
        formula: Formula::ProductTimes(f32::from_bits(0x3C01_0204)),
        result: "weight",
        ..NF4
    },
];

/// What the layouts call the parts of a weight, as the last word of a name.
pub(super) struct PartNames {
    pub(super) codes: BTreeSet<&'static str>,
    /// What stands only beside a quantised weight, which may lie in a file that we do not see.
    pub(super) companions: BTreeSet<&'static str>,
    pub(super) input_scales: BTreeSet<&'static str>,
}

pub(super) static PART_NAMES: LazyLock<PartNames> = LazyLock::new(|| {
    let is_word = |ending: &&str| ending.starts_with(char::is_alphabetic) && !ending.contains('.');
    let companions = LAYOUTS.iter().flat_map(|layout| {
        let others = [Purpose::Multiplier, Purpose::Divisor, Purpose::Zeros];
        let others = others.into_iter().filter_map(|purpose| layout.ending(purpose));
        layout.scale.0.iter().copied().chain(others).chain(layout.marker)
    });
    // A tensor of such a name can be anything.
    let companions = companions.filter(|ending| !matches!(*ending, "scale" | "scales"));
    PartNames {
        codes: LAYOUTS.iter().map(|layout| layout.codes.0).filter(is_word).collect(),
        companions: companions.filter(is_word).collect(),
        input_scales: LAYOUTS.iter().flat_map(|layout| layout.input_scales).copied().collect(),
    }
});
