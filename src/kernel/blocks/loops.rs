//! Safe loops over a tile that the compiler vectorises for each backend. None can panic or calls
//! anything, since it is compiled with the CPU's features.

use core::array::from_fn;
use core::sync::atomic::{Ordering, compiler_fence};

use crate::reference::search::{FLOOR, inverse};
use crate::types::block_encoding::Numbers;
use crate::types::layout::Small;
use crate::types::tile::{BLOCKS, Granules, PerBlock};
use crate::types::view::{self, Bytes, Sink};

/// Writes what `change` makes of each `T` and of its block. The slices start at the tile's value
/// `first`, which is a multiple of 16 unless the granules are shorter.
#[inline(always)]
pub(crate) fn with_scales<T: Bytes>(
    mut src: &[u8],
    mut dst: &mut [Sink],
    (granules, mut first): (Granules<'_>, usize),
    change: impl Fn(T, usize) -> f32,
) {
    if granules.shift >= 4 {
        let (start, whole) = (first, src.len() / size_of::<[T; 16]>());
        view::map(
            src,
            dst,
            #[inline(always)]
            |values: [T; 16]| {
                keep_in_lanes();
                let (block, mut results) = (granules.block_of(first), [0.0; 16]);
                for (result, value) in results.iter_mut().zip(values) {
                    *result = change(value, block);
                }
                first = first.wrapping_add(16);
                results
            },
        );
        src = src.get(whole * size_of::<[T; 16]>()..).unwrap_or_default();
        dst = dst.get_mut(first.wrapping_sub(start).wrapping_mul(4)..).unwrap_or_default();
    }
    view::map(
        src,
        dst,
        #[inline(always)]
        |value| {
            keep_in_lanes();
            first = first.wrapping_add(1);
            change(value, granules.block_of(first.wrapping_sub(1)))
        },
    );
}

/// Keeps the compiler from vectorising across the turns of a loop, for which it would gather values
/// one by one.
#[inline(always)]
pub(super) fn keep_in_lanes() {
    compiler_fence(Ordering::SeqCst);
}

/// The signed integer that is as wide as f32 or bf16. Magnitudes sort as their bits do.
pub(crate) trait Magnitude: Bytes + Ord + Into<i32> {
    fn without_sign(self) -> Self;

    /// The largest magnitude, as the bits of an f32.
    #[inline(always)]
    fn largest<const N: usize>(values: [Self; N]) -> u32 {
        keep_in_lanes();
        let largest = values.iter().fold(values[0].without_sign(), |a, b| a.max(b.without_sign()));
        (largest.into() as u32) << (32 - 8 * size_of::<Self>())
    }
}

macro_rules! magnitudes {
    ($($type:ident)*) => {$(
        impl Magnitude for $type {
            #[inline(always)]
            fn without_sign(self) -> Self {
                self & Self::MAX
            }
        }
    )*};
}
magnitudes!(i16 i32);

/// Raises each block's entry to the largest magnitude that it has in `src`.
#[inline(always)]
pub(crate) fn raise_maxima<M: Magnitude>(
    src: &[u8],
    granules: Granules<'_>,
    maxima: &mut PerBlock,
) {
    /// Takes runs of `N` values from the value `first` on, and returns where it stopped.
    #[inline(always)]
    fn in_runs<M: Magnitude, const N: usize>(
        src: &[u8],
        first: usize,
        granules: Granules<'_>,
        maxima: &mut PerBlock,
    ) -> usize {
        let mut index = first;
        for run in
            view::each::<[M; N]>(src.get(first.wrapping_mul(size_of::<M>())..).unwrap_or_default())
        {
            let largest = &mut maxima[granules.block_of(index)];
            (*largest, index) = (M::largest(run).max(*largest), index.wrapping_add(N));
        }
        index
    }
    let done = match granules.shift {
        ..4 => 0,
        4 => in_runs::<M, 16>(src, 0, granules, maxima),
        5 | 6 => in_runs::<M, 32>(src, 0, granules, maxima),
        7.. => in_runs::<M, 128>(src, 0, granules, maxima),
    };
    in_runs::<M, 1>(src, done, granules, maxima);
}

/// Whether any 8-bit float is infinite or a NaN.
#[inline(always)]
pub(crate) fn any_special(codes: &[u8], small: Small) -> bool {
    let layout = small.layout();
    // Where the NaN has the place of −0, flipping the magnitude makes it the greatest byte.
    let (mask, flip, largest) = if layout.has_negative_zero() {
        (0x7F, 0, layout.largest() as u8)
    } else {
        (0xFF, 0x7F, 0xFE)
    };
    codes.iter().fold(0, |greatest, code| (code & mask ^ flip).max(greatest)) > largest
}

/// How many blocks the search rates at once, each in a lane of its own.
pub(crate) const ABREAST: usize = 8;
pub(crate) type Column = [f32; ABREAST];

/// Gives each `ABREAST` blocks `width` columns. A block that is cut short is filled with zeros.
#[inline(never)]
pub(crate) fn set_abreast(values: &[u32], width: usize, columns: &mut [Column]) {
    for (blocks, columns) in values.chunks(ABREAST * width).zip(columns.chunks_exact_mut(width)) {
        if blocks.len() < ABREAST * width {
            columns.fill([0.0; ABREAST]);
        }
        for (lane, block) in (0..ABREAST).zip(blocks.chunks(width)) {
            columns
                .iter_mut()
                .zip(block)
                .for_each(|(column, &bits)| column[lane] = f32::from_bits(bits));
        }
    }
}

/// Gives each block in `columns` its `reference::search::squared_error`.
#[inline(always)]
pub(crate) fn squared_errors(
    (mut columns, width): (&[Column], usize),
    numbers: Numbers,
    scales: &PerBlock,
    errors: &mut [f32; BLOCKS],
) {
    #[inline(always)]
    fn sum(columns: &[Column], inverses: Column, error: impl Fn(f32) -> f32) -> Column {
        let mut sums = [FLOOR; ABREAST];
        for column in columns {
            keep_in_lanes();
            for lane in 0..ABREAST {
                let error = error(column[lane] * inverses[lane]);
                sums[lane] += error * error;
            }
        }
        sums
    }
    // These two are one instruction each, and the sum is a NaN anyway if a quotient is one.
    let (lesser, greater) =
        (|a: f32, b: f32| if a < b { a } else { b }, |a: f32, b: f32| if a > b { a } else { b });
    let groups = scales.as_chunks::<ABREAST>().0.iter().zip(errors.as_chunks_mut().0);
    for (scales, errors) in groups {
        let Some((own, later)) = columns.split_at_checked(width) else { return };
        let inverses = from_fn(
            #[inline(always)]
            |lane| inverse(scales[lane]),
        );
        columns = later;
        // Adding a power of two whose last bit weighs as much as a code's rounds to the nearest code.
        *errors = match numbers {
            Numbers::Integer(integers) => {
                let (max, power) = (f32::from(integers.max), (3 << 22) as f32);
                sum(
                    own,
                    inverses,
                    #[inline(always)]
                    |quotient| {
                        quotient - (lesser(greater(quotient, -max - 1.0), max) + power - power)
                    },
                )
            }
            Numbers::Float(_) => sum(
                own,
                inverses,
                #[inline(always)]
                |quotient| {
                    let clamped = lesser(quotient.abs(), 6.0);
                    let binade =
                        greater(f32::from_bits(clamped.to_bits() & f32::INFINITY.to_bits()), 1.0);
                    let power = f32::from_bits(binade.to_bits().wrapping_add(22 << 23));
                    quotient.abs() - (clamped + power - power)
                },
            ),
        };
    }
}
