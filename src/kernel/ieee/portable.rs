//! The portable backend: safe loops with no branch, which the compiler vectorises for each target.

use core::hint::black_box;

use super::exact;
use super::floats::{EXCESS, Floats, TopWord, can_flush};
use super::half;
use super::rules::Rules;
use crate::arch::Portable;
use crate::kernel::counts::{RUN, count_in_runs};
use crate::kernel::words::{SIGN, word};
use crate::reference;
use crate::types::dtype::Dtype;
use crate::types::encoding::{Encoding, Foreign, map_bits, map_bits_by_order};
use crate::types::layout::Wide;
use crate::types::options::Options;
use crate::types::report::Report;
use crate::types::view::{self, Sink};

/// Fewer values are not worth a test of the CPU's mode.
const FEW: usize = 16;

#[inline(never)]
pub(crate) fn convert_default<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
) {
    if const { S::DTYPE.is(Dtype::Bf16) && D::DTYPE.is(Dtype::F32) } {
        // The reference is a shift already. A copy of its loop would differ only in its alignment.
        return reference::convert_default::<S, D>(src, dst, foreign);
    } else if const { S::BYTES < 8 && D::BYTES < 8 } {
        return map_bits_by_order::<S, D>(
            src,
            dst,
            foreign,
            #[inline(always)]
            |bits| from_single::<D>(to_single::<S>(bits as u32)).into(),
        );
    }
    if src.len() < FEW * S::BYTES || can_flush::<S, D>() && cpu_flushes() {
        return reference::convert_default::<S, D>(src, dst, foreign);
    }
    // To and from f64, `as` does the work. Where it may have gone wrong the reference takes over for
    // a while, and the next try is short, so that data full of NaNs is not converted twice.
    let (count, mut done, mut tried) = ((src.len() / S::BYTES).min(dst.len() / D::BYTES), 0, FEW);
    while done < count {
        let (src, dst) = (&src[done * S::BYTES..], &mut dst[done * D::BYTES..]);
        let mut len = tried.min(count - done);
        tried = RUN;
        if !by_way_of_f32::<S, D>(&src[..len * S::BYTES], dst, foreign) {
            (len, tried) = ((8 * RUN).min(count - done), FEW);
            reference::convert_default::<S, D>(&src[..len * S::BYTES], dst, foreign);
        }
        done += len;
    }
}

/// Whether this thread takes subnormal operands or results for zero.
pub(crate) fn cpu_flushes() -> bool {
    let subnormal = black_box(f32::from_bits(1));
    black_box(subnormal + subnormal).to_bits() == 0
}

/// Returns whether the results can be trusted. A 16-bit type gets a loop of its own, since a loop
/// that has f64 in it takes only two values at a time.
#[inline(always)]
fn by_way_of_f32<S: Encoding, D: Encoding>(src: &[u8], dst: &mut [Sink], foreign: Foreign) -> bool {
    if const { S::DTYPE.is(Dtype::F32) } {
        return widen_singles(src, dst, foreign);
    } else if const { D::DTYPE.is(Dtype::F32) } {
        return narrow_doubles::<D>(src, dst, foreign);
    }
    let singles = &mut [0u32; RUN][..src.len() / S::BYTES];
    if const { S::BYTES == 8 } {
        let trusted = narrow_doubles::<D>(src, Sink::of(singles), foreign.source_only());
        convert_default::<f32, D>(view::slice_as(singles), dst, foreign.target_only());
        trusted
    } else {
        convert_default::<S, f32>(src, Sink::of(singles), foreign.source_only());
        widen_singles(view::slice_as(singles), dst, foreign.target_only())
    }
}

/// Returns whether there was no NaN, which `as` treats differently on each CPU.
#[inline(never)]
fn widen_singles(src: &[u8], dst: &mut [Sink], foreign: Foreign) -> bool {
    let mut doubt = false;
    map_bits_by_order::<f32, f64>(
        src,
        dst,
        foreign,
        #[inline(always)]
        |bits| {
            let single = f32::from_bits(bits as u32);
            doubt |= single.is_nan();
            f64::from(single).to_bits()
        },
    );
    !doubt
}

/// Returns whether `as` was right for every value. The results are f32s, on their way to `D`.
#[inline(always)]
fn narrow_doubles<D: Encoding>(src: &[u8], dst: &mut [Sink], foreign: Foreign) -> bool {
    const SMALLEST_NORMAL: f64 = f32::MIN_POSITIVE as f64;
    let mut doubt = false;
    map_bits_by_order::<f64, f32>(
        src,
        dst,
        foreign,
        #[inline(always)]
        |bits| {
            // After rounding to odd, a second rounding gives what a single one would. That holds
            // unless the f32 is subnormal, which no f16 minds.
            let excess = if D::BYTES == 2 { EXCESS.into() } else { 0 };
            let double = f64::from_bits((bits | ((bits & excess) + excess)) & !excess);
            doubt |= match D::DTYPE.is(Dtype::Bf16) {
                true => double.is_nan() | (double.abs() < SMALLEST_NORMAL) & (double != 0.0),
                false => double.is_nan(),
            };
            (double as f32).to_bits().into()
        },
    );
    !doubt
}

/// No f64 comes here, nor to the next function.
#[inline(always)]
pub(in crate::kernel) fn to_single<S: Encoding>(bits: u32) -> u32 {
    match S::WIDE {
        Wide::F16 => {
            (half::widen_finite(word(bits << 16)) | half::widen_others(word(bits << 16))).raw
        }
        Wide::Bf16 => bits << 16,
        Wide::F32 | Wide::F64 => bits,
    }
}

#[inline(always)]
pub(in crate::kernel) fn from_single<D: Encoding>(single: u32) -> u32 {
    match D::WIDE {
        Wide::F16 => {
            let magnitude =
                half::round_magnitudes(word(single)).bits | half::narrow_payloads(word(single));
            magnitude.raw | (single & SIGN) >> 16
        }
        Wide::Bf16 => {
            let rounded = single.wrapping_add(0x7FFF + (single >> 16 & 1));
            let is_nan = f32::from_bits(single).is_nan();
            (if is_nan { single | (f32::MIN_NORMAL / 2) } else { rounded }) >> 16
        }
        Wide::F32 | Wide::F64 => single,
    }
}

#[inline(never)]
pub(crate) fn convert_general<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
    options: Options,
) -> Report {
    let rules = Rules::new::<S, D>(options);
    count_in_runs(
        (src, S::BYTES),
        (dst, D::BYTES),
        #[inline(always)]
        |src, dst, counts| {
            map_bits::<S, D>(
                src,
                dst,
                foreign,
                #[inline(always)]
                |bits| {
                    let bits = bits << (64 - 8 * S::BYTES);
                    let source = Floats { top: word((bits >> 32) as u32), low: word(bits as u32) };
                    let result = exact::convert::<Portable, S, D>(source, &rules, counts);
                    (u64::from(result.top.raw) << 32 | u64::from(result.low.raw))
                        >> (64 - 8 * D::BYTES)
                },
            );
        },
    )
}
