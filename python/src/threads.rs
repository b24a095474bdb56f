//! How many threads a call may use.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, thread};

use lanecast::Threads;
use pyo3::prelude::*;

use crate::array::Torch;
use crate::options;

/// The argument `threads`.
#[derive(Clone, Copy)]
pub(crate) struct Wanted(Option<usize>);

impl Wanted {
    pub(crate) const DEFAULT: Self = Self(None);

    pub(crate) fn parse(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        Some(value)
            .filter(|value| !value.is_none())
            .map(|value| options::count("threads", value))
            .transpose()
            .map(Self)
    }

    /// For a call that takes no longer than it does to move so many `bytes`, and that works on tensors if
    /// there is `torch`. This may run Python's code.
    #[inline]
    pub(crate) fn count(
        self,
        py: Python<'_>,
        torch: Option<&Torch>,
        bytes: usize,
    ) -> PyResult<usize> {
        Ok(match (self.0, torch) {
            _ if !Threads::can_share(bytes) => 1,
            (Some(count), _) => count,
            (None, Some(torch)) => torch.threads(py)?.clamp(1, cores()),
            (None, None) => openmp_limit().unwrap_or(usize::MAX).min(cores()),
        })
    }
}

/// The variable may list a number for each level of nesting.
fn openmp_limit() -> Option<usize> {
    let limits = env::var("OMP_NUM_THREADS").ok()?;
    limits.split(',').next()?.trim().parse().ok().map(NonZeroUsize::get)
}

/// Those that the process may use. Finding out takes longer than most calls, so an answer serves for
/// a tenth of a second.
fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(1);
    static FOUND_AT: AtomicU64 = AtomicU64::new(0);
    let now =
        (SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() / 100) as u64;
    if FOUND_AT.swap(now, Ordering::Relaxed) != now {
        CORES
            .store(thread::available_parallelism().map_or(1, NonZeroUsize::get), Ordering::Relaxed);
    }
    CORES.load(Ordering::Relaxed)
}
