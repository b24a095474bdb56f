//! 128-bit vectors with NEON, on aarch64.
#![expect(unsafe_code, reason = "instructions that pulp does not wrap")]

use core::arch::aarch64::*;
use core::arch::asm;

use pulp::bytemuck::cast;

use super::lanes::{Lanes, operations};
use super::simd::{Absent, F16Instructions, Simd};
use super::token::token;

token!(Neon: []; neon: pulp::core_arch::aarch64::Neon = "neon");

type V = uint32x4_t;

/// There are no streaming stores to order.
#[inline(always)]
pub(crate) fn fence() {}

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
        fn add_floats(self, a: V, b: V) -> V = cast(self.neon.vaddq_f32(cast(a), cast(b)));
        fn eq(self, a: V, b: V) -> V = self.neon.vceqq_u32(a, b);
        fn gt(self, a: V, b: V) -> V = self.neon.vcgtq_s32(cast(a), cast(b));
        fn select(self, mask: V, set: V, clear: V) -> V = self.neon.vbslq_u32(mask, set, clear);
        fn either(self, a: V, b: V) -> V = self.or(a, b);
        fn both(self, a: V, b: V) -> V = self.and(a, b);
        fn count(self, mask: V) -> u32 = self.neon.vaddvq_u32(mask).wrapping_neg();
    }
}

// SAFETY: the vector is 16 plain bytes.
unsafe impl Simd for Neon {
    type Masks = Absent;
    type F16 = Self;
    type Lighter = Self;
    type Narrowest = Self;

    operations! {
        fn lighter(self) -> Self = self;
        fn narrowest(self) -> Self = self;
        fn any(self, mask: V) -> bool =
            cast::<V, [u64; 2]>(self.neon.vpmaxq_u32(mask, mask))[0] != 0;
        fn repeat(self, bytes: [u8; 16]) -> V = cast(bytes);
        fn save_table(self, tables: [V; 2]) -> [[u8; 16]; 2] = cast(tables);
        fn load_tables(self, saved: [&[[u8; 16]; 2]; 4], _: usize) -> [V; 2] = cast(*saved[0]);
        fn xor(self, a: V, b: V) -> V = self.neon.veorq_u32(a, b);
        fn nonzero_halves(self, halves: V) -> V =
            cast(self.neon.vminq_u16(cast(halves), cast([1u16; 8])));
    }

    operations! {
        unsafe:
        fn shuffle(self, bytes: V, indices: V) -> V = cast(vqtbl1q_u8(cast(bytes), cast(indices)));
        fn spread_halves(self, halves: V) -> [V; 2] =
            [vshll_n_u16::<16>(vget_low_u16(cast(halves))), vshll_high_n_u16::<16>(cast(halves))];
        fn split_halves(self, [a, b]: [V; 2]) -> [V; 2] =
            cast([vuzp2q_u16(cast(a), cast(b)), vuzp1q_u16(cast(a), cast(b))]);
        fn count_nonzero(self, [a, b]: [V; 2]) -> u32 =
            self.count_nonzero_halves(cast(vqmovn_high_u32(vqmovn_u32(a), b)));
        fn count_nonzero_halves(self, halves: V) -> u32 =
            vaddvq_u16(cast(self.nonzero_halves(halves))).into();
        fn any_negative_half(self, halves: V) -> bool =
            cast::<_, [u64; 2]>(vpmaxq_u16(cast(halves), cast(halves)))[0] & 0x8000_8000_8000_8000 != 0;
        fn average_halves(self, a: V, b: V) -> V = cast(vrhaddq_u16(cast(a), cast(b)));
        fn add_halves(self, a: V, b: V) -> V = cast(vaddq_u16(cast(a), cast(b)));
        fn saturating_sub_halves(self, a: V, b: V) -> V = cast(vqsubq_u16(cast(a), cast(b)));
        fn pack_halves(self, [a, b]: [V; 2]) -> V = cast(vqmovn_high_s16(vqmovn_s16(cast(a)), cast(b)));
        fn count_negative_bytes(self, bytes: V) -> u32 = vaddvq_u8(vshrq_n_u8::<7>(cast(bytes))).into();
        fn add_bytes(self, a: V, b: V) -> V = cast(vaddq_u8(cast(a), cast(b)));
        fn min_bytes(self, a: V, b: V) -> V = cast(vminq_u8(cast(a), cast(b)));
        fn any_negative_byte(self, bytes: V) -> bool =
            cast::<_, [u64; 2]>(vpmaxq_u8(cast(bytes), cast(bytes)))[0] & 0x8080_8080_8080_8080 != 0;
        fn interleave(self, a: V, b: V, bytes: usize) -> [V; 2] = match bytes {
            1 => cast([vzip1q_u8(cast(a), cast(b)), vzip2q_u8(cast(a), cast(b))]),
            2 => cast([vzip1q_u16(cast(a), cast(b)), vzip2q_u16(cast(a), cast(b))]),
            4 => cast([vzip1q_u32(cast(a), cast(b)), vzip2q_u32(cast(a), cast(b))]),
            _ => cast([vzip1q_u64(cast(a), cast(b)), vzip2q_u64(cast(a), cast(b))]),
        };
        fn low_bytes(self, [a, b, c, d]: [V; 4]) -> V =
            cast(vuzp1q_u8(cast(self.split_halves([a, b])[1]), cast(self.split_halves([c, d])[1])));
        fn sign_bytes(self, [a, b, c, d]: [V; 4]) -> V =
            cast(vuzp2q_u8(cast(self.split_halves([a, b])[0]), cast(self.split_halves([c, d])[0])));
        fn widen_bytes(self, bytes: [u8; 16]) -> V = vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8(cast(bytes)))));
        fn subtract_floats(self, a: V, b: V) -> V = cast(vsubq_f32(cast(a), cast(b)));
        fn min_floats(self, a: V, b: V) -> V = cast(vminq_f32(cast(a), cast(b)));
        fn max_floats(self, a: V, b: V) -> V = cast(vmaxq_f32(cast(a), cast(b)));
        fn gt_floats(self, a: V, b: V) -> V = vcgtq_f32(cast(a), cast(b));
        fn multiply_floats(self, a: V, b: V) -> V = cast(vmulq_f32(cast(a), cast(b)));
        fn divide_floats(self, a: V, b: V) -> V = cast(vdivq_f32(cast(a), cast(b)));
        fn divide_quickly(self, a: V, [b, reciprocal]: [V; 2]) -> V = {
            let product = cast(self.multiply_floats(a, reciprocal));
            let excess = vfmaq_f32(vnegq_f32(cast(a)), product, cast(b));
            cast(vfmsq_f32(product, excess, cast(reciprocal)))
        };
        fn float_to_int(self, a: V) -> V = cast(vcvtnq_s32_f32(cast(a)));
        fn pack_words(self, [a, b]: [V; 2]) -> V = cast(vqmovn_high_s32(vqmovn_s32(cast(a)), cast(b)));
        fn tables(self, [a, b]: [V; 2], _: usize) -> [V; 2] =
            cast([vuzp1q_u8(cast(a), cast(b)), vuzp2q_u8(cast(a), cast(b))]);
        fn pack_unsigned(self, [a, b]: [V; 2], bits: usize) -> V = match bits {
            8 => cast(vqmovun_high_s16(vqmovun_s16(cast(a)), cast(b))),
            _ => cast(vqmovun_high_s32(vqmovun_s32(cast(a)), cast(b))),
        };
        fn min_halves(self, a: V, b: V) -> V = cast(vminq_s16(cast(a), cast(b)));
        fn max_halves(self, a: V, b: V) -> V = cast(vmaxq_s16(cast(a), cast(b)));
        fn split_words(self, [a, b]: [V; 2]) -> [V; 2] = [vuzp2q_u32(a, b), vuzp1q_u32(a, b)];
        fn join_words(self, high: V, low: V) -> [V; 2] = [vzip1q_u32(low, high), vzip2q_u32(low, high)];
        // FZ, and FIZ where there is one.
        fn flushes(self) -> bool = {
            let fpcr: u64;
            asm!("mrs {}, fpcr", out(reg) fpcr, options(nomem, nostack, preserves_flags));
            fpcr & (1 << 24 | 1) != 0
        };
        // FMAX returns a NaN if any operand is one.
        fn any_nan(self, [a, b]: [V; 2]) -> bool = vmaxvq_f32(vmaxq_f32(cast(a), cast(b))).is_nan();
        fn f64_to_f32(self, [a, b]: [V; 2]) -> V =
            cast(vcvt_high_f32_f64(vcvt_f32_f64(cast(a)), cast(b)));
        fn f32_to_f64(self, singles: V) -> [V; 2] =
            cast([vcvt_f64_f32(vget_low_f32(cast(singles))), vcvt_high_f64_f32(cast(singles))]);
    }
}

// Every NEON CPU has these. Their intrinsics need Rust 1.94, and some of those the feature `fp16`.
impl F16Instructions<Self> for Neon {
    operations! {
        unsafe:
        fn f16_to_f32(self, halves: V) -> [V; 2] = {
            let (a, b);
            asm!(
                "fcvtl {0:v}.4s, {2:v}.4h",
                "fcvtl2 {1:v}.4s, {2:v}.8h",
                out(vreg) a, lateout(vreg) b, in(vreg) halves,
                options(pure, nomem, nostack),
            );
            [a, b]
        };
        fn f32_to_f16(self, [a, b]: [V; 2]) -> V = {
            let halves;
            asm!(
                "fcvtn {0:v}.4h, {1:v}.4s",
                "fcvtn2 {0:v}.8h, {2:v}.4s",
                out(vreg) halves, in(vreg) a, in(vreg) b,
                options(pure, nomem, nostack),
            );
            halves
        };
    }
}
