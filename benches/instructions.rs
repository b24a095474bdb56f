//! Instructions for 2,048 values, on each backend that valgrind can run. A count over its budget
//! fails. `.ci/instructions` installs the runner and runs this.
//!
//! A budget is about a tenth above the count. Lower it when a kernel improves.

use std::hint::black_box;

use iai_callgrind::{
    Callgrind, EventKind, LibraryBenchmarkConfig, library_benchmark, library_benchmark_group, main,
};
use lanecast::ggml::{self, BlockType};
use lanecast::{
    Backend, Bf16, Blocks, Converter, Dtype, E8M0, Endian, F4x2, F8E4M3, F16, Float, Format, I24,
    Rounding,
};

const VALUES: usize = 2048;

type Input<S, D> = (Converter, Vec<S>, Vec<D>);

fn input<S: Float, D: Float + Default>(backend: &str) -> Input<S, D> {
    // The CPU is asked once, and not in what is counted.
    black_box(Backend::best());
    let converter = Converter::new().with_backend(backend.parse().unwrap());
    let weights = (0..VALUES).map(|i| converter.convert_one((i as f64).sin() * 0.02));
    (converter, weights.collect(), vec![D::default(); VALUES])
}

fn budget(instructions: u64) -> LibraryBenchmarkConfig {
    let mut config = LibraryBenchmarkConfig::default();
    config.tool(
        Callgrind::with_args(["--cache-sim=no"]).hard_limits([(EventKind::Ir, instructions)]),
    );
    config
}

macro_rules! budgets {
    ($($name:ident: $source:ty => $target:ty, $call:expr, [$scalar:literal, $portable:literal, $sse4:literal, $avx2:literal];)*) => {
        $(
            #[library_benchmark]
            #[bench::scalar(args = (input("scalar")), config = budget($scalar))]
            #[bench::portable(args = (input("portable")), config = budget($portable))]
            #[bench::sse4(args = (input("sse4")), config = budget($sse4))]
            #[bench::avx2(args = (input("avx2")), config = budget($avx2))]
            fn $name(mut input: Input<$source, $target>) -> Input<$source, $target> {
                let call: fn(Converter, &[$source], &mut [$target]) = $call;
                call(input.0, black_box(&input.1), black_box(&mut input.2));
                input
            }
        )*
        library_benchmark_group!(name = operations; benchmarks = $($name),*);
    };
}

fn convert<S: Float, D: Float>(converter: Converter, src: &[S], dst: &mut [D]) {
    converter.convert(src, dst).unwrap();
}

fn swap<T: Float>(converter: Converter, src: &[T], dst: &mut [T]) {
    converter.swap_bytes(src, dst).unwrap();
}

fn swap_in_place(converter: Converter, _: &[f32], data: &mut [f32]) {
    converter.swap_bytes_in_place(data);
}

fn encode_big(converter: Converter, src: &[f32], dst: &mut [Bf16]) {
    let bytes = bytemuck::cast_slice_mut(Bf16::slice_to_bits_mut(dst));
    converter.encode::<f32, Bf16>(src, Endian::Big, bytes).unwrap();
}

fn report<D: Float>(converter: Converter, src: &[f32], dst: &mut [D]) {
    black_box(converter.convert_with_report(src, dst).unwrap());
}

fn truncate(converter: Converter, src: &[f32], dst: &mut [Bf16]) {
    convert(converter.with_rounding(Rounding::TowardZero), src, dst);
}

fn to_mxfp4(converter: Converter, src: &[Bf16], codes: &mut [F8E4M3]) {
    let (blocks, mut scales) =
        (Blocks::new([1, VALUES], [1, 32]).unwrap(), [E8M0::default(); VALUES / 32]);
    let pairs: &mut [F4x2] = bytemuck::cast_slice_mut(&mut codes[..VALUES / 2]);
    converter.quantize(src, blocks, pairs, &mut scales).unwrap();
}

fn from_fp8(converter: Converter, codes: &[F8E4M3], dst: &mut [Bf16]) {
    let blocks = Blocks::new([1, VALUES], [1, 128]).unwrap();
    converter.dequantize(codes, &[0.3; VALUES / 128], blocks, dst).unwrap();
}

fn from_i16(converter: Converter, src: &[F16], dst: &mut [f32]) {
    converter
        .decode_samples::<i16, f32>(bytemuck::cast_slice(src), Endian::Big, 0.1, 2.0, dst)
        .unwrap();
}

fn from_i24(converter: Converter, src: &[f32], dst: &mut [f32]) {
    let bytes = &bytemuck::cast_slice(src)[..3 * VALUES];
    converter.decode_samples::<I24, f32>(bytes, Endian::Big, 0.1, 2.0, dst).unwrap();
}

fn to_i24(converter: Converter, src: &[f32], dst: &mut [f32]) {
    let bytes = &mut bytemuck::cast_slice_mut(dst)[..3 * VALUES];
    converter.encode_samples::<f32, I24>(src, Endian::Big, 1e-5, 0.0, bytes).unwrap();
}

fn to_i16(converter: Converter, src: &[f32], dst: &mut [F16]) {
    let bytes = bytemuck::cast_slice_mut(dst);
    converter.encode_samples::<f32, i16>(src, Endian::Big, 1e-5, 0.0, bytes).unwrap();
}

fn swap_fields(converter: Converter, src: &[f32], dst: &mut [f32]) {
    let (src, dst): (&[u8], &mut [u8]) = (bytemuck::cast_slice(src), bytemuck::cast_slice_mut(dst));
    converter.swap_fields(src, dst, &[8, 4, 1, 2, 1]).unwrap();
}

fn from_q4_k(converter: Converter, src: &[F16], dst: &mut [f32]) {
    let (blocks, to) =
        (&bytemuck::cast_slice(src)[..VALUES / 256 * 144], Format::new(Dtype::F32, Endian::NATIVE));
    ggml::dequantize_bytes(
        converter,
        blocks,
        BlockType::Q4K,
        bytemuck::cast_slice_mut::<f32, u8>(dst),
        to,
    )
    .unwrap();
}

fn to_q4_k(converter: Converter, src: &[f32], dst: &mut [F16]) {
    let (blocks, from) = (
        &mut bytemuck::cast_slice_mut::<F16, u8>(dst)[..VALUES / 256 * 144],
        Format::new(Dtype::F32, Endian::NATIVE),
    );
    ggml::quantize_bytes(converter, bytemuck::cast_slice(src), from, BlockType::Q4K, None, blocks)
        .unwrap();
}

fn transpose(converter: Converter, src: &[F16], dst: &mut [F16]) {
    converter.convert_transposed(src, [64, VALUES / 64], dst).unwrap();
}

// Budgets for scalar, portable, sse4 and avx2.
budgets! {
    f32_to_bf16: f32 => Bf16, convert, [11_700, 9_500, 5_700, 2_600];
    f32_to_f16: f32 => F16, convert, [49_800, 21_000, 11_700, 1_180];
    f32_to_f64: f32 => f64, convert, [56_500, 8_900, 4_700, 1_980];
    bf16_to_f32: Bf16 => f32, convert, [3_300, 3_300, 2_600, 1_400];
    bf16_to_f16: Bf16 => F16, convert, [43_000, 20_400, 12_600, 1_670];
    bf16_to_f64: Bf16 => f64, convert, [61_000, 12_700, 5_500, 2_900];
    f16_to_f32: F16 => f32, convert, [54_200, 16_500, 11_200, 1_110];
    f16_to_bf16: F16 => Bf16, convert, [56_500, 23_500, 14_800, 2_900];
    f16_to_f64: F16 => f64, convert, [54_300, 26_000, 14_300, 2_600];
    f64_to_f32: f64 => f32, convert, [54_200, 7_800, 4_400, 1_690];
    f64_to_bf16: f64 => Bf16, convert, [54_200, 32_500, 19_600, 8_800];
    f64_to_f16: f64 => F16, convert, [54_300, 35_000, 19_600, 4_800];
    f32_to_e4m3: f32 => F8E4M3, convert, [180_700, 25_200, 12_200, 5_700];
    bf16_to_e4m3: Bf16 => F8E4M3, convert, [191_900, 26_300, 12_900, 5_900];
    e4m3_to_f32: F8E4M3 => f32, convert, [73_400, 28_300, 7_400, 3_300];
    e4m3_to_bf16: F8E4M3 => Bf16, convert, [134_200, 36_100, 6_000, 2_800];
    quantize: Bf16 => F8E4M3, to_mxfp4, [521_400, 44_900, 14_800, 8_800];
    dequantize: F8E4M3 => Bf16, from_fp8, [499_500, 19_900, 7_900, 4_500];
    ggml_reading: F16 => f32, from_q4_k, [21_500, 21_500, 5_900, 2_700];
    ggml_writing: f32 => F16, to_q4_k, [1_133_000, 1_133_000, 311_000, 168_600];
    samples_16: F16 => f32, from_i16, [6_100, 6_100, 4_900, 2_300];
    samples_24: f32 => f32, from_i24, [13_000, 13_000, 9_600, 2_780];
    to_samples_16: f32 => F16, to_i16, [11_400, 11_400, 5_800, 3_700];
    to_samples_24: f32 => f32, to_i24, [27_700, 27_700, 12_900, 6_400];
    transposed: F16 => F16, transpose, [25_600, 10_000, 3_600, 2_100];
    swap_16: F16 => F16, swap, [2_300, 1_380, 1_170, 640];
    swap_32: f32 => f32, swap, [6_600, 2_700, 2_300, 1_170];
    swap_64: f64 => f64, swap, [15_300, 5_200, 4_400, 2_300];
    swap_32_in_place: f32 => f32, swap_in_place, [6_600, 2_700, 2_300, 1_150];
    fields: f32 => f32, swap_fields, [125_700, 125_700, 30_200, 24_800];
    big_endian: f32 => Bf16, encode_big, [14_200, 12_600, 7_700, 4_100];
    with_report: f32 => F16, report, [167_000, 77_300, 23_600, 7_500];
    to_e4m3_with_report: f32 => F8E4M3, report, [180_800, 54_400, 20_800, 9_600];
    toward_zero: f32 => Bf16, truncate, [121_800, 40_200, 12_900, 5_700];
}

main!(library_benchmark_groups = operations);
