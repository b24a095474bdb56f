//! Lends a closure to another thread, with no wait for one that comes too late for it.
#![expect(unsafe_code, reason = "lends borrowed data to threads that outlive it")]

use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use std::{hint, ptr, thread};

/// It must not panic.
pub(super) type Task<'a> = &'a (dyn Fn() + Sync);

/// No helper sits at the desk, or is on the way.
const VACANT: *mut Task<'static> = ptr::null_mut();
/// One does or is, and there is no task.
const IDLE: *mut Task<'static> = ptr::without_provenance_mut(2);
/// Marks the address of a task that the helper has begun.
const BEGUN: usize = 1;

/// A waiting thread looks so often before it lets another have its core. That is a few microseconds.
const LOOKS: usize = 128;
/// After so many turns of that, a lender sleeps between them.
const TURNS_AWAKE: usize = 256;

/// Where one helper gets its tasks. It is `VACANT`, `IDLE`, or the address of a task.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Desk(AtomicPtr<Task<'static>>);

impl Desk {
    /// Runs `own` while the `task` is on offer. That has ended, or never begun, once this returns or
    /// unwinds. If the desk is vacant, `call_helper` gets the duty to serve it.
    pub(super) fn while_offering<R>(
        self: &Arc<Self>,
        task: Task<'_>,
        call_helper: impl FnOnce(Duty),
        own: impl FnOnce() -> R,
    ) -> R {
        let task = (&raw const task).cast_mut().cast();
        let is_free = |state| (state == IDLE || state == VACANT).then_some(task);
        // The helper may be busy with another caller's job.
        let Ok(before) = self
            .0
            .compare_exchange(IDLE, task, Release, Relaxed)
            .or_else(|_| self.0.fetch_update(Release, Relaxed, is_free))
        else {
            return own();
        };
        let _offer = Offer(self, task);
        if before == VACANT {
            call_helper(Duty(Arc::clone(self)));
        }
        own()
    }
}

/// A desk that is not vacant has exactly one.
pub(super) struct Duty(Arc<Desk>);

impl Duty {
    /// Does the tasks that come, and leaves once there has been none for so many `turns`.
    pub(super) fn serve(self, turns: usize) {
        let Desk(state) = &*self.0;
        loop {
            _ = (0..turns).any(|_| waits_for(|| state.load(Relaxed) != IDLE));
            let task = state.load(Relaxed);
            let next = if task == IDLE { VACANT } else { begun(task) };
            // Another task may have come to lie at the same address, so only this pointer is valid.
            let Ok(task) = state.compare_exchange(task, next, Acquire, Relaxed) else { continue };
            if next == VACANT {
                return;
            }
            // SAFETY: only this duty marks the desk as vacant or begun, so this is a task's address.
            // Its `Offer` keeps it alive until the store below.
            unsafe { (*task)() };
            state.store(IDLE, Release);
        }
    }
}

fn begun(task: *mut Task<'static>) -> *mut Task<'static> {
    task.map_addr(|address| address | BEGUN)
}

/// Takes one turn, and returns whether it has come about.
fn waits_for(condition: impl Fn() -> bool) -> bool {
    let is_met = (0..LOOKS).any(|_| {
        condition() || {
            hint::spin_loop();
            false
        }
    });
    if !is_met {
        thread::yield_now();
    }
    is_met
}

/// Dropping it withdraws the task, or else waits for its end.
struct Offer<'a>(&'a Desk, *mut Task<'static>);

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        let Self(Desk(state), task) = *self;
        if state.load(Relaxed) == task
            && state.compare_exchange(task, IDLE, Relaxed, Relaxed).is_ok()
        {
            return;
        }
        let has_ended = || state.load(Acquire) != begun(task);
        for turn in 0usize.. {
            if waits_for(has_ended) {
                return;
            } else if turn >= TURNS_AWAKE {
                thread::sleep(Duration::from_micros(100));
            }
        }
    }
}
