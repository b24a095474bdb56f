//! The operations on one tile in scaled blocks. `converter/blocks/` strings them together.

/// Runs `$body` in a function of its own that is compiled with the features of `$lanes`.
#[cfg(hand_written)]
macro_rules! enter {
    ($lanes:expr, $argument:expr, |$name:ident| $body:expr) => {
        $lanes.enter(
            $argument,
            (),
            (),
            (),
            #[inline(always)]
            |$name, (), (), ()| $body,
        )
    };
}

pub(crate) mod read;
pub(crate) mod write;

use super::Operation;
use super::backend::Backend;
#[cfg(hand_written)]
use crate::arch::Simd;
use crate::types::tile::{Factors, LONGEST_STEP};
use crate::types::view::Sink;

/// Safe code that the compiler vectorises well, compiled for each backend.
struct Vectorised<F>(F);

impl<R, F: FnOnce() -> R> Operation for Vectorised<F> {
    type Output = R;

    #[inline(never)]
    fn scalar(self) -> R {
        self.0()
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) -> R {
        self.scalar()
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) -> R {
        enter!(lanes, self.0, |body| body())
    }
}

impl Backend {
    /// `body` must be `#[inline(always)]`.
    #[inline(always)]
    pub(crate) fn vectorised<R>(self, body: impl FnOnce() -> R) -> R {
        self.run(Vectorised(body))
    }

    /// Whether this is `scalar`, or its loops would take subnormals for zero on this thread.
    pub(crate) fn needs_reference(self) -> bool {
        self.for_any_values() == Self::SCALAR
    }

    /// The backend that stands in for this one where scales or values are not ordinary.
    fn for_any_values(self) -> Self {
        #[cfg(vector)]
        if self != Self::SCALAR && !crate::kernel::ieee::portable::cpu_flushes() {
            return Self::PORTABLE;
        }
        Self::SCALAR
    }
}

/// Runs a kernel on the values from `done` on, which are fewer than a step. They go by way of the
/// stack, with another step of zeros after them. A value takes so many `bits` on each side.
#[inline(never)]
fn finish<R>(
    (factors, src, dst): (Factors<'_>, &[u8], &mut [Sink]),
    (done, bits): (usize, [usize; 2]),
    run: impl FnOnce(Factors<'_>, &[u8], &mut [Sink]) -> R,
) -> R {
    const STAGED: usize = 2 * LONGEST_STEP;
    fn padded<T: Copy + Default, const N: usize>(all: &[T], first: usize) -> [T; N] {
        let (mut padded, rest) = ([T::default(); N], all.get(first..).unwrap_or_default());
        padded[..rest.len().min(N)].copy_from_slice(&rest[..rest.len().min(N)]);
        padded
    }
    let Factors { width, scales, partners } = factors;
    let [from, to] = bits.map(|bits| if bits == 4 { done / 2 } else { done * (bits / 8) });
    let [read, written] = bits.map(|bits| LONGEST_STEP * bits / 8);
    let (source, mut target) = (padded::<u8, { 4 * STAGED }>(src, from), [0u8; 4 * STAGED]);
    let [scales, own]: [[_; STAGED]; 2] = [scales, partners].map(|all| padded(all, done / width));
    let factors =
        Factors { width, scales: &scales, partners: if partners.is_empty() { &[] } else { &own } };
    let result = run(
        factors,
        &source[..src.len() - from + read],
        Sink::of(&mut target[..dst.len() - to + written]),
    );
    Sink::copy(&target, &mut dst[to..]);
    result
}
