//! The x86 backends.
#![expect(unsafe_code, reason = "raw memory access, and instructions that pulp does not wrap")]

mod avx2;
mod avx512;
mod avx512bf16;
#[cfg(feature = "std")]
mod cpuid;
mod sse4;

#[cfg(target_arch = "x86")]
use core::arch::x86 as intrinsics;
#[cfg(target_arch = "x86_64")]
use core::arch::x86_64 as intrinsics;

pub(crate) use avx2::Avx2;
pub(crate) use avx512::Avx512;
pub(crate) use avx512bf16::Avx512Bf16;
#[cfg(feature = "std")]
pub(crate) use cpuid::cpu_model;
pub(crate) use sse4::Sse4;

/// Orders this thread's streaming stores before all that follows.
#[inline(always)]
pub(crate) fn fence() {
    // SAFETY: every x86 target with these backends has SSE.
    unsafe { intrinsics::_mm_sfence() }
}

/// Gathers the high halves of four lanes in the first 8 bytes, and the low halves in the last 8.
const GROUP_HALVES: [u8; 16] = [2, 3, 6, 7, 10, 11, 14, 15, 0, 1, 4, 5, 8, 9, 12, 13];

/// Gathers the low bytes of eight 16-bit elements in the first 8 bytes, and the high bytes in the last 8.
const GROUP_BYTES: [u8; 16] = [0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15];

/// The elements that `deal_front` picks for each `width` ÷ 2, in a vector of `N` of `size` bytes.
const fn dealing<const N: usize>(size: usize) -> [[u8; N]; 3] {
    let (mut picks, mut index) = ([[0; N]; 3], 0);
    while index < 3 * N {
        let (width, byte) = (1 << (index / N), index % N * size);
        let (run, group, at) = (8 / width, byte / 16, byte % 8);
        picks[index / N][index % N] =
            ((at / run * (N * size / 2 / width) + group * run + at % run) / size) as u8;
        index += 1;
    }
    picks
}

/// The members of `Simd` that all x86 backends share, given the streaming store of one vector.
macro_rules! shared_members {
    ($stream:ident) => {
        const MARKS_INVALID_INTEGERS: bool = true;

        #[inline(always)]
        fn flushes(self) -> bool {
            const FTZ_OR_DAZ: u32 = 0x8040;
            let mut mxcsr = 0u32;
            // SAFETY: writes only this local.
            unsafe { core::arch::asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack, preserves_flags)) };
            mxcsr & FTZ_OR_DAZ != 0
        }

        #[inline(always)]
        unsafe fn stream(self, to: *mut u8, vector: Self::Vector) {
            // SAFETY: `self` proves the feature, and the caller promises the rest.
            unsafe { $stream(to.cast(), vector) }
        }

        #[inline(always)]
        fn prefetch(self, address: *const u8) {
            // SAFETY: every x86 target with these backends has SSE, and a prefetch never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
    };
}
use shared_members;

/// The members of `F16Instructions` that narrow, given a method `narrow` that takes a direction.
macro_rules! f16_narrowing {
    () => {
        operations! {
            fn f32_to_f16(self, singles: [V; 2]) -> V = self.narrow::<_MM_FROUND_TO_NEAREST_INT>(singles);
            fn f32_to_f16_toward(self, singles: [V; 2], rounding: Rounding) -> Option<V> =
                Some(match rounding {
                    Rounding::NearestEven => self.f32_to_f16(singles),
                    Rounding::TowardZero => self.narrow::<_MM_FROUND_TO_ZERO>(singles),
                    Rounding::TowardPositive => self.narrow::<_MM_FROUND_TO_POS_INF>(singles),
                    Rounding::TowardNegative => self.narrow::<_MM_FROUND_TO_NEG_INF>(singles),
                });
        }
    };
}
use f16_narrowing;

/// Defines `$name`, which returns its vector but hides the value from the optimiser. Given a known
/// constant, LLVM rewrites some of our instruction sequences into much slower ones.
macro_rules! opaque {
    ($name:ident, $type:ty, $feature:literal, $register:ident) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name(mut vector: $type) -> $type {
            // SAFETY: the assembly is empty.
            unsafe {
                core::arch::asm!(
                    "/* {} */",
                    inout($register) vector,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            vector
        }
    };
}
use opaque;
