//! NEON with its bf16 instruction: Graviton 3, Grace, and Apple's M2 onward.
#![expect(unsafe_code, reason = "an instruction that has no stable intrinsic")]

use core::arch::aarch64::uint32x4_t;

use super::Neon;
use super::simd::{Bf16Instruction, Simd};
use super::token::{Detect, require};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NeonBf16(Neon);

impl Detect for NeonBf16 {
    #[inline]
    fn detect() -> Result<Self, &'static str> {
        require!("bf16");
        Neon::detect().map(Self)
    }
}

impl Bf16Instruction for NeonBf16 {
    type Lanes = Neon;

    #[inline(always)]
    fn lanes(self) -> Neon {
        self.0
    }

    #[inline(always)]
    fn keeps_subnormals(self) -> bool {
        !self.0.flushes()
    }

    #[inline(always)]
    fn normal_to_bf16(self, [a, b]: [uint32x4_t; 2]) -> uint32x4_t {
        let halves;
        // SAFETY: `self` proves the feature, and only these registers are touched.
        unsafe {
            core::arch::asm!(
                ".arch_extension bf16",
                "bfcvtn {0:v}.4h, {1:v}.4s",
                "bfcvtn2 {0:v}.8h, {2:v}.4s",
                out(vreg) halves,
                in(vreg) a,
                in(vreg) b,
                options(pure, nomem, nostack),
            );
        }
        halves
    }
}
