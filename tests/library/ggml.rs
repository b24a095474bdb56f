//! ggml's blocks. The digests of reading are those of the Python package `gguf`.

use lanecast::ggml::{self, BlockType};
use lanecast::{Backend, Bf16, Converter, Dtype, Endian, ErrorKind, F16, Format, Overflow};

use crate::support::sampling_step;

const SINGLES: Format = Format::new(Dtype::F32, Endian::NATIVE);

fn written_types() -> impl Iterator<Item = BlockType> {
    BlockType::ALL[..12].iter().copied()
}

fn on(backend: Backend) -> Converter {
    Converter::new().with_backend(backend)
}

/// The top bytes of a linear congruential generator, which is easy to repeat elsewhere.
pub(crate) fn any_blocks(block_type: BlockType, count: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(1u32), |state| {
        Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223))
    });
    states.take(count * block_type.bytes()).map(|state| (state >> 24) as u8).collect()
}

fn weights(count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(38);
    (0..count).map(|_| ((0..12).map(|_| random.f32()).sum::<f32>() - 6.0) * 0.02).collect()
}

pub(crate) fn read(
    converter: Converter,
    blocks: &[u8],
    block_type: BlockType,
    to: Format,
) -> Vec<u8> {
    let mut values =
        vec![0xEE; blocks.len() / block_type.bytes() * block_type.values() * to.dtype().size()];
    ggml::dequantize_bytes(converter, blocks, block_type, &mut values, to).unwrap();
    values
}

fn write(
    converter: Converter,
    values: &[f32],
    block_type: BlockType,
    importance: Option<&[f32]>,
) -> Vec<u8> {
    let mut blocks = vec![0xEE; values.len() / block_type.values() * block_type.bytes()];
    ggml::quantize_bytes(
        converter,
        bytemuck::cast_slice(values),
        SINGLES,
        block_type,
        importance,
        &mut blocks,
    )
    .unwrap();
    blocks
}

fn errors(values: &[f32], block_type: BlockType, importance: Option<&[f32]>) -> Vec<f64> {
    let mut restored = vec![0f64; values.len()];
    ggml::dequantize(
        &write(Converter::new(), values, block_type, importance),
        block_type,
        &mut restored,
    )
    .unwrap();
    restored.iter().zip(values).map(|(&restored, &value)| restored - f64::from(value)).collect()
}

fn norm(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(|value| value * value).sum::<f64>().sqrt()
}

#[test]
fn the_reference_reads_what_the_package_does() {
    let digests = [
        0x9a739f3f, 0x18e854dc, 0x14e12a34, 0xa40b5afb, 0xf191a368, 0xdf963a02, 0x20617664,
        0xb4baeda4, 0x209ec766, 0xa1bd1f30, 0xd0295ee4, 0xe16b265c, 0x839900ca, 0x3a8d7d89,
    ];
    for (&block_type, digest) in BlockType::ALL.iter().zip(digests) {
        let values = read(
            on(Backend::SCALAR),
            &any_blocks(block_type, 1000),
            block_type,
            Format::new(Dtype::F32, Endian::Little),
        );
        assert_eq!(crc32fast::hash(&values), digest, "{block_type}");
    }
}

#[test]
fn every_backend_reads_any_bytes_to_any_format_as_the_reference_does() {
    let saturating = Converter::new().with_overflow(Overflow::Saturate);
    for &block_type in BlockType::ALL {
        let blocks = any_blocks(block_type, 70_000 / block_type.values() / sampling_step().min(7));
        let singles = read(on(Backend::SCALAR), &blocks, block_type, SINGLES);
        for (converter, dtype, endian) in [
            (Converter::new(), Dtype::F32, Endian::NATIVE),
            (Converter::new(), Dtype::F16, Endian::NATIVE),
            (Converter::new(), Dtype::Bf16, Endian::NATIVE),
            (saturating, Dtype::F16, Endian::NATIVE),
            (saturating, Dtype::F32, Endian::Big),
            (Converter::new(), Dtype::F64, Endian::Big),
            (Converter::new(), Dtype::F8E4M3, Endian::Big),
        ] {
            let (to, mut want) =
                (Format::new(dtype, endian), vec![0; singles.len() / 4 * dtype.size()]);
            converter.convert_bytes(&singles, SINGLES, &mut want, to).unwrap();
            for converter in Backend::available().map(|backend| converter.with_backend(backend)) {
                assert!(
                    read(converter, &blocks, block_type, to) == want,
                    "{block_type} to {to:?}, {converter:?}"
                );
                #[cfg(feature = "__tuning")]
                assert!(
                    read(converter.with_tuning(&crate::support::EAGER), &blocks, block_type, to)
                        == want,
                    "{block_type} streams to {to:?}, {converter:?}"
                );
            }
        }
    }
}

#[test]
fn nans_follow_the_policy_in_every_format() {
    let converter = Converter::new().with_nan(lanecast::NanPolicy::CUDA);
    for to in [SINGLES, Format::new(Dtype::Bf16, Endian::NATIVE)] {
        let mut want = vec![0; to.dtype().size()];
        converter.convert_bytes(&f32::NAN.to_ne_bytes(), SINGLES, &mut want, to).unwrap();
        assert_eq!(read(converter, &[0xFF; 18], BlockType::Q4_0, to), want.repeat(32));
    }
}

/// Writes and reads a little of each type on each backend, with no allocation.
pub(crate) fn run_every_type() {
    let (mut values, mut blocks) = ([0x3C; 512 * 8], [0u8; 544]);
    for &block_type in BlockType::ALL {
        let blocks = &mut blocks[..512 / block_type.values() * block_type.bytes()];
        for dtype in [Dtype::Bf16, Dtype::F64, Dtype::F8E4M3] {
            let (values, format) =
                (&mut values[..512 * dtype.size()], Format::new(dtype, Endian::NATIVE));
            for converter in Backend::available().map(on) {
                values.fill(0x3C);
                let importances = Some(&[1.0; 256][..]);
                let written = ggml::quantize_bytes(
                    converter,
                    values,
                    format,
                    block_type,
                    importances,
                    blocks,
                );
                assert_eq!(written.is_ok(), written_types().any(|it| it == block_type));
                ggml::dequantize_bytes(converter, blocks, block_type, values, format).unwrap();
                #[cfg(feature = "__tuning")]
                {
                    let streaming = converter.with_tuning(&crate::support::EAGER);
                    ggml::dequantize_bytes(streaming, blocks, block_type, values, format).unwrap();
                }
            }
        }
    }
}

/// Blocks of every awkward kind, each after its name.
fn awkward() -> Vec<(&'static str, Vec<f32>)> {
    let plain = weights(2560);
    let each = |name, change: &dyn Fn(usize, f32) -> f32| {
        (name, plain.iter().enumerate().map(|(at, &x)| change(at, x)).collect())
    };
    vec![
        each("weights", &|_, x| x),
        each("one value", &|at, _| 100.0 * plain[at / 256]),
        each("positive", &|_, x| x.abs()),
        each("negative", &|_, x| -x.abs()),
        each("outliers", &|at, x| if at % 97 == 0 { 100.0 * x } else { x }),
        each("sparse", &|at, x| if at % 37 == 0 { x } else { -0.0 }),
        each("large", &|_, x| (x * 1e6).clamp(-65504.0, 65504.0)),
        each("small", &|_, x| x * 5e-3),
        each("any size", &|at, x| x * f32::from_bits((at as u32 / 16 * 7 % 146) << 23)),
    ]
}

fn importances() -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(39);
    let importance =
        |at| if at < 1000 { random.f32() } else { f32::from_bits(random.u32(..0x7F80_0000)) };
    (0..1280).map(importance).collect()
}

#[test]
fn every_backend_writes_the_same_bytes_on_every_machine() {
    let (values, importances) =
        (Vec::from_iter(awkward().into_iter().flat_map(|(_, values)| values)), importances());
    let digests = [
        0x8c290d67, 0xb120b2c6, 0x7c825ab0, 0x17560b2f, 0x4a1a7fd3, 0x51f770c2, 0x946b7692,
        0x4d48cdbc, 0x33b74e10, 0x36e46ae1, 0xb128f885, 0xbd59b96d,
    ];
    for (block_type, digest) in written_types().zip(digests).step_by(sampling_step().min(5)) {
        for backend in Backend::available() {
            let both = [None, Some(&importances[..])]
                .map(|importance| write(on(backend), &values, block_type, importance));
            assert_eq!(crc32fast::hash(&both.concat()), digest, "{block_type} on {backend}");
        }
    }
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn a_flushing_cpu_changes_nothing() {
    let (values, importances) = (awkward().pop().unwrap().1, importances());
    let all = |backend| {
        let read =
            BlockType::ALL.iter().map(|&it| read(on(backend), &any_blocks(it, 600), it, SINGLES));
        Vec::from_iter(
            read.chain(
                written_types().map(|it| write(on(backend), &values, it, Some(&importances))),
            ),
        )
    };
    let want = all(Backend::best());
    crate::support::flush::while_flushing(|| {
        Backend::available().for_each(|backend| assert!(all(backend) == want, "{backend}"))
    });
}

#[test]
fn the_error_is_small_for_any_kind_of_block() {
    // ggml's own errors on such weights, relative to the values.
    let bounds = [
        0.0859, 0.0782, 0.0427, 0.0378, 0.0055, 0.296, 0.151, 0.0713, 0.0361, 0.0177, 0.0761,
        0.0767,
    ];
    for (block_type, bound) in written_types().zip(bounds) {
        for (name, values) in awkward() {
            let error =
                norm(errors(&values, block_type, None)) / norm(values.iter().map(|&x| x.into()));
            let bound = match name {
                "weights" => bound,
                "one value" => 0.001,
                _ => 3.0 * bound,
            };
            assert!(error < bound, "{block_type}, {name}: {error}");
        }
        assert_eq!(errors(&[0.0; 256], block_type, None), [0.0; 256], "{block_type}");
    }
}

#[test]
fn the_first_of_two_largest_magnitudes_sets_the_scale_as_in_ggml() {
    for sign in [1.0, -1.0] {
        let values = [&[8.0; 16][..], &[-8.0], &[1.0, 2.0, 3.0].repeat(5)].concat();
        let values = Vec::from_iter(values.iter().map(|value| value * sign));
        assert!(norm(errors(&values, BlockType::Q4_0, None)) <= 1.0);
    }
}

#[test]
fn a_block_does_not_depend_on_its_neighbours_or_on_the_sources_type() {
    let halves: Vec<F16> = weights(5 * 256).into_iter().map(F16::from_f32).collect();
    let values = Vec::from_iter(halves.iter().map(|half| half.to_f32()));
    for block_type in written_types() {
        let blocks = values.chunks(block_type.values());
        let want = Vec::from_iter(
            blocks.flat_map(|block| write(Converter::new(), block, block_type, None)),
        );
        let mut got = vec![0; want.len()];
        ggml::quantize(&halves, block_type, None, &mut got).unwrap();
        assert!(got == want, "{block_type}");
    }
}

#[test]
fn importances_weigh_columns_and_all_zero_is_all_alike() {
    let (values, importance) =
        (weights(10 * 768), Vec::from_iter((0..768).map(|at| f32::from(at % 7 == 0))));
    for block_type in written_types().filter(|&it| it != BlockType::Q8_0) {
        let [plain, weighted] = [None, Some(&importance[..])].map(|it| {
            let errors = errors(&values, block_type, it);
            norm(
                errors
                    .iter()
                    .zip(importance.iter().cycle())
                    .map(|(error, &weight)| error * f64::from(weight)),
            )
        });
        assert!(weighted < 0.85 * plain, "{block_type}: {weighted} and {plain}");
        let bytes = |importance| write(Converter::new(), &values, block_type, importance);
        assert!(bytes(Some(&[0.0; 768])) == bytes(None), "{block_type}");
    }
}

#[test]
fn each_type_reaches_its_limits_and_refuses_what_lies_beyond() {
    let limits = [
        [8, 8],
        [1, 14],
        [16, 16],
        [1, 30],
        [127, 127],
        [15, 30],
        [128, 128],
        [63, 882],
        [63, 1890],
        [4096, 4096],
        [127, 127],
        [4064, 4064],
    ];
    for (block_type, [below, above]) in written_types().zip(limits) {
        for limit in [-65504.0 * below as f32, 65504.0 * above as f32] {
            let mut values = [0.0; 2048];
            values[1500] = limit;
            let worst = errors(&[limit; 256], block_type, None)
                .into_iter()
                .map(f64::abs)
                .fold(0.0, f64::max);
            assert!(worst < f64::from(limit.abs()) / 100.0, "{block_type}, all {limit}");
            assert!(
                errors(&values, block_type, None)[1500].abs() < f64::from(limit.abs()) / 100.0,
                "{block_type}, {limit}"
            );
            for stray in [limit * 1.001, limit * f32::INFINITY, f32::NAN.copysign(limit)] {
                let mut bytes = vec![7u8; 2048 / block_type.values() * block_type.bytes()];
                (values[1500], values[2000]) = (stray, stray);
                let error = ggml::quantize(&values, block_type, None, &mut bytes).unwrap_err();
                assert_eq!(
                    error.kind(),
                    ErrorKind::UnreachableValue { index: 1500 },
                    "{block_type}, {stray}"
                );
                assert!(bytes.iter().all(|&byte| byte == 7));
            }
        }
    }
}

#[test]
fn bad_lengths_types_and_importances_are_refused() {
    let (mut values, mut bytes) = ([Bf16::ONE; 64], [7u8; 36]);
    let q4 = BlockType::Q4_0;
    for (result, message) in [
        (
            ggml::dequantize(&bytes[1..], q4, &mut values),
            "the values take 36 bytes but the byte slice has 35",
        ),
        (
            ggml::dequantize(&bytes, q4, &mut values[1..]),
            "63 values are not a whole number of blocks of 32",
        ),
        (
            ggml::quantize(&values, BlockType::NVFP4, None, &mut bytes),
            "ggml's FP4 types can only be dequantised",
        ),
        (ggml::quantize(&values, q4, Some(&[1.0; 16]), &mut bytes), "there are 16 importances"),
        (ggml::quantize(&values, q4, Some(&[]), &mut bytes), "there are 0 importances"),
        (ggml::quantize(&values, q4, Some(&[1.0; 96]), &mut bytes), "there are 96 importances"),
        (ggml::quantize(&values, q4, Some(&[-1e-45; 32]), &mut bytes), "the importance at index 0"),
        (ggml::quantize(&[1e300; 64], q4, None, &mut bytes), "the value at index 0"),
        (
            "q4_k_m".parse::<BlockType>().map(drop),
            "unknown type of block; the names are: Q4_0 Q4_1",
        ),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
    assert_eq!((values, bytes), ([Bf16::ONE; 64], [7; 36]));
}

#[test]
#[cfg(feature = "rayon")]
fn threads_change_nothing() {
    let (shared, importances) =
        (Converter::new().with_threads(lanecast::Threads::up_to(3)), importances());
    let mut values = weights(1280 * 41).repeat(if sampling_step() > 1 { 1 } else { 50 });
    let blocks = write(shared, &values, BlockType::Q5K, Some(&importances));
    assert!(blocks == write(Converter::new(), &values, BlockType::Q5K, Some(&importances)));
    assert!(
        read(shared, &blocks, BlockType::Q5K, SINGLES)
            == read(Converter::new(), &blocks, BlockType::Q5K, SINGLES)
    );

    let (index, mut same) = (values.len() / 3, blocks.clone());
    values[index..].fill(f32::NAN);
    let error = ggml::quantize_bytes(
        shared,
        bytemuck::cast_slice(&values),
        SINGLES,
        BlockType::Q5K,
        None,
        &mut same,
    )
    .unwrap_err();
    assert!(error.kind() == ErrorKind::UnreachableValue { index } && same == blocks);
}
