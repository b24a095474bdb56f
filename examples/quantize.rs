//! Quantises the F32 weight matrices of a safetensors file in several formats, with and without the
//! search for the best scales, and prints each one's relative error and speed.
//!
//! `cargo run --release --example quantize -- model.safetensors`

use std::error::Error;
use std::time::{Duration, Instant};

use lanecast::{
    Backend, BlockEncoding, Code, Converter, Dtype, Endian, Format, GlobalScale, Piece, Quantized,
    ScaleRule, ScaleType,
};
use safetensors::SafeTensors;
use safetensors::tensor::TensorView;

const F32: Format = Format::new(Dtype::F32, Endian::Little);
const E4M3: ScaleType = float(Dtype::F8E4M3);

const fn float(dtype: Dtype) -> ScaleType {
    ScaleType::Float(Format::new(dtype, Endian::Little))
}

fn singles(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

fn round_trip(
    name: &str,
    matrices: &[TensorView<'_>],
    encoding: BlockEncoding,
    scale: ScaleType,
) -> Result<(), lanecast::Error> {
    let (mut there, mut back) = (Duration::ZERO, Duration::ZERO);
    let (mut count, mut bytes, mut squared_errors, mut squares) = (0, 0, 0.0, 0.0);
    let (mut codes, mut scales, mut restored) = (Vec::<u8>::new(), Vec::<u8>::new(), Vec::new());
    for matrix in matrices {
        let (values, shape) = (matrix.data(), [0, 1].map(|axis| matrix.shape()[axis] as u64));
        // E4M3 ends at 448. With 256 as the greatest plain scale, the search has room above it.
        let largest = || singles(values).fold(f32::MIN_POSITIVE, |a, b| a.max(b.abs()));
        let encoding = match scale {
            E4M3 => encoding.with_global_scale(GlobalScale::Multiply(largest() / (6.0 * 256.0))),
            _ => encoding,
        };
        let piece = Piece::new(encoding, &shape)?;
        codes.resize(piece.codes().end as usize, 1);
        scales.resize(piece.scales().end as usize * scale.size(), 1);
        restored.resize(values.len(), 1u8);

        let start = Instant::now();
        Converter::new().quantize_bytes(&piece, values, F32, &mut codes, &mut scales)?;
        there += start.elapsed();
        let start = Instant::now();
        Converter::new().dequantize_bytes(
            &piece,
            Quantized::new(&codes, &scales),
            &mut restored,
            F32,
        )?;
        back += start.elapsed();

        count += piece.values().end;
        bytes += codes.len() + scales.len();
        for (value, restored) in singles(values).zip(singles(&restored)) {
            squared_errors += f64::from(value - restored).powi(2);
            squares += f64::from(value).powi(2);
        }
    }
    let [there, back] = [there, back].map(|time| count as f64 / time.as_secs_f64() / 1e9);
    println!(
        "{name}: relative error {:.4}, {:.2} bits a value; \
         billions of values a second: {there:.2} to quantise, {back:.2} to dequantise",
        (squared_errors / squares).sqrt(),
        8.0 * bytes as f64 / count as f64,
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: quantize MODEL.safetensors")?;
    let file = std::fs::read(path)?;
    let tensors = SafeTensors::deserialize(&file)?;
    let matrices = Vec::from_iter(tensors.iter().map(|(_, tensor)| tensor).filter(|tensor| {
        matches!((tensor.dtype(), tensor.shape()), (safetensors::Dtype::F32, [_, columns]) if columns % 2 == 0)
    }));

    let count: usize = matrices.iter().map(|matrix| matrix.data().len() / 4).sum();
    if count == 0 {
        return Err("the file has no F32 matrix with an even number of columns".into());
    }
    println!("{count} values in {} matrices, on {}", matrices.len(), Backend::best());
    for (name, code, scale, block) in [
        ("FP8, 128 × 128", Code::F8E4M3, float(Dtype::F32), [128, 128]),
        ("INT8 by row", Code::I8, float(Dtype::Bf16), [1, u64::MAX]),
        ("INT4 in 32s", Code::U4x2, float(Dtype::Bf16), [1, 32]),
        ("INT4 in 128s", Code::U4x2, float(Dtype::Bf16), [1, 128]),
        ("NVFP4", Code::F4x2, E4M3, [1, 16]),
        ("MXFP4", Code::F4x2, ScaleType::E8M0, [1, 32]),
    ] {
        let encoding = BlockEncoding::new(code, scale, block);
        round_trip(name, &matrices, encoding, scale)?;
        // The blocks of the other formats are too large for the search.
        if code.values_in_a_byte() == 2 {
            let searched = encoding.with_scale_rule(ScaleRule::Search);
            round_trip(&format!("{name} with the search"), &matrices, searched, scale)?;
        }
    }
    Ok(())
}
