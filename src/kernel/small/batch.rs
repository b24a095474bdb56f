//! The two kernels. A batch is as many values as a vector has bytes, and four vectors as f32.

use core::cell::Cell;
use core::marker::PhantomData;

use super::tables::Corrections;
use super::{EACH_BYTE, Narrowing, Widening};
use crate::Bf16;
use crate::arch::{Simd, Two};
use crate::kernel::counts::Counts;
use crate::kernel::driver::{Batch, Kernel, Shape};
use crate::kernel::ieee::{from_singles, to_singles};
use crate::kernel::rarely;
use crate::kernel::words::{HIGH_HALF, SIGN, Words};
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;
use crate::types::layout::Small;
use crate::types::report::Report;

/// A batch of f32, f16 or bf16 as f32. A vector of bf16 becomes one of its even values and one of
/// its odd values, which takes no shuffle.
#[cfg_attr(not(unoptimised), inline(always))]
fn spread<L: Simd, S: Encoding>(lanes: L, batch: Batch<L>) -> Batch<L> {
    if const { S::BYTES == 4 } {
        return batch;
    } else if const { S::DTYPE.is(Dtype::Bf16) } {
        let (a, b) = (Words::new(lanes, batch[0]), Words::new(lanes, batch[1]));
        return [(a << 16).raw, (a & HIGH_HALF).raw, (b << 16).raw, (b & HIGH_HALF).raw];
    }
    let [a, b] = to_singles::<L, S, f32>(lanes, [batch[0]; 4]);
    let [c, d] = to_singles::<L, S, f32>(lanes, [batch[1]; 4]);
    [a, b, c, d]
}

/// Puts bytes that were packed from the result of [`spread`] in order.
#[cfg_attr(not(unoptimised), inline(always))]
fn in_order<L: Simd, S: Encoding>(lanes: L, bytes: L::Vector) -> Batch<L> {
    const ALTERNATE: [u8; 16] = [0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15];
    [match const { S::DTYPE.is(Dtype::Bf16) } {
        true => lanes.after_packing(lanes.shuffle(bytes, lanes.repeat(ALTERNATE)), 2),
        false => lanes.after_packing(bytes, 4),
    }; 4]
}

#[cfg_attr(not(unoptimised), inline(always))]
fn any_nan<L: Simd>(lanes: L, [a, b, c, d]: Batch<L>) -> bool {
    lanes.any_nan([a, b]) || lanes.any_nan([c, d])
}

/// Rounds to nearest even. There must be no NaN.
#[cfg_attr(not(unoptimised), inline(always))]
pub(in crate::kernel) fn narrow_numbers<L: Simd>(
    lanes: L,
    singles: Batch<L>,
    rules: &Narrowing,
) -> L::Vector {
    let mut magnitudes = singles;
    for words in &mut magnitudes {
        *words = rules.nearest_magnitudes(Words::new(lanes, *words)).raw;
    }
    let (magnitudes, signs) = (lanes.low_bytes(magnitudes), lanes.sign_bytes(singles));
    rules.with_signs(Words::new(lanes, magnitudes), Words::new(lanes, signs)).raw
}

/// Whether any value is a NaN, or beyond the largest finite result.
#[cfg_attr(not(unoptimised), inline(always))]
fn any_beyond<L: Simd>(lanes: L, singles: Batch<L>, rules: &Narrowing) -> bool {
    let mut greatest = Words::new(lanes, singles[0]) & !SIGN;
    for &words in &singles[1..] {
        greatest = greatest.max(Words::new(lanes, words) & !SIGN);
    }
    lanes.any(greatest.gt(rules.largest_single()).raw)
}

/// Rounds to nearest even, and counts in bytes. Nothing must be [beyond](any_beyond).
#[cfg_attr(not(unoptimised), inline(always))]
fn narrow_and_count<L: Simd>(
    lanes: L,
    singles: Batch<L>,
    rules: &Narrowing,
    counts: &mut Counts,
) -> L::Vector {
    let (mut magnitudes, mut changed) = (singles, singles);
    for index in 0..singles.len() {
        let [bits, changes] = rules.nearest_and_changed(Words::new(lanes, singles[index]));
        (magnitudes[index], changed[index]) = (bits.raw, changes.raw);
    }
    let (magnitudes, changed) =
        (Words::new(lanes, lanes.low_bytes(magnitudes)), lanes.sign_bytes(changed));
    // Only a magnitude of zero leaves the top bit of its byte set.
    let zeros = magnitudes.splat(0x80 * EACH_BYTE) - magnitudes;
    counts.inexact = lanes.count_negative_bytes(changed);
    counts.underflowed = lanes.count_negative_bytes(lanes.and(changed, zeros.raw));
    rules.with_signs(magnitudes, Words::new(lanes, lanes.sign_bytes(singles))).raw
}

#[cfg_attr(not(unoptimised), inline(always))]
fn narrow_exactly<L: Simd>(
    lanes: L,
    mut singles: Batch<L>,
    rules: &Narrowing,
    counts: &mut Counts,
) -> L::Vector {
    for words in &mut singles {
        *words = rules.exactly(Words::new(lanes, *words), counts).raw;
    }
    lanes.low_bytes(singles)
}

/// Widens to f32, f16 or bf16. The tables are for f16 if `D` is f16, and else for bf16.
#[cfg_attr(not(unoptimised), inline(always))]
fn widen<L: Simd, D: Encoding>(
    lanes: L,
    codes: L::Vector,
    (rules, tables): (&Widening, &Corrections),
    report: &Cell<Report>,
) -> Batch<L> {
    let codes = Words::new(lanes, lanes.before_interleaving(codes, D::BYTES));
    if !rarely(tables.any_special(codes)) {
        let [a, b] = tables.widen(codes);
        return if const { D::BYTES == 4 } { to_tops::<L, D>(lanes, [a, b]) } else { [a, b, a, b] };
    }
    let mut singles = to_tops::<L, D>(lanes, lanes.interleave_bytes(lanes.splat(0), codes.raw));
    let mut counts = Counts::default();
    for words in &mut singles {
        *words = rules.exactly(Words::new(lanes, *words), &mut counts).raw;
    }
    report.set(counts.added_to(report.get()));
    if const { D::BYTES == 4 } {
        return singles;
    }
    let [a, b, c, d] = singles;
    let (a, b) = (from_singles::<L, D>(lanes, [a, b]), from_singles::<L, D>(lanes, [c, d]));
    [a, b, a, b]
}

/// Moves halves that were interleaved for `D` to the tops of words, in order.
#[cfg_attr(not(unoptimised), inline(always))]
fn to_tops<L: Simd, D: Encoding>(lanes: L, [first, second]: Two<L>) -> Batch<L> {
    let ([a, b], [c, d]) = match const { D::BYTES == 4 } {
        true => (lanes.interleave_with_zeros(first), lanes.interleave_with_zeros(second)),
        false => (lanes.spread_halves(first), lanes.spread_halves(second)),
    };
    [a, b, c, d]
}

/// Converts from f32, f16 or bf16 to an 8-bit float.
#[derive(Clone, Copy)]
pub(crate) struct NarrowKernel<'a, L, S> {
    pub(crate) lanes: L,
    pub(crate) rules: Narrowing,
    /// This is `None` if the caller wants no report.
    pub(crate) report: Option<&'a Cell<Report>>,
    pub(crate) source: PhantomData<S>,
}

impl<L: Simd, S: Encoding> Kernel for NarrowKernel<'_, L, S> {
    type Lanes = L;
    const SHAPE: Shape = Shape::new(S::BYTES, 1, S::BYTES).counting();

    #[inline(always)]
    fn lanes(self) -> L {
        self.lanes
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(self, batch: Batch<L>) -> Batch<L> {
        let Self { lanes, ref rules, report, .. } = self;
        let singles = spread::<L, S>(lanes, batch);
        if !rarely(!rules.is_nearest || report.is_some() || any_nan(lanes, singles)) {
            return in_order::<L, S>(lanes, narrow_numbers(lanes, singles, rules));
        }
        let mut counts = Counts::default();
        if let Some(report) = report
            && !rarely(!rules.is_nearest || any_beyond(lanes, singles, rules))
        {
            let codes = narrow_and_count(lanes, singles, rules, &mut counts);
            report.set(counts.added_to(report.get()));
            return in_order::<L, S>(lanes, codes);
        }
        let codes = narrow_exactly(lanes, singles, rules, &mut counts);
        if let Some(report) = report {
            report.set(counts.added_to(report.get()));
        }
        in_order::<L, S>(lanes, codes)
    }
}

/// Converts from an 8-bit float to f32, f16 or bf16.
#[derive(Clone, Copy)]
pub(crate) struct WidenKernel<'a, L, D> {
    lanes: L,
    rules: &'a Widening,
    tables: Corrections,
    report: &'a Cell<Report>,
    target: PhantomData<D>,
}

impl<'a, L: Simd, D: Encoding> WidenKernel<'a, L, D> {
    #[inline(always)]
    pub(crate) fn new(
        lanes: L,
        small: Small,
        rules: &'a Widening,
        report: &'a Cell<Report>,
    ) -> Self {
        let tables = match const { D::DTYPE.is(Dtype::F16) } {
            true => Corrections::of::<crate::F16>(small),
            false => Corrections::of::<Bf16>(small),
        };
        Self { lanes, rules, tables, report, target: PhantomData }
    }
}

impl<L: Simd, D: Encoding> Kernel for WidenKernel<'_, L, D> {
    type Lanes = L;
    const SHAPE: Shape = Shape::new(1, D::BYTES, 1).counting();

    #[inline(always)]
    fn lanes(self) -> L {
        self.lanes
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(self, batch: Batch<L>) -> Batch<L> {
        widen::<L, D>(self.lanes, batch[0], (self.rules, &self.tables), self.report)
    }
}
