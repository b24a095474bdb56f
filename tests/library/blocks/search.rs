//! The search for the best scale. Its errors are measured here in f64, not as it rates them itself.

use fastrand::Rng;
use lanecast::{Backend, Code, Converter, Dtype, Endian, GlobalScale, ScaleRule, ScaleType};
use rustc_apfloat::Float;

use crate::support::blocks::Call;
use crate::support::sampling_step;
use crate::support::tensor::{Tensor, float, narrowed, native};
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

fn check(tensor: &Tensor) {
    let (plain, best) = (plain(tensor), searched(tensor));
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
