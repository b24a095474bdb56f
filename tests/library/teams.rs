//! Sharing a job of one's own.

use std::collections::HashSet;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use lanecast::{Team, Threads};
use rayon::ThreadPoolBuilder;

use crate::support::sampling_step;

fn team(threads: Threads) -> Team {
    threads.team(1 << 30).unwrap()
}

#[test]
fn each_part_is_done_once_while_other_callers_use_the_same_helpers() {
    thread::scope(|scope| {
        for threads in [Threads::up_to(2), Threads::up_to(5), Threads::up_to(12)] {
            scope.spawn(move || {
                for count in (0..2000).step_by(sampling_step()).map(|turn| turn % 70) {
                    let mut done = vec![0; count];
                    let work = |parts: &mut dyn Iterator<Item = &mut i32>| {
                        parts.map(|part| (thread::yield_now(), *part += 1)).count()
                    };
                    assert_eq!(team(threads).run(&mut done, work, |a, b| a + b), count);
                    assert_eq!(done, vec![1; count]);
                }
            });
        }
    });
}

#[test]
fn every_thread_of_a_pool_joins_in_and_a_helpers_panic_reaches_the_caller() {
    let (pool, all) = (ThreadPoolBuilder::new().num_threads(6).build().unwrap(), Barrier::new(6));
    pool.install(|| {
        let (team, caller) = (team(Threads::CURRENT_POOL), thread::current().id());
        let meet = |_: &mut dyn Iterator<Item = u8>| (all.wait(), thread::current().id()).1;
        let ids = team.run(0..6, |parts| HashSet::from([meet(parts)]), |a, b| &a | &b);
        assert_eq!(ids.len(), 6);

        let left = AtomicUsize::new(0);
        let work = |parts: &mut dyn Iterator<Item = u8>| {
            let is_caller = meet(parts) == caller;
            thread::sleep(Duration::from_millis(if is_caller { 0 } else { 30 }));
            left.fetch_add(1, Ordering::Relaxed);
            assert!(is_caller, "on purpose");
        };
        assert!(catch_unwind(|| team.run(0..6, work, |(), ()| ())).is_err());
        assert_eq!(left.into_inner(), 6);
    });
}

#[test]
fn the_caller_does_not_wait_for_a_busy_pool() {
    let pool = ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let ((release, released), (started, has_started)) = (mpsc::channel::<()>(), mpsc::channel());
    pool.spawn(move || _ = (started.send(()), released.recv()));
    has_started.recv().unwrap();
    let sum = pool
        .install(|| team(Threads::CURRENT_POOL).run(1..=4, |parts| parts.sum::<u8>(), |_, _| 0));
    drop(release);
    assert_eq!(sum, 10);
}

#[test]
fn small_jobs_and_single_threads_have_no_team() {
    assert!(Threads::up_to(8).team(500 << 10).is_none());
    assert!(
        [Threads::ONE, Threads::up_to(0)].iter().all(|threads| threads.team(usize::MAX).is_none())
    );
    let team = Threads::up_to(usize::MAX).team(usize::MAX).unwrap();
    assert_eq!(team.part_len(0), 1);
    assert!(team.part_len(usize::MAX) < usize::MAX / 255);
}
