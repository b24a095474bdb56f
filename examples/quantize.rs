//! Quantises the F32 weight matrices of a safetensors file to FP8 blocks and to MXFP4, and prints
//! each format's speed and relative error.
//!
//! `cargo run --release --example quantize -- model.safetensors`

use std::error::Error;
use std::time::{Duration, Instant};

use lanecast::{Backend, BlockCode, BlockScale, Blocks, Converter, E8M0, Endian, F4x2, F8E4M3};
use safetensors::{Dtype, SafeTensors};

struct Matrix {
    shape: [usize; 2],
    values: Vec<f32>,
}

fn round_trip<Q: BlockCode + Default, C: BlockScale + Default>(
    name: &str,
    matrices: &[Matrix],
    block: [usize; 2],
    values_in_a_code: usize,
) -> Result<(), lanecast::Error> {
    let (mut there, mut back) = (Duration::ZERO, Duration::ZERO);
    let (mut count, mut bytes, mut squared_errors, mut squares) = (0, 0, 0.0, 0.0);
    let (mut codes, mut scales, mut restored) = (Vec::new(), Vec::new(), Vec::new());
    for Matrix { shape, values } in matrices {
        let blocks = Blocks::new(*shape, block)?;
        codes.resize(values.len() / values_in_a_code, Q::default());
        scales.resize(blocks.scale_shape().iter().product(), C::default());
        restored.clone_from(values);

        let start = Instant::now();
        Converter::new().quantize(values, blocks, &mut codes, &mut scales)?;
        there += start.elapsed();
        let start = Instant::now();
        Converter::new().dequantize(&codes, &scales, blocks, &mut restored)?;
        back += start.elapsed();

        count += values.len();
        bytes += size_of_val(&*codes) + size_of_val(&*scales);
        for (&value, &restored) in values.iter().zip(&restored) {
            squared_errors += f64::from(value - restored).powi(2);
            squares += f64::from(value).powi(2);
        }
    }
    let [there, back] = [there, back].map(|time| count as f64 / time.as_secs_f64() / 1e9);
    println!(
        "{name}: relative error {:.4}, {:.2} bits a value; \
         billions of values a second: {there:.1} to quantise, {back:.1} to dequantise",
        (squared_errors / squares).sqrt(),
        8.0 * bytes as f64 / count as f64,
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: quantize MODEL.safetensors")?;
    let file = std::fs::read(path)?;
    let mut matrices = Vec::new();
    for (_, tensor) in SafeTensors::deserialize(&file)?.iter() {
        if let (Dtype::F32, &[rows, columns]) = (tensor.dtype(), tensor.shape())
            && columns % 2 == 0
        {
            let mut values = vec![0f32; rows * columns];
            lanecast::decode::<f32, f32>(tensor.data(), Endian::Little, &mut values)?;
            matrices.push(Matrix { shape: [rows, columns], values });
        }
    }

    let count: usize = matrices.iter().map(|matrix| matrix.values.len()).sum();
    if count == 0 {
        return Err("the file has no F32 matrix with an even number of columns".into());
    }
    println!("{count} values in {} matrices, on {}", matrices.len(), Backend::best());
    round_trip::<F8E4M3, f32>("FP8, 128 × 128", &matrices, [128, 128], 1)?;
    round_trip::<F4x2, E8M0>("MXFP4", &matrices, [1, 32], 2)?;
    Ok(())
}
