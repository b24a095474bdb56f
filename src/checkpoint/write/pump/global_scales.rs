//! The pass over the weights that their global scales need, before any of them is quantised.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::threads;
use crate::checkpoint::findings::Allowed;
use crate::checkpoint::model::Model;
use crate::checkpoint::ranges::{PIECE, cut};
use crate::checkpoint::reader::{Progress, Reader};
use crate::checkpoint::write::plan::FilePlan;
use crate::checkpoint::write::quantizer::widen_finite;
use crate::checkpoint::write::recipe::{Action, FusedSet, Step};
use crate::checkpoint::write::source::{StepSource, span};
use crate::{Converter, Format};

/// The least values that a thread takes at a time.
const SHARE: u64 = 2 << 20;

/// Each member of the sets that the plan has any part of. It may lie in a file outside the plan.
pub(super) fn members<'p, 'a>(
    plan: &'p [FilePlan<'a>],
) -> impl Iterator<Item = (&'a FusedSet<'a>, Step<'a>, Format)> + Send + 'p {
    let mut seen = HashSet::new();
    let sets = plan.iter().flat_map(|file| &file.steps).filter_map(|step| match step.action {
        Action::Quantize { weight, .. } => weight.set.as_ref(),
        _ => None,
    });
    sets.filter(move |set| seen.insert(Arc::as_ptr(set).addr()))
        .flat_map(|set| set.members.iter().map(move |&(source, from)| (&**set, source, from)))
}

/// Gives each of those sets its largest magnitude.
pub(super) fn measure<'a>(
    model: &'a Model,
    plan: &[FilePlan<'a>],
    (converter, allowed): (Converter, Allowed),
    threads: usize,
    progress: Progress<'_>,
) -> Result<()> {
    let shares = members(plan).flat_map(|member @ (_, source, _)| {
        let all = 0..source.result().count().unwrap_or(0);
        cut(all, span(source).max(SHARE)).map(move |range| Ok((member, range)))
    });
    let mut shares = shares.peekable();
    // Only `nvfp4` has any, and the other runs need no threads for this.
    if shares.peek().is_none() {
        return Ok(());
    }
    let new_worker = || {
        let mut reader = Reader::new(model).with_progress(progress);
        let (mut values, mut singles) = (Vec::new(), Vec::new());
        move |((set, step, from), range): ((&FusedSet<'_>, Step<'a>, Format), Range<u64>)| {
            let mut source = StepSource::new(step, (converter, allowed), &mut reader)?;
            source.stop_at(range.end);
            for piece in cut(range, PIECE) {
                source.read(&mut reader, piece, &mut values)?;
                let largest = widen_finite(converter, &values, from, &mut singles);
                set.raise_largest(largest.map_err(|error| model.blame(step.tensor, error))?);
            }
            reader.close()
        }
    };
    threads::in_order(threads, shares, new_worker, |()| {})
}
