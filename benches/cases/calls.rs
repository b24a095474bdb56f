//! Options, threads and the other ways to make a call, beside the plain one.

use std::hint::black_box;
use std::ops::{Add, Div, Mul, Sub};

use bytemuck::Pod;
use half::bf16;
use lanecast::{Bf16, Converter, Endian, F8E4M3, F16, Float, NanPolicy, Overflow, Rounding};
use rayon::prelude::*;

use super::{Case, Data, HUGE, L1, L2, weights, weights_of};

/// Each option by itself, and a report, beside the plain call.
fn options<S: Float + Pod, D: Float + Pod>(operation: &'static str, values: usize) -> Case {
    let mut case = Case::new::<S, D>(operation, values, Data::Weights, weights_of::<S>);
    let plain = Converter::new();
    for (name, converter) in [
        ("lanecast", plain),
        ("saturation", plain.with_overflow(Overflow::Saturate)),
        ("a rounding direction", plain.with_rounding(Rounding::TowardNegative)),
        ("a NaN policy", plain.with_nan(NanPolicy::CANONICAL)),
    ] {
        case.add(name, move |src: &mut [S], dst: &mut [D]| converter.convert(src, dst).unwrap());
    }
    case.add("a report", move |src: &mut [S], dst: &mut [D]| {
        black_box(plain.convert_with_report(src, dst).unwrap());
    });
    case
}

/// The other ways to call one narrowing, beside the plain call.
fn narrowing_calls<D: Float + Pod>(operation: &'static str, values: usize) -> Case {
    // Each value reads the same in both byte orders, so one buffer serves `decode` too.
    let palindromes = || weights().chunks(4).flat_map(|b| [b[3], b[2], b[2], b[3]]).collect();
    let mut case = Case::new::<f32, D>(operation, values, Data::Weights, palindromes);
    let plain = Converter::new();
    for (name, converter) in [("lanecast", plain), ("two threads", plain.with_parallel(true))] {
        case.add(name, move |src: &mut [f32], dst: &mut [D]| converter.convert(src, dst).unwrap());
    }
    case.add("big-endian decode", |src: &mut [f32], dst: &mut [D]| {
        lanecast::decode::<f32, D>(bytemuck::cast_slice(src), Endian::Big, dst).unwrap();
    });
    case.add("big-endian encode", |src: &mut [f32], dst: &mut [D]| {
        lanecast::encode::<f32, D>(src, Endian::Big, bytemuck::cast_slice_mut(dst)).unwrap();
    });
    case.add_sized("two-thread memcpy", values * 3, |src: &mut [u8], dst: &mut [u8]| {
        let half = src.len() / 2;
        src.par_chunks(half)
            .zip(dst.par_chunks_mut(half))
            .for_each(|(src, dst)| dst.copy_from_slice(src));
    });
    case
}

/// By itself, because it overwrites its source. What it leaves there are weights again.
fn in_place_narrowing(values: usize) -> Case {
    let mut case = Case::new::<f32, Bf16>("in place, f32 to bf16", values, Data::Weights, weights);
    case.add("lanecast", |src: &mut [f32], dst: &mut [Bf16]| lanecast::convert(src, dst).unwrap());
    case.add("narrow_in_place", |src: &mut [f32], _: &mut [Bf16]| {
        black_box(Converter::new().narrow_in_place::<f32, Bf16>(src));
    });
    case
}

fn allocating(values: usize) -> Case {
    use half::vec::HalfFloatVecExt;
    let mut case =
        Case::new::<f32, F16>("to a new Vec, f32 to f16", values, Data::Weights, weights);
    case.add("lanecast", |src: &mut [f32], _: &mut [F16]| {
        drop(black_box(lanecast::convert_to_vec::<f32, F16>(src)))
    });
    case.add("half", |src: &mut [f32], _: &mut [F16]| {
        drop(black_box(Vec::<half::f16>::from_f32_slice(src)))
    });
    case
}

fn swap_calls(values: usize) -> Case {
    let mut case = Case::new::<u32, u32>("calls, swap", values, Data::Weights, weights);
    case.add("lanecast", |src: &mut [u32], dst| lanecast::swap_bytes(src, dst).unwrap());
    case.add_sized("16 bytes", values / 4, |src: &mut [u128], dst| {
        lanecast::swap_bytes(src, dst).unwrap()
    });
    case.add("in place", |_: &mut [u32], dst: &mut [u32]| lanecast::swap_bytes_in_place(dst));
    case
}

/// One operator of bf16 in a plain loop, on neighbouring weights.
fn arithmetic(
    operation: &'static str,
    ours: impl Fn(Bf16, Bf16) -> Bf16 + 'static,
    theirs: impl Fn(half::bf16, half::bf16) -> half::bf16 + 'static,
) -> Case {
    fn pairwise<T: Copy>(operator: impl Fn(T, T) -> T) -> impl Fn(&mut [T], &mut [T]) {
        move |src, dst| {
            dst.iter_mut()
                .zip(src.iter().zip(&src[1..]))
                .for_each(|(to, (&a, &b))| *to = operator(a, b))
        }
    }
    let mut case = Case::new::<Bf16, Bf16>(operation, L1, Data::Weights, weights_of::<Bf16>);
    case.add("lanecast", pairwise(ours));
    case.add("half", pairwise(theirs));
    case
}

pub(super) fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    for values in [L1, L2, HUGE / 4] {
        cases.extend([
            options::<f32, Bf16>("options, f32 to bf16", values),
            options::<f32, F16>("options, f32 to f16", values),
            options::<f32, F8E4M3>("options, f32 to f8e4m3", values),
            options::<Bf16, f32>("options, bf16 to f32", values),
            options::<F16, f32>("options, f16 to f32", values),
            narrowing_calls::<Bf16>("calls, f32 to bf16", values),
            narrowing_calls::<F16>("calls, f32 to f16", values),
            in_place_narrowing(values),
            swap_calls(values),
            allocating(values),
        ]);
    }
    cases.extend([
        arithmetic("arithmetic, a + b", Bf16::add, bf16::add),
        arithmetic("arithmetic, a - b", Bf16::sub, bf16::sub),
        arithmetic("arithmetic, a * b", Bf16::mul, bf16::mul),
        arithmetic("arithmetic, a / b", Bf16::div, bf16::div),
    ]);
    cases
}
