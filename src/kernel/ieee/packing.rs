//! Batches as they lie in memory, to and from one float in each lane.

use super::floats::Floats;
use crate::arch::Simd;
use crate::kernel::driver::Batch;
use crate::kernel::words::Words;
use crate::types::encoding::Encoding;
use crate::types::layout::Wide;

#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn unpack<L: Simd, S: Encoding>(lanes: L, batch: Batch<L>) -> [Floats<L>; 2] {
    let zero = lanes.splat(0);
    let [[top_a, low_a], [top_b, low_b]] = match S::WIDE {
        Wide::F64 => {
            [lanes.split_words([batch[0], batch[1]]), lanes.split_words([batch[2], batch[3]])]
        }
        Wide::F32 => [[batch[0], zero], [batch[1], zero]],
        Wide::F16 | Wide::Bf16 => {
            let [a, b] = lanes.spread_halves(batch[0]);
            [[a, zero], [b, zero]]
        }
    };
    [
        Floats { top: Words::new(lanes, top_a), low: Words::new(lanes, low_a) },
        Floats { top: Words::new(lanes, top_b), low: Words::new(lanes, low_b) },
    ]
}

#[cfg_attr(not(unoptimised), inline(always))]
pub(super) fn pack<L: Simd, D: Encoding>(lanes: L, [a, b]: [Floats<L>; 2]) -> Batch<L> {
    match D::WIDE {
        Wide::F64 => {
            let [first, second] = lanes.join_words(a.top.raw, a.low.raw);
            let [third, fourth] = lanes.join_words(b.top.raw, b.low.raw);
            [first, second, third, fourth]
        }
        Wide::F32 => [a.top.raw, b.top.raw, a.top.raw, b.top.raw],
        Wide::F16 | Wide::Bf16 => {
            [lanes.order_halves(lanes.split_halves([a.top.raw, b.top.raw])[0]); 4]
        }
    }
}
