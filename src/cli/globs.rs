//! The patterns of `--keep` and `--exclude`, and which of them have matched.

use anyhow::{Context, Result};
use globset::{Candidate, Glob, GlobSet};

/// The memory that one set needs to tell its matches apart grows with the square of its size.
const GLOBS_IN_A_SET: usize = 32;

pub(super) struct Globs<'a> {
    flag: &'static str,
    globs: &'a [Glob],
    sets: Vec<GlobSet>,
    matched: Vec<bool>,
}

impl<'a> Globs<'a> {
    pub(super) fn new(flag: &'static str, globs: &'a [Glob]) -> Result<Self> {
        let sets = globs.chunks(GLOBS_IN_A_SET).map(GlobSet::new).collect::<Result<_, _>>();
        Ok(Self { flag, globs, sets: sets.context(flag)?, matched: vec![false; globs.len()] })
    }

    pub(super) fn matches(&mut self, name: &str) -> bool {
        let (name, mut any) = (Candidate::new(name), false);
        for (set, matched) in self.sets.iter().zip(self.matched.chunks_mut(GLOBS_IN_A_SET)) {
            if set.is_match_candidate(&name) {
                any = true;
                set.matches_candidate(&name).into_iter().for_each(|index| matched[index] = true);
            }
        }
        any
    }

    /// A warning for each pattern that has matched no `thing`.
    pub(super) fn unmatched(&self, thing: &str) -> impl Iterator<Item = String> {
        let unmatched = self.globs.iter().zip(&self.matched).filter(|&(_, matched)| !matched);
        unmatched.map(move |(glob, _)| format!("{} '{glob}' matches no {thing}", self.flag))
    }
}
