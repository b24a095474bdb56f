//! Any float to any float under any options, with integer lane operations and no branch.

use super::floats::{Floats, TopWord};
use super::narrow::narrow;
use super::rules::Rules;
use super::widen::widen;
use crate::arch::Lanes;
use crate::kernel::counts::{Counts, count};
use crate::kernel::words::SIGN;
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;

/// Bits below a 16-bit result are unspecified.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn convert<L: Lanes, S: Encoding, D: Encoding>(
    source: Floats<L>,
    rules: &Rules,
    counts: &mut Counts,
) -> Floats<L> {
    if const { !S::DTYPE.can_round_to(D::DTYPE) } {
        keep_value::<L, S, D>(source, rules, counts)
    } else if const { S::DTYPE.is(Dtype::F16) } {
        round::<L, f32, D>(widen::<L, S, f32>(source), rules, counts)
    } else {
        round::<L, S, D>(source, rules, counts)
    }
}

#[cfg_attr(not(unoptimised), inline(always))]
fn keep_value<L: Lanes, S: Encoding, D: Encoding>(
    source: Floats<L>,
    rules: &Rules,
    counts: &mut Counts,
) -> Floats<L> {
    let result = if const { S::BIAS == D::BIAS } { source } else { widen::<L, S, D>(source) };
    let nan = source.magnitude::<S>().gt(S::INFINITE);
    count(&mut counts.nan, nan);
    if const { S::DTYPE.is(D::DTYPE) } {
        return result;
    }
    Floats {
        top: nan.select(result.top & rules.nan_keep[0] | rules.nan_set[0], result.top),
        low: nan.select(result.low & rules.nan_keep[1] | rules.nan_set[1], result.low),
    }
}

#[cfg_attr(not(unoptimised), inline(always))]
fn round<L: Lanes, S: Encoding, D: Encoding>(
    source: Floats<L>,
    rules: &Rules,
    counts: &mut Counts,
) -> Floats<L> {
    let rounded = narrow::<L, S, D>(source, rules);
    let changed = rounded.dropped.gt(0);
    let (sign, magnitude) = (source.top & SIGN, source.magnitude::<S>());
    let result = rounded.bits & (SIGN - D::LAST_BIT);
    let (finite, nan) = (magnitude.lt(S::INFINITE), magnitude.gt(S::INFINITE));
    let overflowed = finite & result.gt(D::LARGEST);
    let saturated = magnitude.eq(S::INFINITE) & magnitude.splat(rules.infinity).lt(D::INFINITE);
    count(&mut counts.nan, nan);
    count(&mut counts.overflowed, overflowed);
    count(&mut counts.underflowed, finite & changed & result.eq(0));
    count(&mut counts.inexact, finite & changed | overflowed | saturated);

    let limit = source.top.lt(0).select(rules.limits[1], rules.limits[0]);
    let number = result.min(finite.select(limit, rules.infinity)) | sign;

    let up = D::EXPONENT_AT - S::EXPONENT_AT;
    let mut payload = source.top << up;
    if const { D::BYTES == 4 } {
        payload = payload | source.low >> (32 - up);
    }
    let edited = (payload & !SIGN | sign) & rules.nan_keep[0] | rules.nan_set[0];
    Floats::from_top(nan.select(edited, number))
}
