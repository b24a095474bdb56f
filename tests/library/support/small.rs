//! The types of 8 bits or fewer, by a search in the list of their values.

use lanecast::{Dtype, Overflow, Report, Rounding};

use super::Options;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Small {
    pub(crate) sign: u64,
    pub(crate) fraction_bits: u32,
    pub(crate) bias: i32,
    /// The code of `MAX`.
    pub(crate) largest: u64,
    pub(crate) has_infinity: bool,
    /// `sign` in a type with no −0, and 0 in one with no NaN.
    pub(crate) nan: u64,
}

pub(crate) const E4M3: Small =
    Small { sign: 0x80, fraction_bits: 3, bias: 7, largest: 0x7E, has_infinity: false, nan: 0x7F };
pub(crate) const E5M2: Small =
    Small { sign: 0x80, fraction_bits: 2, bias: 15, largest: 0x7B, has_infinity: true, nan: 0x7E };
pub(crate) const E4M3_FNUZ: Small = Small { bias: 8, largest: 0x7F, nan: 0x80, ..E4M3 };
pub(crate) const E5M2_FNUZ: Small = Small { fraction_bits: 2, bias: 16, ..E4M3_FNUZ };
pub(crate) const E2M1: Small =
    Small { sign: 8, fraction_bits: 1, bias: 1, largest: 7, has_infinity: false, nan: 0 };

impl Small {
    pub(crate) fn of(dtype: Dtype) -> Option<Self> {
        match dtype {
            Dtype::F8E4M3 => Some(E4M3),
            Dtype::F8E5M2 => Some(E5M2),
            Dtype::F8E4M3Fnuz => Some(E4M3_FNUZ),
            Dtype::F8E5M2Fnuz => Some(E5M2_FNUZ),
            _ => None,
        }
    }

    /// The list goes on beyond `largest`, as if the exponent had no bound.
    pub(crate) fn magnitude(self, code: u64) -> f64 {
        let (exponent, fraction) = (code >> self.fraction_bits, code % (1 << self.fraction_bits));
        let significand =
            if exponent == 0 { fraction } else { fraction + (1 << self.fraction_bits) };
        let power = exponent.max(1) as i32 - self.bias - self.fraction_bits as i32;
        significand as f64 * f64::from_bits(((1023 + power) as u64) << 52)
    }

    pub(crate) fn value(self, code: u64) -> f64 {
        let magnitude = match code & !self.sign {
            _ if code == self.sign && code == self.nan => f64::NAN,
            code if code <= self.largest => self.magnitude(code),
            code if code == self.largest + 1 && self.has_infinity => f64::INFINITY,
            _ => f64::NAN,
        };
        if code & self.sign == 0 { magnitude } else { -magnitude }
    }

    /// Takes the bits of an f64 that is not a NaN. They are compared as bits, since the CPU may flush.
    pub(crate) fn round(self, double: u64, options: Options) -> (u64, Report) {
        let (negative, magnitude) = (double >> 63 == 1, double << 1 >> 1);
        let (mut below, beyond) = (0, self.largest + 1);
        for step in [128, 64, 32, 16, 8, 4, 2, 1] {
            if below + step <= beyond && self.magnitude(below + step).to_bits() <= magnitude {
                below += step;
            }
        }
        let is_exact = self.magnitude(below).to_bits() == magnitude;
        let midpoint = ((self.magnitude(below) + self.magnitude(below + 1)) / 2.0).to_bits();
        let outward = options.rounding
            == if negative { Rounding::TowardNegative } else { Rounding::TowardPositive };
        let nearest = options.rounding == Rounding::NearestEven;
        let goes_up = outward && !is_exact
            || nearest && (magnitude > midpoint || magnitude == midpoint && below % 2 == 1);
        let rounded = beyond.min(below + u64::from(goes_up));

        let finite = magnitude < f64::INFINITY.to_bits();
        let stays_finite = options.overflow == Overflow::Saturate
            || options.overflow == Overflow::Auto && !self.value(self.largest + 1).is_infinite()
            || finite && !outward && !nearest;
        let code = if stays_finite { rounded.min(self.largest) } else { rounded };
        let code =
            if negative && (code != 0 || self.nan != self.sign) { code | self.sign } else { code };
        let mut report = Report::default();
        report.overflowed = (finite && rounded == beyond).into();
        report.underflowed = (magnitude != 0 && rounded == 0).into();
        report.inexact = (self.value(code).abs().to_bits() != magnitude).into();
        (code, report)
    }
}
