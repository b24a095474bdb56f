//! Transposing in registers.
//!
//! Sixteen bytes from each of `N` rows make a square of `N` × `N` values. A round interleaves the
//! first half of its rows with the second, which rotates the bits of each value's index by one. After
//! log2(`N`) rounds the row's bits and the column's have changed places:
//!
//! ```text
//! a0 a1 a2 a3      a0 c0 a1 c1      a0 b0 c0 d0
//! b0 b1 b2 b3  →   a2 c2 a3 c3  →   a1 b1 c1 d1
//! c0 c1 c2 c3      b0 d0 b1 d1      a2 b2 c2 d2
//! d0 d1 d2 d3      b2 d2 b3 d3      a3 b3 c3 d3
//! ```
//!
//! A wider vector holds squares from below each other side by side, so it ends as part of one row.

#[cfg(hand_written)]
use crate::arch::Simd;
use crate::types::transposition::Transposition;
use crate::types::view::{self, Bytes, Sink};

/// The bytes in a row of a square.
#[cfg(hand_written)]
pub(super) const SIDE: usize = 16;
/// The values in a row of a square of the portable backend.
const PORTABLE_SIDE: usize = 16;

#[cfg(hand_written)]
#[inline(always)]
pub(super) fn transpose_squares<L: Simd, const N: usize>(
    lanes: L,
    mut rows: [L::Vector; N],
) -> [L::Vector; N] {
    for _ in 0..const { N.ilog2() } {
        let before = rows;
        for index in 0..N / 2 {
            [rows[2 * index], rows[2 * index + 1]] =
                lanes.interleave(before[index], before[N / 2 + index], SIDE / N);
        }
    }
    rows
}

/// The same rounds through memory, as loops that the compiler vectorises. The slices hold the matrix.
/// It does nothing and returns false unless that has room for a square.
#[inline(always)]
pub(crate) fn portable<T: Bytes + Default>(
    src: &[u8],
    dst: &mut [Sink],
    matrix: &Transposition,
) -> bool {
    const N: usize = PORTABLE_SIDE;
    let starts = |len: usize| (0..len).step_by(N).map(move |start| start.min(len - N));
    if matrix.rows < N || matrix.columns < N {
        return false;
    }
    let [mut square, mut other] = [[[T::default(); N]; N]; 2];
    for column in starts(matrix.columns) {
        for row in starts(matrix.rows) {
            let [from, to] = matrix.offsets(row, column);
            for (index, values) in square.iter_mut().enumerate() {
                Sink::copy(
                    &src[from + index * matrix.pitches[0]..][..size_of::<[T; N]>()],
                    Sink::of(values),
                );
            }
            for _ in 0..N.ilog2() / 2 {
                interleave_halves(square.as_flattened(), other.as_flattened_mut());
                interleave_halves(other.as_flattened(), square.as_flattened_mut());
            }
            for (index, values) in square.iter().enumerate() {
                Sink::copy(
                    view::slice_as(values),
                    &mut dst[to + index * matrix.pitches[1]..][..size_of::<[T; N]>()],
                );
            }
        }
    }
    true
}

#[inline(always)]
fn interleave_halves<T: Copy>(src: &[T], dst: &mut [T]) {
    let (front, back) = src.split_at(src.len() / 2);
    for (pair, (&a, &b)) in dst.as_chunks_mut().0.iter_mut().zip(front.iter().zip(back)) {
        *pair = [a, b];
    }
}
