//! The scalar backend: the reference conversion, applied to one element after another.

// A `const fn` cannot be generic over its integer type, so the reference is compiled twice. 32-bit
// arithmetic is smaller on a microcontroller, and lets the compiler vectorise the simple pairs.
#[path = "."]
mod in_32_bits {
    type Bits = u32;
    pub(super) mod value;
}
#[path = "."]
#[allow(clippy::duplicate_mod)]
mod in_64_bits {
    type Bits = u64;
    pub(super) mod value;
}

use crate::format::Dtype;
use crate::options::Options;
use crate::report::Report;
use crate::task::{Encoding, Task, Word, map_bits};
use crate::view::Sink;

/// A result, and the counters of a [`Report`] that it adds to.
pub(crate) struct Outcome {
    pub(crate) bits: u64,
    nan: bool,
    overflowed: bool,
    underflowed: bool,
    inexact: bool,
}

#[inline(always)]
pub(crate) const fn convert(bits: u64, from: Dtype, to: Dtype, options: Options) -> Outcome {
    if from.is(Dtype::F64) || to.is(Dtype::F64) {
        in_64_bits::value::convert(bits, from, to, options)
    } else {
        in_32_bits::value::convert(bits as u32, from, to, options)
    }
}

#[cfg_attr(vector, inline(never))]
#[cfg_attr(not(vector), inline(always))]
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

#[cfg_attr(vector, inline(never))]
#[cfg_attr(not(vector), inline(always))]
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

#[cfg_attr(vector, inline(never))]
#[cfg_attr(not(vector), inline(always))]
pub(crate) fn swap<W: Word>(src: &[u8], dst: &mut [Sink]) {
    W::map(src, dst, |word| word.swapped_if(true));
}

#[cfg_attr(vector, inline(never))]
#[cfg_attr(not(vector), inline(always))]
pub(crate) fn swap_in_place<W: Word>(data: &mut [u8]) {
    W::swap_each(data);
}
