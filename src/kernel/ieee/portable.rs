//! The portable backend: safe loops with no branch, which the compiler vectorises for each target.

use super::exact::{self, Counts};
use super::floats::{EXCESS, Floats, TopWord, can_flush};
use super::half;
use super::narrow::rebias;
use super::rules::Rules;
use crate::arch::Portable;
use crate::kernel::words::{SIGN, Words};
use crate::types::dtype::Dtype;
use crate::types::encoding::{Encoding, Foreign, map_bits, map_bits_by_order};
use crate::types::options::Options;
use crate::types::report::Report;
use crate::types::view::Sink;

/// Values between two looks at what a loop has noted. Few enough for `Counts` and a 16-bit `usize`.
const RUN: usize = 512;

#[inline(never)]
pub(crate) fn convert_default<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
) {
    // Only f64 can leave a run in doubt, and a loop without runs starts sooner.
    if const { S::BYTES < 8 && D::BYTES < 8 } {
        by_way_of_f32::<S, D>(src, dst, foreign);
        return;
    }
    for (src, dst) in src.chunks(RUN * S::BYTES).zip(dst.chunks_mut(RUN * D::BYTES)) {
        if !by_way_of_f32::<S, D>(src, dst, foreign) {
            convert_general::<S, D>(src, dst, foreign, Options::DEFAULT);
        }
    }
}

/// Returns whether the results can be trusted. `as` makes other NaNs on other CPUs, and loses
/// subnormals on one that flushes.
#[inline(always)]
fn by_way_of_f32<S: Encoding, D: Encoding>(src: &[u8], dst: &mut [Sink], foreign: Foreign) -> bool {
    // Its sign bit is set by any value in doubt.
    let mut doubt = 0;
    map_bits_by_order::<S, D>(
        src,
        dst,
        foreign,
        #[inline(always)]
        |bits| from_single::<S, D>(to_single::<S, D>(bits, &mut doubt), &mut doubt),
    );
    doubt & SIGN == 0
}

#[inline(always)]
fn to_single<S: Encoding, D: Encoding>(bits: u64, doubt: &mut u32) -> u32 {
    match S::DTYPE {
        Dtype::F64 => {
            // After rounding to odd, a second rounding gives what a single one would.
            let excess = if D::BYTES == 2 { EXCESS.into() } else { 0 };
            let single = f64::from_bits((bits | ((bits & excess) + excess)) & !excess) as f32;
            *doubt |= if single.is_nan() { !0 } else { 0 };
            if const { can_flush::<S, D>() } {
                *doubt |= tiny((bits >> 32) as u32, rebias::<f64, f32>() + f64::MIN_NORMAL);
            }
            single.to_bits()
        }
        Dtype::F32 => bits as u32,
        Dtype::F16 => {
            let top = word((bits as u32) << 16);
            (half::widen_finite(top) | half::widen_others(top)).raw
        }
        Dtype::Bf16 => (bits as u32) << 16,
    }
}

#[inline(always)]
fn from_single<S: Encoding, D: Encoding>(single: u32, doubt: &mut u32) -> u64 {
    let is_nan = f32::from_bits(single).is_nan();
    match D::DTYPE {
        Dtype::F64 => {
            *doubt |= if is_nan { !0 } else { 0 };
            if const { can_flush::<S, D>() } {
                *doubt |= tiny(single, f32::MIN_NORMAL);
            }
            f64::from(f32::from_bits(single)).to_bits()
        }
        Dtype::F32 => single.into(),
        Dtype::F16 => {
            let magnitude =
                half::round_magnitudes(word(single)).bits | half::narrow_payloads(word(single));
            (magnitude.raw | (single & SIGN) >> 16).into()
        }
        Dtype::Bf16 => {
            let rounded = single.wrapping_add(0x7FFF + (single >> 16 & 1));
            (if is_nan { single | (f32::MIN_NORMAL / 2) } else { rounded } >> 16).into()
        }
    }
}

/// Has its sign bit set if a top word is neither zero nor as much as `limit`.
#[inline(always)]
fn tiny(top: u32, limit: u32) -> u32 {
    let magnitude = top & !SIGN;
    magnitude.wrapping_sub(limit) & magnitude.wrapping_neg()
}

#[inline(always)]
fn word(bits: u32) -> Words<Portable> {
    Words::new(Portable, bits)
}

#[inline(never)]
pub(crate) fn convert_general<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
    options: Options,
) -> Report {
    let (rules, mut report) = (Rules::new::<S, D>(options), Report::default());
    for (src, dst) in src.chunks(RUN * S::BYTES).zip(dst.chunks_mut(RUN * D::BYTES)) {
        let mut counts = Counts::default();
        map_bits::<S, D>(
            src,
            dst,
            foreign,
            #[inline(always)]
            |bits| {
                let bits = bits << (64 - 8 * S::BYTES);
                let source = Floats { top: word((bits >> 32) as u32), low: word(bits as u32) };
                let result = exact::convert::<Portable, S, D>(source, &rules, &mut counts);
                (u64::from(result.top.raw) << 32 | u64::from(result.low.raw)) >> (64 - 8 * D::BYTES)
            },
        );
        counts.add_to(&mut report);
    }
    report
}
