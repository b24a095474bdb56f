//! The portable backend's loops, which take any scales and values unless the CPU flushes.

use core::sync::atomic::{Ordering, compiler_fence};

use super::values::{default_offsets, values};
use crate::Bf16;
use crate::kernel::ieee::portable::from_single;
use crate::kernel::small::Narrowing;
use crate::kernel::small::portable::narrow_one;
use crate::types::block_encoding::{Code, Integers, Numbers};
use crate::types::encoding::Encoding;
use crate::types::tile::{Factors, SharedTables, Values};
use crate::types::view::{self, Bytes, Sink};

#[inline(always)]
fn result<D: Encoding>(value: u32, offset: u32, scale: u32) -> D::Bits {
    let single = (f32::from_bits(value) + f32::from_bits(offset)) * f32::from_bits(scale);
    view::from_bits(from_single::<D>(single.to_bits()).into())
}

#[inline(always)]
fn table<D: Encoding>(values: &[u32], offset: u32, scale: u32) -> [D::Bits; 16] {
    let mut table = [view::from_bits(0); 16];
    view::map(view::slice_as(values), Sink::of(&mut table), |value| {
        result::<D>(value, offset, scale)
    });
    table
}

#[inline(always)]
fn look_up<T: Bytes>(table: &[T; 16], is_swapped: bool, codes: &[u8], dst: &mut [Sink]) {
    for (&pair, dst) in codes.iter().zip(dst.chunks_exact_mut(2 * size_of::<T>())) {
        let pair = if is_swapped { pair.rotate_left(4) } else { pair };
        for (code, dst) in
            [pair & 15, pair >> 4].into_iter().zip(dst.chunks_exact_mut(size_of::<T>()))
        {
            // Gathered into vectors or words, the results would take twice the instructions.
            compiler_fence(Ordering::SeqCst);
            Sink::copy(view::slice_as(&[table[usize::from(code)]]), dst);
        }
    }
}

/// Reads one row, and returns whether all codes are finite. To 16 bits, the scales must be ordinary.
#[inline(never)]
pub(crate) fn read<D: Encoding>(
    code: &Code,
    factors: Factors<'_>,
    codes: &[u8],
    dst: &mut [Sink],
) -> bool {
    let (default, values, in_a_byte) =
        (default_offsets(code)[0], values(code), code.values_in_a_byte());
    let (Factors { width, scales, partners: offsets, .. }, mut all) = (factors, 0);
    let blocks = codes.chunks(width / in_a_byte).zip(dst.chunks_mut(D::BYTES * width)).zip(scales);
    for (block, ((codes, dst), &scale)) in blocks.enumerate() {
        let offset = offsets.get(block).copied().unwrap_or(default);
        if in_a_byte == 2 {
            look_up(&table::<D>(values, offset, scale), code.nibble_shifts()[0] > 0, codes, dst);
        } else if let Some(integers) = code.integers() {
            view::map(codes, dst, |code: u8| result::<D>(integers.lifted(code), offset, scale));
        } else if let Some(values) = values.first_chunk::<256>() {
            let mut own = 0;
            view::map(codes, dst, |code: u8| {
                own |= values[usize::from(code)];
                result::<D>(values[usize::from(code)], offset, scale)
            });
            all |= own;
        }
    }
    // No finite code has the last bit of an f32 set.
    all & 1 == 0
}

/// Makes a table for each of `scales`, to be shared.
#[inline(never)]
pub(crate) fn make_tables<D: Encoding<Bits = u16>>(
    code: &Code,
    scales: &[u32],
    saved: &mut [[[u8; 16]; 2]],
) {
    for (made, &scale) in view::slice_as_mut::<_, [[u8; 2]; 16]>(saved).iter_mut().zip(scales) {
        *made = table::<D>(values(code), default_offsets(code)[0], scale).map(u16::to_ne_bytes);
    }
}

/// Reads a row of 4-bit codes in blocks of `width`, whose `scales` of one byte have their tables.
#[inline(never)]
pub(crate) fn read_shared(
    (code, width): (&Code, usize),
    (tables, scales): (&SharedTables, &[u8]),
    codes: &[u8],
    dst: &mut [Sink],
) {
    let tables: &[[[u8; 2]; 16]] = view::slice_as(tables);
    for ((codes, dst), &scale) in codes.chunks(width / 2).zip(dst.chunks_mut(2 * width)).zip(scales)
    {
        look_up(&tables[usize::from(scale)], code.nibble_shifts()[0] > 0, codes, dst);
    }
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
    let (mut block, mut left, mut rules) = (0, factors.width, None);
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
                let rules = *rules.get_or_insert_with(|| Narrowing::for_blocks(small));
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
