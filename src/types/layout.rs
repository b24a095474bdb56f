//! How a float type divides its bits.

/// The fields of a float, below its sign bit.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) exponent_bits: u32,
    pub(crate) fraction_bits: u32,
}

impl Layout {
    #[inline(always)]
    pub(crate) const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    #[inline(always)]
    pub(crate) const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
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
    pub(crate) const fn infinity(self) -> u64 {
        self.sign() - self.min_normal()
    }
}
