//! Where helpers come from.
#![expect(unsafe_code, reason = "keeps a pointer that the child of a fork forgets")]

use std::boxed::Box;
use std::error::Error;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, OnceLock};
use std::{format, ptr};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::desk::Desk;

#[derive(Clone, Copy, Debug)]
pub(super) enum Pool {
    /// The rayon pool of the calling thread, or else the global one.
    Current,
    Own,
}

impl Pool {
    /// The fewest bytes, read plus written, that are worth handing to a helper that is awake.
    pub(super) const fn least_share(self) -> usize {
        match self {
            Self::Current => 512 << 10,
            Self::Own => 352 << 10,
        }
    }

    /// For about so long after a job, a helper looks for the next.
    pub(super) const fn nanoseconds_awake(self) -> u64 {
        match self {
            Self::Current => 8_000,
            Self::Own => 40_000,
        }
    }
}

/// Returns 1 if the global pool cannot be started, where rayon would panic.
pub(super) fn threads_of_current_pool() -> usize {
    static HAS_GLOBAL: OnceLock<bool> = OnceLock::new();
    // The error has no source if there is a pool already. Rayon copes with WebAssembly by itself.
    let start = || {
        cfg!(target_family = "wasm")
            || !ThreadPoolBuilder::new().build_global().is_err_and(|error| error.source().is_some())
    };
    match rayon::current_thread_index().is_some() || *HAS_GLOBAL.get_or_init(start) {
        true => rayon::current_num_threads(),
        false => 1,
    }
}

/// Each is a pool of its own. So it starts only once it is needed, and gets the same stretch of every
/// job, whose data may still be in its cache.
pub(super) struct OwnHelper {
    pub(super) pool: ThreadPool,
    pub(super) desk: Arc<Desk>,
}

type OwnHelpers = [OnceLock<OwnHelper>; u8::MAX as usize];

/// It is null or leaked. No lock guards it, since a fork could copy that while it is held.
static OWN_HELPERS: AtomicPtr<OwnHelpers> = AtomicPtr::new(ptr::null_mut());

impl OwnHelper {
    /// Returns `None` if the system starts no thread now.
    pub(super) fn get(number: usize) -> Option<&'static Self> {
        let cell = helpers_of_this_process()?.get(number)?;
        cell.get().or_else(|| {
            let name = move |_| format!("lanecast {number}");
            let pool = ThreadPoolBuilder::new().num_threads(1).thread_name(name).build().ok()?;
            Some(cell.get_or_init(|| Self { pool, desk: Arc::default() }))
        })
    }
}

fn helpers_of_this_process() -> Option<&'static OwnHelpers> {
    if OWN_HELPERS.load(Ordering::Relaxed).is_null() {
        #[cfg(unix)]
        forget_helpers_in_children().then_some(())?;
        let (none, new) = (ptr::null_mut(), Box::leak(Box::new([const { OnceLock::new() }; _])));
        _ = OWN_HELPERS.compare_exchange(none, new, Ordering::Release, Ordering::Relaxed);
    }
    // SAFETY: it is null, or is never freed.
    unsafe { OWN_HELPERS.load(Ordering::Acquire).as_ref() }
}

/// A fork copies no thread, so its child must start helpers of its own. Returns whether it will.
#[cfg(unix)]
fn forget_helpers_in_children() -> bool {
    unsafe extern "C" fn forget() {
        OWN_HELPERS.store(ptr::null_mut(), Ordering::Relaxed);
    }
    // SAFETY: the handler makes one store, which is allowed in the child of any fork.
    unsafe { libc::pthread_atfork(None, None, Some(forget)) == 0 }
}
