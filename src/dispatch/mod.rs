//! From a call to its loop: a route runs one operation on one backend.

pub(crate) mod backend;
pub(crate) mod blocks;
mod convert;
pub(crate) mod fields;
pub(crate) mod routes;
pub(crate) mod samples;
mod small;
mod swap;
pub(crate) mod transpose;

#[cfg(hand_written)]
use crate::arch::{Bf16Instruction, Simd};
#[cfg(hand_written)]
use crate::kernel::driver::{self, Kernel};
use crate::tuning::Tuning;
use crate::types::options::Options;
use crate::types::report::Report;
use crate::types::request::Request;
use crate::types::view::Sink;
use backend::Backend;

/// One call's slices and settings, and how each kind of backend carries it out. Each way writes as
/// many whole elements as both slices hold.
pub(crate) trait Operation: Sized {
    type Output;

    fn scalar(self) -> Self::Output;

    #[cfg(vector)]
    fn portable(self) -> Self::Output;

    #[cfg(hand_written)]
    fn simd<L: Simd>(self, lanes: L) -> Self::Output;

    /// An operation that has no use for the instruction shares the kernels of the backend below.
    #[cfg(hand_written)]
    #[inline(always)]
    fn simd_with_bf16<B: Bf16Instruction>(self, instruction: B) -> Self::Output {
        self.simd(instruction.lanes())
    }
}

/// A loop over two slices that the compiler vectorises well, compiled for each backend. It must be
/// `#[inline(always)]`.
struct SafeLoop<'a, F>(&'a [u8], &'a mut [Sink], F);

impl<F: Fn(&[u8], &mut [Sink])> Operation for SafeLoop<'_, F> {
    type Output = ();

    #[inline(never)]
    fn scalar(self) {
        self.2(self.0, self.1);
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) {
        self.scalar();
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) {
        lanes.enter(
            self.0,
            self.1,
            self.2,
            (),
            #[inline(always)]
            |src, dst, body, ()| body(src, dst),
        );
    }
}

/// A call's choices. They fit a register, with those that every call reads at its low end.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(crate) struct Settings {
    pub(crate) backend: Backend,
    pub(crate) request: Request,
    pub(crate) options: Options,
}

/// The arguments of a route.
struct Call<'a> {
    src: &'a [u8],
    dst: &'a mut [Sink],
    settings: Settings,
    #[cfg_attr(not(vector), expect(dead_code))]
    tuning: &'a Tuning,
}

#[cfg(hand_written)]
impl Call<'_> {
    /// Runs a kernel over the slices, in the way that suits their size on this CPU.
    #[inline(always)]
    fn drive<K: Kernel>(self, kernel: K) {
        driver::run(kernel, self.src, self.dst, self.settings.request, self.tuning);
    }
}

/// What a route returns: a [`Report`], or `()` if it counts nothing.
pub(crate) trait Tally: Default + Send {
    #[cfg(feature = "rayon")]
    fn merge(self, other: Self) -> Self;
}

impl Tally for () {
    #[cfg(feature = "rayon")]
    fn merge(self, (): ()) {}
}

impl Tally for Report {
    #[cfg(feature = "rayon")]
    fn merge(self, other: Self) -> Self {
        self + other
    }
}

/// What suits the CPU that the program runs on.
#[derive(Clone, Copy)]
pub(crate) struct Cpu {
    pub(crate) best: Backend,
    pub(crate) tuning: &'static Tuning,
}

impl Cpu {
    /// With `std` the CPU is asked once. Without it, this is a constant.
    #[inline(always)]
    pub(crate) fn this() -> Self {
        #[cfg(all(hand_written, feature = "std"))]
        {
            static THIS: std::sync::OnceLock<(Backend, Tuning)> = std::sync::OnceLock::new();

            #[cold]
            fn detect() -> &'static (Backend, Tuning) {
                #[cfg(x86_simd)]
                let tuning = Tuning::of(crate::arch::cpu_model());
                #[cfg(not(x86_simd))]
                let tuning = Tuning::DEFAULT;
                THIS.get_or_init(|| (Backend::detect_best(), tuning))
            }
            let (best, tuning) = THIS.get().unwrap_or_else(detect);
            Self { best: *best, tuning }
        }
        #[cfg(not(all(hand_written, feature = "std")))]
        Self { best: Backend::detect_best(), tuning: &Tuning::DEFAULT }
    }
}

/// Writes as many whole elements as both slices hold.
pub(crate) type Route<R> = fn(&[u8], &mut [Sink], Settings, &Tuning) -> R;
