//! The arithmetic of scaled blocks, on the bits of f32s.
//!
//! It is done in f64, where nothing is subnormal, so that a flushing CPU changes nothing. A product
//! is exact there, and a quotient has enough digits to be rounded again.

use super::{convert_ieee, in_32_bits, small};
use crate::types::block_encoding::{Code, GlobalScale, Integers, Meaning, Numbers};
use crate::types::dtype::Dtype;
use crate::types::layout::BitLayout;
use crate::types::options::{Options, Overflow};
use crate::types::tile::{Factors, Values};
use crate::types::view::{Sink, each};

pub(super) const SINGLE: BitLayout = Dtype::F32.layout();
pub(crate) const NAN: u32 = SINGLE.nan() as u32;
pub(crate) const INFINITY: u32 = SINGLE.infinity() as u32;

fn to_double(single: u32) -> f64 {
    f64::from_bits(convert_ieee(single.into(), Dtype::F32, Dtype::F64, Options::DEFAULT).bits)
}

fn to_single(double: f64) -> u32 {
    let rounded = convert_ieee(double.to_bits(), Dtype::F64, Dtype::F32, Options::DEFAULT);
    if double.is_nan() { NAN } else { rounded.bits as u32 }
}

/// What a code stands for. `zero` is its block's zero point, if that is stored.
pub(crate) fn value(code: u8, meaning: Meaning<'_>, zero: Option<u8>) -> u32 {
    match meaning {
        Meaning::Table(values) => values[usize::from(code) % values.len()].to_bits(),
        Meaning::Numbers(Numbers::Float(small)) if small.layout().is_nan(code.into()) => NAN,
        Meaning::Numbers(Numbers::Float(small)) => small::widen(code, small.layout()),
        Meaning::Numbers(Numbers::Integer(Integers { middle, .. })) => {
            let number = |byte: u8| if middle == 0 { i16::from(byte as i8) } else { byte.into() };
            f32::from(number(code) - number(zero.unwrap_or(middle))).to_bits()
        }
    }
}

/// `value × scale`, and whether that overflowed.
pub(crate) fn dequantize(value: u32, scale: u32) -> (u32, bool) {
    let exact = to_double(value) * to_double(scale);
    let product = to_single(exact);
    (product, exact.is_finite() && product << 1 == INFINITY << 1)
}

pub(crate) fn quantize(value: u32, numbers: Numbers, scale: u32) -> u8 {
    const SATURATING: Options = Options { overflow: Overflow::Saturate, ..Options::DEFAULT };
    match (numbers, to_single(to_double(value) / to_double(scale))) {
        (Numbers::Float(small), NAN) => small.layout().nan() as u8,
        (Numbers::Float(small), quotient) => {
            in_32_bits::value::narrow(quotient, SINGLE, small.layout(), SATURATING).bits as u8
        }
        (Numbers::Integer(Integers { middle, .. }), NAN) => middle,
        (Numbers::Integer(Integers { max, middle }), quotient) => {
            // From 2^52 on an f64 has no fraction, so the addition rounds to nearest even.
            const WHOLE: f64 = (3u64 << 51) as f64;
            let clamped = to_double(quotient).max((-max - 1).into()).min(max.into());
            middle.wrapping_add_signed((clamped + WHOLE - WHOLE) as i8)
        }
    }
}

pub(crate) fn with_global_scale(scale: u32, global: GlobalScale) -> u32 {
    let (scale, other) = (to_double(scale), to_double(global.value().to_bits()));
    to_single(match global {
        GlobalScale::Multiply(_) => scale * other,
        GlobalScale::Divide(_) => scale / other,
    })
}

/// Writes the products of a tile without gaps, and returns how many overflowed. `zeros` may be empty.
pub(crate) fn read(
    code: &Code,
    (factors, zeros): (Factors<'_>, &[u8]),
    codes: &[u8],
    products: &mut [u32],
) -> usize {
    let mut overflowed = 0;
    for (index, product) in products.iter_mut().enumerate() {
        let bits = match code.values_in_a_byte() {
            1 => codes[index],
            _ => codes[index / 2] >> code.nibble_shifts()[index % 2] & 15,
        };
        let block = index % factors.rows.len / factors.width;
        let value = value(bits, code.meaning(), zeros.get(block).copied());
        let (bits, overflows) = dequantize(value, factors.scales[block]);
        (*product, overflowed) = (bits, overflowed + usize::from(overflows));
    }
    overflowed
}

/// Writes the codes of a tile of one row.
pub(crate) fn write(
    numbers: Numbers,
    factors: Factors<'_>,
    values: Values<'_>,
    codes: &mut [Sink],
) {
    let mut all = (values.singles().enumerate())
        .map(|(index, bits)| quantize(bits, numbers, factors.scales[index / factors.width]));
    for byte in codes.chunks_mut(1) {
        let nibbles = all.by_ref().take(numbers.values_in_a_byte()).zip([0, 4]);
        Sink::copy(&[nibbles.fold(0, |byte, (code, shift)| byte | code << shift)], byte);
    }
}

/// Raises each block's entry to the largest magnitude that it has in a row.
pub(crate) fn raise_maxima(values: Values<'_>, width: usize, maxima: &mut [u32]) {
    for (largest, bytes) in maxima.iter_mut().zip(values.bytes.chunks(width * values.size())) {
        // Signed, since more CPUs have a vector instruction for that.
        let found = match values.is_bf16 {
            true => {
                i32::from(each::<i16>(bytes).fold(0, |found, bits| found.max(bits & i16::MAX)))
                    << 16
            }
            false => each::<i32>(bytes).fold(0, |found, bits| found.max(bits & i32::MAX)),
        };
        *largest = (found as u32).max(*largest);
    }
}
