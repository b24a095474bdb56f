//! From a run of values to the scales, offsets and codes of its blocks.

use super::RUN;
use super::anatomy::Anatomy;
use super::floats::Reals;
use super::search::{Groups, Line, Point, SIGNED, UNEVEN_LEVELS, WITH_OFFSET, nearest, quotient};
use crate::dispatch::Operation;
#[cfg(hand_written)]
use {super::floats::RealLanes, crate::arch::Simd};

/// The most groups in a run, and the most values in a group.
const GROUPS: usize = RUN / 16;
const GROUP: usize = 32;
/// What is overwritten before it is read. Zeros would be a call to `memset`.
const UNSET: f32 = 1.0;

/// A scale and an offset for each group of a run.
pub(super) type Lines = [[f32; GROUPS]; 2];

/// What is chosen for a run. A group's line is the product of its `stored` one and its `units`.
pub(super) struct Decisions {
    /// Multipliers, or else f16s.
    pub(super) stored: Lines,
    /// The f16s of each group's block if there are multipliers, and else ones.
    pub(super) units: Lines,
    /// Each with the type's `zero` added.
    pub(super) codes: [u8; RUN],
}

/// The groups of the run are a multiple of the lanes of any vector.
pub(super) struct Choose<'a> {
    pub(super) anatomy: &'a Anatomy,
    /// They are lost.
    pub(super) values: &'a mut [f32],
    /// The values and the importances with each group as a column. Either is empty if it is not used.
    pub(super) columns: [&'a [f32]; 2],
    pub(super) decisions: &'a mut Decisions,
}

impl Choose<'_> {
    #[inline(always)]
    fn kind(&self) -> u8 {
        match self.anatomy {
            Anatomy { table: Some(_), .. } => UNEVEN_LEVELS,
            Anatomy { offset: Some(_), .. } => WITH_OFFSET,
            _ => SIGNED,
        }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn run<F: Reals, const KIND: u8>(mut self, zero: F) {
        let count = (self.values.len() >> self.anatomy.group.trailing_zeros()).min(GROUPS);
        if KIND == SIGNED && !self.anatomy.is_searched() {
            self.by_largest(zero, count);
        } else {
            self.search::<F, KIND>(zero, count);
        }
        let Self { anatomy, values, decisions: Decisions { stored, units, codes }, .. } = self;
        let mut inverses = [[UNSET; GROUPS]; 2];
        for first in (0..count).step_by(F::LANES) {
            let (line, units) = (line_at(zero, stored, first), line_at(zero, units, first));
            let [factor, term] =
                Line::new(line.scale * units.scale, line.offset * units.offset).inverse();
            store_line(Line::new(factor, term), &mut inverses, first);
        }
        let (range, shift) = (anatomy.level_range(), anatomy.group.trailing_zeros());
        // The sum has the code in its low bits.
        let lift = zero.of((1 << 23) as f32 + f32::from(anatomy.codes.zero));
        for (index, values) in values.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let group = (index << 4 >> shift) % GROUPS;
            let inverse = [zero.of(inverses[0][group]), zero.of(inverses[1][group])];
            for at in (0..16).step_by(F::LANES) {
                (nearest::<F, KIND, true>(
                    quotient::<F, KIND>(zero.load(values, at), inverse),
                    range,
                ) + lift)
                    .store(values, at);
            }
        }
        for (code, value) in codes.iter_mut().zip(values) {
            *code = value.to_bits() as u8;
        }
    }

    /// The scale takes a group's largest magnitude, which `stored` holds at first, to the highest level.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn by_largest<F: Reals>(&mut self, zero: F, count: usize) {
        let [scales, _] = &mut self.decisions.stored;
        for first in (0..count).step_by(F::LANES) {
            (zero.load(scales, first) / zero.of(self.anatomy.level_range()[1]))
                .half()
                .store(scales, first);
        }
    }

    /// A block's units need all of its groups' lines, so the groups are visited twice.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn search<F: Reals, const KIND: u8>(&mut self, zero: F, count: usize) {
        let Self {
            anatomy,
            columns: [values, importances],
            decisions: Decisions { stored, units, .. },
            ..
        } = self;
        let unset = zero.of(UNSET);
        let mut points = [Point { value: unset, weight: unset, weighted: unset }; GROUP];
        let (points, has_units) =
            (&mut points[..anatomy.group.min(GROUP)], anatomy.multipliers.is_some());
        for visit in 0..1 + usize::from(has_units) {
            for first in (0..count).step_by(F::LANES) {
                for (row, point) in points.iter_mut().enumerate() {
                    let at = row.wrapping_mul(count).wrapping_add(first);
                    (point.value, point.weight) =
                        (zero.load(values, at), zero.load(importances, at));
                }
                let groups = Groups::<F, KIND>::new(zero, points, anatomy);
                let mut line = if visit == 0 { groups.fit() } else { line_at(zero, stored, first) };
                if visit == 1 || !has_units {
                    line = groups.finish(line, line_at(zero, units, first));
                }
                store_line(line, stored, first);
            }
            if let Some(multipliers) = anatomy.multipliers.filter(|_| visit == 0) {
                let [least, greatest] = multipliers.range();
                for (fitted, units) in stored.iter().zip(&mut *units) {
                    choose_units(
                        &fitted[..count],
                        units,
                        anatomy.groups().max(1),
                        if least < 0.0 { least } else { greatest },
                    );
                }
            }
        }
    }
}

/// Gives the largest magnitude of each block the `furthest` multiplier.
#[cfg_attr(not(unoptimised), inline(always))]
fn choose_units(fitted: &[f32], units: &mut [f32], groups: usize, furthest: f32) {
    /// The least f16s are so coarse that they are rounded away from zero, and clip nothing.
    const HALF_A_STEP: f32 = 0.499 / (1 << 24) as f32;
    for (fitted, units) in fitted.chunks(groups).zip(units.chunks_mut(groups)) {
        let mut largest = 0f32;
        for &value in fitted {
            largest = if value.abs() > largest.abs() { value } else { largest };
        }
        let unit = largest / furthest;
        let is_coarse = (HALF_A_STEP / 4096.0..32.0 * HALF_A_STEP).contains(&unit.abs());
        units.fill(if is_coarse { unit + HALF_A_STEP.copysign(unit) } else { unit }.half());
    }
}

#[inline(always)]
fn line_at<F: Reals>(zero: F, [scales, offsets]: &Lines, first: usize) -> Line<F> {
    Line::new(zero.load(scales, first), zero.load(offsets, first))
}

#[inline(always)]
fn store_line<F: Reals>(line: Line<F>, [scales, offsets]: &mut Lines, first: usize) {
    line.scale.store(scales, first);
    line.offset.store(offsets, first);
}

impl Operation for Choose<'_> {
    type Output = ();

    #[inline(never)]
    fn scalar(self) {
        match self.kind() {
            SIGNED => self.run::<f32, SIGNED>(0.0),
            WITH_OFFSET => self.run::<f32, WITH_OFFSET>(0.0),
            _ => self.run::<f32, UNEVEN_LEVELS>(0.0),
        }
    }

    #[cfg(vector)]
    fn portable(self) {
        self.scalar();
    }

    #[cfg(hand_written)]
    fn simd<L: Simd>(self, lanes: L) {
        // A debug build keeps every vector of the search on the stack.
        if cfg!(unoptimised) { self.in_lanes(lanes.narrowest()) } else { self.in_lanes(lanes) }
    }
}

#[cfg(hand_written)]
impl Choose<'_> {
    #[inline(always)]
    fn in_lanes<L: Simd>(self, lanes: L) {
        match self.kind() {
            SIGNED => {
                enter!(lanes, self, |job| job.run::<_, SIGNED>(RealLanes(lanes, lanes.splat(0))))
            }
            WITH_OFFSET => enter!(lanes, self, |job| job
                .run::<_, WITH_OFFSET>(RealLanes(lanes, lanes.splat(0)))),
            _ => enter!(lanes, self, |job| job
                .run::<_, UNEVEN_LEVELS>(RealLanes(lanes, lanes.splat(0)))),
        }
    }
}
