//! `F16` and `Bf16` as numbers, and the casts of single values.

use lanecast::{bit_cast, store_swapped};

macro_rules! number_tests {
    ($module:ident, $type:ident, $soft:ident, $nan:literal, $signaling:literal, $epsilon:literal) => {
        mod $module {
            use lanecast::$type as T;
            use rustc_apfloat::Float;
            use rustc_apfloat::ieee::$soft as Soft;

            use crate::support::calls::Pair;
            use crate::support::{all_halves, inputs, sampling_step};

            fn soft(value: T) -> Soft {
                Soft::from_bits(value.to_bits().into())
            }

            fn values() -> impl Iterator<Item = T> {
                all_halves().map(T::from_bits)
            }

            /// Every two special values, and random ones that are often close in size.
            fn operands() -> Vec<(T, T)> {
                let specials = inputs::specials(Pair::of::<T, T>());
                let edges = specials
                    .iter()
                    .flat_map(|&a| specials.iter().map(move |&b| (a as u16, b as u16)));
                let mut random = fastrand::Rng::with_seed(3);
                let others = (0..100_000 / sampling_step()).map(|_| {
                    let a = random.u16(..);
                    (a, a ^ random.u16(..) >> random.u32(..12) ^ random.u16(..2) << 15)
                });
                edges.chain(others).map(|(a, b)| (T::from_bits(a), T::from_bits(b))).collect()
            }

            #[test]
            fn constants_follow_from_the_format() {
                let one = Soft::from_u128(1).value;
                for (ours, theirs) in [
                    (T::ZERO, Soft::ZERO),
                    (T::default(), Soft::ZERO),
                    (T::NEG_ZERO, -Soft::ZERO),
                    (T::ONE, one),
                    (T::NEG_ONE, -one),
                    (T::INFINITY, Soft::INFINITY),
                    (T::NEG_INFINITY, -Soft::INFINITY),
                    (T::NAN, Soft::NAN),
                    (T::NEG_NAN, -Soft::NAN),
                    (T::SIGNALING_NAN, Soft::snan(None)),
                    (T::MAX, Soft::largest()),
                    (T::MIN, -Soft::largest()),
                    (T::MIN_POSITIVE, Soft::smallest_normalized()),
                    (T::MIN_POSITIVE_SUBNORMAL, Soft::SMALLEST),
                    (T::EPSILON, (one.next_up().value - one).value),
                ] {
                    assert_eq!(u128::from(ours.to_bits()), theirs.to_bits());
                }
                assert_eq!(
                    [T::NAN, T::SIGNALING_NAN, T::EPSILON].map(T::to_bits),
                    [$nan, $signaling, $epsilon]
                );
                assert_eq!((T::RADIX, T::MANTISSA_DIGITS as usize), (2, Soft::PRECISION));
                assert_eq!((T::MIN_EXP, T::MAX_EXP), (Soft::MIN_EXP + 1, Soft::MAX_EXP + 1));
                assert_eq!(T::DIGITS, (1u32 << (T::MANTISSA_DIGITS - 1)).ilog10());
                assert_eq!(T::MIN_10_EXP, T::MIN_POSITIVE.to_f64().log10().ceil() as i32);
                assert_eq!(T::MAX_10_EXP, T::MAX.to_f64().log10().floor() as i32);
            }

            fn check_operators() {
                for (a, b) in operands() {
                    let (x, y) = (soft(a), soft(b));
                    let mut assigned = [a; 5];
                    assigned[0] += b;
                    assigned[1] -= b;
                    assigned[2] *= &b;
                    assigned[3] /= b;
                    assigned[4] %= b;
                    let want = [x + y, x - y, x * y, x / y, x.c_fmod(y)].map(|result| {
                        if result.value.is_nan() { $nan } else { result.value.to_bits() as u16 }
                    });
                    assert_eq!(
                        [a + b, a - b, a * b, a / b, a % b].map(T::to_bits),
                        want,
                        "{a:?}, {b:?}"
                    );
                    assert_eq!(assigned.map(T::to_bits), want);
                    assert_eq!(
                        (a.partial_cmp(&b), a == b),
                        (x.partial_cmp(&y), x == y),
                        "{a:?}, {b:?}"
                    );
                }
            }

            #[test]
            fn operators_round_correctly() {
                check_operators();
            }

            #[test]
            #[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
            fn only_the_basic_operators_of_bf16_flush_with_the_cpu() {
                let least = T::MIN_POSITIVE_SUBNORMAL;
                crate::support::flush::while_flushing(|| {
                    let tiny = std::hint::black_box(least);
                    assert_eq!((tiny % T::ONE).to_bits(), 1);
                    match T::MANTISSA_DIGITS {
                        8 => assert_eq!(std::hint::black_box(tiny + tiny).to_bits(), 0),
                        _ => check_operators(),
                    }
                });
            }

            #[test]
            fn sums_and_products_round_once() {
                assert_eq!(vec![T::ONE; 4096].iter().sum::<T>(), T::from_int(4096));
                assert_eq!([T::MAX, T::MAX, T::MIN].into_iter().sum::<T>(), T::MAX);
                let (half, two) = (T::from_f32(0.5), T::from_f32(2.0));
                assert_eq!([T::MAX, two, half].iter().product::<T>(), T::MAX);
                assert_eq!([T::INFINITY, T::NEG_INFINITY].iter().sum::<T>().to_bits(), $nan);
                assert_eq!([T::NEG_NAN].into_iter().product::<T>().to_bits(), $nan);
                assert_eq!(
                    ([T::ONE; 0].iter().sum(), [T::ONE; 0].iter().product()),
                    (T::ZERO, T::ONE)
                );
            }

            #[test]
            fn order_min_max_and_copysign() {
                // Not `to_f64`, which quiets a NaN and so moves it in the order.
                let stretched = |x: T| f32::from_bits(u32::from(x.to_bits()) << 16);
                for (a, b) in operands() {
                    assert_eq!(a.total_cmp(&b), stretched(a).total_cmp(&stretched(b)));
                    assert_eq!(
                        a.copysign(b).to_bits(),
                        a.to_bits() & 0x7FFF | b.to_bits() & 0x8000
                    );
                    let mut numbers: Vec<T> = [a, b].into_iter().filter(|x| !x.is_nan()).collect();
                    numbers.sort_by(|a, b| a.to_f64().total_cmp(&b.to_f64()));
                    assert_eq!(a.min(b).to_bits(), numbers.first().map_or($nan, |x| x.to_bits()));
                    assert_eq!(a.max(b).to_bits(), numbers.last().map_or($nan, |x| x.to_bits()));
                }
                assert!(T::ZERO == T::NEG_ZERO && T::NAN.partial_cmp(&T::NAN).is_none());
            }

            #[test]
            fn classes_and_signs() {
                use std::num::FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};
                for x in values() {
                    let s = soft(x);
                    let classes =
                        [s.is_nan(), s.is_infinite(), s.is_zero(), s.is_denormal(), s.is_normal()];
                    assert_eq!(
                        [x.is_nan(), x.is_infinite(), x.is_zero(), x.is_subnormal(), x.is_normal()],
                        classes
                    );
                    assert_eq!(
                        [Nan, Infinite, Zero, Subnormal, Normal].map(|c| c == x.classify()),
                        classes
                    );
                    assert_eq!(x.is_finite(), s.is_finite());
                    assert_eq!(
                        (x.is_sign_negative(), !x.is_sign_positive()),
                        (s.is_negative(), s.is_negative())
                    );
                    assert_eq!(
                        [x.abs(), -x].map(|x| u128::from(x.to_bits())),
                        [s.abs(), -s].map(Soft::to_bits)
                    );
                    let signum = if x.is_nan() { T::NAN } else { T::from_f64(x.to_f64().signum()) };
                    assert_eq!(x.signum().to_bits(), signum.to_bits());
                }
            }

            macro_rules! check_integer {
                ($integer:ident) => {{
                    for x in values() {
                        assert_eq!(x.to_int::<$integer>(), x.to_f64() as $integer, "{x:?}");
                    }
                    // Ties and their neighbours, at every size and with both signs.
                    let mut random = fastrand::Rng::with_seed(4);
                    let ties = (0..20_000 / sampling_step()).map(|_| {
                        let tie = random.i128(-4096..4096) << random.u32(..$integer::BITS);
                        tie.wrapping_add(random.i128(-1..=1)) as $integer
                    });
                    for n in ties.chain([0, 1, $integer::MIN, $integer::MAX]) {
                        let want = match i128::try_from(n) {
                            Ok(signed) => Soft::from_i128(signed),
                            Err(_) => Soft::from_u128(n as u128),
                        };
                        assert_eq!(
                            u128::from(T::from_int(n).to_bits()),
                            want.value.to_bits(),
                            "{n}"
                        );
                    }
                }};
            }

            #[test]
            fn integers_round_once_and_convert_back_like_as() {
                check_integer!(i8);
                check_integer!(u8);
                check_integer!(i16);
                check_integer!(u16);
                check_integer!(i32);
                check_integer!(u32);
                check_integer!(i64);
                check_integer!(u64);
                check_integer!(i128);
                check_integer!(u128);
                check_integer!(isize);
                check_integer!(usize);
            }

            #[test]
            fn from_loses_nothing() {
                for n in 0..=u8::MAX {
                    assert_eq!(f32::from(T::from(n)), f32::from(n));
                    assert_eq!(f64::from(T::from(n as i8)), f64::from(n as i8));
                }
                assert_eq!([false, true].map(T::from), [T::ZERO, T::ONE]);
            }

            #[test]
            fn bytes_and_views() {
                const X: T = T::from_be_bytes([0x12, 0x34]);
                assert_eq!((X.to_bits(), X.swap_bytes().to_bits()), (0x1234, 0x3412));
                assert_eq!((X.to_le_bytes(), X.to_be_bytes()), ([0x34, 0x12], [0x12, 0x34]));
                assert_eq!(X.to_ne_bytes(), 0x1234u16.to_ne_bytes());
                assert_eq!(
                    (T::from_le_bytes([0x34, 0x12]), T::from_ne_bytes(X.to_ne_bytes())),
                    (X, X)
                );

                let mut bits = [0x1234, 0];
                assert_eq!(T::slice_from_bits(&bits).as_ptr().cast(), bits.as_ptr());
                let values = T::slice_from_bits_mut(&mut bits);
                T::slice_to_bits_mut(values)[1] = 0x8000;
                assert_eq!((T::slice_to_bits(values), values[0]), (&[0x1234, 0x8000][..], X));
            }
        }
    };
}
number_tests!(f16, F16, Half, 0x7E00, 0x7D00, 0x1400);
number_tests!(bf16, Bf16, BFloat, 0x7FC0, 0x7FA0, 0x3C00);

/// `Bf16` takes most results from f32. In f64 nothing is subnormal, so that is right in any mode.
#[test]
#[ignore = "2^32 pairs"]
fn every_pair_of_bf16_operands() {
    use lanecast::Bf16;

    // An f64 has so many more digits that its result can be rounded again.
    let values = Vec::from_iter((0..=u16::MAX).map(Bf16::from_bits));
    let doubles = Vec::from_iter(values.iter().map(|value| value.to_f64()));
    let converter = lanecast::Converter::new().with_nan(lanecast::NanPolicy::CANONICAL);
    let (mut exact, mut want, mut got) = (doubles.clone(), values.clone(), values.clone());
    for (&a, &x) in values.iter().zip(&doubles) {
        macro_rules! check {
            ($($operator:tt)*) => {$(
                for index in 0..values.len() {
                    (got[index], exact[index]) = (a $operator values[index], x $operator doubles[index]);
                }
                converter.convert(&exact, &mut want).unwrap();
                assert!(Bf16::slice_to_bits(&got) == Bf16::slice_to_bits(&want), "{a:?} {}", stringify!($operator));
            )*};
        }
        check!(+ - * /);
    }
}

#[test]
fn an_integer_is_not_rounded_through_f32() {
    const ROUNDED: lanecast::Bf16 = lanecast::Bf16::from_int(0x0101_0001);
    assert_eq!(ROUNDED.to_bits(), 0x4B81);
}

#[test]
fn bit_cast_keeps_every_bit() {
    const ONE: u32 = bit_cast(1f32);
    assert_eq!(ONE, 0x3F80_0000);
    assert_eq!(bit_cast::<f32, u32>(bit_cast(0x7F80_0001u32)), 0x7F80_0001);
    assert_eq!(
        bit_cast::<[[u8; 2]; 4], i64>([[1, 2], [3, 4], [5, 6], [7, 8]]),
        i64::from_ne_bytes([1, 2, 3, 4, 5, 6, 7, 8])
    );
    assert_eq!(bit_cast::<[u64; 0], [u8; 0]>([]), [0u8; 0]);
}

#[test]
fn store_swapped_reverses_all_the_bytes() {
    let (mut word, mut odd, mut pair, mut half) = (0u128, [0u8; 5], [0u16; 2], lanecast::F16::ZERO);
    store_swapped(&mut word, 0x0102);
    store_swapped(&mut odd, [1, 2, 3, 4, 5]);
    store_swapped(&mut pair, [0x0102, 0x0304]);
    store_swapped(&mut half, lanecast::F16::ONE);
    store_swapped::<[u32; 0]>(&mut [], []);
    assert_eq!(
        (word, odd, pair, half.to_bits()),
        (0x0201 << 112, [5, 4, 3, 2, 1], [0x0403, 0x0201], 0x003C)
    );
}

#[test]
fn complex_numbers_swap_by_component() {
    let mut complex = [[1f32, -2.0]; 9];
    lanecast::swap_bytes_in_place(complex.as_flattened_mut());
    assert_eq!(complex.map(|z| z.map(f32::to_bits)), [[0x0000_803F, 0x0000_00C0]; 9]);
}
