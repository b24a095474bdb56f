//! Values that prove that the CPU has some features.

/// The only way to a proof.
pub(crate) trait Detect: Copy {
    /// The error is a feature that the CPU lacks.
    fn detect() -> Result<Self, &'static str>;
}

/// A proof that code can be compiled under. [`token!`] defines one.
pub(crate) trait Token: Detect {
    /// Calls `body` in a function of its own that is compiled with the features. `body` must be
    /// `#[inline(always)]`. The arguments are separate so that they travel in registers.
    fn enter<A, B, C, D, R>(self, a: A, b: B, c: C, d: D, body: impl FnOnce(A, B, C, D) -> R) -> R;
}

/// Returns the first of the features that the CPU lacks as an error.
macro_rules! require {
    ($($feature:tt),*) => {$(
        // Without std, pulp's own detection would not ask whether the OS saves the registers.
        #[cfg(not(feature = "std"))]
        let present = cfg!(target_feature = $feature);
        #[cfg(all(feature = "std", x86_simd))]
        let present = std::arch::is_x86_feature_detected!($feature);
        #[cfg(all(feature = "std", neon_simd))]
        let present = std::arch::is_aarch64_feature_detected!($feature);
        if !present {
            return Err($feature);
        }
    )*};
}
pub(super) use require;

/// Defines a [`Token`] from one list of features, so that detection and code generation agree. Each
/// field holds pulp's safe wrappers of the intrinsics of one more feature.
macro_rules! token {
    ($name:ident: [$($bare:tt),*]; $($field:ident: $wrappers:ty = $feature:tt),* $(,)?) => {
        #[derive(Clone, Copy)]
        pub(crate) struct $name {
            $($field: $wrappers,)*
            /// Keeps other modules from making the token.
            _proof: (),
        }

        impl $name {
            /// # Safety
            /// The CPU has every feature of the token.
            #[inline(always)]
            pub(super) unsafe fn new_unchecked() -> Self {
                // SAFETY: the caller's promise.
                Self { $($field: unsafe { <$wrappers>::new_unchecked() },)* _proof: () }
            }
        }

        impl PartialEq for $name {
            fn eq(&self, _: &Self) -> bool {
                true
            }
        }

        impl Eq for $name {}

        impl core::hash::Hash for $name {
            fn hash<H: core::hash::Hasher>(&self, _: &mut H) {}
        }

        impl $crate::arch::Detect for $name {
            #[inline]
            fn detect() -> Result<Self, &'static str> {
                $crate::arch::token::require!($($feature),*);
                $crate::arch::token::require!($($bare),*);
                // SAFETY: the CPU has every feature.
                Ok(unsafe { Self::new_unchecked() })
            }
        }

        impl $crate::arch::Token for $name {
            #[inline(always)]
            fn enter<A, B, C, D, R>(self, a: A, b: B, c: C, d: D, body: impl FnOnce(A, B, C, D) -> R) -> R {
                $(#[target_feature(enable = $bare)])*
                $(#[target_feature(enable = $feature)])*
                #[inline(never)]
                fn with_features<A, B, C, D, R>(a: A, b: B, c: C, d: D, body: impl FnOnce(A, B, C, D) -> R) -> R {
                    body(a, b, c, d)
                }
                // SAFETY: `self` proves the features.
                unsafe { with_features(a, b, c, d, body) }
            }
        }
    };
}
pub(super) use token;
