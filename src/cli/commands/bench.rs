//! `lanecast bench`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::{Backend, Bf16, CastTo, Converter, Endian, F8E4M3, F16, Float, Report};
use anyhow::Result;
use serde::Serialize;

use super::verify::compare_backends;
use crate::cli::terminal::{print, print_json};

/// One size for the L1 cache and one for memory.
const SIZES: [usize; 2] = [2048, 1 << 24];
const TIME_FOR_A_ROW: Duration = Duration::from_millis(400);
const SWAPPED: Endian = if cfg!(target_endian = "big") { Endian::Little } else { Endian::Big };

/// The serialised names are promised to scripts: never change one.
#[derive(Serialize)]
struct Row {
    operation: &'static str,
    values: usize,
    /// memcpy, and then each backend.
    gb_per_second: serde_json::Map<String, serde_json::Value>,
}

/// Bell-shaped around zero, as trained weights are.
fn weights<S: Float>(count: usize) -> Vec<S> {
    let weight = |index: u64| {
        let bytes = index.wrapping_mul(0x9E37_79B9_7F4A_7C15).to_le_bytes();
        let sum: f64 = bytes.into_iter().map(|byte| f64::from(byte) - 127.5).sum();
        Converter::new().convert_one(sum / 9973.0)
    };
    let pattern: Vec<S> = (0..1 << 16).map(weight).collect();
    pattern.into_iter().cycle().take(count).collect()
}

fn measure<S: CastTo<D>, D>(operation: &'static str, src: &[S], order: Endian) -> Result<Row> {
    let run = |backend, dst: &mut [u8]| {
        Converter::new().with_backend(backend).encode::<S, D>(black_box(src), order, dst)
    };
    let output = src.len() * size_of::<D>();
    compare_backends(operation, output, |backend, dst| {
        run(backend, dst).map(|()| Report::default())
    })?;

    // memcpy reads and writes as many bytes in all as the operation does.
    let moved = size_of_val(src) + output;
    let (original, mut dst) = (vec![1u8; moved / 2], vec![1u8; output.max(moved / 2)]);
    let repeats = (4 << 20) / moved + 1;
    let contenders = [None].into_iter().chain(Backend::available().map(Some));
    let mut best: Vec<(Option<Backend>, Duration)> =
        contenders.map(|who| (who, Duration::MAX)).collect();
    // Contenders take turns, so that other work on the machine disturbs them alike.
    let start = Instant::now();
    while start.elapsed() < TIME_FOR_A_ROW {
        for (who, best) in &mut best {
            let sample = Instant::now();
            for _ in 0..repeats {
                match *who {
                    Some(backend) => run(backend, black_box(&mut dst[..output]))?,
                    None => black_box(&mut dst[..moved / 2]).copy_from_slice(&original),
                }
            }
            *best = sample.elapsed().min(*best);
        }
    }
    let speed = |(who, time): (Option<Backend>, Duration)| {
        (
            who.map_or("memcpy", Backend::name).into(),
            ((moved * repeats) as f64 / time.as_secs_f64() / 1e9).into(),
        )
    };
    Ok(Row { operation, values: src.len(), gb_per_second: best.into_iter().map(speed).collect() })
}

pub(crate) fn run(json: bool) -> Result<()> {
    // `encode` in native order runs the kernels of `convert`, and in the other those of `swap_bytes`.
    let operations: [fn(usize) -> Result<Row>; 11] = [
        |count| measure::<f32, Bf16>("f32 to bf16", &weights(count), Endian::NATIVE),
        |count| measure::<f32, F16>("f32 to f16", &weights(count), Endian::NATIVE),
        |count| measure::<Bf16, f32>("bf16 to f32", &weights(count), Endian::NATIVE),
        |count| measure::<F16, f32>("f16 to f32", &weights(count), Endian::NATIVE),
        |count| measure::<f32, F8E4M3>("f32 to f8e4m3", &weights(count), Endian::NATIVE),
        |count| measure::<Bf16, F8E4M3>("bf16 to f8e4m3", &weights(count), Endian::NATIVE),
        |count| measure::<F8E4M3, f32>("f8e4m3 to f32", &weights(count), Endian::NATIVE),
        |count| measure::<F8E4M3, Bf16>("f8e4m3 to bf16", &weights(count), Endian::NATIVE),
        |count| measure::<F16, F16>("16-bit swap", &weights(count), SWAPPED),
        |count| measure::<f32, f32>("32-bit swap", &weights(count), SWAPPED),
        |count| measure::<f64, f64>("64-bit swap", &weights(count), SWAPPED),
    ];
    let table = |line: String| if json { Ok(()) } else { print(line) };
    let names: String = Backend::available().map(|backend| format!("{backend:>11}")).collect();
    table("GB/s, read plus written, on one thread".into())?;
    table(format!("{:<15}{:>9}{:>11}{names}", "operation", "values", "memcpy"))?;

    let mut rows = Vec::new();
    for (count, operation) in
        SIZES.into_iter().flat_map(|count| operations.map(|operation| (count, operation)))
    {
        let row = operation(count)?;
        let speeds = row.gb_per_second.values().filter_map(serde_json::Value::as_f64);
        let cells: String = speeds.map(|speed| format!("{speed:>11.1}")).collect();
        table(format!("{:<15}{:>9}{cells}", row.operation, row.values))?;
        rows.push(row);
    }
    if json {
        print_json(&serde_json::json!({ "best": Backend::best().name(), "results": rows }))
    } else {
        print(format_args!(
            "All backends gave the same bits. lanecast uses {} here.",
            Backend::best()
        ))
    }
}
