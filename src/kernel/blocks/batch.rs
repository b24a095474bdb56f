//! The kernels of the small types, with a scale applied in the middle.

use core::marker::PhantomData;

use super::scaling::{divide, multiply, multiply_to_bf16};
use crate::Bf16;
use crate::arch::Simd;
use crate::kernel::counts::Counts;
use crate::kernel::driver::{Batch, Kernel, Shape};
use crate::kernel::rarely;
use crate::kernel::small::batch::{
    any_nan, in_order, narrow_exactly, narrow_numbers, spread, widen,
};
use crate::kernel::small::tables::{Tables, widen_nibbles};
use crate::kernel::small::{Narrowing, Widening};
use crate::kernel::words::Words;
use crate::types::encoding::Encoding;
use crate::types::tile::Tile;

/// Some lanes, and where in a tile they are.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a, L> {
    pub(super) lanes: L,
    pub(super) tile: Tile<'a>,
    /// Of the batch's first value.
    pub(super) index: usize,
}

/// The members of `Kernel` that concern its cursor, given the values in one element.
macro_rules! cursor_members {
    ($values:literal) => {
        type Lanes = L;

        #[inline(always)]
        fn lanes(self) -> L {
            self.cursor.lanes
        }

        #[inline(always)]
        fn at(mut self, index: usize) -> Self {
            self.cursor.index = $values * index;
            self
        }
    };
}

/// From codes that have a byte each, to f32 or bf16.
#[derive(Clone, Copy)]
pub(crate) struct DequantizeKernel<'a, L, D> {
    cursor: Cursor<'a, L>,
    rules: &'a Widening,
    tables: Tables,
    target: PhantomData<D>,
}

impl<'a, L: Simd, D: Encoding> DequantizeKernel<'a, L, D> {
    #[inline(always)]
    pub(crate) fn new(lanes: L, rules: &'a Widening, tile: Tile<'a>) -> Self {
        let tables = Tables::of::<Bf16>(tile.small);
        Self { cursor: Cursor { lanes, tile, index: 0 }, rules, tables, target: PhantomData }
    }
}

impl<L: Simd, D: Encoding> Kernel for DequantizeKernel<'_, L, D> {
    const SHAPE: Shape = Shape::new(1, D::BYTES, 1);
    cursor_members!(1);

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(self, batch: Batch<L>) -> Batch<L> {
        let Self { cursor: cursor @ Cursor { lanes, .. }, .. } = self;
        let values = widen::<L, D>(lanes, batch[0], (self.rules, &self.tables), None);
        let [a, b, c, d] = spread::<L, D>(lanes, values);
        if const { D::BYTES == 4 } {
            let ([a, b], [c, d]) =
                (multiply::<L, D>(cursor, 0, [a, b]), multiply::<L, D>(cursor, 1, [c, d]));
            return [a, b, c, d];
        }
        let (a, b) = (multiply_to_bf16(cursor, 0, [a, b]), multiply_to_bf16(cursor, 1, [c, d]));
        [a, b, a, b]
    }
}

/// From `F4x2` to two bf16. The halves of its bytes are the even and the odd values as they are.
#[derive(Clone, Copy)]
pub(crate) struct DequantizePairsKernel<'a, L> {
    cursor: Cursor<'a, L>,
}

impl<'a, L: Simd> DequantizePairsKernel<'a, L> {
    #[inline(always)]
    pub(crate) fn new(lanes: L, tile: Tile<'a>) -> Self {
        Self { cursor: Cursor { lanes, tile, index: 0 } }
    }
}

impl<L: Simd> Kernel for DequantizePairsKernel<'_, L> {
    const SHAPE: Shape = Shape::new(1, 4, 1);
    cursor_members!(2);

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(self, batch: Batch<L>) -> Batch<L> {
        let cursor @ Cursor { lanes, .. } = self.cursor;
        let pairs = Words::new(lanes, lanes.before_interleaving(batch[0], 4));
        let (even, odd) = (widen_nibbles(pairs), widen_nibbles(pairs >> 4));
        [
            multiply_to_bf16(cursor, 0, [even[0], odd[0]]),
            multiply_to_bf16(cursor, 1, [even[1], odd[1]]),
            multiply_to_bf16(cursor, 2, [even[2], odd[2]]),
            multiply_to_bf16(cursor, 3, [even[3], odd[3]]),
        ]
    }
}

/// From f32 or bf16, to codes that have a byte each.
#[derive(Clone, Copy)]
pub(crate) struct QuantizeKernel<'a, L, S> {
    cursor: Cursor<'a, L>,
    rules: Narrowing,
    source: PhantomData<S>,
}

impl<'a, L: Simd, S: Encoding> QuantizeKernel<'a, L, S> {
    #[inline(always)]
    pub(crate) fn new(lanes: L, tile: Tile<'a>) -> Self {
        let rules = Narrowing::for_blocks(tile.small);
        Self { cursor: Cursor { lanes, tile, index: 0 }, rules, source: PhantomData }
    }
}

impl<L: Simd, S: Encoding> Kernel for QuantizeKernel<'_, L, S> {
    const SHAPE: Shape = Shape::new(S::BYTES, 1, S::BYTES);
    cursor_members!(1);

    #[cfg_attr(not(unoptimised), inline(always))]
    fn step(self, batch: Batch<L>) -> Batch<L> {
        let cursor @ Cursor { lanes, .. } = self.cursor;
        let [a, b, c, d] = spread::<L, S>(lanes, batch);
        let ([a, b], [c, d]) =
            (divide::<L, S>(cursor, 0, [a, b]), divide::<L, S>(cursor, 1, [c, d]));
        let codes = match rarely(any_nan(lanes, [a, b, c, d])) {
            true => narrow_exactly(lanes, [a, b, c, d], &self.rules, &mut Counts::default()),
            false => narrow_numbers(lanes, [a, b, c, d], &self.rules),
        };
        in_order::<L, S>(lanes, codes)
    }
}
