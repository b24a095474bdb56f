//! Making tables of results and looking codes up in them, with vectors of 16 or 32 bytes.

use core::ops::Range;

use super::results::{Factors, Plane, Reading, Results};
use crate::arch::{Simd, Two};
use crate::kernel::driver::slices::{Streaming, load, store};
use crate::kernel::ieee::{from_singles, to_singles};
use crate::kernel::small::EACH_BYTE;
use crate::kernel::small::tables::corrected;
use crate::kernel::words::Words;
use crate::types::encoding::Encoding;
use crate::types::tile::{BLOCKS, Granules};
use crate::types::view::{Sink, slice_as, slice_as_mut};

/// Bytes of codes that are fetched ahead, so that no tile starts by waiting for memory.
const AHEAD: usize = 2048;

/// Fills the `tables` and perhaps a neighbour. Returns whether it `counts` and any entry was rounded.
#[inline(always)]
pub(crate) fn make<L: Simd, D: Encoding>(
    lanes: L,
    factors: Factors<'_>,
    tables: Range<usize>,
    results: &mut Results,
    counts: bool,
) -> bool {
    /// Puts the low bytes of two halves before their high bytes.
    const BY_BYTE: [u8; 16] = [0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15];
    #[inline(always)]
    fn write<L: Simd>(lanes: L, plane: &mut Plane, step: usize, bytes: L::Vector) {
        let (plane, len) = (Sink::of(plane), size_of::<L::Vector>());
        let place = plane.get_mut(step * len % (16 * BLOCKS)..).unwrap_or_default();
        store(lanes, place, [bytes], None);
    }
    // A step has as many entries as a vector has bytes, which are one or two tables.
    let (entries, mut any_inexact) = (size_of::<L::Vector>(), lanes.splat(0));
    for step in 16 * tables.start / entries..(16 * tables.end).div_ceil(entries) {
        let mut products = [lanes.splat(0); 4];
        for (quarter, product) in products.iter_mut().enumerate() {
            let entry = quarter * entries / 4;
            let table = (step * entries / 16 + entry / 16) % BLOCKS;
            let values = load(lanes, slice_as(factors.values), entry % 16 * 4);
            let values = lanes.add_floats(values, lanes.splat(factors.offsets[table]));
            *product = lanes.multiply_floats(values, lanes.splat(factors.scales[table]));
        }
        let [a, b, c, d] = products;
        let mut halves = [from_singles::<L, D>(lanes, [a, b]), from_singles::<L, D>(lanes, [c, d])];
        if counts {
            // A result has its product's sign, so the bits that differ make a positive number.
            let [e, f] = to_singles::<L, D, f32>(lanes, [halves[0]; 4]);
            let [g, h] = to_singles::<L, D, f32>(lanes, [halves[1]; 4]);
            let mut changes = [e, f, g, h];
            for (change, product) in changes.iter_mut().zip(products) {
                *change = lanes.sub(lanes.splat(0), lanes.xor(*change, product));
            }
            let inexact = lanes.after_packing(lanes.sign_bytes(changes), 4);
            any_inexact = lanes.or(any_inexact, inexact);
            write(lanes, &mut results.inexact, step, inexact);
        }
        for (index, half) in halves.iter_mut().enumerate() {
            let biases = load(lanes, slice_as(factors.biases), index * entries % 32);
            *half = lanes.shuffle(lanes.add_halves(*half, biases), lanes.repeat(BY_BYTE));
        }
        let [high, low] = lanes.split_halves(halves);
        let planes: &mut [Plane] = slice_as_mut(&mut results.entries);
        write(lanes, &mut planes[0], step, lanes.order_halves(low));
        write(lanes, &mut planes[1], step, lanes.order_halves(high));
    }
    lanes.any_negative_byte(any_inexact)
}

/// What a pass over codes looks up, and what it makes of the entries. An `index` counts the tile's
/// values, and each call takes as many of them as a vector has bytes.
pub(crate) trait CodeReader {
    /// The size of a result.
    const BYTES: usize;
    /// It interleaves the entries once more, so it is best given them in the order for that.
    const WIDENS: bool;

    /// Returns the low and the high bytes of the entries.
    fn entries<L: Simd>(&mut self, lanes: L, index: usize, indices: L::Vector) -> Two<L>;

    /// The `halves` are in order, unless they are dealt out as for `interleave_with_zeros`.
    fn write<L: Simd>(
        &self,
        lanes: L,
        index: usize,
        halves: Two<L>,
        is_dealt: bool,
        dst: &mut [Sink],
    );

    /// How many results were rounded, if it counts them.
    #[inline(always)]
    fn rounded(&self) -> u32 {
        0
    }
}

/// Takes all the whole vectors of `codes`, and returns how many bytes those are.
#[inline(always)]
pub(crate) fn walk<L: Simd, R: CodeReader>(
    lanes: L,
    reading: Reading,
    reader: &mut R,
    codes: &[u8],
    dst: &mut [Sink],
) -> usize {
    let len = size_of::<L::Vector>();
    let vectors = codes.chunks_exact(len).enumerate();
    match reading {
        Reading::Nibbles([first, second]) => {
            for ((step, codes), dst) in vectors.zip(dst.chunks_exact_mut(2 * len * R::BYTES)) {
                lanes.prefetch(codes.as_ptr().wrapping_add(AHEAD));
                let pairs = Words::new(lanes, lanes.before_interleaving(load(lanes, codes, 0), 4));
                let (first, second) =
                    ((pairs >> first) & (0x0F * EACH_BYTE), (pairs >> second) & (0x0F * EACH_BYTE));
                let ([front, back], index) =
                    (lanes.interleave_bytes(first.raw, second.raw), 2 * step * len);
                let [a, b] = reader.entries(lanes, index, front);
                let [c, d] = reader.entries(lanes, index + len, back);
                reader.write(lanes, index, lanes.interleave_bytes(a, b), false, dst);
                let rest = dst.get_mut(len * R::BYTES..).unwrap_or_default();
                reader.write(lanes, index + len, lanes.interleave_bytes(c, d), false, rest);
            }
        }
        Reading::Floats(shift) => {
            for ((step, codes), dst) in vectors.zip(dst.chunks_exact_mut(len * R::BYTES)) {
                lanes.prefetch(codes.as_ptr().wrapping_add(4 * AHEAD));
                let codes = Words::new(
                    lanes,
                    lanes.before_interleaving(load(lanes, codes, 0), if R::WIDENS { 4 } else { 2 }),
                );
                let (magnitudes, normal) =
                    (codes & (0x7F * EACH_BYTE), codes & (7 * EACH_BYTE) | (8 * EACH_BYTE));
                let corrections =
                    reader.entries(lanes, step * len, lanes.min_bytes(magnitudes.raw, normal.raw));
                reader.write(
                    lanes,
                    step * len,
                    corrected(codes, shift, corrections),
                    R::WIDENS,
                    dst,
                );
            }
        }
    }
    codes.len() - codes.len() % len
}

/// One pass over a tile. Each granule has at least as many values as a vector has bytes, and its
/// block is the index of its table.
#[derive(Clone, Copy)]
pub(crate) struct LookUp<'a> {
    pub(crate) results: &'a Results,
    pub(crate) granules: Granules<'a>,
    /// How many results were rounded, if they are counted.
    pub(crate) inexact: Option<u32>,
    pub(crate) streaming: Option<&'a Streaming>,
}

impl CodeReader for LookUp<'_> {
    const BYTES: usize = 2;
    const WIDENS: bool = false;

    #[cfg_attr(not(unoptimised), inline(always))]
    fn entries<L: Simd>(&mut self, lanes: L, index: usize, indices: L::Vector) -> Two<L> {
        let planes: &[Plane] = slice_as(&self.results.entries);
        let table = self.granules.block_of(index);
        if let Some(inexact) = &mut self.inexact {
            let rounded = lanes.shuffle(lanes.repeat(self.results.inexact[table]), indices);
            *inexact = inexact.wrapping_add(lanes.count_negative_bytes(rounded));
        }
        [
            lanes.shuffle(lanes.repeat(planes[0][table]), indices),
            lanes.shuffle(lanes.repeat(planes[1][table]), indices),
        ]
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn write<L: Simd>(&self, lanes: L, _: usize, halves: Two<L>, _: bool, dst: &mut [Sink]) {
        store(lanes, dst, halves, self.streaming);
    }

    #[inline(always)]
    fn rounded(&self) -> u32 {
        self.inexact.unwrap_or(0)
    }
}
