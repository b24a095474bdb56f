//! Reads blocks in one pass: unpack, scale, narrow, store.
//!
//! Each byte of codes gets a lane. Its bits are masked where they lie, and join those of an f32 that is
//! so large that their lowest weighs 1. Taking that f32 away again leaves the code's integer.

use super::anatomy::{BitPlane, Head, MOST_MULTIPLIERS, half_at};
use super::block_type::anatomy_of;
use crate::F16;
use crate::arch::{Simd, Two, rarely};
use crate::kernel::blocks::read::narrowed;
use crate::kernel::driver::slices::{load, store};
use crate::kernel::ieee::{ToBf16, to_singles};
use crate::types::encoding::Encoding;
use crate::types::view::{self, Sink};

/// The values in a step, which is two vectors at least.
const STEP: usize = 32;
const SIGN: u32 = 1 << 31;

/// Returns how many blocks it has read. It stops before one whose scales are not finite, or are
/// subnormal as f32s.
#[inline(always)]
pub(super) fn read<R: ToBf16, const TYPE: usize, D: Encoding>(
    rounder: R,
    src: &[u8],
    dst: &mut [Sink],
) -> usize {
    let (anatomy, mut done) = (const { &anatomy_of(TYPE) }, 0usize);
    let (lanes, mut factors) = (rounder.lanes(), [[0; MOST_MULTIPLIERS]; 2]);
    let mut later = src.chunks_exact(anatomy.bytes);
    multiply_heads::<_, TYPE>(lanes, later.next(), &mut factors[0]);
    for (bytes, dst) in
        src.chunks_exact(anatomy.bytes).zip(dst.chunks_exact_mut(anatomy.values * D::BYTES))
    {
        if rarely(!is_ordinary::<TYPE>(bytes)) {
            break;
        }
        // The next block's factors are on their way while this one is read.
        multiply_heads::<_, TYPE>(lanes, later.next(), &mut factors[!done % 2]);
        let block = Unpacked::<_, TYPE> {
            lanes,
            bytes,
            halves: halves::<_, TYPE>(lanes, bytes),
            factors: &factors[done % 2],
        };
        unrolled!(index, anatomy_of(TYPE).values / STEP, step::<R, TYPE, D>(rounder, &block, index * STEP, dst), 0 1 2 3 4 5 6 7);
        done = done.wrapping_add(1);
    }
    done
}

#[inline(always)]
fn is_ordinary<const TYPE: usize>(block: &[u8]) -> bool {
    // Testing only one byte leaves the whole f16 to go from memory to a vector.
    let (anatomy, is_finite) =
        (const { &anatomy_of(TYPE) }, |at: usize| block[at + 1] & 0x7C != 0x7C);
    match anatomy.head {
        Head::Half(at) => is_finite(at) && anatomy.offset.is_none_or(is_finite),
        // Only the first two powers of two are subnormal.
        Head::Bytes(scales) => scales[0] == 0 || block[0] >= 2,
    }
}

/// The head and the offset in every lane, if they are f16s.
#[cfg_attr(not(unoptimised), inline(always))]
fn halves<L: Simd, const TYPE: usize>(lanes: L, block: &[u8]) -> Two<L> {
    let (anatomy, mut halves) = (const { &anatomy_of(TYPE) }, [lanes.splat(0); 2]);
    if let Head::Half(head) = anatomy.head {
        for (half, at) in halves.iter_mut().zip([head, anatomy.offset.unwrap_or(head)]) {
            *half = to_singles::<L, F16, f32>(
                lanes,
                [lanes.repeat(view::prefix([half_at(block, at); 8])); 4],
            )[0];
        }
    }
    halves
}

/// Stores the scale of each group and then its offset, if there are multipliers.
#[cfg_attr(not(unoptimised), inline(always))]
fn multiply_heads<L: Simd, const TYPE: usize>(
    lanes: L,
    block: Option<&[u8]>,
    factors: &mut [u32; MOST_MULTIPLIERS],
) {
    let (anatomy, count) = (const { &anatomy_of(TYPE) }, Unpacked::<L, TYPE>::LANES);
    let (Some(multipliers), Some(block)) = (anatomy.multipliers, block) else { return };
    let ([head, offset], mut integers) = (halves::<L, TYPE>(lanes, block), [0; MOST_MULTIPLIERS]);
    multipliers.read(block, &mut integers[..anatomy.multiplier_count()]);
    unrolled!(index, anatomy_of(TYPE).multiplier_count().div_ceil(Unpacked::<L, TYPE>::LANES), {
        let is_scale = lanes.gt(lanes.splat(anatomy.groups() as u32), indices(lanes, index * count));
        let units = lanes.select(is_scale, head, lanes.xor(offset, lanes.splat(SIGN)));
        let times = integer(lanes, widened(lanes, &integers[index * count..]), 0, -multipliers.range()[0]);
        store(lanes, Sink::of(&mut factors[index * count..][..count]), [lanes.multiply_floats(times, units); 4]);
    }, 0 1 2 3 4 5 6 7);
}

#[cfg_attr(not(unoptimised), inline(always))]
fn step<R: ToBf16, const TYPE: usize, D: Encoding>(
    rounder: R,
    block: &Unpacked<'_, R::Lanes, TYPE>,
    first: usize,
    dst: &mut [Sink],
) {
    let count = Unpacked::<R::Lanes, TYPE>::LANES;
    unrolled!(pair < STEP / 2 / Unpacked::<R::Lanes, TYPE>::LANES => {
        let first = first + 2 * pair * count;
        let (a, b) = (block.values(first), block.values(first + count));
        let [a, b] = if const { D::BYTES == 4 } { [a, b] } else { narrowed::<R, D>(rounder, [a, b, a, b]) };
        store(block.lanes, &mut dst[first * D::BYTES..][..2 * count * D::BYTES], [a, b, a, b]);
    });
}

struct Unpacked<'a, L: Simd, const TYPE: usize> {
    lanes: L,
    bytes: &'a [u8],
    halves: Two<L>,
    factors: &'a [u32; MOST_MULTIPLIERS],
}

impl<L: Simd, const TYPE: usize> Unpacked<'_, L, TYPE> {
    const LANES: usize = size_of::<L::Vector>() / 4;

    /// A vector of values from the `first` on.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn values(&self, first: usize) -> L::Vector {
        let (anatomy, lanes) = (const { &anatomy_of(TYPE) }, self.lanes);
        let group = first / anatomy.group;
        let [scale, offset] = match anatomy.head {
            Head::Bytes(scales) => [lanes.splat(scales[usize::from(self.bytes[group])]); 2],
            Head::Half(_) if anatomy.multipliers.is_none() => self.halves,
            Head::Half(_) => [
                lanes.splat(self.factors[group]),
                lanes.splat(self.factors[anatomy.groups() + group]),
            ],
        };
        match anatomy.offset {
            Some(_) => lanes.add_exact_product(offset, [self.levels(first), scale]),
            None => lanes.multiply_floats(self.levels(first), scale),
        }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn levels(&self, first: usize) -> L::Vector {
        let (anatomy, lanes) = (const { &anatomy_of(TYPE) }, self.lanes);
        let (low, flip) = (anatomy.codes.low, anatomy.codes.flip());
        let (words, shift) = self.words(low, first);
        if let Some(table) = anatomy.table {
            return lanes.pick_level(table, lanes.shr(words, shift));
        }
        let mut codes = match flip {
            0 => lanes.and(words, lanes.splat(u32::from(low.mask()) << shift)),
            _ => lanes.xor(words, lanes.splat(flip.into())),
        };
        if let Some(high) = anatomy.codes.high {
            codes = lanes.or(codes, self.high_bits(high, first, shift + low.bits as u32));
        }
        integer(lanes, codes, shift, anatomy.codes.zero.into())
    }

    /// Lanes that hold the bits of a `plane`, and the lowest of those bits.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn words(&self, plane: BitPlane, first: usize) -> (L::Vector, u32) {
        let (lanes, (at, shift)) = (self.lanes, plane.place(first));
        if plane.run >= Self::LANES {
            return (widened(lanes, &self.bytes[at..]), shift as u32);
        }
        // Two runs of eight nibbles share their bytes.
        let nibbles = u64::from_le_bytes(*self.bytes[at..].first_chunk().unwrap_or(&[0; 8]));
        let words = lanes.widen_bytes(view::prefix([nibbles.to_le_bytes(); 2]));
        (lanes.shr_each(words, lanes.shl(lanes.shr(indices(lanes, 0), 3), 2)), 0)
    }

    /// The bits of a `plane` alone, moved to start at the `lowest`.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn high_bits(&self, plane: BitPlane, first: usize, lowest: u32) -> L::Vector {
        let (lanes, mask) = (self.lanes, self.lanes.splat(u32::from(plane.mask()) << lowest));
        if plane.run == 1 {
            // One word has a bit for each code.
            let all = lanes.splat(u32::from_le_bytes(
                *self.bytes[plane.at..].first_chunk().unwrap_or(&[0; 4]),
            ));
            let own = load(lanes, view::slice_as(&const { counting::<true>() }), 4 * first);
            return lanes.select(lanes.eq(lanes.and(all, own), own), mask, lanes.splat(0));
        }
        let (words, shift) = self.words(plane, first);
        let moved = if shift > lowest {
            lanes.shr(words, shift - lowest)
        } else {
            lanes.shl(words, lowest - shift)
        };
        lanes.and(moved, mask)
    }
}

/// The numbers from 0 to 31, or two to their powers.
const fn counting<const AS_BITS: bool>() -> [u32; 32] {
    let (mut all, mut index) = ([0; 32], 0);
    while index < 32 {
        all[index] = if AS_BITS { 1 << index } else { index as u32 };
        index += 1;
    }
    all
}

#[inline(always)]
fn indices<L: Simd>(lanes: L, first: usize) -> L::Vector {
    load(lanes, view::slice_as(&const { counting::<false>() }), 4 * first)
}

/// Gives each lane one of the first `bytes`.
#[cfg_attr(not(unoptimised), inline(always))]
fn widened<L: Simd>(lanes: L, bytes: &[u8]) -> L::Vector {
    let (mut padded, count) = ([0; 16], size_of::<L::Vector>() / 4);
    padded[..count].copy_from_slice(&bytes[..count]);
    lanes.widen_bytes(padded)
}

/// The f32 of each `code ÷ 2^shift − zero`.
#[cfg_attr(not(unoptimised), inline(always))]
fn integer<L: Simd>(lanes: L, codes: L::Vector, shift: u32, zero: f32) -> L::Vector {
    let large = f32::from_bits((127 + 23 - shift) << 23);
    lanes.add_floats(
        lanes.or(codes, lanes.splat(large.to_bits())),
        lanes.splat((-large - zero).to_bits()),
    )
}
