//! One non-generic function for each pair of types and each swap width.
//!
//! The typed API picks from these at compile time. So the kernels are compiled once, in this
//! crate, and a program links only those that it calls. A scalar-only build lets them inline, so
//! that constant options and byte orders fold away and save flash.

use core::marker::PhantomData;

use super::Backend;
use super::engine::{Engine, Job};
use crate::format::Dtype;
use crate::report::Report;
use crate::task::{Brain, Double, Encoding, Half, Single, Task, Word};
use crate::view::Sink;

/// Writes as many whole elements as both slices hold.
pub(crate) type Route<R> = fn(&[u8], &mut [Sink], Task, Backend) -> R;

/// Defines a [`Job`] whose fields are the arguments of an engine's operation.
macro_rules! job {
    (
        $job:ident<$($type:ident: $bound:ident),*>,
        $operation:ident($($field:ident: $field_type:ty),*) -> $output:ty
    ) => {
        struct $job<'a, $($type),*>($($field_type,)* PhantomData<($($type,)*)>);

        impl<$($type: $bound),*> Job for $job<'_, $($type),*> {
            type Output = $output;

            #[inline(always)]
            fn run<E: Engine>(self, engine: E) -> $output {
                let Self($($field,)* _) = self;
                engine.$operation::<$($type),*>($($field),*)
            }
        }
    };
}
job! {
    ConvertDefault<S: Encoding, D: Encoding>,
    convert_default(src: &'a [u8], dst: &'a mut [Sink], task: Task) -> ()
}
job! {
    ConvertGeneral<S: Encoding, D: Encoding>,
    convert_general(src: &'a [u8], dst: &'a mut [Sink], task: Task) -> Report
}
job!(Swap<W: Word>, swap(src: &'a [u8], dst: &'a mut [Sink], task: Task) -> ());
job!(SwapInPlace<W: Word>, swap_in_place(data: &'a mut [u8]) -> ());

/// Expands to a function of its own that runs one job.
macro_rules! route {
    ($job:ident<$($type:ty),*>) => {{
        #[cfg_attr(vector, inline(never))]
        #[cfg_attr(not(vector), inline)]
        fn route(
            src: &[u8],
            dst: &mut [Sink],
            task: Task,
            backend: Backend,
        ) -> <$job<'static, $($type),*> as Job>::Output {
            backend.run($job::<$($type),*>(src, dst, task, PhantomData))
        }
        route
    }};
}

/// Matches two different types, and then the arms that follow.
macro_rules! by_pair {
    ($pair:expr, $job:ident, $($arms:tt)*) => {
        match $pair {
            (Dtype::F64, Dtype::F32) => route!($job<Double, Single>),
            (Dtype::F64, Dtype::F16) => route!($job<Double, Half>),
            (Dtype::F64, Dtype::Bf16) => route!($job<Double, Brain>),
            (Dtype::F32, Dtype::F64) => route!($job<Single, Double>),
            (Dtype::F32, Dtype::F16) => route!($job<Single, Half>),
            (Dtype::F32, Dtype::Bf16) => route!($job<Single, Brain>),
            (Dtype::F16, Dtype::F64) => route!($job<Half, Double>),
            (Dtype::F16, Dtype::F32) => route!($job<Half, Single>),
            (Dtype::F16, Dtype::Bf16) => route!($job<Half, Brain>),
            (Dtype::Bf16, Dtype::F64) => route!($job<Brain, Double>),
            (Dtype::Bf16, Dtype::F32) => route!($job<Brain, Single>),
            (Dtype::Bf16, Dtype::F16) => route!($job<Brain, Half>),
            $($arms)*
        }
    };
}

/// Converts with the default options. `None` for a type to itself, which is a copy or a swap.
pub(crate) const fn convert_default(from: Dtype, to: Dtype) -> Option<Route<()>> {
    Some(by_pair! {
        (from, to), ConvertDefault,
        (Dtype::F64, _) | (Dtype::F32, _) | (Dtype::F16, _) | (Dtype::Bf16, _) => return None,
    })
}

/// Converts with any options, and counts the losses.
pub(crate) const fn convert_general(from: Dtype, to: Dtype) -> Route<Report> {
    by_pair! {
        (from, to), ConvertGeneral,
        (Dtype::F64, Dtype::F64) => route!(ConvertGeneral<Double, Double>),
        (Dtype::F32, Dtype::F32) => route!(ConvertGeneral<Single, Single>),
        (Dtype::F16, Dtype::F16) => route!(ConvertGeneral<Half, Half>),
        (Dtype::Bf16, Dtype::Bf16) => route!(ConvertGeneral<Brain, Brain>),
    }
}

pub(crate) fn copy(src: &[u8], dst: &mut [Sink], _: Task, _: Backend) {
    Sink::copy(src, dst);
}

/// Swaps elements of 1, 2, 4, 8 or 16 bytes.
pub(crate) const fn swap(width: usize) -> Route<()> {
    match width {
        2 => route!(Swap<u16>),
        4 => route!(Swap<u32>),
        8 => route!(Swap<u64>),
        16 => route!(Swap<u128>),
        _ => copy,
    }
}

/// `None` for a width that has no kernel.
#[inline]
pub(crate) const fn swap_in_place(width: usize) -> Option<fn(&mut [u8], Backend)> {
    macro_rules! in_place {
        ($word:ty) => {{
            #[cfg_attr(vector, inline(never))]
            #[cfg_attr(not(vector), inline)]
            fn route(data: &mut [u8], backend: Backend) {
                backend.run(SwapInPlace::<$word>(data, PhantomData));
            }
            route
        }};
    }
    Some(match width {
        1 => |_, _| (),
        2 => in_place!(u16),
        4 => in_place!(u32),
        8 => in_place!(u64),
        16 => in_place!(u128),
        _ => return None,
    })
}
