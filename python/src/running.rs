//! How a long call runs: without the GIL, on several threads, and open to Ctrl-C.

use std::cell::Cell;
use std::iter::once;
use std::ops::Range;
use std::time::{Duration, Instant};

use lanecast::{Report, Threads};
use pyo3::prelude::*;

/// Below this many bytes moved, other threads of Python would gain less than the wait for them costs.
pub(crate) const DETACH_FROM: usize = 1 << 20;
/// The time between two looks at the signals. Each may wait 5 ms for the GIL.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
/// The bytes that a team moves in its first round. Signals wait for the end of a round, because the child
/// of a handler that forks would lack the helpers.
const FIRST_ROUND: usize = 32 << 20;
/// The most values between two calls of `Watch::check`. They outgrow every cache, so cutting a longer
/// slice into such parts does not change how the library walks through it.
pub(crate) const LONGEST_STEP: usize = 48 << 20;

/// Lets a signal's handler end a call.
#[derive(Default)]
pub(crate) struct Watch {
    /// `None` in a team, and in a call that is too short to look.
    looked_at: Cell<Option<Instant>>,
}

impl Watch {
    /// Fails if the call is to end.
    pub(crate) fn check(&self) -> PyResult<()> {
        if self.looked_at.get().is_none_or(|time| time.elapsed() < SIGNAL_INTERVAL) {
            return Ok(());
        }
        self.looked_at.set(Some(Instant::now()));
        Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()))
    }
}

/// The work of one call.
pub(crate) struct Job {
    /// Its elements, of which any run can be done by itself.
    pub(crate) count: usize,
    /// What it reads and writes.
    pub(crate) bytes: usize,
    pub(crate) threads: Threads,
    /// Whether the library gets long slices, which it shares between the threads itself.
    pub(crate) is_direct: bool,
}

/// What one thread has of a job.
pub(crate) struct Share<'a> {
    pub(crate) parts: &'a mut dyn Iterator<Item = Range<usize>>,
    /// Those that are left for the library.
    pub(crate) threads: Threads,
    pub(crate) watch: &'a Watch,
}

impl Job {
    /// Adds up the reports of `work`.
    #[inline(always)]
    pub(crate) fn run(
        self,
        py: Python<'_>,
        work: impl Fn(Share<'_>) -> PyResult<Report> + Sync,
    ) -> PyResult<Report> {
        if self.bytes < DETACH_FROM {
            return self.share(&Watch::default(), &work);
        }
        py.detach(|| self.share(&Watch { looked_at: Cell::new(Some(Instant::now())) }, &work))
    }

    fn share(
        self,
        watch: &Watch,
        work: &(dyn Fn(Share<'_>) -> PyResult<Report> + Sync),
    ) -> PyResult<Report> {
        let Self { count, bytes, threads, is_direct } = self;
        let alone = |threads| work(Share { parts: &mut once(0..count), threads, watch });
        // Nor is there a team if a single element would keep the signals waiting.
        if is_direct || bytes / (8 * FIRST_ROUND) > count {
            return alone(threads);
        }
        let Some(team) = threads.team(bytes) else { return alone(Threads::ONE) };
        let first_len = (count / bytes.div_ceil(FIRST_ROUND)).max(2 * team.threads());
        let in_team = |parts: &mut dyn Iterator<Item = _>| {
            work(Share { parts, threads: Threads::ONE, watch: &Watch::default() })
        };
        let (mut round, mut report) = (0..count.min(first_len), Report::default());
        while !round.is_empty() {
            watch.check()?;
            let (start, len) = (Instant::now(), round.len());
            report += match threads.team((bytes as u128 * len as u128 / count as u128) as usize) {
                Some(team) => {
                    team.run(cut(round.clone(), team.part_len(len)), in_team, |own, other| {
                        Ok(own? + other?)
                    })
                }
                None => in_team(&mut once(round.clone())),
            }?;
            let next =
                if start.elapsed() < SIGNAL_INTERVAL / 2 { len.saturating_mul(2) } else { len };
            round = round.end..count.min(round.end.saturating_add(next));
        }
        Ok(report)
    }
}

/// Consecutive parts of `range`, each of `len` but the last.
pub(crate) fn cut(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start.saturating_add(len)))
}
