//! What a model's configs say of its quantisation.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::layouts::Method;
use crate::cli::blocks::Block;
use crate::cli::formats::Config;
use crate::cli::terminal::shorten;
use crate::types::layout::Small;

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

#[derive(Default)]
pub(super) struct Claims {
    pub(super) method: Option<Method>,
    /// The blocks that 8-bit and 4-bit codes may have, or `None` if nothing is said.
    blocks: [Option<BTreeSet<Block>>; 2],
}

/// A `quantization_config` of any method, or the `quantization` of `hf_quant_config.json`.
#[derive(Deserialize)]
struct Quantization {
    quant_method: Option<String>,
    weight_block_size: Option<[NonZeroU64; 2]>,
    format: Option<String>,
    config_groups: Option<BTreeMap<String, Group>>,
    transform_config: Option<BTreeMap<String, IgnoredAny>>,
    quant_algo: Option<String>,
    group_size: Option<i64>,
}

#[derive(Deserialize)]
struct Group {
    format: Option<String>,
    weights: Option<Weights>,
}

#[derive(Deserialize)]
struct Weights {
    num_bits: Option<u8>,
    #[serde(rename = "type")]
    kind: Option<String>,
    symmetric: Option<bool>,
    strategy: Option<String>,
    group_size: Option<i64>,
    block_structure: Option<[NonZeroU64; 2]>,
}

fn block([rows, columns]: [NonZeroU64; 2]) -> Block {
    Block::of(rows.get(), columns.get())
}

fn group(size: Option<i64>) -> Option<Block> {
    size.filter(|&size| size > 0).map(|size| Block::of(1, size as u64))
}

/// Refuses a `what` that is named, and not among `known`.
pub(super) fn check_known(what: &str, name: Option<&str>, known: &[&str]) -> Result<()> {
    match name.filter(|name| !known.contains(name)) {
        Some(name) => bail!("the {what} \"{}\" is not one that dequantize reads", shorten(name)),
        None => Ok(()),
    }
}

impl Claims {
    pub(super) fn blocks(&self, code: Small) -> Option<&BTreeSet<Block>> {
        self.blocks[code.values_in_a_byte() - 1].as_ref()
    }

    pub(super) fn add_all(&mut self, config: &Config) -> Result<()> {
        config.quantizations()?.try_for_each(|json| self.add(json, config.is_sidecar))
    }

    fn add(&mut self, json: &str, is_sidecar: bool) -> Result<()> {
        let config: Quantization =
            serde_json::from_str(json).context("its quantisation cannot be read")?;
        let named = config.quant_method.as_deref();
        let method =
            match named.or((is_sidecar || config.quant_algo.is_some()).then_some("modelopt")) {
                Some("fp8") => Method::Fp8,
                Some("compressed-tensors") => Method::CompressedTensors,
                Some("modelopt") => Method::ModelOpt,
                Some("mxfp4") => Method::Mxfp4,
                other => {
                    check_known("method", other, &[])?;
                    bail!("its quantisation names no method");
                }
            };
        let earlier = self.method.replace(method);
        ensure!(earlier.is_none_or(|earlier| earlier == method), "two methods are named");
        match method {
            Method::Fp8 => self.allow(Small::E4M3, config.weight_block_size.map(block)),
            Method::CompressedTensors => self.add_groups(config)?,
            Method::ModelOpt => {
                check_known("algorithm", config.quant_algo.as_deref(), MODELOPT_ALGORITHMS)?;
                self.allow(Small::E2M1, group(config.group_size));
            }
            Method::Mxfp4 | Method::ComfyUi => {}
        }
        Ok(())
    }

    fn allow(&mut self, code: Small, block: Option<Block>) {
        if let Some(block) = block {
            self.blocks[code.values_in_a_byte() - 1].get_or_insert_default().insert(block);
        }
    }

    /// A group's targets are Python's classes and patterns, so any weight may be in any group.
    fn add_groups(&mut self, config: Quantization) -> Result<()> {
        check_known("format", config.format.as_deref(), COMPRESSED_FORMATS)?;
        ensure!(
            config.transform_config.is_none_or(|transforms| transforms.is_empty()),
            "its transform_config rotates the weights, which dequantize cannot undo"
        );
        for Group { format, weights } in
            config.config_groups.into_iter().flat_map(BTreeMap::into_values)
        {
            check_known("format", format.as_deref(), COMPRESSED_FORMATS)?;
            self.blocks.iter_mut().for_each(|blocks| _ = blocks.get_or_insert_default());
            let Some(weights) = weights else { continue };
            check_known("type", weights.kind.as_deref().or(Some("int")), &["float"])?;
            ensure!(weights.symmetric != Some(false), "its weights have zero points");
            let code = match weights.num_bits.unwrap_or(8) {
                8 => Small::E4M3,
                4 => Small::E2M1,
                bits => bail!("its weights have {bits} bits"),
            };
            let block = match (weights.strategy.as_deref(), weights.group_size) {
                (Some("tensor"), _) | (None, None) => Some(Block::TENSOR),
                (Some("channel"), _) | (None, Some(-1)) => Some(Block::ROW),
                (Some("group" | "tensor_group") | None, size) => group(size),
                (Some("block"), _) => weights.block_structure.map(block),
                (other, _) => return check_known("strategy", other, &[]),
            };
            self.allow(code, Some(block.context("the size of its blocks is missing")?));
        }
        Ok(())
    }
}
