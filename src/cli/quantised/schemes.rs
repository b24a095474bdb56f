//! The schemes that `quantize` writes.

use serde_json::{Value, json};

use super::layouts::{COMPRESSED_FP8, COMPRESSED_MXFP4, DEEPSEEK_V3, Layout, MX, Method};
use crate::cli::blocks::Block;
use crate::cli::names::Names;
use crate::cli::tensor::{ByteRange, Integer, Storage, Tensor, count_elements};
use crate::types::layout::Small;
use crate::{Dtype, Endian, Format};

pub(crate) struct Scheme {
    pub(crate) name: &'static str,
    layout: &'static Layout,
    /// E4M3 or E2M1.
    pub(crate) code: Small,
    pub(crate) block: Block,
    scale: ScaleType,
    /// Takes the modules that are not quantised.
    pub(crate) config: fn(&[String]) -> Value,
}

enum ScaleType {
    F32,
    /// The weight's own, since its loader casts scales to that.
    Own,
    PowerOfTwo,
}

pub(crate) const SCHEMES: Names<&Scheme> =
    &[(&[FP8_BLOCK.name], &FP8_BLOCK), (&[FP8_ROW.name], &FP8_ROW), (&[MXFP4.name], &MXFP4)];

const FP8_BLOCK: Scheme = Scheme {
    name: "fp8-block",
    layout: &DEEPSEEK_V3,
    code: Small::E4M3,
    block: Block::of(128, 128),
    scale: ScaleType::F32,
    config: |left| {
        json!({"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic",
            "weight_block_size": [128, 128], "modules_to_not_convert": left})
    },
};

/// compressed-tensors' preset `FP8_DYNAMIC`.
const FP8_ROW: Scheme = Scheme {
    name: "fp8-row",
    layout: &COMPRESSED_FP8,
    code: Small::E4M3,
    block: Block::ROW,
    scale: ScaleType::Own,
    config: |left| {
        let by = |strategy, dynamic| json!({"num_bits": 8, "type": "float", "symmetric": true, "strategy": strategy, "dynamic": dynamic});
        compressed_tensors("float-quantized", by("channel", false), by("token", true), left)
    },
};

/// Its preset `MXFP4A16`.
const MXFP4: Scheme = Scheme {
    name: "mxfp4",
    layout: &COMPRESSED_MXFP4,
    code: Small::E2M1,
    block: MX,
    scale: ScaleType::PowerOfTwo,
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

const BYTES: Storage = Storage::Integer(Integer { signed: false, size: 1, endian: Endian::Little });

const fn floats(dtype: Dtype) -> Storage {
    Storage::Float(Format::new(dtype, Endian::Little))
}

impl Scheme {
    /// Then the config's list of modules can hold `re:` patterns.
    pub(crate) fn is_compressed_tensors(&self) -> bool {
        self.layout.method == Method::CompressedTensors
    }

    pub(crate) fn scale_storage(&self, weight: Format) -> Storage {
        match self.scale {
            ScaleType::F32 => floats(Dtype::F32),
            ScaleType::Own => Storage::Float(weight),
            ScaleType::PowerOfTwo => BYTES,
        }
    }

    /// What the codes and the scales of a matrix will be. They take its place in the file.
    pub(crate) fn results(&self, weight: &Tensor, from: Format, shape: [u64; 2]) -> [Tensor; 2] {
        let [codes, scales] = self.layout.names_for(weight.name());
        let in_a_byte = self.code.values_in_a_byte() as u64;
        let code_storage = if in_a_byte == 2 { BYTES } else { floats(Dtype::F8E4M3) };
        let scale_shape = self.block.scale_shape(&shape).unwrap_or_default();
        [
            (codes, vec![shape[0], shape[1] / in_a_byte], code_storage),
            (scales, scale_shape, self.scale_storage(from)),
        ]
        .map(|(name, shape, storage)| {
            let len = count_elements(&shape).map(|count| count * storage.width() as u64);
            let bytes = ByteRange { len, ..weight.bytes };
            Tensor { name: Some(name.into()), shape: Some(shape.into()), storage, bytes }
        })
    }
}
