//! The optional features that tie the two types to other crates.

#[cfg(feature = "half")]
mod with_half {
    use half::{bf16, f16};
    use lanecast::{Bf16, Endian, F16};

    #[test]
    fn its_slices_convert_directly() {
        let singles: Vec<f32> = (0..100).map(|i| i as f32 * -1.37).collect();
        let (mut halves, mut brains, mut back) = ([f16::ZERO; 100], [bf16::ZERO; 100], [0f32; 100]);
        lanecast::convert(&singles, &mut halves).unwrap();
        lanecast::convert(&singles, &mut brains).unwrap();
        lanecast::convert(&brains, &mut back).unwrap();
        for (i, &x) in singles.iter().enumerate() {
            assert_eq!(
                (halves[i], brains[i], back[i]),
                (f16::from_f32(x), bf16::from_f32(x), brains[i].to_f32())
            );
        }
        lanecast::decode::<Bf16, f16>(&[0x3F, 0x80], Endian::Big, &mut halves[..1]).unwrap();
        assert_eq!(halves[0], f16::ONE);
    }

    #[test]
    fn from_keeps_every_bit_both_ways() {
        for bits in 0..=u16::MAX {
            let (ours, theirs) = (F16::from(f16::from_bits(bits)), f16::from(F16::from_bits(bits)));
            assert_eq!((ours.to_bits(), theirs.to_bits()), (bits, bits));
            let (ours, theirs) =
                (Bf16::from(bf16::from_bits(bits)), bf16::from(Bf16::from_bits(bits)));
            assert_eq!((ours.to_bits(), theirs.to_bits()), (bits, bits));
        }
    }
}

#[test]
#[cfg(feature = "bytemuck")]
fn bytemuck_casts_slices() {
    use lanecast::{Bf16, F16};
    assert_eq!(bytemuck::cast_slice::<u16, F16>(&[0x3C00]), [F16::ONE]);
    assert_eq!(bytemuck::cast_slice::<u8, lanecast::F8E4M3>(&[0x38]), [lanecast::F8E4M3::ONE]);
    assert_eq!(
        bytemuck::cast_slice::<Bf16, u16>(&[Bf16::ONE, bytemuck::Zeroable::zeroed()]),
        [0x3F80, 0]
    );
}

#[test]
#[cfg(feature = "zerocopy")]
fn zerocopy_views_bytes() {
    use lanecast::{F4x2, F8E4M3, F16};
    use zerocopy::{FromBytes, IntoBytes};
    assert_eq!([F16::ONE].as_bytes(), 0x3C00u16.to_ne_bytes());
    assert_eq!(<[F16]>::ref_from_bytes([0x3C00u16].as_bytes()).unwrap(), [F16::ONE]);
    assert_eq!(<[F8E4M3]>::ref_from_bytes(&[0x38]).unwrap(), [F8E4M3::ONE]);
    assert_eq!(F4x2::read_from_bytes(&[7]).unwrap().to_bits(), 7);
}

#[test]
#[cfg(feature = "serde")]
fn serde_stores_the_bits_as_half_does() {
    use lanecast::{Bf16, F16};
    use serde_test::{Token, assert_tokens};

    let tokens = [Token::NewtypeStruct { name: "f16" }, Token::U16(0x3C00)];
    assert_tokens(&F16::ONE, &tokens);
    let tokens = [Token::NewtypeStruct { name: "bf16" }, Token::U16(0x3F80)];
    assert_tokens(&Bf16::ONE, &tokens);
    let tokens = [Token::NewtypeStruct { name: "f8e5m2" }, Token::U8(0x3C)];
    assert_tokens(&lanecast::F8E5M2::ONE, &tokens);
    assert!(serde_json::from_str::<lanecast::F8E4M3>("256").is_err());

    assert_eq!(serde_json::to_string(&(F16::NAN, Bf16::NEG_ZERO)).unwrap(), "[32256,32768]");
    assert_eq!(serde_json::from_str::<F16>("15360").unwrap(), F16::ONE);
    assert!(
        serde_json::from_str::<F16>("65536").is_err()
            && serde_json::from_str::<F16>("1.5").is_err()
    );
}

#[cfg(feature = "num-traits")]
mod with_num_traits {
    use lanecast::{Bf16, F16};
    use num_traits::{AsPrimitive, Bounded, FromPrimitive, Num, NumAssign, NumCast, ToPrimitive};

    #[test]
    fn identities_and_bounds() {
        fn three<T: NumAssign + Copy>() -> T {
            let mut sum = T::zero();
            assert!(sum.is_zero() && T::one().is_one());
            (0..3).for_each(|_| sum += T::one());
            sum
        }
        assert_eq!((three::<F16>().to_f32(), three::<Bf16>().to_f32()), (3.0, 3.0));
        assert_eq!(
            (<F16 as Bounded>::min_value(), <Bf16 as Bounded>::max_value()),
            (F16::MIN, Bf16::MAX)
        );
    }

    #[test]
    fn casts_round_once() {
        let above_a_tie = (1u64 << 63) + (1 << 55) + 1;
        let casts =
            [NumCast::from(above_a_tie), Bf16::from_u64(above_a_tie), Some(above_a_tie.as_())];
        assert_eq!(casts.map(|x: Option<Bf16>| x.unwrap().to_bits()), [0x5F01; 3]);
        let above_a_tie = f64::from_bits(0x3FF0_0200_0000_0001);
        let casts = [
            NumCast::from(above_a_tie),
            FromPrimitive::from_f64(above_a_tie),
            Some(above_a_tie.as_()),
        ];
        assert_eq!(casts.map(|x: Option<F16>| x.unwrap().to_bits()), [0x3C01; 3]);
        assert_eq!(<Bf16 as NumCast>::from(-1e300), Some(Bf16::NEG_INFINITY));

        assert_eq!(
            (F16::MAX.to_u16(), F16::MAX.to_i16(), F16::NAN.to_i64()),
            (Some(65504), None, None)
        );
        assert_eq!(Bf16::MAX.to_u128(), Some(0xFF << 120));
        assert_eq!(
            (AsPrimitive::<i8>::as_(F16::MIN), AsPrimitive::<Bf16>::as_(F16::ONE)),
            (-128, Bf16::ONE)
        );
    }

    #[test]
    fn any_radix_rounds_once() {
        let bits = |text: &str, radix| F16::from_str_radix(text, radix).map(F16::to_bits);
        assert_eq!(bits("-1.8", 16), Ok(0xBE00));
        assert_eq!(bits("1e1", 10), Ok(0x4900));
        assert_eq!(bits(".1", 3), Ok(0x3555));
        assert_eq!(bits("1.002", 16), Ok(0x3C00));
        assert_eq!(bits(&format!("1.002{}1", "0".repeat(99)), 16), Ok(0x3C01));
        assert_eq!(bits(&"z".repeat(99), 36), Ok(0x7C00));
        assert_eq!(bits("-inf", 2), Ok(0xFC00));
        for bit in 0..0x85 {
            let text = format!("0.{}1", "0".repeat(bit));
            assert_eq!(
                Bf16::from_str_radix(&text, 2).unwrap().to_f64(),
                0.5f64.powi(bit as i32 + 1)
            );
        }
        for (text, radix) in
            [("", 2), (".", 2), ("2", 2), ("1.1.1", 2), ("--1", 2), ("1", 1), ("1", 37)]
        {
            assert!(bits(text, radix).is_err(), "{text} in radix {radix}");
        }
    }
}

#[cfg(feature = "rand_distr")]
mod with_rand {
    use lanecast::{Bf16, F16};
    use rand::distr::{Open01, OpenClosed01, StandardUniform, Uniform};
    use rand::{Rng, RngCore};

    /// It takes its words from a function.
    struct Words<F>(F);

    impl<F: FnMut() -> u64> RngCore for Words<F> {
        fn next_u32(&mut self) -> u32 {
            self.0() as u32
        }

        fn next_u64(&mut self) -> u64 {
            self.0()
        }

        fn fill_bytes(&mut self, bytes: &mut [u8]) {
            bytes.fill_with(|| self.0() as u8);
        }
    }

    macro_rules! tests {
        ($($module:ident $type:ident)*) => {$(mod $module {
            use super::*;
            type T = $type;

            #[test]
            fn no_sample_reaches_an_excluded_bound() {
                let (mut least, mut most) = (Words(|| 0), Words(|| u64::MAX));
                let below_one = T::from_bits(T::ONE.to_bits() - 1);
                assert_eq!([most.sample::<T, _>(StandardUniform), most.sample(Open01)], [below_one; 2]);
                assert!(least.sample::<T, _>(Open01) > T::ZERO && least.sample::<T, _>(OpenClosed01) > T::ZERO);
                for high in (0..=u16::MAX).map(T::from_bits).filter(|x| x.abs() < T::from_int(60_000)) {
                    let next_down = if high.is_zero() { 0x8001 } else if high > T::ZERO { high.to_bits() - 1 } else { high.to_bits() + 1 };
                    let low = T::from_bits(next_down);
                    assert_eq!([least.random_range(low..high), most.random_range(low..high)], [low; 2]);
                    assert_eq!([least.random_range(low..=high), most.random_range(low..=high)], [low, high]);
                }
                assert!(Uniform::new(T::ONE, T::ONE).is_err() && Uniform::new(T::ONE, T::INFINITY).is_err());
            }

            #[test]
            fn samples_have_their_distributions_means() {
                let mut seeded = fastrand::Rng::with_seed(1);
                let mut random = Words(|| seeded.u64(..));
                let range = Uniform::new(T::from_int(-3), T::ONE).unwrap();
                let mut sums = [0.0; 4];
                for _ in 0..10_000 {
                    let normal: T = random.sample(rand_distr::StandardNormal);
                    let samples = [random.random(), random.sample(range), random.sample(rand_distr::Exp1), normal * normal];
                    sums.iter_mut().zip(samples).for_each(|(sum, sample)| *sum += sample.to_f64() / 1e4);
                }
                assert!(sums.iter().zip([0.5, -1.0, 1.0, 1.0]).all(|(got, want)| (got - want).abs() < 0.04), "{sums:?}");
                assert_eq!(random.sample(rand::distr::weighted::WeightedIndex::new([T::ZERO, T::ONE]).unwrap()), 1);
            }
        })*};
    }
    tests!(f16 F16 bf16 Bf16);
}
