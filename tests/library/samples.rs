//! `decode_samples` and `encode_samples`, against the expressions that define them.

use std::mem::MaybeUninit;

use lanecast::{
    Backend, Converter, Dtype, Endian, ErrorKind, Format, I24, Sample, SampleCoding, SampleType,
    U24,
};

use crate::support::sampling_step;

fn integer(bytes: &[u8], order: Endian, signed: bool) -> i64 {
    let mut bytes = bytes.to_vec();
    if order == Endian::Little {
        bytes.reverse();
    }
    let start = if signed && bytes[0] >= 0x80 { -1 } else { 0 };
    bytes.iter().fold(start, |sum, &byte| sum << 8 | i64::from(byte))
}

macro_rules! checker {
    ($name:ident, $float:ident, $nan:expr) => {
        fn $name<S: Sample>(
            converter: Converter,
            bytes: &[u8],
            (width, signed): (usize, bool),
            [scale, offset]: [f64; 2],
        ) {
            let (scale, offset) = (scale as $float, offset as $float);
            for order in [Endian::Big, Endian::Little] {
                let mut padded = vec![7.0; bytes.len() / width + 2];
                let dst = &mut padded[1..][..bytes.len() / width];
                converter.decode_samples::<S, $float>(bytes, order, scale, offset, dst).unwrap();
                let mut room = vec![MaybeUninit::uninit(); dst.len()];
                let same = converter
                    .decode_samples_uninit::<S, $float>(bytes, order, scale, offset, &mut room);
                assert!(
                    same.unwrap().iter().map(|x| x.to_bits()).eq(dst.iter().map(|x| x.to_bits()))
                );
                for (sample, got) in bytes.chunks(width).zip(dst) {
                    let sample_value = integer(sample, order, signed);
                    let want = match width {
                        4 => (sample_value as f64 * f64::from(scale) + f64::from(offset)) as $float,
                        _ => sample_value as $float * scale + offset,
                    };
                    let want = if want.is_nan() { $nan } else { want.to_bits() };
                    assert_eq!(
                        got.to_bits(),
                        want,
                        "{sample:x?} {order:?} × {scale} + {offset}, {converter:?}"
                    );
                }
                assert_eq!([padded[0], padded[padded.len() - 1]], [7.0; 2]);
            }
        }
    };
}
checker!(check_f32, f32, 0x7FC0_0000);
checker!(check_f64, f64, 0x7FF8 << 48);

macro_rules! encoding_checker {
    ($name:ident, $float:ident) => {
        fn $name<D: Sample>(
            converter: Converter,
            values: &[f64],
            (width, signed): (usize, bool),
            [scale, offset]: [f64; 2],
        ) {
            let (scale, offset) = (scale as $float, offset as $float);
            let values =
                Vec::from_iter(values.iter().map(|&value| value as $float * scale + offset));
            let least = if signed { -1i64 << (8 * width - 1) } else { 0 };
            for order in [Endian::Big, Endian::Little] {
                let mut padded = vec![7; values.len() * width + 2];
                let bytes = &mut padded[1..][..values.len() * width];
                converter
                    .encode_samples::<$float, D>(&values, order, scale, offset, bytes)
                    .unwrap();
                let mut room = vec![MaybeUninit::uninit(); bytes.len()];
                let same = converter
                    .encode_samples_uninit::<$float, D>(&values, order, scale, offset, &mut room);
                assert_eq!(same.unwrap(), bytes);
                for (value, got) in values.iter().zip(bytes.chunks(width)) {
                    // `as` saturates, and makes 0 of a NaN.
                    let want = match width {
                        4 => (f64::from(*value) - f64::from(offset)) / f64::from(scale),
                        _ => f64::from((value - offset) / scale),
                    };
                    let want = want.round_ties_even() as i64;
                    assert_eq!(
                        integer(got, order, signed),
                        want.clamp(least, least + (1 << (8 * width)) - 1),
                        "({value} − {offset}) ÷ {scale} to {width} bytes, {order:?}, {converter:?}"
                    );
                }
                assert_eq!([padded[0], padded[padded.len() - 1]], [7; 2]);
            }
        }
    };
}
encoding_checker!(check_from_f32, f32);
encoding_checker!(check_from_f64, f64);

/// Ties and their neighbours around every power of two, which includes the limits of each type.
fn awkward_value(random: &mut fastrand::Rng) -> f64 {
    let power = 2f64.powi(random.i32(-2..35));
    let magnitude = match random.u8(..8) {
        0 => [0.0, f64::NAN, f64::INFINITY, 1e300, 1e-40, 0.49999997][random.usize(..6)],
        1 => power * random.f64(),
        2 => (power * random.f64()).floor() + 0.5,
        3 => power * (1.0 + f64::from(random.i8(-2..3)) * f64::from(f32::EPSILON) / 2.0),
        _ => power + f64::from(random.i8(-7..8)) / 4.0,
    };
    if random.bool() { -magnitude } else { magnitude }
}

pub(crate) fn check_every_type(converter: Converter, count: usize, parameters: [f64; 2]) {
    fn check<S: Sample>(
        converter: Converter,
        count: usize,
        kind: (usize, bool),
        parameters: [f64; 2],
    ) {
        let mut random = fastrand::Rng::with_seed(count as u64);
        let byte = |_| [0, 0x7F, 0x80, 0xFF, random.u8(..), random.u8(..)][random.usize(..6)];
        let bytes = Vec::from_iter((0..=count * kind.0).map(byte));
        check_f32::<S>(converter, &bytes[1..], kind, parameters);
        check_f64::<S>(converter, &bytes[1..], kind, parameters);
        let values = Vec::from_iter((0..count).map(|_| awkward_value(&mut random)));
        check_from_f32::<S>(converter, &values, kind, parameters);
        check_from_f64::<S>(converter, &values, kind, parameters);
    }
    check::<i8>(converter, count, (1, true), parameters);
    check::<u8>(converter, count, (1, false), parameters);
    check::<i16>(converter, count, (2, true), parameters);
    check::<u16>(converter, count, (2, false), parameters);
    check::<I24>(converter, count, (3, true), parameters);
    check::<U24>(converter, count, (3, false), parameters);
    check::<i32>(converter, count, (4, true), parameters);
    check::<u32>(converter, count, (4, false), parameters);
}

fn converters() -> impl Iterator<Item = Converter> {
    Backend::available().map(|backend| Converter::new().with_backend(backend))
}

/// A fused multiplication would change about a quarter of these results.
#[test]
fn every_length_has_the_bits_of_the_expression() {
    for count in (0..70).chain([255, 256, 257, 1027]) {
        converters().for_each(|converter| check_every_type(converter, count, [0.1, -1.0 / 3.0]));
    }
}

#[test]
fn ties_go_to_even_and_the_limits_are_reached() {
    converters()
        .for_each(|converter| check_every_type(converter, 20_000 / sampling_step(), [1.0, 0.0]));
    let (values, mut bytes) = ([2_147_483_648.0, f32::MIN, 2.5, 3.5, f32::NAN], [0; 20]);
    lanecast::encode_samples::<f32, i32>(&values, Endian::Big, 1.0, 0.0, &mut bytes).unwrap();
    assert_eq!(bytes, [i32::MAX, i32::MIN, 2, 4, 0].map(i32::to_be_bytes).as_flattened());
}

/// One NaN or huge value takes its neighbours off the kernel for 8 and 16 bits, so most of these have none.
#[test]
fn one_odd_value_among_ordinary_ones() {
    let mut random = fastrand::Rng::with_seed(31);
    let odd =
        [0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 3e9, -3e9, 2e9, -2e9, 4e4, -4e4, 1e-40];
    let counts = (60..200).chain([16_384 + 70, 40_000]).step_by(sampling_step());
    for (count, odd) in counts.zip(odd.into_iter().cycle()) {
        let parameters = [random.f64() - 0.5, random.choice([0.0, 0.3]).unwrap()];
        let [mut bytes, mut halves] = [600, 140_000].map(|most| {
            Vec::from_iter((0..count).map(|_| f64::from(random.i32(-most..most)) / 2.0))
        });
        let place = random.usize(..count);
        (bytes[place], halves[place]) = (odd, odd);
        for converter in converters() {
            check_from_f32::<i8>(converter, &bytes, (1, true), parameters);
            check_from_f32::<u8>(converter, &bytes, (1, false), parameters);
            check_from_f32::<i16>(converter, &halves, (2, true), parameters);
            check_from_f32::<u16>(converter, &halves, (2, false), parameters);
        }
    }
}

#[test]
fn extreme_parameters_give_one_nan_and_keep_signs() {
    let values =
        [0.0, -0.0, -1.0, 1e-42, 1e-320, 1e38, 1e308, f64::INFINITY, f64::NEG_INFINITY, -f64::NAN];
    for parameters in values.into_iter().flat_map(|scale| values.map(|offset| [scale, offset])) {
        converters().for_each(|converter| check_every_type(converter, 67, parameters));
    }
}

#[test]
#[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
fn a_flushing_cpu_takes_a_subnormal_scale_for_zero() {
    crate::support::flush::while_flushing(|| {
        for converter in converters() {
            let (mut dst, scale) = ([1f32; 99], std::hint::black_box(f32::from_bits(9)));
            converter
                .decode_samples::<u8, f32>(&[3; 99], Endian::Big, scale, 0.0, &mut dst)
                .unwrap();
            assert_eq!(dst.map(f32::to_bits), [0; 99]);
        }
    });
}

#[test]
#[cfg(all(feature = "rayon", any(target_arch = "x86_64", target_arch = "aarch64")))]
fn helpers_that_do_not_flush_take_no_part_where_it_would_show() {
    let (src, mut bytes) = (vec![1e-40f32; 1 << 21], vec![7; 1 << 22]);
    let shared = Converter::new().with_threads(lanecast::Threads::up_to(2));
    shared.encode_samples::<f32, i16>(&src, Endian::Big, 1.0, 0.0, &mut bytes).unwrap();
    crate::support::flush::while_flushing(|| {
        shared.encode_samples::<f32, i16>(&src, Endian::Big, 0.0, 0.0, &mut bytes).unwrap();
    });
    assert!(bytes == vec![0; 1 << 22]);
}

#[test]
#[cfg(feature = "rayon")]
fn threads_change_nothing() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let bytes = Vec::from_iter((0..3 * 1_000_003u32).map(|index| (index % 251) as u8));
    pool.install(|| {
        check_f32::<I24>(Converter::new().with_parallel(true), &bytes, (3, true), [0.1, 2.0])
    });
    let values = Vec::from_iter((0..1_000_003).map(f64::from));
    pool.install(|| {
        check_from_f32::<I24>(Converter::new().with_parallel(true), &values, (3, true), [0.1, 2.0])
    });
}

#[test]
fn the_pixels_of_fits_keep_their_small_values_in_f32() {
    let stored = [0, 1, 100].map(|pixel| (i32::MIN + pixel).to_be_bytes());
    let (mut pixels, mut back, offset) = ([7.0; 3], [0; 12], 2f32.powi(31));
    lanecast::decode_samples::<i32, f32>(
        stored.as_flattened(),
        Endian::Big,
        1.0,
        offset,
        &mut pixels,
    )
    .unwrap();
    lanecast::encode_samples::<f32, i32>(&pixels, Endian::Big, 1.0, offset, &mut back).unwrap();
    assert_eq!((pixels, &back[..]), ([0.0, 1.0, 100.0], stored.as_flattened()));
}

#[test]
fn a_coding_at_run_time_does_the_same_in_any_format() {
    let stored = Vec::from_iter((0..3 * 2500).map(|index| (index * 7) as u8));
    for scale in [0.1, f64::INFINITY] {
        let (coding, mut want) =
            (SampleCoding::new(SampleType::I24, Endian::Big, scale, 0.5), vec![0f32; 2500]);
        lanecast::decode_samples::<I24, f32>(&stored, Endian::Big, scale as f32, 0.5, &mut want)
            .unwrap();
        let mut samples = vec![0; stored.len()];
        lanecast::encode_samples::<f32, I24>(&want, Endian::Big, scale as f32, 0.5, &mut samples)
            .unwrap();
        for endian in [Endian::Big, Endian::Little] {
            let (format, mut floats, mut back) =
                (Format::new(Dtype::F32, endian), vec![0u8; 10_000], vec![0u8; 7500]);
            coding.decode(Converter::new(), &stored, &mut floats, format).unwrap();
            let mut got = [0; 2500];
            lanecast::decode::<u32, u32>(&floats, endian, &mut got).unwrap();
            assert!(got.into_iter().eq(want.iter().map(|value| value.to_bits())));
            coding.encode(Converter::new(), &floats, format, &mut back).unwrap();
            assert_eq!(back, samples);
            assert!(coding.decode(Converter::new(), &stored[1..], &mut floats, format).is_err());
            assert!(coding.encode(Converter::new(), &floats[4..], format, &mut back).is_err());
        }
    }
}

#[test]
fn a_wrong_length_writes_nothing() {
    let mut dst = [7f32; 2];
    let error =
        lanecast::decode_samples::<I24, f32>(&[0; 8], Endian::Big, 1.0, 0.0, &mut dst).unwrap_err();
    assert_eq!(
        (error.kind(), dst),
        (ErrorKind::ByteCountMismatch { expected: 6, actual: 8 }, [7.0; 2])
    );
}

#[test]
fn a_wrong_length_encodes_nothing() {
    let mut bytes = [7; 8];
    let refusal =
        lanecast::encode_samples::<f32, I24>(&[0.0; 2], Endian::Big, 1.0, 0.0, &mut bytes);
    assert_eq!(
        (refusal.unwrap_err().kind(), bytes),
        (ErrorKind::ByteCountMismatch { expected: 6, actual: 8 }, [7; 8])
    );
}
