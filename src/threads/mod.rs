//! The one way in which a call is shared between threads.
//!
//! The job is cut into parts, and each thread gets a stretch of them. The caller starts at once, and
//! helpers join in as they wake. A thread that has done its stretch takes parts from the ends of the
//! others. So the caller waits only for parts that were begun, and never for a thread to start.
//! A rayon scope would make it wait for that. Waking a thread costs the caller about 10 µs, so a small job is
//! shared only if it closely follows another.

mod desk;
mod pools;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};
use std::vec::Vec;
use std::{iter, slice, thread};

use desk::{Desk, Duty};
use pools::{OwnHelper, Pool};

// Sizes are bytes read plus written.

/// The least work that is worth waking a thread for.
const LEAST_WAKING_SHARE: usize = 4 << 20;
/// A part is large enough to hide the cost of taking it, and small enough to wait for.
const PART: [usize; 2] = [48 << 10, 8 << 20];
const PARTS_IN_A_STRETCH: usize = 8;
/// The turns for which one of lanecast's own helpers waits for another job, before it goes to sleep.
const LINGERING: usize = 16;

/// The threads that a call may use. No result depends on them.
///
/// ```
/// use lanecast::{Bf16, Converter, Threads};
///
/// let weights = vec![1f32; 1 << 22];
/// let narrowed: Vec<Bf16> = Converter::new().with_threads(Threads::up_to(4)).convert_to_vec(&weights);
/// assert!(narrowed.iter().all(|&weight| weight == Bf16::ONE));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads {
    /// 0 stands for those of the current rayon pool.
    most: u8,
}

impl Threads {
    /// Only the calling thread.
    pub const ONE: Self = Self { most: 1 };

    /// As many as the current rayon pool has. The caller counts as one of them.
    pub const CURRENT_POOL: Self = Self { most: 0 };

    /// The caller and lanecast's own helpers, `count` in all and at most 255. A helper starts when it
    /// is first needed, and sleeps while it is idle. The child of a fork gets new ones.
    pub const fn up_to(count: usize) -> Self {
        let most = if count > u8::MAX as usize { u8::MAX } else { count as u8 };
        Self { most: if most == 0 { 1 } else { most } }
    }

    /// Whether a job that reads and writes so many `bytes` is ever shared.
    #[inline(always)]
    pub const fn can_share(bytes: usize) -> bool {
        bytes >= 2 * Pool::Own.least_share()
    }

    /// The threads for a job of your own that starts now, and that takes as long as it does to read and
    /// write so many `bytes` in the cache. Returns `None` if the caller would be as fast alone.
    #[inline(always)]
    pub fn team(self, bytes: usize) -> Option<Team> {
        if self.most != 1 && Self::can_share(bytes) { self.large_team(bytes) } else { None }
    }

    fn large_team(self, bytes: usize) -> Option<Team> {
        let pool = if self.most == 0 { Pool::Current } else { Pool::Own };
        let share =
            if follows_closely(bytes, pool) { pool.least_share() } else { LEAST_WAKING_SHARE };
        let wanted = Some(bytes / share).filter(|&wanted| wanted > 1)?;
        let most = if self.most == 0 { pools::threads_of_current_pool() } else { self.most.into() };
        (most > 1).then_some(Team { pool, threads: wanted.min(most), bytes })
    }
}

/// Whether the last job ended so recently that its helpers are awake, or are worth waking for the
/// jobs to come. A wrong answer costs only time.
fn follows_closely(bytes: usize, pool: Pool) -> bool {
    const BYTES_IN_A_NANOSECOND: usize = 64;
    static AWAKE_UNTIL: AtomicU64 = AtomicU64::new(0);
    // WebAssembly may have no clock.
    if cfg!(target_family = "wasm") {
        return false;
    }
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let duration = (bytes.min(2 * LEAST_WAKING_SHARE) / BYTES_IN_A_NANOSECOND) as u64;
    now < AWAKE_UNTIL.swap(now.wrapping_add(duration + pool.nanoseconds_awake()), Ordering::Relaxed)
}

/// The threads that share one job, from [`Threads::team`].
///
/// ```
/// let mut bytes = vec![0u8; 8 << 20];
/// let team = lanecast::Threads::up_to(2).team(bytes.len()).unwrap();
/// let len = team.part_len(bytes.len());
/// let fill = |parts: &mut dyn Iterator<Item = &mut [u8]>| parts.map(|part| part.fill(7)).count();
/// assert!(team.run(bytes.chunks_mut(len), fill, |a, b| a + b) > 1);
/// assert!(bytes.iter().all(|&byte| byte == 7));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Team {
    pool: Pool,
    pub(crate) threads: usize,
    pub(crate) bytes: usize,
}

/// Takes the number of a helper, from 1 up.
type Help<'a> = &'a (dyn Fn(usize) + Sync);

/// One thread's parts and its result, in cache lines of their own.
#[repr(align(128))]
struct Stretch<'a, T, R> {
    parts: Mutex<slice::IterMut<'a, Option<T>>>,
    result: Mutex<Option<thread::Result<R>>>,
}

impl Team {
    /// How many there are, with the caller.
    pub fn threads(self) -> usize {
        self.threads
    }

    /// How many of the job's `count` elements make a good part. That is at least 1.
    pub fn part_len(self, count: usize) -> usize {
        let (share, [least, most]) = (self.bytes / self.threads, PART);
        let in_a_stretch = (share / least).min(PARTS_IN_A_STRETCH).max(share.div_ceil(most));
        // The caller starts first, and gets one more.
        let len = count.div_ceil(self.threads * in_a_stretch + 1).max(1);
        // Such parts are whole vectors, and all have the same alignment.
        if len > 1024 { len.next_multiple_of(128) } else { len }
    }

    /// Calls `work` on the calling thread and on each helper that is in time, with the `parts` that
    /// the thread takes. Returns the caller's result, merged with each of the others.
    ///
    /// # Panics
    /// If `work` does, once all threads have left it.
    pub fn run<T: Send, R: Send>(
        self,
        parts: impl IntoIterator<Item = T>,
        work: impl Fn(&mut dyn Iterator<Item = T>) -> R + Sync,
        merge: impl Fn(R, R) -> R,
    ) -> R {
        let mut parts = Vec::from_iter(parts.into_iter().map(Some));
        let (count, mut rest) = (parts.len(), &mut parts[..]);
        let stretches = Vec::from_iter((1..=self.threads.min(count)).rev().map(|left| {
            let own = rest.split_off_mut(..rest.len().div_ceil(left)).unwrap_or_default();
            Stretch { parts: Mutex::new(own.iter_mut()), result: Mutex::new(None) }
        }));
        let work_from = |own: usize| {
            let turns = stretches.iter().cycle().skip(own).take(stretches.len()).enumerate();
            work(&mut turns.flat_map(|(turn, Stretch { parts, .. })| {
                iter::from_fn(move || {
                    if turn == 0 { lock(parts).next() } else { lock(parts).next_back() }?.take()
                })
            }))
        };
        let help = |own: usize| {
            let result = catch_unwind(AssertUnwindSafe(|| work_from(own)));
            *lock(&stretches[own].result) = Some(result);
        };
        let team = Self { threads: stretches.len(), ..self };
        let own = team.leading(0, &help, || work_from(0));
        let others = stretches.iter().filter_map(|stretch| lock(&stretch.result).take());
        others.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).fold(own, merge)
    }

    /// Each thread leads two more, so that none spends long on waking others.
    fn leading<R>(self, leader: usize, help: Help<'_>, own: impl FnOnce() -> R) -> R {
        self.beside(2 * leader + 1, help, || self.beside(2 * leader + 2, help, own))
    }

    fn beside<R>(self, helper: usize, help: Help<'_>, own: impl FnOnce() -> R) -> R {
        let task = &move || self.follow(helper, help);
        match self.pool {
            _ if helper >= self.threads => own(),
            Pool::Current => {
                let call = |duty: Duty| rayon::spawn(|| duty.serve(0));
                Arc::<Desk>::default().while_offering(task, call, own)
            }
            Pool::Own => match OwnHelper::get(helper) {
                Some(OwnHelper { pool, desk }) => {
                    desk.while_offering(task, |duty| pool.spawn(|| duty.serve(LINGERING)), own)
                }
                None => own(),
            },
        }
    }

    fn follow(self, helper: usize, help: Help<'_>) {
        self.leading(helper, help, || help(helper));
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
