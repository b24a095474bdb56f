//! Counts of zeros, infinities and largest values among stored floats.

#[cfg(x86_simd)]
use multiversion::multiversion;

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

pub(crate) fn has_infinity(dtype: Dtype) -> bool {
    let format = Format::new(dtype, Endian::NATIVE);
    value_of(with_both_signs(Converter::new(), f64::INFINITY, format)[0], format).is_infinite()
}

pub(crate) fn count_zeros(bytes: &[u8], format: Format) -> usize {
    count_either(bytes, format, with_both_signs(Converter::new(), 0.0, format))
}

pub(crate) fn count_infinities(bytes: &[u8], format: Format) -> usize {
    let infinities = with_both_signs(Converter::new(), f64::INFINITY, format);
    if has_infinity(format.dtype()) { count_either(bytes, format, infinities) } else { 0 }
}

/// Whether the values have 8 bits, and one has its type's largest finite magnitude.
pub(crate) fn reaches_largest(bytes: &[u8], format: Format) -> bool {
    let largest =
        || with_both_signs(Converter::new().with_overflow(Overflow::Saturate), f64::MAX, format);
    format.dtype().size() == 1 && count_either(bytes, format, largest()) > 0
}

/// Whether results may have lost their range: one is not finite or is the largest of its type, or most
/// are zero. This takes far less time than counting the losses.
pub(crate) fn may_have_lost_range(bytes: &[u8], format: Format) -> bool {
    macro_rules! scan {
        ($($size:literal $word:ty),*) => {
            match format.dtype().size() {
                $($size => {
                    #[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512bw", "x86_64+avx2")))]
                    fn scan(bytes: &[u8]) -> (u64, usize) {
                        let (mut largest, mut zeros) = (0, 0);
                        for run in bytes.as_chunks().0.chunks(1 << 15) {
                            let mut count = 0;
                            for &value in run {
                                let magnitude = <$word>::from_le_bytes(value) & <$word>::MAX >> 1;
                                largest = magnitude.max(largest);
                                count += u16::from(magnitude == 0);
                            }
                            zeros += usize::from(count);
                        }
                        (largest.into(), zeros)
                    }
                    scan(bytes)
                })*
                _ => return true,
            }
        };
    }
    let (largest, zeros) = scan!(1 u8, 2 u16, 4 u32);
    let [limit, _] =
        with_both_signs(Converter::new().with_overflow(Overflow::Saturate), f64::MAX, format);
    format.endian() == Endian::Big
        || largest >= u64::from_le_bytes(limit)
        || 2 * zeros > bytes.len() / format.dtype().size()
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
