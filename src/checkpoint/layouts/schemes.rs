//! The schemes that `quantize` writes.

use serde_json::{Value, json};

use super::layout::{Layout, Method, Purpose};
use super::table::{
    COMPRESSED_FP8, COMPRESSED_INTEGERS, COMPRESSED_MXFP4, COMPRESSED_NVFP4, DEEPSEEK_V3, MX, NV,
};
use crate::checkpoint::block::Block;
use crate::checkpoint::tensor::{ByteRange, IntegerType, Storage, Tensor, count_elements};
use crate::{BlockEncoding, Code, Dtype, Endian, Format, ScaleRule, ScaleType};

#[derive(Clone)]
pub(crate) struct Scheme {
    pub(crate) name: &'static str,
    layout: &'static Layout,
    pub(crate) code: Code,
    /// What holds the codes. A row is padded to whole elements.
    storage: Storage,
    pub(crate) block: Block,
    scale: Scales,
    pub(crate) rule: ScaleRule,
    /// Takes the block, and the modules that are not quantised.
    config: fn(Block, &[String]) -> Value,
}

#[derive(Clone)]
enum Scales {
    Fixed(Dtype),
    /// The weight's own type, since its loader casts scales to that.
    Own,
    PowerOfTwo,
}

/// What one of the tensors that a weight becomes holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WeightPart {
    Codes,
    Scales,
    Shape,
    GlobalScale,
}

pub(crate) const SCHEMES: [&Scheme; 6] = [&INT8, &INT4, &NVFP4, &FP8_BLOCK, &FP8_ROW, &MXFP4];

/// compressed-tensors' preset `W8A16`, with a scale for each row.
static INT8: Scheme = Scheme {
    name: "int8",
    layout: &COMPRESSED_INTEGERS,
    code: Code::U8,
    storage: integers(true, 4),
    block: Block::ROW,
    scale: Scales::Own,
    rule: ScaleRule::Ocp,
    config: |_, left| {
        let weights = json!({"num_bits": 8, "type": "int", "symmetric": true, "strategy": "channel", "dynamic": false});
        compressed_tensors("pack-quantized", weights, Value::Null, left)
    },
};

/// The preset `W4A16` of compressed-tensors.
static INT4: Scheme = Scheme {
    name: "int4",
    layout: &COMPRESSED_INTEGERS,
    code: Code::U4x2,
    storage: integers(true, 4),
    block: Block::of(1, 32),
    scale: Scales::Own,
    rule: ScaleRule::Search,
    config: |Block([_, group]), left| {
        let weights = json!({"num_bits": 4, "type": "int", "symmetric": true, "strategy": "group",
            "group_size": group, "dynamic": false});
        compressed_tensors("pack-quantized", weights, Value::Null, left)
    },
};

/// The preset `NVFP4A16` of compressed-tensors.
static NVFP4: Scheme = Scheme {
    name: "nvfp4",
    layout: &COMPRESSED_NVFP4,
    code: Code::F4x2,
    storage: BYTES,
    block: NV,
    scale: Scales::Fixed(Dtype::F8E4M3),
    rule: ScaleRule::Search,
    config: |_, left| {
        let weights = json!({"num_bits": 4, "type": "float", "symmetric": true, "strategy": "tensor_group",
            "group_size": 16, "dynamic": false, "scale_dtype": "torch.float8_e4m3fn"});
        compressed_tensors("nvfp4-pack-quantized", weights, Value::Null, left)
    },
};

static FP8_BLOCK: Scheme = Scheme {
    name: "fp8-block",
    layout: &DEEPSEEK_V3,
    code: Code::F8E4M3,
    storage: floats(Dtype::F8E4M3),
    block: Block::of(128, 128),
    scale: Scales::Fixed(Dtype::F32),
    rule: ScaleRule::Ocp,
    config: |_, left| {
        json!({"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic",
            "weight_block_size": [128, 128], "modules_to_not_convert": left})
    },
};

/// compressed-tensors' preset `FP8_DYNAMIC`.
static FP8_ROW: Scheme = Scheme {
    name: "fp8-row",
    layout: &COMPRESSED_FP8,
    code: Code::F8E4M3,
    storage: floats(Dtype::F8E4M3),
    block: Block::ROW,
    scale: Scales::Own,
    rule: ScaleRule::Ocp,
    config: |_, left| {
        let by = |strategy, dynamic| json!({"num_bits": 8, "type": "float", "symmetric": true, "strategy": strategy, "dynamic": dynamic});
        compressed_tensors("float-quantized", by("channel", false), by("token", true), left)
    },
};

/// The preset `MXFP4A16` of compressed-tensors.
static MXFP4: Scheme = Scheme {
    name: "mxfp4",
    layout: &COMPRESSED_MXFP4,
    code: Code::F4x2,
    storage: BYTES,
    block: MX,
    scale: Scales::PowerOfTwo,
    rule: ScaleRule::Ocp,
    config: |_, left| {
        let weights = json!({"num_bits": 4, "type": "float", "symmetric": true, "strategy": "group",
            "group_size": 32, "dynamic": false, "scale_dtype": "torch.uint8"});
        compressed_tensors("mxfp4-pack-quantized", weights, Value::Null, left)
    },
};

fn compressed_tensors(format: &str, weights: Value, activations: Value, left: &[String]) -> Value {
    let group = json!({"targets": ["Linear"], "format": format, "weights": weights,
        "input_activations": activations, "output_activations": null});
    json!({"quant_method": "compressed-tensors", "format": format, "quantization_status": "compressed",
        "config_groups": {"group_0": group}, "kv_cache_scheme": null, "ignore": left})
}

const BYTES: Storage = integers(false, 1);

const fn integers(signed: bool, size: usize) -> Storage {
    Storage::Integer(IntegerType { signed, size, endian: Endian::Little })
}

const fn floats(dtype: Dtype) -> Storage {
    Storage::Float(Format::new(dtype, Endian::Little))
}

impl Scheme {
    /// Then the config's list of modules can hold `re:` patterns.
    pub(crate) fn is_compressed_tensors(&self) -> bool {
        self.layout.method == Method::CompressedTensors
    }

    pub(crate) fn has_global_scale(&self) -> bool {
        self.layout.ending(Purpose::Divisor).is_some()
    }

    /// Whether the codes are called `weight_packed`.
    pub(crate) fn is_packed(&self) -> bool {
        self.storage.dtype().is_none()
    }

    /// transformers renames modules as it loads them, so no list of ours could tell it which are plain.
    /// With `dequantize` it needs none. vLLM and SGLang ignore that key.
    pub(crate) fn config(&self, plain_modules: &[String]) -> Value {
        let mut config = (self.config)(self.block, plain_modules);
        config["dequantize"] = true.into();
        config
    }

    pub(crate) fn scale_type(&self, weight: Format) -> ScaleType {
        match self.scale {
            Scales::Fixed(dtype) => ScaleType::Float(Format::new(dtype, Endian::Little)),
            Scales::Own => ScaleType::Float(weight),
            Scales::PowerOfTwo => ScaleType::E8M0,
        }
    }

    /// The encoding has no global scale yet.
    pub(crate) fn encoding(&self, weight: Format) -> BlockEncoding {
        BlockEncoding::new(self.code, self.scale_type(weight), self.block.0)
            .with_scale_rule(self.rule)
    }

    /// The bytes of codes in a row of so many `columns`, without their padding and with it.
    pub(crate) fn row_bytes(&self, columns: u64) -> [u64; 2] {
        let bytes = columns / self.code.values_in_a_byte() as u64;
        [bytes, bytes.next_multiple_of(self.storage.width() as u64)]
    }

    /// The tensors that take the place of a matrix, which its loader holds in the type `loaded`.
    pub(crate) fn results(
        &self,
        weight: &Tensor,
        loaded: Format,
        shape: [u64; 2],
    ) -> Box<[(WeightPart, Tensor)]> {
        let Layout { codes, scale, result, .. } = self.layout;
        let stem = weight.name().strip_suffix(result).unwrap_or(weight.name());
        let elements = self.row_bytes(shape[1])[1] / self.storage.width() as u64;
        let scale_shape = self.block.scale_shape(&shape).unwrap_or_default();
        let scale_storage = match self.scale_type(loaded) {
            ScaleType::Float(format) => Storage::Float(format),
            _ => BYTES,
        };
        let ending = |purpose| self.layout.ending(purpose);
        let parts = [
            (WeightPart::Codes, Some(codes.0), &[shape[0], elements][..], self.storage.clone()),
            (WeightPart::Scales, Some(scale.0[0]), &scale_shape, scale_storage),
            (WeightPart::Shape, ending(Purpose::Shape), &[2], integers(true, 8)),
            (WeightPart::GlobalScale, ending(Purpose::Divisor), &[1], floats(Dtype::F32)),
        ];
        let results = parts.into_iter().filter_map(|(part, ending, shape, storage)| {
            let name = Some([stem, ending?].concat().into());
            let len = count_elements(shape).map(|count| count * storage.width() as u64);
            let bytes = ByteRange { len, ..weight.bytes };
            Some((part, Tensor { name, shape: Some(shape.into()), storage, bytes, in_gguf: None }))
        });
        results.collect()
    }
}
