//! The two kernels of each conversion. A batch is as many values as two vectors have lanes.

use core::marker::PhantomData;

use super::exact::{self, Counts};
use super::floats::{Floats, TopWord};
use super::narrow::rebias;
use super::rules::Rules;
use super::shortcut::{self, ToBf16, rarely};
use crate::arch::{Optional, Simd};
use crate::kernel::driver::{Batch, Kernel, Shape};
use crate::kernel::words::Words;
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;
use crate::types::options::Options;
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
        if const { shortcut::can_flush::<S, D>() }
            && rarely(shortcut::would_flush::<_, S, D>(lanes, batch))
        {
            let rules = const { &Rules::new::<S, D>(Options::DEFAULT) };
            return convert_exactly::<_, S, D, false>(
                unpack::<_, S>(lanes, batch),
                rules,
                &mut Report::default(),
            );
        }
        shortcut::convert::<R, S, D>(self.0, batch)
    }
}

/// Any options as data, and the losses counted.
#[derive(Clone, Copy)]
pub(crate) struct GeneralKernel<L, S, D> {
    lanes: L,
    rules: Rules,
    pub(crate) report: Report,
    pair: PhantomData<(S, D)>,
}

impl<L: Simd, S: Encoding, D: Encoding> GeneralKernel<L, S, D> {
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(crate) fn new(lanes: L, options: Options) -> Self {
        Self {
            lanes,
            rules: Rules::new::<S, D>(options),
            report: Report::default(),
            pair: PhantomData,
        }
    }
}

impl<L: Simd, S: Encoding, D: Encoding> Kernel for GeneralKernel<L, S, D> {
    type Lanes = L;
    const SHAPE: Shape = shape::<S, D>().counting();

    #[cfg_attr(not(unoptimised), inline(always))]
    fn lanes(&self) -> L {
        self.lanes
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(&mut self, batch: Batch<L>) -> Batch<L> {
        let source = unpack::<L, S>(self.lanes, batch);
        if all_ordinary::<L, S, D>(self.lanes, source) {
            convert_exactly::<L, S, D, true>(source, &self.rules, &mut self.report)
        } else {
            convert_exactly::<L, S, D, false>(source, &self.rules, &mut self.report)
        }
    }
}

/// Whether every value is zero, or normal and short of the largest value in both types.
///
/// Magnitudes sort as their top words do. For f32 to f16, as the source has them:
///
/// ```text
/// 0 00000000 0000000000 0000000000000   zero         ordinary
/// 0 00000000 0000000000 0000000000001                  tiny: the result is subnormal or zero
/// 0 01110001 0000000000 0000000000000   `least`      ordinary
/// 0 10001110 1111111110 1111111111111   `greatest`   ordinary
/// 0 10001110 1111111111 0000000000000   f16's MAX      large: may overflow, or is not finite
/// ```
#[cfg_attr(not(unoptimised), inline(always))]
fn all_ordinary<L: Simd, S: Encoding, D: Encoding>(lanes: L, [a, b]: [Floats<L>; 2]) -> bool {
    let (least, greatest) = const {
        if D::BIAS <= S::BIAS {
            let greatest = D::LARGEST >> (D::EXPONENT_AT - S::EXPONENT_AT);
            (S::MIN_NORMAL + rebias::<S, D>(), greatest + rebias::<S, D>() - 1)
        } else {
            (S::MIN_NORMAL, S::LARGEST)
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

#[cfg_attr(not(unoptimised), inline(always))]
fn convert_exactly<L: Simd, S: Encoding, D: Encoding, const ORDINARY: bool>(
    mut floats: [Floats<L>; 2],
    rules: &Rules,
    report: &mut Report,
) -> Batch<L> {
    let mut counts = Counts::default();
    // Written as a loop, it is optimised once and then unrolled, which builds much faster.
    for floats in &mut floats {
        *floats = exact::convert::<L, S, D, ORDINARY>(*floats, rules, &mut counts);
    }
    counts.add_to(report);
    pack::<L, D>(floats[0].top.lanes, floats)
}

#[cfg_attr(not(unoptimised), inline(always))]
fn unpack<L: Simd, S: Encoding>(lanes: L, batch: Batch<L>) -> [Floats<L>; 2] {
    let zero = lanes.splat(0);
    let [[top_a, low_a], [top_b, low_b]] = match S::DTYPE {
        Dtype::F64 => {
            [lanes.split_words([batch[0], batch[1]]), lanes.split_words([batch[2], batch[3]])]
        }
        Dtype::F32 => [[batch[0], zero], [batch[1], zero]],
        Dtype::F16 | Dtype::Bf16 => {
            let [a, b] = lanes.spread_halves(batch[0]);
            [[a, zero], [b, zero]]
        }
    };
    [
        Floats { top: Words::new(lanes, top_a), low: Words::new(lanes, low_a) },
        Floats { top: Words::new(lanes, top_b), low: Words::new(lanes, low_b) },
    ]
}

#[cfg_attr(not(unoptimised), inline(always))]
fn pack<L: Simd, D: Encoding>(lanes: L, [a, b]: [Floats<L>; 2]) -> Batch<L> {
    match D::DTYPE {
        Dtype::F64 => {
            let [first, second] = lanes.join_words(a.top.raw, a.low.raw);
            let [third, fourth] = lanes.join_words(b.top.raw, b.low.raw);
            [first, second, third, fourth]
        }
        Dtype::F32 => [a.top.raw, b.top.raw, a.top.raw, b.top.raw],
        Dtype::F16 | Dtype::Bf16 => {
            [lanes.order_halves(lanes.split_halves([a.top.raw, b.top.raw])[0]); 4]
        }
    }
}
