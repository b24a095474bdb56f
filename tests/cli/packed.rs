//! Weights that are packed one bit at a time, and their values.

use serde_json::{Value, json};

use crate::checkpoints::{ALL, Case, Stored, compressed, fp8, scale_indices};

type Matrix<T> = Vec<Vec<T>>;

fn transposed<T: Copy>(matrix: &[Vec<T>]) -> Matrix<T> {
    (0..matrix[0].len()).map(|column| matrix.iter().map(|row| row[column]).collect()).collect()
}

/// Each row as a bit stream.
fn streams(matrix: &[Vec<u32>], bits: usize) -> Matrix<u32> {
    let stream = |fields: &Vec<u32>| {
        let mut words = vec![0; (fields.len() * bits).div_ceil(32)];
        for bit in 0..fields.len() * bits {
            words[bit / 32] |= (fields[bit / bits] >> (bit % bits) & 1) << (bit % 32);
        }
        words
    };
    matrix.iter().map(stream).collect()
}

fn words(name: &str, matrix: &[Vec<u32>]) -> Stored {
    let bytes = matrix.iter().flatten().flat_map(|word| word.to_le_bytes()).collect();
    Stored::new(name, "I32", &[matrix.len(), matrix[0].len()], bytes)
}

pub(crate) fn numbers(name: &str, numbers: &[i64]) -> Stored {
    Stored::new(
        name,
        "I64",
        &[numbers.len()],
        numbers.iter().flat_map(|n| n.to_le_bytes()).collect(),
    )
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Groups {
    Unstated,
    Natural,
    Shuffled,
    /// They have any sizes.
    Random,
}

/// A matrix of unsigned integers, with a scale and a zero point for each group of a row.
pub(crate) struct Integers {
    bits: usize,
    width: usize,
    order: Groups,
    codes: Matrix<u32>,
    zeros: Matrix<u32>,
    scales: Matrix<f32>,
    groups: Vec<u32>,
}

impl Integers {
    /// No zero point is 0, which GPTQ v1 cannot store.
    pub(crate) fn random(
        bits: usize,
        [rows, columns]: [usize; 2],
        width: usize,
        order: Groups,
    ) -> Self {
        let (mut random, count) = (fastrand::Rng::with_seed(bits as u64), columns.div_ceil(width));
        let mut matrix = |columns: usize, least: u32| -> Matrix<u32> {
            (0..rows)
                .map(|_| (0..columns).map(|_| random.u32(least..1 << bits)).collect())
                .collect()
        };
        let (codes, zeros) = (matrix(columns, 0), matrix(count, 1));
        let scales = Stored::random("scale", "F16", &[rows, count]).values();
        let mut groups = Vec::from_iter((0..columns).map(|column| (column / width) as u32));
        match order {
            Groups::Unstated | Groups::Natural => {}
            Groups::Shuffled => random.shuffle(&mut groups),
            Groups::Random => groups.fill_with(|| random.u32(..count as u32)),
        }
        let scales = scales.chunks(count).map(Vec::from).collect();
        Self { bits, width, order, codes, zeros, scales, groups }
    }

    fn case(
        &self,
        layout: &'static str,
        config: Value,
        mut tensors: Vec<Stored>,
        index: &str,
    ) -> Case {
        let values = self.codes.iter().enumerate().flat_map(|(row, codes)| {
            codes.iter().zip(&self.groups).map(move |(&code, &group)| {
                (code as f32 - self.zeros[row][group as usize] as f32)
                    * self.scales[row][group as usize]
            })
        });
        let shape = [self.codes.len(), self.groups.len()];
        let values = Some(Stored::floats("m.weight", "F32", &shape, &Vec::from_iter(values)));
        if self.order != Groups::Unstated {
            tensors.push(Stored {
                shape: vec![shape[1]],
                ..words(index, std::slice::from_ref(&self.groups))
            });
        }
        Case { layout, config, tensors, block: [1, self.width], values }
    }

    fn group_size(&self) -> i64 {
        if self.width == ALL { -1 } else { self.width as i64 }
    }

    fn scales(name: &str, matrix: &[Vec<f32>]) -> Stored {
        Stored::floats(name, "F16", &[matrix.len(), matrix[0].len()], &matrix.concat())
    }

    fn signed(&self, name: &str, matrix: &[Vec<u32>]) -> Stored {
        let bytes =
            matrix.iter().flatten().map(|field| field.wrapping_sub(1 << (self.bits - 1)) as u8);
        Stored::new(name, "I8", &[matrix.len(), matrix[0].len()], bytes.collect())
    }

    /// `codes` and `zeros` are the types that they are stored in. Without zeros it is symmetric.
    pub(crate) fn compressed(mut self, codes: &str, zeros: Option<&str>) -> Case {
        let (layout, format, codes) = match codes {
            "I8" => (
                "compressed-tensors integers",
                "int-quantized",
                self.signed("m.weight", &self.codes),
            ),
            _ => (
                "compressed-tensors packed integers",
                "pack-quantized",
                words("m.weight_packed", &streams(&self.codes, self.bits)),
            ),
        };
        let mut tensors = vec![codes, Self::scales("m.weight_scale", &self.scales)];
        match zeros {
            None => self.zeros.iter_mut().for_each(|row| row.fill(1 << (self.bits - 1))),
            Some("I8") => tensors.push(self.signed("m.weight_zero_point", &self.zeros)),
            Some(_) => {
                let packed = transposed(&streams(&transposed(&self.zeros), self.bits));
                tensors.push(words("m.weight_zero_point", &packed));
            }
        }
        if format == "pack-quantized" {
            tensors.push(numbers(
                "m.weight_shape",
                &[self.codes.len() as i64, self.groups.len() as i64],
            ));
        }
        let order = (self.order == Groups::Shuffled).then_some("group");
        let weights = json!({"group_size": self.group_size(), "symmetric": zeros.is_none(), "actorder": order});
        let mut config = compressed(format, self.bits as u8, weights);
        config["config_groups"]["group_0"]["weights"]["type"] = "int".into();
        self.case(layout, config, tensors, "m.weight_g_idx")
    }

    pub(crate) fn gptq(self, format: &str) -> Case {
        let lowered =
            |row: &Vec<u32>| row.iter().map(|zero| zero - u32::from(format == "gptq")).collect();
        let zeros = Vec::from_iter(self.zeros.iter().map(lowered));
        let tensors = vec![
            words("m.qweight", &transposed(&streams(&self.codes, self.bits))),
            Self::scales("m.scales", &transposed(&self.scales)),
            words("m.qzeros", &streams(&transposed(&zeros), self.bits)),
        ];
        let config = json!({"quant_method": "gptq", "bits": self.bits, "group_size": self.group_size(),
            "checkpoint_format": format, "desc_act": self.order == Groups::Shuffled, "sym": false});
        self.case(if format == "gptq" { "GPTQ" } else { "GPTQ v2" }, config, tensors, "m.g_idx")
    }

    pub(crate) fn awq(self) -> Case {
        let packed = |name, matrix: &[Vec<u32>]| {
            let deal = |eight: &[u32]| [0, 2, 4, 6, 1, 3, 5, 7].map(|at| eight[at]);
            let dealt =
                transposed(matrix).into_iter().map(|row| row.chunks(8).flat_map(deal).collect());
            words(name, &streams(&Vec::from_iter(dealt), 4))
        };
        let scales = Self::scales("m.scales", &transposed(&self.scales));
        let tensors =
            vec![packed("m.qweight", &self.codes), scales, packed("m.qzeros", &self.zeros)];
        let config = json!({"quant_method": "awq", "bits": 4, "group_size": self.group_size(),
            "version": "GEMM", "zero_point": true});
        self.case("AWQ", config, tensors, "")
    }
}

pub(crate) fn state(table: &str, json: &Value) -> Stored {
    let text = json.to_string();
    Stored::new(
        &format!("m.weight.quant_state.bitsandbytes__{table}"),
        "U8",
        &[text.len()],
        text.into(),
    )
}

/// Four bits with a table, in blocks of 64, whose bytes are labelled as `dtype`.
pub(crate) fn bitsandbytes(table: &str, dtype: &str, shape: &[usize], is_nested: bool) -> Case {
    let count: usize = shape.iter().product();
    let (blocks, width) = (count.div_ceil(64), if dtype == "U8" { 1 } else { 2 });
    let cells = count.div_ceil(2 * width);
    let codes = Stored::new(
        "m.weight",
        dtype,
        &[cells, 1],
        Stored::random("", "U8", &[cells * width]).bytes,
    );
    let floats = |leaf: &str, len| Stored::random(&format!("m.weight.{leaf}"), "F32", &[len]);
    let mut json =
        json!({"quant_type": table, "blocksize": 64, "dtype": "bfloat16", "shape": shape});
    let mut tensors = vec![codes, floats("absmax", blocks), floats("quant_map", 16)];
    let mut scales = tensors[1].values();
    if is_nested {
        (json["nested_blocksize"], json["nested_offset"]) = (3.into(), 0.3f32.into());
        tensors[1] = Stored::random("m.weight.absmax", "U8", &[blocks]);
        tensors
            .extend([floats("nested_quant_map", 256), floats("nested_absmax", blocks.div_ceil(3))]);
        let (map, outer) = (tensors[3].values(), tensors[4].values());
        scales = (0..blocks)
            .map(|at| map[usize::from(tensors[1].bytes[at])] * outer[at / 3] + 0.3)
            .collect();
    }
    let map = tensors[2].values();
    let codes = tensors[0].bytes.iter().flat_map(|pair| [pair >> 4, pair & 15]).take(count);
    let values = codes.enumerate().map(|(at, code)| map[usize::from(code)] * scales[at / 64]);
    let values = Some(Stored::floats("m.weight", "F32", shape, &Vec::from_iter(values)));
    tensors.push(state(table, &json));
    let layout = if table == "nf4" { "bitsandbytes NF4" } else { "bitsandbytes FP4" };
    let config =
        json!({"quant_method": "bitsandbytes", "load_in_4bit": true, "load_in_8bit": false});
    Case { layout, config, tensors, block: [1, 64], values }
}

pub(crate) fn llm_int8([rows, columns]: [usize; 2]) -> Case {
    let config = json!({"quant_method": "bitsandbytes", "load_in_8bit": true});
    let list = format!("m.weight:I8:{rows}x{columns} m.SCB:F32:{rows}");
    let mut case = Case::new("bitsandbytes LLM.int8", &config, &list, [1, ALL]);
    let (codes, scales) = (case.tensors[0].bytes.iter().enumerate(), case.tensors[1].values());
    let values =
        codes.map(|(at, &code)| f32::from(code as i8) * scales[at / columns] * (1.0 / 127.0));
    case.values =
        Some(Stored::floats("m.weight", "F32", &[rows, columns], &Vec::from_iter(values)));
    case.tensors.push(Stored::new("m.weight_format", "U8", &[], vec![0]));
    case
}

/// Two experts, the second of which has the first one's rows in reverse.
fn stacked(bits: usize) -> Case {
    let [first, mut second] =
        [(); 2].map(|()| Integers::random(bits, [9, 96], 32, Groups::Unstated));
    second.codes.reverse();
    second.zeros.reverse();
    let [mut case, other] = [first, second].map(|expert| expert.compressed("I32", Some("I32")));
    let seconds = other.tensors[..3].iter().chain(&other.values);
    for (tensor, other) in case.tensors[..3].iter_mut().chain(&mut case.values).zip(seconds) {
        tensor.shape.insert(0, 2);
        tensor.bytes.extend(&other.bytes);
    }
    case.tensors[3] = numbers("m.weight_shape", &[2, 9, 96]);
    case
}

pub(crate) fn integer_cases() -> Vec<Case> {
    use Groups::{Natural, Random, Shuffled, Unstated};
    let weight = Integers::random;
    vec![
        weight(4, [5, 64], 32, Unstated).compressed("I32", None),
        weight(4, [11, 75], 25, Natural).compressed("I32", Some("I32")),
        weight(8, [5, 7], ALL, Unstated).compressed("I32", Some("I32")),
        weight(3, [13, 96], 32, Unstated).compressed("I32", Some("I32")),
        weight(2, [5, 64], 16, Shuffled).compressed("I32", None),
        weight(5, [5, 64], 16, Unstated).compressed("I32", None),
        weight(4, [5, 64], 32, Unstated).compressed("I32", Some("I8")),
        weight(8, [5, 7], ALL, Unstated).compressed("I8", None),
        weight(8, [5, 24], 8, Shuffled).compressed("I8", Some("I8")),
        stacked(3),
        weight(4, [16, 64], 32, Natural).gptq("gptq"),
        weight(4, [16, 80], 32, Shuffled).gptq("gptq"),
        weight(2, [16, 64], ALL, Unstated).gptq("gptq"),
        weight(3, [32, 96], 32, Random).gptq("gptq"),
        weight(8, [4, 64], 16, Shuffled).gptq("gptq_v2"),
        weight(3, [32, 64], 32, Unstated).gptq("gptq_v2"),
        weight(4, [24, 48], 16, Unstated).awq(),
        bitsandbytes("nf4", "U8", &[7, 50], false),
        bitsandbytes("nf4", "BF16", &[9, 51], true),
        bitsandbytes("fp4", "U8", &[3, 5, 21], true),
        llm_int8([5, 7]),
    ]
}

/// Floats under the names that other tools give them.
pub(crate) fn renamed_cases() -> Vec<Case> {
    let method = |name: &str| json!({"quant_method": name});
    let modelopt =
        |algorithm: &str| json!({"quant_method": "modelopt_fp4", "quant_algo": algorithm});
    let by_text =
        compressed("float-quantized", 8, json!({"strategy": "block", "block_structure": "4x8"}));
    let mixed = &modelopt("MIXED_PRECISION");
    #[rustfmt::skip]
    let cases = [
        ("FBGEMM FP8", &method("fbgemm_fp8"), "m.weight:F8_E4M3:5x7 m.weight_scale:F32:5x1 m.input_scale_ub:F32:1", [1, ALL]),
        ("MiniMax MXFP8", &method("mxfp8"), "m.weight:F8_E4M3:3x64 m.weight_scale_inv:U8:3x2", [1, 32]),
        ("ModelOpt MXFP8", &modelopt("MXFP8"), "m.weight:F8_E4M3:3x64 m.weight_scale:U8:3x2", [1, 32]),
        ("ModelOpt MXFP8", mixed, "m.weight:F8_E4M3:3x64 m.weight_scale_inv:U8:3x2", [1, 32]),
        ("ModelOpt FP8", &modelopt("FP8_PB_WO"), "m.weight:F8_E4M3:130x257 m.weight_scale:F32:2x1x3x1", [128; 2]),
        ("ModelOpt FP8", mixed, "m.weight:F8_E4M3:130x9 m.weight_scale_inv:F32:2x1", [128; 2]),
        ("ModelOpt fused FP8", &modelopt("FP8"), "m.up:F8_E4M3:3x5x7 m.up_weight_scale:F32: m.up_input_scale:F32:", [ALL; 2]),
        ("DeepSeek V4.1 FP8 embedding", &fp8([32, 32]), "m.engram.embed.weight:F8_E4M3:5x64 m.engram.embed.scale:F8_E8M0:5x2", [1, 32]),
        ("Mistral FP8", &json!({"qformat_weight": "fp8_e4m3"}),
            "m.weight:F8_E4M3:5x7 m.qscale_weight:BF16: m.qscale_act:BF16: kv_fake_quantizer.qscale_act:BF16:", [ALL; 2]),
        ("ComfyUI FP8", &Value::Null, "m.weight:F8_E4M3:5x7 m.weight_scale:F32:5x1 scaled_fp8:F8_E4M3:0", [1, ALL]),
        ("compressed-tensors FP8", &by_text, "m.weight:F8_E4M3:9x16 m.weight_scale:F32:3x2", [4, 8]),
    ];
    let mut cases = Vec::from(
        cases.map(|(layout, config, list, block)| Case::new(layout, config, list, block)),
    );

    let lists = [
        "m.weight:U8:3x5x16 m.weight_scale:F8_E4M3:3x5x2 m.weight_scale_2:F32:3",
        "m.up:U8:3x5x16 m.up_weight_scale:F8_E4M3:3x5x2 m.up_weight_scale_2:F32:3",
    ];
    for mut case in lists.map(|list| Case::new("ModelOpt NVFP4", &modelopt("NVFP4"), list, [1, 16]))
    {
        let [codes, scales, globals] = [0, 1, 2].map(|part| case.tensors[part].values());
        let values = codes.iter().zip(scale_indices(&[3, 5, 32], [1, 16]));
        let values =
            Vec::from_iter(values.map(|(code, at)| code * (scales[at] * globals[at / 10])));
        case.values = Some(Stored::floats(&case.tensors[0].name, "F32", &[3, 5, 32], &values));
        cases.push(case);
    }

    let list = "m.up.blocks:U8:2x5x3x16 m.up.scales:U8:2x5x3";
    let mut case = Case::new("gpt-oss original MXFP4", &Value::Null, list, [1, 32]);
    let (codes, scales) = (case.tensors[0].values().into_iter(), case.tensors[1].values());
    let values = Vec::from_iter(codes.enumerate().map(|(at, code)| code * scales[at / 32]));
    case.values = Some(Stored::floats("m.up", "F32", &[2, 5, 96], &values));
    cases.push(case);
    cases
}
