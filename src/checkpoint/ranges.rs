//! Ranges of values or bytes in a tensor, which can be longer than memory.

use std::ops::Range;

/// Values in a piece of a quantised tensor. All the forms that they take fit the L2 cache together.
pub(crate) const PIECE: u64 = 64 << 10;

/// The length of a range that is known to be short.
pub(crate) fn len(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

/// Consecutive parts of `range`, each of `len` but the last.
pub(crate) fn cut(range: Range<u64>, len: u64) -> impl Iterator<Item = Range<u64>> {
    let parts = 0..(range.end - range.start).div_ceil(len);
    parts.map(move |part| range.start + part * len).map(move |at| at..range.end.min(at + len))
}

/// The bytes of some `elements` of `width` bytes, among those of the `held` ones.
pub(crate) fn within(elements: Range<u64>, held: &Range<u64>, width: usize) -> Range<usize> {
    (elements.start - held.start) as usize * width..(elements.end - held.start) as usize * width
}
