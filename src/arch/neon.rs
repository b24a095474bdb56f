//! 128-bit vectors with NEON, on aarch64.
#![expect(unsafe_code, reason = "instructions that pulp does not wrap")]

use core::arch::aarch64::*;

use pulp::bytemuck::cast;

use super::lanes::{Lanes, operations};
use super::simd::{Simd, token};

token!(Neon, is_aarch64_feature_detected, neon: "neon");

type V = uint32x4_t;

impl Lanes for Neon {
    type Vector = V;
    type Mask = V;

    operations! {
        fn splat(self, value: u32) -> V = cast([value; 4]);
        fn add(self, a: V, b: V) -> V = self.neon.vaddq_u32(a, b);
        fn sub(self, a: V, b: V) -> V = self.neon.vsubq_u32(a, b);
        fn and(self, a: V, b: V) -> V = self.neon.vandq_u32(a, b);
        fn or(self, a: V, b: V) -> V = self.neon.vorrq_u32(a, b);
        fn min(self, a: V, b: V) -> V = cast(self.neon.vminq_s32(cast(a), cast(b)));
        fn max(self, a: V, b: V) -> V = cast(self.neon.vmaxq_s32(cast(a), cast(b)));
        fn min_unsigned(self, a: V, b: V) -> V = self.neon.vminq_u32(a, b);
        fn shl(self, a: V, bits: u32) -> V = self.shl_each(a, self.splat(bits));
        fn shr(self, a: V, bits: u32) -> V = self.shr_each(a, self.splat(bits));
        fn shl_each(self, a: V, bits: V) -> V = self.neon.vshlq_u32(a, cast(bits));
        fn shr_each(self, a: V, bits: V) -> V = self.shl_each(a, self.sub(self.splat(0), bits));
        fn int_to_float(self, a: V) -> V = cast(self.neon.vcvtq_f32_s32(cast(a)));
        fn eq(self, a: V, b: V) -> V = self.neon.vceqq_u32(a, b);
        fn gt(self, a: V, b: V) -> V = self.neon.vcgtq_s32(cast(a), cast(b));
        fn select(self, mask: V, set: V, clear: V) -> V = self.neon.vbslq_u32(mask, set, clear);
        fn either(self, a: V, b: V) -> V = self.or(a, b);
        fn both(self, a: V, b: V) -> V = self.and(a, b);
        fn count(self, mask: V) -> u32 = self.neon.vaddvq_u32(mask).wrapping_neg();
    }
}

impl Simd for Neon {
    const HAS_F16: bool = true;
    type Base = Self;
    type Lighter = Self;

    operations! {
        fn base(self) -> Self = self;
        fn lighter(self) -> Self = self;
        fn any(self, mask: V) -> bool =
            cast::<V, [u64; 2]>(self.neon.vpmaxq_u32(mask, mask))[0] != 0;
        fn repeat(self, bytes: [u8; 16]) -> V = cast(bytes);
        fn nonzero_halves(self, halves: V) -> V =
            cast(self.neon.vminq_u16(cast(halves), cast([1u16; 8])));
    }

    #[inline(always)]
    fn shuffle(self, bytes: V, indices: V) -> V {
        // SAFETY: `self` proves NEON.
        cast(unsafe { vqtbl1q_u8(cast(bytes), cast(indices)) })
    }

    #[inline(always)]
    fn spread_halves(self, halves: V) -> [V; 2] {
        let halves = cast(halves);
        // SAFETY: `self` proves NEON.
        unsafe { [vshll_n_u16::<16>(vget_low_u16(halves)), vshll_high_n_u16::<16>(halves)] }
    }

    #[inline(always)]
    fn split_halves(self, [a, b]: [V; 2]) -> [V; 2] {
        // SAFETY: `self` proves NEON.
        cast(unsafe { [vuzp2q_u16(cast(a), cast(b)), vuzp1q_u16(cast(a), cast(b))] })
    }

    #[inline(always)]
    fn split_words(self, [a, b]: [V; 2]) -> [V; 2] {
        // SAFETY: `self` proves NEON.
        unsafe { [vuzp2q_u32(a, b), vuzp1q_u32(a, b)] }
    }

    #[inline(always)]
    fn join_words(self, high: V, low: V) -> [V; 2] {
        // SAFETY: `self` proves NEON.
        unsafe { [vzip1q_u32(low, high), vzip2q_u32(low, high)] }
    }

    #[inline(always)]
    fn any_nan(self, [a, b]: [V; 2]) -> bool {
        // SAFETY: `self` proves NEON. FMAX returns a NaN if any operand is one.
        unsafe { vmaxvq_f32(vmaxq_f32(cast(a), cast(b))) }.is_nan()
    }

    #[inline(always)]
    fn f64_to_f32(self, [a, b]: [V; 2]) -> V {
        // SAFETY: `self` proves NEON.
        cast(unsafe { vcvt_high_f32_f64(vcvt_f32_f64(cast(a)), cast(b)) })
    }

    #[inline(always)]
    fn f32_to_f64(self, singles: V) -> [V; 2] {
        let singles = cast(singles);
        // SAFETY: `self` proves NEON.
        cast(unsafe { [vcvt_f64_f32(vget_low_f32(singles)), vcvt_high_f64_f32(singles)] })
    }

    #[inline(always)]
    fn f16_to_f32(self, halves: V) -> [V; 2] {
        // SAFETY: `self` proves NEON, which is all that these conversions need.
        cast(unsafe {
            let halves = vreinterpretq_f16_u32(halves);
            [vcvt_f32_f16(vget_low_f16(halves)), vcvt_f32_f16(vget_high_f16(halves))]
        })
    }

    #[inline(always)]
    fn f32_to_f16(self, [a, b]: [V; 2]) -> V {
        // SAFETY: `self` proves NEON, which is all that these conversions need.
        unsafe { vreinterpretq_u32_f16(vcombine_f16(vcvt_f16_f32(cast(a)), vcvt_f16_f32(cast(b)))) }
    }
}
