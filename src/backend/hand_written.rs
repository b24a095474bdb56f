//! The engine of every hand-written backend: which kernel runs, and on which vectors.

use super::engine::Engine;
use crate::arch::{Simd, Token};
use crate::format::Dtype;
use crate::kernel::block::{DefaultConversion, GeneralConversion};
use crate::kernel::driver;
use crate::kernel::swap::Swap;
use crate::report::Report;
use crate::task::{Encoding, Stores, Task, Word};
use crate::view::Sink;

/// Whether lighter vectors are faster for a kernel that does little but move this many bytes. The
/// clock sets the pace of a short call, and of the L2 and L3 caches. The very shortest slices are
/// better off with masks.
#[inline(always)]
fn lighter_is_faster<L: Simd>(bytes_moved: usize) -> bool {
    L::LOWERS_CLOCK
        && ((96..384).contains(&bytes_moved) || (64 << 10..16 << 20).contains(&bytes_moved))
}

/// A widening mostly writes, so slow streaming stores cost it more than they save.
#[inline(always)]
fn with_fitting_stores<L: Simd, S: Encoding, D: Encoding>(task: Task) -> Task {
    let widens = const { D::DTYPE.size() > S::DTYPE.size() };
    if L::STREAMS_SLOWLY && widens { Task { stores: Stores::Cached, ..task } } else { task }
}

impl<L: Simd> Engine for L {
    #[inline(always)]
    fn missing_feature() -> Option<&'static str> {
        <L as Token>::missing_feature()
    }

    #[inline(always)]
    unsafe fn assume_available() -> Self {
        // SAFETY: the caller's promise.
        unsafe { <L as Token>::assume_available() }
    }

    #[inline(always)]
    fn convert_default<S: Encoding, D: Encoding>(self, src: &[u8], dst: &mut [Sink], task: Task) {
        let task = with_fitting_stores::<L, S, D>(task);
        let only_moves = const { S::DTYPE.size() + D::DTYPE.size() == 6 };
        if const { D::DTYPE.is(Dtype::Bf16) } {
            driver::run::<L, DefaultConversion<S, D>>(self, src, dst, task);
        } else if only_moves && lighter_is_faster::<L>(src.len() + dst.len()) {
            driver::run::<L::Lighter, DefaultConversion<S, D>>(self.lighter(), src, dst, task);
        } else {
            driver::run::<L::Base, DefaultConversion<S, D>>(self.base(), src, dst, task);
        }
    }

    #[inline(always)]
    fn convert_general<S: Encoding, D: Encoding>(
        self,
        src: &[u8],
        dst: &mut [Sink],
        task: Task,
    ) -> Report {
        let task = with_fitting_stores::<L, S, D>(task);
        driver::run::<L::Base, GeneralConversion<S, D>>(self.base(), src, dst, task)
    }

    #[inline(always)]
    fn swap<W: Word>(self, src: &[u8], dst: &mut [Sink], task: Task) {
        if lighter_is_faster::<L>(2 * src.len()) {
            driver::run::<L::Lighter, Swap<W>>(self.lighter(), src, dst, task);
        } else {
            driver::run::<L::Base, Swap<W>>(self.base(), src, dst, task);
        }
    }

    #[inline(always)]
    fn swap_in_place<W: Word>(self, data: &mut [u8]) {
        if lighter_is_faster::<L>(data.len()) {
            driver::run_in_place::<L::Lighter, Swap<W>>(self.lighter(), data);
        } else {
            driver::run_in_place::<L::Base, Swap<W>>(self.base(), data);
        }
    }
}
