//! The search for the best scale, against its description in the manual and against its errors in f64.

use fastrand::Rng;
use lanecast::{Backend, Code, Converter, Dtype, Endian, GlobalScale, ScaleRule, ScaleType};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Single;

use crate::support::blocks::Call;
use crate::support::sampling_step;
use crate::support::small::Small;
use crate::support::tensor::{Tensor, float, narrowed, native, rounded_scale, single};
use crate::support::{Options, oracle};

/// With the scales that the search chose, once their codes have been held to the oracle.
fn searched(tensor: &Tensor) -> Tensor {
    let mut tensor = Tensor { rule: ScaleRule::Search, ..tensor.clone() };
    let piece = tensor.piece();
    let outcome = |converter| {
        let mut bytes = tensor.bytes(&piece);
        tensor.run(Call::Quantize, converter, &piece, bytes.each_mut().map(Vec::as_mut_slice));
        bytes
    };
    let bytes = outcome(Converter::new().with_backend(Backend::SCALAR));
    for converter in tensor.on_every_backend() {
        assert!(outcome(converter) == bytes, "{piece:?}, {:?}, {converter:?}", tensor.plain);
    }
    let is_big = matches!(tensor.scale, ScaleType::Float(format) if format.endian() == Endian::Big);
    let bits = |scale: &[u8]| {
        let join = |bits, &byte| bits << 8 | u64::from(byte);
        if is_big { scale.iter().fold(0, join) } else { scale.iter().rfold(0, join) }
    };
    tensor.scales = bytes[2].chunks(tensor.scale.size()).map(bits).collect();
    let tensor = tensor.after(Call::WithScales, 0..tensor.values.len()).0;
    assert!(tensor.bytes(&piece) == bytes, "{piece:?}");
    tensor
}

fn squared_errors(tensor: &Tensor) -> Vec<f64> {
    let singles = Tensor {
        plain: native(Dtype::F32),
        zeros: None,
        options: Options::default(),
        ..tensor.clone()
    };
    let read = singles.after(Call::Dequantize, 0..tensor.values.len()).0;
    let double = |bits| {
        f64::from_bits(oracle::convert_types(Dtype::F32, Dtype::F64, Options::default(), bits).0)
    };
    let mut errors = vec![0.0; tensor.scales.len()];
    for (index, &bits) in read.values.iter().enumerate() {
        errors[tensor.block_of(index)] +=
            (double(bits) - double(tensor.single_at(index).to_bits() as u64)).powi(2);
    }
    errors
}

fn plain(tensor: &Tensor) -> Tensor {
    Tensor { rule: ScaleRule::Ocp, ..tensor.clone() }
        .after(Call::Quantize, 0..tensor.values.len())
        .0
}

/// The stored scales that the manual lists beside a `base` one.
fn candidates(tensor: &Tensor, base: u64) -> Vec<u64> {
    let ScaleType::Float(format) = tensor.scale else { return vec![(base + 1).min(254)] };
    if let Some(small) = Small::of(format.dtype()) {
        let steps = if tensor.code == Code::F4x2 { -2..=5 } else { -4..=3 };
        return steps
            .map(|step| base.saturating_add_signed(step).clamp(1, small.largest))
            .collect();
    }
    let factors = match tensor.code {
        Code::U4x2 => [0.76, 0.815, 0.855, 0.885, 0.92, 0.96, 1.045],
        Code::F4x2 => [0.9, 0.95, 1.06, 1.13, 1.36, 1.46, 1.56],
        _ => [0.992, 0.996, 1.004, 1.008, 1.016, 1.024, 1.032],
    };
    let base = Single::from_bits(
        oracle::convert_types(format.dtype(), Dtype::F32, Options::default(), base).0.into(),
    );
    factors.map(|factor| rounded_scale((base * single(factor)).value, format.dtype())).to_vec()
}

/// The stored scale of a block with these `values`, as `docs/numerics.md` describes its choice.
fn by_the_manual(tensor: &Tensor, values: &[Single], base: u64) -> u64 {
    let (one, times) = (single(1.0), |a: Single, b: Single| (a * b).value);
    let (power, square) = (|exponent| one.scalbn(exponent), |a| times(a, a));
    let is_compared = |stored| (power(-90)..power(120)).contains(&tensor.scale_of(stored));
    let inverse = |stored| (one / tensor.scale_of(stored)).value;
    let sum = |stored| {
        let quotients = values.iter().map(|&value| times(value, inverse(stored)));
        let distances = quotients.map(|quotient| {
            (quotient - tensor.value_of(tensor.code_for(quotient, one), None)).value
        });
        distances.fold(power(-40), |sum, distance| (sum + square(distance)).value)
    };
    if !is_compared(base) {
        return base;
    }
    let margin = times(square((tensor.limit() + one).value), power(-23));
    let (mut best, mut least) = (base, (times(sum(base), (one - power(-10)).value) - margin).value);
    let largest = values.iter().fold(Single::ZERO, |largest, value| largest.max(value.abs()));
    for stored in candidates(tensor, base).into_iter().filter(|&stored| is_compared(stored)) {
        let error = times(sum(stored), square(times(tensor.scale_of(stored), inverse(base))));
        if error < least && !tensor.overflows(-largest, stored) {
            (best, least) = (stored, error);
        }
    }
    best
}

fn check(tensor: &Tensor) {
    let (plain, best) = (plain(tensor), searched(tensor));
    let mut blocks = vec![Vec::new(); tensor.scales.len()];
    (0..tensor.values.len())
        .for_each(|index| blocks[tensor.block_of(index)].push(tensor.single_at(index)));
    for (block, values) in blocks.iter().enumerate() {
        let right = by_the_manual(tensor, values, plain.scales[block]);
        assert_eq!(best.scales[block], right, "block {block} of {:?}", tensor.piece());
    }

    let (plain_errors, errors) = (squared_errors(&plain), squared_errors(&best));
    for index in 0..tensor.values.len() {
        let block = tensor.block_of(index);
        let (stored, context) =
            (best.scales[block], || format!("block {block} of {:?}", tensor.piece()));
        if stored != plain.scales[block] {
            let scale = best.scale_of(stored);
            assert!(errors[block] < plain_errors[block], "{}", context());
            assert!(scale.is_finite_non_zero() && !scale.is_negative(), "{}", context());
            assert!(!best.overflows(best.single_at(index), stored), "{}", context());
        }
    }
}

fn random_tensors(count: usize) {
    let mut random = Rng::with_seed(25);
    for code in [Code::U4x2, Code::F4x2, Code::I8, Code::U8]
        .into_iter()
        .cycle()
        .take(count / sampling_step())
    {
        let shape = [1, random.usize(1..5), random.choice([2, 30, 64, 160, 600]).unwrap()];
        let block = [1, random.choice([2, 6, 16, 16, 32, 32, 128, 256]).unwrap()];
        check(&Tensor::random(code, shape, block, &mut random));
    }
}

/// They are bell-shaped.
fn weights(code: Code, scale: ScaleType, plain: Dtype, width: u64, size: f32) -> Tensor {
    let (mut tensor, mut random) =
        (Tensor::new(code, scale, plain, [1, 10, 1024], [1, width]), Rng::with_seed(26));
    let mut weight = || ((0..12).map(|_| random.f32()).sum::<f32>() - 6.0) * size;
    tensor.values.fill_with(|| narrowed(plain, weight().to_bits()));
    tensor
}

#[test]
fn every_backend_takes_the_same_scale_and_never_a_worse_one() {
    random_tensors(400);
}

#[test]
#[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
fn so_it_does_while_the_cpu_flushes_subnormals() {
    crate::support::flush::while_flushing(|| random_tensors(200));
}

#[test]
fn no_value_reads_back_as_infinity() {
    for code in [Code::U4x2, Code::F4x2, Code::I8] {
        for scale in [float(Dtype::F16), ScaleType::E8M0] {
            check(&weights(code, scale, Dtype::F16, 16, 28_000.0));
        }
    }
}

#[test]
fn stored_scales_may_be_subnormal_or_tiny() {
    for code in [Code::F4x2, Code::U4x2].into_iter().step_by(sampling_step()) {
        check(&weights(code, float(Dtype::F8E4M3), Dtype::Bf16, 16, 0.02));
        for (scale, global) in [(Dtype::F32, 1e31), (Dtype::Bf16, 1e37)] {
            let global = Some(GlobalScale::Multiply(global));
            check(&Tensor { global, ..weights(code, float(scale), Dtype::Bf16, 16, 0.02) });
        }
    }
}

#[test]
fn it_cuts_the_squared_error_of_weights() {
    let global = Some(GlobalScale::Multiply(1e-4));
    for (tensor, at_most) in [
        (weights(Code::U4x2, float(Dtype::Bf16), Dtype::Bf16, 32, 0.02), 0.85),
        (
            Tensor { global, ..weights(Code::F4x2, float(Dtype::F8E4M3), Dtype::Bf16, 16, 0.02) },
            0.8,
        ),
        (weights(Code::F4x2, ScaleType::E8M0, Dtype::Bf16, 32, 0.02), 0.97),
        (weights(Code::I8, float(Dtype::F32), Dtype::F32, 32, 0.02), 0.85),
    ] {
        let [plain, best] = [plain(&tensor), searched(&tensor)]
            .map(|tensor| squared_errors(&tensor).iter().sum::<f64>());
        assert!(best <= at_most * plain, "{} for {:?}", best / plain, tensor.encoding());
    }
}
