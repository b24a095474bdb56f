//! Prints the first rows of a tensor as plain floats, whether or not the model is quantised.
//!
//! `cargo run --features checkpoint --example print_tensor -- MODEL NAME`

use std::error::Error;

use lanecast::checkpoint::Checkpoint;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, name] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a model folder or a safetensors file, and the name of a tensor".into());
    };
    let model = Checkpoint::open(path)?;
    let tensor = model.tensor(name)?;
    println!("{name}: {} {:?}", tensor.dtype(), tensor.shape());

    let (&rows, rest) = tensor.shape().split_first().ok_or("a scalar has no rows")?;
    let mut values = vec![0f32; rest.iter().product()];
    for row in 0..rows.min(4) {
        tensor.read_rows(row..=row, &mut values)?;
        println!("row {row} starts with {:?}", &values[..values.len().min(6)]);
    }
    model.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}
