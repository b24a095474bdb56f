//! Scaled blocks against the oracle, over shapes, types and extreme scales.

mod encodings;
mod pieces;
mod search;

use fastrand::Rng;
use lanecast::{Backend, Blocks, Converter, E8M0, ErrorKind, F4x2, F8E4M3, ScaleRule};

use crate::errors::assert_refused;
use crate::support::blocks::{Matrix, Types};
use crate::support::sampling_step;
use crate::support::small::E2M1;

/// Widths on both sides of those that the loops treat apart.
fn random_matrices(count: usize) {
    const WIDTHS: [usize; 14] = [1, 2, 3, 6, 15, 16, 32, 33, 48, 64, 96, 128, 160, 256];
    let (all, mut random) = (Types::all(), Rng::with_seed(11));
    for types in all.iter().cycle().step_by(sampling_step()).take(count / sampling_step()) {
        let unit = if types.code == E2M1 { 2 } else { 1 };
        let mut width = || random.choice(WIDTHS).unwrap().next_multiple_of(unit);
        let (columns, block_columns) = (width(), width());
        let shape = [random.usize(1..9), columns * random.usize(1..4)];
        let block = [random.choice([1, 1, 2, 3, usize::MAX]).unwrap(), block_columns];
        Matrix::random(*types, shape, block, &mut random).check();
    }
}

#[test]
fn any_shape_with_any_types_and_scales() {
    random_matrices(900);
}

#[test]
#[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
fn nothing_changes_while_the_cpu_flushes_subnormals() {
    crate::support::flush::while_flushing(|| random_matrices(450));
}

#[test]
fn matrices_of_several_tiles_and_stripes() {
    let (all, mut random) = (Types::all(), Rng::with_seed(12));
    let layouts = [
        ([130, 272], [64, 128]),
        ([9, 4096], [1, 32]),
        ([5, 7000], [1, 16]),
        ([35, 1002], [1, 1002]),
        ([3, 12_002], [3, usize::MAX - 1]),
        ([700, 50], [7, 6]),
        ([1, 35_010], [4, 128]),
    ];
    for (turn, (shape, block)) in layouts.into_iter().enumerate().step_by(sampling_step().min(3)) {
        for types in all.iter().skip(turn).step_by(13 * sampling_step()) {
            Matrix::random(*types, shape, block, &mut random).check();
        }
    }
}

#[test]
fn an_empty_matrix_is_no_error() {
    for (types, shape) in
        Types::all().into_iter().zip([[0, 0], [0, 6], [usize::MAX, 0]].into_iter().cycle())
    {
        Matrix::random(types, shape, [2, 2], &mut Rng::with_seed(0)).check();
    }
}

#[test]
fn traps() {
    for converter in Backend::available().map(|backend| Converter::new().with_backend(backend)) {
        let blocks = Blocks::new([1, 128], [1, 128]).unwrap();
        let (mut codes, mut values) = ([F4x2::default(); 64], [1f32; 128]);
        let ties = [[0.25f32, 1.25, 2.5, 5.0]; 32];
        converter.quantize_with_scales(ties.as_flattened(), blocks, &[1f32], &mut codes).unwrap();
        assert_eq!(F4x2::slice_to_bits(&codes), [[0x20, 0x64]; 32].as_flattened());

        converter
            .dequantize(&[F4x2::from_bits(0x22); 64], &[E8M0::from_bits(0)], blocks, &mut values)
            .unwrap();
        assert_eq!(values.map(f32::to_bits), [0x0040_0000; 128], "E8M0 00 is 2^-127");

        let (mut bytes, mut scale) = ([F8E4M3::MAX; 128], [0f32]);
        converter.quantize(&[0f32; 128], blocks, &mut bytes, &mut scale).unwrap();
        assert_eq!((bytes.map(F8E4M3::to_bits), scale), ([0; 128], [1.0]), "a block of zeros");

        let (mut power, round_up) = ([E8M0::default()], blocks.with_scale_rule(ScaleRule::RoundUp));
        for (blocks, largest, want) in
            [(blocks, 511f32, 127), (round_up, 448.0, 127), (round_up, 448f32.next_up(), 128)]
        {
            converter.quantize(&[largest; 128], blocks, &mut bytes, &mut power).unwrap();
            assert_eq!(power[0].to_bits(), want, "{largest} under {blocks:?}");
        }

        values[77] = f32::INFINITY;
        converter.quantize(&values, blocks, &mut codes, &mut power).unwrap();
        converter.dequantize(&codes, &power, blocks, &mut values).unwrap();
        assert_eq!((power[0].to_bits(), values.map(f32::to_bits)), (255, [0x7FC0_0000; 128]));
    }
}

#[test]
fn bad_shapes() {
    for block in [[0, 4], [4, 0]] {
        let message =
            format!("a block of {} × {} is empty; both must be 1 or more", block[0], block[1]);
        assert_refused(Blocks::new([0, 0], block), ErrorKind::EmptyBlock { block }, &message);
    }
    let shape = [usize::MAX / 2 + 1, 2];
    let message = format!("a matrix of {} × 2 has too many values to count", shape[0]);
    assert_refused(Blocks::new(shape, [1, 1]), ErrorKind::ShapeOverflow { shape }, &message);
    assert_eq!(
        Blocks::new([usize::MAX, 1], [usize::MAX - 1, usize::MAX]).unwrap().scale_shape(),
        [2, 1]
    );
}

#[test]
fn slices_that_do_not_fit_are_refused_and_left_alone() {
    use ErrorKind::{CodeCountMismatch, OddWidth, ScaleCountMismatch, ValueCountMismatch};
    let odd = "with two values in a byte, both must be even";
    for (columns, block_columns, lengths, kind, message) in [
        (
            6,
            4,
            [17, 9, 4],
            ValueCountMismatch { expected: 18, actual: 17 },
            "the matrix has 18 values but their slice has 17",
        ),
        (
            6,
            4,
            [18, 18, 4],
            CodeCountMismatch { expected: 9, actual: 18 },
            "the matrix takes 9 bytes of codes but their slice has 18",
        ),
        (
            6,
            4,
            [18, 9, 1],
            ScaleCountMismatch { expected: 4, actual: 1 },
            "the matrix has 4 blocks but the slice of scales has 1",
        ),
        (
            6,
            3,
            [18, 9, 4],
            OddWidth { columns: 6, block_columns: 3 },
            &*format!("the matrix has 6 columns and a block 3; {odd}"),
        ),
        (
            5,
            4,
            [15, 7, 4],
            OddWidth { columns: 5, block_columns: 4 },
            &*format!("the matrix has 5 columns and a block 4; {odd}"),
        ),
    ] {
        let (converter, blocks) =
            (Converter::new(), Blocks::new([3, columns], [2, block_columns]).unwrap());
        let before = (
            vec![1f32; lengths[0]],
            vec![F4x2::from_bits(0x55); lengths[1]],
            vec![7f32; lengths[2]],
        );
        let (mut values, mut codes, mut scales) = before.clone();
        assert_refused(converter.quantize(&values, blocks, &mut codes, &mut scales), kind, message);
        assert_refused(
            converter.quantize_with_scales(&values, blocks, &scales, &mut codes),
            kind,
            message,
        );
        assert_refused(converter.dequantize(&codes, &scales, blocks, &mut values), kind, message);
        assert_refused(
            converter.dequantize_with_report(&codes, &scales, blocks, &mut values),
            kind,
            message,
        );
        assert_eq!((values, codes, scales), before);
    }
}
