//! Counts of what a conversion lost.

use core::ops::{Add, AddAssign};

/// How many values a conversion could not keep as they were.
///
/// Reports add up, so a stream can be converted block by block. The sums stop at `usize::MAX`.
///
/// ```
/// use lanecast::{Converter, F16, Report};
///
/// let mut total = Report::default();
/// for block in [[1.0, 0.1], [1e9, 1e-9], [f32::NAN, 0.0]] {
///     total += Converter::new().convert_with_report(&block, &mut [F16::ZERO; 2])?;
/// }
/// assert_eq!((total.nan, total.overflowed, total.underflowed, total.inexact), (1, 1, 1, 3));
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Report {
    /// Inputs that were NaN.
    pub nan: usize,
    /// Finite inputs that, once rounded, exceed the target's `MAX`, whatever was written for them.
    pub overflowed: usize,
    /// Non-zero inputs that became zero.
    pub underflowed: usize,
    /// Inputs other than NaNs whose value changed, the overflowed and underflowed ones included.
    pub inexact: usize,
}

impl Add for Report {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            nan: self.nan.saturating_add(other.nan),
            overflowed: self.overflowed.saturating_add(other.overflowed),
            underflowed: self.underflowed.saturating_add(other.underflowed),
            inexact: self.inexact.saturating_add(other.inexact),
        }
    }
}

impl AddAssign for Report {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}
