//! Work that threads share, and whose results are taken in order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::Result;

/// Gives `take` the result of each item in the order of the items, and returns the first error in
/// that order. So nothing depends on the number of `threads`, of which the caller's is one. Each
/// gets a worker of its own.
pub(super) fn in_order<Item, Outcome: Send, Work: FnMut(Item) -> Result<Outcome>>(
    threads: usize,
    items: impl Iterator<Item = Result<Item>> + Send,
    new_worker: impl Fn() -> Work + Sync,
    take: impl FnMut(Outcome) + Send,
) -> Result<()> {
    let (items, has_failed) = (Mutex::new(items.fuse().zip(0u64..)), AtomicBool::new(false));
    // The results that wait for earlier ones, and the number of the next to be taken.
    let results = Mutex::new((BTreeMap::new(), 0, take));
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    let run = || {
        let mut work = new_worker();
        while !has_failed.load(Ordering::Relaxed)
            && let Some((item, number)) = next()
        {
            let result = item.and_then(&mut work);
            has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
            let (waiting, due, take) = &mut *results.lock().unwrap_or_else(PoisonError::into_inner);
            waiting.insert(number, result);
            while waiting.get(due).is_some_and(Result::is_ok)
                && let Some(Ok(outcome)) = waiting.remove(due)
            {
                take(outcome);
                *due += 1;
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // The threads that did start do all the work.
            _ = thread::Builder::new().spawn_scoped(scope, run);
        }
        run();
    });
    let (waiting, ..) = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    waiting.into_values().try_for_each(|result| result.map(drop))
}
