//! `sqrt`, `mul_add` and `clamp`, where `half` is no judge.

use lanecast::{Bf16, F16};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{BFloat, Half};

use crate::support::{all_halves, sampling_step};

macro_rules! tests {
    ($module:ident, $type:ident, $exact:ident) => {
        mod $module {
            use super::*;

            fn check_roots() {
                for x in all_halves().map($type::from_bits) {
                    // An f64 has more than twice the digits, so rounding it again is harmless.
                    let want = if x.to_f64().sqrt().is_nan() {
                        $type::NAN
                    } else {
                        $type::from_f64(x.to_f64().sqrt())
                    };
                    assert_eq!(x.sqrt().to_bits(), want.to_bits(), "{x:x}");
                }
            }

            fn check_mul_add() {
                let mut random = fastrand::Rng::with_seed(15);
                let specials = [
                    $type::ZERO,
                    $type::INFINITY,
                    $type::NAN,
                    $type::MAX,
                    $type::MIN_POSITIVE_SUBNORMAL,
                ];
                for _ in 0..600_000 / sampling_step() {
                    // Short fractions make ties, which only a tiny addend then breaks.
                    let mut value = || match random.u8(..8) {
                        0 => specials[random.usize(..5)].to_bits() | random.u16(..) & 0x8000,
                        1..4 => random.u16(..) & 0xFFF8,
                        _ => random.u16(..),
                    };
                    let bits = [value(), value(), value()];
                    let ([a, b, c], [x, y, z]) = (
                        bits.map($type::from_bits),
                        bits.map(|bits| $exact::from_bits(bits.into())),
                    );
                    let want = x.mul_add(y, z).value;
                    let want =
                        if want.is_nan() { $type::NAN.to_bits() } else { want.to_bits() as u16 };
                    assert_eq!(a.mul_add(b, c).to_bits(), want, "{bits:x?}");
                }
            }

            #[test]
            fn are_rounded_once() {
                check_roots();
                check_mul_add();
            }

            #[test]
            #[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
            fn are_the_same_on_a_flushing_cpu() {
                crate::support::flush::while_flushing(check_roots);
                crate::support::flush::while_flushing(check_mul_add);
            }

            #[test]
            fn clamp_keeps_zeros_and_takes_any_bounds() {
                use $type as T;
                for (x, low, high, want) in [
                    (T::NEG_ZERO, T::ZERO, T::ONE, T::NEG_ZERO),
                    (T::ZERO, T::NEG_ONE, T::NEG_ZERO, T::ZERO),
                    (T::NEG_NAN, T::ZERO, T::ONE, T::NEG_NAN),
                    (T::MAX, T::NAN, T::ONE, T::ONE),
                    (T::MIN, T::NAN, T::ONE, T::MIN),
                    (T::MIN, T::ZERO, T::NAN, T::ZERO),
                    (T::MIN, T::ONE, T::NEG_ONE, T::NEG_ONE),
                    (T::MAX, T::ONE, T::NEG_ONE, T::NEG_ONE),
                ] {
                    assert_eq!(x.clamp(low, high).to_bits(), want.to_bits());
                }
            }
        }
    };
}
tests!(in_f16, F16, Half);
tests!(in_bf16, Bf16, BFloat);

#[test]
fn a_tiny_addend_breaks_a_tie() {
    const SUM: F16 = F16::from_int(17).mul_add(F16::from_int(121), F16::MIN_POSITIVE_SUBNORMAL);
    assert_eq!(SUM.to_f32(), 2058.0);
    let sum = Bf16::from_int(7).mul_add(Bf16::from_int(37), -Bf16::MIN_POSITIVE_SUBNORMAL);
    assert_eq!(sum.to_f32(), 258.0);
}

#[test]
fn bits_print_as_an_integer_does() {
    let (one, small) = (F16::ONE, lanecast::F8E4M3::ONE);
    assert_eq!(
        format!("{one:#06x} {one:X} {one:016b} {small:#o}"),
        "0x3c00 3C00 0011110000000000 0o70"
    );
}
