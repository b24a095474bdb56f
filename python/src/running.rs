//! How a long call runs: without the GIL, on several threads, and open to Ctrl-C.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, ThreadId};
use std::time::Instant;

use lanecast::Report;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

/// Below this many bytes moved, other threads of Python would gain less than the wait for them costs.
pub(crate) const DETACH_FROM: usize = 1 << 20;
/// The fewest bytes moved that are worth starting a thread for.
const LEAST_SHARE: usize = 1 << 20;
/// Milliseconds between two looks at the signals. Each may wait 5 ms for the GIL.
const SIGNAL_INTERVAL: u64 = 100;
/// The most values between two calls of `Watch::check`. They outgrow every cache, so cutting a longer
/// slice into such parts does not change how the library arrays through it.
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

/// Gives `work` shares of `0..count`, in all of which it moves `bytes`, and adds up its reports.
pub(crate) fn run(
    py: Python<'_>,
    [count, bytes, threads]: [usize; 3],
    work: impl Fn(Range<usize>, &Watch) -> PyResult<Report> + Sync,
) -> PyResult<Report> {
    if bytes < DETACH_FROM {
        return work(0..count, &Watch::default());
    }
    let watch =
        Watch { caller: Some((thread::current().id(), Instant::now())), ..Watch::default() };
    py.detach(|| share(count, threads.min(bytes / LEAST_SHARE), |share| work(share, &watch)))
}

/// The threads are started for this call. A pool would not survive a fork.
fn share(
    count: usize,
    threads: usize,
    work: impl Fn(Range<usize>) -> PyResult<Report> + Sync,
) -> PyResult<Report> {
    thread::scope(|scope| {
        let mut shares = cut(0..count, count.div_ceil(threads).max(1));
        let (own, work) = (shares.next().unwrap_or_default(), &work);
        let start = |share: Range<usize>| {
            let copy = share.clone();
            thread::Builder::new().spawn_scoped(scope, move || work(copy)).map_err(|_| share)
        };
        let others = Vec::from_iter(shares.map(start));
        others.into_iter().try_fold(work(own)?, |sum, other| {
            let counts = match other {
                Ok(thread) => {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                }
                Err(not_started) => work(not_started),
            };
            Ok(sum + counts?)
        })
    })
}

/// Consecutive parts of `range`, each of `len` but the last.
pub(crate) fn cut(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start.saturating_add(len)))
}
