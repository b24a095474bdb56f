//! The patterns that choose tensors or files, and which of them have matched.

use anyhow::Result;
use globset::{Candidate, Glob, GlobSet};

use crate::checkpoint::findings::{Finding, Kind, Patterns};
use crate::checkpoint::tensor::Tensor;

/// The memory that one set needs to tell its matches apart grows with the square of its size.
const GLOBS_IN_A_SET: usize = 32;
/// How many unmatched patterns get a hint, each of which takes a pass over all names.
const HINTS: usize = 8;

pub(crate) struct Globs<'a> {
    kind: Patterns,
    globs: &'a [Glob],
    sets: Vec<GlobSet>,
    matched: Vec<bool>,
    /// A module's name stands for its weight.
    takes_modules: bool,
}

impl<'a> Globs<'a> {
    pub(crate) fn new(kind: Patterns, globs: &'a [Glob]) -> Result<Self> {
        let sets =
            globs.chunks(GLOBS_IN_A_SET).map(GlobSet::new).collect::<Result<_, globset::Error>>();
        let matched = vec![false; globs.len()];
        Ok(Self { kind, globs, sets: sets?, matched, takes_modules: false })
    }

    /// For a caller that tries the name of each weight's module too.
    pub(crate) fn with_modules(self) -> Self {
        Self { takes_modules: true, ..self }
    }

    pub(crate) fn matches(&mut self, name: &str) -> bool {
        let (name, mut any) = (Candidate::new(name), false);
        for (set, matched) in self.sets.iter().zip(self.matched.chunks_mut(GLOBS_IN_A_SET)) {
            if set.is_match_candidate(&name) {
                any = true;
                set.matches_candidate(&name).into_iter().for_each(|index| matched[index] = true);
            }
        }
        any
    }

    /// A warning for each pattern that has matched no `thing`. The first few say what would have
    /// matched one of `tensors`, since people take a pattern for a part of a name.
    pub(crate) fn unmatched(&self, thing: &str, tensors: &[Tensor]) -> Vec<Finding> {
        let unmatched = self.globs.iter().zip(&self.matched).filter(|&(_, matched)| !matched);
        let warnings = unmatched.enumerate().map(|(index, (glob, _))| {
            let wider = self.wider(glob.glob(), if index < HINTS { tensors } else { &[] });
            let hint =
                wider.map(|wider| format!("; a pattern must match a whole name, so try '{wider}'"));
            Kind::Unmatched(self.kind)
                .because(format!("'{glob}' matches no {thing}{}", hint.unwrap_or_default()))
        });
        warnings.collect()
    }

    fn wider(&self, pattern: &str, tensors: &[Tensor]) -> Option<String> {
        [format!("*.{pattern}"), format!("*{pattern}*")].into_iter().find(|wider| {
            let Ok(wider) = Glob::new(wider).map(|glob| glob.compile_matcher()) else {
                return false;
            };
            tensors.iter().map(Tensor::name).any(|name| {
                let module = name.strip_suffix(".weight").filter(|_| self.takes_modules);
                wider.is_match(name) || module.is_some_and(|module| wider.is_match(module))
            })
        })
    }
}
