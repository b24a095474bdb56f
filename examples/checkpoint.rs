//! Converts the F32 tensors of a safetensors file to bf16 and to f16 on the best backend, and
//! prints the CRC-32 of each result.
//!
//! `cargo run --release --example checkpoint -- model.safetensors`

use std::error::Error;
use std::time::{Duration, Instant};

use lanecast::{Backend, Bf16, Endian, F16, Float};
use safetensors::{Dtype, SafeTensors};

fn convert<D: Float + Default>(name: &str, tensors: &[&[u8]]) -> Result<(), lanecast::Error> {
    let (mut digest, mut time) = (crc32fast::Hasher::new(), Duration::ZERO);
    let (mut values, mut bytes) = (Vec::new(), Vec::new());
    for tensor in tensors {
        values.resize(tensor.len() / 4, D::default());
        let start = Instant::now();
        // A tensor's bytes may lie at any address, so they are decoded and not cast to `&[f32]`.
        lanecast::decode::<f32, D>(tensor, Endian::Little, &mut values)?;
        time += start.elapsed();

        bytes.resize(size_of_val(&values[..]), 0);
        lanecast::encode::<D, D>(&values, Endian::Little, &mut bytes)?;
        digest.update(&bytes);
    }
    println!("{name}: crc32 {:08x} in {time:.1?}", digest.finalize());
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: checkpoint MODEL.safetensors")?;
    let file = std::fs::read(path)?;
    let model = SafeTensors::deserialize(&file)?;
    let singles = model.iter().filter(|(_, tensor)| tensor.dtype() == Dtype::F32);
    let mut tensors: Vec<&[u8]> = singles.map(|(_, tensor)| tensor.data()).collect();
    tensors.sort_by_key(|bytes| bytes.as_ptr());

    let values: usize = tensors.iter().map(|bytes| bytes.len() / 4).sum();
    println!("{values} values in {} F32 tensors, on {}", tensors.len(), Backend::best());
    convert::<Bf16>("bf16", &tensors)?;
    convert::<F16>("f16", &tensors)?;
    Ok(())
}
