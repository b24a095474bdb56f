//! Sharing a slice between the threads of the caller's rayon pool.

use rayon::prelude::*;

use super::Converter;
use crate::dispatch::Tally;
use crate::tuning::Tuning;
use crate::types::view::Sink;

/// The fewest bytes, read plus written, that are worth waking a thread for.
const LEAST_SHARE: usize = 2 << 20;

impl Converter {
    /// Shares large slices between the threads of the current rayon pool. Slices that move less
    /// than 4 MiB stay on the calling thread. The results are the same for any number of threads.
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
    pub const fn with_parallel(mut self, parallel: bool) -> Self {
        self.parallel = parallel;
        self
    }

    /// Values for each thread, if more than one is to be used.
    #[inline(always)]
    pub(super) fn share(self, count: usize, bytes_moved: usize) -> Option<usize> {
        if self.parallel { share(count, bytes_moved) } else { None }
    }
}

/// Elements in each thread's share, if there is enough work for two.
fn share(count: usize, bytes_moved: usize) -> Option<usize> {
    let most = bytes_moved / LEAST_SHARE;
    // Asking for the number of threads starts the global pool, so small slices do not ask.
    let shares = if most < 2 { 1 } else { most.min(rayon::current_num_threads()) };
    (shares > 1).then(|| count.div_ceil(shares))
}

type Work<'a, R> = &'a (dyn Fn(&[u8], &mut [Sink], &Tuning) -> R + Sync);

pub(super) fn follow<R: Tally>(
    work: Work<'_, R>,
    [count, share]: [usize; 2],
    src: &[u8],
    dst: &mut [Sink],
    tuning: &Tuning,
) -> R {
    let tuning = &tuning.shared_by(count.div_ceil(share));
    let (src_share, dst_share) = (share * (src.len() / count), share * (dst.len() / count));
    (src.par_chunks(src_share).zip(dst.par_chunks_mut(dst_share)))
        .map(|(src, dst)| work(src, dst, tuning))
        .reduce(R::default, R::merge)
}

pub(super) fn follow_in_place(route: &(dyn Fn(&mut [u8]) + Sync), bytes: &mut [u8], share: usize) {
    bytes.par_chunks_mut(share).for_each(route);
}
