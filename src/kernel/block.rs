//! The two builds of each conversion kernel. A block is two vectors' worth of 32-bit lanes.

use core::marker::PhantomData;

use super::driver::{Block, Kernel};
use super::exact::{self, Counts};
use super::narrow::rebias;
use super::rules::Rules;
use super::shortcut;
use super::words::{Floats, TopWord, Words};
use crate::arch::Simd;
use crate::options::Options;
use crate::report::Report;
use crate::task::Encoding;

/// The default options as constants, and nothing counted.
pub(crate) struct DefaultConversion<S, D>(PhantomData<(S, D)>);

impl<S: Encoding, D: Encoding> Kernel for DefaultConversion<S, D> {
    const SOURCE_WIDTH: usize = S::BYTES;
    const TARGET_WIDTH: usize = D::BYTES;
    const INPUT_VECTORS: usize = S::BYTES / 2;
    const UNROLL: usize = if S::BYTES + D::BYTES == 6 { 2 } else { 1 };
    type Tally = ();

    #[inline(always)]
    fn new(_: Options) -> Self {
        Self(PhantomData)
    }

    #[inline(always)]
    fn step<L: Simd>(&self, lanes: L, block: Block<L>, (): &mut ()) -> Block<L> {
        let rules = const { &Rules::new::<S, D>(Options::DEFAULT) };
        let unused = &mut Report::default();
        if const { !shortcut::exists::<L, S, D>() } {
            convert_by_lanes::<L, S, D>(lanes, block, rules, unused)
        } else if let Some(converted) = shortcut::convert::<L, S, D>(lanes, block) {
            converted
        } else if const { S::BYTES == 8 || D::BYTES == 8 } {
            convert_both::<L, S, D, false>(lanes, unpack::<L, S>(lanes, block), rules, unused)
        } else {
            unreachable!("only the shortcuts for f64 decline a block")
        }
    }
}

/// Any options as data, and the losses counted.
pub(crate) struct GeneralConversion<S, D>(Rules, PhantomData<(S, D)>);

impl<S: Encoding, D: Encoding> Kernel for GeneralConversion<S, D> {
    const SOURCE_WIDTH: usize = S::BYTES;
    const TARGET_WIDTH: usize = D::BYTES;
    const INPUT_VECTORS: usize = S::BYTES / 2;
    const COUNTS: bool = true;
    type Tally = Report;

    #[inline(always)]
    fn new(options: Options) -> Self {
        Self(Rules::new::<S, D>(options), PhantomData)
    }

    #[inline(always)]
    fn step<L: Simd>(&self, lanes: L, block: Block<L>, report: &mut Report) -> Block<L> {
        convert_by_lanes::<L, S, D>(lanes, block, &self.0, report)
    }
}

#[inline(always)]
fn convert_by_lanes<L: Simd, S: Encoding, D: Encoding>(
    lanes: L,
    block: Block<L>,
    rules: &Rules,
    report: &mut Report,
) -> Block<L> {
    let source = unpack::<L, S>(lanes, block);
    if all_ordinary::<L, S, D>(lanes, source) {
        convert_both::<L, S, D, true>(lanes, source, rules, report)
    } else {
        convert_both::<L, S, D, false>(lanes, source, rules, report)
    }
}

/// Whether every value is zero, or normal and short of the largest value in both types.
#[inline(always)]
fn all_ordinary<L: Simd, S: Encoding, D: Encoding>(lanes: L, [a, b]: [Floats<L>; 2]) -> bool {
    let (least, greatest) = const {
        if D::BIAS <= S::BIAS {
            let greatest = D::MAX >> (D::EXPONENT_AT - S::EXPONENT_AT);
            (S::MIN_NORMAL + rebias::<S, D>(), greatest + rebias::<S, D>() - 1)
        } else {
            (S::MIN_NORMAL, S::MAX)
        }
    };
    let (a, b) = (a.magnitude::<S>(), b.magnitude::<S>());
    let large = a.max(b).gt(greatest);
    if const { S::BIAS == D::BIAS && !S::DTYPE.can_round_to(D::DTYPE) } {
        !lanes.any(large.raw)
    } else {
        !lanes.any((large | a.either_tiny(b, least)).raw)
    }
}

#[inline(always)]
fn convert_both<L: Simd, S: Encoding, D: Encoding, const ORDINARY: bool>(
    lanes: L,
    [a, b]: [Floats<L>; 2],
    rules: &Rules,
    report: &mut Report,
) -> Block<L> {
    let mut counts = Counts::default();
    let a = exact::convert::<L, S, D, ORDINARY>(a, rules, &mut counts);
    let b = exact::convert::<L, S, D, ORDINARY>(b, rules, &mut counts);
    counts.add_to(report);
    match D::BYTES {
        8 => {
            let [first, second] = lanes.join_words(a.top.raw, a.low.raw);
            let [third, fourth] = lanes.join_words(b.top.raw, b.low.raw);
            [first, second, third, fourth]
        }
        4 => [a.top.raw, b.top.raw, a.top.raw, b.top.raw],
        _ => [lanes.order_halves(lanes.split_halves([a.top.raw, b.top.raw])[0]); 4],
    }
}

#[inline(always)]
fn unpack<L: Simd, S: Encoding>(lanes: L, block: Block<L>) -> [Floats<L>; 2] {
    if S::BYTES == 8 {
        return [
            unpack_doubles(lanes, [block[0], block[1]]),
            unpack_doubles(lanes, [block[2], block[3]]),
        ];
    }
    let [a, b] = if S::BYTES == 4 { [block[0], block[1]] } else { lanes.spread_halves(block[0]) };
    [Floats::from_top(Words::new(lanes, a)), Floats::from_top(Words::new(lanes, b))]
}

#[inline(always)]
fn unpack_doubles<L: Simd>(lanes: L, doubles: [L::Vector; 2]) -> Floats<L> {
    let [top, low] = lanes.split_words(doubles);
    Floats { top: Words::new(lanes, top), low: Words::new(lanes, low) }
}
