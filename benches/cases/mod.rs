//! What is timed: operation × size × data, each with lanecast's backends, its peers and memcpy.

mod blocks;
mod data;
mod fields;
mod rows;
mod samples;
mod short;
mod transposing;

use std::hint::black_box;
use std::ops::{Add, Div, Mul, Sub};

use bytemuck::Pod;
use byteorder::ByteOrder;
use half::slice::HalfFloatSliceExt;
use lanecast::{
    Backend, Bf16, Converter, Element, Endian, F8E4M3, F16, Float, NanPolicy, Overflow, Rounding,
};
use rayon::prelude::*;

pub(crate) use data::Buffers;
use data::{Buffer, Data};

/// The byte order that is not this CPU's.
#[cfg(target_endian = "little")]
type Foreign = byteorder::BigEndian;
#[cfg(target_endian = "big")]
type Foreign = byteorder::LittleEndian;

const L1: usize = 2048;
const L2: usize = 32_768;
/// Bytes on the wider side of the largest size.
const HUGE: usize = 512 << 20;

/// Repeats one call a given number of times.
type Repeat = Box<dyn Fn(&mut Buffers, u64)>;

pub(crate) struct Contender {
    pub(crate) name: String,
    /// Read plus written by one call.
    pub(crate) bytes: usize,
    pub(crate) repeat: Repeat,
}

/// Contenders that run on the same buffers.
pub(crate) struct Case {
    operation: &'static str,
    values: usize,
    pub(crate) contenders: Vec<Contender>,
    data: Data,
    widths: [usize; 2],
    pattern: Box<dyn Fn() -> Vec<u8>>,
}

impl Case {
    fn new<S, D>(
        operation: &'static str,
        values: usize,
        data: Data,
        pattern: impl Fn() -> Vec<u8> + 'static,
    ) -> Self {
        let widths = [size_of::<S>(), size_of::<D>()];
        let pattern = Box::new(pattern);
        let mut case = Self { operation, values, contenders: Vec::new(), data, widths, pattern };
        let half_the_traffic = values * (widths[0] + widths[1]) / 2;
        case.add_sized("memcpy", half_the_traffic, |src: &mut [u8], dst| dst.copy_from_slice(src));
        case
    }

    pub(crate) fn id(&self, separator: &str) -> String {
        [self.operation, &self.values.to_string(), self.data.name()].join(separator)
    }

    pub(crate) fn buffers(&self) -> Buffers {
        let [source, target] = self.widths;
        let len = self.values * source.max(target);
        let skews = match self.data {
            Data::Misaligned => [source, 3 * target],
            Data::Malloc => [16, 48],
            _ => [0, 0],
        };
        // Half a page apart, so that loads do not wait on stores to the same page offset.
        let dst = Buffer::new(&[1; 4096], len, 2048 + skews[1]);
        Buffers { src: Buffer::new(&(self.pattern)(), len, skews[0]), dst }
    }

    fn add<S: Pod, D: Pod>(&mut self, name: &str, call: impl Fn(&mut [S], &mut [D]) + 'static) {
        self.add_sized(name, self.values, call);
    }

    fn add_sized<S: Pod, D: Pod>(
        &mut self,
        name: &str,
        count: usize,
        call: impl Fn(&mut [S], &mut [D]) + 'static,
    ) {
        let repeat = Box::new(move |buffers: &mut Buffers, times: u64| {
            let (src, dst) = (buffers.src.first(count), buffers.dst.first(count));
            for _ in 0..times {
                call(black_box(&mut *src), black_box(&mut *dst));
            }
        });
        let bytes = count * (size_of::<S>() + size_of::<D>());
        self.contenders.push(Contender { name: name.to_owned(), bytes, repeat });
    }

    fn add_backends<S: Pod, D: Pod>(
        &mut self,
        call: impl Fn(Converter, &[S], &mut [D]) + Copy + 'static,
    ) {
        self.add("lanecast", move |src, dst| call(Converter::new(), src, dst));
        for backend in Backend::available() {
            self.add(backend.name(), move |src, dst| {
                call(Converter::new().with_backend(backend), src, dst)
            });
        }
    }
}

/// Two short slices, and then every power of two up to `HUGE`.
fn sizes(widest: usize) -> Vec<usize> {
    [16, 128].into_iter().chain((8..=(HUGE / widest).ilog2()).map(|power| 1 << power)).collect()
}

/// One pair at every size, and in L1 on every kind of data.
fn conversions<S: Float + Pod, D: Float + Pod>(
    operation: &'static str,
    min_normal: f64,
    add_peers: impl Fn(&mut Case),
) -> Vec<Case> {
    let widest = size_of::<S>().max(size_of::<D>());
    let mut sizes = sizes(widest);
    if widest == 8 || size_of::<S>().min(size_of::<D>()) == 1 {
        sizes.retain(|&values| [L1, L2, HUGE / widest].contains(&values));
    }
    let by_size = sizes.into_iter().map(|values| (values, Data::Weights));
    let by_data = [Data::Nans, Data::Subnormals, Data::Misaligned].map(|data| (L1, data));
    let case = |(values, data): (usize, Data)| {
        let mut case =
            Case::new::<S, D>(operation, values, data, move || data.pattern::<S>(min_normal));
        case.add_backends(|converter, src: &[S], dst: &mut [D]| {
            converter.convert(src, dst).unwrap()
        });
        add_peers(&mut case);
        case
    };
    by_size.chain(by_data).map(case).collect()
}

fn weights() -> Vec<u8> {
    Data::Weights.pattern::<f32>(0.0)
}

fn swaps<T: Element + Pod>(operation: &'static str, peer: fn(&[u8], &mut [T])) -> Vec<Case> {
    let by_size = sizes(size_of::<T>()).into_iter().map(|values| (values, Data::Weights));
    let case = |(values, data)| {
        let mut case = Case::new::<T, T>(operation, values, data, weights);
        case.add_backends(|converter, src: &[T], dst| converter.swap_bytes(src, dst).unwrap());
        case.add("byteorder", move |src: &mut [T], dst| peer(bytemuck::cast_slice(src), dst));
        case
    };
    by_size.chain([(L1, Data::Misaligned)]).map(case).collect()
}

/// Each option by itself, and a report, beside the plain call.
fn options<S: Float + Pod, D: Float + Pod>(operation: &'static str, values: usize) -> Case {
    let mut case =
        Case::new::<S, D>(operation, values, Data::Weights, || Data::Weights.pattern::<S>(0.0));
    let plain = Converter::new();
    for (name, converter) in [
        ("lanecast", plain),
        ("saturation", plain.with_overflow(Overflow::Saturate)),
        ("a rounding direction", plain.with_rounding(Rounding::TowardNegative)),
        ("a NaN policy", plain.with_nan(NanPolicy::CANONICAL)),
    ] {
        case.add(name, move |src: &mut [S], dst: &mut [D]| converter.convert(src, dst).unwrap());
    }
    case.add("a report", move |src: &mut [S], dst: &mut [D]| {
        black_box(plain.convert_with_report(src, dst).unwrap());
    });
    case
}

/// The other ways to call one narrowing, beside the plain call.
fn narrowing_calls<D: Float + Pod>(operation: &'static str, values: usize) -> Case {
    // Each value reads the same in both byte orders, so one buffer serves `decode` too.
    let palindromes = || weights().chunks(4).flat_map(|b| [b[3], b[2], b[2], b[3]]).collect();
    let mut case = Case::new::<f32, D>(operation, values, Data::Weights, palindromes);
    let plain = Converter::new();
    for (name, converter) in [("lanecast", plain), ("two threads", plain.with_parallel(true))] {
        case.add(name, move |src: &mut [f32], dst: &mut [D]| converter.convert(src, dst).unwrap());
    }
    case.add("big-endian decode", |src: &mut [f32], dst: &mut [D]| {
        lanecast::decode::<f32, D>(bytemuck::cast_slice(src), Endian::Big, dst).unwrap();
    });
    case.add("big-endian encode", |src: &mut [f32], dst: &mut [D]| {
        lanecast::encode::<f32, D>(src, Endian::Big, bytemuck::cast_slice_mut(dst)).unwrap();
    });
    case.add_sized("two-thread memcpy", values * 3, |src: &mut [u8], dst: &mut [u8]| {
        let half = src.len() / 2;
        src.par_chunks(half)
            .zip(dst.par_chunks_mut(half))
            .for_each(|(src, dst)| dst.copy_from_slice(src));
    });
    case
}

/// By itself, because it overwrites its source. What it leaves there are weights again.
fn in_place_narrowing(values: usize) -> Case {
    let mut case = Case::new::<f32, Bf16>("in place, f32 to bf16", values, Data::Weights, weights);
    case.add("lanecast", |src: &mut [f32], dst: &mut [Bf16]| lanecast::convert(src, dst).unwrap());
    case.add("narrow_in_place", |src: &mut [f32], _: &mut [Bf16]| {
        black_box(Converter::new().narrow_in_place::<f32, Bf16>(src));
    });
    case
}

fn allocating(values: usize) -> Case {
    use half::vec::HalfFloatVecExt;
    let mut case =
        Case::new::<f32, F16>("to a new Vec, f32 to f16", values, Data::Weights, weights);
    case.add("lanecast", |src: &mut [f32], _: &mut [F16]| {
        drop(black_box(lanecast::convert_to_vec::<f32, F16>(src)))
    });
    case.add("half", |src: &mut [f32], _: &mut [F16]| {
        drop(black_box(Vec::<half::f16>::from_f32_slice(src)))
    });
    case
}

fn swap_calls(values: usize) -> Case {
    let mut case = Case::new::<u32, u32>("calls, swap", values, Data::Weights, weights);
    case.add("lanecast", |src: &mut [u32], dst| lanecast::swap_bytes(src, dst).unwrap());
    case.add_sized("16 bytes", values / 4, |src: &mut [u128], dst| {
        lanecast::swap_bytes(src, dst).unwrap()
    });
    case.add("in place", |_: &mut [u32], dst: &mut [u32]| lanecast::swap_bytes_in_place(dst));
    case
}

pub(crate) fn all() -> Vec<Case> {
    use half::{bf16, f16};
    let (single, small) = (f64::from(f32::MIN_POSITIVE), F16::MIN_POSITIVE.to_f64());
    let tiny = F8E4M3::MIN_POSITIVE.to_f64();
    // `half` has a software path of its own only for f16; its bf16 code is the same everywhere.
    let mut cases: Vec<Case> = [
        conversions::<f32, Bf16>("f32 to bf16", single, |case| {
            case.add("half", |src, dst: &mut [bf16]| dst.convert_from_f32_slice(src));
        }),
        conversions::<f32, F16>("f32 to f16", small, |case| {
            case.add("half", |src, dst: &mut [f16]| dst.convert_from_f32_slice(src));
            case.add("half, software", each(f16::from_f32_const));
        }),
        conversions::<Bf16, f32>("bf16 to f32", single, |case| {
            case.add("half", |src: &mut [bf16], dst| src.convert_to_f32_slice(dst));
        }),
        conversions::<F16, f32>("f16 to f32", small, |case| {
            case.add("half", |src: &mut [f16], dst| src.convert_to_f32_slice(dst));
            case.add("half, software", each(f16::to_f32_const));
        }),
        swaps("16-bit swap", Foreign::read_u16_into),
        swaps("32-bit swap", Foreign::read_u32_into),
        swaps("64-bit swap", Foreign::read_u64_into),
        conversions::<f64, Bf16>("f64 to bf16", single, |case| {
            case.add("half", |src, dst: &mut [bf16]| dst.convert_from_f64_slice(src));
        }),
        conversions::<f64, F16>("f64 to f16", small, |case| {
            case.add("half", |src, dst: &mut [f16]| dst.convert_from_f64_slice(src));
        }),
        conversions::<f64, f32>("f64 to f32", single, |case| {
            case.add("as", each(|x: f64| x as f32))
        }),
        conversions::<f32, f64>("f32 to f64", single, |case| {
            case.add("as", each(|x: f32| f64::from(x)))
        }),
        conversions::<f32, F8E4M3>("8 bits, f32 to E4M3", tiny, |_| ()),
        conversions::<Bf16, F8E4M3>("8 bits, bf16 to E4M3", tiny, |_| ()),
        conversions::<F16, F8E4M3>("8 bits, f16 to E4M3", tiny, |_| ()),
        conversions::<F8E4M3, f32>("8 bits, E4M3 to f32", tiny, |_| ()),
        conversions::<F8E4M3, Bf16>("8 bits, E4M3 to bf16", tiny, |_| ()),
        conversions::<F8E4M3, F16>("8 bits, E4M3 to f16", tiny, |_| ()),
    ]
    .into_iter()
    .flatten()
    .collect();
    for values in [L1, L2, HUGE / 4] {
        cases.extend([
            options::<f32, Bf16>("options, f32 to bf16", values),
            options::<f32, F16>("options, f32 to f16", values),
            options::<f32, F8E4M3>("options, f32 to E4M3", values),
            options::<Bf16, f32>("options, bf16 to f32", values),
            options::<F16, f32>("options, f16 to f32", values),
            narrowing_calls::<Bf16>("calls, f32 to bf16", values),
            narrowing_calls::<F16>("calls, f32 to f16", values),
            in_place_narrowing(values),
            swap_calls(values),
            allocating(values),
        ]);
    }
    cases.extend([
        arithmetic("arithmetic, a + b", Bf16::add, bf16::add),
        arithmetic("arithmetic, a - b", Bf16::sub, bf16::sub),
        arithmetic("arithmetic, a * b", Bf16::mul, bf16::mul),
        arithmetic("arithmetic, a / b", Bf16::div, bf16::div),
    ]);
    cases.extend(blocks::all().chain(rows::all()).chain(samples::all()).chain(transposing::all()));
    cases.extend(short::all().chain([fields::case()]));
    cases
}

/// One operator of bf16 in a plain loop, on neighbouring weights.
fn arithmetic(
    operation: &'static str,
    ours: impl Fn(Bf16, Bf16) -> Bf16 + 'static,
    theirs: impl Fn(half::bf16, half::bf16) -> half::bf16 + 'static,
) -> Case {
    fn pairwise<T: Copy>(operator: impl Fn(T, T) -> T) -> impl Fn(&mut [T], &mut [T]) {
        move |src, dst| {
            dst.iter_mut()
                .zip(src.iter().zip(&src[1..]))
                .for_each(|(to, (&a, &b))| *to = operator(a, b))
        }
    }
    let mut case = Case::new::<Bf16, Bf16>(operation, L1, Data::Weights, || {
        Data::Weights.pattern::<Bf16>(0.0)
    });
    case.add("lanecast", pairwise(ours));
    case.add("half", pairwise(theirs));
    case
}

/// The plain loop that a user would write around `convert`.
fn each<S: Copy, D>(convert: impl Fn(S) -> D) -> impl Fn(&mut [S], &mut [D]) {
    move |src, dst| src.iter().zip(dst).for_each(|(&from, to)| *to = convert(from))
}
