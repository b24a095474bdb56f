//! What one call asks for beside its converter's options.

use super::encoding::Foreign;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Request {
    pub(crate) foreign: Foreign,
    /// Never write past the caches: in place and in fresh pages, the lines are there already.
    pub(crate) cached: bool,
    /// The caller will read the report, if the route gives one.
    pub(crate) reports: bool,
}

impl Request {
    pub(crate) const PLAIN: Self =
        Self { foreign: Foreign::NEITHER, cached: false, reports: false };
    pub(crate) const CACHED: Self = Self { cached: true, ..Self::PLAIN };
    pub(crate) const REPORT: Self = Self { reports: true, ..Self::PLAIN };
}
