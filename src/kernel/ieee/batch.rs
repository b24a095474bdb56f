//! The two kernels of each conversion. A batch is as many values as two vectors have lanes.

use core::cell::Cell;
use core::marker::PhantomData;

use super::exact;
use super::floats::can_flush;
use super::ordinary;
use super::packing::{pack, unpack};
use super::rules::Rules;
use super::shortcut::{self, ToBf16};
use crate::arch::{Optional, Simd};
use crate::kernel::counts::Counts;
use crate::kernel::driver::{Batch, Kernel, Shape};
use crate::kernel::rarely;
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;
use crate::types::options::Options;
use crate::types::report::Report;

const fn shape<S: Encoding, D: Encoding>() -> Shape {
    Shape::new(S::BYTES, D::BYTES, 2 * S::BYTES / size_of::<u32>())
}

/// Whether the pair is f32 and a 16-bit type, whose default step is only a few instructions.
pub(crate) const fn is_short<L: Simd, S: Encoding, D: Encoding>() -> bool {
    let other = if S::DTYPE.is(Dtype::F32) { D::DTYPE } else { S::DTYPE };
    (S::DTYPE.is(Dtype::F32) || D::DTYPE.is(Dtype::F32))
        && (other.is(Dtype::Bf16) || other.is(Dtype::F16) && L::F16::PRESENT)
}

/// The default options as constants, and nothing counted.
#[derive(Clone, Copy)]
pub(crate) struct DefaultKernel<R, S, D> {
    rounder: R,
    /// If so, each batch is searched for values that the instructions would lose.
    may_flush: bool,
    pair: PhantomData<(S, D)>,
}

impl<R: ToBf16, S: Encoding, D: Encoding> DefaultKernel<R, S, D> {
    /// `bytes` are those of the source.
    #[inline(always)]
    pub(crate) fn new(rounder: R, bytes: usize) -> Self {
        // A short slice is searched faster than the CPU's mode is read.
        let may_flush = const { can_flush::<S, D>() && !D::DTYPE.is(Dtype::Bf16) }
            && (bytes < 256 * S::BYTES || rounder.lanes().flushes());
        Self { rounder, may_flush, pair: PhantomData }
    }
}

impl<R: ToBf16, S: Encoding, D: Encoding> Kernel for DefaultKernel<R, S, D> {
    type Lanes = R::Lanes;
    const SHAPE: Shape = shape::<S, D>().unrolled(if is_short::<R::Lanes, S, D>() { 2 } else { 1 });

    #[cfg_attr(not(unoptimised), inline(always))]
    fn lanes(self) -> R::Lanes {
        self.rounder.lanes()
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(self, batch: Batch<R::Lanes>) -> Batch<R::Lanes> {
        let lanes = self.lanes();
        // A subnormal f32 on the way to bf16 would be rounded twice on any CPU.
        if const { can_flush::<S, D>() }
            && (const { D::DTYPE.is(Dtype::Bf16) } || self.may_flush)
            && rarely(shortcut::would_flush::<_, S, D>(lanes, batch))
        {
            let rules = const { &Rules::new::<S, D>(Options::DEFAULT) };
            return convert_exactly::<_, S, D>(lanes, batch, rules).0;
        }
        shortcut::convert::<R, S, D>(self.rounder, batch)
    }
}

/// Any options as data, and the losses counted.
#[derive(Clone, Copy)]
pub(crate) struct GeneralKernel<'a, L, S, D> {
    pub(crate) lanes: L,
    pub(crate) rules: &'a Rules,
    /// This is `None` if the caller wants no report.
    pub(crate) report: Option<&'a Cell<Report>>,
    pub(crate) pair: PhantomData<(S, D)>,
}

impl<L: Simd, S: Encoding, D: Encoding> Kernel for GeneralKernel<'_, L, S, D> {
    type Lanes = L;
    const SHAPE: Shape = shape::<S, D>().counting();

    #[inline(always)]
    fn lanes(self) -> L {
        self.lanes
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(self, batch: Batch<L>) -> Batch<L> {
        let Self { lanes, rules, report, .. } = self;
        if let Some((results, inexact)) = ordinary::convert::<L, S, D>(lanes, batch, rules) {
            if let Some(report) = report.filter(|_| const { S::DTYPE.can_round_to(D::DTYPE) }) {
                report.set(Report {
                    inexact: report.get().inexact + inexact as usize,
                    ..report.get()
                });
            }
            return results;
        }
        let (results, counts) = convert_exactly::<L, S, D>(lanes, batch, rules);
        if let Some(report) = report {
            report.set(counts.added_to(report.get()));
        }
        results
    }
}

#[cfg_attr(not(unoptimised), inline(always))]
fn convert_exactly<L: Simd, S: Encoding, D: Encoding>(
    lanes: L,
    batch: Batch<L>,
    rules: &Rules,
) -> (Batch<L>, Counts) {
    let (mut floats, mut counts) = (unpack::<L, S>(lanes, batch), Counts::default());
    // Written as a loop, it is optimised once and then unrolled, which builds much faster.
    for floats in &mut floats {
        *floats = exact::convert::<L, S, D>(*floats, rules, &mut counts);
    }
    (pack::<L, D>(lanes, floats), counts)
}
