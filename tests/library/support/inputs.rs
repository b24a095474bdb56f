//! Input bit patterns.

use fastrand::Rng;
use lanecast::{Dtype, Rounding};
use rustc_apfloat::Float;

use super::calls::Pair;
use super::oracle::{convert_types, infinity, round, sign, value};
use super::small::Small;
use super::{all_halves, sampling_step};

fn min_normal(dtype: Dtype) -> u64 {
    1 << Small::of(dtype).map_or(infinity(dtype).trailing_zeros(), |small| small.fraction_bits)
}

/// A value of the target, the midpoint above it, and the source's neighbours of both, each signed
/// both ways.
fn around(pair: Pair, target_bits: u64) -> impl Iterator<Item = u64> {
    let Pair { from, to, .. } = pair;
    let lower = value(to, target_bits);
    let step = match target_bits + 1 == infinity(to) {
        true => lower - value(to, target_bits - 1),
        false => value(to, target_bits + 1) - lower,
    };
    let points = [lower, (lower + step.value.scalbn(-1)).value, (lower + step.value).value];
    let count = if target_bits + 1 == infinity(to) { 3 } else { 2 };
    let centres =
        points.into_iter().take(count).map(move |x| round(x, from, Rounding::NearestEven));
    let magnitudes = centres.flat_map(|bits| [bits.saturating_sub(1), bits, bits + 1]);
    magnitudes.flat_map(move |bits| [bits, bits | sign(from)])
}

/// The edges of both types' ranges, and NaNs with each single payload bit.
pub(crate) fn specials(pair: Pair) -> Vec<u64> {
    let Pair { from, to, .. } = pair;
    if from.size() == 1 {
        let edges = [0, 1, 3, 4, 7, 8, 0x5F, 0x60, 0x7B, 0x7C, 0x7D, 0x7E, 0x7F];
        return edges.into_iter().flat_map(|bits| [bits, bits | 0x80]).collect();
    }
    let (normal, infinite) = (min_normal(from), infinity(from));
    let edges = [0, 1, normal / 2, normal - 1, normal, infinite - 1, infinite, sign(from) - 1];
    let nans = (0..normal.ilog2()).step_by(from.size() / 2).map(|bit| infinite | 1 << bit);
    let own = edges.into_iter().chain(nans).chain([infinite | (normal / 2)]);
    let limits = [0, 1, min_normal(to) - 1, infinity(to) - 1];
    let mut all: Vec<u64> = (own.flat_map(|bits| [bits, bits | sign(from)]))
        .chain(limits.into_iter().flat_map(|bits| around(pair, bits)))
        .collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// Normal in every type, and with all its digits in use.
pub(crate) fn ordinary(dtype: Dtype, count: usize) -> Vec<u64> {
    let mut random = Rng::with_seed(7);
    let one = convert_types(Dtype::F32, dtype, Default::default(), 1f32.to_bits().into()).0;
    let mut next = || (one + random.u64(..4 * min_normal(dtype))) | (random.u64(..) & sign(dtype));
    (0..count).map(|_| next()).collect()
}

/// Runs of ordinary values with a special one here and there.
pub(crate) fn mixed(pair: Pair, count: usize) -> Vec<u64> {
    let (mut values, specials) = (ordinary(pair.from, count), specials(pair));
    let mut random = Rng::with_seed(8);
    for _ in 0..count / 16 {
        values[random.usize(..count)] = specials[random.usize(..specials.len())];
    }
    values
}

/// Every input of a source of 16 bits or less. For the others, every rounding boundary of such a
/// target, or many of a wider one, and random bits.
pub(crate) fn sweep(pair: Pair) -> Vec<u64> {
    let Pair { from, to, .. } = pair;
    let mut values = specials(pair);
    if from.size() == 1 {
        return (0..256).collect();
    } else if from.size() == 2 {
        values.extend(all_halves().map(u64::from));
        return values;
    }
    let mut random = Rng::with_seed(9);
    let samples = 20_000 / sampling_step();
    let mut targets: Vec<u64> = match to.size() {
        1 => (0..infinity(to)).collect(),
        2 => (0..infinity(to)).step_by(sampling_step()).collect(),
        // Shifted, so that subnormals of every length come up.
        _ => (0..samples)
            .map(|_| random.u64(..infinity(to)) >> random.u32(..96).saturating_sub(64))
            .collect(),
    };
    targets.sort_unstable();
    if to.size() < from.size() {
        values.extend(targets.into_iter().flat_map(|bits| around(pair, bits)));
    }
    let width = 8 * from.size() as u32;
    values.extend((0..samples).map(|_| random.u64(..) >> (64 - width)));
    values.extend((0..samples / 4).map(|_| random.u64(..) >> (64 - random.u32(1..width))));
    values
}
