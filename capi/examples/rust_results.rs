//! Prints what `tests/engine.cpp` must print: digests of the results of the Rust API on the same input.

use lanecast::ggml::{self, BlockType};
use lanecast::{
    Arithmetic, Bf16, BlockEncoding, Code, Converter, Dtype, Endian, Error, F16, Format,
    GlobalScale, I24, Piece, Quantized, Rounding, Sample, ScaleRule, ScaleType, U24,
};

const SHAPE: [u64; 3] = [2, 37, 96];
const COUNT: usize = 2 * 37 * 96;

/// FNV-1a.
fn print(name: &str, bytes: &[u8]) {
    let digest = bytes
        .iter()
        .fold(2_166_136_261u32, |sum, &byte| (sum ^ u32::from(byte)).wrapping_mul(16_777_619));
    println!("{name} {digest:08x}");
}

fn noise() -> impl Iterator<Item = u32> {
    std::iter::successors(Some(1u32), |x| {
        Some(x.wrapping_mul(1_664_525).wrapping_add(1_013_904_223))
    })
    .skip(1)
}

fn bytes(count: usize) -> Vec<u8> {
    noise().map(|x| (x >> 24) as u8).take(count).collect()
}

fn values() -> Vec<f32> {
    noise().map(|x| (x.cast_signed() >> 12) as f32 / 65536.0).take(COUNT).collect()
}

fn blocks(
    name: &str,
    encoding: BlockEncoding,
    scale: ScaleType,
    has_zeros: bool,
) -> Result<(), Error> {
    let (converter, piece) = (Converter::new(), Piece::new(encoding, &SHAPE)?);
    let count = piece.scales().end as usize;
    let (mut codes, mut scales) =
        (bytes(piece.codes().end as usize), vec![0x3Cu8; count * scale.size()]);
    if name != "table" {
        let from = Format::new(Dtype::F32, Endian::NATIVE);
        converter.quantize_bytes(
            &piece,
            bytemuck::cast_slice(&values()),
            from,
            &mut codes,
            &mut scales,
        )?;
    }
    let zeros = Vec::from_iter(bytes(count).into_iter().map(|byte| byte & 15));
    let (stored, mut halves) = (Quantized::new(&codes, &scales), vec![0u8; 2 * COUNT]);
    let stored = if has_zeros { stored.with_zeros(&zeros) } else { stored };
    let (truncating, to) =
        (converter.with_rounding(Rounding::TowardZero), Format::new(Dtype::F16, Endian::Big));
    let report = truncating.dequantize_bytes_with_report(&piece, stored, &mut halves, to)?;
    print(&format!("{name} {}", report.inexact), &[codes, scales, halves].concat());
    Ok(())
}

fn samples<S: Sample, F: Arithmetic + bytemuck::Pod>(
    name: &str,
    width: usize,
) -> Result<(), Error> {
    let [scale, offset, other] =
        [0.1, 3.0, 0.07].map(|value: f64| Converter::new().convert_one(value));
    let (mut bytes, mut floats) = (bytes(2500 * width), vec![F::zeroed(); 2500]);
    lanecast::decode_samples::<S, F>(&bytes, Endian::Big, scale, offset, &mut floats)?;
    lanecast::encode_samples::<F, S>(&floats, Endian::Little, other, offset, &mut bytes)?;
    print(name, &[bytemuck::cast_slice(&floats), &bytes[..]].concat());
    Ok(())
}

fn main() -> Result<(), Error> {
    let float = |dtype| ScaleType::Float(Format::new(dtype, Endian::NATIVE));
    let table = Code::Table {
        values: std::array::from_fn(|code| code as f32 / 3.0 - 2.0),
        high_first: true,
    };
    let (max, search, all) = (ScaleRule::Ocp, ScaleRule::Search, u64::MAX);
    let big_f16 = ScaleType::Float(Format::new(Dtype::F16, Endian::Big));
    for (name, code, scale, block, rule, global) in [
        ("fp8", Code::F8E4M3, float(Dtype::F32), [16, 64], max, None),
        ("tensor", Code::F8E5M2Fnuz, float(Dtype::F64), [all, all], max, None),
        ("mxfp4", Code::F4x2, ScaleType::E8M0, [1, 32], ScaleRule::RoundUp, None),
        (
            "nvfp4",
            Code::F4x2,
            float(Dtype::F8E4M3),
            [1, 16],
            search,
            Some(GlobalScale::Divide(192.0)),
        ),
        ("int8", Code::I8, float(Dtype::Bf16), [1, all], max, Some(GlobalScale::Multiply(0.3))),
        ("uint8", Code::U8, big_f16, [all, 1], max, None),
        ("int4", Code::U4x2, float(Dtype::F16), [1, 32], search, None),
        ("table", table, float(Dtype::Bf16), [1, 64], max, None),
    ] {
        let plain = BlockEncoding::new(code, scale, block).with_scale_rule(rule);
        blocks(
            name,
            global.map_or(plain, |global| plain.with_global_scale(global)),
            scale,
            name == "int4",
        )?;
    }

    let (mut halves, mut brains) = (vec![F16::ZERO; COUNT], vec![Bf16::ZERO; COUNT]);
    lanecast::convert_transposed(&values(), [74, 96], &mut halves)?;
    Converter::new().with_rounding(Rounding::TowardZero).convert_transposed(
        &values(),
        [74, 96],
        &mut brains,
    )?;
    print("transposed f16", bytemuck::cast_slice(F16::slice_to_bits(&halves)));
    print("transposed bf16", bytemuck::cast_slice(Bf16::slice_to_bits(&brains)));

    macro_rules! each_sample {
        ($($type:ident $name:literal $width:literal)*) => {$(
            samples::<$type, f32>(concat!($name, " f32"), $width)?;
            samples::<$type, f64>(concat!($name, " f64"), $width)?;
        )*};
    }
    each_sample!(i8 "i8" 1 u8 "u8" 1 i16 "i16" 2 u16 "u16" 2 I24 "i24" 3 i32 "i32" 4 u32 "u32" 4 U24 "u24" 3);

    let importance = Vec::from_iter((0..512).map(|at| (at % 7) as f32));
    for block_type in [BlockType::Q4_0, BlockType::Q8_0, BlockType::Q4K, BlockType::IQ4XS] {
        let (mut blocks, mut halves) =
            (vec![0u8; 1536 / block_type.values() * block_type.bytes()], [F16::ZERO; 1536]);
        ggml::quantize(&values()[..1536], block_type, Some(&importance), &mut blocks)?;
        ggml::dequantize(&blocks, block_type, &mut halves)?;
        print(
            &format!("ggml {}", block_type.number()),
            bytemuck::cast_slice(F16::slice_to_bits(&halves)),
        );
    }

    let floats = [
        Dtype::F64,
        Dtype::F32,
        Dtype::F16,
        Dtype::Bf16,
        Dtype::F8E4M3,
        Dtype::F8E5M2,
        Dtype::F8E4M3Fnuz,
        Dtype::F8E5M2Fnuz,
    ];
    floats.iter().for_each(|dtype| println!("{dtype} {}", dtype.size()));
    lanecast::Backend::available().for_each(|backend| println!("{backend}"));
    println!("{}", env!("CARGO_PKG_VERSION"));
    Ok(())
}
