//! The surface that `half` has too, against `half` itself.

use half::{bf16, f16};
use lanecast::{Bf16, F16};

use crate::support::{all_halves, sampling_step};

/// Evaluates an expression with `T` as our type and as theirs, and compares what it prints. Each of
/// `$bits` becomes a `T`.
macro_rules! assert_same {
    ($($bits:ident),* => $expression:expr) => {
        assert_same!(@pair F16, f16, $($bits),* => $expression);
        assert_same!(@pair Bf16, bf16, $($bits),* => $expression);
    };
    (@pair $ours:ty, $theirs:ty, $($bits:ident),* => $expression:expr) => {
        assert_eq!(
            assert_same!(@one $ours, $($bits),* => $expression),
            assert_same!(@one $theirs, $($bits),* => $expression),
            "{} in {} of {:x?}", stringify!($expression), stringify!($ours), ($($bits,)*)
        );
    };
    (@one $type:ty, $($bits:ident),* => $expression:expr) => {{
        #[allow(dead_code)]
        type T = $type;
        $(let $bits = T::from_bits($bits);)*
        $expression
    }};
}

/// The bits of a value, or `None` for any NaN.
macro_rules! bits {
    ($value:expr) => {
        Some($value).filter(|value| !value.is_nan()).map(|value| value.to_bits())
    };
}

fn seeded<const N: usize>() -> impl Iterator<Item = [u16; N]> {
    let mut random = fastrand::Rng::with_seed(15);
    (0..100_000 / sampling_step()).map(move |_| [(); N].map(|()| random.u16(..)))
}

#[test]
fn constants() {
    macro_rules! check {
        ($($name:ident)*) => {$(assert_same!(=> T::$name.to_bits());)*};
    }
    check!(MAX_SUBNORMAL E PI SQRT_2 FRAC_1_SQRT_2 FRAC_1_PI FRAC_2_PI FRAC_2_SQRT_PI LN_2 LN_10);
    check!(FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8 LOG2_E LOG2_10 LOG10_E LOG10_2);
}

#[test]
fn const_conversions_and_formats() {
    for x in all_halves() {
        assert_same!(x => (bits!(x.to_f32_const()), bits!(x.to_f64_const())));
        assert_same!(x => bits!(T::from_f32_const(x.to_f32() * 1.001)));
        assert_same!(x => bits!(T::from_f64_const(x.to_f64() * 1.25)));
        assert_same!(x => format!("{x:b} {x:o} {x:x} {x:X}"));
    }
}

#[test]
fn clamp_within_ordered_bounds() {
    for [x, low, high] in seeded() {
        assert_same!(x, low, high => (low <= high).then(|| x.clamp(low, high).to_bits()));
    }
}

#[cfg(feature = "num-traits")]
mod with_num_traits {
    use num_traits::float::FloatCore;
    use num_traits::{Bounded, Float, FloatConst, FromBytes, ToBytes};

    use super::*;

    #[test]
    fn constants() {
        macro_rules! check {
            ($trait:ident: $($name:ident)*) => {$(assert_same!(=> <T as $trait>::$name().to_bits());)*};
        }
        check!(Float: nan infinity neg_infinity neg_zero min_value max_value min_positive_value epsilon);
        check!(FloatCore: nan infinity neg_infinity neg_zero min_value max_value min_positive_value epsilon);
        check!(FloatConst: E PI TAU SQRT_2 FRAC_1_PI FRAC_PI_3 LN_2 LN_10 LOG2_E LOG2_10 LOG10_E LOG10_2);
        // With all three traits in scope.
        assert_eq!((F16::max_value(), Bf16::min_value()), (Bounded::max_value(), Bf16::MIN));
    }

    #[test]
    fn functions_of_one_value() {
        for x in all_halves() {
            macro_rules! check {
                ($trait:ident: $($name:ident)*) => {$(assert_same!(x => bits!($trait::$name(x)));)*};
                ($trait:ident is: $($name:ident)*) => {$(assert_same!(x => $trait::$name(x));)*};
            }
            check!(Float: floor ceil round trunc fract abs signum recip sqrt cbrt to_degrees to_radians);
            check!(Float: exp exp2 exp_m1 ln ln_1p log2 log10 sin cos tan asin acos atan);
            check!(Float: sinh cosh tanh asinh acosh atanh);
            check!(FloatCore: floor ceil round trunc abs signum recip to_degrees to_radians);
            check!(Float is: is_nan is_infinite is_finite is_normal is_subnormal classify is_sign_positive);
            check!(FloatCore is: is_nan is_infinite is_finite is_normal is_subnormal classify is_sign_negative);
            // `half`'s own two `fract` differ in the sign of a zero.
            assert_same!(x => bits!(FloatCore::fract(x).to_f32().abs()));
            assert_same!(x => (!x.is_nan()).then(|| (Float::integer_decode(x), FloatCore::integer_decode(x))));
            assert_same!(x => (bits!(x.sin_cos().0), bits!(x.sin_cos().1), bits!(Float::powi(x, -3))));
            assert_same!(x => (ToBytes::to_be_bytes(&x), ToBytes::to_le_bytes(&x), ToBytes::to_ne_bytes(&x)));
            assert_same!(x => <T as FromBytes>::from_be_bytes(&x.to_le_bytes()).to_bits());
            assert_same!(x => <T as FromBytes>::from_le_bytes(&x.to_le_bytes()).to_bits());
        }
    }

    #[test]
    fn functions_of_two() {
        for [x, y] in seeded() {
            macro_rules! check {
                ($($name:ident)*) => {$(assert_same!(x, y => bits!(Float::$name(x, y)));)*};
            }
            check!(powf log hypot atan2 copysign min max);
            // Of a NaN, ours is a NaN as for `f32`, and theirs is 0.
            assert_same!(x, y => (!(x - y).is_nan()).then(|| Float::abs_sub(x, y).to_bits()));
        }
    }

    #[test]
    fn generic_code_gets_the_exact_functions_and_no_panic() {
        let (tiny, number) = (F16::MIN_POSITIVE_SUBNORMAL, F16::from_int::<i32>);
        assert_eq!(Float::mul_add(number(17), number(121), tiny), number(2058));
        assert_eq!(Float::clamp(F16::ZERO, F16::MAX, F16::MIN), F16::MIN);
        assert_eq!(FloatCore::clamp(F16::ZERO, F16::NAN, F16::MIN), F16::MIN);
        assert_eq!(Float::ln(Bf16::NEG_ONE).to_bits(), Bf16::NAN.to_bits());
    }
}

#[test]
#[cfg(feature = "num-traits")]
fn signed() {
    use num_traits::Signed;

    for [a, b] in seeded().filter(|pair| pair.iter().all(|bits| bits & 0x7C00 != 0x7C00)) {
        assert_same!(a => (Signed::is_positive(&a), Signed::is_negative(&a), bits!(Signed::abs(&a)), bits!(Signed::signum(&a))));
        assert_same!(a, b => bits!(Signed::abs_sub(&a, &b)));
    }
}

#[test]
#[cfg(feature = "serde")]
fn numbers_and_strings_for_serde() {
    use serde_json::value::Serializer;

    let x = 0x3555;
    assert_eq!(F16::from_bits(x).serialize_as_f32(Serializer).unwrap(), f16::from_bits(x).to_f32());
    assert_eq!(
        Bf16::from_bits(x).serialize_as_string(Serializer).unwrap(),
        bf16::from_bits(x).to_string()
    );
}
