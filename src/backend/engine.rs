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

#[cfg(hand_written)]
mod hand_written {
    use super::{Encoding, Engine, Report, Sink, Task, Word};
    use crate::arch::{Simd, Token};
    use crate::format::Dtype;
    use crate::kernel::block::{DefaultConversion, GeneralConversion};
    use crate::kernel::driver;
    use crate::kernel::swap::Swap;
    use crate::options::Options;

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
        fn convert_default<S: Encoding, D: Encoding>(
            self,
            src: &[u8],
            dst: &mut [Sink],
            task: Task,
        ) {
            if const { D::DTYPE.is(Dtype::Bf16) } {
                driver::run::<L, DefaultConversion<S, D>>(self, src, dst, task);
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
            driver::run::<L::Base, GeneralConversion<S, D>>(self.base(), src, dst, task)
        }

        #[inline(always)]
        fn swap<W: Word>(self, src: &[u8], dst: &mut [Sink], task: Task) {
            driver::run::<L::Base, Swap<W>>(self.base(), src, dst, task);
        }

        #[inline(always)]
        fn swap_in_place<W: Word>(self, data: &mut [u8]) {
            driver::run_in_place::<L::Base, Swap<W>>(
                self.base(),
                data,
                Task::new(Options::DEFAULT),
            );
        }
    }
}
