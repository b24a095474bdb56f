//! The typed API: options in, lengths checked, one call down.

use crate::dispatch::Route;
use crate::dispatch::backend::Backend;
use crate::dispatch::routes::{self, Routes};
use crate::dispatch::{Cpu, Settings, Tally};
use crate::reference;
#[cfg(feature = "rayon")]
use crate::threads::Threads;
use crate::tuning::Tuning;
use crate::types::dtype::Dtype;
use crate::types::element::{Element, ElementKind, Float};
use crate::types::error::Error;
use crate::types::options::{NanPolicy, Options, Overflow, Rounding};
use crate::types::report::Report;
use crate::types::request::Request;
use crate::types::view::{self, Sink};

/// A choice of options and backend, and every operation that can use them.
///
/// ```
/// use lanecast::{Converter, F16, Overflow, Rounding};
///
/// const CAREFUL: Converter =
///     Converter::new().with_rounding(Rounding::TowardZero).with_overflow(Overflow::Saturate);
///
/// let mut halves = [F16::ZERO; 2];
/// CAREFUL.convert(&[1.0, f32::INFINITY], &mut halves)?;
/// assert_eq!(halves, [F16::ONE, F16::MAX]);
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Converter {
    pub(crate) options: Options,
    /// `None` stands for the best one, which a `const fn` cannot detect.
    backend: Option<Backend>,
    #[cfg(feature = "rayon")]
    pub(crate) threads: Threads,
    #[cfg(feature = "__tuning")]
    tuning: Option<&'static Tuning>,
}

impl Default for Converter {
    fn default() -> Self {
        Self::new()
    }
}

/// What a conversion makes of an infinity.
#[derive(PartialEq)]
pub(crate) enum Infinity {
    Kept,
    Largest,
    Nan,
}

/// # Options, and converting slices
impl Converter {
    /// The best backend on one thread, rounding to nearest even, overflowing to infinity where the
    /// type has one, and keeping the sign and payload of NaNs.
    ///
    /// ```
    /// assert_eq!(lanecast::Converter::new(), lanecast::Converter::default());
    /// ```
    #[inline]
    #[must_use]
    pub const fn new() -> Self {
        Self {
            options: Options::DEFAULT,
            backend: None,
            #[cfg(feature = "rayon")]
            threads: Threads::ONE,
            #[cfg(feature = "__tuning")]
            tuning: None,
        }
    }

    /// Uses `backend` instead of the best one. Only the speed changes.
    ///
    /// ```
    /// use lanecast::{Backend, Bf16, Converter};
    ///
    /// for backend in Backend::available() {
    ///     let mut one = [Bf16::ZERO];
    ///     Converter::new().with_backend(backend).convert(&[1f32], &mut one)?;
    ///     assert_eq!(one, [Bf16::ONE]);
    /// }
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    #[inline]
    #[must_use]
    pub const fn with_backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// Lets the tests run any CPU's tuning on this one.
    #[cfg(feature = "__tuning")]
    #[doc(hidden)]
    #[must_use]
    pub const fn with_tuning(mut self, tuning: &'static Tuning) -> Self {
        self.tuning = Some(tuning);
        self
    }

    /// Names the row of the tuning table that this CPU gets, and its thresholds, for a bug report or a
    /// benchmark's log. The text may change, and no result depends on the tuning.
    ///
    /// ```
    /// assert!(lanecast::Converter::new().describe_tuning().to_string().contains("MiB"));
    /// ```
    pub fn describe_tuning(self) -> impl core::fmt::Display {
        self.backend_and_tuning().1
    }

    /// Sets the rounding direction. [`Rounding`] has an example.
    #[inline]
    #[must_use]
    pub const fn with_rounding(mut self, rounding: Rounding) -> Self {
        self.options.rounding = rounding;
        self
    }

    /// Sets what becomes of values that are too large. [`Overflow`] has an example.
    #[inline]
    #[must_use]
    pub const fn with_overflow(mut self, overflow: Overflow) -> Self {
        self.options.overflow = overflow;
        self
    }

    /// Sets which NaNs come out. [`NanPolicy`] has an example.
    #[inline]
    #[must_use]
    pub const fn with_nan(mut self, nan: NanPolicy) -> Self {
        self.options.nan = nan;
        self
    }

    /// Converts each value of `src` into the same place in `dst`, as [`convert`](crate::convert)
    /// does with the default options.
    ///
    /// # Errors
    /// If the lengths differ.
    #[inline]
    pub fn convert<S: Float, D: Float>(self, src: &[S], dst: &mut [D]) -> Result<(), Error> {
        Error::check_lengths(src.len(), dst.len())?;
        self.cast::<S, D>(view::slice_as(src), Sink::of(dst), Request::PLAIN);
        Ok(())
    }

    /// Converts like [`convert`](Self::convert), and counts what was lost in the same pass.
    ///
    /// ```
    /// use lanecast::{Converter, F16};
    ///
    /// let report = Converter::new().convert_with_report(&[1f32, 1e6], &mut [F16::ZERO; 2])?;
    /// assert_eq!(report.overflowed, 1);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths differ.
    #[inline]
    pub fn convert_with_report<S: Float, D: Float>(
        self,
        src: &[S],
        dst: &mut [D],
    ) -> Result<Report, Error> {
        Error::check_lengths(src.len(), dst.len())?;
        let route = const { routes::general_conversion(Dtype::of::<S>(), Dtype::of::<D>()) };
        let request = const { Request::REPORT.for_pair(Dtype::of::<S>(), Dtype::of::<D>()) };
        Ok(self.follow(route, src.len(), view::slice_as(src), Sink::of(dst), request))
    }

    /// Converts one value, with integer code and no backend.
    ///
    /// ```
    /// use lanecast::{Converter, F16, Rounding};
    ///
    /// const ABOVE: F16 = Converter::new().with_rounding(Rounding::TowardPositive).convert_one(1e-30f32);
    /// assert_eq!(ABOVE, F16::MIN_POSITIVE_SUBNORMAL);
    /// ```
    #[inline]
    pub const fn convert_one<S: Float, D: Float>(self, value: S) -> D {
        let outcome = reference::convert::<S, D>(view::to_bits(value) as u64, self.options);
        view::from_bits(outcome.bits as u128)
    }

    /// The same on the calling thread.
    #[inline(always)]
    #[cfg(any(feature = "rayon", feature = "ggml"))]
    pub(crate) const fn alone(self) -> Self {
        Self {
            #[cfg(feature = "rayon")]
            threads: Threads::ONE,
            ..self
        }
    }

    pub(crate) fn infinity_after(self, from: Dtype, to: Dtype) -> Infinity {
        if self.options.overflow.saturates(to.layout()) && from.can_round_to(to) {
            Infinity::Largest
        } else if to.layout().has_infinity() {
            Infinity::Kept
        } else {
            Infinity::Nan
        }
    }

    /// Writes all of `dst`. The slices hold equally many elements, and an integer type goes only
    /// to itself. With constant options this leaves a call of one route, and no other is linked.
    #[inline(always)]
    fn cast<S: Element, D: Element>(self, src: &[u8], dst: &mut [Sink], request: Request) {
        let routes = const {
            match (S::ELEMENT_KIND, D::ELEMENT_KIND) {
                (ElementKind::Float(from), ElementKind::Float(to)) => Routes::between(from, to),
                _ => Routes::same(size_of::<S>()),
            }
        };
        self.pick_route(routes, src.len() / size_of::<S>(), src, dst, request);
    }

    #[inline(always)]
    fn pick_route(
        self,
        routes: Routes,
        count: usize,
        src: &[u8],
        dst: &mut [Sink],
        request: Request,
    ) {
        match routes {
            Routes::Change { from, to, default: Some(default), .. }
                if self.options.act_as_default(from.can_round_to(to)) =>
            {
                self.follow(default, count, src, dst, request);
            }
            Routes::Change { from, to, general, .. } => {
                self.follow(general, count, src, dst, request.for_pair(from, to));
            }
            Routes::Same(_) if request.foreign.source() == request.foreign.target() => {
                self.follow(routes::copy, count, src, dst, request);
            }
            Routes::Same(swap) => self.follow(swap, count, src, dst, request),
        }
    }

    /// Runs a route over slices of `count` elements, on one thread or on several.
    #[inline(always)]
    fn follow<R: Tally>(
        self,
        route: Route<R>,
        count: usize,
        src: &[u8],
        dst: &mut [Sink],
        request: Request,
    ) -> R {
        let (backend, tuning) = self.backend_and_tuning();
        let settings = Settings { backend, options: self.options, request };
        self.in_shares(
            count,
            src,
            dst,
            tuning,
            #[inline(always)]
            move |src, dst, tuning| route(src, dst, settings, tuning),
        )
    }

    #[inline(always)]
    #[cfg_attr(not(feature = "rayon"), expect(unused_variables))]
    pub(crate) fn in_shares<R: Tally>(
        self,
        count: usize,
        src: &[u8],
        dst: &mut [Sink],
        tuning: &Tuning,
        work: impl Fn(&[u8], &mut [Sink], &Tuning) -> R + Copy + Sync,
    ) -> R {
        #[cfg(feature = "rayon")]
        if let Some(team) = self.threads.team(src.len() + dst.len()).filter(|_| count > 1) {
            return parallel::follow(&{ work }, (team, count), src, dst, tuning);
        }
        work(src, dst, tuning)
    }

    #[inline(always)]
    pub(crate) fn backend_and_tuning(self) -> (Backend, &'static Tuning) {
        let Cpu { best, tuning } = Cpu::this();
        #[cfg(feature = "__tuning")]
        let tuning = self.tuning.unwrap_or(tuning);
        (self.backend.unwrap_or(best), tuning)
    }
}

// rustdoc lists the methods in this order.
#[cfg(feature = "rayon")]
pub(crate) mod parallel;

mod bytes;
mod in_place;
#[cfg(feature = "std")]
mod io;
pub(crate) mod sample_coding;
mod samples;
mod swap;
mod transpose;

pub(crate) mod blocks;

mod uninit;
