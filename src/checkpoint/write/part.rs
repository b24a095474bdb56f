//! `--part K/N`: one of several shares of a folder's files.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::str::FromStr;

use crate::checkpoint::write::plan::FilePlan;

#[derive(Clone, Copy)]
pub(crate) struct Part {
    /// The first part has the index 0.
    index: usize,
    count: usize,
}

impl FromStr for Part {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers =
            text.split_once('/').and_then(|(k, n)| Some((k.parse().ok()?, n.parse().ok()?)));
        match numbers {
            Some((number @ 1.., count)) if number <= count => Ok(Self { index: number - 1, count }),
            _ => Err("it must be K/N with K from 1 to N, such as 2/8"),
        }
    }
}

impl Part {
    /// Each file, the largest first, goes to the part that has least to write so far. Every process
    /// finds the same shares, since they depend on the plan alone.
    pub(crate) fn select(self, plan: &mut Vec<FilePlan<'_>>) {
        let mut files = Vec::from_iter(plan.iter().map(|file| Reverse(file.len())).zip(0..));
        files.sort();
        let parts = 0..self.count.min(files.len());
        let mut loads = BinaryHeap::from_iter(parts.map(|part| Reverse((0u64, part))));
        let mut is_ours = vec![false; files.len()];
        for (Reverse(len), file) in files {
            if let Some(mut lightest) = loads.peek_mut() {
                let Reverse((load, part)) = &mut *lightest;
                *load += len;
                is_ours[file] = *part == self.index;
            }
        }
        let mut is_ours = is_ours.into_iter();
        plan.retain(|_| is_ours.next() == Some(true));
    }
}
