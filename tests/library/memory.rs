//! Every length at every offset, in slices that touch an unreadable page.
#![expect(unsafe_code)]

use lanecast::{Backend, Converter, Element, Endian};

use crate::support::calls::{Call, Expected, FOREIGN, Pair};
use crate::support::tensor::{Tensor, every_code};
use crate::support::{Options, blocks, inputs, sampling_step};
use crate::transposed::{Case, each_width};

const CANARY: u8 = 0x5A;
/// A multiple of every common page size.
const PAGE: usize = 64 << 10;

/// Memory between two pages that trap.
struct Guarded(&'static mut [u8]);

#[derive(Clone, Copy)]
enum Place {
    AfterGuard { offset: usize },
    BeforeGuard,
}

impl Guarded {
    fn new() -> Self {
        // SAFETY: a new mapping that is never unmapped, of which only the middle becomes a slice.
        let usable = unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
            let mapping = libc::mmap(std::ptr::null_mut(), 3 * PAGE, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            let middle = mapping.byte_add(PAGE);
            assert_eq!(libc::mprotect(middle, PAGE, libc::PROT_READ | libc::PROT_WRITE), 0);
            std::slice::from_raw_parts_mut(middle.cast(), PAGE)
        };
        usable.fill(CANARY);
        Self(usable)
    }

    /// Lends a slice to `work`, and checks that the bytes beside it stay as they are.
    fn with(&mut self, place: Place, len: usize, work: impl FnOnce(&mut [u8])) {
        let start = match place {
            Place::AfterGuard { offset } => offset,
            Place::BeforeGuard => PAGE - len,
        };
        work(&mut self.0[start..][..len]);
        self.0[start..][..len].fill(CANARY);
        let around = &self.0[start.saturating_sub(256)..PAGE.min(start + len + 256)];
        assert!(
            around.iter().fold(true, |all, &byte| all & (byte == CANARY)),
            "wrote outside the slice"
        );
    }
}

/// Each offset into a cache line on both sides, paired in a way that changes with `turn`.
fn placements([src_unit, dst_unit]: [usize; 2], turn: usize) -> impl Iterator<Item = [Place; 2]> {
    let at = |index: usize, unit: usize| Place::AfterGuard { offset: index * unit % 64 };
    let indices = (turn % sampling_step()..64 / src_unit.min(dst_unit)).step_by(sampling_step());
    let touching = [[Place::BeforeGuard; 2], [at(0, 1); 2]];
    indices.map(move |index| [at(index + turn, src_unit), at(index, dst_unit)]).chain(touching)
}

fn conversions(lengths: impl Iterator<Item = usize> + Clone, wanted: fn(Call) -> bool) {
    let (mut source, mut target) = (Guarded::new(), Guarded::new());
    for pair in Pair::all() {
        let expected = Expected::by_oracle(pair, Options::default(), &inputs::mixed(pair, 211));
        let widths = [pair.from.size(), pair.to.size()];
        for (call, count) in pair
            .calls()
            .filter(|&call| wanted(call))
            .flat_map(|call| lengths.clone().map(move |count| (call, count)))
        {
            let units = [0, 1].map(|side| call.byte_sides()[side].map_or(widths[side], |_| 1));
            for [src_place, dst_place] in placements(units, count) {
                source.with(src_place, count * widths[0], |src| {
                    target.with(dst_place, count * widths[1], |dst| {
                        for backend in Backend::available() {
                            expected.check_in(call, expected.options.on(backend), src, dst);
                        }
                    });
                });
            }
        }
    }
}

/// Beyond a head, two turns of the widest unrolled loop, a single block and a tail.
fn short_lengths() -> impl Iterator<Item = usize> + Clone {
    (0..=230).step_by(sampling_step().min(3))
}

#[test]
fn typed_calls() {
    conversions(short_lengths(), |call| call.byte_sides() == [None, None]);
}

#[test]
fn byte_calls() {
    conversions(short_lengths(), |call| {
        matches!(call, Call::Decode(_) | Call::Encode(_) | Call::Transcode(FOREIGN, Endian::NATIVE))
    });
}

#[test]
fn lengths_that_get_an_aligning_head() {
    conversions([4096, 4151].into_iter(), |call| {
        matches!(call, Call::WithReport | Call::Encode(FOREIGN))
    });
}

#[test]
fn scaled_blocks() {
    let (mut memory, mut random) = ([(); 3].map(|()| Guarded::new()), fastrand::Rng::with_seed(13));
    let widths = (2..200).step_by(2 * sampling_step());
    for (columns, types) in widths.zip(blocks::Types::all().into_iter().cycle()) {
        let matrix = blocks::Matrix::random(types, [3, columns], [2, 16], &mut random);
        let ([a, b, c], [values, codes, scales]) =
            (&mut memory, matrix.bytes().map(|bytes| bytes.len()));
        for (call, place) in blocks::CALLS
            .into_iter()
            .flat_map(|call| [(call, Place::BeforeGuard), (call, Place::AfterGuard { offset: 0 })])
        {
            a.with(place, values, |values| {
                b.with(place, codes, |codes| {
                    c.with(place, scales, |scales| {
                        matrix.check_in(call, &matrix.on_every_backend(), [values, codes, scales])
                    });
                });
            });
        }
    }
}

#[test]
fn pieces_in_any_encoding() {
    let (mut memory, mut random) = ([(); 3].map(|()| Guarded::new()), fastrand::Rng::with_seed(15));
    for (columns, code) in
        (2..400).step_by(2 * sampling_step()).zip(every_code().into_iter().cycle())
    {
        let tensor = Tensor::random(code, [1, 2, columns], [1, 16 << random.u32(..4)], &mut random);
        let (piece, converters) = (tensor.piece(), tensor.on_every_backend());
        let ([a, b, c], [values, codes, scales]) =
            (&mut memory, tensor.bytes(&piece).map(|bytes| bytes.len()));
        let places = [Place::BeforeGuard, Place::AfterGuard { offset: random.usize(..2) }];
        for (&call, place) in
            tensor.calls().iter().flat_map(|call| places.map(|place| (call, place)))
        {
            let run =
                |converter, slices: blocks::Slices<'_>| tensor.run(call, converter, &piece, slices);
            a.with(place, values, |values| {
                b.with(place, codes, |codes| {
                    c.with(place, scales, |scales| {
                        tensor.check_in((call, &piece), &converters, [values, codes, scales], run)
                    });
                });
            });
        }
    }
}

#[test]
fn transposed_matrices() {
    let (mut source, mut target) = (Guarded::new(), Guarded::new());
    let sides = [1, 2, 3, 4, 7, 8, 15, 16, 17, 32, 45, 77];
    let shapes = sides.into_iter().flat_map(|rows| sides.map(|columns| [rows, columns]));
    for (shape, pair) in shapes
        .flat_map(|shape| each_width().map(move |pair| (shape, pair)))
        .step_by(sampling_step())
    {
        let case = Case::plain(pair, shape);
        for place in [Place::BeforeGuard, Place::AfterGuard { offset: shape[0] % 2 }] {
            source.with(place, case.src.len(), |src| {
                target.with(place, case.want.len(), |dst| {
                    for backend in Backend::available() {
                        case.check_in(Converter::new().with_backend(backend), src, dst);
                    }
                });
            });
        }
    }
}

#[test]
#[cfg(feature = "ggml")]
fn blocks_of_ggml() {
    use lanecast::{Dtype, Format, ggml};

    let (mut source, mut target) = (Guarded::new(), Guarded::new());
    for (&block_type, count) in
        ggml::BlockType::ALL.iter().flat_map(|it| [0, 1, 2, 9].map(|count| (it, count)))
    {
        let blocks = crate::ggml::any_blocks(block_type, count);
        for (dtype, place) in [
            (Dtype::F32, Place::BeforeGuard),
            (Dtype::Bf16, Place::BeforeGuard),
            (Dtype::F16, Place::AfterGuard { offset: count }),
        ] {
            let to = Format::new(dtype, Endian::NATIVE);
            let want = crate::ggml::read(Converter::new(), &blocks, block_type, to);
            source.with(place, blocks.len(), |src| {
                src.copy_from_slice(&blocks);
                target.with(place, want.len(), |dst| {
                    for converter in
                        Backend::available().map(|it| Converter::new().with_backend(it))
                    {
                        ggml::dequantize_bytes(converter, src, block_type, dst, to).unwrap();
                        assert!(dst == want, "{block_type}, {converter:?}");
                    }
                });
            });
        }
    }
}

#[test]
fn records_of_mixed_fields() {
    let (mut source, mut target) = (Guarded::new(), Guarded::new());
    for (widths, bytes) in crate::fields::tables(200, 20_000) {
        let want = crate::fields::reversed(&bytes, &widths);
        for place in [Place::BeforeGuard, Place::AfterGuard { offset: 0 }] {
            source.with(place, bytes.len(), |src| {
                src.copy_from_slice(&bytes);
                target.with(place, bytes.len(), |dst| {
                    for backend in Backend::available() {
                        crate::fields::check(
                            Converter::new().with_backend(backend),
                            &widths,
                            [src, dst],
                            &want,
                        );
                    }
                });
            });
        }
    }
}

#[test]
fn copying_swaps_of_any_width() {
    let mut memory = Guarded::new();
    for (backend, width) in Backend::available()
        .flat_map(|backend| [1, 2, 3, 4, 8, 16, 17].map(|width| (backend, width)))
    {
        for src in (0..70).step_by(sampling_step()).map(|count| pattern(count * width)) {
            memory.with(Place::BeforeGuard, src.len(), |dst| {
                Converter::new().with_backend(backend).swap_raw(&src, dst, width).unwrap();
                assert_eq!(dst, reversed(&src, width), "{backend:?}, width {width}");
            });
        }
    }
}

fn pattern(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.u8(..)).collect()
}

fn reversed(bytes: &[u8], width: usize) -> Vec<u8> {
    bytes.chunks(width).flat_map(|element| element.iter().rev().copied()).collect()
}

fn swaps<T: Element + lanecast::CastTo<T> + bytemuck::Pod>() {
    use bytemuck::{cast_slice, cast_slice_mut};
    let (mut source, mut target, width) = (Guarded::new(), Guarded::new(), size_of::<T>());
    for count in (0..=720 / width).step_by(sampling_step().min(3)) {
        let input = pattern(count * width);
        let want = reversed(&input, width);
        for [src_place, dst_place] in placements([width; 2], count) {
            source.with(src_place, input.len(), |src| {
                target.with(dst_place, input.len(), |dst| {
                    src.copy_from_slice(&input);
                    for backend in Backend::available() {
                        let converter = Converter::new().with_backend(backend);
                        let check = |dst: &[u8], want: &[u8], call| {
                            assert_eq!(dst, want, "{call} of {count} × {width} bytes on {backend}");
                        };
                        converter.swap_bytes::<T>(cast_slice(src), cast_slice_mut(dst)).unwrap();
                        check(dst, &want, "swap_bytes");
                        converter.swap_bytes_in_place::<T>(cast_slice_mut(dst));
                        check(dst, &input, "swap_bytes_in_place");
                        for (order, want) in [(FOREIGN, &want), (Endian::NATIVE, &input)] {
                            dst.fill(0);
                            converter.decode::<T, T>(src, order, cast_slice_mut(dst)).unwrap();
                            check(dst, want, "decode");
                            dst.fill(0);
                            converter.encode::<T, T>(cast_slice(src), order, dst).unwrap();
                            check(dst, want, "encode");
                        }
                    }
                });
            });
        }
    }
}

#[test]
fn typed_swaps() {
    swaps::<i8>();
    swaps::<u16>();
    swaps::<i32>();
    swaps::<f32>();
    swaps::<u64>();
    swaps::<u128>();
}

#[test]
fn raw_swaps_of_any_width_and_alignment() {
    let mut memory = Guarded::new();
    for width in (1..=17).chain([32, 100]) {
        for count in (0..=720 / width).step_by(sampling_step().min(3)) {
            let input = pattern(count * width);
            let want = reversed(&input, width);
            for [_, place] in placements([1, 1], count) {
                memory.with(place, input.len(), |bytes| {
                    for backend in Backend::available() {
                        bytes.copy_from_slice(&input);
                        Converter::new()
                            .with_backend(backend)
                            .swap_raw_in_place(bytes, width)
                            .unwrap();
                        assert_eq!(bytes, want, "{count} × {width} bytes on {backend}");
                    }
                });
            }
        }
    }
}
