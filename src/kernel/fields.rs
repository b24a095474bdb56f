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

/// `dst` has at least a vector, and `src` has a margin at both ends. `distances` tells for each byte of
/// `dst` how far its source lies after the start of its margin.
#[inline(always)]
pub(crate) fn swap<L: Simd, const WINDOWS: usize>(
    lanes: L,
    src: &[u8],
    dst: &mut [Sink],
    distances: &[u8],
) {
    let (len, bytes) = (size_of::<L::Vector>(), dst.len());
    let (Some(src), Some(distances), Some(last)) =
        (src.get(..bytes + 2 * margin(WINDOWS)), distances.get(..bytes), bytes.checked_sub(len))
    else {
        return;
    };
    // The first and the last vector overlap the aligned ones between them.
    step::<L, WINDOWS>(lanes, src, dst, distances, 0);
    let mut at = len - dst.as_ptr().addr() % len;
    while at < last {
        step::<L, WINDOWS>(lanes, src, dst, distances, at);
        at += len;
    }
    step::<L, WINDOWS>(lanes, src, dst, distances, last);
}

#[cfg_attr(not(unoptimised), inline(always))]
fn step<L: Simd, const WINDOWS: usize>(
    lanes: L,
    src: &[u8],
    dst: &mut [Sink],
    distances: &[u8],
    at: usize,
) {
    const PLACES: [u8; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
    let len = size_of::<L::Vector>();
    let (Some(src), Some(dst), Some(distances)) = (
        src.get(at..at.wrapping_add(len + 2 * margin(WINDOWS))),
        dst.get_mut(at..at.wrapping_add(len)),
        distances.get(at..at.wrapping_add(len)),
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
