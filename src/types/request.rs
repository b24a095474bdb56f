//! What one call asks for beside its converter's options.

use super::dtype::Dtype;
use super::encoding::Foreign;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Request {
    pub(crate) foreign: Foreign,
    /// Never write past the caches: in place and in fresh pages, the lines are there already.
    pub(crate) cached: bool,
    /// The caller will read the report, if the route gives one.
    pub(crate) reports: bool,
    /// The two types, which a route that serves several pairs needs.
    pub(crate) pair: Pair,
}

impl Request {
    pub(crate) const PLAIN: Self =
        Self { foreign: Foreign::NEITHER, cached: false, reports: false, pair: Pair(0) };
    pub(crate) const CACHED: Self = Self { cached: true, ..Self::PLAIN };
    pub(crate) const REPORT: Self = Self { reports: true, ..Self::PLAIN };

    /// The other routes need no pair, and their callers no code to pass one.
    #[inline(always)]
    pub(crate) const fn for_pair(self, from: Dtype, to: Dtype) -> Self {
        let is_small = from.small().is_some() || to.small().is_some();
        Self { pair: Pair(if is_small { from as u8 | (to as u8) << 4 } else { 0 }), ..self }
    }
}

/// Two types in one byte, so that all the settings of a call fit a register.
#[derive(Clone, Copy)]
pub(crate) struct Pair(u8);

impl Pair {
    #[inline(always)]
    pub(crate) const fn types(self) -> (Dtype, Dtype) {
        let count = Dtype::ALL.len();
        (Dtype::ALL[self.0 as usize % 16 % count], Dtype::ALL[self.0 as usize / 16 % count])
    }
}
