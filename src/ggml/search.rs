//! The search for each group's scale and offset. docs/numerics.md defines it.
//!
//! Each lane has a group of its own, so the order of every sum is the same on every backend. Tiny values
//! and weights are raised or dropped first, so a CPU that flushes subnormals decides alike.

use super::anatomy::Anatomy;
use super::block_type::UNEVEN;
use super::floats::Reals;

/// A value or a scale up to this magnitude counts as zero. No type has a step that is as small.
const TINY: f32 = 1.0 / (1u64 << 30) as f32;
/// The least weight, where a group's greatest is 1.
const LIGHTEST: f32 = 1.0 / (1u64 << 20) as f32;
/// Where a sum of squares starts. It swallows every term that a flushing CPU could change.
const FLOOR: f32 = TINY * TINY * TINY;
/// A later trial must gain so many times as much, which rounding errors alone seldom do.
const MARGIN: f32 = 1.0 + 4.0 * f32::EPSILON;

/// How far beyond the lowest and the highest level a trial puts a group's extremes.
const STRETCHES: [[f32; 2]; 12] = [
    [0.0, 0.0],
    [-0.3, -0.3],
    [0.35, 0.35],
    [0.0, -1.0],
    [0.35, -0.3],
    [-0.3, 0.35],
    [0.35, 0.0],
    [0.0, 0.35],
    [-0.3, 0.0],
    [0.0, -0.3],
    [0.7, 0.35],
    [0.35, 0.7],
];
/// Short blocks lose less in storing their lines, and try only so many of those.
const FEW_STRETCHES: usize = 6;
/// With no offset, how many strides beyond the lowest level a trial puts the largest magnitude.
const STRIDES: [f32; 10] = [0.0, -1.0, 1.0, -2.0, 2.0, -3.0, 3.0, -4.0, 4.0, -5.0];
/// With uneven levels, where a trial puts it.
const UNEVEN_TARGETS: [f32; 14] = [
    -127.0, -122.0, -132.0, -117.0, -137.0, -111.0, -104.0, -143.0, 113.0, 108.0, 118.0, 103.0,
    123.0, 129.0,
];

/// Added before rounding, these give the integer below and the one above.
const NEIGHBOURS: [f32; 2] = [-31.0 / 64.0, 31.0 / 64.0];

/// What a search is compiled for.
pub(super) const SIGNED: u8 = 0;
pub(super) const WITH_OFFSET: u8 = 1;
pub(super) const UNEVEN_LEVELS: u8 = 2;

/// The level that is nearest to a quotient, or with `AS_INDEX` the place of an uneven one.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn nearest<F: Reals, const KIND: u8, const AS_INDEX: bool>(
    quotient: F,
    range: [f32; 2],
) -> F {
    if KIND != UNEVEN_LEVELS {
        return quotient.integer(range);
    }
    // Four short chains of choices are faster than one long one.
    let mut chains = [quotient; 4];
    unrolled!(chain < 4 => {
        chains[chain] = quotient.of(uneven::<AS_INDEX>(4 * chain));
        unrolled!(step < 3 => {
            let index = 4 * chain + step + 1;
            let is_beyond = quotient.exceeds(quotient.of(threshold(index)));
            chains[chain] = quotient.of(uneven::<AS_INDEX>(index)).or_else(is_beyond, chains[chain]);
        });
    });
    unrolled!(chain, 4, {
        let is_beyond = quotient.exceeds(quotient.of(threshold(4 * chain)));
        chains[0] = chains[chain].or_else(is_beyond, chains[0]);
    }, 1 2 3);
    chains[0]
}

#[inline(always)]
fn uneven<const AS_INDEX: bool>(index: usize) -> f32 {
    if AS_INDEX { index as f32 } else { UNEVEN[index].into() }
}

#[inline(always)]
fn threshold(index: usize) -> f32 {
    (f32::from(UNEVEN[index - 1]) + f32::from(UNEVEN[index])) / 2.0
}

/// A scale and an offset, and the figure that they are judged by.
#[derive(Clone, Copy)]
pub(super) struct Line<F> {
    pub(super) scale: F,
    pub(super) offset: F,
    merit: F,
}

impl<F: Reals> Line<F> {
    #[inline(always)]
    pub(super) fn new(scale: F, offset: F) -> Self {
        Self { scale, offset, merit: scale.of(FLOOR) }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn or_else(self, mask: F::Mask, other: Self) -> Self {
        Self {
            scale: self.scale.or_else(mask, other.scale),
            offset: self.offset.or_else(mask, other.offset),
            merit: self.merit.or_else(mask, other.merit),
        }
    }

    /// What a value is multiplied by, and what is then added, to give its quotient.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn inverse(self) -> [F; 2] {
        let factor = self.scale.of(1.0).over(self.scale, self.scale.of(TINY));
        [factor, (self.scale.of(0.0) - self.offset) * factor]
    }
}

#[inline(always)]
pub(super) fn quotient<F: Reals, const KIND: u8>(value: F, [factor, term]: [F; 2]) -> F {
    if KIND == WITH_OFFSET { value * factor + term } else { value * factor }
}

/// One value of each of some groups.
#[derive(Clone, Copy)]
pub(super) struct Point<F> {
    pub(super) value: F,
    /// At first it is the importance.
    pub(super) weight: F,
    pub(super) weighted: F,
}

/// As many groups as there are lanes.
pub(super) struct Groups<'a, F, const KIND: u8> {
    points: &'a [Point<F>],
    anatomy: &'a Anatomy,
    /// The line through the extremes.
    plain: Line<F>,
    /// The sums of the weights, and of the weighted values.
    sums: [F; 2],
}

impl<'a, F: Reals, const KIND: u8> Groups<'a, F, KIND> {
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn new(zero: F, points: &'a mut [Point<F>], anatomy: &'a Anatomy) -> Self {
        let (mut least, mut greatest, mut heaviest) = (zero.of(f32::MAX), zero.of(f32::MIN), zero);
        let mut largest = zero;
        for Point { value, weight, .. } in &mut *points {
            *value = value.or_else(value.abs().exceeds(zero.of(TINY)), zero);
            largest = value.or_else(value.abs().exceeds(largest.abs()), largest);
            *weight = weight.within([FLOOR, 1.0 / FLOOR]);
            (least, greatest, heaviest) =
                (least.min(*value), greatest.max(*value), heaviest.max(*weight));
        }
        let (unit, mut sums) = (zero.of(1.0) / heaviest, [zero; 2]);
        for Point { value, weight, weighted } in &mut *points {
            *weight = (*weight * unit).max(zero.of(LIGHTEST));
            *weighted = *weight * *value;
            sums = [sums[0] + *weight, sums[1] + *weighted];
        }
        let [lowest, highest] = anatomy.level_range();
        let plain = if KIND == WITH_OFFSET {
            // No greater offset can be stored.
            let least =
                least.min(zero.of(if anatomy.multipliers.is_some() { 0.0 } else { 65504.0 }));
            Line::new((greatest - least) / zero.of(highest), least)
        } else {
            Line::new(largest / zero.of(lowest), zero)
        };
        Self { points, anatomy, plain, sums }
    }

    /// The line of the best trial, before any rounding of its own.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn fit(&self) -> Line<F> {
        let ([lowest, highest], [factor, term], mut best) =
            (self.anatomy.level_range(), self.plain.inverse(), self.plain);
        let stretches = &STRETCHES
            [..if self.anatomy.multipliers.is_some() { STRETCHES.len() } else { FEW_STRETCHES }];
        let trials = [STRIDES.len(), stretches.len() + 1, UNEVEN_TARGETS.len()][usize::from(KIND)];
        for trial in 0..trials {
            let inverse = match (KIND, stretches.get(trial)) {
                (SIGNED, _) => {
                    let stride = if highest < 8.0 {
                        0.2
                    } else if highest < 16.0 {
                        0.3
                    } else {
                        0.5
                    };
                    [
                        factor
                            * factor
                                .of((lowest - stride * STRIDES[trial % STRIDES.len()]) / lowest),
                        term,
                    ]
                }
                (UNEVEN_LEVELS, _) => [
                    factor * factor.of(UNEVEN_TARGETS[trial % UNEVEN_TARGETS.len()] / lowest),
                    term,
                ],
                (_, Some(&[below, above])) => {
                    let stretch = factor.of((highest + below + above) / highest);
                    [factor * stretch, term * stretch - factor.of(below)]
                }
                (_, None) => best.inverse(),
            };
            let line = self.least_squares(inverse);
            let greatest =
                factor.of(if trial == 0 { f32::MAX } else { self.anatomy.greatest_scale() });
            let merit = factor.of(0.0).or_else(line.scale.abs().exceeds(greatest), line.merit);
            best = line.or_else(merit.exceeds(best.merit * factor.of(MARGIN)), best);
        }
        best
    }

    /// Rounds the values to levels, and fits a line to those. Its merit is how much less its error is
    /// than that of zeros, or with a free offset than that of the values' mean.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn least_squares(&self, inverse: [F; 2]) -> Line<F> {
        let ([weights, values], range) = (self.sums, self.anatomy.level_range());
        let zero = weights.of(0.0);
        let (mut levels, mut squares, mut products) = (zero, zero, zero);
        for point in self.points {
            let level = nearest::<F, KIND, false>(quotient::<F, KIND>(point.value, inverse), range);
            let weighted = point.weight * level;
            (levels, squares, products) =
                (levels + weighted, squares + weighted * level, products + point.weighted * level);
        }
        let scale = products.over(squares, zero);
        let through_zero = Line { scale, offset: zero, merit: scale * products };
        if KIND != WITH_OFFSET {
            return through_zero;
        }
        let (mean, mean_level) = (values / weights, levels / weights);
        let covariance = products - mean_level * values;
        let scale =
            covariance.over(squares - mean_level * levels, squares * zero.of(LIGHTEST)).max(zero);
        let free = Line { scale, offset: mean - scale * mean_level, merit: scale * covariance };
        if self.anatomy.multipliers.is_none() {
            return free;
        }
        // Multipliers make no positive offset.
        through_zero
            .or_else(free.offset.exceeds(zero), Line { merit: free.merit + mean * values, ..free })
    }

    /// The best line near the `fitted` one that can be stored. With multipliers, it counts the `units`.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn finish(&self, fitted: Line<F>, units: Line<F>) -> Line<F> {
        let zero = fitted.scale.of(0.0);
        let (scale, offset) =
            (fitted.scale.over(units.scale, zero), fitted.offset.over(units.offset, zero));
        let mut best = Line { scale: zero, offset: zero, merit: zero.of(f32::INFINITY) };
        for finalist in
            0..if KIND == WITH_OFFSET && self.anatomy.multipliers.is_some() { 4 } else { 2 }
        {
            let stored = match self.anatomy.multipliers {
                Some(multipliers) => {
                    let (first, second) = (NEIGHBOURS[finalist % 2], NEIGHBOURS[finalist / 2 % 2]);
                    Line::new(
                        (scale + zero.of(first)).integer(multipliers.range()),
                        (offset + zero.of(second)).integer(multipliers.range()),
                    )
                }
                None if finalist == 0 => {
                    Line::new(self.plain.scale.half(), self.plain.offset.half())
                }
                None => Line::new(fitted.scale.half(), fitted.offset.half()),
            };
            let merit =
                self.error(Line::new(stored.scale * units.scale, stored.offset * units.offset));
            best = Line { merit, ..stored }.or_else(best.merit.exceeds(merit), best);
        }
        best
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn error(&self, line: Line<F>) -> F {
        let (inverse, range, mut sum) =
            (line.inverse(), self.anatomy.level_range(), line.scale.of(FLOOR));
        for point in self.points {
            let product =
                nearest::<F, KIND, false>(quotient::<F, KIND>(point.value, inverse), range)
                    * line.scale;
            let error =
                if KIND == WITH_OFFSET { product + line.offset } else { product } - point.value;
            sum = sum + point.weight * error * error;
        }
        sum
    }
}
