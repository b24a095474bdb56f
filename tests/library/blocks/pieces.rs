//! Parts of a tensor, and what the calls on bytes refuse.

use fastrand::Rng;
use lanecast::{
    BlockEncoding, Code, Converter, Dtype, Error, ErrorKind, GlobalScale, Piece, Quantized,
    ScaleRule, ScaleType,
};
use rustc_apfloat::Float;

use crate::errors::assert_refused;
use crate::support::blocks::Call;
use crate::support::sampling_step;
use crate::support::tensor::{Tensor, every_code, float, indices, native};

fn random_tensors(count: usize, mut check: impl FnMut(Tensor, &mut Rng)) {
    let mut random = Rng::with_seed(24);
    for code in every_code().into_iter().cycle().take(count / sampling_step()) {
        let shape =
            [random.usize(1..4), random.usize(1..6), random.choice([2, 10, 64, 100, 160]).unwrap()];
        let block = [
            random.choice([1, 1, 2, 3, u64::MAX]).unwrap(),
            random.choice([2, 6, 16, 32, 64, u64::MAX]).unwrap(),
        ];
        check(Tensor::random(code, shape, block, &mut random), &mut random);
    }
}

#[test]
fn a_piece_may_start_and_end_anywhere() {
    random_tensors(700, |tensor, random| {
        let unit = tensor.code.values_in_a_byte();
        let mut ends = [(); 2].map(|()| random.usize(..=tensor.values.len() / unit) * unit);
        ends.sort();
        let piece = tensor.piece().part(ends[0] as u64..ends[1] as u64).unwrap();
        let blocks = Vec::from_iter((ends[0]..ends[1]).map(|index| tensor.block_of(index)));
        let least_run = blocks
            .iter()
            .min()
            .zip(blocks.iter().max())
            .map_or(0..0, |(&first, &last)| first..last + 1);
        assert_eq!(indices(piece.scales()), least_run, "{piece:?}");
        for &call in tensor.calls().iter().filter(|&&call| call != Call::Quantize) {
            tensor.check_piece(call, &piece);
        }
    });
}

#[test]
fn cuts_cover_the_tensor_and_keep_their_bounds() {
    random_tensors(300, |tensor, random| {
        let (whole, most) = (tensor.piece(), random.u64(..300));
        let (short, banded) =
            (Vec::from_iter(whole.cut(most)), Vec::from_iter(whole.cut_between_blocks(most)));
        for pieces in [&short, &banded] {
            assert!(pieces.iter().flat_map(Piece::values).eq(whole.values()), "{whole:?}, {most}");
        }
        for piece in short {
            let (values, scales) = (piece.values().count(), piece.scales().count());
            assert!(
                (1..=most.max(2) as usize).contains(&values) && scales <= 2 * most.max(2) as usize,
                "{piece:?}"
            );
        }
        assert!(banded.iter().flat_map(Piece::scales).eq(whole.scales()), "{whole:?}, {most}");
        if tensor.calls().contains(&Call::Quantize) {
            tensor.check_piece(Call::Quantize, random.choice(&banded).unwrap());
        }
    });
}

#[test]
fn maxima_of_pieces_give_the_scales_of_the_whole() {
    random_tensors(300, |tensor, random| {
        let (whole, count, most) = (tensor.piece(), tensor.values.len(), random.u64(20..300));
        for converter in tensor.on_every_backend() {
            let mut maxima = vec![0f32; tensor.scales.len()];
            for piece in whole.cut(most) {
                let ([values, ..], own) =
                    (tensor.bytes(&piece), &mut maxima[indices(piece.scales())]);
                converter.raise_block_maxima(&piece, &values, tensor.plain, own).unwrap();
            }
            let alike = |value: f32| if value.is_nan() { u32::MAX } else { value.to_bits() };
            let right = tensor.maxima(0..count).into_iter().map(f32::from_bits);
            assert!(maxima.iter().copied().map(alike).eq(right.map(alike)), "{whole:?}");

            let ([.., mut scales], mut widened) = (tensor.bytes(&whole), maxima.clone());
            converter.widen_scales(&tensor.encoding(), &scales, &mut widened).unwrap();
            let right = tensor
                .scales
                .iter()
                .map(|&stored| f32::from_bits(tensor.scale_of(stored).to_bits() as u32));
            assert!(widened.into_iter().map(alike).eq(right.map(alike)), "{whole:?}");

            if tensor.calls().contains(&Call::Quantize) {
                converter
                    .choose_scales(&tensor.encoding(), &maxima, tensor.plain.dtype(), &mut scales)
                    .unwrap();
                assert_eq!(
                    scales,
                    tensor.after(Call::Quantize, 0..count).0.bytes(&whole)[2],
                    "{whole:?}"
                );
            }
        }
    });
}

#[test]
#[cfg(feature = "alloc")]
fn passes_give_the_results_of_one_call() {
    random_tensors(400, |tensor, random| {
        if !tensor.calls().contains(&Call::Quantize) {
            return;
        }
        let (whole, most) = (tensor.piece(), random.u64(..200));
        let [values, mut codes, mut scales] = tensor.bytes(&whole);
        let mut passes =
            lanecast::Passes::new(Converter::new(), &whole, tensor.plain, most).unwrap();
        let (mut written, sizes) = (Vec::new(), [tensor.plain.dtype().size(), tensor.scale.size()]);
        while let Some(piece) = passes.piece() {
            assert!(piece.values().count() as u64 <= most.max(2), "{piece:?}");
            let [own_values, own_scales] = [(piece.values(), sizes[0]), (piece.scales(), sizes[1])]
                .map(|(range, size)| range.start as usize * size..range.end as usize * size);
            let values = &values[own_values];
            assert!(passes.run(&values[1..], &mut [0u8], &mut [0u8]).is_err());
            if passes.writes() {
                written.extend(piece.values());
                passes
                    .run(values, &mut codes[indices(piece.codes())], &mut scales[own_scales])
                    .unwrap();
            } else {
                passes.run(values, &mut [0u8; 0], &mut [0u8; 0]).unwrap();
            }
        }
        assert!(written.into_iter().eq(whole.values()), "{whole:?}, {most}");
        let right = tensor.after(Call::Quantize, 0..tensor.values.len()).0.bytes(&whole);
        assert_eq!([values, codes, scales], right, "{whole:?}, {most}");
    });
}

#[test]
#[cfg(feature = "alloc")]
fn passes_refuse_more_scales_than_any_memory_holds() {
    let by_column = BlockEncoding::new(Code::I8, ScaleType::E8M0, [2, 1]);
    let whole = Piece::new(by_column, &[2, 1 << 62]).unwrap();
    let refusal = lanecast::Passes::new(Converter::new(), &whole, native(Dtype::F32), 9);
    assert_refused(
        refusal,
        ErrorKind::OutOfMemory,
        "there is no memory for the scales of a row of blocks",
    );
}

#[test]
fn a_piece_of_a_tensor_larger_than_any_memory() {
    let encoding = BlockEncoding::new(Code::I8, ScaleType::E8M0, [3, 5]);
    let whole = Piece::new(encoding, &[u32::MAX.into(), (1 << 32) + 1]).unwrap();
    let last = whole.part(u64::MAX - 3..u64::MAX).unwrap();
    assert_eq!(last.scales(), whole.scales().end - 2..whole.scales().end);
    assert_eq!((last.cut(2).count(), last.cut_between_blocks(u64::MAX).count()), (2, 1));
    let mut values = [0u8; 3];
    Converter::new()
        .dequantize_bytes(
            &last,
            Quantized::new(&[1; 3], &[127, 128]),
            &mut values,
            native(Dtype::F8E5M2),
        )
        .unwrap();
    assert_eq!(values, [0x3C, 0x40, 0x40]);
}

#[test]
fn shapes_and_parts_that_cannot_be() {
    let int4 = BlockEncoding::new(Code::U4x2, ScaleType::E8M0, [1, 4]);
    let message = "the tensor has too many values to count";
    assert_refused(Piece::new(int4, &[1 << 32, 1 << 31, 2]), ErrorKind::TooManyValues, message);
    assert_eq!(Piece::new(int4, &[u64::MAX, 0, u64::MAX - 1]).unwrap().cut(9).count(), 0);
    assert_eq!(
        Piece::new(int4, &[]).unwrap_err().kind(),
        ErrorKind::OddWidth { columns: 1, block_columns: 4 }
    );
    let middle = Piece::new(int4, &[4, 8]).unwrap().part(8..24).unwrap();
    for (start, end) in [(6, 10), (20, 26), (12, 10), (9, 12), (10, 13)] {
        let message = format!(
            "the values {start}..{end} do not lie within the piece, or split a byte of codes"
        );
        assert_refused(middle.part(start..end), ErrorKind::UnusablePart { start, end }, &message);
    }
}

/// Of f32s that are zero, in 2 × 512.
fn quantize(encoding: BlockEncoding, values: std::ops::Range<u64>) -> Result<(), Error> {
    let piece = Piece::new(encoding, &[2, 512])?.part(values)?;
    let before = (vec![7u8; piece.codes().count()], vec![7u8; piece.scales().count()]);
    let ((mut codes, mut scales), src) = (before.clone(), vec![0; 4 * piece.values().count()]);
    let outcome =
        Converter::new().quantize_bytes(&piece, &src, native(Dtype::F32), &mut codes, &mut scales);
    assert_eq!((codes, scales) == before, outcome.is_err());
    outcome
}

#[test]
fn what_cannot_be_quantised_is_refused_and_left_alone() {
    let encoding = |code, block| BlockEncoding::new(code, float(Dtype::F8E4M3), block);
    for (block, start, end) in [([1, 32], 2, 64), ([1, 32], 0, 34), ([2, 32], 0, 512)] {
        let message = format!(
            "the values {start}..{end} have only a part of a block, so its scale cannot be chosen"
        );
        assert_refused(
            quantize(encoding(Code::I8, block), start..end),
            ErrorKind::SplitBlock { start, end },
            &message,
        );
    }
    let message = "codes of a table can only be dequantised";
    assert_refused(
        quantize(encoding(every_code()[8], [1, 64]), 0..1024),
        ErrorKind::TableIsReadOnly,
        message,
    );

    let searched = |code, block| encoding(code, block).with_scale_rule(ScaleRule::Search);
    let message = "the search needs the values, and takes only integer and FP4 codes in blocks of one row and at most 256 values";
    for (code, block) in [
        (Code::F8E4M3, [1, 32]),
        (Code::I8, [2, 32]),
        (Code::U4x2, [1, 258]),
        (Code::F4x2, [1, u64::MAX]),
    ] {
        assert_refused(quantize(searched(code, block), 0..1024), ErrorKind::CannotSearch, message);
    }
    quantize(searched(Code::I8, [1, 256]), 0..1024).unwrap();
    let chosen = Converter::new().choose_scales(
        &searched(Code::I8, [1, 32]),
        &[1.0],
        Dtype::F32,
        &mut [0u8],
    );
    assert_refused(chosen, ErrorKind::CannotSearch, message);

    for global in [0.0, -0.0, -1.0, f32::INFINITY, f32::NAN] {
        let encoding = encoding(Code::F4x2, [1, 16]).with_global_scale(GlobalScale::Divide(global));
        let message = "to quantise, the global scale must be positive and finite";
        assert_refused(quantize(encoding, 0..1024), ErrorKind::UnusableGlobalScale, message);
    }
}

#[test]
fn slices_of_other_sizes_are_refused_and_left_alone() {
    use ErrorKind::{
        PartialElement, ScaleCountMismatch, ValueCountMismatch, ZeroPointCountMismatch,
    };
    let (converter, half) = (Converter::new(), native(Dtype::F16));
    let encoding = |code| BlockEncoding::new(code, float(Dtype::F16), [1, 2]);
    for (code, [values, scales, zeros], kind) in [
        (Code::U8, [7, 4, 2], PartialElement { bytes: 7, width: 2 }),
        (Code::U8, [8, 3, 2], PartialElement { bytes: 3, width: 2 }),
        (Code::U8, [8, 4, 3], ZeroPointCountMismatch { expected: 2, actual: 3 }),
        (Code::F8E4M3, [8, 4, 2], ZeroPointCountMismatch { expected: 0, actual: 2 }),
    ] {
        let (piece, mut dst) = (Piece::new(encoding(code), &[4]).unwrap(), [7u8; 8]);
        let stored = Quantized::new(&[1; 4], &[1; 4][..scales]).with_zeros(&[1; 3][..zeros]);
        let error =
            converter.dequantize_bytes(&piece, stored, &mut dst[..values], half).unwrap_err();
        assert_eq!((error.kind(), dst), (kind, [7; 8]));
    }
    let (encoding, mut singles, mut bytes) = (encoding(Code::U8), [7f32; 3], [7u8; 4]);
    let piece = Piece::new(encoding, &[4]).unwrap();
    let errors = [
        converter.raise_block_maxima(&piece, &[1; 6], half, &mut singles[..2]),
        converter.raise_block_maxima(&piece, &[1; 8], half, &mut singles),
        converter.widen_scales(&encoding, &bytes, &mut singles),
        converter.choose_scales(&encoding, &singles, Dtype::F16, &mut bytes),
    ];
    let kinds = [
        ValueCountMismatch { expected: 4, actual: 3 },
        ScaleCountMismatch { expected: 2, actual: 3 },
        ScaleCountMismatch { expected: 3, actual: 2 },
        ScaleCountMismatch { expected: 3, actual: 2 },
    ];
    assert_eq!(
        (errors.map(|error| error.unwrap_err().kind()), singles, bytes),
        (kinds, [7.0; 3], [7; 4])
    );
}

#[test]
fn a_maximum_beyond_the_source_counts_as_its_largest_value() {
    use lanecast::{BlockEncoding, Code, Converter, Dtype, Endian, Format, ScaleType};

    let scale = ScaleType::Float(Format::new(Dtype::F32, Endian::NATIVE));
    let (encoding, mut scales) = (BlockEncoding::new(Code::I8, scale, [1, 32]), [0u8; 8]);
    Converter::new().choose_scales(&encoding, &[1e30, 65504.0], Dtype::F16, &mut scales).unwrap();
    assert_eq!(scales.as_chunks().0, [(65504f32 / 127.0).to_ne_bytes(); 2]);
}
