//! From codes to values with a product for each, where a table for each scale cannot be made or
//! would not pay. The codes are looked up as bf16 first, which holds all of them exactly.

use core::marker::PhantomData;

use super::look_up::CodeReader;
use super::results::Factors;
use crate::arch::{Simd, Two};
use crate::kernel::driver::slices::{Streaming, store};
use crate::kernel::ieee::from_singles;
use crate::kernel::words::{HIGH_HALF, Words};
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;
use crate::types::tile::Granules;
use crate::types::view::Sink;

/// One pass over a tile. Each granule has at least half as many values as a vector has bytes.
#[derive(Clone, Copy)]
pub(crate) struct Multiply<'a, D> {
    /// The low and the high bytes of the table for a scale of 1.
    unit: [[u8; 16]; 2],
    factors: Factors<'a>,
    granules: Granules<'a>,
    streaming: Option<&'a Streaming>,
    target: PhantomData<D>,
}

impl<'a, D: Encoding> Multiply<'a, D> {
    pub(crate) fn new(
        factors: Factors<'a>,
        granules: Granules<'a>,
        streaming: Option<&'a Streaming>,
    ) -> Self {
        let entry =
            |at: usize| ((factors.values[at] >> 16) as u16).wrapping_add(factors.biases[at]);
        let unit = [0, 8].map(|shift| core::array::from_fn(|at| (entry(at) >> shift) as u8));
        Self { unit, factors, granules, streaming, target: PhantomData }
    }

    /// For bf16 they are those of the even and of the odd values, which takes no shuffle.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn products<L: Simd>(
        &self,
        lanes: L,
        index: usize,
        halves: L::Vector,
        is_dealt: bool,
    ) -> Two<L> {
        let (block, words) = (self.granules.block_of(index), Words::new(lanes, halves));
        let [a, b] = match is_dealt {
            _ if const { D::DTYPE.is(Dtype::Bf16) } => [(words << 16).raw, (words & HIGH_HALF).raw],
            true => lanes.interleave_with_zeros(halves),
            false => lanes.spread_halves(halves),
        };
        let (offset, scale) =
            (lanes.splat(self.factors.offsets[block]), lanes.splat(self.factors.scales[block]));
        [
            lanes.multiply_floats(lanes.add_floats(a, offset), scale),
            lanes.multiply_floats(lanes.add_floats(b, offset), scale),
        ]
    }
}

/// Rounds what `products` gave, to nearest even.
#[cfg_attr(not(unoptimised), inline(always))]
fn narrowed<L: Simd, D: Encoding>(lanes: L, [a, b]: Two<L>) -> L::Vector {
    if const { D::DTYPE.is(Dtype::F16) } {
        return from_singles::<L, D>(lanes, [a, b]);
    }
    let (even, odd) = (Words::new(lanes, a), Words::new(lanes, b));
    let (even, odd) = (even + 0x7FFF + (even >> 16 & 1), odd + 0x7FFF + (odd >> 16 & 1));
    (even >> 16 | odd & HIGH_HALF).raw
}

impl<D: Encoding> CodeReader for Multiply<'_, D> {
    const BYTES: usize = D::BYTES;
    const WIDENS: bool = !D::DTYPE.is(Dtype::Bf16);

    #[cfg_attr(not(unoptimised), inline(always))]
    fn entries<L: Simd>(&mut self, lanes: L, _: usize, indices: L::Vector) -> Two<L> {
        [
            lanes.shuffle(lanes.repeat(self.unit[0]), indices),
            lanes.shuffle(lanes.repeat(self.unit[1]), indices),
        ]
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn write<L: Simd>(
        &self,
        lanes: L,
        index: usize,
        [front, back]: Two<L>,
        is_dealt: bool,
        dst: &mut [Sink],
    ) {
        let [a, b] = self.products(lanes, index, front, is_dealt);
        let [c, d] = self.products(lanes, index + size_of::<L::Vector>() / 2, back, is_dealt);
        if const { D::BYTES == 4 } {
            store(lanes, dst, [a, b, c, d], self.streaming);
        } else {
            let halves = [narrowed::<L, D>(lanes, [a, b]), narrowed::<L, D>(lanes, [c, d])];
            store(lanes, dst, halves, self.streaming);
        }
    }
}
