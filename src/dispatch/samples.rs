//! Between integer samples and scaled floats: safe loops that are compiled for each backend, and a
//! kernel for the commonest encodings.

use super::backend::Backend;
use super::{Operation, SafeLoop};
use crate::types::dtype::Endian;
use crate::types::sample::{Arithmetic, I24, Primitive, Sample, SampleType, U24};
use crate::types::view::Sink;
#[cfg(hand_written)]
use crate::{
    arch::Simd,
    kernel::driver::blocks::Course,
    kernel::samples::{self, Sampling},
    types::tile::{ORDINARY, Rows},
};

/// A call's choices. The scale and the offset are rounded to the type that it computes in.
#[derive(Clone, Copy)]
pub(crate) struct Scaled {
    pub(crate) backend: Backend,
    pub(crate) order: Endian,
    pub(crate) scale_and_offset: [f64; 2],
}

/// Like a [`Route`](super::routes::Route), this function is not generic.
pub(crate) type SampleRoute = fn(&[u8], &mut [Sink], Scaled);

/// Defines `$name`, which gives the route that runs `$operation` on a sample and a float type.
macro_rules! routes {
    ($name:ident, $operation:ident) => {
        pub(crate) const fn $name(sample: SampleType, is_f64: bool) -> SampleRoute {
            match sample {
                SampleType::I8 => routes!($operation, i8, is_f64),
                SampleType::U8 => routes!($operation, u8, is_f64),
                SampleType::I16 => routes!($operation, i16, is_f64),
                SampleType::U16 => routes!($operation, u16, is_f64),
                SampleType::I24 => routes!($operation, I24, is_f64),
                SampleType::U24 => routes!($operation, U24, is_f64),
                SampleType::I32 => routes!($operation, i32, is_f64),
                SampleType::U32 => routes!($operation, u32, is_f64),
            }
        }
    };
    ($operation:ident, $sample:ty, $is_f64:ident) => {
        if $is_f64 { routes!($operation<$sample, f64>) } else { routes!($operation<$sample, f32>) }
    };
    ($operation:ident<$sample:ty, $float:ty>) => {{
        #[cfg_attr(vector, inline(never))]
        #[cfg_attr(not(vector), inline)]
        fn route(src: &[u8], dst: &mut [Sink], call: Scaled) {
            $operation::<$sample, $float>(src, dst, call);
        }
        route
    }};
}
routes!(decoding, decode);
routes!(encoding, encode);

/// Whether a backend's vectors have 256 bits or more.
struct HasWideVectors;

impl Operation for HasWideVectors {
    type Output = bool;

    fn scalar(self) -> bool {
        false
    }

    #[cfg(vector)]
    fn portable(self) -> bool {
        false
    }

    #[cfg(hand_written)]
    fn simd<L: Simd>(self, _: L) -> bool {
        size_of::<L::Vector>() >= 32
    }
}

/// From a type to itself this compiles to nothing.
#[inline(always)]
fn nearest<A: Arithmetic, B: Arithmetic>(value: A) -> B {
    B::nearest_to_f64(value.to_f64())
}

#[inline(always)]
fn decode<S: Sample, D: Arithmetic>(src: &[u8], dst: &mut [Sink], call: Scaled) {
    let [scale, offset] = call.scale_and_offset.map(S::Working::<D>::nearest_to_f64);
    let is_big = S::SAMPLE_BYTES > 1 && call.order == Endian::Big;
    let wide_vectors = call.backend.run(HasWideVectors);
    let scaled = move |sample: S::Working<D>| -> D { nearest(sample * scale + offset) };
    call.backend.run(SafeLoop(
        src,
        dst,
        #[inline(always)]
        move |src: &[u8], dst: &mut [Sink]| match is_big {
            true => S::map_samples(src, true, wide_vectors, dst, scaled),
            false => S::map_samples(src, false, wide_vectors, dst, scaled),
        },
    ));
}

#[inline(always)]
fn encode<D: Sample, S: Arithmetic>(src: &[u8], dst: &mut [Sink], call: Scaled) {
    let [scale, offset] = call.scale_and_offset.map(D::Working::<S>::nearest_to_f64);
    let is_big = D::SAMPLE_BYTES > 1 && call.order == Endian::Big;
    let unscaled = move |value: S| (nearest::<S, D::Working<S>>(value) - offset) / scale;
    let for_any_values = |src: &[u8], dst: &mut [Sink]| {
        call.backend.run(SafeLoop(
            src,
            dst,
            #[inline(always)]
            move |src: &[u8], dst: &mut [Sink]| match is_big {
                true => D::map_to_samples(src, true, dst, unscaled),
                false => D::map_to_samples(src, false, dst, unscaled),
            },
        ));
    };
    #[cfg(hand_written)]
    if const { size_of::<S>() == 4 && D::SAMPLE_BYTES <= 2 } {
        /// One NaN has only so many values done again.
        const RUN: usize = 16 << 10;
        let [scale, offset] = call.scale_and_offset.map(f32::nearest_to_f64);
        let is_unsigned = matches!(D::SAMPLE_TYPE, SampleType::U8 | SampleType::U16);
        let sampling = Sampling { scale, offset, is_unsigned, is_big_endian: is_big };
        for (src, dst) in src.chunks(4 * RUN).zip(dst.chunks_mut(D::SAMPLE_BYTES * RUN)) {
            if !call.backend.run(ByKernel(src, dst, sampling)) {
                for_any_values(src, dst);
            }
        }
        return;
    }
    for_any_values(src, dst);
}

/// From f32 to 8 or 16 bits. The output says whether a kernel has done it.
#[cfg(hand_written)]
struct ByKernel<'a>(&'a [u8], &'a mut [Sink], Sampling);

#[cfg(hand_written)]
impl Operation for ByKernel<'_> {
    type Output = bool;

    fn scalar(self) -> bool {
        false
    }

    fn portable(self) -> bool {
        false
    }

    fn simd<L: Simd>(self, lanes: L) -> bool {
        let (len, Self(src, dst, sampling)) = (self.0.len() / 4, self);
        if const { !L::MARKS_INVALID_INTEGERS }
            || !(ORDINARY[0]..=ORDINARY[1]).contains(&sampling.scale.abs().to_bits())
        {
            return false;
        }
        let (is_byte, rows) = (dst.len() == len, Rows::one(len));
        let course = Course { src, dst, rows, width: len, ahead: 0, streaming: None };
        match is_byte {
            true => {
                enter!(lanes, course, |course| samples::encode::<L, 8>(lanes, sampling, course))
            }
            false => {
                enter!(lanes, course, |course| samples::encode::<L, 16>(lanes, sampling, course))
            }
        }
    }
}
