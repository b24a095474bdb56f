//! The operations on one tile. Values are f32 or bf16, and codes have a byte each.

use core::marker::PhantomData;
use core::sync::atomic::{Ordering, compiler_fence};

use super::grid::GRANULES;
use crate::dispatch::backend::Backend;
use crate::dispatch::{Operation, SafeLoop};
#[cfg(vector)]
use crate::kernel::blocks::portable;
use crate::reference;
use crate::types::encoding::{Encoding, Foreign, map_integers};
use crate::types::options::Options;
use crate::types::tile::Tile;
use crate::types::view::{self, Bytes, Sink};
#[cfg(hand_written)]
use crate::{
    arch::Simd,
    kernel::blocks::{DequantizeKernel, DequantizePairsKernel, QuantizeKernel},
    kernel::driver,
    kernel::small::Widening,
};

pub(super) struct Dequantize<'a, D> {
    pub(super) codes: &'a [u8],
    pub(super) dst: &'a mut [Sink],
    pub(super) tile: Tile<'a>,
    pub(super) target: PhantomData<D>,
}

impl<D: Encoding> Operation for Dequantize<'_, D> {
    /// The products that overflowed, which only the reference counts.
    type Output = usize;

    #[inline(never)]
    fn scalar(self) -> usize {
        let (layout, mut overflowed) = (self.tile.small.layout(), 0);
        for (codes, dst, scale) in self.tile.granules(0, (self.codes, 1), (self.dst, D::BYTES)) {
            map_integers::<u8, D::Bits>(codes, dst, Foreign::NEITHER, |byte| {
                let code = byte & 0x7F | byte >> 7 << (layout.bits() - 1);
                let (product, overflows) = reference::blocks::dequantize(code as u8, layout, scale);
                overflowed += usize::from(overflows);
                reference::convert::<f32, D>(product.into(), Options::DEFAULT).bits
            });
        }
        overflowed
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) -> usize {
        portable::dequantize::<D>(self.codes, self.dst, self.tile, 0);
        0
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) -> usize {
        let Self { codes, dst, tile, .. } = self;
        let rules = &Widening::for_blocks(tile.small);
        let done =
            driver::run_in_order(DequantizeKernel::<L, D>::new(lanes, rules, tile), codes, dst);
        if done < codes.len() {
            portable::dequantize::<D>(&codes[done..], &mut dst[done * D::BYTES..], tile, done);
        }
        0
    }
}

/// A shorter way from `F4x2` to bf16.
#[cfg_attr(not(hand_written), expect(dead_code))]
pub(super) struct DequantizePairs<'a> {
    pub(super) pairs: &'a [u8],
    pub(super) dst: &'a mut [Sink],
    pub(super) tile: Tile<'a>,
}

impl Operation for DequantizePairs<'_> {
    /// Whether that finished the tile.
    type Output = bool;

    fn scalar(self) -> bool {
        false
    }

    #[cfg(vector)]
    fn portable(self) -> bool {
        false
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) -> bool {
        let Self { pairs, dst, tile } = self;
        // A tile that ends within a vector would be done twice.
        pairs.len().is_multiple_of(size_of::<L::Vector>())
            && driver::run_in_order(DequantizePairsKernel::new(lanes, tile), pairs, dst)
                == pairs.len()
    }
}

pub(super) struct Quantize<'a, S> {
    pub(super) src: &'a [u8],
    pub(super) codes: &'a mut [Sink],
    pub(super) tile: Tile<'a>,
    pub(super) source: PhantomData<S>,
}

impl<S: Encoding> Operation for Quantize<'_, S> {
    type Output = ();

    #[inline(never)]
    fn scalar(self) {
        let layout = self.tile.small.layout();
        for (src, codes, scale) in self.tile.granules(0, (self.src, S::BYTES), (self.codes, 1)) {
            map_integers::<S::Bits, u8>(src, codes, Foreign::NEITHER, |bits| {
                let value = reference::convert::<S, f32>(bits, Options::DEFAULT).bits;
                let code = u64::from(reference::blocks::quantize(value as u32, layout, scale));
                code & (layout.sign() - 1) | code >> (layout.bits() - 1) << 7
            });
        }
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) {
        portable::quantize::<S>(self.src, self.codes, self.tile, 0);
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) {
        let Self { src, codes, tile, .. } = self;
        let done = driver::run_in_order(QuantizeKernel::<L, S>::new(lanes, tile), src, codes);
        if done < codes.len() {
            portable::quantize::<S>(&src[done * S::BYTES..], &mut codes[done..], tile, done);
        }
    }
}

/// Gives each half of an `F4x2` a byte, with its sign in bit 7.
pub(super) fn unpack(backend: Backend, pairs: &[u8], codes: &mut [u8]) {
    backend.run(SafeLoop(
        pairs,
        Sink::of(codes),
        #[inline(always)]
        |pairs: &[u8], codes: &mut [Sink]| {
            view::map(pairs, codes, |pair: u8| {
                let both = u16::from(pair) | u16::from(pair) << 4;
                (both & 0x0707 | (both & 0x0808) << 4).to_le()
            });
        },
    ));
}

pub(super) fn pack(backend: Backend, codes: &[u8], pairs: &mut [u8]) {
    backend.run(SafeLoop(
        codes,
        Sink::of(pairs),
        #[inline(always)]
        |codes: &[u8], pairs: &mut [Sink]| {
            view::map(codes, pairs, |both: u16| {
                let nibbles = (u16::from_le(both) | u16::from_le(both) >> 4) & 0x0F0F;
                (nibbles | nibbles >> 4) as u8
            });
        },
    ));
}

/// The signed integer that is as wide as f32 or bf16. Magnitudes sort as their bits do.
pub(super) trait Magnitude: Bytes + Ord + Into<i32> {
    fn without_sign(self) -> Self;

    /// The largest magnitude, as the bits of an f32.
    #[inline(always)]
    fn largest<const N: usize>(values: [Self; N]) -> u32 {
        // Else the compiler gives each granule a lane, and gathers its values one by one.
        if cfg!(vector) && N > 1 {
            compiler_fence(Ordering::SeqCst);
        }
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

/// Writes the largest magnitude of each granule in `src`. The last may be cut short.
pub(super) fn find_maxima<M: Magnitude>(
    backend: Backend,
    src: &[u8],
    shift: u8,
    maxima: &mut [u32],
) {
    #[inline(always)]
    fn of_each<M: Magnitude, const N: usize>(src: &[u8], maxima: &mut [Sink]) {
        view::map(src, maxima, M::largest::<N>);
    }
    backend.run(SafeLoop(
        src,
        Sink::of(maxima),
        #[inline(always)]
        |src: &[u8], maxima: &mut [Sink]| match 1usize.wrapping_shl(shift.into()) {
            length if length == GRANULES[0] => of_each::<M, { GRANULES[0] }>(src, maxima),
            length if length == GRANULES[1] => of_each::<M, { GRANULES[1] }>(src, maxima),
            length if length == GRANULES[2] => of_each::<M, { GRANULES[2] }>(src, maxima),
            _ => of_each::<M, { GRANULES[3] }>(src, maxima),
        },
    ));
    let granule = size_of::<M>() << shift;
    let (whole, rest) = (src.len() / granule, src.chunks_exact(granule).remainder());
    if !rest.is_empty() {
        let mut each = [0u32; GRANULES[0]];
        of_each::<M, 1>(rest, Sink::of(&mut each));
        maxima[whole] = each.into_iter().fold(0, u32::max);
    }
}
