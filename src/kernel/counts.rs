//! Counting losses in lanes.

use super::words::Mask;
use crate::arch::Lanes;
use crate::types::report::Report;

/// A [`Report`] for a short run. 32-bit counters let the portable loop vectorise.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) nan: u32,
    pub(super) overflowed: u32,
    pub(super) underflowed: u32,
    pub(super) inexact: u32,
}

impl Counts {
    /// The sums cannot overflow: none exceeds the length of a slice.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn added_to(self, report: Report) -> Report {
        Report {
            nan: report.nan + self.nan as usize,
            overflowed: report.overflowed + self.overflowed as usize,
            underflowed: report.underflowed + self.underflowed as usize,
            inexact: report.inexact + self.inexact as usize,
        }
    }
}

/// Wraps, because an overflow check would keep the portable loop from vectorising in test builds.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn count<L: Lanes>(counter: &mut u32, lanes: Mask<L>) {
    *counter = counter.wrapping_add(lanes.count());
}
