//! The two kernels of each conversion. A batch is as many values as two vectors have lanes.

use core::marker::PhantomData;

use super::exact::{self, Counts};
use super::floats::can_flush;
use super::ordinary;
use super::packing::{pack, unpack};
use super::rules::Rules;
use super::shortcut::{self, ByIntegers, ToBf16, rarely};
use crate::arch::{Optional, Simd, Two};
use crate::kernel::driver::{Batch, Kernel, Shape};
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;
use crate::types::options::{Options, Rounding};
use crate::types::report::Report;

const fn shape<S: Encoding, D: Encoding>() -> Shape {
    Shape::new(S::BYTES, D::BYTES, 2 * S::BYTES / size_of::<u32>())
}

/// Whether the pair is f32 and a 16-bit type, whose default step is only a few instructions.
const fn is_short<L: Simd, S: Encoding, D: Encoding>() -> bool {
    let other = if S::DTYPE.is(Dtype::F32) { D::DTYPE } else { S::DTYPE };
    (S::DTYPE.is(Dtype::F32) || D::DTYPE.is(Dtype::F32))
        && (other.is(Dtype::Bf16) || other.is(Dtype::F16) && L::F16::PRESENT)
}

/// Whether the default kernel does little but load and store.
pub(crate) const fn only_moves<L: Simd, S: Encoding, D: Encoding>() -> bool {
    is_short::<L, S, D>() && !D::DTYPE.is(Dtype::Bf16)
}

/// The default options as constants, and nothing counted.
#[derive(Clone, Copy)]
pub(crate) struct DefaultKernel<R, S, D>(pub(crate) R, pub(crate) PhantomData<(S, D)>);

impl<R: ToBf16, S: Encoding, D: Encoding> Kernel for DefaultKernel<R, S, D> {
    type Lanes = R::Lanes;
    const SHAPE: Shape = shape::<S, D>().unrolled(if is_short::<R::Lanes, S, D>() { 2 } else { 1 });

    #[cfg_attr(not(unoptimised), inline(always))]
    fn lanes(&self) -> R::Lanes {
        self.0.lanes()
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(&mut self, batch: Batch<R::Lanes>) -> Batch<R::Lanes> {
        let lanes = self.lanes();
        if const { can_flush::<S, D>() } && rarely(shortcut::would_flush::<_, S, D>(lanes, batch)) {
            let rules = const { &Rules::new::<S, D>(Options::DEFAULT) };
            return convert_exactly::<_, S, D>(lanes, batch, rules, &mut Report::default());
        }
        shortcut::convert::<R, S, D>(self.0, batch)
    }
}

/// Any options as data, and the losses counted.
#[derive(Clone, Copy)]
pub(crate) struct GeneralKernel<L, S, D> {
    lanes: L,
    rules: Rules,
    rounding: Rounding,
    /// If nobody will read `report`, ordinary batches do not add to it.
    reports: bool,
    pub(crate) report: Report,
    pair: PhantomData<(S, D)>,
}

impl<L: Simd, S: Encoding, D: Encoding> GeneralKernel<L, S, D> {
    #[inline(always)]
    pub(crate) fn new(lanes: L, options: Options, reports: bool) -> Self {
        let (rules, rounding) = (Rules::new::<S, D>(options), options.rounding);
        Self { lanes, rules, rounding, reports, report: Report::default(), pair: PhantomData }
    }
}

impl<L: Simd, S: Encoding, D: Encoding> Kernel for GeneralKernel<L, S, D> {
    type Lanes = L;
    const SHAPE: Shape = shape::<S, D>().counting();

    #[inline(always)]
    fn lanes(&self) -> L {
        self.lanes
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(&mut self, batch: Batch<L>) -> Batch<L> {
        let lanes = self.lanes;
        if rarely(!ordinary::all_ordinary::<L, S, D>(lanes, batch)) {
            return convert_exactly::<L, S, D>(lanes, batch, &self.rules, &mut self.report);
        }
        if const { S::DTYPE.is(D::DTYPE) } {
            batch
        } else if const { S::DTYPE.can_round_to(D::DTYPE) } {
            let (results, [a, b]) =
                ordinary::round::<L, S, D>(lanes, batch, &self.rules, self.rounding);
            if self.reports {
                self.report.inexact += size_of::<Two<L>>() / size_of::<u32>()
                    - lanes.count_both([a.raw, b.raw]) as usize;
            }
            results
        } else {
            shortcut::convert::<_, S, D>(ByIntegers(lanes), batch)
        }
    }
}

#[cfg_attr(not(unoptimised), inline(always))]
fn convert_exactly<L: Simd, S: Encoding, D: Encoding>(
    lanes: L,
    batch: Batch<L>,
    rules: &Rules,
    report: &mut Report,
) -> Batch<L> {
    let (mut floats, mut counts) = (unpack::<L, S>(lanes, batch), Counts::default());
    // Written as a loop, it is optimised once and then unrolled, which builds much faster.
    for floats in &mut floats {
        *floats = exact::convert::<L, S, D>(*floats, rules, &mut counts);
    }
    counts.add_to(report);
    pack::<L, D>(lanes, floats)
}
