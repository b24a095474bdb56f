//! Every way to convert a slice, for each pair, behind one signature.

use std::fmt;
use std::mem::MaybeUninit;
use std::slice;

use lanecast::{
    Backend, Bf16, Converter, Dtype, Endian, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16, Float,
    Format, Report,
};

use super::Options;

pub(crate) const FOREIGN: Endian =
    if cfg!(target_endian = "big") { Endian::Little } else { Endian::Big };

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Call {
    Convert,
    WithReport,
    Uninit,
    #[cfg(feature = "alloc")]
    ToVec,
    /// Overwrites the source.
    InPlace,
    Decode(Endian),
    Encode(Endian),
    Transcode(Endian, Endian),
    Bytes(Endian, Endian),
    BytesUninit(Endian, Endian),
}

impl Call {
    const ALL: &[Self] = &[
        Self::Convert,
        Self::WithReport,
        Self::Uninit,
        #[cfg(feature = "alloc")]
        Self::ToVec,
        Self::InPlace,
        Self::Decode(Endian::Little),
        Self::Decode(Endian::Big),
        Self::Encode(Endian::Little),
        Self::Encode(Endian::Big),
        Self::Transcode(Endian::Little, Endian::Little),
        Self::Transcode(Endian::Little, Endian::Big),
        Self::Transcode(Endian::Big, Endian::Little),
        Self::Transcode(Endian::Big, Endian::Big),
        Self::Bytes(Endian::Little, Endian::Big),
        Self::BytesUninit(Endian::Big, Endian::Big),
    ];

    /// The byte order of the source and of the destination, where they are bytes and so need no
    /// alignment.
    pub(crate) fn byte_sides(self) -> [Option<Endian>; 2] {
        match self {
            Self::Decode(order) => [Some(order), None],
            Self::Encode(order) => [None, Some(order)],
            Self::Transcode(from, to) | Self::Bytes(from, to) | Self::BytesUninit(from, to) => {
                [Some(from), Some(to)]
            }
            _ => [None, None],
        }
    }
}

type Run = fn(Pair, Call, Converter, &mut [u8], &mut [u8]) -> Option<Report>;

#[derive(Clone, Copy)]
pub(crate) struct Pair {
    pub(crate) from: Dtype,
    pub(crate) to: Dtype,
    pub(crate) convert_one: fn(Converter, u64) -> u64,
    run: Run,
    pub(crate) transpose: fn(Converter, &mut [u8], [usize; 2], &mut [u8]),
}

impl fmt::Debug for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} to {:?}", self.from, self.to)
    }
}

impl Pair {
    /// All 64.
    pub(crate) fn every() -> impl Iterator<Item = Self> {
        macro_rules! square {
            ($($type:ident)*) => {{
                fn from<S: Bits>() -> [Pair; 8] {
                    [$(Pair::of::<S, $type>()),*]
                }
                [$(from::<$type>()),*]
            }};
        }
        square!(f64 f32 F16 Bf16 F8E4M3 F8E5M2 F8E4M3Fnuz F8E5M2Fnuz).into_iter().flatten()
    }

    /// One for each loop. The 8-bit types share theirs, and take turns.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let is_taken = |from: usize, to: usize| match (from < 4, to < 4) {
            (true, true) => true,
            (true, false) => to - 4 == (from + 3) % 4,
            (false, true) => from - 4 == to,
            (false, false) => from == 5 && to <= 5,
        };
        Self::every().enumerate().filter(move |(i, _)| is_taken(i / 8, i % 8)).map(|(_, pair)| pair)
    }

    pub(crate) fn of<S: Bits, D: Bits>() -> Self {
        let convert_one =
            |converter: Converter, bits| converter.convert_one::<S, D>(S::of(bits)).bits();
        let transpose = |converter: Converter, src: &mut [u8], shape, dst: &mut [u8]| {
            converter.convert_transposed::<S, D>(typed(src), shape, typed(dst)).unwrap()
        };
        Self { from: S::DTYPE, to: D::DTYPE, convert_one, run: run::<S, D>, transpose }
    }

    pub(crate) fn calls(self) -> impl Iterator<Item = Call> {
        let narrows = self.to.size() <= self.from.size();
        Call::ALL.iter().copied().filter(move |&call| call != Call::InPlace || narrows)
    }

    pub(crate) fn run(
        self,
        call: Call,
        converter: Converter,
        src: &mut [u8],
        dst: &mut [u8],
    ) -> Option<Report> {
        (self.run)(self, call, converter, src, dst)
    }
}

pub(crate) trait Bits: Float {
    const DTYPE: Dtype;
    fn of(bits: u64) -> Self;
    fn bits(self) -> u64;
    /// `narrow_in_place` into this type, from one that is at least as wide.
    fn in_place_from(from: Dtype, converter: Converter, data: &mut [u8]) -> &mut [Self];
}

macro_rules! bits {
    ($type:ident $dtype:ident, from $($wider:ident)*) => {
        impl Bits for $type {
            const DTYPE: Dtype = Dtype::$dtype;
            fn of(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
            fn in_place_from(from: Dtype, converter: Converter, data: &mut [u8]) -> &mut [Self] {
                match from {
                    $($wider::DTYPE => converter.narrow_in_place::<$wider, Self>(typed(data)),)*
                    _ => panic!("{from:?} is narrower"),
                }
            }
        }
    };
}
bits!(f64 F64, from f64);
bits!(f32 F32, from f64 f32);
bits!(F16 F16, from f64 f32 F16 Bf16);
bits!(Bf16 Bf16, from f64 f32 F16 Bf16);
bits!(F8E4M3 F8E4M3, from f64 f32 F16 Bf16 F8E4M3 F8E5M2 F8E4M3Fnuz F8E5M2Fnuz);
bits!(F8E5M2 F8E5M2, from f64 f32 F16 Bf16 F8E4M3 F8E5M2 F8E4M3Fnuz F8E5M2Fnuz);
bits!(F8E4M3Fnuz F8E4M3Fnuz, from f64 f32 F16 Bf16 F8E4M3 F8E5M2 F8E4M3Fnuz F8E5M2Fnuz);
bits!(F8E5M2Fnuz F8E5M2Fnuz, from f64 f32 F16 Bf16 F8E4M3 F8E5M2 F8E4M3Fnuz F8E5M2Fnuz);

#[expect(unsafe_code)]
pub(crate) fn typed<T>(bytes: &mut [u8]) -> &mut [T] {
    assert!(bytes.as_ptr().cast::<T>().is_aligned());
    // SAFETY: aligned and in bounds; `T` is a number here, or one in a `MaybeUninit`.
    unsafe { slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len() / size_of::<T>()) }
}

fn run<S: Bits, D: Bits>(
    pair: Pair,
    call: Call,
    converter: Converter,
    src: &mut [u8],
    dst: &mut [u8],
) -> Option<Report> {
    match call {
        Call::Convert => converter.convert::<S, D>(typed(src), typed(dst)).unwrap(),
        Call::WithReport => {
            return Some(converter.convert_with_report::<S, D>(typed(src), typed(dst)).unwrap());
        }
        Call::Uninit => {
            let room = typed::<MaybeUninit<D>>(dst);
            let (start, len) = (room.as_ptr().cast(), room.len());
            let filled = converter.convert_uninit::<S, D>(typed(src), room).unwrap();
            assert_eq!((filled.as_ptr(), filled.len()), (start, len));
        }
        #[cfg(feature = "alloc")]
        Call::ToVec => typed(dst).copy_from_slice(&converter.convert_to_vec::<S, D>(typed(src))),
        Call::InPlace => {
            let start = src.as_ptr();
            let narrowed = D::in_place_from(S::DTYPE, converter, src);
            assert_eq!(narrowed.as_ptr().cast(), start);
            typed(dst).copy_from_slice(narrowed);
        }
        Call::Decode(order) => converter.decode::<S, D>(src, order, typed(dst)).unwrap(),
        Call::Encode(order) => converter.encode::<S, D>(typed(src), order, dst).unwrap(),
        Call::Transcode(from, to) => {
            let (from, to) = (Format::new(pair.from, from), Format::new(pair.to, to));
            return Some(converter.transcode(src, from, dst, to).unwrap());
        }
        Call::Bytes(from, to) => {
            converter
                .convert_bytes(src, Format::new(pair.from, from), dst, Format::new(pair.to, to))
                .unwrap();
        }
        Call::BytesUninit(from, to) => {
            let (from, to, whole) =
                (Format::new(pair.from, from), Format::new(pair.to, to), dst.as_ptr_range());
            assert_eq!(
                converter.convert_bytes_uninit(src, from, typed(dst), to).unwrap().as_ptr_range(),
                whole
            );
        }
    }
    None
}

/// Values as bytes, in both orders.
struct Encoded {
    little: Vec<u8>,
    big: Vec<u8>,
}

impl Encoded {
    fn new(values: &[u64], dtype: Dtype) -> Self {
        let (mut little, mut big) = (Vec::new(), Vec::new());
        for bits in values {
            little.extend_from_slice(&bits.to_le_bytes()[..dtype.size()]);
            big.extend_from_slice(&bits.to_be_bytes()[8 - dtype.size()..]);
        }
        Self { little, big }
    }

    fn bytes(&self, order: Option<Endian>) -> &[u8] {
        if order.unwrap_or(Endian::NATIVE) == Endian::Big { &self.big } else { &self.little }
    }
}

/// Inputs, and what must come of them. A slice that is longer repeats them.
pub(crate) struct Expected {
    pub(crate) pair: Pair,
    pub(crate) options: Options,
    inputs: Encoded,
    outputs: Encoded,
    /// For each number of leading inputs.
    reports: Vec<Report>,
}

impl Expected {
    pub(crate) fn new(
        pair: Pair,
        options: Options,
        inputs: &[u64],
        outcomes: Vec<(u64, Report)>,
    ) -> Self {
        let (mut outputs, mut reports) = (Vec::new(), vec![Report::default()]);
        for (output, report) in outcomes {
            reports.push(reports[outputs.len()] + report);
            outputs.push(output);
        }
        let (inputs, outputs) = (Encoded::new(inputs, pair.from), Encoded::new(&outputs, pair.to));
        Self { pair, options, inputs, outputs, reports }
    }

    pub(crate) fn by_oracle(pair: Pair, options: Options, inputs: &[u64]) -> Self {
        let outcomes = inputs.iter().map(|&bits| super::oracle::convert(pair, options, bits));
        Self::new(pair, options, inputs, outcomes.collect())
    }

    pub(crate) fn len(&self) -> usize {
        self.reports.len() - 1
    }

    /// The one check that every test of slices goes through.
    pub(crate) fn check_in(
        &self,
        call: Call,
        converter: Converter,
        src: &mut [u8],
        dst: &mut [u8],
    ) {
        let Self { pair, reports, .. } = self;
        let [from, to] = call.byte_sides();
        let (inputs, outputs) = (self.inputs.bytes(from), self.outputs.bytes(to));
        let (count, period) = (src.len() / pair.from.size(), self.len().max(1));
        for part in src.chunks_mut(inputs.len().max(1)) {
            part.copy_from_slice(&inputs[..part.len()]);
        }
        dst.fill(0xA5);
        let report = pair.run(call, converter, src, dst);

        let context = || format!("{pair:?}, {call:?}, {count} values, {converter:?}");
        for (turn, part) in dst.chunks(outputs.len().max(1)).enumerate() {
            if part != &outputs[..part.len()] {
                let index =
                    part.iter().zip(outputs).position(|(a, b)| a != b).unwrap() / pair.to.size();
                let at = |bytes: &[u8], dtype: Dtype| {
                    bytes[index * dtype.size()..][..dtype.size()].to_vec()
                };
                let (input, got, want) =
                    (at(inputs, pair.from), at(part, pair.to), at(outputs, pair.to));
                let index = turn * period + index;
                panic!(
                    "{}: bytes {input:02X?} at {index} gave {got:02X?}, not {want:02X?}",
                    context()
                );
            }
        }
        if let Some(report) = report {
            let want =
                (0..count / period).fold(reports[count % period], |sum, _| sum + reports[period]);
            assert_eq!(report, want, "{}", context());
        }
    }

    pub(crate) fn check(&self, call: Call, converter: Converter, count: usize) {
        let (input, output) = (count * self.pair.from.size(), count * self.pair.to.size());
        let (mut src, mut dst) = (vec![0u64; input.div_ceil(8)], vec![0u64; output.div_ceil(8)]);
        let (src, dst) = (bytemuck::cast_slice_mut(&mut src), bytemuck::cast_slice_mut(&mut dst));
        self.check_in(call, converter, &mut src[..input], &mut dst[..output]);
    }

    pub(crate) fn check_on_every_backend(
        &self,
        calls: impl IntoIterator<Item = Call>,
        count: usize,
    ) {
        for call in calls {
            for backend in Backend::available() {
                self.check(call, self.options.on(backend), count);
            }
        }
    }
}
