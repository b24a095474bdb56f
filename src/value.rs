//! Casts and byte swaps of single values.

use crate::types::element::Plain;
use crate::types::view;

/// Reads the bytes of a value as another type of the same size.
///
/// ```
/// use lanecast::{F16, bit_cast};
///
/// assert_eq!(bit_cast::<f32, u32>(1.0), 0x3F80_0000);
/// assert_eq!(bit_cast::<u32, [F16; 2]>(0x3C00_3C00), [F16::ONE; 2]);
/// ```
///
/// Unequal sizes do not compile:
///
/// ```compile_fail,E0080
/// let bits = lanecast::bit_cast::<f32, u16>(1.0);
/// ```
#[inline]
pub const fn bit_cast<A: Plain, B: Plain>(value: A) -> B {
    const { assert!(size_of::<A>() == size_of::<B>(), "bit_cast needs two types of the same size") };
    view::prefix(value)
}

/// Stores `value` in `dst` with all its bytes reversed. An array is reversed as a whole.
///
/// ```
/// let mut doorbell = 0u32;
/// lanecast::store_swapped(&mut doorbell, 0x1122_3344);
/// assert_eq!(doorbell, 0x4433_2211);
///
/// let mut field = [0u8; 5];
/// lanecast::store_swapped(&mut field, [1, 2, 3, 4, 5]);
/// assert_eq!(field, [5, 4, 3, 2, 1]);
/// ```
#[inline]
pub const fn store_swapped<T: Plain>(dst: &mut T, value: T) {
    let mut swapped = [value];
    let (bytes, mut index) = (view::slice_as_mut::<T, u8>(&mut swapped), 0);
    // `reverse` is not `const` in the oldest Rust that we support.
    while index < size_of::<T>() / 2 {
        bytes.swap(index, size_of::<T>() - 1 - index);
        index += 1;
    }
    [*dst] = swapped;
}
