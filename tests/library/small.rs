//! The 8-bit number types, on all their values.

use std::num::FpCategory;

use lanecast::{Dtype, E8M0, ErrorKind, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, Rounding};
use rustc_apfloat::ieee::{Double, Float8E4M3FN, Float8E5M2};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::errors::assert_refused;
use crate::support::calls::Pair;
use crate::support::small::{E4M3, E4M3_FNUZ, E5M2, E5M2_FNUZ, Small};
use crate::support::{Options, inputs};

fn against_apfloat<F: FloatConvert<Double>>(pair: Pair, small: Small)
where
    Double: FloatConvert<F>,
{
    for code in 0..256 {
        let theirs: Double = F::from_bits(code.into()).convert(&mut false).value;
        let ours = small.value(code);
        assert!(
            theirs.to_bits() == ours.to_bits().into() || theirs.is_nan() && ours.is_nan(),
            "{code:X}"
        );
    }
    for (rounding, round) in [
        (Rounding::NearestEven, Round::NearestTiesToEven),
        (Rounding::TowardZero, Round::TowardZero),
        (Rounding::TowardPositive, Round::TowardPositive),
        (Rounding::TowardNegative, Round::TowardNegative),
    ] {
        let options =
            Options { rounding, overflow: lanecast::Overflow::Ieee, ..Options::default() };
        for bits in inputs::sweep(pair).into_iter().filter(|&bits| !f64::from_bits(bits).is_nan()) {
            // apfloat swaps the two directions for a negative value that rounds to E4M3's NaN.
            let has_side = matches!(rounding, Rounding::TowardPositive | Rounding::TowardNegative);
            if small == E4M3 && has_side && (-512.0..-448.0).contains(&f64::from_bits(bits)) {
                continue;
            }
            let theirs: F = Double::from_bits(bits.into()).convert_r(round, &mut false).value;
            let ours = (pair.convert_one)(options.on(lanecast::Backend::SCALAR), bits);
            let both_nan = theirs.is_nan() && small.value(ours).is_nan();
            assert!(
                theirs.to_bits() == ours.into() || both_nan,
                "{bits:X} {rounding:?}: {ours:X}, not {:X}",
                theirs.to_bits()
            );
        }
    }
}

#[test]
fn the_reference_agrees_with_apfloat_where_it_has_the_type() {
    against_apfloat::<Float8E4M3FN>(Pair::of::<f64, F8E4M3>(), E4M3);
    against_apfloat::<Float8E5M2>(Pair::of::<f64, F8E5M2>(), E5M2);
}

macro_rules! surface {
    ($($name:ident: $type:ident, $small:ident, $max:literal, $least:literal;)*) => {$(
        #[test]
        fn $name() {
            type T = $type;
            let all = || (0..=255).map(|bits| (T::from_bits(bits), $small.value(bits.into())));
            // Where a type has no −0, a zero and the NaN have no sign to change.
            let gives = |got: T, want: f64| got.to_bits() == T::from_f64(want).to_bits() || got.is_nan() && want.is_nan();
            assert_eq!((T::MAX.to_f64(), T::MIN.to_f64()), ($max, -$max));
            assert_eq!(T::MIN_POSITIVE_SUBNORMAL.to_f64(), 2f64.powi($least));
            assert_eq!((T::ONE.to_f64(), T::NEG_ONE.to_f64(), T::NAN.to_bits().into()), (1.0, -1.0, $small.nan));
            assert_eq!(T::MAX_EXP, T::MAX.to_f64().log2() as i32 + 1);
            assert_eq!(T::MAX_10_EXP, T::MAX.to_f64().log10() as i32);
            assert_eq!(T::MIN_10_EXP, T::MIN_POSITIVE.to_f64().log10().ceil() as i32);

            for (a, x) in all() {
                let is_tiny = x != 0.0 && x.abs() < T::MIN_POSITIVE.to_f64();
                let class = if is_tiny { FpCategory::Subnormal } else { x.classify() };
                assert_eq!((a.classify(), a.is_subnormal(), a.is_zero()), (class, is_tiny, x == 0.0), "{x}");
                assert_eq!((a.is_nan(), a.is_infinite(), a.is_finite()), (x.is_nan(), x.is_infinite(), x.is_finite()));
                assert_eq!(a.is_sign_negative(), x.is_sign_negative());
                assert!(gives(-a, -x) && gives(a.abs(), x.abs()) && gives(a.signum(), x.signum()), "{x}");
                assert_eq!(a.to_int::<i16>(), x as i16);
                assert!(gives(a.to_string().parse().unwrap(), x) && gives(format!("{a:e}").parse().unwrap(), x), "{a}");
                assert_eq!(format!("{a:.20}"), format!("{x:.20}"));
                for (b, y) in all() {
                    assert_eq!((a.partial_cmp(&b), a == b), (x.partial_cmp(&y), x == y), "{x}, {y}");
                    assert!(gives(a.copysign(b), x.copysign(y)), "{x}, {y}");
                    assert!(x.is_nan() && y.is_nan() || a.total_cmp(&b) == x.total_cmp(&y), "{x}, {y}");
                    assert_eq!(a.total_cmp(&b).is_eq(), a.to_bits() == b.to_bits());
                    assert!(x == y || gives(a.min(b), x.min(y)) && gives(a.max(b), x.max(y)), "{x}, {y}");
                }
            }

            // Text just beside each midpoint, where an f64 cannot tell the two sides apart.
            for below in 0..=$small.largest {
                let midpoint = ($small.magnitude(below) + $small.magnitude(below + 1)) / 2.0;
                let scaled = (midpoint * 2f64.powi(18)) as u128 * 5u128.pow(18);
                for (text, want) in [
                    (format!("{}99999999999999999999e-38", scaled - 1), below),
                    (format!("{scaled}e-18"), below + below % 2),
                    (format!("{scaled}00000000000000000001e-38"), below + 1),
                ] {
                    let want = if $small.value(want).is_infinite() { want } else { want.min($small.largest) };
                    assert_eq!(u64::from(text.parse::<T>().unwrap().to_bits()), want, "{text}");
                }
            }
        }
    )*};
}
surface! {
    e4m3: F8E4M3, E4M3, 448.0, -9;
    e5m2: F8E5M2, E5M2, 57344.0, -16;
    e4m3_fnuz: F8E4M3Fnuz, E4M3_FNUZ, 240.0, -10;
    e5m2_fnuz: F8E5M2Fnuz, E5M2_FNUZ, 57344.0, -17;
}

#[test]
fn every_e8m0() {
    for bits in 0..255 {
        assert_eq!(f64::from(E8M0::from_bits(bits).to_f32()), 2f64.powi(i32::from(bits) - 127));
    }
    assert_eq!(E8M0::from_bits(255).to_f32().to_bits(), 0x7FC0_0000);
}

#[test]
fn every_dtype_has_a_name() {
    let names = "f64 f32 f16 bf16 f8e4m3 f8e5m2 f8e4m3fnuz f8e5m2fnuz";
    for (name, pair) in names.split(' ').zip(Pair::every()) {
        assert_eq!((name.parse(), name.to_uppercase().parse()), (Ok(pair.to), Ok(pair.to)));
        assert_eq!(format!("{:>12}", pair.to), format!("{name:>12}"));
    }
    let message = format!("unknown type; the names are: {names}");
    assert_refused("f8".parse::<Dtype>(), ErrorKind::UnknownDtype, &message);
}
