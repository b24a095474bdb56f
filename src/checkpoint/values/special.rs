//! Counts of zeros, infinities and largest values among stored floats.

#[cfg(x86_simd)]
use multiversion::multiversion;

use crate::checkpoint::tensor::SINGLES;
use crate::{Converter, Dtype, Endian, Format, Overflow};

const DOUBLES: Format = Format::new(Dtype::F64, Endian::Little);

/// The bytes of one value, at the front.
type Stored = [u8; 8];

fn convert(converter: Converter, value: Stored, from: Format, to: Format) -> Stored {
    let mut result = Stored::default();
    let [from_size, to_size] = [from, to].map(|format| format.dtype().size());
    // The call fails only for lengths that differ.
    _ = converter.convert_bytes(&value[..from_size], from, &mut result[..to_size], to);
    result
}

fn with_both_signs(converter: Converter, value: f64, format: Format) -> [Stored; 2] {
    [value, -value].map(|value| convert(converter, value.to_le_bytes(), DOUBLES, format))
}

fn value_of(stored: Stored, format: Format) -> f64 {
    f64::from_le_bytes(convert(Converter::new(), stored, format, DOUBLES))
}

/// Whether some value of `from` is none of `to`.
pub(crate) fn can_round(from: Dtype, to: Dtype) -> bool {
    from != to && to.size() <= from.size()
}

/// What `converter` makes of an infinity.
pub(crate) fn infinity_after(converter: Converter, from: Format, to: Format) -> f64 {
    let [infinity, _] = with_both_signs(Converter::new(), f64::INFINITY, from);
    value_of(convert(converter, infinity, from, to), to)
}

pub(crate) fn has_infinity(dtype: Dtype) -> bool {
    let format = Format::new(dtype, Endian::NATIVE);
    infinity_after(Converter::new(), SINGLES, format).is_infinite()
}

pub(crate) fn count_zeros(bytes: &[u8], format: Format) -> usize {
    count_either(bytes, format, with_both_signs(Converter::new(), 0.0, format))
}

pub(crate) fn count_infinities(bytes: &[u8], format: Format) -> usize {
    let infinities = with_both_signs(Converter::new(), f64::INFINITY, format);
    let has_them = value_of(infinities[0], format).is_infinite();
    if has_them { count_either(bytes, format, infinities) } else { 0 }
}

/// Whether the values have 8 bits, and one has its type's largest finite magnitude.
pub(crate) fn reaches_largest(bytes: &[u8], format: Format) -> bool {
    let largest =
        || with_both_signs(Converter::new().with_overflow(Overflow::Saturate), f64::MAX, format);
    format.dtype().size() == 1 && count_either(bytes, format, largest()) > 0
}

fn count_either(bytes: &[u8], format: Format, wanted: [Stored; 2]) -> usize {
    #[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512bw", "x86_64+avx2")))]
    fn count<const N: usize>(bytes: &[u8], [a, b]: [[u8; N]; 2]) -> usize {
        let mut total = 0;
        for run in bytes.as_chunks().0.chunks(1 << 15) {
            // A narrow counter vectorises better.
            let mut count = 0;
            for value in run {
                count += u16::from((*value == a) | (*value == b));
            }
            total += usize::from(count);
        }
        total
    }
    fn front<const N: usize>(wanted: [Stored; 2]) -> [[u8; N]; 2] {
        wanted.map(|stored| std::array::from_fn(|index| stored[index]))
    }
    match format.dtype().size() {
        8 => count::<8>(bytes, front(wanted)),
        4 => count::<4>(bytes, front(wanted)),
        2 => count::<2>(bytes, front(wanted)),
        _ => count::<1>(bytes, front(wanted)),
    }
}
