//! The scalar backend: the reference conversion, applied to one element after another.

mod value;

pub(crate) use value::convert;

use crate::options::Options;
use crate::report::Report;
use crate::task::{Encoding, Task, Word, map_bits};
use crate::view::Sink;

#[inline(never)]
pub(crate) fn convert_default<S: Encoding, D: Encoding>(src: &[u8], dst: &mut [Sink], task: Task) {
    // Native order gets a loop of its own, with no test in it.
    if task.swaps() {
        convert_each::<S, D>(src, dst, task);
    } else {
        convert_each::<S, D>(src, dst, Task::new(Options::DEFAULT));
    }
}

#[inline(always)]
fn convert_each<S: Encoding, D: Encoding>(src: &[u8], dst: &mut [Sink], task: Task) {
    map_bits::<S, D>(
        src,
        dst,
        task,
        #[inline(always)]
        |bits| convert(bits, S::DTYPE, D::DTYPE, Options::DEFAULT).bits,
    );
}

#[inline(never)]
pub(crate) fn convert_general<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    task: Task,
) -> Report {
    let mut report = Report::default();
    map_bits::<S, D>(src, dst, task, |bits| {
        let outcome = convert(bits, S::DTYPE, D::DTYPE, task.options);
        report.nan += usize::from(outcome.nan);
        report.overflowed += usize::from(outcome.overflowed);
        report.underflowed += usize::from(outcome.underflowed);
        report.inexact += usize::from(outcome.inexact);
        outcome.bits
    });
    report
}

#[inline(never)]
pub(crate) fn swap<W: Word>(src: &[u8], dst: &mut [Sink]) {
    W::map(src, dst, |word| word.swapped_if(true));
}

#[inline(never)]
pub(crate) fn swap_in_place<W: Word>(data: &mut [u8]) {
    W::swap_each(data);
}
