//! Small quantised models in every layout, and their values worked out one at a time.

use std::collections::BTreeMap;

use lanecast::{Bf16, F8E4M3, F8E5M2, F16};
use serde_json::{Value, json};

use crate::support::{Scratch, model};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stored {
    pub(crate) name: String,
    pub(crate) dtype: String,
    pub(crate) shape: Vec<usize>,
    pub(crate) bytes: Vec<u8>,
}

impl Stored {
    pub(crate) fn new(name: &str, dtype: &str, shape: &[usize], bytes: Vec<u8>) -> Self {
        Self { name: name.into(), dtype: dtype.into(), shape: shape.into(), bytes }
    }

    pub(crate) fn floats(name: &str, dtype: &str, shape: &[usize], values: &[f32]) -> Self {
        let mut bytes = Vec::new();
        for &value in values {
            match dtype {
                "F64" => bytes.extend(f64::from(value).to_le_bytes()),
                "F32" => bytes.extend(value.to_le_bytes()),
                "F16" => bytes.extend(F16::from_f32(value).to_le_bytes()),
                "BF16" => bytes.extend(Bf16::from_f32(value).to_le_bytes()),
                "F8_E4M3" => bytes.push(F8E4M3::from_f32(value).to_bits()),
                "F8_E5M2" => bytes.push(F8E5M2::from_f32(value).to_bits()),
                _ => panic!("{dtype}"),
            }
        }
        Self::new(name, dtype, shape, bytes)
    }

    /// Floats between -2 and 2. Bytes under a scale's name are powers of two near 1.
    pub(crate) fn random(name: &str, dtype: &str, shape: &[usize]) -> Self {
        let mut random = fastrand::Rng::with_seed(crc32fast::hash(name.as_bytes()).into());
        let count = 0..shape.iter().product();
        let mut bytes = |range: std::ops::RangeInclusive<u8>| {
            count.clone().map(|_| random.u8(range.clone())).collect()
        };
        match dtype {
            "U8" | "F8_E8M0" if name.contains("scale") => {
                Self::new(name, dtype, shape, bytes(120..=130))
            }
            "U8" | "I8" | "F8_E8M0" => Self::new(name, dtype, shape, bytes(0..=255)),
            "I32" => Self::new(name, dtype, shape, vec![0; 4 * count.len()]),
            "I64" => Self::new(name, dtype, shape, vec![0; 8 * count.len()]),
            _ => Self::floats(
                name,
                dtype,
                shape,
                &Vec::from_iter(count.map(|_| 4.0 * random.f32() - 2.0)),
            ),
        }
    }

    /// From `"m.weight:F8_E4M3:2x4"`.
    pub(crate) fn parse(entry: &str) -> Self {
        let [name, dtype, shape] = entry.split(':').collect::<Vec<_>>()[..] else {
            panic!("{entry}")
        };
        Self::random(
            name,
            dtype,
            &Vec::from_iter(shape.split_terminator('x').map(|n| n.parse().unwrap())),
        )
    }

    /// Bytes are powers of two under a scale's name, and else pairs of E2M1.
    pub(crate) fn values(&self) -> Vec<f32> {
        fn each<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f32) -> Vec<f32> {
            bytes.as_chunks().0.iter().map(|&bytes| value(bytes)).collect()
        }
        let e2m1 = |code: u8| {
            [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][usize::from(code & 7)]
                * if code & 8 == 0 { 1.0 } else { -1.0 }
        };
        let bytes = &self.bytes;
        match &*self.dtype {
            "F64" => each(bytes, |bytes| f64::from_le_bytes(bytes) as f32),
            "F32" => each(bytes, f32::from_le_bytes),
            "F16" => each(bytes, |bytes| F16::from_le_bytes(bytes).to_f32()),
            "BF16" => each(bytes, |bytes| Bf16::from_le_bytes(bytes).to_f32()),
            "F8_E4M3" => each(bytes, |[bits]| F8E4M3::from_bits(bits).to_f32()),
            "F8_E5M2" => each(bytes, |[bits]| F8E5M2::from_bits(bits).to_f32()),
            _ if self.name.contains("scale") => {
                each(bytes, |[bits]| 2f64.powi(i32::from(bits) - 127) as f32)
            }
            _ => bytes.iter().flat_map(|pair| [e2m1(pair & 15), e2m1(pair >> 4)]).collect(),
        }
    }
}

pub(crate) fn parse(list: &str) -> Vec<Stored> {
    list.split_whitespace().map(Stored::parse).collect()
}

pub(crate) fn file(tensors: &[Stored]) -> Vec<u8> {
    let shapes = Vec::from_iter(
        tensors.iter().map(|tensor| Vec::from_iter(tensor.shape.iter().map(|&n| n as u64))),
    );
    let entries = tensors.iter().zip(&shapes);
    model(&Vec::from_iter(
        entries
            .map(|(tensor, shape)| (&*tensor.name, &*tensor.dtype, &shape[..], &tensor.bytes[..])),
    ))
}

/// As the safetensors crate reads them.
pub(crate) fn tensors(file: &[u8]) -> BTreeMap<String, Stored> {
    let views = safetensors::SafeTensors::deserialize(file).unwrap().tensors();
    let stored = views.into_iter().map(|(name, view)| {
        let tensor =
            Stored::new(&name, &view.dtype().to_string(), view.shape(), view.data().into());
        (name, tensor)
    });
    stored.collect()
}

/// The folder `in`, with one file. A null `quantization` is left out of its config.
pub(crate) fn folder(quantization: &Value, tensors: &[Stored]) -> Scratch {
    let mut config = json!({"model_type": "llama"});
    if !quantization.is_null() {
        config["quantization_config"] = quantization.clone();
    }
    let scratch = Scratch::with("in/config.json", config.to_string());
    scratch.write("in/model.safetensors", file(tensors));
    scratch
}

/// The index of each value's scale. Blocks lie on the last two axes.
pub(crate) fn scale_indices(
    shape: &[usize],
    [height, width]: [usize; 2],
) -> impl Iterator<Item = usize> + use<> {
    let [rows, columns] = *shape.last_chunk().unwrap();
    (0..shape.iter().product()).map(move |index: usize| {
        let (matrix, row, column) =
            (index / columns / rows, index / columns % rows, index % columns);
        (matrix * rows.div_ceil(height) + row / height) * columns.div_ceil(width) + column / width
    })
}

pub(crate) const ALL: usize = usize::MAX;

#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) layout: &'static str,
    pub(crate) config: Value,
    /// The codes, the scale, any global scale, and then what is dropped.
    pub(crate) tensors: Vec<Stored>,
    pub(crate) block: [usize; 2],
    /// The result as F32, where it does not follow from the above.
    pub(crate) values: Option<Stored>,
}

impl Case {
    pub(crate) fn new(layout: &'static str, config: &Value, list: &str, block: [usize; 2]) -> Self {
        Self { layout, config: config.clone(), tensors: parse(list), block, values: None }
    }

    pub(crate) fn result(&self, dtype: &str) -> Stored {
        if let Some(values) = &self.values {
            return Stored::floats(&values.name, dtype, &values.shape, &values.values());
        }
        let (codes, mut scales) = (&self.tensors[0], self.tensors[1].values());
        match self.tensors.get(2).map(|global| (global.name.rsplit('.').next().unwrap(), global)) {
            Some(("weight_global_scale", by)) => {
                scales.iter_mut().for_each(|x| *x /= by.values()[0])
            }
            Some(("weight_scale_2", by)) => scales.iter_mut().for_each(|x| *x *= by.values()[0]),
            _ => {}
        }
        let mut shape = codes.shape.clone();
        if codes.name.ends_with("_blocks") {
            shape = vec![shape[0], shape[1], 32 * shape[2]];
        } else if codes.dtype.ends_with('8') {
            *shape.last_mut().unwrap() *= 2;
        }
        let mut values = codes.values();
        match scales[..] {
            [scale] => values.iter_mut().for_each(|value| *value *= scale),
            _ => values
                .iter_mut()
                .zip(scale_indices(&shape, self.block))
                .for_each(|(value, index)| *value *= scales[index]),
        }
        if codes.name.ends_with("_blocks") {
            let [n, k] = [shape[1], shape[2]];
            values = (0..values.len())
                .map(|at| values[at / (n * k) * n * k + at % n * k + at / n % k])
                .collect();
            shape.swap(1, 2);
        }
        Stored::floats(
            codes.name.trim_end_matches("_blocks").trim_end_matches("_packed"),
            dtype,
            &shape,
            &values,
        )
    }
}

pub(crate) fn fp8([rows, columns]: [usize; 2]) -> Value {
    json!({"quant_method": "fp8", "weight_block_size": [rows, columns]})
}

pub(crate) fn compressed(format: &str, bits: u8, mut weights: Value) -> Value {
    (weights["num_bits"], weights["type"]) = (bits.into(), "float".into());
    json!({"quant_method": "compressed-tensors", "format": format, "transform_config": {},
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}}})
}

pub(crate) fn cases() -> Vec<Case> {
    let (blocks, by_tensor) =
        (&fp8([4, 8]), &json!({"quant_method": "fp8", "weight_block_size": null}));
    let strategy = |name: &str| compressed("float-quantized", 8, json!({"strategy": name}));
    let by_block =
        &compressed("naive-quantized", 8, json!({"strategy": "block", "block_structure": [4, 8]}));
    let groups = |format, bits, size: u8| {
        compressed(format, bits, json!({"strategy": "group", "group_size": size}))
    };
    let modelopt = |algorithm: &str| json!({"quant_method": "modelopt", "quant_algo": algorithm});
    let (v3, plain, none) = ("DeepSeek V3 FP8", "compressed-tensors FP8", &Value::Null);
    #[rustfmt::skip]
    let cases = [
        (v3, blocks, "m.weight:F8_E4M3:8x16 m.weight_scale_inv:F32:2x2 attn.k_scale:F32: attn.v_scale:F32: m.q_scale:F32:2x1x1", [4, 8]),
        (v3, blocks, "m.weight:F8_E4M3:9x21 m.weight_scale:BF16:3x3", [4, 8]),
        (v3, blocks, "m.up:F8_E4M3:3x6x16 m.up_scale_inv:F16:3x2x2 m.up_activation_scale:F32:3", [4, 8]),
        (v3, by_tensor, "m.weight:F8_E4M3:5x7 m.weight_scale_inv:BF16: m.activation_scale:BF16:", [ALL; 2]),
        (v3, by_tensor, "m.up:F8_E4M3:3x5x7 m.up_scale_inv:F32:3x1x1", [ALL; 2]),
        ("DeepSeek V4 FP8", blocks, "m.weight:F8_E4M3:8x16 m.scale:F8_E8M0:2x2", [4, 8]),
        ("DeepSeek V4 FP4", blocks, "m.weight:I8:3x32 m.scale:F8_E8M0:3x2", [1, 32]),
        (plain, &strategy("tensor"), "m.weight:F8_E4M3:5x7 m.weight_scale:BF16:1 m.input_scale:BF16:1", [ALL; 2]),
        (plain, &strategy("channel"), "m.weight:F8_E4M3:5x7 m.weight_scale:F16:5x1", [1, ALL]),
        (plain, by_block, "m.weight:F8_E4M3:9x16 m.weight_scale:F32:3x2", [4, 8]),
        ("compressed-tensors MXFP8", &groups("mxfp8-quantized", 8, 32), "m.weight:F8_E4M3:3x64 m.weight_scale:U8:3x2", [1, 32]),
        ("compressed-tensors MXFP4", &groups("mxfp4-pack-quantized", 4, 32), "m.weight_packed:U8:3x32 m.weight_scale:U8:3x2", [1, 32]),
        ("compressed-tensors NVFP4", &groups("nvfp4-pack-quantized", 4, 16),
            "m.weight_packed:U8:9x32 m.weight_scale:F8_E4M3:9x4 m.weight_global_scale:F32:1 m.input_global_scale:F32:1", [1, 16]),
        ("ModelOpt NVFP4", &modelopt("NVFP4"),
            "m.weight:U8:9x32 m.weight_scale:F8_E4M3:9x4 m.weight_scale_2:F32: m.input_scale:F32: m.k_scale:F32:", [1, 16]),
        ("ModelOpt FP8", &modelopt("FP8"), "m.weight:F8_E4M3:5x7 m.weight_scale:F32:", [ALL; 2]),
        ("ModelOpt FP8", &modelopt("FP8_PER_CHANNEL_PER_TOKEN"), "m.weight:F8_E4M3:5x7 m.weight_scale:F32:5", [1, ALL]),
        ("gpt-oss MXFP4", &json!({"quant_method": "mxfp4"}), "m.up_blocks:U8:2x19x3x16 m.up_scales:U8:2x19x3", [1, 32]),
        ("ComfyUI FP8", none, "m.weight:F8_E5M2:2x3x2x2 m.scale_weight:F32: m.scale_input:F32: scaled_fp8:F8_E4M3:0", [ALL; 2]),
    ];
    cases.map(|(layout, config, list, block)| Case::new(layout, config, list, block)).into()
}

/// What stands beside every case, and must keep its bytes.
pub(crate) fn plain() -> Vec<Stored> {
    parse(
        "m.bias:F32:3 m.up_proj_bias:F32:3 norm.weight:F32:3 norm.scale:F32:3 head.weight:F16:2x2 vision.k_scale:F32:4 vision.input_scale:F32:4 ids:I32:2x2",
    )
}

pub(crate) fn by_name(tensors: impl IntoIterator<Item = Stored>) -> BTreeMap<String, Stored> {
    tensors.into_iter().map(|tensor| (tensor.name.clone(), tensor)).collect()
}
