//! Between big-endian integers and scaled f32, beside `byteorder` and a plain loop.

use std::cell::RefCell;
use std::hint::black_box;

use byteorder::{BigEndian, ByteOrder};
use lanecast::{Endian, I24, Sample};

use super::{Case, Data, HUGE, L1, L2, weights};

fn case<S: Sample, const N: usize>(
    operation: &'static str,
    values: usize,
    peer: impl Fn(&[u8], f32, f32, &mut [f32]) + 'static,
) -> Case
where
    [u8; N]: bytemuck::Pod,
{
    let (scale, offset) = black_box((0.001, 0.5));
    let mut case = Case::new::<[u8; N], f32>(operation, values, Data::Weights, weights);
    case.add_backends(move |converter, src: &[[u8; N]], dst| {
        converter
            .decode_samples::<S, f32>(src.as_flattened(), Endian::Big, scale, offset, dst)
            .unwrap();
    });
    case.add("byteorder", move |src: &mut [[u8; N]], dst| {
        peer(src.as_flattened(), scale, offset, dst)
    });
    case
}

/// `write` gets an integer that is within the range of `N` bytes.
fn encoding<D: Sample, const N: usize>(
    operation: &'static str,
    values: usize,
    write: impl Fn(&mut [u8], i32) + 'static,
) -> Case
where
    [u8; N]: bytemuck::Pod,
{
    let (scale, offset, limit) = (black_box(1e-5), black_box(0.001), (1 << (8 * N - 1)) as f32);
    let mut case = Case::new::<f32, [u8; N]>(operation, values, Data::Weights, weights);
    case.add_backends(move |converter, src, dst: &mut [[u8; N]]| {
        let bytes = dst.as_flattened_mut();
        converter.encode_samples::<f32, D>(src, Endian::Big, scale, offset, bytes).unwrap();
    });
    case.add("byteorder", move |src: &mut [f32], dst: &mut [[u8; N]]| {
        for (x, bytes) in src.iter().zip(dst) {
            write(
                bytes,
                ((x - offset) / scale).round_ties_even().clamp(-limit, limit - 1.0) as i32,
            );
        }
    });
    case
}

pub(super) fn all() -> impl Iterator<Item = Case> {
    [L1, L2, HUGE / 4].into_iter().flat_map(|values| {
        let integers = RefCell::new(Vec::new());
        [
            case::<i16, 2>("samples, i16", values, move |bytes, scale, offset, dst| {
                let integers = &mut *integers.borrow_mut();
                integers.resize(dst.len(), 0);
                BigEndian::read_i16_into(bytes, integers);
                dst.iter_mut()
                    .zip(&*integers)
                    .for_each(|(to, &x)| *to = f32::from(x) * scale + offset);
            }),
            // `byteorder` has no call for a slice of these.
            case::<I24, 3>("samples, 24 bits", values, |bytes, scale, offset, dst| {
                let integers = bytes.chunks_exact(3).map(BigEndian::read_i24);
                dst.iter_mut().zip(integers).for_each(|(to, x)| *to = x as f32 * scale + offset);
            }),
            encoding::<i8, 1>("samples, to i8", values, |bytes, x| bytes[0] = x as u8),
            encoding::<i16, 2>("samples, to i16", values, |bytes, x| {
                BigEndian::write_i16(bytes, x as i16)
            }),
            encoding::<I24, 3>("samples, to 24 bits", values, BigEndian::write_i24),
        ]
    })
}
