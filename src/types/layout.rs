//! How a float type divides its bits.

/// The fields of a float, below its sign bit.
#[derive(Clone, Copy)]
pub(crate) struct BitLayout {
    pub(crate) exponent_bits: u32,
    pub(crate) fraction_bits: u32,
    pub(crate) specials: Specials,
}

/// Which bit patterns are not numbers.
#[derive(Clone, Copy)]
pub(crate) enum Specials {
    /// A full exponent is an infinity or a NaN.
    Ieee,
    /// Only the greatest magnitude, which is a NaN.
    GreatestIsNan,
    /// Only −0, which is the NaN. Such types have a bias that is greater by one.
    NegativeZeroIsNan,
    None,
}

impl BitLayout {
    #[inline(always)]
    pub(crate) const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    #[inline(always)]
    pub(crate) const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - self.has_negative_zero() as i32
    }

    #[inline(always)]
    pub(crate) const fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    #[inline(always)]
    pub(crate) const fn min_normal(self) -> u64 {
        1 << self.fraction_bits
    }

    #[inline(always)]
    pub(crate) const fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.sign() - self.min_normal() - 1,
            Specials::GreatestIsNan => self.sign() - 2,
            Specials::NegativeZeroIsNan | Specials::None => self.sign() - 1,
        }
    }

    /// The exponent field of the largest value.
    #[inline(always)]
    pub(crate) const fn top_exponent(self) -> u32 {
        (self.largest() >> self.fraction_bits) as u32
    }

    /// What follows the largest value. In a type that has no infinity, that is its NaN.
    #[inline(always)]
    pub(crate) const fn infinity(self) -> u64 {
        self.largest() + 1
    }

    /// The usual NaN, or 0 in a type that has none.
    #[inline(always)]
    pub(crate) const fn nan(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.infinity() + self.min_normal() / 2,
            Specials::GreatestIsNan | Specials::NegativeZeroIsNan => self.infinity(),
            Specials::None => 0,
        }
    }

    /// The NaN of an 8-bit type that has as much of the sign and the payload of `single` as it can.
    #[inline(always)]
    pub(crate) const fn nan_like(self, single: u32) -> u8 {
        let payload =
            if self.has_infinity() { single << 9 >> (32 - self.fraction_bits) } else { 0 };
        (single >> 31 << 7 | payload) as u8 | self.infinity() as u8
    }

    #[inline(always)]
    pub(crate) const fn is_nan(self, bits: u64) -> bool {
        let magnitude = bits & (self.sign() - 1);
        match self.specials {
            Specials::Ieee => magnitude > self.infinity(),
            Specials::GreatestIsNan => magnitude == self.infinity(),
            Specials::NegativeZeroIsNan => bits == self.sign(),
            Specials::None => false,
        }
    }

    #[inline(always)]
    pub(crate) const fn has_infinity(self) -> bool {
        matches!(self.specials, Specials::Ieee)
    }

    #[inline(always)]
    pub(crate) const fn has_negative_zero(self) -> bool {
        !matches!(self.specials, Specials::NegativeZeroIsNan)
    }
}

/// Each family of types has kernels of its own.
#[derive(Clone, Copy)]
pub(crate) enum Family {
    Wide(Wide),
    Small(Small),
}

/// A float of 16 bits or more. The loops are compiled for each.
#[derive(Clone, Copy)]
pub(crate) enum Wide {
    F64,
    F32,
    F16,
    Bf16,
}

impl Wide {
    #[inline(always)]
    pub(crate) const fn layout(self) -> BitLayout {
        let (exponent_bits, fraction_bits) = match self {
            Self::F64 => (11, 52),
            Self::F32 => (8, 23),
            Self::F16 => (5, 10),
            Self::Bf16 => (8, 7),
        };
        BitLayout { exponent_bits, fraction_bits, specials: Specials::Ieee }
    }
}

/// A float of 8 bits or fewer. The loops take it as data, so that one copy of them serves all five.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Small {
    E4M3,
    E5M2,
    E4M3Fnuz,
    E5M2Fnuz,
    E2M1,
}

impl Small {
    #[inline(always)]
    pub(crate) const fn layout(self) -> BitLayout {
        let (exponent_bits, fraction_bits, specials) = match self {
            Self::E4M3 => (4, 3, Specials::GreatestIsNan),
            Self::E5M2 => (5, 2, Specials::Ieee),
            Self::E4M3Fnuz => (4, 3, Specials::NegativeZeroIsNan),
            Self::E5M2Fnuz => (5, 2, Specials::NegativeZeroIsNan),
            Self::E2M1 => (2, 1, Specials::None),
        };
        BitLayout { exponent_bits, fraction_bits, specials }
    }

    #[inline(always)]
    pub(crate) const fn values_in_a_byte(self) -> usize {
        1 + matches!(self, Self::E2M1) as usize
    }
}
