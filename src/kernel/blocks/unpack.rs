//! The only part of reading that depends on the code.

use super::values::values;
use crate::Bf16;
use crate::arch::{Simd, Two};
use crate::kernel::driver::Batch;
use crate::kernel::driver::slices::{load, load_front};
use crate::kernel::small::EACH_BYTE;
use crate::kernel::small::tables::Corrections;
use crate::kernel::words::Words;
use crate::types::block_encoding::{Code, Integers, Meaning, Numbers};
use crate::types::layout::Small;
use crate::types::view::slice_as;

pub(crate) trait Unpack<L: Simd> {
    const BITS: usize;
    const HAS_OFFSETS: bool = true;

    fn new(lanes: L, code: &Code) -> Self;
    /// A byte for each code of a step, as `before_interleaving` leaves them, or in order for a `width` of 1.
    fn bytes(&mut self, lanes: L, src: &[u8], width: usize) -> L::Vector;
    /// Their `values` in order, from bytes for a width of 4.
    fn singles(&self, lanes: L, bytes: L::Vector) -> Batch<L>;

    /// Whether all the codes that it has seen are finite.
    #[inline(always)]
    fn were_finite(&self, _: L) -> bool {
        true
    }
}

/// Codes whose 16-bit results follow from a table of 16 entries.
pub(crate) trait Indices<L: Simd>: Unpack<L> {
    /// The entries for the results of the codes from 0 to 15, and again.
    #[inline(always)]
    fn entries(&self, _: L, results: Two<L>) -> Two<L> {
        results
    }

    /// The indices and the signs that `look_up` takes.
    #[inline(always)]
    fn indices(&self, lanes: L, bytes: L::Vector) -> Two<L> {
        [bytes, lanes.splat(0)]
    }

    #[inline(always)]
    fn results(&self, _: L, _bytes: L::Vector, entries: Two<L>) -> Two<L> {
        entries
    }
}

/// The values of the codes from 0 to 15, and again to fill the batch.
#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn sixteen_values<L: Simd>(lanes: L, code: &Code) -> Batch<L> {
    let mut batch = [lanes.splat(0); 4];
    for (index, vector) in batch.iter_mut().enumerate() {
        *vector = load(lanes, slice_as(values(code)), index * size_of::<L::Vector>() % 64);
    }
    batch
}

/// Makes words of the `low` and the `high` halves, which were interleaved from dealt bytes.
#[cfg_attr(not(unoptimised), inline(always))]
fn join_halves<L: Simd>(lanes: L, low: Two<L>, high: Two<L>) -> Batch<L> {
    let ([a, b], [c, d]) =
        (lanes.interleave(low[0], high[0], 2), lanes.interleave(low[1], high[1], 2));
    [a, b, c, d]
}

#[cfg_attr(not(unoptimised), inline(always))]
fn load_bytes<L: Simd>(lanes: L, src: &[u8], width: usize) -> L::Vector {
    if width > 1 {
        lanes.before_interleaving(load(lanes, src, 0), width)
    } else {
        load(lanes, src, 0)
    }
}

pub(crate) struct ByteIntegers {
    flip: u32,
}

impl<L: Simd> Unpack<L> for ByteIntegers {
    const BITS: usize = 8;

    #[inline(always)]
    fn new(_: L, code: &Code) -> Self {
        Self { flip: if matches!(code, Code::I8) { 0x80 * EACH_BYTE } else { 0 } }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn bytes(&mut self, lanes: L, src: &[u8], width: usize) -> L::Vector {
        lanes.xor(load_bytes(lanes, src, width), lanes.splat(self.flip))
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn singles(&self, lanes: L, bytes: L::Vector) -> Batch<L> {
        let low = lanes.interleave_bytes(bytes, lanes.splat(0));
        join_halves(lanes, low, [lanes.splat(Integers::LIFT | Integers::LIFT >> 16); 2])
    }
}

/// A magnitude from 16 on is one from 8 to 15 times a power of two, which adds to the exponent of its
/// bf16. So an entry is what to add to the magnitude once that is moved left, as in `small/tables.rs`.
pub(crate) struct ByteFloats<L: Simd> {
    unscaled: Corrections,
    /// After this mask and flip, the codes that are not finite are the bytes below the limit.
    mask_flip_limit: [u32; 3],
    least: L::Vector,
}

impl<L: Simd> Unpack<L> for ByteFloats<L> {
    const BITS: usize = 8;
    const HAS_OFFSETS: bool = false;

    #[inline(always)]
    fn new(lanes: L, code: &Code) -> Self {
        let small = if let Meaning::Numbers(Numbers::Float(small)) = code.meaning() {
            small
        } else {
            Small::E4M3
        };
        let [mask, flip, limit] = match small.layout().has_negative_zero() {
            true => [0x7F, 0x7F, 0x7F ^ small.layout().largest() as u8],
            false => [0xFF, 0x80, 1],
        };
        let mask_flip_limit = [
            u32::from_ne_bytes([mask; 4]),
            u32::from_ne_bytes([flip; 4]),
            u32::from_ne_bytes([limit; 4]),
        ];
        let least = lanes.splat(mask_flip_limit[2]);
        Self { unscaled: Corrections::of::<Bf16>(small), mask_flip_limit, least }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn bytes(&mut self, lanes: L, src: &[u8], width: usize) -> L::Vector {
        let (codes, [mask, flip, _]) =
            (Words::new(lanes, load_bytes(lanes, src, width)), self.mask_flip_limit);
        self.least = lanes.min_bytes(self.least, lanes.xor((codes & mask).raw, lanes.splat(flip)));
        codes.raw
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn singles(&self, lanes: L, bytes: L::Vector) -> Batch<L> {
        let high = self.unscaled.widen(Words::new(lanes, bytes));
        join_halves(lanes, [lanes.splat(0); 2], high)
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn were_finite(&self, lanes: L) -> bool {
        lanes.count_nonzero_halves(lanes.xor(self.least, lanes.splat(self.mask_flip_limit[2]))) == 0
    }
}

impl<L: Simd> Indices<L> for ByteFloats<L> {
    /// The scale must not be zero, which has no exponent to add to.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn entries(&self, lanes: L, [a, b]: Two<L>) -> Two<L> {
        const CODES: [[u16; 16]; 4] = [[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]; 4];
        let (first, second) = (
            load(lanes, slice_as(&CODES), 0),
            load(lanes, slice_as(&CODES), size_of::<L::Vector>()),
        );
        let shift = self.unscaled.shift;
        [lanes.sub(a, lanes.shl(first, shift)), lanes.sub(b, lanes.shl(second, shift))]
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn indices(&self, lanes: L, bytes: L::Vector) -> Two<L> {
        let codes = Words::new(lanes, bytes);
        let normal = codes & (7 * EACH_BYTE) | (8 * EACH_BYTE);
        [
            lanes.min_bytes((codes & (0x7F * EACH_BYTE)).raw, normal.raw),
            (codes & (0x80 * EACH_BYTE)).raw,
        ]
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn results(&self, lanes: L, bytes: L::Vector, entries: Two<L>) -> Two<L> {
        self.unscaled.corrected(Words::new(lanes, bytes), entries)
    }
}

pub(crate) struct Nibbles<L: Simd> {
    shifts: [u32; 2],
    /// The high and the low halves of the 16 values.
    tables: [Two<L>; 2],
}

impl<L: Simd> Unpack<L> for Nibbles<L> {
    const BITS: usize = 4;

    #[inline(always)]
    fn new(lanes: L, code: &Code) -> Self {
        let [a, b, c, d] = sixteen_values(lanes, code);
        let (front, back) = (lanes.split_halves([a, b]), lanes.split_halves([c, d]));
        let mut tables = [front; 2];
        for (half, table) in tables.iter_mut().enumerate() {
            *table =
                lanes.tables([lanes.order_halves(front[half]), lanes.order_halves(back[half])], 1);
        }
        Self { shifts: code.nibble_shifts(), tables }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn bytes(&mut self, lanes: L, src: &[u8], width: usize) -> L::Vector {
        let pairs = Words::new(lanes, lanes.deal_front(load_front(lanes, src), width));
        let [codes, _] =
            lanes.interleave_bytes((pairs >> self.shifts[0]).raw, (pairs >> self.shifts[1]).raw);
        lanes.and(codes, lanes.splat(15 * EACH_BYTE))
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn singles(&self, lanes: L, bytes: L::Vector) -> Batch<L> {
        let (indices, [high, low]) = ([bytes, lanes.splat(0)], self.tables);
        join_halves(lanes, lanes.look_up(low, 1, indices), lanes.look_up(high, 1, indices))
    }
}

impl<L: Simd> Indices<L> for Nibbles<L> {}
