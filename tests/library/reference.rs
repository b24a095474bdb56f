//! Single values against the oracle, and the inputs that other libraries get wrong.

use lanecast::{
    Backend, Bf16, Converter, F8E4M3, F8E4M3Fnuz, F8E5M2, F16, NanPolicy, Overflow, Rounding,
};

use crate::support::calls::{Expected, Pair};
use crate::support::{Options, inputs, oracle};

#[test]
fn convert_one_matches_the_oracle() {
    for pair in Pair::every() {
        let inputs =
            [inputs::specials(pair), inputs::sweep(pair).into_iter().step_by(13).collect()]
                .concat();
        for options in Options::covering() {
            for &bits in &inputs {
                let got = (pair.convert_one)(options.on(Backend::SCALAR), bits);
                assert_eq!(
                    got,
                    oracle::convert(pair, options, bits).0,
                    "{pair:?}, {options:?}, {bits:X}"
                );
            }
        }
    }
}

/// Checks the oracle too, and every position of a slice.
fn assert_gives(pair: Pair, options: Options, input: u64, output: u64) {
    assert_eq!(oracle::convert(pair, options, input).0, output, "oracle, {pair:?}, {options:?}");
    assert_eq!(
        (pair.convert_one)(options.on(Backend::SCALAR), input),
        output,
        "{pair:?}, {options:?}"
    );
    Expected::by_oracle(pair, options, &[input]).check_on_every_backend(pair.calls(), 75);
}

pub(crate) fn check_traps() {
    let default = Options::default();
    let upward = Options { rounding: Rounding::TowardPositive, ..default };
    let truncating = Options { rounding: Rounding::TowardZero, ..default };
    let saturating = Options { overflow: Overflow::Saturate, ..default };
    for (pair, options, input, output) in [
        (Pair::of::<f32, Bf16>(), default, 0x0040_0000, 0x0040),
        (Pair::of::<f32, Bf16>(), default, 0x007F_FFFF, 0x0080),
        (Pair::of::<f32, Bf16>(), default, 0x7F80_0001, 0x7FC0),
        (Pair::of::<f32, Bf16>(), truncating, 0x7F80_0001, 0x7FC0),
        (Pair::of::<f32, Bf16>(), default, 0x7FFF_FFFF, 0x7FFF),
        (Pair::of::<f32, Bf16>(), default, 0x3E89_CCD5, 0x3E8A),
        (Pair::of::<f32, F16>(), default, 65520f32.to_bits().into(), 0x7C00),
        (Pair::of::<f32, F16>(), upward, 1, 1),
        (Pair::of::<f32, f64>(), default, 1, 0x36A0_0000_0000_0000),
        (Pair::of::<f64, f32>(), default, 0x37D0_0000_0000_0000, 0x0008_0000),
        (Pair::of::<f64, F16>(), default, 0x3FF0_0200_4000_0000, 0x3C01),
        (Pair::of::<f64, F16>(), default, 0x3FF0_0200_0000_0001, 0x3C01),
        (Pair::of::<F16, f32>(), default, 0xFD55, 0xFFEA_A000),
        (Pair::of::<F16, f32>(), saturating, 0x7C00, 0x7F80_0000),
        (Pair::of::<F16, Bf16>(), saturating, 0xFC00, 0xFF7F),
        (Pair::of::<f32, f32>(), saturating, 0x7F80_0000, 0x7F80_0000),
        (Pair::of::<f32, F8E4M3>(), default, 0x3F88_0001, 0x39),
        (Pair::of::<f64, F8E4M3>(), default, 0x3FF1_0000_0000_1000, 0x39),
        (Pair::of::<f32, F8E4M3>(), default, 464f32.to_bits().into(), 0x7E),
        (Pair::of::<f32, F8E4M3>(), default, 465f32.to_bits().into(), 0x7E),
        (
            Pair::of::<f32, F8E4M3>(),
            Options { overflow: Overflow::Ieee, ..default },
            465f32.to_bits().into(),
            0x7F,
        ),
        (Pair::of::<f32, F8E4M3>(), saturating, 465f32.to_bits().into(), 0x7E),
        (
            Pair::of::<f32, F8E4M3>(),
            Options { overflow: Overflow::Ieee, ..truncating },
            0xFF80_0000,
            0xFF,
        ),
        (Pair::of::<F8E4M3, f32>(), default, 0x7F, 0x7FC0_0000),
        (Pair::of::<f32, F8E4M3Fnuz>(), default, (-1e-6f32).to_bits().into(), 0),
        (Pair::of::<F8E5M2, F16>(), saturating, 0xFC, 0xFC00),
        (Pair::of::<F8E5M2, F8E4M3>(), saturating, 0xFC, 0xFE),
    ] {
        assert_gives(pair, options, input, output);
    }
}

#[test]
fn traps() {
    check_traps();
}

#[test]
fn each_policy_gives_its_row_of_the_table() {
    let columns = [
        (Pair::of::<f32, Bf16>(), 0xFF95_5555),
        (Pair::of::<f32, F16>(), 0xFF95_5555),
        (Pair::of::<Bf16, f32>(), 0xFF95),
        (Pair::of::<F16, f32>(), 0xFD55),
        (Pair::of::<f32, F8E4M3>(), 0xFF95_5555),
        (Pair::of::<f32, F8E5M2>(), 0xFF95_5555),
        (Pair::of::<F8E5M2, f32>(), 0xFD),
    ];
    for (nan, row) in [
        (NanPolicy::PROPAGATE, [0xFFD5, 0xFEAA, 0xFF95_0000, 0xFFEA_A000, 0xFF, 0xFE, 0xFFC0_0000]),
        (NanPolicy::CANONICAL, [0x7FC0, 0x7E00, 0x7FC0_0000, 0x7FC0_0000, 0x7F, 0x7E, 0x7FC0_0000]),
        (NanPolicy::PADDLE, [0x7FFF, 0xFEAA, 0xFF95_0000, 0xFFEA_A000, 0xFF, 0xFF, 0xFFC0_0000]),
        (
            NanPolicy::ONNX_RUNTIME,
            [0x7FC1, 0xFE00, 0x7FC0_0000, 0xFFAA_A000, 0xFF, 0xFF, 0xFFC0_0000],
        ),
        (NanPolicy::EIGEN, [0xFFC0, 0xFE00, 0xFF95_0000, 0xFFAA_A000, 0xFF, 0xFE, 0xFFC0_0000]),
        (NanPolicy::CUDA, [0x7FFF, 0x7FFF, 0xFF95_0000, 0x7FFF_FFFF, 0x7F, 0x7F, 0x7FFF_FFFF]),
    ] {
        for ((pair, input), output) in columns.into_iter().zip(row) {
            assert_gives(pair, Options { nan, ..Options::default() }, input, output);
        }
    }
}

#[test]
fn an_overflow_is_judged_after_rounding() {
    let truncating = Converter::new().with_rounding(Rounding::TowardZero);
    let mut half = [F16::ZERO];
    for (input, overflowed) in [(65535f32, 0), (65536.0, 1)] {
        let report = truncating.convert_with_report(&[input], &mut half).unwrap();
        assert_eq!((half[0], report.overflowed, report.inexact), (F16::MAX, overflowed, 1));
    }
}

#[test]
fn reports_add_up_and_stop_at_the_largest_count() {
    let one =
        Converter::new().convert_with_report(&[f32::NAN, 1e9, 1e-9], &mut [F16::ZERO; 3]).unwrap();
    let mut total = one;
    total.nan = usize::MAX;
    total += one;
    assert_eq!(
        (total.nan, total.overflowed, total.underflowed, total.inexact),
        (usize::MAX, 2, 2, 4)
    );
}
