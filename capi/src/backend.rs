//! The backend that all calls use. Each gives the same bits, so a change disturbs no call.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use lanecast::{Backend, Converter};

/// The backends that this CPU can run, the best one last.
pub(crate) static AVAILABLE: LazyLock<Vec<(Backend, CString)>> = LazyLock::new(|| {
    let named = |backend: Backend| (backend, CString::new(backend.name()).unwrap_or_default());
    Backend::available().map(named).collect()
});

/// An index into those, or else `BEST`.
static CHOSEN: AtomicUsize = AtomicUsize::new(BEST);
const BEST: usize = usize::MAX;

pub(crate) fn current() -> Backend {
    match CHOSEN.load(Ordering::Relaxed) {
        BEST => Backend::best(),
        index => AVAILABLE[index].0,
    }
}

/// Returns a converter with the default options and the chosen backend.
#[inline(always)]
pub(crate) fn converter() -> Converter {
    Converter::new().with_backend(current())
}

/// Chooses the named backend, or the best one for `None`. Returns whether there is such a backend.
pub(crate) fn choose(name: Option<&CStr>) -> bool {
    let index =
        name.map_or(Some(BEST), |name| AVAILABLE.iter().position(|(_, other)| **other == *name));
    index.inspect(|&index| CHOSEN.store(index, Ordering::Relaxed)).is_some()
}
