//! The portable backend: safe loops that the compiler vectorises for each target.

use super::exact::{self, Counts};
use super::floats::Floats;
use super::rules::Rules;
use crate::arch::Portable;
use crate::kernel::words::Words;
use crate::types::encoding::{Encoding, Foreign, map_bits};
use crate::types::options::Options;
use crate::types::report::Report;
use crate::types::view::Sink;

#[inline(never)]
pub(crate) fn convert_default<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
) {
    let rules = const { Rules::new::<S, D>(Options::DEFAULT) };
    if foreign.any() {
        convert_run::<S, D>(src, dst, foreign, &rules);
    } else {
        convert_run::<S, D>(src, dst, Foreign::NEITHER, &rules);
    }
}

#[inline(never)]
pub(crate) fn convert_general<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
    options: Options,
) -> Report {
    /// Short enough for `Counts`, and for a 16-bit `usize`.
    const RUN: usize = 4096;
    let rules = Rules::new::<S, D>(options);
    let mut report = Report::default();
    for (src, dst) in src.chunks(RUN * S::BYTES).zip(dst.chunks_mut(RUN * D::BYTES)) {
        convert_run::<S, D>(src, dst, foreign, &rules).add_to(&mut report);
    }
    report
}

#[inline(always)]
fn convert_run<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
    rules: &Rules,
) -> Counts {
    let mut counts = Counts::default();
    map_bits::<S, D>(
        src,
        dst,
        foreign,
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
