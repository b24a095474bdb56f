//! Applying the scales to the `pair`th two vectors of a batch. If `E` is bf16, one of them has the
//! even values and the other the odd ones.

use super::NAN;
use super::batch::Cursor;
use crate::Bf16;
use crate::arch::{Simd, Two};
use crate::kernel::embedding::INFINITE;
use crate::kernel::ieee::ties_to_even;
use crate::kernel::rarely;
use crate::kernel::words::{HIGH_HALF, SIGN, Words};
use crate::types::encoding::Encoding;
use crate::types::tile::{LANES, ScaleKind};

#[cfg_attr(not(unoptimised), inline(always))]
fn scales<L: Simd, E: Encoding>(
    Cursor { lanes, tile, index }: Cursor<'_, L>,
    pair: usize,
) -> Two<L> {
    let step = size_of::<L::Vector>() / size_of::<u32>();
    let (first, second) = (index + 2 * pair * step, index + (2 * pair + 1) * step);
    if rarely(tile.shift == 0) {
        let each = [lanes.read(tile.scales_from(first)), lanes.read(tile.scales_from(second))];
        let [odd, even] = lanes.split_words(each);
        if const { E::BYTES == 4 } { each } else { [even, odd] }
    } else if 2 * step <= LANES {
        [lanes.splat(tile.scale_of(first)); 2]
    } else if const { E::BYTES == 4 } {
        [lanes.splat(tile.scale_of(first)), lanes.splat(tile.scale_of(second))]
    } else {
        const UPPER: &[u32; LANES] = &[0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1];
        let is_upper = Words::new(lanes, lanes.read(UPPER)).gt(0);
        [is_upper.select(tile.scale_of(second), tile.scale_of(first)).raw; 2]
    }
}

/// A value that is a NaN must be `NAN`, which a safe scale leaves as it is.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn multiply<L: Simd, E: Encoding>(
    cursor: Cursor<'_, L>,
    pair: usize,
    [a, b]: Two<L>,
) -> Two<L> {
    let (lanes, [first, second]) = (cursor.lanes, scales::<L, E>(cursor, pair));
    let mut products = [lanes.multiply_floats(a, first), lanes.multiply_floats(b, second)];
    if rarely(cursor.tile.kind == ScaleKind::Any) {
        for product in &mut products {
            let words = Words::new(lanes, *product);
            *product = (words & !SIGN).gt(INFINITE).select(NAN, words).raw;
        }
    }
    products
}

#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn multiply_to_bf16<L: Simd>(
    cursor: Cursor<'_, L>,
    pair: usize,
    values: Two<L>,
) -> L::Vector {
    let (lanes, [even, odd]) = (cursor.lanes, multiply::<L, Bf16>(cursor, pair, values));
    let (even, odd) = (Words::new(lanes, even), Words::new(lanes, odd));
    if cursor.tile.kind == ScaleKind::SafePowers {
        return (even >> 16 | odd).raw;
    }
    let (even, odd) = (even + 0x8000, odd + 0x8000);
    ties_to_even(lanes, [(even >> 16 | odd & HIGH_HALF).raw, (even & !HIGH_HALF | odd << 16).raw])
}

#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn divide<L: Simd, E: Encoding>(
    cursor: Cursor<'_, L>,
    pair: usize,
    [a, b]: Two<L>,
) -> Two<L> {
    let (lanes, [first, second]) = (cursor.lanes, scales::<L, E>(cursor, pair));
    if cursor.tile.kind == ScaleKind::SafePowers {
        // This negates the exponent.
        let mirror = lanes.splat(2 * 1f32.to_bits());
        let (first, second) = (lanes.sub(mirror, first), lanes.sub(mirror, second));
        return [lanes.multiply_floats(a, first), lanes.multiply_floats(b, second)];
    }
    [lanes.divide_floats(a, first), lanes.divide_floats(b, second)]
}
