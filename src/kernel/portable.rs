//! The portable backend: safe loops that the compiler vectorises for each target.

use multiversion::multiversion;

use super::exact::{self, Counts};
use super::rules::Rules;
use super::words::{Floats, TopWord, Words};
use crate::arch::Portable;
use crate::options::Options;
use crate::report::Report;
use crate::task::{Encoding, Task, Word, map_bits};
use crate::view::Sink;

#[inline(never)]
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn convert_default<S: Encoding, D: Encoding>(src: &[u8], dst: &mut [Sink], task: Task) {
    let rules = const { Rules::new::<S, D>(Options::DEFAULT) };
    if task.swaps() {
        convert_run::<S, D>(src, dst, task, &rules);
    } else {
        convert_run::<S, D>(src, dst, Task::new(Options::DEFAULT), &rules);
    }
}

#[inline(never)]
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn convert_general<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    task: Task,
) -> Report {
    /// Short enough for `Counts`, and for a 16-bit `usize`.
    const RUN: usize = 4096;
    let rules = Rules::new::<S, D>(task.options);
    let mut report = Report::default();
    for (src, dst) in src.chunks(RUN * S::BYTES).zip(dst.chunks_mut(RUN * D::BYTES)) {
        convert_run::<S, D>(src, dst, task, &rules).add_to(&mut report);
    }
    report
}

#[inline(always)]
fn convert_run<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    task: Task,
    rules: &Rules,
) -> Counts {
    let mut counts = Counts::default();
    map_bits::<S, D>(
        src,
        dst,
        task,
        #[inline(always)]
        |bits| {
            let bits = bits << (64 - 8 * S::BYTES);
            let source = Floats {
                top: Words::new(Portable, (bits >> 32) as u32),
                low: Words::new(Portable, bits as u32),
            };
            let result = exact::convert::<Portable, S, D, false>(source, rules, &mut counts);
            (u64::from(result.top.raw) << 32 | u64::from(result.low.raw)) >> (64 - 8 * D::BYTES)
        },
    );
    counts
}

#[inline(never)]
#[multiversion(targets("x86_64+avx2", "x86_64+ssse3"))]
pub(crate) fn swap<W: Word>(src: &[u8], dst: &mut [Sink]) {
    W::map(src, dst, |word| word.swapped_if(true));
}

#[inline(never)]
#[multiversion(targets("x86_64+avx2", "x86_64+ssse3"))]
pub(crate) fn swap_in_place<W: Word>(data: &mut [u8]) {
    W::swap_each(data);
}
