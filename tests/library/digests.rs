//! CRC-32 of the little-endian results for every input, as docs/numerics.md lists them.

use lanecast::{
    Backend, Bf16, Converter, Endian, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16, Float,
    NanPolicy, Overflow, Rounding,
};

/// An H100 gave the digests for this policy.
const CUDA: Converter = Converter::new().with_nan(NanPolicy::CUDA);

const IEEE: Converter = Converter::new().with_overflow(Overflow::Ieee);
const SATURATING: Converter = Converter::new().with_overflow(Overflow::Saturate);

/// Compares the backends with the first of them, and returns the digest of the results.
fn digest<S: Float, D: Float>(converter: Converter, batches: impl Iterator<Item = Vec<S>>) -> u32 {
    // With other options the scalar backend needs minutes. The digest then stands in for it.
    let mut backends: Vec<Backend> = Backend::available().collect();
    if converter != Converter::new() && backends.len() > 1 {
        backends.remove(0);
    }
    let mut hasher = crc32fast::Hasher::new();
    let (mut want, mut got) = (Vec::new(), Vec::new());
    for (index, batch) in batches.enumerate() {
        let encode = |backend, bytes: &mut Vec<u8>| {
            bytes.resize(batch.len() * size_of::<D>(), 0);
            converter.with_backend(backend).encode::<S, D>(&batch, Endian::Little, bytes).unwrap();
        };
        encode(backends[0], &mut want);
        for &backend in &backends[1..] {
            got.fill(0xA5);
            encode(backend, &mut got);
            assert!(got == want, "{backend} differs from {} in batch {index}", backends[0]);
        }
        hasher.update(&want);
    }
    hasher.finalize()
}

fn of_halves<S: Float, D: Float>(converter: Converter) -> u32 {
    digest::<S, D>(converter, [(0..=u16::MAX).map(lanecast::bit_cast).collect()].into_iter())
}

fn of_singles<D: Float>(converter: Converter) -> u32 {
    let batch = |high: u32| (0..1 << 16).map(|low| f32::from_bits(high << 16 | low)).collect();
    digest::<f32, D>(converter, (0..1 << 16).map(batch))
}

#[test]
fn all_16_bit_inputs() {
    assert_eq!(of_halves::<Bf16, f32>(Converter::new()), 0x093b_1249);
    assert_eq!(of_halves::<F16, f32>(Converter::new()), 0x4e64_6bca);
    assert_eq!(of_halves::<Bf16, F16>(Converter::new()), 0x6df6_3edd);
    assert_eq!(of_halves::<F16, Bf16>(Converter::new()), 0x2ef6_d5c9);
    assert_eq!(of_halves::<Bf16, f32>(CUDA), 0x093b_1249);
    assert_eq!(of_halves::<F16, f32>(CUDA), 0x3fcc_f55e);
}

/// These, and those of all f32 to 8 bits under the default NaN policy, are from ml_dtypes.
#[test]
fn eight_bits_from_bf16_and_to_f32() {
    fn both<T: Float>() -> [u32; 2] {
        let every = [(0..=u8::MAX).map(lanecast::bit_cast).collect()];
        [of_halves::<Bf16, T>(IEEE), digest::<T, f32>(Converter::new(), every.into_iter())]
    }
    assert_eq!(both::<F8E4M3>(), [0xcbf7_13fe, 0xc266_6a8c]);
    assert_eq!(both::<F8E5M2>(), [0xee0d_e81c, 0x0788_ceec]);
    assert_eq!(both::<F8E4M3Fnuz>(), [0x1307_319f, 0x7ca1_0122]);
    assert_eq!(both::<F8E5M2Fnuz>(), [0xf55f_b73c, 0x87b9_aaf4]);
}

macro_rules! all_32_bit_inputs {
    ($($name:ident: $target:ty, $converter:expr, $digest:literal;)*) => {$(
        #[test]
        #[ignore = "2^32 inputs"]
        fn $name() {
            assert_eq!(of_singles::<$target>($converter), $digest);
        }
    )*};
}
all_32_bit_inputs! {
    every_f32_to_bf16: Bf16, Converter::new(), 0xfa72_d107;
    every_f32_to_f16: F16, Converter::new(), 0xd8fd_52aa;
    every_f32_to_bf16_as_paddle: Bf16, Converter::new().with_nan(NanPolicy::PADDLE), 0x145f_1a3b;
    every_f32_to_bf16_toward_zero: Bf16, Converter::new().with_rounding(Rounding::TowardZero), 0x86a2_0ca6;
    every_f32_to_f16_toward_zero: F16, Converter::new().with_rounding(Rounding::TowardZero), 0x1438_55f7;
    every_f32_to_f16_as_cuda: F16, CUDA, 0x120a_0225;
    every_f32_to_f16_toward_zero_as_cuda: F16, CUDA.with_rounding(Rounding::TowardZero), 0xdecf_0578;
    every_f32_to_bf16_toward_zero_as_cuda: Bf16, CUDA.with_rounding(Rounding::TowardZero), 0x688f_c79a;
    every_f32_to_e4m3: F8E4M3, IEEE, 0xc410_df78;
    every_f32_to_e5m2: F8E5M2, Converter::new(), 0x38d5_ff12;
    every_f32_to_e4m3_fnuz: F8E4M3Fnuz, IEEE, 0xd190_928e;
    every_f32_to_e5m2_fnuz: F8E5M2Fnuz, IEEE, 0xc108_eb96;
    every_f32_to_e4m3_saturating: F8E4M3, Converter::new(), 0x6416_a18b;
    every_f32_to_e5m2_saturating: F8E5M2, SATURATING, 0xd7b9_54b6;
    every_f32_to_e4m3_as_cuda: F8E4M3, CUDA.with_overflow(Overflow::Ieee), 0x16d9_e5e4;
    every_f32_to_e5m2_as_cuda: F8E5M2, CUDA, 0x0a40_2e47;
    every_f32_to_e4m3_saturating_as_cuda: F8E4M3, CUDA.with_overflow(Overflow::Saturate), 0xb6df_9b17;
    every_f32_to_e5m2_saturating_as_cuda: F8E5M2, CUDA.with_overflow(Overflow::Saturate), 0xe52c_85e3;
}
