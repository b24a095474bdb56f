//! The rules that choose a block's scale, on the bits of f32s. The kernels use the steps that are
//! inlined, so those have no branch. Nothing here changes if the CPU flushes.

use super::blocks::{INFINITY, NAN, SINGLE, dequantize, quantize, value, with_global_scale};
use crate::E8M0;
use crate::types::block_encoding::{BlockEncoding, GlobalScale, Meaning, Numbers, ScaleType};
use crate::types::dtype::Dtype;
use crate::types::layout::BitLayout;
use crate::types::options::ScaleRule;

const ONE: u32 = SINGLE.min_normal() as u32;

/// Where the positive values of a float type lie among those of f32. An f64 counts as an f32.
#[derive(Clone, Copy)]
struct Range {
    /// The fraction bits that it lacks.
    dropped: u32,
    least: u32,
    min_normal: u32,
    largest: u32,
}

impl Range {
    #[inline(always)]
    fn of(dtype: Dtype) -> Self {
        let layout: BitLayout = if dtype == Dtype::F64 { SINGLE } else { dtype.layout() };
        let (dropped, rebias) = (
            SINGLE.fraction_bits - layout.fraction_bits,
            (SINGLE.bias() - layout.bias()) as u32 * ONE,
        );
        let least =
            if rebias == 0 { 1 << dropped } else { rebias + ONE - layout.fraction_bits * ONE };
        let largest = rebias + ((layout.largest() as u32) << dropped);
        Self { dropped, least, min_normal: rebias + ONE, largest }
    }

    /// To nearest even, but upward where the result is subnormal, and saturating.
    #[inline(always)]
    fn round(self, scale: u32) -> u32 {
        let Self { dropped, least, min_normal, largest } = self;
        let excess = 1u32.wrapping_shl(dropped).wrapping_sub(1);
        let nearest = (excess / 2).wrapping_add(scale.wrapping_shr(dropped) & excess & 1);
        let increment = if scale < min_normal { excess } else { nearest };
        let rounded = scale.wrapping_add(increment) & !excess;
        // In a type with less range than f32, adding this power rounds to a multiple of `least`.
        let power = f32::from_bits(min_normal.wrapping_add(dropped.wrapping_mul(ONE)));
        let multiple = f32::from_bits(scale) + power - power;
        let above = multiple + f32::from_bits(if multiple.to_bits() < scale { least } else { 0 });
        let rounded =
            if (scale < min_normal) & (min_normal > ONE) { above.to_bits() } else { rounded };
        if scale > INFINITY { NAN } else { rounded.max(least).min(largest) }
    }

    /// The value that is some `steps` from a `scale` of an 8-bit type, within its positive range.
    #[inline(always)]
    fn step(self, scale: u32, steps: i32) -> u32 {
        let Self { dropped, min_normal, largest, .. } = self;
        // With the least normal value added, subnormals fill a binade, and their bits count steps too.
        let (lift, step) = (f32::from_bits(min_normal), 1u32.wrapping_shl(dropped));
        let lifted = (f32::from_bits(scale) + lift).to_bits().wrapping_sub(ONE);
        let moved = if scale < min_normal { lifted } else { scale }
            .wrapping_add_signed(steps.wrapping_shl(dropped));
        let subnormal = moved.wrapping_add(ONE).max(min_normal.wrapping_add(step));
        if moved < min_normal {
            (f32::from_bits(subnormal) - lift).to_bits()
        } else {
            moved.min(largest)
        }
    }
}

/// A finite `magnitude` beyond the range of `source` counts as its largest value. Otherwise its scale
/// would have to come down by millions of steps.
pub(crate) fn within_range(magnitude: u32, source: Dtype) -> u32 {
    if magnitude < INFINITY { magnitude.min(Range::of(source).largest) } else { magnitude }
}

/// How the scales of one type are chosen for one type of codes and of values.
#[derive(Clone, Copy)]
pub(crate) struct Scaling {
    pub(crate) numbers: Numbers,
    pub(crate) global: Option<GlobalScale>,
    /// The codes' `MAX`.
    pub(crate) limit: u32,
    /// What makes a magnitude carry into its exponent if it needs the next power of two.
    nudge: u32,
    /// This is `None` if the scales are powers of two.
    range: Option<Range>,
    /// The least magnitude that overflows the values' type.
    beyond: u32,
}

impl Scaling {
    #[inline(always)]
    pub(crate) fn new(numbers: Numbers, encoding: &BlockEncoding, source: Dtype) -> Self {
        let &BlockEncoding { scale, rule, global, .. } = encoding;
        let limit = match numbers {
            Numbers::Float(small) => {
                value(small.layout().largest() as u8, Meaning::Numbers(numbers), None)
            }
            Numbers::Integer(integers) => f32::from(integers.max).to_bits(),
        };
        let nudge = match rule {
            ScaleRule::Ocp | ScaleRule::Search => 0,
            ScaleRule::RoundUp => ONE - 1 - limit % ONE,
        };
        let range = match scale {
            ScaleType::Float(format) => Some(Range::of(format.dtype())),
            ScaleType::E8M0 => None,
        };
        let Range { largest, dropped, .. } = Range::of(source);
        let beyond = largest + (1u32 << dropped).div_ceil(2);
        Self { numbers, global, limit, nudge, range, beyond }
    }

    /// The scale that multiplies the codes.
    pub(crate) fn applied(self, stored: u32) -> u32 {
        self.global.map_or(stored, |global| with_global_scale(stored, global))
    }

    /// The stored scale of the plain rule, from a block's `largest` magnitude.
    pub(crate) fn plain(self, largest: u32) -> u32 {
        let undoing = Self { global: self.global.map(GlobalScale::inverse), ..self };
        let mut stored = self.stored(undoing.applied(self.wanted(largest)));
        while self.overflows(largest, self.applied(stored))
            && let Some(less) = self.one_step_less(stored)
        {
            stored = less;
        }
        stored
    }

    #[inline(always)]
    pub(crate) fn is_power_of_two(self) -> bool {
        self.range.is_none()
    }

    /// The first step of the plain rule, from a block's `largest` magnitude. A global scale is undone
    /// between the two steps.
    #[inline(always)]
    pub(crate) fn wanted(self, largest: u32) -> u32 {
        // Whatever a CPU would flush lies below the least result.
        let quotient = (f32::from_bits(largest) / f32::from_bits(self.limit)).to_bits().max(ONE);
        let single = if largest == 0 { 1f32.to_bits() } else { quotient };
        let wanted = if self.is_power_of_two() { largest } else { single };
        if largest >= INFINITY { NAN } else { wanted }
    }

    /// The second step, which gives a value of the scales' type.
    #[inline(always)]
    pub(crate) fn stored(self, wanted: u32) -> u32 {
        if let Some(range) = self.range {
            return range.round(wanted);
        }
        let headroom = (self.limit / ONE).wrapping_sub(SINGLE.bias() as u32);
        let power = (wanted.wrapping_add(self.nudge) / ONE).saturating_sub(headroom);
        E8M0::from_bits(if wanted > INFINITY { u8::MAX } else { power as u8 }).to_f32().to_bits()
    }

    /// Whether a block with this `largest` magnitude needs to ask `overflows`.
    #[inline(always)]
    pub(crate) fn is_large(self, largest: u32) -> bool {
        (self.beyond.wrapping_sub(2 * ONE) <= largest) & (largest < INFINITY)
    }

    /// Whether `-largest` would read back as an infinity of the values' type. No value of its
    /// block reads back as more.
    pub(crate) fn overflows(self, largest: u32, scale: u32) -> bool {
        if !self.is_large(largest) {
            return false;
        }
        let code = quantize(largest | 1 << 31, self.numbers, scale);
        let (product, _) = dequantize(value(code, Meaning::Numbers(self.numbers), None), scale);
        (self.beyond..=INFINITY).contains(&(product << 1 >> 1))
    }

    /// The float scale below a `stored` one, if there is one.
    fn one_step_less(self, stored: u32) -> Option<u32> {
        let Range { dropped, least, min_normal, .. } =
            self.range.filter(|range| stored > range.least)?;
        Some(match stored <= min_normal && min_normal > ONE {
            true => (f32::from_bits(stored) - f32::from_bits(least)).to_bits(),
            false => stored - (1 << dropped),
        })
    }

    /// What the search tries after the plain scale, in order.
    pub(crate) fn trials(self) -> &'static [Trial] {
        use Trial::{Steps, Times};
        macro_rules! list {
            ($kind:ident: $($value:literal),*) => { &[$($kind($value)),*] };
        }
        match (self.range.map(|range| range.dropped >= 20), self.numbers) {
            (None, _) => list!(Times: 2.0),
            (Some(true), Numbers::Float(_)) => list!(Steps: -2, -1, 1, 2, 3, 4, 5),
            (Some(true), Numbers::Integer(_)) => list!(Steps: -4, -3, -2, -1, 1, 2, 3),
            (_, Numbers::Float(_)) => list!(Times: 0.9, 0.95, 1.06, 1.13, 1.36, 1.46, 1.56),
            (_, Numbers::Integer(integers)) if integers.max < 8 => {
                list!(Times: 0.76, 0.815, 0.855, 0.885, 0.92, 0.96, 1.045)
            }
            (_, Numbers::Integer(_)) => {
                list!(Times: 0.992, 0.996, 1.004, 1.008, 1.016, 1.024, 1.032)
            }
        }
    }

    /// A value of the scales' type, from the `plain` one. `multiply` gives a product as an f32.
    #[inline(always)]
    pub(crate) fn candidate(
        self,
        plain: u32,
        trial: Trial,
        multiply: impl Fn(u32, f32) -> u32,
    ) -> u32 {
        match (self.range, trial) {
            (Some(range), Trial::Steps(steps)) => range.step(plain, steps),
            (Some(range), Trial::Times(factor)) => range.round(multiply(plain, factor)),
            (None, _) => multiply(plain, 2.0).min(INFINITY - ONE),
        }
    }
}

/// A multiple of the plain scale, or for scales of 8 bits some steps from it.
#[derive(Clone, Copy)]
pub(crate) enum Trial {
    Times(f32),
    Steps(i32),
}
