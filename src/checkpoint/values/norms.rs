//! Sums of squares.

#[cfg(x86_simd)]
use multiversion::multiversion;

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
    // Squaring the factor would take an instruction of s390x that qemu 7 gets wrong.
    let factor = f64::from(factor);
    let total = |sums: [f32; LANES]| f64::from(sums.iter().sum::<f32>()) / factor / factor;
    [total(squares), total(errors)]
}

/// The sum of the squares of `values`, each times its weight. Every CPU adds them in the same order.
#[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
pub(crate) fn weighted_squares(values: &[f32], weights: &[f32]) -> f32 {
    const LANES: usize = 32;
    let (mut sums, (groups, rest), (weight_groups, last_weights)) =
        ([0.0; LANES], values.as_chunks::<LANES>(), weights.as_chunks::<LANES>());
    for (lane, (value, weight)) in rest.iter().zip(last_weights).enumerate() {
        sums[lane] = value * value * weight;
    }
    for (group, weights) in groups.iter().zip(weight_groups) {
        for lane in 0..LANES {
            sums[lane] += group[lane] * group[lane] * weights[lane];
        }
    }
    sums.iter().sum()
}
