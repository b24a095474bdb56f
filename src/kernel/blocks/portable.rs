//! The portable backend's loops over a tile. They also finish it for the other backends, from the
//! index `first` on.

use super::NAN;
use crate::kernel::counts::Counts;
use crate::kernel::ieee::portable::{from_single, to_single};
use crate::kernel::small::portable::narrow_one;
use crate::kernel::small::{Narrowing, Widening};
use crate::kernel::words::word;
use crate::types::encoding::{Encoding, Foreign, map_integers};
use crate::types::tile::Tile;
use crate::types::view::Sink;

#[inline(never)]
pub(crate) fn dequantize<D: Encoding>(
    codes: &[u8],
    dst: &mut [Sink],
    tile: Tile<'_>,
    first: usize,
) {
    let rules = Widening::for_blocks(tile.small);
    for (codes, dst, scale) in tile.granules(first, (codes, 1), (dst, D::BYTES)) {
        map_integers::<u8, D::Bits>(
            codes,
            dst,
            Foreign::NEITHER,
            #[inline(always)]
            |code| {
                let value = rules.exactly(word((code as u32) << 24), &mut Counts::default()).raw;
                let product = f32::from_bits(value) * f32::from_bits(scale);
                from_single::<D>(if product.is_nan() { NAN } else { product.to_bits() }).into()
            },
        );
    }
}

#[inline(never)]
pub(crate) fn quantize<S: Encoding>(src: &[u8], codes: &mut [Sink], tile: Tile<'_>, first: usize) {
    let rules = Narrowing::for_blocks(tile.small);
    for (src, codes, scale) in tile.granules(first, (src, S::BYTES), (codes, 1)) {
        map_integers::<S::Bits, u8>(
            src,
            codes,
            Foreign::NEITHER,
            #[inline(always)]
            |bits| {
                let quotient = f32::from_bits(to_single::<S>(bits as u32)) / f32::from_bits(scale);
                narrow_one(quotient.to_bits(), &rules).into()
            },
        );
    }
}
