//! What a model's configs say of its quantisation.
//!
//! Each method takes the keys that it understands, and lists those that are harmless: they concern
//! activations, the cache or the tool, or say what the tensors show anyway. Any other key gets a warning.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use anyhow::{Context, Result, bail, ensure};

use super::fields::Fields;
use super::table::Method;
use crate::Code;
use crate::checkpoint::block::Block;
use crate::checkpoint::formats::config::{Config, ConfigFile, QuantizationText};

const METHODS: [(&str, Method); 4] = [
    ("fp8", Method::Fp8),
    ("compressed-tensors", Method::CompressedTensors),
    ("modelopt", Method::ModelOpt),
    ("mxfp4", Method::Mxfp4),
];
const COMPRESSED_FORMATS: &[&str] = &[
    "float-quantized",
    "naive-quantized",
    "mxfp8-quantized",
    "mxfp4-pack-quantized",
    "nvfp4-pack-quantized",
    "mixed-precision",
    "dense",
];
const MODELOPT_ALGORITHMS: &[&str] =
    &["FP8", "FP8_PER_CHANNEL_PER_TOKEN", "NVFP4", "W4A16_NVFP4", "MIXED_PRECISION"];

/// Keys that are true if the first value of a byte is in its high nibble.
const SWAPPED_NIBBLES: [&str; 3] =
    ["swap_weight_nibbles", "checkpoint_uses_packed_qkv", "checkpoint_uses_comfy_quantization"];
/// Keys that are "linear" unless the scales lie in tiles for a GPU.
const SCALE_LAYOUTS: [&str; 2] = ["checkpoint_weight_scale_layout", "weight_scale_layout"];

#[rustfmt::skip]
mod harmless {
    pub(super) const ANYWHERE: &[&str] = &[
        "modules_to_not_convert", "modules_to_convert", "ignore", "ignored_layers", "exclude_modules",
        "packed_modules_mapping", "kv_cache_scheme", "kv_cache_quant_algo", "dequantize",
    ];
    pub(super) const FP8: &[&str] = &[
        "activation_scheme", "fmt", "scale_fmt", "expert_dtype", "store_dtype", "weight_per_tensor",
        "act_per_tensor", "is_checkpoint_fp8_serialized", "qscheme_act", "qscheme_weight",
        "use_ue8m0_for_qscales",
    ];
    pub(super) const MODELOPT: &[&str] = &[
        "quant_algo", "moe_quant_algo", "quant_type", "group_size", "config_groups", "quantized_layers",
        "producer", "dynamic_input_scale", "kv_cache_quantized_layers", "kv_cache_schema_version",
        "kv_cache_deployment_supported",
    ];
    pub(super) const COMPRESSED: &[&str] = &[
        "quantization_status", "global_compression_ratio", "sparsity_config", "version",
        "run_compressed", "use_optimized_inference",
    ];
    pub(super) const GROUP: &[&str] = &["targets", "input_activations", "output_activations"];
    pub(super) const WEIGHTS: &[&str] =
        &["dynamic", "actorder", "observer", "observer_kwargs", "scale_dtype", "zp_dtype"];
}

#[derive(Default)]
pub(super) struct Claims {
    pub(super) method: Option<Method>,
    /// The blocks that FP8 and FP4 codes may have, or `None` if nothing is said.
    blocks: [Option<BTreeSet<Block>>; 2],
    /// ModelOpt's config names an algorithm that has NVFP4 weights.
    pub(super) has_nvfp4: bool,
    /// The key that says so, if any does.
    pub(super) swapped_nibbles: Option<String>,
    pub(super) tiled_scales: Option<String>,
}

fn block([rows, columns]: [NonZeroU64; 2]) -> Block {
    Block::of(rows.get(), columns.get())
}

fn group(size: Option<i64>) -> Option<Block> {
    size.filter(|&size| size > 0).map(|size| Block::of(1, size as u64))
}

/// An index into `Claims::blocks`, for the codes that configs are read for.
fn family(code: Code) -> Option<usize> {
    match code {
        Code::F8E4M3 | Code::F8E5M2 | Code::F8E4M3Fnuz | Code::F8E5M2Fnuz => Some(0),
        Code::F4x2 => Some(1),
        _ => None,
    }
}

impl Claims {
    pub(super) fn blocks(&self, code: Code) -> Option<&BTreeSet<Block>> {
        self.blocks[family(code)?].as_ref()
    }

    /// Returns the keys that are not known.
    pub(super) fn add_all(&mut self, config: &Config) -> Result<Vec<String>> {
        let mut unknown = Vec::new();
        for QuantizationText { path, json, .. } in config.quantizations()? {
            let mut fields = Fields::parse(path.clone(), json)?;
            let is_sidecar = config.file == ConfigFile::Sidecar;
            if is_sidecar && let Some(inner) = fields.take_object("quantization")? {
                self.note_reordering(&mut fields);
                unknown.extend(fields.unknown(&[&["producer", "quant_method"]]));
                fields = inner;
            }
            self.add(fields, is_sidecar, &mut unknown)?;
        }
        Ok(unknown)
    }

    fn add(
        &mut self,
        mut fields: Fields<'_>,
        is_sidecar: bool,
        unknown: &mut Vec<String>,
    ) -> Result<()> {
        let named = fields.take_known("quant_method", "method", &METHODS.map(|(name, _)| name))?;
        let is_mistrals = fields.take_known("qformat_weight", "format", &["fp8_e4m3"])?.is_some();
        let is_modelopts = is_sidecar || fields.has("quant_algo");
        let method = match METHODS.iter().find(|(name, _)| Some(*name) == named.as_deref()) {
            Some(&(_, method)) => method,
            None if is_modelopts => Method::ModelOpt,
            None if is_mistrals => Method::Fp8,
            None => bail!("its quantisation names no method in {}", fields.path_of("quant_method")),
        };
        let earlier = self.method.replace(method);
        ensure!(
            earlier.is_none_or(|earlier| earlier == method),
            "{}: two methods are named",
            fields.path_of("quant_method")
        );
        self.note_reordering(&mut fields);
        let own = match method {
            Method::Fp8 => {
                let mistrals = fields.take("block_size_out")?.zip(fields.take("block_size_in")?);
                let size = fields.take("weight_block_size")?.or(mistrals.map(Into::into));
                self.allow(Code::F8E4M3, size.map(block));
                harmless::FP8
            }
            Method::CompressedTensors => {
                self.add_groups(&mut fields, unknown)?;
                harmless::COMPRESSED
            }
            Method::ModelOpt => {
                let algorithm =
                    fields.take_known("quant_algo", "algorithm", MODELOPT_ALGORITHMS)?;
                self.has_nvfp4 |= algorithm.is_some_and(|name| !name.starts_with("FP8"));
                self.allow(Code::F4x2, group(fields.take("group_size")?));
                harmless::MODELOPT
            }
            Method::Mxfp4 | Method::ComfyUi => &[],
        };
        // ModelOpt adds its keys to the config of a model that it quantises further.
        let added = if is_modelopts { harmless::MODELOPT } else { &[] };
        unknown.extend(fields.unknown(&[harmless::ANYWHERE, own, added]));
        Ok(())
    }

    fn note_reordering(&mut self, fields: &mut Fields<'_>) {
        for key in SWAPPED_NIBBLES {
            if fields.take_text(key).is_some_and(|value| !matches!(value, "false" | "0")) {
                self.swapped_nibbles = Some(fields.path_of(key));
            }
        }
        for key in SCALE_LAYOUTS {
            if fields.take_text(key).is_some_and(|value| !value.eq_ignore_ascii_case("\"linear\""))
            {
                self.tiled_scales = Some(fields.path_of(key));
            }
        }
    }

    fn allow(&mut self, code: Code, block: Option<Block>) {
        if let Some((family, block)) = family(code).zip(block) {
            self.blocks[family].get_or_insert_default().insert(block);
        }
    }

    /// A group's targets are Python's classes and patterns, so any weight may be in any group.
    fn add_groups(&mut self, fields: &mut Fields<'_>, unknown: &mut Vec<String>) -> Result<()> {
        fields.take_known("format", "format", COMPRESSED_FORMATS)?;
        ensure!(
            fields.take_object("transform_config")?.is_none_or(|transforms| transforms.is_empty()),
            "{} rotates the weights, which dequantize cannot undo",
            fields.path_of("transform_config")
        );
        for group in fields.take_object("config_groups")?.iter().flat_map(Fields::objects) {
            let mut group = group?;
            group.take_known("format", "format", COMPRESSED_FORMATS)?;
            self.blocks.iter_mut().for_each(|blocks| _ = blocks.get_or_insert_default());
            if let Some(mut weights) = group.take_object("weights")? {
                self.add_weights(&mut weights)?;
                unknown.extend(weights.unknown(&[harmless::WEIGHTS]));
            }
            unknown.extend(group.unknown(&[harmless::GROUP]));
        }
        Ok(())
    }

    fn add_weights(&mut self, weights: &mut Fields<'_>) -> Result<()> {
        const STRATEGIES: &[&str] = &["tensor", "channel", "group", "tensor_group", "block"];
        ensure!(
            weights.take_known("type", "type", &["float"])?.is_some(),
            "{} is missing, and so has the type \"int\", which dequantize does not read",
            weights.path_of("type")
        );
        ensure!(
            weights.take("symmetric")? != Some(false),
            "{}: its weights have zero points",
            weights.path_of("symmetric")
        );
        let code = match weights.take::<u8>("num_bits")?.unwrap_or(8) {
            8 => Code::F8E4M3,
            4 => Code::F4x2,
            bits => bail!("{}: its weights have {bits} bits", weights.path_of("num_bits")),
        };
        let strategy = weights.take_known("strategy", "strategy", STRATEGIES)?;
        let (size, structure) = (weights.take("group_size")?, weights.take("block_structure")?);
        let (key, block) = match (strategy.as_deref(), size) {
            (Some("tensor"), _) | (None, None) => ("strategy", Some(Block::TENSOR)),
            (Some("channel"), _) | (None, Some(-1)) => ("strategy", Some(Block::ROW)),
            (Some("block"), _) => ("block_structure", structure.map(block)),
            (_, size) => ("group_size", group(size)),
        };
        let missing = || format!("{}: the size of its blocks is missing", weights.path_of(key));
        self.allow(code, Some(block.with_context(missing)?));
        Ok(())
    }
}
