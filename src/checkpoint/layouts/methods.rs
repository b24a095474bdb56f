//! The keys of each method's config.
//!
//! A method takes the keys that it understands. Any other key makes the layout doubtful, unless it is harmless.

use std::num::NonZeroU64;

use anyhow::{Context, Result, bail, ensure};

use super::claims::{Claims, IntegerClaim};
use super::fields::{Fields, check_known};
use super::harmless;
use super::layout::Method;
use super::table::MX;
use crate::Code;
use crate::checkpoint::block::Block;
use crate::checkpoint::json::config::{Config, ConfigFile, QuantizationText};
use crate::checkpoint::text::shorten;

const METHODS: [(&str, Method); 11] = [
    ("fp8", Method::Fp8),
    ("fbgemm_fp8", Method::Fbgemm),
    ("mxfp8", Method::Mxfp8),
    ("compressed-tensors", Method::CompressedTensors),
    ("modelopt", Method::ModelOpt),
    ("modelopt_fp4", Method::ModelOpt),
    ("mxfp4", Method::Mxfp4),
    ("bitsandbytes", Method::Bitsandbytes),
    ("gptq", Method::Gptq),
    ("awq", Method::Awq),
    (AUTO_ROUND, Method::Gptq),
];
const AUTO_ROUND: &str = "auto-round";
/// The values of auto-round's `packing_format` whose layouts are read.
const AUTO_ROUND_PACKINGS: [(&str, Method); 4] = [
    ("auto_round:auto_gptq", Method::Gptq),
    ("auto_round:auto_awq", Method::Awq),
    ("auto_round:gptqmodel", Method::GptqV2),
    ("auto_round", Method::GptqV2),
];
/// The most distinct settings in a network's configs. Each weight is tried against all of them.
const MOST_SETTINGS: usize = 64;
const COMPRESSED_FORMATS: &[&str] = &[
    "float-quantized",
    "int-quantized",
    "naive-quantized",
    "pack-quantized",
    "mxfp8-quantized",
    "mxfp4-pack-quantized",
    "nvfp4-pack-quantized",
    "mixed-precision",
    "dense",
];
const MODELOPT_ALGORITHMS: &[&str] = &[
    "FP8",
    "FP8_PER_CHANNEL_PER_TOKEN",
    "FP8_PB_WO",
    "MXFP8",
    "NVFP4",
    "W4A16_NVFP4",
    "MIXED_PRECISION",
];
/// The block of ModelOpt's FP8, unless its config gives another.
const MODELOPT_BLOCK: u64 = 128;

/// Keys that are true if the first value of a byte is in its high nibble.
const SWAPPED_NIBBLES: [&str; 3] =
    ["swap_weight_nibbles", "checkpoint_uses_packed_qkv", "checkpoint_uses_comfy_quantization"];
/// Keys that are "linear" unless the scales lie in tiles for a GPU.
const SCALE_LAYOUTS: [&str; 2] = ["checkpoint_weight_scale_layout", "weight_scale_layout"];

fn block([rows, columns]: [NonZeroU64; 2]) -> Block {
    Block::of(rows.get(), columns.get())
}

fn group(size: Option<i64>) -> Option<Block> {
    size.filter(|&size| size > 0).map(|size| Block::of(1, size as u64))
}

/// Adds to the claims of one network.
pub(super) struct ClaimReader<'a> {
    pub(super) claims: &'a mut Claims,
    /// The keys that no method knows.
    pub(super) unknown: &'a mut Vec<String>,
    /// What the tensors suggest, for the error if no method is named.
    pub(super) likely_method: Option<&'a str>,
}

impl ClaimReader<'_> {
    pub(super) fn add_all(&mut self, config: &Config) -> Result<()> {
        self.claims.model_types.0.extend(config.model_types.0.iter().cloned());
        for QuantizationText { path, json, .. } in config.quantizations()? {
            let mut fields = Fields::parse(path.clone(), json)?;
            let ConfigFile::Sidecar(usual) = config.file else {
                self.add(fields, None)?;
                continue;
            };
            if let Some(inner) = fields.take_object("quantization")? {
                self.note_reordering(&mut fields);
                self.unknown.extend(fields.unknown(&[&["producer", "quant_method"]]));
                fields = inner;
            }
            self.add(fields, Some(usual))?;
        }
        let count = self.claims.count();
        ensure!(
            count <= MOST_SETTINGS,
            "it has {count} different settings for weights, over the limit of {MOST_SETTINGS}"
        );
        Ok(())
    }

    /// `usual` is the method that a file of this name belongs to.
    fn add(&mut self, mut fields: Fields<'_>, usual: Option<&str>) -> Result<()> {
        let is_modelopts = usual == Some("modelopt") || fields.has("quant_algo");
        let (name, mut method) =
            self.method(&mut fields, usual.or(is_modelopts.then_some("modelopt")))?;
        let is_auto_rounds =
            name == AUTO_ROUND || fields.has("autoround_version") || fields.has("provider");
        self.note_reordering(&mut fields);
        let own = match method {
            _ if name == AUTO_ROUND => {
                method = self.add_auto_round(&mut fields)?;
                harmless::GPTQ_AND_AWQ
            }
            Method::Fp8
                if fields.has("weight_scale_semantics") || fields.has("weight_scale_method") =>
            {
                method = Method::DividedFp8;
                self.add_divided(&mut fields)?;
                harmless::GPTQMODEL_FP8
            }
            Method::Fp8 | Method::Mxfp8 => {
                let mistrals = fields.take("block_size_out")?.zip(fields.take("block_size_in")?);
                let size = fields.take("weight_block_size")?.or(mistrals.map(Into::into));
                self.claims.allow(method, Code::F8E4M3, size.map(block));
                harmless::FP8
            }
            Method::Fbgemm => harmless::FBGEMM,
            Method::CompressedTensors => {
                self.add_groups(&mut fields)?;
                harmless::COMPRESSED
            }
            Method::ModelOpt => {
                self.add_algorithm(&mut fields)?;
                harmless::MODELOPT
            }
            Method::Bitsandbytes => {
                for (key, other) in [("load_in_4bit", Code::I8), ("load_in_8bit", Code::U4x2)] {
                    if fields.take(key)? == Some(true) {
                        self.claims.restrict(method, other);
                    }
                }
                harmless::BITSANDBYTES
            }
            Method::Gptq | Method::GptqV2 | Method::Awq => {
                method = self.add_transposed_integers(&mut fields, method)?;
                harmless::GPTQ_AND_AWQ
            }
            Method::Mxfp4 | Method::ComfyUi | Method::DividedFp8 => &[],
        };
        let methods = &mut self.claims.methods;
        methods.insert(method);
        ensure!(
            methods.len() == 1 || methods.iter().eq(&[Method::Fp8, Method::ModelOpt]),
            "{}: two methods are named, or two versions of one",
            fields.path_of("quant_method")
        );
        // ModelOpt adds its keys to the config of a model that it quantises further.
        let added = if is_modelopts { harmless::MODELOPT } else { &[] };
        let exported = if is_auto_rounds { harmless::AUTO_ROUND } else { &[] };
        let shared = if method == Method::DividedFp8 {
            [harmless::FP8, harmless::GPTQ_AND_AWQ]
        } else {
            [&[][..]; 2]
        };
        self.unknown.extend(fields.unknown(&[
            harmless::ANYWHERE,
            own,
            added,
            exported,
            shared[0],
            shared[1],
        ]));
        Ok(())
    }

    fn method(
        &self,
        fields: &mut Fields<'_>,
        usual: Option<&str>,
    ) -> Result<(&'static str, Method)> {
        let names = METHODS.map(|(name, _)| name);
        let mut named = fields.take_known("quant_method", "method", &names)?;
        if named.is_none() && usual.is_some_and(|usual| usual != "modelopt") {
            named = fields.take_known("method", "method", &names)?;
        }
        let is_bitsandbytes = fields.has("load_in_4bit") || fields.has("load_in_8bit");
        let is_mistrals = fields.take_known("qformat_weight", "format", &["fp8_e4m3"])?.is_some();
        let implied = is_mistrals.then_some("fp8").or(is_bitsandbytes.then_some("bitsandbytes"));
        let name = named.as_deref().or(usual).or(implied);
        let found = METHODS.iter().find(|(known, _)| Some(*known) == name);
        found.copied().with_context(|| {
            let likely =
                self.likely_method.map(|name| format!("; the model looks like {}", shorten(name)));
            let path = fields.path_of("quant_method");
            format!("its quantisation names no method in {path}{}", likely.unwrap_or_default())
        })
    }

    fn note_reordering(&mut self, fields: &mut Fields<'_>) {
        for key in SWAPPED_NIBBLES {
            if fields.take_text(key).is_some_and(|value| !matches!(value, "false" | "0")) {
                self.claims.swapped_nibbles = Some(fields.path_of(key));
            }
        }
        for key in SCALE_LAYOUTS {
            if fields.take_text(key).is_some_and(|value| !value.eq_ignore_ascii_case("\"linear\""))
            {
                self.claims.tiled_scales = Some(fields.path_of(key));
            }
        }
    }

    fn add_algorithm(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        let algorithm = fields.take_known("quant_algo", "algorithm", MODELOPT_ALGORITHMS)?;
        let size = group(fields.take("group_size")?);
        let square = |side| Block::of(side, side);
        let fp8_blocks = match algorithm.as_deref() {
            Some("FP8_PB_WO") => vec![square(size.map_or(MODELOPT_BLOCK, |size| size.0[1]))],
            Some("MXFP8") => vec![MX],
            Some("MIXED_PRECISION") => vec![Block::TENSOR, Block::ROW, square(MODELOPT_BLOCK), MX],
            _ => Vec::new(),
        };
        for block in fp8_blocks {
            self.claims.allow(Method::ModelOpt, Code::F8E4M3, Some(block));
        }
        self.claims.has_nvfp4 |= algorithm.is_some_and(|name| !name.contains("FP8"));
        self.claims.allow(Method::ModelOpt, Code::F4x2, size);
        Ok(())
    }

    /// GPTQ and AWQ share most of their keys. Returns the version of the method.
    fn add_transposed_integers(
        &mut self,
        fields: &mut Fields<'_>,
        method: Method,
    ) -> Result<Method> {
        let formats: &[_] = if method == Method::Awq { &["gemm"] } else { &["gptq", "gptq_v2"] };
        let mut format = None;
        for key in ["checkpoint_format", "format", "version"] {
            let Some(name) = fields.take::<String>(key)?.map(|name| name.to_lowercase()) else {
                continue;
            };
            check_known("format", &name, formats).with_context(|| fields.path_of(key))?;
            let is_same = format.replace(name.clone()).is_none_or(|earlier| earlier == name);
            ensure!(is_same, "{}: two formats are named", fields.path_of(key));
        }
        fields.take_known("pack_dtype", "type", &["int32", "torch.int32"])?;
        fields.take_known("pack_method", "packing", &[])?;
        fields.take_known("rotation", "rotation", &[])?;
        fields.take_known(
            "method",
            "method",
            &[if method == Method::Awq { "awq" } else { "gptq" }],
        )?;
        // The other backends only choose how the model runs.
        if let Some(backend @ "llm-awq") = fields.take::<String>("backend")?.as_deref() {
            check_known("format", backend, formats).with_context(|| fields.path_of("backend"))?;
        }
        ensure!(
            fields.take("is_marlin_format")? != Some(true),
            "{}: the format \"marlin\" is not one that dequantize reads",
            fields.path_of("is_marlin_format")
        );
        let writer = fields
            .take_object("meta")
            .ok()
            .flatten()
            .and_then(|mut meta| meta.take_text("quantizer"));
        self.claims.is_from_gptqmodel |=
            writer.is_some_and(|writer| writer.to_lowercase().contains("gptqmodel"));
        self.add_widths(fields, method, "dynamic")?;
        Ok(if format.as_deref() == Some("gptq_v2") { Method::GptqV2 } else { method })
    }

    /// `exceptions` is the key of the settings of single modules. Their patterns are Python's, so any
    /// weight may have any of them.
    fn add_widths(
        &mut self,
        fields: &mut Fields<'_>,
        method: Method,
        exceptions: &str,
    ) -> Result<()> {
        let widths: &[_] = if method == Method::Awq { &[4] } else { &[2, 3, 4, 8] };
        let usual = integer_claim(fields, widths, None)?.context("it quantises no weights")?;
        let mut is_symmetric = method != Method::Awq && fields.take_text("sym") == Some("true");
        let claims = self.claims.integers.get_or_insert_default();
        claims.insert(usual);
        for mut settings in exceptions_in(fields, exceptions)? {
            if let Some(claim) = integer_claim(&mut settings, widths, Some(usual))? {
                claims.insert(claim);
                is_symmetric &= settings.take_text("sym") != Some("false");
                self.unknown
                    .extend(settings.unknown(&[harmless::GPTQ_AND_AWQ, harmless::AUTO_ROUND]));
            }
        }
        self.claims.is_symmetric |= is_symmetric;
        Ok(())
    }

    /// Returns the method whose packing it has.
    fn add_auto_round(&mut self, fields: &mut Fields<'_>) -> Result<Method> {
        let names = AUTO_ROUND_PACKINGS.map(|(name, _)| name);
        let backend = fields.take::<String>("backend")?.filter(|name| name != "auto");
        // Older versions have only a backend, which tells the packing too.
        let packing =
            fields.take::<String>("packing_format")?.or(backend).unwrap_or(names[0].into());
        check_known("packing", &packing, &names)
            .with_context(|| fields.path_of("packing_format"))?;
        let found = AUTO_ROUND_PACKINGS.iter().find(|(name, _)| *name == packing);
        let method = found.map_or(Method::Gptq, |&(_, method)| method);
        self.add_widths(fields, method, "extra_config").map(|()| method)
    }

    fn add_divided(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        let mut exceptions = exceptions_in(fields, "dynamic")?;
        for settings in exceptions.iter_mut().chain([&mut *fields]) {
            settings.take_known("weight_scale_semantics", "meaning of scales", &["inverse"])?;
            let size = settings.take("weight_block_size")?.map(block);
            for block in [size, Some(Block::TENSOR), Some(Block::ROW)] {
                self.claims.allow(Method::DividedFp8, Code::F8E4M3, block);
            }
        }
        for settings in &exceptions {
            self.unknown.extend(settings.unknown(&[
                harmless::GPTQMODEL_FP8,
                harmless::GPTQ_AND_AWQ,
                harmless::FP8,
            ]));
        }
        Ok(())
    }

    /// A group's targets are Python's classes and patterns, so any weight may be in any group.
    fn add_groups(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        fields.take_known("format", "format", COMPRESSED_FORMATS)?;
        ensure!(
            fields.take_object("transform_config")?.is_none_or(|transforms| transforms.is_empty()),
            "{} rotates the weights, which dequantize cannot undo",
            fields.path_of("transform_config")
        );
        if let Some(mut sparsity) = fields.take_object("sparsity_config")? {
            sparsity.take_known("format", "sparse format", &["dense"])?;
        }
        for group in fields.take_object("config_groups")?.iter().flat_map(Fields::objects) {
            let mut group = group?;
            group.take_known("format", "format", COMPRESSED_FORMATS)?;
            self.claims.integers.get_or_insert_default();
            for code in [Code::F8E4M3, Code::F4x2] {
                self.claims.restrict(Method::CompressedTensors, code);
            }
            if let Some(mut weights) = group.take_object("weights")? {
                self.add_weights(&mut weights)?;
                self.unknown.extend(weights.unknown(&[harmless::WEIGHTS]));
            }
            self.unknown.extend(group.unknown(&[harmless::GROUP]));
        }
        Ok(())
    }

    fn add_weights(&mut self, weights: &mut Fields<'_>) -> Result<()> {
        let is_float = weights
            .take_known("type", "type", &["float", "int"])?
            .is_some_and(|name| name == "float");
        let has_zeros = weights.take("symmetric")? == Some(false);
        let order = weights.take_text("actorder").unwrap_or_default().to_lowercase();
        let needs_groups = matches!(&*order, "true" | "\"group\"" | "\"dynamic\"");
        let (bits, block) = (weights.take("num_bits")?.unwrap_or(8), compressed_block(weights)?);
        ensure!(
            !is_float || !has_zeros,
            "{}: its floats have zero points",
            weights.path_of("symmetric")
        );
        match (is_float, bits) {
            (true, 8) => self.claims.allow(Method::CompressedTensors, Code::F8E4M3, Some(block)),
            (true, 4) => self.claims.allow(Method::CompressedTensors, Code::F4x2, Some(block)),
            (false, 1..=8) => {
                let claim = IntegerClaim { bits, block, has_zeros, needs_groups };
                self.claims.integers.get_or_insert_default().insert(claim);
            }
            _ => bail!("{}: its weights have {bits} bits", weights.path_of("num_bits")),
        }
        Ok(())
    }
}

fn compressed_block(weights: &mut Fields<'_>) -> Result<Block> {
    const STRATEGIES: &[&str] = &["tensor", "channel", "group", "tensor_group", "block"];
    let strategy = weights.take_known("strategy", "strategy", STRATEGIES)?;
    let size = weights.take("group_size")?;
    let structure = match weights.has_text("block_structure") {
        true => weights.take::<String>("block_structure")?.and_then(|text| text.parse().ok()),
        false => weights.take("block_structure")?.map(block),
    };
    let (key, block) = match (strategy.as_deref(), size) {
        (Some("tensor"), _) | (None, None) => ("strategy", Some(Block::TENSOR)),
        (Some("channel"), _) | (None, Some(-1)) => ("strategy", Some(Block::ROW)),
        (Some("block"), _) => ("block_structure", structure),
        (_, size) => ("group_size", group(size)),
    };
    block.with_context(|| format!("{}: the size of its blocks is missing", weights.path_of(key)))
}

/// The settings of single modules under `key`. A pattern that starts with `-:` names plain ones.
fn exceptions_in<'a>(fields: &mut Fields<'a>, key: &str) -> Result<Vec<Fields<'a>>> {
    let Some(mut exceptions) = fields.take_object(key)? else { return Ok(Vec::new()) };
    exceptions.remove_starting_with("-:");
    exceptions.objects().collect()
}

/// The settings of GPTQ or AWQ, or `None` for plain floats. Those that `fields` lacks are the `usual` ones.
fn integer_claim(
    fields: &mut Fields<'_>,
    widths: &[u32],
    usual: Option<IntegerClaim>,
) -> Result<Option<IntegerClaim>> {
    let bits = fields
        .take("bits")?
        .or(fields.take("w_bit")?)
        .or(fields.take("wbits")?)
        .or(usual.map(|usual| usual.bits));
    let bits = bits.with_context(|| format!("{} is missing", fields.path_of("bits")))?;
    if bits >= 16 {
        return Ok(None);
    }
    if let Some(kind) = fields.take::<String>("data_type")? {
        ensure!(kind.contains("int"), "{}: its codes are no integers", fields.path_of("data_type"));
    }
    ensure!(widths.contains(&bits), "{}: its weights have {bits} bits", fields.path_of("bits"));
    let block = match fields.take("group_size")?.or(fields.take("q_group_size")?) {
        None => usual.map(|usual| usual.block),
        Some(-1) => Some(Block::ROW),
        size => group(size),
    };
    let missing = || format!("{}: the size of its groups is missing", fields.path_of("group_size"));
    let block = block.with_context(missing)?;
    let is_shuffled = fields.take("desc_act")?.or(usual.map(|usual| usual.needs_groups));
    let is_static = fields.take("static_groups")? == Some(true);
    let needs_groups = is_shuffled == Some(true) && !is_static && block != Block::ROW;
    Ok(Some(IntegerClaim { bits, block, has_zeros: true, needs_groups }))
}
