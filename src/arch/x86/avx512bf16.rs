//! AVX-512 with its bf16 instruction.

use super::Avx512;
use super::intrinsics::*;
use crate::arch::simd::{Bf16Instruction, rarely};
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

    #[inline(always)]
    fn lanes(self) -> Avx512 {
        self.0
    }

    /// Comparing a subnormal with zero takes a fraction of the time that reading the mode does.
    #[inline(always)]
    fn keeps_subnormals(self) -> bool {
        let is_zero: u8;
        // SAFETY: every such CPU has the instructions, and only these registers are touched.
        unsafe {
            core::arch::asm!(
                "vucomiss {}, {}",
                "sete {}",
                in(xmm_reg) f32::from_bits(1),
                in(xmm_reg) 0f32,
                lateout(reg_byte) is_zero,
                options(nomem, nostack),
            );
        }
        is_zero == 0
    }

    #[inline(always)]
    fn normal_to_bf16(self, [a, b]: [__m512i; 2]) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { narrow(a, b) }
    }

    /// The instruction takes subnormals for zero. With an exponent of 1 their bits round just as they
    /// should, so they get that for the time being.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn f32_to_bf16(self, [a, b]: [__m512i; 2]) -> __m512i {
        const SUBNORMAL: i32 = 1 << 5;
        // SAFETY: `self` proves the features.
        unsafe {
            let in_a = _mm512_fpclass_ps_mask::<SUBNORMAL>(_mm512_castsi512_ps(a));
            let in_b = _mm512_fpclass_ps_mask::<SUBNORMAL>(_mm512_castsi512_ps(b));
            if !rarely(in_a | in_b != 0) {
                return narrow(a, b);
            }
            let one = _mm512_set1_epi32(1 << 23);
            let halves = narrow(
                _mm512_mask_or_epi32(a, in_a, a, one),
                _mm512_mask_or_epi32(b, in_b, b, one),
            );
            let raised = u32::from(in_a) | u32::from(in_b) << 16;
            _mm512_mask_sub_epi16(halves, raised, halves, _mm512_set1_epi16(1 << 7))
        }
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
