//! 512-bit vectors with AVX-512. pulp's wrappers for them would double its build time.

use core::mem::transmute;

use super::intrinsics::*;
use super::{Avx2, GROUP_HALVES, Sse4, dealing, f16_narrowing, opaque, shared_members};
use crate::arch::lanes::{Lanes, operations};
use crate::arch::simd::{F16Instructions, MaskedAccess, Simd, Unit, reversal};
use crate::arch::token::token;
use crate::types::options::Rounding;

token!(
    Avx512: ["avx512f", "avx512bw", "avx512dq", "avx512vl", "bmi2", "avx2", "fma", "f16c", "avx",
    "popcnt", "sse4.2", "sse4.1", "ssse3", "sse3", "sse2", "sse"];
);

type V = __m512i;

const EVEN_HALVES: [u16; 32] = [
    0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42, 44, 46, 48,
    50, 52, 54, 56, 58, 60, 62,
];

const TRANSPOSED: [u32; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];

opaque!(hide, V, "avx512f", zmm_reg);
opaque!(hide_quarter, __m128i, "avx512f", xmm_reg);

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

impl Avx512 {
    operations! {
        unsafe:
        fn opaque(self, a: V) -> V = hide(a);
        fn singles(self, a: V) -> __m512 = _mm512_castsi512_ps(a);
        fn lower(self, a: V) -> __m256i = _mm512_castsi512_si256(a);
        fn upper(self, a: V) -> __m256i = _mm512_extracti64x4_epi64::<1>(a);
        fn concat(self, lower: __m256i, upper: __m256i) -> V =
            _mm512_inserti64x4::<1>(_mm512_castsi256_si512(lower), upper);
        fn pick(self, a: V, b: V, indices: [u32; 16]) -> V =
            _mm512_permutex2var_epi32(a, transmute::<[u32; 16], V>(indices), b);
    }

    #[inline(always)]
    fn narrow<const ROUNDING: i32>(self, [a, b]: [V; 2]) -> V {
        let (a, b) = (self.singles(a), self.singles(b));
        // SAFETY: `self` proves the feature.
        unsafe { self.concat(_mm512_cvtps_ph::<ROUNDING>(a), _mm512_cvtps_ph::<ROUNDING>(b)) }
    }
}

impl Lanes for Avx512 {
    type Vector = V;
    type Mask = __mmask16;

    operations! {
        unsafe:
        fn splat(self, value: u32) -> V = _mm512_set1_epi32(value as i32);
        fn add(self, a: V, b: V) -> V = _mm512_add_epi32(a, b);
        fn sub(self, a: V, b: V) -> V = _mm512_sub_epi32(a, b);
        fn and(self, a: V, b: V) -> V = _mm512_and_epi32(a, b);
        fn or(self, a: V, b: V) -> V = _mm512_or_epi32(a, b);
        fn min(self, a: V, b: V) -> V = _mm512_min_epi32(a, b);
        fn max(self, a: V, b: V) -> V = _mm512_max_epi32(a, b);
        fn min_unsigned(self, a: V, b: V) -> V = _mm512_min_epu32(a, b);
        fn shl_each(self, a: V, bits: V) -> V = _mm512_sllv_epi32(a, bits);
        fn shr_each(self, a: V, bits: V) -> V = _mm512_srlv_epi32(a, bits);
        fn int_to_float(self, a: V) -> V = _mm512_castps_si512(_mm512_cvtepi32_ps(a));
        fn add_floats(self, a: V, b: V) -> V =
            _mm512_castps_si512(_mm512_add_ps(self.singles(a), self.singles(b)));
        fn eq(self, a: V, b: V) -> u16 = _mm512_cmpeq_epi32_mask(a, b);
        fn gt(self, a: V, b: V) -> u16 = _mm512_cmpgt_epi32_mask(a, b);
        fn select(self, mask: u16, set: V, clear: V) -> V = _mm512_mask_blend_epi32(mask, clear, set);
    }

    operations! {
        fn shl(self, a: V, bits: u32) -> V = self.shl_each(a, self.splat(bits));
        fn shr(self, a: V, bits: u32) -> V = self.shr_each(a, self.splat(bits));
        fn either(self, a: u16, b: u16) -> u16 = a | b;
        fn both(self, a: u16, b: u16) -> u16 = a & b;
        fn count(self, mask: u16) -> u32 = mask.count_ones();
    }
}

// SAFETY: the vector is 64 plain bytes.
unsafe impl Simd for Avx512 {
    type Masks = Self;
    type F16 = Self;
    type Lighter = Avx2;
    type Narrowest = Sse4;
    /// A vector holds two tables as they are, and one instruction looks up half of the indices.
    const DEALS_ALL_INDICES: bool = true;

    shared_members!(_mm512_stream_si512);

    #[inline(always)]
    fn lighter(self) -> Avx2 {
        // SAFETY: this token lists every feature of that one.
        unsafe { Avx2::new_unchecked() }
    }

    operations! {
        fn narrowest(self) -> Sse4 = self.lighter().narrowest();
        fn any(self, mask: u16) -> bool = mask != 0;
        fn split_halves(self, [a, b]: [V; 2]) -> [V; 2] = {
            let group = self.opaque(self.repeat(GROUP_HALVES));
            let (a, b) = (self.shuffle(a, group), self.shuffle(b, group));
            [
                self.pick(a, b, [0, 1, 4, 5, 8, 9, 12, 13, 16, 17, 20, 21, 24, 25, 28, 29]),
                self.pick(a, b, [2, 3, 6, 7, 10, 11, 14, 15, 18, 19, 22, 23, 26, 27, 30, 31]),
            ]
        };
        fn before_interleaving(self, bytes: V, width: usize) -> V = {
            let pairs = [0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15];
            self.pick(bytes, bytes, if width == 2 { pairs } else { TRANSPOSED })
        };
        fn after_packing(self, bytes: V, width: usize) -> V = {
            let pairs = [0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15];
            self.pick(bytes, bytes, if width == 2 { pairs } else { TRANSPOSED })
        };
        fn after_interleaving(self, [a, b]: [V; 2]) -> [V; 2] = [
            self.pick(a, b, [0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23]),
            self.pick(a, b, [8, 9, 10, 11, 24, 25, 26, 27, 12, 13, 14, 15, 28, 29, 30, 31]),
        ];
        fn tables(self, entries: [V; 2], _: usize) -> [V; 2] = entries;
        fn split_words(self, [a, b]: [V; 2]) -> [V; 2] = [
            self.pick(a, b, [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31]),
            self.pick(a, b, [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]),
        ];
        fn join_words(self, high: V, low: V) -> [V; 2] = [
            self.pick(low, high, [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23]),
            self.pick(low, high, [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31]),
        ];
    }

    operations! {
        unsafe:
        fn repeat(self, bytes: [u8; 16]) -> V = transmute::<[[u8; 16]; 4], V>([bytes; 4]);
        // Hidden, the constant stays at 16 bytes. Those of 64 share one section, which every program
        // that calls any kernel links whole.
        fn reversal(self, width: usize) -> V =
            _mm512_broadcast_i32x4(hide_quarter(transmute::<[u8; 16], __m128i>(reversal(width))));
        fn shuffle(self, bytes: V, indices: V) -> V = _mm512_shuffle_epi8(bytes, indices);
        fn spread_halves(self, halves: V) -> [V; 2] = [
            self.shl(_mm512_cvtepu16_epi32(self.lower(halves)), 16),
            self.shl(_mm512_cvtepu16_epi32(self.upper(halves)), 16),
        ];
        fn xor(self, a: V, b: V) -> V = _mm512_xor_si512(a, b);
        fn nonzero_halves(self, halves: V) -> V =
            _mm512_min_epu16(halves, self.opaque(self.splat(0x0001_0001)));
        fn split_halves_briefly(self, [a, b]: [V; 2]) -> [V; 2] = {
            let even = transmute::<[u16; 32], V>(EVEN_HALVES);
            let odd = self.add(even, self.splat(0x0001_0001));
            let (odd, even) = (self.opaque(odd), self.opaque(even));
            [_mm512_permutex2var_epi16(a, odd, b), _mm512_permutex2var_epi16(a, even, b)]
        };
        fn count_nonzero(self, [a, b]: [V; 2]) -> u32 =
            self.count_nonzero_halves(self.opaque(_mm512_packs_epi32(a, b)));
        fn count_nonzero_halves(self, halves: V) -> u32 =
            _mm512_test_epi16_mask(halves, halves).count_ones();
        fn any_negative_half(self, halves: V) -> bool =
            _mm512_test_epi32_mask(halves, self.splat(0x8000_8000)) != 0;
        fn average_halves(self, a: V, b: V) -> V = _mm512_avg_epu16(a, b);
        fn add_halves(self, a: V, b: V) -> V = _mm512_add_epi16(a, b);
        fn saturating_sub_halves(self, a: V, b: V) -> V = _mm512_subs_epu16(a, b);
        fn pack_halves(self, [a, b]: [V; 2]) -> V = _mm512_packs_epi16(a, b);
        fn count_negative_bytes(self, bytes: V) -> u32 = _mm512_movepi8_mask(bytes).count_ones();
        fn add_bytes(self, a: V, b: V) -> V = _mm512_add_epi8(a, b);
        fn min_bytes(self, a: V, b: V) -> V = _mm512_min_epu8(a, b);
        fn any_negative_byte(self, bytes: V) -> bool = _mm512_movepi8_mask(bytes) != 0;
        fn interleave(self, a: V, b: V, bytes: usize) -> [V; 2] = match bytes {
            1 => [_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)],
            2 => [_mm512_unpacklo_epi16(a, b), _mm512_unpackhi_epi16(a, b)],
            4 => [_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b)],
            _ => [_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b)],
        };
        fn interleave_with_zeros(self, halves: V) -> [V; 2] =
            [_mm512_unpacklo_epi16(self.splat(0), halves), _mm512_unpackhi_epi16(self.splat(0), halves)];
        fn low_bytes(self, [a, b, c, d]: [V; 4]) -> V = {
            let byte = self.opaque(self.splat(0xFF));
            let first = _mm512_packs_epi32(self.and(a, byte), self.and(b, byte));
            let second = _mm512_packs_epi32(self.and(c, byte), self.and(d, byte));
            _mm512_packus_epi16(first, second)
        };
        fn pack_words(self, [a, b]: [V; 2]) -> V = _mm512_packs_epi32(a, b);
        fn look_up(self, tables: [V; 2], count: usize, [indices, signs]: [V; 2]) -> [V; 2] = {
            // Bit 4 of an index picks the second table of a vector.
            const SECOND: u64 = 0x1010_1010_1010_1010;
            let second = transmute::<[u64; 8], V>(match count {
                1 => [0; 8],
                2 => [0, SECOND, 0, SECOND, 0, SECOND, 0, SECOND],
                _ => [0, 0, 0, 0, SECOND, SECOND, SECOND, SECOND],
            });
            let mut results = self.interleave_bytes(self.or(indices, second), signs);
            for (half, result) in results.iter_mut().enumerate() {
                let entries = _mm512_permutexvar_epi16(*result, tables[half * count / 4]);
                *result = self.xor(entries, self.and(*result, self.splat(0x8000_8000)));
            }
            results
        };
        fn save_table(self, [table, _]: [V; 2]) -> [[u8; 16]; 2] = transmute::<__m256i, [[u8; 16]; 2]>(self.lower(table));
        fn load_tables(self, saved: [&[[u8; 16]; 2]; 4], count: usize) -> [V; 2] = {
            let [a, b, c, d] = transmute::<[[[u8; 16]; 2]; 4], [__m256i; 4]>([*saved[0], *saved[1], *saved[2], *saved[3]]);
            if count == 4 { [self.concat(a, b), self.concat(c, d)] } else { [self.concat(a, c); 2] }
        };
        fn deal_front(self, bytes: V, width: usize) -> V = {
            let picks = transmute::<[u8; 32], __m256i>(const { dealing::<32>(2) }[width / 2 % 3]);
            _mm512_permutexvar_epi16(_mm512_cvtepu8_epi16(picks), bytes)
        };
        fn pack_unsigned(self, [a, b]: [V; 2], bits: usize) -> V =
            if bits == 8 { _mm512_packus_epi16(a, b) } else { _mm512_packus_epi32(a, b) };
        fn min_halves(self, a: V, b: V) -> V = _mm512_min_epi16(a, b);
        fn max_halves(self, a: V, b: V) -> V = _mm512_max_epi16(a, b);
        fn float_to_int(self, a: V) -> V = _mm512_cvtps_epi32(self.singles(a));
        fn divide_quickly(self, a: V, [b, reciprocal]: [V; 2]) -> V = {
            let product = self.singles(self.multiply_floats(a, reciprocal));
            let excess = _mm512_fmsub_ps(product, self.singles(b), self.singles(a));
            _mm512_castps_si512(_mm512_fnmadd_ps(excess, self.singles(reciprocal), product))
        };
        fn widen_bytes(self, bytes: [u8; 16]) -> V = hide(_mm512_cvtepu8_epi32(transmute::<[u8; 16], __m128i>(bytes)));
        fn add_exact_product(self, sum: V, [a, b]: [V; 2]) -> V =
            _mm512_castps_si512(_mm512_fmadd_ps(self.singles(a), self.singles(b), self.singles(sum)));
        fn pick_level(self, table: &[i8; 16], indices: V) -> V = {
            let levels = self.int_to_float(_mm512_cvtepi8_epi32(transmute::<[i8; 16], __m128i>(*table)));
            _mm512_permutexvar_epi32(indices, levels)
        };
        fn subtract_floats(self, a: V, b: V) -> V = _mm512_castps_si512(_mm512_sub_ps(self.singles(a), self.singles(b)));
        fn min_floats(self, a: V, b: V) -> V = _mm512_castps_si512(_mm512_min_ps(self.singles(a), self.singles(b)));
        fn max_floats(self, a: V, b: V) -> V = _mm512_castps_si512(_mm512_max_ps(self.singles(a), self.singles(b)));
        fn gt_floats(self, a: V, b: V) -> u16 = _mm512_cmp_ps_mask::<_CMP_GT_OQ>(self.singles(a), self.singles(b));
        fn multiply_floats(self, a: V, b: V) -> V =
            _mm512_castps_si512(_mm512_mul_ps(self.singles(a), self.singles(b)));
        fn divide_floats(self, a: V, b: V) -> V =
            _mm512_castps_si512(_mm512_div_ps(self.singles(a), self.singles(b)));
        fn any_nan(self, [a, b]: [V; 2]) -> bool = {
            let nans = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(self.singles(a), self.singles(b));
            align_branch_on(nans);
            nans != 0
        };
        fn f64_to_f32(self, [a, b]: [V; 2]) -> V = self.concat(
            _mm256_castps_si256(_mm512_cvtpd_ps(_mm512_castsi512_pd(a))),
            _mm256_castps_si256(_mm512_cvtpd_ps(_mm512_castsi512_pd(b))),
        );
        fn f32_to_f64(self, singles: V) -> [V; 2] = [
            _mm512_castpd_si512(_mm512_cvtps_pd(_mm256_castsi256_ps(self.lower(singles)))),
            _mm512_castpd_si512(_mm512_cvtps_pd(_mm256_castsi256_ps(self.upper(singles)))),
        ];
    }
}

impl MaskedAccess<Self> for Avx512 {
    #[inline(always)]
    unsafe fn load_masked(self, from: *const u8, unit: Unit, mask: u64) -> V {
        // SAFETY: the caller's promise; masked-off bytes are not accessed.
        unsafe {
            match unit {
                Unit::Byte => _mm512_maskz_loadu_epi8(mask, from.cast()),
                Unit::Half => _mm512_maskz_loadu_epi16(mask as u32, from.cast()),
                Unit::Word => _mm512_maskz_loadu_epi32(mask as u16, from.cast()),
                Unit::Double => _mm512_maskz_loadu_epi64(mask as u8, from.cast()),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_masked(self, to: *mut u8, unit: Unit, mask: u64, vector: V) {
        // SAFETY: the caller's promise; masked-off bytes are not accessed.
        unsafe {
            match unit {
                Unit::Byte => _mm512_mask_storeu_epi8(to.cast(), mask, vector),
                Unit::Half => _mm512_mask_storeu_epi16(to.cast(), mask as u32, vector),
                Unit::Word => _mm512_mask_storeu_epi32(to.cast(), mask as u16, vector),
                Unit::Double => _mm512_mask_storeu_epi64(to.cast(), mask as u8, vector),
            }
        }
    }
}

impl F16Instructions<Self> for Avx512 {
    operations! {
        unsafe:
        fn f16_to_f32(self, halves: V) -> [V; 2] = [
            _mm512_castps_si512(_mm512_cvtph_ps(self.lower(halves))),
            _mm512_castps_si512(_mm512_cvtph_ps(self.upper(halves))),
        ];
    }

    f16_narrowing!();
}
