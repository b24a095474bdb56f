//! 128-bit vectors with SSE4.2.

use pulp::bytemuck::cast;
use pulp::core_arch::x86 as wrappers;

use super::intrinsics::*;
use super::{GROUP_BYTES, GROUP_HALVES, opaque, shared_members};
use crate::arch::lanes::{Lanes, operations};
use crate::arch::simd::{Absent, Simd};
use crate::arch::token::token;

token!(
    Sse4: ["sse4.2", "popcnt", "sse3"];
    sse41: wrappers::Sse4_1 = "sse4.1", ssse3: wrappers::Ssse3 = "ssse3",
    sse2: wrappers::Sse2 = "sse2", sse: wrappers::Sse = "sse",
);

type V = __m128i;

opaque!(hide, V, "sse2", xmm_reg);

impl Sse4 {
    operations! {
        unsafe:
        fn opaque(self, vector: V) -> V = hide(vector);
    }
}

impl Lanes for Sse4 {
    type Vector = V;
    type Mask = V;

    operations! {
        fn splat(self, value: u32) -> V = self.sse2._mm_set1_epi32(value as i32);
        fn add(self, a: V, b: V) -> V = self.sse2._mm_add_epi32(a, b);
        fn sub(self, a: V, b: V) -> V = self.sse2._mm_sub_epi32(a, b);
        fn and(self, a: V, b: V) -> V = self.sse2._mm_and_si128(a, b);
        fn or(self, a: V, b: V) -> V = self.sse2._mm_or_si128(a, b);
        fn min(self, a: V, b: V) -> V = self.sse41._mm_min_epi32(a, b);
        fn max(self, a: V, b: V) -> V = self.sse41._mm_max_epi32(a, b);
        fn min_unsigned(self, a: V, b: V) -> V = self.sse41._mm_min_epu32(a, b);
        fn shl(self, a: V, bits: u32) -> V = self.sse2._mm_sll_epi32(a, cast([bits, 0, 0, 0]));
        fn shr(self, a: V, bits: u32) -> V = self.sse2._mm_srl_epi32(a, cast([bits, 0, 0, 0]));
        fn int_to_float(self, a: V) -> V = cast(self.sse2._mm_cvtepi32_ps(a));
        fn add_floats(self, a: V, b: V) -> V = cast(self.sse._mm_add_ps(cast(a), cast(b)));
        fn eq(self, a: V, b: V) -> V = self.sse2._mm_cmpeq_epi32(a, b);
        fn gt(self, a: V, b: V) -> V = self.sse2._mm_cmpgt_epi32(a, b);
        fn select(self, mask: V, set: V, clear: V) -> V =
            self.sse41._mm_blendv_epi8(clear, set, mask);
        fn either(self, a: V, b: V) -> V = self.or(a, b);
        fn both(self, a: V, b: V) -> V = self.and(a, b);
        fn count(self, mask: V) -> u32 = self.sse._mm_movemask_ps(cast(mask)).count_ones();
    }

    // SSE has no shift by a count for each lane, so this multiplies by powers of two. 2^31 does
    // not fit an i32, and the instruction's result for that case has the very bits that we need.
    #[inline(always)]
    fn shl_each(self, a: V, bits: V) -> V {
        let powers = self.add(self.shl(bits, 23), self.splat(1f32.to_bits()));
        self.sse41._mm_mullo_epi32(a, self.sse2._mm_cvttps_epi32(cast(powers)))
    }

    #[inline(always)]
    fn shr_each(self, a: V, bits: V) -> V {
        // The even lanes, then the odd ones, as 64-bit products with 2^(31 - bits).
        let powers = self.shl_each(self.splat(1), self.sub(self.splat(31), bits));
        let sse2 = self.sse2;
        let even = sse2._mm_mul_epu32(a, powers);
        let odd =
            sse2._mm_mul_epu32(sse2._mm_srli_epi64::<32>(a), sse2._mm_srli_epi64::<32>(powers));
        let (even, odd) = (sse2._mm_srli_epi64::<31>(even), sse2._mm_slli_epi64::<1>(odd));
        self.sse41._mm_blend_epi16::<0b1100_1100>(even, odd)
    }
}

// SAFETY: the vector is 16 plain bytes.
unsafe impl Simd for Sse4 {
    type Masks = Absent;
    type F16 = Absent;
    type Lighter = Self;
    type Narrowest = Self;

    shared_members!(_mm_stream_si128);

    operations! {
        fn lighter(self) -> Self = self;
        fn narrowest(self) -> Self = self;
        fn any(self, mask: V) -> bool = self.sse._mm_movemask_ps(cast(mask)) != 0;
        fn repeat(self, bytes: [u8; 16]) -> V = cast(bytes);
        fn shuffle(self, bytes: V, indices: V) -> V = self.ssse3._mm_shuffle_epi8(bytes, indices);
        fn spread_halves(self, halves: V) -> [V; 2] = [
            self.sse2._mm_unpacklo_epi16(self.splat(0), halves),
            self.sse2._mm_unpackhi_epi16(self.splat(0), halves),
        ];
        fn split_halves(self, [a, b]: [V; 2]) -> [V; 2] = {
            let group = self.opaque(self.repeat(GROUP_HALVES));
            let (a, b) = (self.shuffle(a, group), self.shuffle(b, group));
            [self.sse2._mm_unpacklo_epi64(a, b), self.sse2._mm_unpackhi_epi64(a, b)]
        };
        fn xor(self, a: V, b: V) -> V = self.sse2._mm_xor_si128(a, b);
        fn nonzero_halves(self, halves: V) -> V =
            self.sse41._mm_min_epu16(halves, self.opaque(self.splat(0x0001_0001)));
        fn count_nonzero(self, [a, b]: [V; 2]) -> u32 =
            self.count_nonzero_halves(self.opaque(self.sse2._mm_packs_epi32(a, b)));
        fn count_nonzero_halves(self, halves: V) -> u32 = {
            let zeros = self.opaque(self.sse2._mm_cmpeq_epi16(halves, self.splat(0)));
            8 - self.sse2._mm_movemask_epi8(zeros).count_ones() / 2
        };
        fn any_negative_half(self, halves: V) -> bool = self.sse2._mm_movemask_epi8(halves) & 0xAAAA != 0;
        fn average_halves(self, a: V, b: V) -> V = self.sse2._mm_avg_epu16(a, b);
        fn add_halves(self, a: V, b: V) -> V = self.sse2._mm_add_epi16(a, b);
        fn saturating_sub_halves(self, a: V, b: V) -> V = self.sse2._mm_subs_epu16(a, b);
        fn pack_halves(self, [a, b]: [V; 2]) -> V = self.sse2._mm_packs_epi16(a, b);
        fn count_negative_bytes(self, bytes: V) -> u32 = self.sse2._mm_movemask_epi8(bytes).count_ones();
        fn add_bytes(self, a: V, b: V) -> V = self.sse2._mm_add_epi8(a, b);
        fn min_bytes(self, a: V, b: V) -> V = self.sse2._mm_min_epu8(a, b);
        fn any_negative_byte(self, bytes: V) -> bool = self.sse2._mm_movemask_epi8(bytes) != 0;
        fn interleave(self, a: V, b: V, bytes: usize) -> [V; 2] = match bytes {
            1 => [self.sse2._mm_unpacklo_epi8(a, b), self.sse2._mm_unpackhi_epi8(a, b)],
            2 => [self.sse2._mm_unpacklo_epi16(a, b), self.sse2._mm_unpackhi_epi16(a, b)],
            4 => [self.sse2._mm_unpacklo_epi32(a, b), self.sse2._mm_unpackhi_epi32(a, b)],
            _ => [self.sse2._mm_unpacklo_epi64(a, b), self.sse2._mm_unpackhi_epi64(a, b)],
        };
        fn low_bytes(self, [a, b, c, d]: [V; 4]) -> V = {
            let byte = self.opaque(self.splat(0xFF));
            let first = self.sse2._mm_packs_epi32(self.and(a, byte), self.and(b, byte));
            let second = self.sse2._mm_packs_epi32(self.and(c, byte), self.and(d, byte));
            self.sse2._mm_packus_epi16(first, second)
        };
        fn pack_words(self, [a, b]: [V; 2]) -> V = self.sse2._mm_packs_epi32(a, b);
        fn save_table(self, tables: [V; 2]) -> [[u8; 16]; 2] = cast(tables);
        fn load_tables(self, saved: [&[[u8; 16]; 2]; 4], _: usize) -> [V; 2] = cast(*saved[0]);
        fn tables(self, [a, b]: [V; 2], _: usize) -> [V; 2] = {
            let group = self.opaque(self.repeat(GROUP_BYTES));
            self.interleave(self.shuffle(a, group), self.shuffle(b, group), 8)
        };
        fn pack_unsigned(self, [a, b]: [V; 2], bits: usize) -> V =
            if bits == 8 { self.sse2._mm_packus_epi16(a, b) } else { self.sse41._mm_packus_epi32(a, b) };
        fn min_halves(self, a: V, b: V) -> V = self.sse2._mm_min_epi16(a, b);
        fn max_halves(self, a: V, b: V) -> V = self.sse2._mm_max_epi16(a, b);
        fn float_to_int(self, a: V) -> V = self.sse2._mm_cvtps_epi32(cast(a));
        fn widen_bytes(self, bytes: [u8; 16]) -> V = self.sse41._mm_cvtepu8_epi32(cast(bytes));
        fn subtract_floats(self, a: V, b: V) -> V = cast(self.sse._mm_sub_ps(cast(a), cast(b)));
        fn min_floats(self, a: V, b: V) -> V = cast(self.sse._mm_min_ps(cast(a), cast(b)));
        fn max_floats(self, a: V, b: V) -> V = cast(self.sse._mm_max_ps(cast(a), cast(b)));
        fn gt_floats(self, a: V, b: V) -> V = cast(self.sse._mm_cmpgt_ps(cast(a), cast(b)));
        fn multiply_floats(self, a: V, b: V) -> V = cast(self.sse._mm_mul_ps(cast(a), cast(b)));
        fn divide_floats(self, a: V, b: V) -> V = cast(self.sse._mm_div_ps(cast(a), cast(b)));
        fn split_words(self, [a, b]: [V; 2]) -> [V; 2] = [
            cast(self.sse._mm_shuffle_ps::<0b11_01_11_01>(cast(a), cast(b))),
            cast(self.sse._mm_shuffle_ps::<0b10_00_10_00>(cast(a), cast(b))),
        ];
        fn join_words(self, high: V, low: V) -> [V; 2] =
            [self.sse2._mm_unpacklo_epi32(low, high), self.sse2._mm_unpackhi_epi32(low, high)];
        fn any_nan(self, [a, b]: [V; 2]) -> bool =
            self.any(cast(self.sse._mm_cmpunord_ps(cast(a), cast(b))));
        fn f64_to_f32(self, [a, b]: [V; 2]) -> V = {
            let (a, b) = (self.sse2._mm_cvtpd_ps(cast(a)), self.sse2._mm_cvtpd_ps(cast(b)));
            cast(self.sse._mm_movelh_ps(a, b))
        };
        fn f32_to_f64(self, singles: V) -> [V; 2] = [
            cast(self.sse2._mm_cvtps_pd(cast(singles))),
            cast(self.sse2._mm_cvtps_pd(cast(self.sse2._mm_unpackhi_epi64(singles, singles)))),
        ];
    }
}
