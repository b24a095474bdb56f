//! A user's program that calls one conversion, or none, to measure what that adds.

use std::hint::black_box;

use lanecast::Bf16;

fn main() {
    if cfg!(feature = "f32-to-bf16") {
        black_box(lanecast::convert::<f32, Bf16>(black_box(&[]), black_box(&mut [])).is_ok());
    }
    if cfg!(feature = "f64-to-bf16") {
        black_box(lanecast::convert::<f64, Bf16>(black_box(&[]), black_box(&mut [])).is_ok());
    }
}
