//! 512-bit vectors with AVX-512, with and without its bf16 instruction.

use pulp::bytemuck::cast;
use pulp::core_arch::x86::{Avx512bw, Avx512f};

use super::intrinsics::*;
use super::{Avx2, GROUP_HALVES, cache_control, opaque};
use crate::arch::lanes::{Lanes, operations};
use crate::arch::simd::{Simd, Token, token};

macro_rules! avx512_token {
    ($name:ident $(, $field:ident: $feature:tt)*) => {
        token!(
            $name, is_x86_feature_detected, $($field: $feature,)*
            f: "avx512f", bw: "avx512bw", dq: "avx512dq", vl: "avx512vl", bmi2: "bmi2",
            avx2: "avx2", fma: "fma", f16c: "f16c", avx: "avx", popcnt: "popcnt", sse42: "sse4.2",
            sse41: "sse4.1", ssse3: "ssse3", sse3: "sse3", sse2: "sse2", sse: "sse",
        );
    };
}
avx512_token!(Avx512);
avx512_token!(Avx512Bf16, bf16: "avx512bf16");

type V = __m512i;

opaque!(hide, "avx512f", zmm_reg);

/// Keeps the 10 bytes of test and jump that follow off a 32-byte boundary. Skylake and Cascade Lake
/// do not cache the decoded form of a jump there, which costs the bf16 loop a fifth of its speed.
#[inline]
#[target_feature(enable = "avx512f")]
fn align_branch_on(mask: __mmask16) {
    // SAFETY: the assembly is at most padding.
    unsafe {
        core::arch::asm!(".p2align 5, , 10 /* {} */", in(kreg) mask, options(nomem, nostack, preserves_flags));
    }
}

/// What the two backends share.
pub(crate) trait Avx512Family: Token {
    const BF16: bool = false;

    fn foundation(self) -> Avx512;
    fn narrow_to_bf16(self, _singles: V) -> __m256i {
        unreachable!()
    }

    operations! {
        fn f(self) -> Avx512f = self.foundation().f;
        fn bw(self) -> Avx512bw = self.foundation().bw;
        fn lower(self, a: V) -> __m256i = self.f()._mm512_castsi512_si256(a);
        fn upper(self, a: V) -> __m256i = self.f()._mm512_extracti64x4_epi64::<1>(a);
        fn concat(self, lower: __m256i, upper: __m256i) -> V =
            self.f()._mm512_inserti64x4::<1>(self.f()._mm512_castsi256_si512(lower), upper);
        fn pick(self, a: V, b: V, indices: [u32; 16]) -> V =
            self.f()._mm512_permutex2var_epi32(a, cast(indices), b);
    }

    #[inline(always)]
    fn opaque(self, vector: V) -> V {
        // SAFETY: `self` proves the feature.
        unsafe { hide(vector) }
    }
}

impl Avx512Family for Avx512 {
    operations! {
        fn foundation(self) -> Avx512 = self;
    }
}

impl Avx512Family for Avx512Bf16 {
    const BF16: bool = true;

    #[inline(always)]
    fn foundation(self) -> Avx512 {
        // SAFETY: this token lists every feature of that one.
        unsafe { Avx512::assume_available() }
    }

    // The one-source instruction: Bochs, which tests this backend on other hosts, gets the
    // two-source one wrong.
    #[inline(always)]
    fn narrow_to_bf16(self, singles: V) -> __m256i {
        // SAFETY: `self` proves AVX-512 BF16, and both types are 32 plain bytes.
        unsafe { core::mem::transmute::<__m256bh, __m256i>(_mm512_cvtneps_pbh(cast(singles))) }
    }
}

impl<T: Avx512Family> Lanes for T {
    type Vector = V;
    type Mask = __mmask16;

    operations! {
        fn splat(self, value: u32) -> V = self.f()._mm512_set1_epi32(value as i32);
        fn add(self, a: V, b: V) -> V = self.f()._mm512_add_epi32(a, b);
        fn sub(self, a: V, b: V) -> V = self.f()._mm512_sub_epi32(a, b);
        fn and(self, a: V, b: V) -> V = self.f()._mm512_and_epi32(a, b);
        fn or(self, a: V, b: V) -> V = self.f()._mm512_or_epi32(a, b);
        fn min(self, a: V, b: V) -> V = self.f()._mm512_min_epi32(a, b);
        fn max(self, a: V, b: V) -> V = self.f()._mm512_max_epi32(a, b);
        fn min_unsigned(self, a: V, b: V) -> V = self.f()._mm512_min_epu32(a, b);
        fn shl(self, a: V, bits: u32) -> V = self.shl_each(a, self.splat(bits));
        fn shr(self, a: V, bits: u32) -> V = self.shr_each(a, self.splat(bits));
        fn shl_each(self, a: V, bits: V) -> V = self.f()._mm512_sllv_epi32(a, bits);
        fn shr_each(self, a: V, bits: V) -> V = self.f()._mm512_srlv_epi32(a, bits);
        fn int_to_float(self, a: V) -> V = cast(self.f()._mm512_cvtepi32_ps(a));
        fn eq(self, a: V, b: V) -> u16 = self.f()._mm512_cmpeq_epi32_mask(a, b);
        fn gt(self, a: V, b: V) -> u16 = self.f()._mm512_cmpgt_epi32_mask(a, b);
        fn select(self, mask: u16, set: V, clear: V) -> V =
            self.f()._mm512_mask_blend_epi32(mask, clear, set);
        fn either(self, a: u16, b: u16) -> u16 = a | b;
        fn both(self, a: u16, b: u16) -> u16 = a & b;
        fn count(self, mask: u16) -> u32 = mask.count_ones();
    }
}

impl<T: Avx512Family> Simd for T {
    const HAS_MASKED_ACCESS: bool = true;
    const HAS_F16: bool = true;
    const HAS_BF16: bool = T::BF16;
    // Both are traits of Skylake, which CPUs with the bf16 instruction have outgrown.
    const LOWERS_CLOCK: bool = !T::BF16;
    const STREAMS_SLOWLY: bool = !T::BF16;
    type Base = Avx512;
    type Lighter = Avx2;

    cache_control!(_mm512_stream_si512);

    #[inline(always)]
    fn lighter(self) -> Avx2 {
        // SAFETY: these tokens list every feature of that one.
        unsafe { Avx2::assume_available() }
    }

    #[inline(always)]
    fn any_nan(self, [a, b]: [V; 2]) -> bool {
        let nans = self.f()._mm512_cmp_ps_mask::<_CMP_UNORD_Q>(cast(a), cast(b));
        if !T::BF16 {
            // SAFETY: `self` proves the feature.
            unsafe { align_branch_on(nans) };
        }
        nans != 0
    }

    #[inline(always)]
    unsafe fn load_masked(self, from: *const u8, unit: usize, mask: u64) -> V {
        // SAFETY: the caller's promise; masked-off bytes are not accessed.
        unsafe {
            match unit {
                2 => self.bw()._mm512_maskz_loadu_epi16(mask as u32, from.cast()),
                4 => self.f()._mm512_maskz_loadu_epi32(mask as u16, from.cast()),
                _ => self.f()._mm512_maskz_loadu_epi64(mask as u8, from.cast()),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_masked(self, to: *mut u8, unit: usize, mask: u64, vector: V) {
        // SAFETY: the caller's promise; masked-off bytes are not accessed.
        unsafe {
            match unit {
                2 => self.bw()._mm512_mask_storeu_epi16(to.cast(), mask as u32, vector),
                4 => self.f()._mm512_mask_storeu_epi32(to.cast(), mask as u16, vector),
                _ => self.f()._mm512_mask_storeu_epi64(to.cast(), mask as u8, vector),
            }
        }
    }

    operations! {
        fn base(self) -> Avx512 = self.foundation();
        fn any(self, mask: u16) -> bool = mask != 0;
        fn repeat(self, bytes: [u8; 16]) -> V = cast([bytes; 4]);
        fn shuffle(self, bytes: V, indices: V) -> V = self.bw()._mm512_shuffle_epi8(bytes, indices);
        fn spread_halves(self, halves: V) -> [V; 2] = [
            self.shl(self.f()._mm512_cvtepu16_epi32(self.lower(halves)), 16),
            self.shl(self.f()._mm512_cvtepu16_epi32(self.upper(halves)), 16),
        ];
        fn split_halves(self, [a, b]: [V; 2]) -> [V; 2] = {
            let group = self.opaque(self.repeat(GROUP_HALVES));
            let (a, b) = (self.shuffle(a, group), self.shuffle(b, group));
            [
                self.pick(a, b, [0, 1, 4, 5, 8, 9, 12, 13, 16, 17, 20, 21, 24, 25, 28, 29]),
                self.pick(a, b, [2, 3, 6, 7, 10, 11, 14, 15, 18, 19, 22, 23, 26, 27, 30, 31]),
            ]
        };
        fn nonzero_halves(self, halves: V) -> V =
            self.bw()._mm512_min_epu16(halves, self.opaque(self.splat(0x0001_0001)));
        fn split_words(self, [a, b]: [V; 2]) -> [V; 2] = [
            self.pick(a, b, [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31]),
            self.pick(a, b, [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]),
        ];
        fn join_words(self, high: V, low: V) -> [V; 2] = [
            self.pick(low, high, [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23]),
            self.pick(low, high, [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31]),
        ];
        fn f64_to_f32(self, [a, b]: [V; 2]) -> V = self.concat(
            cast(self.f()._mm512_cvtpd_ps(cast(a))),
            cast(self.f()._mm512_cvtpd_ps(cast(b))),
        );
        fn f32_to_f64(self, singles: V) -> [V; 2] = [
            cast(self.f()._mm512_cvtps_pd(cast(self.lower(singles)))),
            cast(self.f()._mm512_cvtps_pd(cast(self.upper(singles)))),
        ];
        fn f16_to_f32(self, halves: V) -> [V; 2] = [
            cast(self.f()._mm512_cvtph_ps(self.lower(halves))),
            cast(self.f()._mm512_cvtph_ps(self.upper(halves))),
        ];
        fn f32_to_f16(self, [a, b]: [V; 2]) -> V = self.concat(
            self.f()._mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(a)),
            self.f()._mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(b)),
        );
        fn f32_to_bf16_flushing(self, [a, b]: [V; 2]) -> V =
            self.concat(self.narrow_to_bf16(a), self.narrow_to_bf16(b));
    }
}
