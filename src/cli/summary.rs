//! The lines that say what a run read, wrote and lost.

use indicatif::DecimalBytes;

use super::terminal::note;
use crate::Dtype;
use crate::checkpoint::losses::Losses;
use crate::checkpoint::text::shorten;
use crate::checkpoint::write::summary::{Conversions, LossyTensor, Traffic};

pub(super) fn print_traffic(traffic: &Traffic, dry_run: bool) {
    let (read, written) = (DecimalBytes(traffic.input_bytes), DecimalBytes(traffic.output_bytes));
    let speed = DecimalBytes((traffic.input_bytes as f64 / traffic.seconds) as u64);
    let wrote = if dry_run { "would write" } else { "wrote" };
    note(format_args!("read {read}, {wrote} {written} in {:.2} s ({speed}/s)", traffic.seconds));
}

pub(super) fn print_conversions(conversions: &Conversions<'_>, to: Dtype, name_files: bool) {
    let total @ Losses { values, inexact, .. } = conversions.total;
    note(format_args!("{values} values to {to}: {inexact} inexact, {total}"));
    for LossyTensor { file, name, losses, .. } in &conversions.tensors {
        match name.map(shorten) {
            Some(name) if name_files => note(format_args!("  {file}: {name}: {losses}")),
            Some(name) => note(format_args!("  {name}: {losses}")),
            None => {}
        }
    }
}
