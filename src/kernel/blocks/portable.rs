//! The portable backend's loops, which take any scales and values unless the CPU flushes.

use super::values::{default_offsets, values};
use crate::Bf16;
use crate::kernel::small::Narrowing;
use crate::kernel::small::portable::narrow_one;
use crate::types::block_encoding::{Code, Integers, Numbers};
use crate::types::tile::{Factors, Values};
use crate::types::view::{self, Sink};

/// Writes the products as f32s. Returns whether none is a NaN, as that of a code is that is not finite.
#[inline(never)]
pub(crate) fn read(code: &Code, factors: Factors<'_>, codes: &[u8], dst: &mut [Sink]) -> bool {
    let (default, values, in_a_byte) =
        (default_offsets(code)[0], values(code), code.values_in_a_byte());
    let (Factors { width, scales, partners: offsets, .. }, mut any_nan) = (factors, false);
    let blocks = codes.chunks(width / in_a_byte).zip(dst.chunks_mut(4 * width)).zip(scales);
    for (block, ((codes, dst), &scale)) in blocks.enumerate() {
        let offset = offsets.get(block).copied().unwrap_or(default);
        let product =
            |value| (f32::from_bits(value) + f32::from_bits(offset)) * f32::from_bits(scale);
        if in_a_byte == 2 {
            let products: [f32; 16] = core::array::from_fn(|code| product(values[code]));
            let shifts = code.nibble_shifts();
            view::map(codes, dst, |pair: u8| {
                shifts.map(|shift| products[usize::from(pair >> shift & 15)])
            });
        } else if let Some(integers) = code.integers() {
            view::map(codes, dst, |code: u8| product(integers.lifted(code)));
        } else if let Some(values) = values.first_chunk::<256>() {
            let mut all = 0;
            view::map(codes, dst, |code: u8| {
                all |= values[usize::from(code)];
                f32::from_bits(values[usize::from(code)]) * f32::from_bits(scale)
            });
            // No finite code has the last bit of an f32 set.
            any_nan |= all & 1 != 0;
        }
    }
    !any_nan
}

/// From 2^23 on an f32 has no fraction, so an addition rounds to nearest even.
#[inline(always)]
fn nearest_integer(quotient: f32, Integers { max, middle }: Integers) -> u8 {
    let (quotient, max) = (if quotient.is_nan() { 0.0 } else { quotient }, f32::from(max));
    let above = if quotient > -max - 1.0 { quotient } else { -max - 1.0 };
    let clamped = if above < max { above } else { max };
    ((clamped + (3 << 22) as f32).to_bits() as u8).wrapping_add(middle)
}

#[inline(never)]
pub(crate) fn write(numbers: Numbers, factors: Factors<'_>, values: Values<'_>, dst: &mut [Sink]) {
    const RUN: usize = 128;
    let (mut quotients, mut codes, in_a_byte) =
        ([0f32; RUN], [0u8; RUN], numbers.values_in_a_byte());
    let (mut block, mut left) = (0, factors.width);
    for (mut src, dst) in
        values.bytes.chunks(RUN * values.size()).zip(dst.chunks_mut(RUN / in_a_byte))
    {
        let (count, mut done) = (src.len() / values.size(), 0);
        while done < count {
            let (len, scale) = (left.min(count - done), f32::from_bits(factors.scales[block]));
            let own = Sink::of(&mut quotients[done..done + len]);
            match values.is_bf16 {
                true => view::map(src, own, |value: Bf16| value.to_f32() / scale),
                false => view::map(src, own, |value: f32| value / scale),
            }
            (src, done) = (&src[len * values.size()..], done + len);
            (block, left) =
                if len == left { (block + 1, factors.width) } else { (block, left - len) };
        }
        let quotients = view::slice_as(&quotients[..count]);
        let bytes = if in_a_byte == 2 { Sink::of(&mut codes) } else { &mut *dst };
        match numbers {
            Numbers::Float(small) => {
                let rules = Narrowing::for_blocks(small);
                view::map(quotients, bytes, |quotient| narrow_one(quotient, &rules));
            }
            Numbers::Integer(integers) => {
                view::map(quotients, bytes, |quotient| nearest_integer(quotient, integers));
            }
        }
        if in_a_byte == 2 {
            // A float has its sign in bit 7 here.
            view::map(&codes, dst, |both: u16| {
                let nibbles = (u16::from_le(both) | u16::from_le(both) >> 4) & 0x0F0F;
                (nibbles | nibbles >> 4) as u8
            });
        }
    }
}
