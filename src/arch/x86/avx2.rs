//! 256-bit vectors with AVX2, FMA and F16C.

use pulp::bytemuck::cast;
use pulp::core_arch::x86 as wrappers;

use super::intrinsics::*;
use super::{GROUP_BYTES, GROUP_HALVES, Sse4, dealing, f16_narrowing, opaque, shared_members};
use crate::arch::lanes::{Lanes, operations};
use crate::arch::simd::{Absent, F16Instructions, Simd};
use crate::arch::token::token;
use crate::types::options::Rounding;

token!(
    Avx2: ["f16c", "popcnt", "sse4.2", "sse4.1", "ssse3", "sse3", "sse2", "sse"];
    avx2: wrappers::Avx2 = "avx2", avx: wrappers::Avx = "avx", fma: wrappers::Fma = "fma",
);

type V = __m256i;

opaque!(hide, V, "avx", ymm_reg);
opaque!(hide_half, __m128i, "avx", xmm_reg);

impl Avx2 {
    /// Hidden, the results are not stored by the conversion itself, which Zen does at half the speed.
    #[inline(always)]
    fn narrow<const ROUNDING: i32>(self, [a, b]: [V; 2]) -> V {
        // SAFETY: `self` proves F16C.
        unsafe {
            let (a, b) =
                (_mm256_cvtps_ph::<ROUNDING>(cast(a)), _mm256_cvtps_ph::<ROUNDING>(cast(b)));
            self.concat(hide_half(a), hide_half(b))
        }
    }

    operations! {
        unsafe:
        fn opaque(self, vector: V) -> V = hide(vector);
    }

    operations! {
        fn lower(self, a: V) -> __m128i = self.avx._mm256_castsi256_si128(a);
        fn upper(self, a: V) -> __m128i = self.avx2._mm256_extracti128_si256::<1>(a);
        fn concat(self, lower: __m128i, upper: __m128i) -> V =
            self.avx._mm256_set_m128i(upper, lower);
        fn pick(self, a: V, indices: [u32; 8]) -> V =
            self.avx2._mm256_permutevar8x32_epi32(a, cast(indices));
        // AVX2 interleaves within each 128 bits, which leaves the two middle quarters exchanged.
        fn exchange_middle(self, a: V) -> V = self.avx2._mm256_permute4x64_epi64::<0b11_01_10_00>(a);
    }
}

impl Lanes for Avx2 {
    type Vector = V;
    type Mask = V;

    operations! {
        fn splat(self, value: u32) -> V = self.avx._mm256_set1_epi32(value as i32);
        fn add(self, a: V, b: V) -> V = self.avx2._mm256_add_epi32(a, b);
        fn sub(self, a: V, b: V) -> V = self.avx2._mm256_sub_epi32(a, b);
        fn and(self, a: V, b: V) -> V = self.avx2._mm256_and_si256(a, b);
        fn or(self, a: V, b: V) -> V = self.avx2._mm256_or_si256(a, b);
        fn min(self, a: V, b: V) -> V = self.avx2._mm256_min_epi32(a, b);
        fn max(self, a: V, b: V) -> V = self.avx2._mm256_max_epi32(a, b);
        fn min_unsigned(self, a: V, b: V) -> V = self.avx2._mm256_min_epu32(a, b);
        fn shl(self, a: V, bits: u32) -> V = self.shl_each(a, self.splat(bits));
        fn shr(self, a: V, bits: u32) -> V = self.shr_each(a, self.splat(bits));
        fn shl_each(self, a: V, bits: V) -> V = self.avx2._mm256_sllv_epi32(a, bits);
        fn shr_each(self, a: V, bits: V) -> V = self.avx2._mm256_srlv_epi32(a, bits);
        fn int_to_float(self, a: V) -> V = cast(self.avx._mm256_cvtepi32_ps(a));
        fn add_floats(self, a: V, b: V) -> V = cast(self.avx._mm256_add_ps(cast(a), cast(b)));
        fn eq(self, a: V, b: V) -> V = self.avx2._mm256_cmpeq_epi32(a, b);
        fn gt(self, a: V, b: V) -> V = self.avx2._mm256_cmpgt_epi32(a, b);
        fn select(self, mask: V, set: V, clear: V) -> V =
            cast(self.avx._mm256_blendv_ps(cast(clear), cast(set), cast(mask)));
        fn either(self, a: V, b: V) -> V = self.or(a, b);
        fn both(self, a: V, b: V) -> V = self.and(a, b);
        fn count(self, mask: V) -> u32 = self.avx._mm256_movemask_ps(cast(mask)).count_ones();
    }
}

// SAFETY: the vector is 32 plain bytes.
unsafe impl Simd for Avx2 {
    type Masks = Absent;
    type F16 = Self;
    type Lighter = Self;
    type Narrowest = Sse4;

    shared_members!(_mm256_stream_si256);

    #[inline(always)]
    fn narrowest(self) -> Sse4 {
        // SAFETY: this token lists every feature of that one.
        unsafe { Sse4::new_unchecked() }
    }

    operations! {
        fn lighter(self) -> Self = self;
        fn any(self, mask: V) -> bool = self.avx._mm256_movemask_ps(cast(mask)) != 0;
        fn repeat(self, bytes: [u8; 16]) -> V = cast([bytes; 2]);
        fn shuffle(self, bytes: V, indices: V) -> V = self.avx2._mm256_shuffle_epi8(bytes, indices);
        fn spread_halves(self, halves: V) -> [V; 2] = [
            self.shl(self.avx2._mm256_cvtepu16_epi32(self.lower(halves)), 16),
            self.shl(self.avx2._mm256_cvtepu16_epi32(self.upper(halves)), 16),
        ];
        fn split_halves(self, [a, b]: [V; 2]) -> [V; 2] = {
            let group = self.opaque(self.repeat(GROUP_HALVES));
            let (a, b) = (self.shuffle(a, group), self.shuffle(b, group));
            [self.avx2._mm256_unpacklo_epi64(a, b), self.avx2._mm256_unpackhi_epi64(a, b)]
        };
        fn order_halves(self, halves: V) -> V = self.exchange_middle(halves);
        fn xor(self, a: V, b: V) -> V = self.avx2._mm256_xor_si256(a, b);
        fn nonzero_halves(self, halves: V) -> V =
            self.avx2._mm256_min_epu16(halves, self.opaque(self.splat(0x0001_0001)));
        fn count_nonzero(self, [a, b]: [V; 2]) -> u32 =
            self.count_nonzero_halves(self.opaque(self.avx2._mm256_packs_epi32(a, b)));
        fn count_nonzero_halves(self, halves: V) -> u32 = {
            let zeros = self.opaque(self.avx2._mm256_cmpeq_epi16(halves, self.splat(0)));
            16 - self.avx2._mm256_movemask_epi8(zeros).count_ones() / 2
        };
        fn any_negative_half(self, halves: V) -> bool =
            self.avx2._mm256_movemask_epi8(halves) as u32 & 0xAAAA_AAAA != 0;
        fn average_halves(self, a: V, b: V) -> V = self.avx2._mm256_avg_epu16(a, b);
        fn add_halves(self, a: V, b: V) -> V = self.avx2._mm256_add_epi16(a, b);
        fn saturating_sub_halves(self, a: V, b: V) -> V = self.avx2._mm256_subs_epu16(a, b);
        fn pack_halves(self, [a, b]: [V; 2]) -> V = self.avx2._mm256_packs_epi16(a, b);
        fn count_negative_bytes(self, bytes: V) -> u32 = self.avx2._mm256_movemask_epi8(bytes).count_ones();
        fn add_bytes(self, a: V, b: V) -> V = self.avx2._mm256_add_epi8(a, b);
        fn min_bytes(self, a: V, b: V) -> V = self.avx2._mm256_min_epu8(a, b);
        fn any_negative_byte(self, bytes: V) -> bool = self.avx2._mm256_movemask_epi8(bytes) != 0;
        fn interleave(self, a: V, b: V, bytes: usize) -> [V; 2] = match bytes {
            1 => [self.avx2._mm256_unpacklo_epi8(a, b), self.avx2._mm256_unpackhi_epi8(a, b)],
            2 => [self.avx2._mm256_unpacklo_epi16(a, b), self.avx2._mm256_unpackhi_epi16(a, b)],
            4 => [self.avx2._mm256_unpacklo_epi32(a, b), self.avx2._mm256_unpackhi_epi32(a, b)],
            _ => [self.avx2._mm256_unpacklo_epi64(a, b), self.avx2._mm256_unpackhi_epi64(a, b)],
        };
        fn low_bytes(self, [a, b, c, d]: [V; 4]) -> V = {
            let byte = self.opaque(self.splat(0xFF));
            let first = self.avx2._mm256_packs_epi32(self.and(a, byte), self.and(b, byte));
            let second = self.avx2._mm256_packs_epi32(self.and(c, byte), self.and(d, byte));
            self.avx2._mm256_packus_epi16(first, second)
        };
        fn pack_words(self, [a, b]: [V; 2]) -> V = self.avx2._mm256_packs_epi32(a, b);
        fn deal_front(self, bytes: V, width: usize) -> V = {
            let picks = self.opaque(cast(const { dealing::<32>(1) }[width / 2 % 3]));
            self.shuffle(self.concat(self.lower(bytes), self.lower(bytes)), picks)
        };
        fn save_table(self, [low, high]: [V; 2]) -> [[u8; 16]; 2] = cast([self.lower(low), self.lower(high)]);
        fn load_tables(self, [a, b, ..]: [&[[u8; 16]; 2]; 4], _: usize) -> [V; 2] =
            [self.concat(cast(a[0]), cast(b[0])), self.concat(cast(a[1]), cast(b[1]))];
        fn tables(self, [a, b]: [V; 2], count: usize) -> [V; 2] = {
            let group = self.opaque(self.repeat(GROUP_BYTES));
            let (a, b) = (self.shuffle(a, group), self.shuffle(b, group));
            let [low, high] = self.interleave(a, if count == 1 { a } else { b }, 8);
            [self.exchange_middle(low), self.exchange_middle(high)]
        };
        fn after_interleaving(self, [a, b]: [V; 2]) -> [V; 2] =
            [self.avx2._mm256_permute2x128_si256::<0x20>(a, b), self.avx2._mm256_permute2x128_si256::<0x31>(a, b)];
        fn pack_unsigned(self, [a, b]: [V; 2], bits: usize) -> V =
            if bits == 8 { self.avx2._mm256_packus_epi16(a, b) } else { self.avx2._mm256_packus_epi32(a, b) };
        fn min_halves(self, a: V, b: V) -> V = self.avx2._mm256_min_epi16(a, b);
        fn max_halves(self, a: V, b: V) -> V = self.avx2._mm256_max_epi16(a, b);
        fn float_to_int(self, a: V) -> V = self.avx._mm256_cvtps_epi32(cast(a));
        fn divide_quickly(self, a: V, [b, reciprocal]: [V; 2]) -> V = {
            let product = cast(self.multiply_floats(a, reciprocal));
            let excess = self.fma._mm256_fmsub_ps(product, cast(b), cast(a));
            cast(self.fma._mm256_fnmadd_ps(excess, cast(reciprocal), product))
        };
        fn before_interleaving(self, bytes: V, width: usize) -> V =
            if width == 2 { self.exchange_middle(bytes) } else { self.pick(bytes, [0, 2, 4, 6, 1, 3, 5, 7]) };
        fn after_packing(self, bytes: V, width: usize) -> V =
            if width == 2 { self.exchange_middle(bytes) } else { self.pick(bytes, [0, 4, 1, 5, 2, 6, 3, 7]) };
        fn interleave_with_zeros(self, halves: V) -> [V; 2] = [
            self.avx2._mm256_unpacklo_epi16(self.splat(0), halves),
            self.avx2._mm256_unpackhi_epi16(self.splat(0), halves),
        ];
        fn widen_bytes(self, bytes: [u8; 16]) -> V = self.opaque(self.avx2._mm256_cvtepu8_epi32(cast(bytes)));
        fn add_exact_product(self, sum: V, [a, b]: [V; 2]) -> V = cast(self.fma._mm256_fmadd_ps(cast(a), cast(b), cast(sum)));
        fn subtract_floats(self, a: V, b: V) -> V = cast(self.avx._mm256_sub_ps(cast(a), cast(b)));
        fn min_floats(self, a: V, b: V) -> V = cast(self.avx._mm256_min_ps(cast(a), cast(b)));
        fn max_floats(self, a: V, b: V) -> V = cast(self.avx._mm256_max_ps(cast(a), cast(b)));
        fn gt_floats(self, a: V, b: V) -> V = cast(self.avx._mm256_cmp_ps::<_CMP_GT_OQ>(cast(a), cast(b)));
        fn multiply_floats(self, a: V, b: V) -> V = cast(self.avx._mm256_mul_ps(cast(a), cast(b)));
        fn divide_floats(self, a: V, b: V) -> V = cast(self.avx._mm256_div_ps(cast(a), cast(b)));
        fn split_words(self, [a, b]: [V; 2]) -> [V; 2] = [
            self.exchange_middle(cast(self.avx._mm256_shuffle_ps::<0b11_01_11_01>(cast(a), cast(b)))),
            self.exchange_middle(cast(self.avx._mm256_shuffle_ps::<0b10_00_10_00>(cast(a), cast(b)))),
        ];
        fn join_words(self, high: V, low: V) -> [V; 2] = {
            let (high, low) = (self.exchange_middle(high), self.exchange_middle(low));
            [self.avx2._mm256_unpacklo_epi32(low, high), self.avx2._mm256_unpackhi_epi32(low, high)]
        };
        fn any_nan(self, [a, b]: [V; 2]) -> bool =
            self.any(cast(self.avx._mm256_cmp_ps::<_CMP_UNORD_Q>(cast(a), cast(b))));
        fn f64_to_f32(self, [a, b]: [V; 2]) -> V = self.concat(
            cast(self.avx._mm256_cvtpd_ps(cast(a))),
            cast(self.avx._mm256_cvtpd_ps(cast(b))),
        );
        fn f32_to_f64(self, singles: V) -> [V; 2] = [
            cast(self.avx._mm256_cvtps_pd(cast(self.lower(singles)))),
            cast(self.avx._mm256_cvtps_pd(cast(self.upper(singles)))),
        ];
    }
}

impl F16Instructions<Self> for Avx2 {
    operations! {
        unsafe:
        fn f16_to_f32(self, halves: V) -> [V; 2] =
            cast([_mm256_cvtph_ps(self.lower(halves)), _mm256_cvtph_ps(self.upper(halves))]);
    }

    f16_narrowing!();
}
