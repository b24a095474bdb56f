//! The conversions to and from 8 bits. Each serves all four types, which its request names.

#[cfg(hand_written)]
use core::cell::Cell;
use core::marker::PhantomData;

use super::{Call, Operation, Settings};
use crate::reference;
use crate::tuning::Tuning;
use crate::types::dtype::Dtype;
use crate::types::encoding::{Encoding, Unsigned};
use crate::types::report::Report;
use crate::types::view::Sink;
#[cfg(hand_written)]
use crate::{
    arch::Simd,
    kernel::small::{NarrowKernel, WidenKernel},
};
#[cfg(vector)]
use {
    super::SafeLoop,
    crate::kernel::small::{Narrowing, Widening, portable},
    crate::types::{layout::Small, request::Request, view},
};

impl Call<'_> {
    /// `S` and `D` are integers as wide as the two types.
    #[inline(always)]
    fn by_reference<S: Unsigned, D: Unsigned>(self, pair: (Dtype, Dtype)) -> Report {
        let Call { src, dst, settings: Settings { request, options, .. }, .. } = self;
        reference::convert_small::<S, D>(src, dst, pair, request.foreign, options)
    }
}

/// Compiles `work` for each 8-bit type. The reference is three times as fast with constant types.
#[inline(always)]
fn with_constant<R>(dtype: Dtype, work: impl FnOnce(Dtype) -> R) -> R {
    match dtype {
        Dtype::F8E5M2 => work(Dtype::F8E5M2),
        Dtype::F8E4M3Fnuz => work(Dtype::F8E4M3Fnuz),
        Dtype::F8E5M2Fnuz => work(Dtype::F8E5M2Fnuz),
        // The table of routes sends no wide type here.
        Dtype::F8E4M3 | Dtype::F64 | Dtype::F32 | Dtype::F16 | Dtype::Bf16 => work(Dtype::F8E4M3),
    }
}

/// Converts from f32, f16 or bf16 to an 8-bit float.
pub(super) struct Narrow<'a, S>(pub(super) Call<'a>, pub(super) PhantomData<S>);

impl<S: Encoding> Operation for Narrow<'_, S> {
    type Output = Report;

    #[cfg_attr(vector, inline(never))]
    #[cfg_attr(not(vector), inline(always))]
    fn scalar(self) -> Report {
        with_constant(
            self.0.settings.request.pair.types().1,
            #[inline(always)]
            |to| self.0.by_reference::<S::Bits, u8>((S::DTYPE, to)),
        )
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) -> Report {
        let Call { src, dst, settings: Settings { request, options, .. }, .. } = self.0;
        portable::narrow::<S>(src, dst, request, Narrowing::new(request.pair.types(), options))
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) -> Report {
        let Self(call @ Call { settings: Settings { request, options, .. }, .. }, source) = self;
        let (rules, report) = (Narrowing::new(request.pair.types(), options), Cell::default());
        call.drive(NarrowKernel {
            lanes,
            rules,
            report: request.reports.then_some(&report),
            source,
        });
        report.get()
    }
}

/// Converts from an 8-bit float to f32, f16 or bf16.
pub(super) struct Widen<'a, D>(pub(super) Call<'a>, pub(super) PhantomData<D>);

#[cfg(vector)]
impl<D> Widen<'_, D> {
    #[inline(always)]
    fn rules(&self) -> (Small, Widening) {
        let (from, to) = self.0.settings.request.pair.types();
        // The table of routes sends no other source here.
        let small = from.small().unwrap_or(Small::E4M3);
        (small, Widening::new(small, self.0.settings.options.nan.edit(from, to)))
    }
}

impl<D: Encoding> Operation for Widen<'_, D> {
    type Output = Report;

    #[cfg_attr(vector, inline(never))]
    #[cfg_attr(not(vector), inline(always))]
    fn scalar(self) -> Report {
        with_constant(
            self.0.settings.request.pair.types().0,
            #[inline(always)]
            |from| self.0.by_reference::<u8, D::Bits>((from, D::DTYPE)),
        )
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) -> Report {
        let ((_, rules), Call { src, dst, settings, .. }) = (self.rules(), self.0);
        portable::widen::<D>(src, dst, settings.request.foreign, rules)
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) -> Report {
        let ((small, rules), report) = (self.rules(), Cell::default());
        self.0.drive(WidenKernel::<L, D>::new(lanes, small, &rules, &report));
        report.get()
    }
}

/// The rare pairs, in two steps through f32: 8 bits to 8 bits, and to and from f64. `S` and `D` are
/// integers as wide as the two types.
pub(super) struct TwoSteps<'a, S, D>(pub(super) Call<'a>, pub(super) PhantomData<(S, D)>);

impl<S: Unsigned, D: Unsigned> Operation for TwoSteps<'_, S, D>
where
    Self: ThroughF32,
{
    type Output = Report;

    #[cfg_attr(vector, inline(never))]
    #[cfg_attr(not(vector), inline(always))]
    fn scalar(self) -> Report {
        let pair = self.0.settings.request.pair.types();
        self.0.by_reference::<S, D>(pair)
    }

    /// The first step loses nothing that the second would count.
    #[cfg(vector)]
    #[inline(never)]
    fn portable(self) -> Report {
        /// A debug build needs its stack for the kernels.
        const RUN: usize = if cfg!(unoptimised) { 256 } else { 1024 };
        let Call { src, dst, settings, tuning } = self.0;
        let (request, (from, to)) = (settings.request, settings.request.pair.types());
        let step = |foreign, from, to| Settings {
            request: Request { foreign, ..request.for_pair(from, to) },
            ..settings
        };
        let first = step(request.foreign.source_only(), from, Dtype::F32);
        let second = step(request.foreign.target_only(), Dtype::F32, to);
        let [widen, finish] = Self::STEPS;

        let (mut singles, mut report) = ([0u32; RUN], Report::default());
        for (src, dst) in src.chunks(RUN * size_of::<S>()).zip(dst.chunks_mut(RUN * size_of::<D>()))
        {
            let singles = &mut singles[..src.len() / size_of::<S>()];
            if const { size_of::<S>() == 8 } {
                settings.backend.run(SafeLoop(
                    src,
                    Sink::of(singles),
                    #[inline(always)]
                    |src: &[u8], dst: &mut [Sink]| {
                        portable::doubles_to_odd(src, dst, first.request.foreign)
                    },
                ));
            } else {
                widen(src, Sink::of(singles), first, tuning);
            }
            report += finish(view::slice_as(singles), dst, second, tuning);
        }
        report
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, _: L) -> Report {
        self.portable()
    }
}

/// A type to itself.
pub(super) fn keep(src: &[u8], dst: &mut [Sink], settings: Settings, _: &Tuning) -> Report {
    let layout = settings.request.pair.types().0.layout();
    Sink::copy(src, dst);
    Report {
        nan: src.iter().filter(|&&bits| layout.is_nan(bits.into())).count(),
        ..Report::default()
    }
}

/// The routes that `TwoSteps` takes, to f32 and from it. The table of routes fills them in.
pub(super) trait ThroughF32 {
    #[cfg(vector)]
    const STEPS: [super::Route<Report>; 2];
}
