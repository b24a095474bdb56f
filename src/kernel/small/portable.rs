//! The portable backend's loops for the small types.

use super::{Narrowing, Widening};
use crate::kernel::counts::count_in_runs;
use crate::kernel::embedding::INFINITE;
use crate::kernel::ieee::portable::{from_single, to_single};
use crate::kernel::words::{SIGN, word};
use crate::types::encoding::{Encoding, Foreign, map_bits, map_integers};
use crate::types::report::Report;
use crate::types::request::Request;
use crate::types::view::Sink;

/// Rounds to nearest even.
#[inline(always)]
pub(in crate::kernel) fn narrow_one(single: u32, rules: &Narrowing) -> u8 {
    rules.finish(rules.nearest_magnitudes(word(single)), word(single)).raw as u8
}

#[inline(never)]
pub(crate) fn narrow<S: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    request: Request,
    rules: Narrowing,
) -> Report {
    let foreign = request.foreign;
    if rules.is_nearest && !request.reports && !foreign.source() {
        map_integers::<S::Bits, u8>(
            src,
            dst,
            Foreign::NEITHER,
            #[inline(always)]
            |bits| narrow_one(to_single::<S>(bits as u32), &rules).into(),
        );
        return Report::default();
    }
    count_in_runs(
        (src, S::BYTES),
        (dst, 1),
        #[inline(always)]
        |src, dst, counts| {
            map_integers::<S::Bits, u8>(
                src,
                dst,
                foreign,
                #[inline(always)]
                |bits| rules.exactly(word(to_single::<S>(bits as u32)), counts).raw.into(),
            );
        },
    )
}

#[inline(never)]
pub(crate) fn widen<D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
    rules: Widening,
) -> Report {
    count_in_runs(
        (src, 1),
        (dst, D::BYTES),
        #[inline(always)]
        |src, dst, counts| {
            map_integers::<u8, D::Bits>(
                src,
                dst,
                foreign,
                #[inline(always)]
                |bits| {
                    from_single::<D>(rules.exactly(word((bits as u32) << 24), counts).raw).into()
                },
            );
        },
    )
}

/// Writes, for each f64, an f32 that every small type rounds and counts as it would that f64. It has
/// the top 20 bits of the fraction, the last of them set if any further one is, and stays far inside
/// the range of f32.
#[inline(always)]
pub(crate) fn doubles_to_odd(src: &[u8], dst: &mut [Sink], foreign: Foreign) {
    const fn power_of_two(exponent: i32) -> i32 {
        (1023 + exponent) << 20
    }
    map_bits::<f64, f32>(
        src,
        dst,
        foreign,
        #[inline(always)]
        |bits| {
            let top = (bits >> 32) as u32;
            let magnitude = (top & !SIGN | u32::from(bits as u32 != 0)) as i32;
            let clamped = magnitude.clamp(power_of_two(-100), power_of_two(100));
            let single = match magnitude {
                0 => 0,
                ..0x7FF0_0000 => ((clamped - power_of_two(-127)) as u32) << 3,
                0x7FF0_0000 => INFINITE,
                0x7FF0_0001.. => !SIGN,
            };
            (single | top & SIGN).into()
        },
    );
}
