//! What a hand-written backend supplies beside its arithmetic.
#![expect(unsafe_code, reason = "declares raw memory access and enters code with CPU features")]

use super::lanes::Lanes;

/// Proof that the CPU has a list of features. [`token!`] defines one.
pub(crate) trait Token: Copy {
    fn missing_feature() -> Option<&'static str>;

    /// # Safety
    /// `missing_feature` returns `None`.
    unsafe fn assume_available() -> Self;

    /// Calls `body` in a function of its own that is compiled with the features. `body` must be
    /// `#[inline(always)]`. The arguments are separate so that they travel in registers.
    fn enter<A, B, C, R>(self, a: A, b: B, c: C, body: impl FnOnce(Self, A, B, C) -> R) -> R;
}

/// Defines a [`Token`] from one list of features, so that detection and code generation agree.
/// The first missing feature is the one that errors name.
macro_rules! token {
    ($name:ident, $detected:ident, $($field:ident: $feature:tt),* $(,)?) => {
        pulp::simd_type! {
            pub(crate) struct $name { $($field: $feature),* }
        }

        impl $crate::arch::Token for $name {
            #[inline]
            fn missing_feature() -> Option<&'static str> {
                // Without std, pulp's own detection would not ask whether the OS saves the registers.
                $(
                    #[cfg(feature = "std")]
                    let present = std::arch::$detected!($feature);
                    #[cfg(not(feature = "std"))]
                    let present = cfg!(target_feature = $feature);
                    if !present {
                        return Some($feature);
                    }
                )*
                None
            }

            #[inline(always)]
            unsafe fn assume_available() -> Self {
                // SAFETY: the caller has seen every feature.
                unsafe { Self::new_unchecked() }
            }

            #[inline(always)]
            fn enter<A, B, C, R>(self, a: A, b: B, c: C, body: impl FnOnce(Self, A, B, C) -> R) -> R {
                $(#[target_feature(enable = $feature)])*
                #[inline(never)]
                fn kernel<A, B, C, R>(
                    token: $name,
                    a: A,
                    b: B,
                    c: C,
                    body: impl FnOnce($name, A, B, C) -> R,
                ) -> R {
                    body(token, a, b, c)
                }
                // SAFETY: `self` proves the features.
                unsafe { kernel(self, a, b, c, body) }
            }
        }
    };
}
pub(super) use token;

type Two<L> = [<L as Lanes>::Vector; 2];

/// Memory access, rearrangements and conversion instructions, on a little-endian CPU.
pub(crate) trait Simd: Lanes + Token {
    const BYTES: usize = size_of::<Self::Vector>();
    /// `load_masked` and `store_masked` are implemented.
    const HAS_MASKED_ACCESS: bool = false;
    /// `stream` bypasses the caches.
    const HAS_STREAMING: bool = false;
    /// One core streams no faster than it writes through the caches.
    const STREAMS_SLOWLY: bool = false;
    /// `f16_to_f32` and `f32_to_f16` are implemented.
    const HAS_F16: bool = false;
    /// `f32_to_bf16_flushing` is implemented.
    const HAS_BF16: bool = false;

    /// The backend whose kernels this one shares wherever it has no use for its bf16 instruction.
    type Base: Simd;
    fn base(self) -> Self::Base;

    /// This backend's vectors lower the CPU's clock, and with it the speed of its caches. Those of
    /// `Lighter` do not.
    const LOWERS_CLOCK: bool = false;
    type Lighter: Simd;
    fn lighter(self) -> Self::Lighter;

    /// # Safety
    /// `from` is readable for a vector.
    #[inline(always)]
    unsafe fn load(self, from: *const u8) -> Self::Vector {
        // SAFETY: the caller's promise, and any bytes are a vector.
        unsafe { from.cast::<Self::Vector>().read_unaligned() }
    }

    /// # Safety
    /// `to` is writable for a vector.
    #[inline(always)]
    unsafe fn store(self, to: *mut u8, vector: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self::Vector>().write_unaligned(vector) }
    }

    /// # Safety
    /// `to` is writable and aligned for a vector, and this thread calls `fence` before anything
    /// else uses that memory.
    #[inline(always)]
    unsafe fn stream(self, to: *mut u8, vector: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { self.store(to, vector) }
    }

    #[inline(always)]
    fn fence(self) {}

    /// A hint, which any address may be given to.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    /// Reads the units of 2, 4 or 8 bytes whose bit is set in `mask`. The others become zero.
    ///
    /// # Safety
    /// Those units are readable.
    unsafe fn load_masked(self, _from: *const u8, _unit: usize, _mask: u64) -> Self::Vector {
        unreachable!()
    }

    /// # Safety
    /// The units whose bit is set in `mask` are writable.
    unsafe fn store_masked(self, _to: *mut u8, _unit: usize, _mask: u64, _vector: Self::Vector) {
        unreachable!()
    }

    fn any(self, mask: Self::Mask) -> bool;
    /// Repeats 16 bytes across a vector.
    fn repeat(self, bytes: [u8; 16]) -> Self::Vector;
    /// Picks bytes by index, within each group of 16.
    fn shuffle(self, bytes: Self::Vector, indices: Self::Vector) -> Self::Vector;

    /// Moves each 16-bit element to the high half of a lane whose low half is zero.
    fn spread_halves(self, halves: Self::Vector) -> Two<Self>;
    /// The high and the low 16 bits of every lane, in an order that `order_halves` undoes.
    fn split_halves(self, lanes: Two<Self>) -> Two<Self>;
    #[inline(always)]
    fn order_halves(self, halves: Self::Vector) -> Self::Vector {
        halves
    }
    /// 1 for each 16-bit element that is not 0, else 0.
    fn nonzero_halves(self, halves: Self::Vector) -> Self::Vector;
    /// The high and the low 32 bits of every 64-bit element.
    fn split_words(self, doubles: Two<Self>) -> Two<Self>;
    fn join_words(self, high: Self::Vector, low: Self::Vector) -> Two<Self>;

    // The instructions below round to nearest even, and quiet a NaN but keep its sign and payload.

    fn any_nan(self, singles: Two<Self>) -> bool;
    /// A flushing CPU loses results that are subnormal.
    fn f64_to_f32(self, doubles: Two<Self>) -> Self::Vector;
    /// A flushing CPU loses subnormal inputs.
    fn f32_to_f64(self, singles: Self::Vector) -> Two<Self>;
    fn f16_to_f32(self, _halves: Self::Vector) -> Two<Self> {
        unreachable!()
    }
    fn f32_to_f16(self, _singles: Two<Self>) -> Self::Vector {
        unreachable!()
    }
    /// Always loses subnormal inputs.
    fn f32_to_bf16_flushing(self, _singles: Two<Self>) -> Self::Vector {
        unreachable!()
    }
}
