//! The loop that transposes a matrix in squares. `kernel/transpose.rs` explains those.

use crate::arch::Simd;
use crate::kernel::transpose::{SIDE, transpose_squares};
use crate::types::transposition::Transposition;
use crate::types::view::Sink;

/// How many rows of the destination lie between one that is written and one that is prefetched.
const ROWS_AHEAD: usize = 8;

/// For values of `SIDE / N` bytes. It does nothing and returns false unless the matrix has as many
/// rows as a vector has values, and each row of `src` can be read for `SIDE` bytes.
#[inline(always)]
pub(crate) fn transpose<L: Simd, const N: usize>(
    lanes: L,
    src: &[u8],
    dst: &mut [Sink],
    matrix: &Transposition,
) -> bool {
    let matrix = Transposition { widths: [SIDE / N; 2], ..*matrix };
    let (height, columns) = (size_of::<L::Vector>() / SIDE * N, matrix.columns);
    let padded = Transposition { columns: columns.max(N), ..matrix };
    if matrix.rows < height || padded.spans()[0] > src.len() || matrix.spans()[1] > dst.len() {
        return false;
    }
    // The last squares in either direction overlap those before them.
    let (src, dst) = (src.as_ptr(), dst.as_mut_ptr().cast::<u8>());
    for strip in 0..columns.div_ceil(N) {
        let (column, mut row) = ((strip * N).min(padded.columns - N), 0);
        loop {
            let [from, to] = matrix.offsets(row, column);
            // SAFETY: `height` rows from here on and `N` columns are within the padded source, and those
            // of the columns that the matrix has are within the destination.
            unsafe { step::<L, N>(lanes, src.add(from), dst.add(to), matrix.pitches, columns) };
            if row + height == matrix.rows {
                break;
            }
            row = (row + height).min(matrix.rows - height);
        }
    }
    true
}

/// # Safety
/// `SIDE` bytes are readable in as many rows as a vector has values. A vector is writable in `N`
/// rows, or in `columns` rows if those are fewer.
#[inline(always)]
unsafe fn step<L: Simd, const N: usize>(
    lanes: L,
    src: *const u8,
    dst: *mut u8,
    [src_pitch, dst_pitch]: [usize; 2],
    columns: usize,
) {
    let mut vectors = [lanes.splat(0); N];
    for (row, vector) in vectors.iter_mut().enumerate() {
        for square in 0..size_of::<L::Vector>() / SIDE {
            // SAFETY: the caller's promise, and a vector is nothing but bytes.
            unsafe {
                let part = (&raw mut *vector).cast::<u8>().add(square * SIDE);
                part.copy_from_nonoverlapping(src.add((square * N + row) * src_pitch), SIDE);
            }
        }
    }
    for (row, vector) in transpose_squares(lanes, vectors).into_iter().enumerate() {
        if row < columns {
            lanes.prefetch(dst.wrapping_add(dst_pitch.wrapping_mul(row + ROWS_AHEAD.max(N))));
            // SAFETY: the caller's promise.
            unsafe { lanes.store(dst.add(row * dst_pitch), vector) };
        }
    }
}
