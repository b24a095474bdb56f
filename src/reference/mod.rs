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
pub(crate) mod blocks;
pub(crate) mod fields;
pub(crate) mod scales;
pub(crate) mod search;
pub(crate) mod small;

use crate::types::dtype::Dtype;
use crate::types::element::Float;
use crate::types::encoding::{
    Encoding, Foreign, Unsigned, map_bits, map_bits_by_order, map_integers,
};
use crate::types::options::Options;
use crate::types::report::Report;
use crate::types::transposition::Transposition;
use crate::types::view::{self, Sink};

/// A result, and the counters of a [`Report`] that it adds to.
pub(crate) struct Outcome {
    pub(crate) bits: u64,
    nan: bool,
    overflowed: bool,
    underflowed: bool,
    inexact: bool,
}

const EXACT: Outcome =
    Outcome { bits: 0, nan: false, overflowed: false, underflowed: false, inexact: false };

impl Outcome {
    #[inline(always)]
    fn counted_in(self, report: &mut Report) -> u64 {
        report.nan += usize::from(self.nan);
        report.overflowed += usize::from(self.overflowed);
        report.underflowed += usize::from(self.underflowed);
        report.inexact += usize::from(self.inexact);
        self.bits
    }
}

#[inline(always)]
pub(crate) const fn convert<S: Float, D: Float>(bits: u64, options: Options) -> Outcome {
    let (from, to) = const { (Dtype::of::<S>(), Dtype::of::<D>()) };
    // A caller's debug build gives stack to all that is inlined, unless a constant rules it out.
    if const { Dtype::of::<S>().small().is_some() || Dtype::of::<D>().small().is_some() } {
        small::convert(bits, from, to, options)
    } else {
        convert_ieee(bits, from, to, options)
    }
}

#[inline(always)]
const fn convert_ieee(bits: u64, from: Dtype, to: Dtype, options: Options) -> Outcome {
    if from.is(Dtype::F64) || to.is(Dtype::F64) {
        in_64_bits::value::convert(bits, from, to, options)
    } else {
        in_32_bits::value::convert(bits as u32, from, to, options)
    }
}

#[cfg_attr(vector, inline(never))]
#[cfg_attr(not(vector), inline(always))]
pub(crate) fn convert_default<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
) {
    map_bits_by_order::<S, D>(
        src,
        dst,
        foreign,
        #[inline(always)]
        |bits| convert_ieee(bits, S::DTYPE, D::DTYPE, Options::DEFAULT).bits,
    );
}

#[cfg_attr(vector, inline(never))]
#[cfg_attr(not(vector), inline(always))]
pub(crate) fn convert_general<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    foreign: Foreign,
    options: Options,
) -> Report {
    let mut report = Report::default();
    map_bits::<S, D>(src, dst, foreign, |bits| {
        convert_ieee(bits, S::DTYPE, D::DTYPE, options).counted_in(&mut report)
    });
    report
}

/// A pair with an 8-bit type. `S` and `D` are integers as wide as the two types.
#[inline(always)]
pub(crate) fn convert_small<S: Unsigned, D: Unsigned>(
    src: &[u8],
    dst: &mut [Sink],
    (from, to): (Dtype, Dtype),
    foreign: Foreign,
    options: Options,
) -> Report {
    let mut report = Report::default();
    map_integers::<S, D>(
        src,
        dst,
        foreign,
        #[inline(always)]
        |bits| small::convert(bits, from, to, options).counted_in(&mut report),
    );
    report
}

#[cfg_attr(vector, inline(never))]
#[cfg_attr(not(vector), inline(always))]
pub(crate) fn swap<U: Unsigned>(src: &[u8], dst: &mut [Sink]) {
    view::map(src, dst, |element: U| element.swapped_if(true));
}

#[cfg_attr(vector, inline(never))]
#[cfg_attr(not(vector), inline(always))]
pub(crate) fn swap_in_place<U: Unsigned>(data: &mut [u8]) {
    view::map_in_place(data, |element: U| element.swapped_if(true));
}

/// Transposes values of the size of `T`. The slices must hold the matrix.
#[inline(always)]
pub(crate) fn transpose<T>(src: &[u8], dst: &mut [Sink], matrix: &Transposition) {
    let (width, [src_pitch, dst_pitch]) = (size_of::<T>(), matrix.pitches);
    for column in 0..matrix.columns {
        let places = dst[column * dst_pitch..][..matrix.rows * width].chunks_exact_mut(width);
        for (row, place) in places.enumerate() {
            Sink::copy(&src[row * src_pitch + column * width..][..width], place);
        }
    }
}
