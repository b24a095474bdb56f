//! The operations on one tile in scaled blocks. `converter/blocks/` strings them together.

pub(crate) mod read;
pub(crate) mod write;

use super::Operation;
use super::backend::Backend;
#[cfg(hand_written)]
use crate::arch::Simd;
use crate::types::tile::{Factors, LONGEST_STEP, Rows};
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

/// Returns how many values of a row it has done, or `None` to give up.
type Kernel<'a> = &'a dyn Fn(Factors<'_>, &[u8], &mut [Sink]) -> Option<usize>;

/// Has `run` do a tile that it has not finished in one go. A value takes so many `bits` on each side.
#[inline(never)]
fn finish(
    (factors, src, dst): (Factors<'_>, &[u8], &mut [Sink]),
    (done, bits): (usize, [usize; 2]),
    run: Kernel<'_>,
) -> Option<()> {
    const STAGED: usize = 2 * LONGEST_STEP;
    fn padded<T: Copy + Default, const N: usize>(all: &[T]) -> [T; N] {
        let mut padded = [T::default(); N];
        padded[..all.len().min(N)].copy_from_slice(&all[..all.len().min(N)]);
        padded
    }
    let bytes =
        |values: usize| bits.map(|bits| if bits == 4 { values / 2 } else { values * (bits / 8) });
    let Factors { rows: Rows { count, len, stride }, width, .. } = factors;
    let run_padded = |first: usize, rows: Rows, src: &[u8], dst: &mut [Sink]| {
        let [scales, own]: [[_; STAGED]; 2] = [factors.scales, factors.partners]
            .map(|all| padded(all.get(first / width..).unwrap_or_default()));
        run(
            Factors {
                rows,
                width,
                scales: &scales,
                partners: if factors.partners.is_empty() { &[] } else { &own },
            },
            src,
            dst,
        )
    };
    // A short row takes a whole step, and the rows after it write their values again.
    let whole =
        Rows { count: count.saturating_sub(LONGEST_STEP.div_ceil(len)), len: LONGEST_STEP, stride };
    let runs_on = width == 1 && len < LONGEST_STEP && stride == len && whole.count > 1;
    let first_row =
        if runs_on && run_padded(0, whole, src, dst)? == LONGEST_STEP { whole.count } else { 0 };
    for row in first_row..count {
        let ([from, to], [read, written]) = (bytes(row * stride), bytes(len));
        let (src, dst) = (&src[from..][..read], &mut dst[to..][..written]);
        let done = if count == 1 {
            done
        } else {
            run(Factors { rows: Rows::one(len), ..factors }, src, dst)?
        };
        if done < len {
            // What is left goes by way of the stack, with a step of zeros after it.
            let (rows, [from, to]) = (Rows::one(len - done + LONGEST_STEP), bytes(done));
            let (source, mut target) =
                (padded::<u8, { 4 * STAGED }>(&src[from..]), [0u8; 4 * STAGED]);
            run_padded(done, rows, &source, Sink::of(&mut target))?;
            Sink::copy(&target, &mut dst[to..]);
        }
    }
    Some(())
}
