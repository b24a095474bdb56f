//! What values lose in another type, and which losses make a result wrong. The serialised names are
//! promised to scripts: never change one.

use std::fmt;

use serde::Serialize;

use super::families::tensors::split;
use super::findings::{Cure, Finding, Kind};
use super::text::{counted, list};
use crate::{Dtype, Report};

/// The types to suggest, in order.
pub(super) const WIDER: [Dtype; 3] = [Dtype::Bf16, Dtype::F32, Dtype::F64];

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Losses {
    pub(crate) values: u64,
    pub(crate) nan: u64,
    pub(crate) overflowed: u64,
    pub(crate) underflowed: u64,
    pub(crate) inexact: u64,
    /// Infinities that became NaNs, since the type has none.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) infinity_to_nan: u64,
    /// Those that became finite for that reason, though nobody asked for it.
    #[serde(skip)]
    pub(super) clipped_infinities: u64,
    /// Results that are zero, the underflowed ones included.
    #[serde(skip)]
    zeros: u64,
    #[serde(skip)]
    pub(super) has_infinite_scale: bool,
    /// It has a value that no mask has, or masks are not looked for.
    #[serde(skip)]
    pub(super) is_no_mask: bool,
    /// How many of `WIDER` are known to be too narrow.
    #[serde(skip)]
    pub(super) too_narrow: usize,
    /// A source of 8 bits has its type's largest magnitude.
    #[serde(skip)]
    pub(crate) reaches_largest: bool,
}

pub(crate) fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Losses {
    pub(crate) fn new([values, zeros]: [u64; 2], report: Report) -> Self {
        let [nan, overflowed, underflowed, inexact] =
            [report.nan, report.overflowed, report.underflowed, report.inexact]
                .map(|count| count as u64);
        Self {
            values,
            nan,
            overflowed,
            underflowed,
            inexact,
            zeros,
            is_no_mask: true,
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.values += other.values;
        self.nan += other.nan;
        self.overflowed += other.overflowed;
        self.underflowed += other.underflowed;
        self.inexact += other.inexact;
        self.infinity_to_nan += other.infinity_to_nan;
        self.clipped_infinities += other.clipped_infinities;
        self.zeros += other.zeros;
        self.has_infinite_scale |= other.has_infinite_scale;
        self.is_no_mask |= other.is_no_mask;
        self.too_narrow = self.too_narrow.max(other.too_narrow);
        self.reaches_largest |= other.reaches_largest;
    }

    /// Whether there is anything to tell beside rounding.
    pub(crate) fn is_notable(self) -> bool {
        self.nan + self.underflowed + self.out_of_range() > 0 || self.has_infinite_scale
    }

    pub(super) fn out_of_range(self) -> u64 {
        self.overflowed + self.infinity_to_nan + self.clipped_infinities
    }

    /// Whether most of the values that were not zero have become zero.
    pub(super) fn mostly_underflowed(self) -> bool {
        self.underflowed > self.values - self.zeros
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nan, overflowed, underflowed, .. } = self;
        write!(f, "{nan} NaN, {overflowed} overflowed, {underflowed} underflowed to zero")?;
        match self.infinity_to_nan {
            0 => Ok(()),
            count => write!(f, ", {count} infinite became NaN"),
        }
    }
}

/// What a tensor has lost in the type `to`. One in .npy or raw data has no name.
#[derive(Clone, Copy)]
pub(crate) struct Loss<'a> {
    pub(crate) name: Option<&'a str>,
    pub(crate) to: Dtype,
    pub(crate) losses: Losses,
}

impl Loss<'_> {
    pub(crate) fn has_overflowed(&self) -> bool {
        self.losses.out_of_range() > 0 && self.losses.is_no_mask && !self.losses.has_infinite_scale
    }

    fn is_clipped_mask(&self) -> bool {
        self.losses.out_of_range() > 0 && !self.losses.is_no_mask
    }

    /// A bias is added to larger values, so a tiny one is as good as zero.
    fn has_vanished(&self) -> bool {
        self.name.is_some_and(|name| !split(name).1.contains("bias"))
            && self.losses.mostly_underflowed()
    }
}

/// The first type that has more range than their own, and may hold all these tensors.
pub(crate) fn wider_type(tensors: &[&Loss<'_>]) -> Option<Dtype> {
    let least = tensors.iter().map(|Loss { to, losses, .. }| {
        WIDER.iter().position(|wider| wider == to).map_or(0, |own| own + 1).max(losses.too_narrow)
    });
    WIDER.get(least.max()?).copied()
}

pub(crate) fn names_of(tensors: &[&Loss<'_>]) -> String {
    list(&Vec::from_iter(tensors.iter().map(|loss| loss.name.unwrap_or("the data"))))
}

/// One finding for each kind of loss that whole tensors have. `can_keep` says that they may stay as they are.
pub(crate) fn judge(tensors: &[Loss<'_>], can_keep: bool) -> Vec<Finding> {
    let those = |is_one: fn(&Loss<'_>) -> bool| {
        Some(Vec::from_iter(tensors.iter().filter(|loss| is_one(loss))))
            .filter(|all| !all.is_empty())
    };
    let cure = |all: &[&Loss<'_>]| Cure { wider: wider_type(all), can_keep };
    let overflowed = |all: &[&Loss<'_>]| {
        let values =
            counted(all.iter().map(|loss| loss.losses.out_of_range()).sum::<u64>(), "value");
        format!("{values} overflowed {} in {}", all[0].to, names_of(all))
    };
    let findings = [
        those(|loss| loss.losses.has_infinite_scale).map(|all| {
            Kind::InfiniteScale.because(format!(
                "an infinite scale or table entry, which no type can make up for, has ruined {}; the model is damaged, so quantise it again",
                names_of(&all)
            ))
        }),
        those(|loss| loss.has_overflowed()).map(|all| Kind::Overflowed(cure(&all)).because(overflowed(&all))),
        those(|loss| loss.is_clipped_mask()).map(|all| Kind::ClippedMask.because(overflowed(&all))),
        those(|loss| loss.has_vanished()).map(|all| {
            Kind::Vanished(cure(&all)).because(format!(
                "all or mostly zeros in {}, which is too coarse for them: {}",
                all[0].to,
                names_of(&all)
            ))
        }),
    ];
    findings.into_iter().flatten().collect()
}
