//! Measures of the numbers in a block.

use std::array::from_fn;

use anyhow::{Result, bail};
#[cfg(x86_simd)]
use multiversion::multiversion;

use crate::checkpoint::tensor::{Integer, Storage};
use crate::types::layout::{Family, Wide};
use crate::types::view;
use crate::{Converter, Dtype, Endian, Format};

/// Values that are widened at a time, few enough for the L1 cache.
pub(crate) const TILE: usize = 1024;

/// Of either sign.
pub(crate) fn count_zeros(bytes: &[u8], format: Format) -> usize {
    let layout = format.dtype().layout();
    count_either(bytes, format, [0, if layout.has_negative_zero() { layout.sign() } else { 0 }])
}

pub(crate) fn count_infinities(bytes: &[u8], format: Format) -> usize {
    let layout = format.dtype().layout();
    let infinities = [layout.infinity(), layout.infinity() | layout.sign()];
    if layout.has_infinity() { count_either(bytes, format, infinities) } else { 0 }
}

/// Whether the values have 8 bits, and one has its type's largest finite magnitude.
pub(crate) fn reaches_largest(bytes: &[u8], format: Format) -> bool {
    let layout = format.dtype().layout();
    let largest = [layout.largest(), layout.largest() | layout.sign()];
    format.dtype().size() == 1 && count_either(bytes, format, largest) > 0
}

fn count_either(bytes: &[u8], format: Format, wanted: [u64; 2]) -> usize {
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
    fn stored<const N: usize>(wanted: [u64; 2], endian: Endian) -> [[u8; N]; 2] {
        let place = |index| if endian == Endian::Big { N - 1 - index } else { index };
        wanted.map(|bits| from_fn(|index| bits.to_le_bytes()[place(index)]))
    }
    let endian = format.endian();
    match format.dtype().family() {
        Family::Wide(Wide::F64) => count::<8>(bytes, stored(wanted, endian)),
        Family::Wide(Wide::F32) => count::<4>(bytes, stored(wanted, endian)),
        Family::Wide(Wide::F16 | Wide::Bf16) => count::<2>(bytes, stored(wanted, endian)),
        Family::Small(_) => count::<1>(bytes, stored(wanted, endian)),
    }
}

/// The numbers in `bytes`, at the front of `tile`. Only an integer beyond 2^53 is rounded.
pub(crate) fn widen<'t>(
    bytes: &[u8],
    storage: &Storage,
    tile: &'t mut [f64; TILE],
) -> Result<&'t mut [f64]> {
    fn fill<const N: usize>(tile: &mut [f64], bytes: &[u8], integer: Integer) {
        for (slot, value) in tile.iter_mut().zip(integers::<N>(bytes, integer)) {
            *slot = if N < 8 || integer.signed { value as i64 as f64 } else { value as u64 as f64 };
        }
    }
    let tile = &mut tile[..bytes.len() / storage.width()];
    match *storage {
        Storage::Float(format) => {
            let doubles = Format::new(Dtype::F64, Endian::NATIVE);
            Converter::new().convert_bytes(bytes, format, view::slice_as_mut(tile), doubles)?;
        }
        Storage::Integer(integer @ Integer { size: 1, .. }) => fill::<1>(tile, bytes, integer),
        Storage::Integer(integer @ Integer { size: 2, .. }) => fill::<2>(tile, bytes, integer),
        Storage::Integer(integer @ Integer { size: 4, .. }) => fill::<4>(tile, bytes, integer),
        Storage::Integer(integer @ Integer { size: 8, .. }) => fill::<8>(tile, bytes, integer),
        _ => bail!("values of {} cannot be read", storage.name()),
    }
    Ok(tile)
}

/// `N` is the integer's size.
pub(crate) fn integers<const N: usize>(
    bytes: &[u8],
    integer: Integer,
) -> impl Iterator<Item = i128> {
    bytes.as_chunks::<N>().0.iter().map(move |value| {
        let mut wide = [0; 8];
        wide[..N].copy_from_slice(value);
        let unused = 64 - 8 * N;
        let top = match integer.endian {
            Endian::Big => u64::from_be_bytes(wide),
            Endian::Little => u64::from_le_bytes(wide) << unused,
        };
        if integer.signed { (top.cast_signed() >> unused).into() } else { (top >> unused).into() }
    })
}

/// The size of the finite values that were added, held so that no square overflows or vanishes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Norm {
    pub(crate) largest: f64,
    /// The sum of the squares, in units of the square of `largest`.
    squares: f64,
    pub(crate) skipped_any: bool,
}

impl Norm {
    pub(crate) fn add(&mut self, values: &[f64]) {
        let (mut largest, sum) = largest_and_squares(values);
        let mut squares = sum / largest / largest;
        if !sum.is_finite() || 0.0 < largest && largest < 1e-140 {
            let finite = values.iter().filter(|value| value.is_finite());
            self.skipped_any |= finite.clone().count() < values.len();
            largest = finite.clone().fold(0.0, |largest, value| value.abs().max(largest));
            squares = finite.map(|value| (value / largest).powi(2)).sum();
        }
        if largest > self.largest {
            self.squares = self.squares * (self.largest / largest).powi(2) + squares;
            self.largest = largest;
        } else if largest > 0.0 {
            self.squares += squares * (largest / self.largest).powi(2);
        }
    }

    /// The ratio of two root sums of squares. It is 0 exactly if this one is, whatever the other.
    pub(crate) fn relative_to(self, base: Self) -> f64 {
        if self.largest == 0.0 {
            return 0.0;
        }
        (self.largest / base.largest * (self.squares / base.squares).sqrt()).max(0f64.next_up())
    }
}

/// In several lanes, since the compiler may not reorder a sum of floats to vectorise it.
#[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
fn largest_and_squares(values: &[f64]) -> (f64, f64) {
    const LANES: usize = 16;
    fn larger(a: f64, b: f64) -> f64 {
        if a > b { a } else { b }
    }
    let (mut largest, mut squares) = ([0.0; LANES], [0.0; LANES]);
    let (groups, rest) = values.as_chunks::<LANES>();
    for (lane, value) in rest.iter().enumerate() {
        (largest[lane], squares[lane]) = (value.abs(), value * value);
    }
    for group in groups {
        for lane in 0..LANES {
            largest[lane] = larger(largest[lane], group[lane].abs());
            squares[lane] += group[lane] * group[lane];
        }
    }
    (largest.into_iter().fold(0.0, larger), squares.iter().sum())
}

/// A NaN counts as the largest of all.
#[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
pub(crate) fn largest_magnitude(values: &[f32]) -> f32 {
    let mut largest = 0;
    for value in values {
        largest = value.abs().to_bits().max(largest);
    }
    f32::from_bits(largest)
}

/// The sums of the squares of `values`, and of their differences from `others`. `largest` is the
/// greatest magnitude among `values`; in its units, no square that matters leaves the range of f32.
#[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
pub(crate) fn squares_and_errors(values: &[f32], others: &[f32], largest: f32) -> [f64; 2] {
    const LANES: usize = 32;
    let factor = largest.max(f32::MIN_POSITIVE).recip();
    let square = |value: f32| (value * factor) * (value * factor);
    let (mut squares, mut errors) = ([0.0; LANES], [0.0; LANES]);
    let (groups, other_groups) = (values.chunks_exact(LANES), others.chunks_exact(LANES));
    for (lane, (&value, &other)) in
        groups.remainder().iter().zip(other_groups.remainder()).enumerate()
    {
        (squares[lane], errors[lane]) = (square(value), square(value - other));
    }
    for (group, others) in groups.zip(other_groups) {
        for lane in 0..LANES {
            squares[lane] += square(group[lane]);
            errors[lane] += square(group[lane] - others[lane]);
        }
    }
    let total =
        |sums: [f32; LANES]| f64::from(sums.iter().sum::<f32>()) / f64::from(factor).powi(2);
    [total(squares), total(errors)]
}
