//! AVX-512 with its bf16 instruction.

use super::Avx512;
use super::intrinsics::*;
use crate::arch::simd::Bf16Instruction;
use crate::arch::token::{Detect, require};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Avx512Bf16(Avx512);

impl Detect for Avx512Bf16 {
    #[inline]
    fn detect() -> Result<Self, &'static str> {
        require!("avx512bf16");
        Avx512::detect().map(Self)
    }
}

impl Bf16Instruction for Avx512Bf16 {
    type Lanes = Avx512;
    const ALWAYS_FLUSHES: bool = true;

    #[inline(always)]
    fn lanes(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn f32_to_bf16(self, [a, b]: [__m512i; 2]) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { narrow(a, b) }
    }
}

/// Assembly, since the intrinsic would not inline into a loop that is compiled for `Avx512`.
///
/// # Safety
/// The CPU has AVX-512 BF16.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn narrow(first: __m512i, second: __m512i) -> __m512i {
    let halves;
    // SAFETY: the caller's promise, and only these registers are touched.
    unsafe {
        core::arch::asm!(
            "vcvtne2ps2bf16 {}, {}, {}",
            lateout(zmm_reg) halves,
            in(zmm_reg) second,
            in(zmm_reg) first,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    halves
}
