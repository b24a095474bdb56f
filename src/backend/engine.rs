//! The four operations that a backend offers, and who implements them.

use crate::report::Report;
use crate::scalar;
use crate::task::{Encoding, Task, Word};
use crate::view::Sink;

/// Each operation writes as many whole elements as both slices hold.
pub(super) trait Engine: Copy {
    fn missing_feature() -> Option<&'static str>;

    /// # Safety
    /// `missing_feature` returns `None`.
    unsafe fn assume_available() -> Self;

    /// `S` and `D` differ. Of the task's options only the byte orders apply.
    fn convert_default<S: Encoding, D: Encoding>(self, src: &[u8], dst: &mut [Sink], task: Task);
    fn convert_general<S: Encoding, D: Encoding>(
        self,
        src: &[u8],
        dst: &mut [Sink],
        task: Task,
    ) -> Report;
    /// The task is in native byte order.
    fn swap<W: Word>(self, src: &[u8], dst: &mut [Sink], task: Task);
    fn swap_in_place<W: Word>(self, data: &mut [u8]);
}

/// A call of one operation, on whichever engine it is given.
pub(super) trait Job {
    type Output;

    fn run<E: Engine>(self, engine: E) -> Self::Output;
}

#[derive(Clone, Copy)]
pub(super) struct Scalar;

/// Implements an engine that runs on every CPU by the functions of one module.
macro_rules! safe_engine {
    ($engine:ty, $module:ident) => {
        impl Engine for $engine {
            #[inline(always)]
            fn missing_feature() -> Option<&'static str> {
                None
            }

            #[inline(always)]
            unsafe fn assume_available() -> Self {
                Self
            }

            #[inline(always)]
            fn convert_default<S: Encoding, D: Encoding>(
                self,
                src: &[u8],
                dst: &mut [Sink],
                task: Task,
            ) {
                $module::convert_default::<S, D>(src, dst, task);
            }

            #[inline(always)]
            fn convert_general<S: Encoding, D: Encoding>(
                self,
                src: &[u8],
                dst: &mut [Sink],
                task: Task,
            ) -> Report {
                $module::convert_general::<S, D>(src, dst, task)
            }

            #[inline(always)]
            fn swap<W: Word>(self, src: &[u8], dst: &mut [Sink], _: Task) {
                $module::swap::<W>(src, dst);
            }

            #[inline(always)]
            fn swap_in_place<W: Word>(self, data: &mut [u8]) {
                $module::swap_in_place::<W>(data);
            }
        }
    };
}
safe_engine!(Scalar, scalar);
#[cfg(vector)]
use crate::kernel::portable;
#[cfg(vector)]
safe_engine!(crate::arch::Portable, portable);
