//! Sharing slices between threads.

use super::Converter;
use crate::dispatch::Tally;
use crate::threads::{Team, Threads};
use crate::tuning::Tuning;
use crate::types::view::Sink;

/// # Threads
impl Converter {
    /// Shares large slices between the threads of the current rayon pool, from the size at which that
    /// pays. The results are the same for any number of threads.
    ///
    /// ```
    /// use lanecast::{Bf16, Converter};
    ///
    /// let weights = vec![1f32; 1 << 22];
    /// let narrowed: Vec<Bf16> = Converter::new().with_parallel(true).convert_to_vec(&weights);
    /// assert!(narrowed.iter().all(|&weight| weight == Bf16::ONE));
    /// ```
    #[inline]
    #[must_use]
    pub const fn with_parallel(self, parallel: bool) -> Self {
        self.with_threads(if parallel { Threads::CURRENT_POOL } else { Threads::ONE })
    }

    /// As [`with_parallel`](Self::with_parallel), with a choice of threads. [`Threads`] has an example.
    #[inline]
    #[must_use]
    pub const fn with_threads(mut self, threads: Threads) -> Self {
        self.threads = threads;
        self
    }
}

/// Adds up what `work` counts in each part.
pub(crate) fn tally<T: Send, R: Tally>(
    team: Team,
    parts: impl Iterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> R {
    team.run(parts, |parts| parts.map(&work).fold(R::default(), R::merge), R::merge)
}

type Work<'a, R> = &'a (dyn Fn(&[u8], &mut [Sink], &Tuning) -> R + Sync);

/// The slices hold `count` elements each.
pub(super) fn follow<R: Tally>(
    work: Work<'_, R>,
    (team, count): (Team, usize),
    src: &[u8],
    dst: &mut [Sink],
    tuning: &Tuning,
) -> R {
    let (tuning, len) = (&tuning.for_parts(team.bytes, team.threads), team.part_len(count));
    let parts = src.chunks(src.len() / count * len).zip(dst.chunks_mut(dst.len() / count * len));
    tally(team, parts, |(src, dst)| work(src, dst, tuning))
}

pub(super) fn follow_in_place(
    work: &(dyn Fn(&mut [u8], &Tuning) + Sync),
    (team, width): (Team, usize),
    bytes: &mut [u8],
    tuning: &Tuning,
) {
    let (tuning, len) =
        (&tuning.for_parts(team.bytes, team.threads), team.part_len(bytes.len() / width));
    tally(team, bytes.chunks_mut(len * width), |part| work(part, tuning));
}
