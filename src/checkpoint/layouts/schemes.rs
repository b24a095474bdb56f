//! The schemes that `quantize` writes.

use serde_json::{Value, json};

use super::layout::{Layout, Method};
use super::table::{COMPRESSED_FP8, COMPRESSED_MXFP4, DEEPSEEK_V3, MX};
use crate::checkpoint::block::Block;
use crate::checkpoint::tensor::{ByteRange, IntegerType, Storage, Tensor, count_elements};
use crate::{BlockEncoding, Code, Dtype, Endian, Format, ScaleType};

pub(crate) struct Scheme {
    pub(crate) name: &'static str,
    layout: &'static Layout,
    pub(crate) code: Code,
    /// What holds the codes.
    storage: Storage,
    pub(crate) block: Block,
    scale: Scales,
    /// Takes the modules that are not quantised.
    pub(crate) config: fn(&[String]) -> Value,
}

enum Scales {
    F32,
    /// The weight's own, since its loader casts scales to that.
    Own,
    PowerOfTwo,
}

pub(crate) const SCHEMES: [&Scheme; 3] = [&FP8_BLOCK, &FP8_ROW, &MXFP4];

static FP8_BLOCK: Scheme = Scheme {
    name: "fp8-block",
    layout: &DEEPSEEK_V3,
    code: Code::F8E4M3,
    storage: floats(Dtype::F8E4M3),
    block: Block::of(128, 128),
    scale: Scales::F32,
    config: |left| {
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
    config: |left| {
        let by = |strategy, dynamic| json!({"num_bits": 8, "type": "float", "symmetric": true, "strategy": strategy, "dynamic": dynamic});
        compressed_tensors("float-quantized", by("channel", false), by("token", true), left)
    },
};

/// Its preset `MXFP4A16`.
static MXFP4: Scheme = Scheme {
    name: "mxfp4",
    layout: &COMPRESSED_MXFP4,
    code: Code::F4x2,
    storage: BYTES,
    block: MX,
    scale: Scales::PowerOfTwo,
    config: |left| {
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

const BYTES: Storage =
    Storage::Integer(IntegerType { signed: false, size: 1, endian: Endian::Little });

const fn floats(dtype: Dtype) -> Storage {
    Storage::Float(Format::new(dtype, Endian::Little))
}

impl Scheme {
    /// Then the config's list of modules can hold `re:` patterns.
    pub(crate) fn is_compressed_tensors(&self) -> bool {
        self.layout.method == Method::CompressedTensors
    }

    pub(crate) fn scale_type(&self, weight: Format) -> ScaleType {
        match self.scale {
            Scales::F32 => ScaleType::Float(Format::new(Dtype::F32, Endian::Little)),
            Scales::Own => ScaleType::Float(weight),
            Scales::PowerOfTwo => ScaleType::E8M0,
        }
    }

    pub(crate) fn encoding(&self, weight: Format) -> BlockEncoding {
        BlockEncoding::new(self.code, self.scale_type(weight), self.block.0)
    }

    /// What the codes and the scales of a matrix will be. They take its place in the file.
    pub(crate) fn results(&self, weight: &Tensor, from: Format, shape: [u64; 2]) -> [Tensor; 2] {
        let [codes, scales] = self.layout.names_for(weight.name());
        let in_a_byte = self.code.values_in_a_byte() as u64;
        let scale_storage = match self.scale_type(from) {
            ScaleType::Float(format) => Storage::Float(format),
            _ => BYTES,
        };
        let scale_shape = self.block.scale_shape(&shape).unwrap_or_default();
        [
            (codes, vec![shape[0], shape[1] / in_a_byte], self.storage.clone()),
            (scales, scale_shape, scale_storage),
        ]
        .map(|(name, shape, storage)| {
            let len = count_elements(&shape).map(|count| count * storage.width() as u64);
            let bytes = ByteRange { len, ..weight.bytes };
            Tensor { name: Some(name.into()), shape: Some(shape.into()), storage, bytes }
        })
    }
}
