//! Counting losses in lanes.

use super::words::Mask;
use crate::arch::Lanes;
use crate::types::report::Report;
use crate::types::view::Sink;

/// Values between two looks at what a loop has noted. Few enough for `Counts` and a 16-bit `usize`.
pub(super) const RUN: usize = 512;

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

/// Cuts two slices, each given with its width, into runs, and adds up what `convert` counts in them.
#[inline(always)]
pub(super) fn count_in_runs(
    (src, source_width): (&[u8], usize),
    (dst, target_width): (&mut [Sink], usize),
    convert: impl Fn(&[u8], &mut [Sink], &mut Counts),
) -> Report {
    let mut report = Report::default();
    for (src, dst) in src.chunks(RUN * source_width).zip(dst.chunks_mut(RUN * target_width)) {
        let mut counts = Counts::default();
        convert(src, dst, &mut counts);
        report = counts.added_to(report);
    }
    report
}
