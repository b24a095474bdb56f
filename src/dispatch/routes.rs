//! The table of operations: one non-generic function for each, with each of its types.
//!
//! The typed API picks from these at compile time. So the kernels are compiled once, in this
//! crate, and a program links only those that it calls. A scalar-only build lets them inline, so
//! that constant options and byte orders fold away and save flash.

use core::marker::PhantomData;

use super::backend::Backend;
use super::convert::{DefaultConversion, GeneralConversion};
use super::small::{self, Narrow, TwoSteps, Widen};
use super::swap::{Swap, SwapInPlace};
use super::{Call, Operation, Route, Settings};
use crate::tuning::Tuning;
use crate::types::dtype::Dtype;
use crate::types::layout::{Family, Wide};
use crate::types::report::Report;
use crate::types::view::Sink;
use crate::{Bf16, F16};

pub(crate) type InPlaceRoute = fn(&mut [u8], Backend, &Tuning);

/// Expands to a function of its own that runs one operation.
macro_rules! route {
    ($operation:ident<$($type:ty),*>) => {{
        type Output = <$operation<'static, $($type),*> as Operation>::Output;

        #[cfg_attr(vector, inline(never))]
        #[cfg_attr(not(vector), inline)]
        fn route(src: &[u8], dst: &mut [Sink], settings: Settings, tuning: &Tuning) -> Output {
            let call = Call { src, dst, settings, tuning };
            settings.backend.run($operation::<$($type),*>(call, PhantomData))
        }
        route
    }};
    ($operation:ident<$type:ty>, in place) => {{
        #[cfg_attr(vector, inline(never))]
        #[cfg_attr(not(vector), inline)]
        fn route(data: &mut [u8], backend: Backend, tuning: &Tuning) {
            backend.run($operation::<$type>(data, tuning, PhantomData))
        }
        route
    }};
}

/// The routes that a call without a report picks from.
#[derive(Clone, Copy)]
pub(crate) enum Routes {
    /// A type to itself, which is a copy or this swap.
    Same(Route<()>),
    Change {
        from: Dtype,
        to: Dtype,
        default: Option<Route<()>>,
        general: Route<Report>,
    },
}

impl Routes {
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(crate) const fn between(from: Dtype, to: Dtype) -> Self {
        if from.is(to) {
            return Self::same(from.size());
        }
        Self::Change {
            from,
            to,
            default: default_conversion(from, to),
            general: general_conversion(from, to),
        }
    }

    /// `width` is the size of any [`Element`](crate::Element).
    pub(crate) const fn same(width: usize) -> Self {
        Self::Same(swap(width).expect("every element has a swap"))
    }
}

/// With the default options, for the pairs that gain from having them as constants.
#[inline]
const fn default_conversion(from: Dtype, to: Dtype) -> Option<Route<()>> {
    let (Family::Wide(from), Family::Wide(to)) = (from.family(), to.family()) else { return None };
    Some(match (from, to) {
        (Wide::F64, Wide::F32) => route!(DefaultConversion<f64, f32>),
        (Wide::F64, Wide::F16) => route!(DefaultConversion<f64, F16>),
        (Wide::F64, Wide::Bf16) => route!(DefaultConversion<f64, Bf16>),
        (Wide::F32, Wide::F64) => route!(DefaultConversion<f32, f64>),
        (Wide::F32, Wide::F16) => route!(DefaultConversion<f32, F16>),
        (Wide::F32, Wide::Bf16) => route!(DefaultConversion<f32, Bf16>),
        (Wide::F16, Wide::F64) => route!(DefaultConversion<F16, f64>),
        (Wide::F16, Wide::F32) => route!(DefaultConversion<F16, f32>),
        (Wide::F16, Wide::Bf16) => route!(DefaultConversion<F16, Bf16>),
        (Wide::Bf16, Wide::F64) => route!(DefaultConversion<Bf16, f64>),
        (Wide::Bf16, Wide::F32) => route!(DefaultConversion<Bf16, f32>),
        (Wide::Bf16, Wide::F16) => route!(DefaultConversion<Bf16, F16>),
        (Wide::F64, Wide::F64)
        | (Wide::F32, Wide::F32)
        | (Wide::F16, Wide::F16)
        | (Wide::Bf16, Wide::Bf16) => return None,
    })
}

/// The route that takes any options and counts losses. The request must be [for this pair](crate::types::request::Request::for_pair).
#[inline]
pub(crate) const fn general_conversion(from: Dtype, to: Dtype) -> Route<Report> {
    match (from.family(), to.family()) {
        (Family::Wide(from), Family::Wide(to)) => general_wide_conversion(from, to),
        (Family::Wide(Wide::F64), Family::Small(_)) => route!(TwoSteps<u64, u8>),
        (Family::Wide(Wide::F32), Family::Small(_)) => route!(Narrow<f32>),
        (Family::Wide(Wide::F16), Family::Small(_)) => route!(Narrow<F16>),
        (Family::Wide(Wide::Bf16), Family::Small(_)) => route!(Narrow<Bf16>),
        (Family::Small(_), Family::Wide(Wide::F64)) => route!(TwoSteps<u8, u64>),
        (Family::Small(_), Family::Wide(Wide::F32)) => route!(Widen<f32>),
        (Family::Small(_), Family::Wide(Wide::F16)) => route!(Widen<F16>),
        (Family::Small(_), Family::Wide(Wide::Bf16)) => route!(Widen<Bf16>),
        (Family::Small(_), Family::Small(_)) if from.is(to) => small::keep,
        (Family::Small(_), Family::Small(_)) => route!(TwoSteps<u8, u8>),
    }
}

impl<S, D> small::ThroughF32 for TwoSteps<'_, S, D> {
    #[cfg(vector)]
    const STEPS: [Route<Report>; 2] = {
        let to = if size_of::<D>() == 8 { Dtype::F64 } else { Dtype::F8E4M3 };
        [general_conversion(Dtype::F8E4M3, Dtype::F32), general_conversion(Dtype::F32, to)]
    };
}

const fn general_wide_conversion(from: Wide, to: Wide) -> Route<Report> {
    match (from, to) {
        (Wide::F64, Wide::F64) => route!(GeneralConversion<f64, f64>),
        (Wide::F64, Wide::F32) => route!(GeneralConversion<f64, f32>),
        (Wide::F64, Wide::F16) => route!(GeneralConversion<f64, F16>),
        (Wide::F64, Wide::Bf16) => route!(GeneralConversion<f64, Bf16>),
        (Wide::F32, Wide::F64) => route!(GeneralConversion<f32, f64>),
        (Wide::F32, Wide::F32) => route!(GeneralConversion<f32, f32>),
        (Wide::F32, Wide::F16) => route!(GeneralConversion<f32, F16>),
        (Wide::F32, Wide::Bf16) => route!(GeneralConversion<f32, Bf16>),
        (Wide::F16, Wide::F64) => route!(GeneralConversion<F16, f64>),
        (Wide::F16, Wide::F32) => route!(GeneralConversion<F16, f32>),
        (Wide::F16, Wide::F16) => route!(GeneralConversion<F16, F16>),
        (Wide::F16, Wide::Bf16) => route!(GeneralConversion<F16, Bf16>),
        (Wide::Bf16, Wide::F64) => route!(GeneralConversion<Bf16, f64>),
        (Wide::Bf16, Wide::F32) => route!(GeneralConversion<Bf16, f32>),
        (Wide::Bf16, Wide::F16) => route!(GeneralConversion<Bf16, F16>),
        (Wide::Bf16, Wide::Bf16) => route!(GeneralConversion<Bf16, Bf16>),
    }
}

pub(crate) fn copy(src: &[u8], dst: &mut [Sink], _: Settings, _: &Tuning) {
    Sink::copy(src, dst);
}

/// Returns `None` for a width that has no kernel.
pub(crate) const fn swap(width: usize) -> Option<Route<()>> {
    Some(match width {
        1 => copy,
        2 => route!(Swap<u16>),
        4 => route!(Swap<u32>),
        8 => route!(Swap<u64>),
        16 => route!(Swap<u128>),
        _ => return None,
    })
}

/// Returns `None` for a width that has no kernel.
#[inline]
pub(crate) const fn swap_in_place(width: usize) -> Option<InPlaceRoute> {
    Some(match width {
        1 => |_, _, _| (),
        2 => route!(SwapInPlace<u16>, in place),
        4 => route!(SwapInPlace<u32>, in place),
        8 => route!(SwapInPlace<u64>, in place),
        16 => route!(SwapInPlace<u128>, in place),
        _ => return None,
    })
}
