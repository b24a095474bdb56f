//! The list of backends: their names, their detection, and the `match` that picks one.

use core::fmt;
use core::str::FromStr;

use super::{Cpu, Operation};
#[cfg(hand_written)]
use crate::arch::{self, Detect};
use crate::types::error::{Error, ErrorKind};

/// Takes a line for each hand-written backend: its name, the type that proves that the CPU can run
/// it, and the method of [`Operation`] that takes that proof.
macro_rules! backends {
    ($(#[$built:meta] $name:literal: $token:ident => $method:ident,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        enum Id {
            Scalar,
            #[cfg(vector)]
            Portable,
            $(#[$built] $token(arch::$token),)*
        }

        /// Every name, whether or not its backend is in this build.
        pub(crate) const NAMES: &[&str] = &["scalar", "portable", $($name),*];

        impl Id {
            /// Those in this build, each with itself or with a feature that the CPU lacks for it.
            #[inline(always)]
            fn built() -> impl Iterator<Item = (&'static str, Result<Self, &'static str>)> {
                [
                    ("scalar", Ok(Self::Scalar)),
                    #[cfg(vector)]
                    ("portable", Ok(Self::Portable)),
                    $(#[$built] ($name, arch::$token::detect().map(Self::$token)),)*
                ]
                .into_iter()
            }

            const fn name(self) -> &'static str {
                match self {
                    Self::Scalar => "scalar",
                    #[cfg(vector)]
                    Self::Portable => "portable",
                    $(#[$built] Self::$token(_) => $name,)*
                }
            }
        }

        impl Backend {
            #[cfg_attr(not(unoptimised), inline(always))]
            pub(crate) fn run<O: Operation>(self, operation: O) -> O::Output {
                match self.0 {
                    Id::Scalar => operation.scalar(),
                    #[cfg(vector)]
                    Id::Portable => operation.portable(),
                    $(#[$built] Id::$token(token) => operation.$method(token),)*
                }
            }
        }
    };
}

// The backends are listed from the slowest to the fastest.
backends! {
    #[cfg(x86_simd)] "sse4": Sse4 => simd,
    #[cfg(x86_simd)] "avx2": Avx2 => simd,
    #[cfg(x86_simd)] "avx512": Avx512 => simd,
    #[cfg(x86_simd)] "avx512bf16": Avx512Bf16 => simd_with_bf16,
    #[cfg(neon_simd)] "neon": Neon => simd,
    #[cfg(neon_simd)] "neonbf16": NeonBf16 => simd_with_bf16,
}

/// A set of kernels that this CPU can run. All backends give the same bits.
///
/// The names are `scalar`, `portable`, `sse4`, `avx2`, `avx512`, `avx512bf16`, `neon` and
/// `neonbf16`. Parsing one fails if this CPU or this build lacks it, so a `Backend` is always safe
/// to use.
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

    #[cfg(vector)]
    pub(super) const PORTABLE: Self = Self(Id::Portable);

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
        Cpu::this().best
    }

    #[inline]
    pub(super) fn detect_best() -> Self {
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
        Id::built().filter_map(|(_, id)| id.ok().map(Self))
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
        let built = Id::built().find(|&(built, _)| built == name);
        let (_, id) = built.ok_or(Error::new(ErrorKind::BackendNotBuilt { backend }))?;
        id.map(Self)
            .map_err(|feature| Error::new(ErrorKind::MissingCpuFeature { backend, feature }))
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
