//! Every code and type of scale against the oracle, through the calls on bytes.

use fastrand::Rng;
use lanecast::{Bf16, Blocks, Code, Converter, Dtype, F8E4M3, F16, GlobalScale, ScaleType};
use rustc_apfloat::Float;

use crate::support::blocks::Call;
use crate::support::sampling_step;
use crate::support::tensor::{Tensor, every_code, float, narrowed};

fn random_tensors(count: usize) {
    const WIDTHS: [usize; 12] = [1, 3, 6, 16, 16, 32, 32, 48, 64, 128, 130, 256];
    let mut random = Rng::with_seed(21);
    for code in every_code().into_iter().cycle().take(count / sampling_step()) {
        let mut width = || random.choice(WIDTHS).unwrap().next_multiple_of(code.values_in_a_byte());
        let (columns, block_columns) = (width(), width() as u64);
        let shape = [random.usize(1..3), random.usize(1..6), columns * random.usize(1..4)];
        let block = [
            random.choice([1, 1, 1, 2, 3, u64::MAX]).unwrap(),
            if random.u8(..8) == 0 { u64::MAX } else { block_columns },
        ];
        Tensor::random(code, shape, block, &mut random).check();
    }
}

/// Each scale is alone in its call, so that no other one takes it off a fast path.
fn every_code_under_each_edge_scale() {
    let exponents =
        [0, 1, 2, 8, 9, 10, 76, 77, 78, 176, 177, 178, 238, 239, 246, 247, 251, 252, 253, 254];
    let edges = exponents.into_iter().chain(100..146).flat_map(|exponent: u32| {
        [0, 1, 0x2A_AAAB, 0x7F_FFFF].map(|fraction| exponent << 23 | fraction)
    });
    let edges = Vec::from_iter(edges.chain([0x7F80_0000, 0x7FC0_0000, 0x7F80_0001, 0, 1 << 31]));
    let pairs = every_code()
        .into_iter()
        .flat_map(|code| [Dtype::Bf16, Dtype::F16, Dtype::F32].map(|plain| (code, plain)));
    for (code, plain) in pairs {
        let count = 256 / code.values_in_a_byte().pow(2);
        let mut tensor = Tensor::new(code, float(Dtype::F32), plain, [1, 1, count], [1, 256]);
        let all = Vec::from_iter(
            (0..count as u64).map(|index| index % (1 << (8 / code.values_in_a_byte()))),
        );
        tensor.codes = all.clone();
        // A code that is not finite would take its whole tile off the tables.
        tensor.scales = vec![0x3800_0000];
        let widened = tensor.after(Call::Dequantize, 0..count).0;
        let finite = Vec::from_iter(
            (0..count).map(|at| all[at] * u64::from(widened.single_at(at).is_finite())),
        );
        for (turn, &edge) in edges.iter().enumerate().step_by(sampling_step()) {
            tensor.scales[0] = (edge ^ u32::from(turn % 3 == 0) << 31).into();
            tensor.codes.clone_from(if turn % 7 == 0 { &all } else { &finite });
            tensor.zeros = (matches!(code, Code::I8 | Code::U8 | Code::U4x2) && turn % 5 < 2)
                .then(|| vec![(turn * 51) as u8]);
            tensor.check_piece(Call::Dequantize, &tensor.piece());
            tensor.check_piece(Call::WithReport, &tensor.piece());
        }
    }
}

#[test]
fn any_stack_in_any_encoding() {
    random_tensors(1500);
}

#[test]
fn every_code_at_each_edge_of_the_tables() {
    every_code_under_each_edge_scale();
}

#[test]
#[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
fn nothing_changes_while_the_cpu_flushes_subnormals() {
    crate::support::flush::while_flushing(|| {
        random_tensors(700);
        every_code_under_each_edge_scale();
    });
}

/// Tables for such scales are shared between tiles, and grow as tiles bring new ones.
#[test]
fn every_scale_of_one_byte_in_any_order() {
    let mut random = Rng::with_seed(22);
    let formats = [(float(Dtype::F8E4M3), 16, 1..127), (ScaleType::E8M0, 32, 30..225)];
    for (scale, width, ordinary) in formats {
        for plain in [Dtype::Bf16, Dtype::F16] {
            let mut tensor =
                Tensor::new(Code::F4x2, scale, plain, [1, 6, 256 * width], [1, width as u64]);
            tensor.global = (width == 16).then_some(GlobalScale::Divide(3.7));
            tensor.codes.fill_with(|| random.u64(..16));
            let ranges = [120..122, 110..126, ordinary.clone(), 0..256, 100..101, 0..120];
            for (scales, range) in tensor.scales.chunks_mut(256).zip(ranges) {
                scales.fill_with(|| random.u64(range.clone()));
            }
            tensor.check_piece(Call::Dequantize, &tensor.piece());
            tensor.check_piece(Call::WithReport, &tensor.piece());
        }
    }
}

/// A row has several tiles, and the last one ends in a short block.
#[test]
fn tall_blocks_with_scales_of_one_byte() {
    let mut random = Rng::with_seed(29);
    for (code, width) in [(Code::F4x2, 16), (Code::U4x2, 32), (Code::F8E4M3, 32)] {
        let shape = [1, 3, 513 * width + 2];
        let mut tensor = Tensor::new(code, ScaleType::E8M0, Dtype::Bf16, shape, [2, width as u64]);
        tensor.codes.fill_with(|| random.u64(..16));
        tensor.scales.fill_with(|| random.u64(100..140));
        tensor.check_piece(Call::Dequantize, &tensor.piece());
    }
}

#[test]
fn every_bf16_goes_to_the_nearest_code() {
    let finite = (0..=u16::MAX).filter(|bits| bits & 0x7F80 != 0x7F80).step_by(sampling_step());
    let values = Vec::from_iter(finite.map(u64::from));
    let values = &values[..values.len() - values.len() % 64];
    for (code, scales) in [
        (Code::F4x2, &[1.0, 2f32.powi(-100), 2f32.powi(100), 0.3][..]),
        (Code::U4x2, &[1.0, 0.3]),
        (Code::I8, &[0.5]),
        (Code::U8, &[-3.0]),
    ] {
        let mut tensor =
            Tensor::new(code, float(Dtype::F32), Dtype::Bf16, [1, 1, values.len()], [1, 32]);
        tensor.values = values.to_vec();
        for scale in scales {
            tensor.scales.fill(scale.to_bits().into());
            tensor.check_piece(Call::WithScales, &tensor.piece());
        }
    }
}

/// A product with the reciprocal would round some of these to the other side.
#[test]
fn quotients_next_to_each_tie() {
    let mut random = Rng::with_seed(27);
    for (code, exponent) in every_code().into_iter().take(8).zip([77, 100, 120, 175].repeat(2)) {
        let shape = [1, 200usize.div_ceil(sampling_step()), 192];
        let mut tensor = Tensor::new(code, float(Dtype::F32), Dtype::F32, shape, [1, 192]);
        tensor.scales.fill_with(|| random.u64(exponent << 23..(exponent + 2) << 23));
        let value = |code| f32::from_bits(tensor.value_of(code, None).to_bits() as u32);
        let ties = (1..1 << (8 / code.values_in_a_byte()))
            .map(|code| (value(code - 1) + value(code)) / 2.0);
        let ties = Vec::from_iter(ties.filter(|tie| tie.is_normal()));
        for (row, &scale) in tensor.values.chunks_mut(192).zip(&tensor.scales) {
            row.fill_with(|| {
                let near = random.choice(&ties).unwrap() * f32::from_bits(scale as u32);
                near.to_bits().wrapping_add_signed(random.i32(-1..2)).into()
            });
        }
        tensor.check_piece(Call::WithScales, &tensor.piece());
    }
}

/// The last step of a block goes back, and that of a short one runs on. Tame values keep to the kernels.
#[test]
fn every_width_of_row_and_block() {
    let mut random = Rng::with_seed(28);
    let codes = [Code::I8, Code::F8E4M3, Code::U4x2, Code::F4x2, Code::U8].into_iter().cycle();
    for (width, code) in (1..=140usize).chain([300, 1000]).zip(codes).step_by(sampling_step()) {
        let unit = code.values_in_a_byte();
        let width = width.next_multiple_of(unit);
        let layouts = [
            ([1, 1, width], [1, width]),
            ([1, 70, width], [70, unit]),
            ([2, 5, width], [2, width]),
            ([1, 3, 3 * width + 2 * random.usize(..40)], [random.usize(1..4), width]),
        ];
        for (shape, block) in layouts {
            let plain = random.choice([Dtype::Bf16, Dtype::Bf16, Dtype::F16, Dtype::F32]).unwrap();
            let mut tensor = Tensor::new(
                code,
                float(Dtype::F32),
                plain,
                shape,
                block.map(|extent| extent as u64),
            );
            tensor.values.fill_with(|| narrowed(plain, (random.f32() - 0.5).to_bits()));
            tensor.after(Call::Quantize, 0..tensor.values.len()).0.check();
        }
    }
}

#[test]
fn scales_are_chosen_for_maxima_of_every_size() {
    let scales = [Dtype::F16, Dtype::Bf16, Dtype::F8E4M3, Dtype::F32, Dtype::F64].map(float);
    let cases = [Code::F8E4M3, Code::F4x2, Code::I8, Code::U4x2]
        .into_iter()
        .flat_map(|code| scales.map(|scale| (code, scale)));
    for (turn, (code, scale)) in cases.enumerate() {
        for plain in [Dtype::Bf16, Dtype::F16] {
            let largest = if plain == Dtype::F16 { 0x7BFF } else { 0x7F7F };
            let maxima = Vec::from_iter(
                (turn as u64..largest)
                    .step_by(37 * sampling_step())
                    .chain(largest - 40..=largest + 2),
            );
            let mut tensor = Tensor::new(code, scale, plain, [1, maxima.len(), 2], [1, 2]);
            tensor.values = maxima.iter().flat_map(|&bits| [bits | 0x8000, bits]).collect();
            tensor.check_piece(Call::Quantize, &tensor.piece());
        }
    }
}

#[test]
fn known_scales_and_codes() {
    let (converter, pair) = (Converter::new(), Blocks::new([1, 2], [1, 2]).unwrap());
    let (mut signed, mut unsigned, mut half) = ([0i8; 2], [0u8; 2], [F16::ONE]);
    converter.quantize(&[-254f32, 5.0], pair, &mut signed, &mut half).unwrap();
    converter.quantize_with_scales(&[-999f32, f32::NAN], pair, &half, &mut unsigned).unwrap();
    assert_eq!((half[0].to_f32(), signed, unsigned), (2.0, [-127, 2], [0, 128]));

    // 65504 ÷ 127 is nearest to 516, and 127 × 516 overflows f16.
    converter.quantize(&[F16::MAX; 2], pair, &mut signed, &mut half).unwrap();
    assert_eq!((half[0].to_f32(), signed), (515.5, [127; 2]));

    let mut byte = [F8E4M3::ONE];
    converter.quantize(&[1e-9f32; 2], pair, &mut signed, &mut byte).unwrap();
    assert_eq!(byte[0].to_bits(), 1, "a subnormal scale is rounded upward");
    converter.quantize(&[1e9f32; 2], pair, &mut signed, &mut byte).unwrap();
    assert_eq!((byte[0], signed), (F8E4M3::MAX, [127; 2]), "a scale saturates");

    let mut values = [1f32; 2];
    converter.dequantize(&[128u8, 127], &[Bf16::from_f32(-0.5)], pair, &mut values).unwrap();
    assert_eq!(values.map(f32::to_bits), [-0.0, 0.5].map(f32::to_bits), "0 is +0 before its scale");
}

#[test]
fn tensors_of_several_tiles_and_strips() {
    let mut random = Rng::with_seed(23);
    let layouts = [
        ([1, 3, 9000], [2, 16]),
        ([2, 2, 17_000], [1, u64::MAX]),
        ([1, 5, 8192], [1, 128]),
        ([3, 40, 300], [32, 128]),
        ([1, 2, 12_000], [1, 96]),
        ([1, 4, 1100], [u64::MAX, 2]),
    ];
    let cases = layouts.into_iter().cycle().zip(every_code().into_iter().cycle()).take(22);
    for ((shape, block), code) in cases.step_by(sampling_step().min(7)) {
        Tensor::random(code, shape, block, &mut random).check();
    }
}

#[test]
fn large_results_pass_the_caches() {
    for code in [Code::F8E4M3, Code::U4x2] {
        let mut tensor = Tensor::new(code, float(Dtype::Bf16), Dtype::Bf16, [1, 41, 1056], [1, 32]);
        tensor.codes = (0..tensor.codes.len() as u64).map(|index| index * 7 % 15).collect();
        tensor.scales.fill(narrowed(Dtype::Bf16, 0.3f32.to_bits()));
        for start in [0, 2, 8] {
            let piece = tensor.piece().part(start..tensor.codes.len() as u64).unwrap();
            tensor.check_piece(Call::Dequantize, &piece);
        }
    }
}
