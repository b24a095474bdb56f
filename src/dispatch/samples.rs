//! Integer samples to scaled floats: one safe loop, compiled for each backend.

use super::backend::Backend;
use super::{Operation, SafeLoop};
use crate::types::dtype::Endian;
use crate::types::sample::{Arithmetic, I24, Sample, SampleType};
use crate::types::view::{self, Sink};

/// All that a call chooses. The scale and the offset are the bits of the target type.
#[derive(Clone, Copy)]
pub(crate) struct Scaled {
    pub(crate) backend: Backend,
    pub(crate) order: Endian,
    pub(crate) scale_and_offset: [u64; 2],
}

/// Not generic, as a [`Route`](super::routes::Route) is not.
pub(crate) type SampleRoute = fn(&[u8], &mut [Sink], Scaled);

pub(crate) const fn route(sample: SampleType, to_f64: bool) -> SampleRoute {
    macro_rules! route {
        ($sample:ty) => {
            if to_f64 { route!($sample, f64) } else { route!($sample, f32) }
        };
        ($sample:ty, $target:ty) => {{
            #[cfg_attr(vector, inline(never))]
            #[cfg_attr(not(vector), inline)]
            fn route(src: &[u8], dst: &mut [Sink], call: Scaled) {
                decode::<$sample, $target>(src, dst, call);
            }
            route
        }};
    }
    match sample {
        SampleType::I8 => route!(i8),
        SampleType::U8 => route!(u8),
        SampleType::I16 => route!(i16),
        SampleType::U16 => route!(u16),
        SampleType::I24 => route!(I24),
        SampleType::I32 => route!(i32),
        SampleType::U32 => route!(u32),
    }
}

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
