//! rand and rand_distr: samples are drawn as f32s, and then rounded.
//!
//! Where the upper bound is excluded they are rounded down. So none reaches it, and each value is as
//! likely as the gap above it is wide.

use core::marker::PhantomData;

use rand::Rng;
use rand::distr::uniform::{Error, SampleBorrow, SampleUniform, UniformFloat, UniformSampler};
use rand::distr::{Distribution, Open01, OpenClosed01, StandardUniform};
use rand_distr::{Exp1, StandardNormal};

use super::{Bf16, F16};
use crate::{Converter, Float, Rounding};

fn rounded<T: Float>(sample: f32, rounding: Rounding) -> T {
    Converter::new().with_rounding(rounding).convert_one(sample)
}

/// What `Uniform` holds for the 16-bit types.
#[derive(Clone, Copy, Debug)]
pub struct HalfSampler<T> {
    singles: UniformFloat<f32>,
    /// rand's own arithmetic can reach an excluded bound.
    greatest: f32,
    rounding: Rounding,
    result: PhantomData<T>,
}

impl<T: Float + SampleUniform + Into<f32>> UniformSampler for HalfSampler<T> {
    type X = T;

    fn new<A: SampleBorrow<T>, B: SampleBorrow<T>>(low: A, high: B) -> Result<Self, Error> {
        let [low, high]: [f32; 2] = [*low.borrow(), *high.borrow()].map(T::into);
        let (singles, rounding) = (UniformFloat::new(low, high)?, Rounding::TowardNegative);
        Ok(Self { singles, greatest: high.next_down(), rounding, result: PhantomData })
    }

    fn new_inclusive<A: SampleBorrow<T>, B: SampleBorrow<T>>(
        low: A,
        high: B,
    ) -> Result<Self, Error> {
        let [low, high]: [f32; 2] = [*low.borrow(), *high.borrow()].map(T::into);
        let (singles, rounding) = (UniformFloat::new_inclusive(low, high)?, Rounding::NearestEven);
        Ok(Self { singles, greatest: high, rounding, result: PhantomData })
    }

    fn sample<R: Rng + ?Sized>(&self, random: &mut R) -> T {
        rounded(self.singles.sample(random).min(self.greatest), self.rounding)
    }
}

macro_rules! distributions {
    ($type:ident) => {
        // The least sample of the open intervals is 2^-24, which both types have.
        distributions!($type, TowardNegative: StandardUniform Open01);
        distributions!($type, NearestEven: OpenClosed01 StandardNormal Exp1);

        impl SampleUniform for $type {
            type Sampler = HalfSampler<Self>;
        }

        impl rand::distr::weighted::Weight for $type {
            const ZERO: Self = Self::ZERO;

            /// As for `f32`, a sum that overflows is infinite.
            fn checked_add_assign(&mut self, other: &Self) -> Result<(), ()> {
                *self += other;
                Ok(())
            }
        }
    };
    ($type:ident, $rounding:ident: $($distribution:ident)*) => {$(
        impl Distribution<$type> for $distribution {
            fn sample<R: Rng + ?Sized>(&self, random: &mut R) -> $type {
                rounded(Distribution::<f32>::sample(self, random), Rounding::$rounding)
            }
        }
    )*};
}
distributions!(F16);
distributions!(Bf16);
