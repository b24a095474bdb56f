//! Reverses fields of mixed widths, a vector at a time, wherever the fields start.
//!
//! Each byte comes from at most `margin` places before or after its own. So each 16 bytes of the
//! result lie within two or three *windows* of 16 bytes, and one shuffle picks from each window.

use super::driver::slices::{load, store};
use super::small::EACH_BYTE;
use crate::arch::Simd;
use crate::types::view::Sink;

/// The bytes that are read before and after a run, for fields of at most that width.
pub(crate) const fn margin(windows: usize) -> usize {
    8 * (windows - 1)
}

/// For each byte of some records, how far its source lies after the start of its margin.
#[derive(Clone, Copy)]
pub(crate) struct Moves<'a> {
    /// They go on for a vector beyond the period.
    pub(crate) distances: &'a [u8],
    /// After so many bytes they repeat. That is at least a vector.
    pub(crate) period: usize,
}

/// `dst` has at least a vector, and starts with a period. `src` has a margin at both ends.
#[inline(always)]
pub(crate) fn swap<L: Simd, const WINDOWS: usize>(
    lanes: L,
    src: &[u8],
    dst: &mut [Sink],
    Moves { distances, period }: Moves<'_>,
) {
    let len = size_of::<L::Vector>();
    let last = dst.len().saturating_sub(len);
    // The first and the last vector overlap the aligned ones between them.
    step::<L, WINDOWS>(lanes, src, dst, distances, [0, 0]);
    let mut at = len - dst.as_ptr().addr() % len;
    let mut phase = at;
    while at < last {
        step::<L, WINDOWS>(lanes, src, dst, distances, [at, phase]);
        (at, phase) = (at.wrapping_add(len), phase.wrapping_add(len));
        phase = phase.min(phase.wrapping_sub(period));
    }
    step::<L, WINDOWS>(lanes, src, dst, distances, [last, last.checked_rem(period).unwrap_or(0)]);
}

#[cfg_attr(not(unoptimised), inline(always))]
fn step<L: Simd, const WINDOWS: usize>(
    lanes: L,
    src: &[u8],
    dst: &mut [Sink],
    distances: &[u8],
    [at, phase]: [usize; 2],
) {
    const PLACES: [u8; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
    let len = size_of::<L::Vector>();
    let (Some(src), Some(dst), Some(distances)) = (
        src.get(at..at.wrapping_add(len + 2 * margin(WINDOWS))),
        dst.get_mut(at..at.wrapping_add(len)),
        distances.get(phase..phase.wrapping_add(len)),
    ) else {
        return;
    };
    let indices = lanes.add_bytes(load(lanes, distances, 0), lanes.repeat(PLACES));
    let mut result = lanes.splat(0);
    unrolled!(window < WINDOWS => {
        let indices = lanes.add_bytes(indices, lanes.splat(u32::from((16 * window as u8).wrapping_neg()) * EACH_BYTE));
        // A negative index picks zero, so one that lies beyond this window is made negative too.
        let beyond = lanes.and(lanes.add_bytes(indices, lanes.splat(0x70 * EACH_BYTE)), lanes.splat(0x80 * EACH_BYTE));
        let own = if window + 1 < WINDOWS { lanes.or(indices, beyond) } else { indices };
        result = lanes.or(result, lanes.shuffle(load(lanes, src, 16 * window), own));
    });
    store(lanes, dst, [result; 4]);
}
