//! Between integer samples and scaled floats: safe loops, compiled for each backend.

use super::backend::Backend;
use super::{Operation, SafeLoop};
use crate::types::dtype::Endian;
use crate::types::sample::{Arithmetic, I24, Sample, SampleType};
use crate::types::view::{self, Sink};

/// A call's choices. The scale and the offset are the bits of the float type.
#[derive(Clone, Copy)]
pub(crate) struct Scaled {
    pub(crate) backend: Backend,
    pub(crate) order: Endian,
    pub(crate) scale_and_offset: [u64; 2],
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
    fn simd<L: crate::arch::Simd>(self, _: L) -> bool {
        size_of::<L::Vector>() >= 32
    }
}

#[inline(always)]
fn decode<S: Sample, D: Arithmetic>(src: &[u8], dst: &mut [Sink], call: Scaled) {
    let [scale, offset] = call.scale_and_offset.map(|bits| view::from_bits::<D>(bits.into()));
    let is_big = S::SAMPLE_BYTES > 1 && call.order == Endian::Big;
    let wide_vectors = call.backend.run(HasWideVectors);
    let scaled = move |sample: D| sample * scale + offset;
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
    let [scale, offset] = call.scale_and_offset.map(|bits| view::from_bits::<S>(bits.into()));
    let is_big = D::SAMPLE_BYTES > 1 && call.order == Endian::Big;
    let unscaled = move |value: S| (value - offset) / scale;
    call.backend.run(SafeLoop(
        src,
        dst,
        #[inline(always)]
        move |src: &[u8], dst: &mut [Sink]| match is_big {
            true => D::map_to_samples(src, true, dst, unscaled),
            false => D::map_to_samples(src, false, dst, unscaled),
        },
    ));
}
