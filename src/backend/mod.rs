//! The list of backends: their names, their detection, and dispatch to one of them.
#![expect(unsafe_code, reason = "turns a detected backend into its proof of CPU features")]

mod engine;
#[cfg(hand_written)]
mod hand_written;
pub(crate) mod routes;

use core::fmt;
use core::str::FromStr;

use crate::error::{Error, ErrorKind};
use engine::{Engine, Job};

macro_rules! backends {
    ($($(#[$condition:meta])? $id:ident $name:literal $engine:ty,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        enum Id {
            $($(#[$condition])? $id,)*
        }

        /// Every name, whether or not its backend is in this build.
        pub(crate) const NAMES: &[&str] = &[$($name),*];

        impl Id {
            const BUILT: &[Self] = &[$($(#[$condition])? Self::$id,)*];

            const fn name(self) -> &'static str {
                match self {
                    $($(#[$condition])? Self::$id => $name,)*
                }
            }

            #[inline]
            fn missing_feature(self) -> Option<&'static str> {
                match self {
                    $($(#[$condition])? Self::$id => <$engine as Engine>::missing_feature(),)*
                }
            }

            #[cfg(all(hand_written, feature = "std"))]
            #[inline]
            fn from_byte(byte: u8) -> Option<Self> {
                match byte {
                    $($(#[$condition])? _ if byte == Self::$id as u8 => Some(Self::$id),)*
                    _ => None,
                }
            }
        }

        impl Backend {
            #[inline(always)]
            fn run<J: Job>(self, job: J) -> J::Output {
                match self.0 {$(
                    $(#[$condition])?
                    // SAFETY: a `Backend` is only ever made for an `Id` that misses no feature.
                    Id::$id => job.run(unsafe { <$engine as Engine>::assume_available() }),
                )*}
            }
        }
    };
}

// From slowest to fastest.
backends! {
    Scalar "scalar" engine::Scalar,
    #[cfg(vector)] Portable "portable" crate::arch::Portable,
    #[cfg(x86_simd)] Sse4 "sse4" crate::arch::Sse4,
    #[cfg(x86_simd)] Avx2 "avx2" crate::arch::Avx2,
    #[cfg(x86_simd)] Avx512 "avx512" crate::arch::Avx512,
    #[cfg(x86_simd)] Avx512Bf16 "avx512bf16" crate::arch::Avx512Bf16,
    #[cfg(neon_simd)] Neon "neon" crate::arch::Neon,
}

/// A set of kernels that this CPU can run. All backends give the same bits.
///
/// The names are `scalar`, `portable`, `sse4`, `avx2`, `avx512`, `avx512bf16` and `neon`. Parsing
/// one fails if this CPU or this build lacks it, so a `Backend` is always safe to use.
///
/// ```
/// use lanecast::Backend;
///
/// assert_eq!("scalar".parse(), Ok(Backend::SCALAR));
/// assert!("mmx".parse::<Backend>().is_err());
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Backend(Id);

impl Backend {
    /// The reference that all other backends must match. It runs everywhere.
    pub const SCALAR: Self = Self(Id::Scalar);

    /// The fastest backend. With `std` the CPU is asked once; without it, the choice follows the
    /// target features that the program was compiled with.
    ///
    /// ```
    /// use lanecast::Backend;
    ///
    /// assert_eq!(Backend::available().last(), Some(Backend::best()));
    /// ```
    #[inline]
    pub fn best() -> Self {
        #[cfg(all(hand_written, feature = "std"))]
        {
            use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
            static BEST: AtomicU8 = AtomicU8::new(u8::MAX);

            #[cold]
            fn detect_and_cache() -> Backend {
                let best = Backend::detect();
                BEST.store(best.0 as u8, Relaxed);
                best
            }
            Id::from_byte(BEST.load(Relaxed)).map_or_else(detect_and_cache, Self)
        }
        #[cfg(not(all(hand_written, feature = "std")))]
        Self::detect()
    }

    #[inline]
    fn detect() -> Self {
        Self::available().last().unwrap_or(Self::SCALAR)
    }

    /// Every backend that this CPU can run: `scalar` first, the best last.
    ///
    /// ```
    /// use lanecast::Backend;
    ///
    /// assert_eq!(Backend::available().next(), Some(Backend::SCALAR));
    /// ```
    #[inline]
    pub fn available() -> impl Iterator<Item = Self> {
        Id::BUILT.iter().copied().filter(|id| id.missing_feature().is_none()).map(Self)
    }

    /// The name that parses back to this backend.
    ///
    /// ```
    /// assert_eq!(lanecast::Backend::SCALAR.name(), "scalar");
    /// ```
    pub const fn name(self) -> &'static str {
        self.0.name()
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = NAMES.iter().find(|known| **known == name);
        let &backend = known.ok_or(Error::new(ErrorKind::UnknownBackend))?;
        let built = Id::BUILT.iter().find(|id| id.name() == name);
        let &id = built.ok_or(Error::new(ErrorKind::BackendNotBuilt { backend }))?;
        match id.missing_feature() {
            Some(feature) => Err(Error::new(ErrorKind::MissingCpuFeature { backend, feature })),
            None => Ok(Self(id)),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
