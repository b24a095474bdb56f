//! What a user would call or write instead, for each operation that has such a peer.

use std::cell::RefCell;
use std::hint::black_box;

use bytemuck::Pod;
use byteorder::{BigEndian, ByteOrder};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use lanecast::{Bf16, F8E4M3, F16, Float};

use super::Case;

/// The byte order that is not this CPU's.
#[cfg(target_endian = "little")]
type Foreign = byteorder::BigEndian;
#[cfg(target_endian = "big")]
type Foreign = byteorder::LittleEndian;

pub(super) fn add(case: &mut Case) {
    let (scale, offset) = black_box((0.001, 0.5));
    match &*case.operation.clone() {
        "f32 to bf16" => case.add("half", |src, dst: &mut [bf16]| dst.convert_from_f32_slice(src)),
        "bf16 to f32" => case.add("half", |src: &mut [bf16], dst| src.convert_to_f32_slice(dst)),
        // `half` has a software path of its own only for f16; its bf16 code is the same everywhere.
        "f32 to f16" => {
            case.add("half", |src, dst: &mut [f16]| dst.convert_from_f32_slice(src));
            case.add("half, software", each(f16::from_f32_const));
        }
        "f16 to f32" => {
            case.add("half", |src: &mut [f16], dst| src.convert_to_f32_slice(dst));
            case.add("half, software", each(f16::to_f32_const));
        }
        "f64 to bf16" => case.add("half", |src, dst: &mut [bf16]| dst.convert_from_f64_slice(src)),
        "f64 to f16" => case.add("half", |src, dst: &mut [f16]| dst.convert_from_f64_slice(src)),
        "f64 to f32" => case.add("as", each(|x: f64| x as f32)),
        "f32 to f64" => case.add("as", each(|x: f32| f64::from(x))),
        "16-bit swap" => case.add("byteorder", swapping(Foreign::read_u16_into)),
        "32-bit swap" => case.add("byteorder", swapping(Foreign::read_u32_into)),
        "64-bit swap" => case.add("byteorder", swapping(Foreign::read_u64_into)),
        "fields, 8 + 4 + 4 + 1 + 2 bytes" => case.add("a plain loop", swap_records),
        "samples, i8" => case.add("byteorder", each(move |x: i8| f32::from(x) * scale + offset)),
        "samples, i16" => {
            let integers = RefCell::new(vec![]);
            case.add("byteorder", move |src: &mut [[u8; 2]], dst: &mut [f32]| {
                let integers = &mut *integers.borrow_mut();
                integers.resize(dst.len(), 0);
                BigEndian::read_i16_into(src.as_flattened(), integers);
                each(|x: i16| f32::from(x) * scale + offset)(integers, dst);
            })
        }
        // `byteorder` has no call for a slice of these.
        "samples, 24 bits" => case.add(
            "byteorder",
            each(move |x: [u8; 3]| BigEndian::read_i24(&x) as f32 * scale + offset),
        ),
        "samples, to i8" => case.add("byteorder", encoding::<1>(|bytes, x| bytes[0] = x as u8)),
        "samples, to i16" => {
            case.add("byteorder", encoding::<2>(|bytes, x| BigEndian::write_i16(bytes, x as i16)))
        }
        "samples, to 24 bits" => case.add("byteorder", encoding::<3>(BigEndian::write_i24)),
        "transposed, f32 to f16" => add_plain::<f32, F16>(case),
        "transposed, bf16 to f32" => add_plain::<Bf16, f32>(case),
        "transposed, f32 to f64" => add_plain::<f32, f64>(case),
        "transposed, bf16 to f8e4m3" => add_plain::<Bf16, F8E4M3>(case),
        "transposed, f8e4m3 to bf16" => add_plain::<F8E4M3, Bf16>(case),
        _ => {}
    }
}

/// The plain loop that a user would write around `convert`.
fn each<S: Copy, D>(convert: impl Fn(S) -> D) -> impl Fn(&mut [S], &mut [D]) {
    move |src, dst| src.iter().zip(dst).for_each(|(&from, to)| *to = convert(from))
}

fn swapping<T: Pod>(read: impl Fn(&[u8], &mut [T])) -> impl Fn(&mut [T], &mut [T]) {
    move |src, dst| read(bytemuck::cast_slice(src), dst)
}

fn swap_records(src: &mut [[u8; 19]], dst: &mut [[u8; 19]]) {
    for (from, to) in src.iter().zip(dst) {
        to[..8].copy_from_slice(&u64::from_be_bytes(from[..8].try_into().unwrap()).to_le_bytes());
        for at in [8, 12] {
            to[at..at + 4].copy_from_slice(
                &u32::from_be_bytes(from[at..at + 4].try_into().unwrap()).to_le_bytes(),
            );
        }
        to[16..].copy_from_slice(&[from[16], from[18], from[17]]);
    }
}

/// `write` gets an integer that is within the range of `N` bytes.
fn encoding<const N: usize>(write: impl Fn(&mut [u8], i32)) -> impl Fn(&mut [f32], &mut [[u8; N]]) {
    let (scale, offset, limit) = (black_box(1e-5), black_box(0.001), (1 << (8 * N - 1)) as f32);
    move |src, dst| {
        for (x, bytes) in src.iter().zip(dst) {
            write(
                bytes,
                ((x - offset) / scale).round_ties_even().clamp(-limit, limit - 1.0) as i32,
            );
        }
    }
}

/// The same conversion with no transposing.
fn add_plain<S: Float + Pod, D: Float + Pod>(case: &mut Case) {
    case.add("plain", |src: &mut [S], dst: &mut [D]| lanecast::convert(src, dst).unwrap());
}
