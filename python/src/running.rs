//! How a long call runs: without the GIL, on several threads, and open to Ctrl-C.

use std::iter::once;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, ThreadId};
use std::time::Instant;

use lanecast::{Report, Threads};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

/// Below this many bytes moved, other threads of Python would gain less than the wait for them costs.
pub(crate) const DETACH_FROM: usize = 1 << 20;
/// Milliseconds between two looks at the signals. Each may wait 5 ms for the GIL.
const SIGNAL_INTERVAL: u64 = 100;
/// The most values between two calls of `Watch::check`. They outgrow every cache, so cutting a longer
/// slice into such parts does not change how the library walks through it.
pub(crate) const LONGEST_STEP: usize = 48 << 20;

/// Lets a signal's handler end a call.
#[derive(Default)]
pub(crate) struct Watch {
    /// The calling thread, and the start. `None` in a call that is too short to look.
    caller: Option<(ThreadId, Instant)>,
    looked_at: AtomicU64,
    is_stopped: AtomicBool,
}

impl Watch {
    /// Fails if the call is to end. Only the calling thread's error is raised.
    pub(crate) fn check(&self) -> PyResult<()> {
        let Some((caller, start)) = self.caller else { return Ok(()) };
        if self.is_stopped.load(Ordering::Relaxed) {
            return Err(PyKeyboardInterrupt::new_err(()));
        }
        let now = start.elapsed().as_millis() as u64;
        if now < self.looked_at.load(Ordering::Relaxed) + SIGNAL_INTERVAL
            || thread::current().id() != caller
        {
            return Ok(());
        }
        self.looked_at.store(now, Ordering::Relaxed);
        let handled = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
        handled.inspect_err(|_| self.is_stopped.store(true, Ordering::Relaxed))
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
        let caller = Some((thread::current().id(), Instant::now()));
        py.detach(|| self.share(&Watch { caller, ..Watch::default() }, &work))
    }

    fn share(
        self,
        watch: &Watch,
        work: &(dyn Fn(Share<'_>) -> PyResult<Report> + Sync),
    ) -> PyResult<Report> {
        let Self { count, bytes, threads, is_direct } = self;
        let [own, threads] =
            if is_direct { [Threads::ONE, threads] } else { [threads, Threads::ONE] };
        let Some(team) = own.team(bytes) else {
            return work(Share { parts: &mut once(0..count), threads, watch });
        };
        let parts = cut(0..count, team.part_len(count));
        team.run(
            parts,
            |parts| work(Share { parts, threads, watch }),
            |own, other| Ok(own? + other?),
        )
    }
}

/// Consecutive parts of `range`, each of `len` but the last.
pub(crate) fn cut(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start.saturating_add(len)))
}
