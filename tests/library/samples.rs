//! `decode_samples`, against the expression that defines it.

use lanecast::{Backend, Converter, Endian, ErrorKind, I24, Sample};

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
                for (sample, got) in bytes.chunks(width).zip(dst) {
                    let want = integer(sample, order, signed) as $float * scale + offset;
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
    }
    check::<i8>(converter, count, (1, true), parameters);
    check::<u8>(converter, count, (1, false), parameters);
    check::<i16>(converter, count, (2, true), parameters);
    check::<u16>(converter, count, (2, false), parameters);
    check::<I24>(converter, count, (3, true), parameters);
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
#[cfg(feature = "rayon")]
fn threads_change_nothing() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let bytes = Vec::from_iter((0..3 * 1_000_003u32).map(|index| (index % 251) as u8));
    pool.install(|| {
        check_f32::<I24>(Converter::new().with_parallel(true), &bytes, (3, true), [0.1, 2.0])
    });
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
