use lanecast::{Bf16, Blocks, Code, Converter, Dtype, F8E4M3, F16, ScaleRule, Threads};
use rayon::ThreadPoolBuilder;

use crate::support::blocks::{CALLS, Matrix, Types};
use crate::support::calls::{Expected, Pair};
use crate::support::tensor::Tensor;
use crate::support::{Options, inputs, sampling_step};

const PARALLEL: Converter = Converter::new().with_parallel(true);

#[test]
fn any_number_of_threads_gives_the_same_bits_and_counts() {
    for threads in [3, 1, 2, 7].into_iter().step_by(sampling_step()) {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        for pair in [
            Pair::of::<f64, F16>(),
            Pair::of::<Bf16, f32>(),
            Pair::of::<f32, f32>(),
            Pair::of::<f64, F8E4M3>(),
        ] {
            let expected =
                Expected::by_oracle(pair, Options::default(), &inputs::mixed(pair, 10_007));
            for (call, count) in
                pair.calls().flat_map(|call| [(call, 0), (call, 100), (call, 1_500_007)])
            {
                pool.install(|| expected.check(call, PARALLEL, count));
            }
        }
    }
}

#[test]
fn threads_give_the_same_blocks_as_one_does() {
    let pool = ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let (all, mut random) = (Types::all(), fastrand::Rng::with_seed(14));
    let layouts = [
        ([1500, 2064], [128, 128]),
        ([1500, 2064], [1, 32]),
        ([1501, 2066], [1, 2066]),
        ([1501, 2066], [1501, 2066]),
        ([3, 1_000_002], [3, 100]),
        ([3, 1_000_002], [2, 1_000_002]),
    ];
    for (turn, (shape, block)) in layouts.into_iter().enumerate().step_by(sampling_step()) {
        for &types in all[..20].iter().skip(turn).step_by(9) {
            // A small matrix repeated, which is much quicker than a large one at random.
            let seed = Matrix::random(types, [307, 2], [1, 2], &mut random);
            let repeated =
                |seed: &[u64], len| Vec::from_iter(seed.iter().copied().cycle().take(len));
            let scales = Blocks::new(shape, block).unwrap().scale_shape().iter().product();
            let [mut values, codes] =
                [&seed.values, &seed.codes].map(|seed| repeated(seed, shape[0] * shape[1]));
            // Only one thread sees the largest value.
            let at = random.usize(..values.len());
            values[at] = 0x5000 << (8 * types.values.size() - 16);
            let matrix = Matrix {
                shape,
                block,
                values,
                codes,
                scales: repeated(&seed.scales, scales),
                ..seed
            };
            for call in CALLS {
                let outcome = |converter| {
                    let mut outcome = None;
                    matrix.with_slices(|mut slices| {
                        let report = (types.run)(
                            call,
                            converter,
                            matrix.blocks(),
                            slices.each_mut().map(|slice| &mut **slice),
                        );
                        outcome = Some((slices.map(|slice| slice.to_vec()), report));
                    });
                    outcome
                };
                assert!(
                    pool.install(|| outcome(PARALLEL)) == outcome(Converter::new()),
                    "{call:?}, {types:?}, {block:?}"
                );
            }
        }
    }
}

#[test]
fn threads_give_the_same_pieces_zero_points_and_searches() {
    let (pool, mut random) =
        (ThreadPoolBuilder::new().num_threads(3).build().unwrap(), fastrand::Rng::with_seed(16));
    let layouts = [
        ([3, 500, 2064], [1, 32], ScaleRule::Search),
        ([5, 301, 2066], [128, 128], ScaleRule::Ocp),
    ];
    for (shape, block, rule) in layouts.into_iter().step_by(sampling_step()) {
        let mut tensor = Tensor::new(
            Code::U4x2,
            crate::support::tensor::float(Dtype::Bf16),
            Dtype::Bf16,
            shape,
            block,
        );
        tensor
            .values
            .iter_mut()
            .chain(&mut tensor.scales)
            .for_each(|bits| *bits = random.u64(0x3C00..0x3E00));
        tensor.codes.fill_with(|| random.u64(..16));
        (tensor.rule, tensor.zeros) =
            (rule, Some(tensor.scales.iter().map(|_| random.u8(..16)).collect()));
        for call in CALLS {
            let start = if call == CALLS[0] { 0 } else { 5002 };
            let piece = tensor.piece().part(start..tensor.values.len() as u64).unwrap();
            let [shared, alone] = [PARALLEL, Converter::new()].map(|converter| {
                let mut bytes = tensor.bytes(&piece);
                (
                    pool.install(|| {
                        tensor.run(call, converter, &piece, bytes.each_mut().map(Vec::as_mut_slice))
                    }),
                    bytes,
                )
            });
            assert!(shared == alone, "{call:?}, {piece:?}");
        }
    }
}

#[test]
fn threads_split_swaps_between_elements() {
    let pool = ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for width in [3, 8, 4_000_008] {
        let mut bytes: Vec<u8> = (0..4_000_008).map(|i| (i % 251) as u8).collect();
        let want: Vec<u8> = bytes.chunks(width).flat_map(|e| e.iter().rev().copied()).collect();
        pool.install(|| PARALLEL.swap_raw_in_place(&mut bytes, width)).unwrap();
        assert!(bytes == want, "width {width}");
    }
    let (widths, own) = ([8, 4, 4, 1, 2], Converter::new().with_threads(Threads::up_to(4)));
    let mut table = Vec::from_iter((0..19 * 500_001).map(|i| (i % 251) as u8));
    let want = crate::fields::reversed(&table, &widths);
    crate::fields::check(own, &widths, [&mut table, &mut want.clone()], &want);
}

/// The helpers are started before the caller is set to flush.
#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn samples_flush_as_the_caller_does() {
    let (bytes, shared) = (vec![3u8; 4 << 20], Converter::new().with_threads(Threads::up_to(2)));
    let decode = |converter: Converter, scale: f32| {
        let mut values = vec![1f32; bytes.len()];
        converter
            .decode_samples::<u8, f32>(&bytes, lanecast::Endian::Big, scale, 0.0, &mut values)
            .unwrap();
        values.iter().filter(|value| value.to_bits() == 0).count()
    };
    assert_eq!(decode(shared, 1.0), 0);
    crate::support::flush::while_flushing(|| {
        assert_eq!(decode(shared, 1e-42), decode(Converter::new(), 1e-42))
    });
}

#[test]
#[cfg(feature = "__tuning")]
fn every_share_streams_and_is_fenced() {
    use crate::support::calls::Call;

    let pool = ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for pair in [Pair::of::<f32, Bf16>(), Pair::of::<F16, f64>()] {
        let expected = Expected::by_oracle(pair, Options::default(), &inputs::mixed(pair, 10_007));
        for call in [Call::Convert, Call::WithReport] {
            pool.install(|| {
                expected.check(call, PARALLEL.with_tuning(&crate::support::EAGER), 1_500_007)
            });
        }
    }
}

/// The first write to a fresh page is a fault of the thread that makes it.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
mod who_writes {
    use lanecast::Endian;

    use super::*;

    fn faults_of_this_thread() -> i64 {
        // SAFETY: zeros are a valid `rusage`, which the call only fills in.
        unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
            usage.ru_minflt as _
        }
    }

    fn with_fresh_pages(len: usize, work: impl FnOnce(&mut [u8])) {
        use libc::*;
        // SAFETY: a new mapping, which is lent out whole and then unmapped.
        unsafe {
            let start = mmap(
                std::ptr::null_mut(),
                len,
                PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANON,
                -1,
                0,
            );
            assert_ne!(start, MAP_FAILED);
            madvise(start, len, MADV_NOHUGEPAGE);
            work(std::slice::from_raw_parts_mut(start.cast(), len));
            munmap(start, len);
        }
    }

    /// The most threads of a pool that one of several tries keeps busy. `work` writes `len` bytes.
    fn most_writers(len: usize, tries: usize, work: impl Fn(&mut [u8]) + Sync) -> usize {
        let pool = ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        let writers = |turn| {
            // On a busy machine, tries in quick succession would all fail alike.
            std::thread::sleep(std::time::Duration::from_millis(5 * u64::from(turn > 0)));
            let before = pool.broadcast(|_| faults_of_this_thread());
            pool.install(|| with_fresh_pages(len, &work));
            let after = pool.broadcast(|_| faults_of_this_thread());
            let faults = [after[0] - before[0], after[1] - before[1]];
            faults.iter().filter(|&&own| 4 * own > faults[0] + faults[1]).count()
        };
        // The caller may take all parts before the other wakes.
        (0..tries).map(writers).find(|&writers| writers == 2).unwrap_or(1)
    }

    #[test]
    fn large_slices_are_shared_and_small_ones_are_not() {
        let ones = vec![1f32; 1 << 21];
        let writers = |converter: Converter, count: usize, tries| {
            let narrow = |dst: &mut [u8]| {
                converter.encode::<f32, Bf16>(&ones[..count], Endian::Big, dst).unwrap()
            };
            let swap = |data: &mut [u8]| converter.swap_raw_in_place(data, 4).unwrap();
            [most_writers(2 * count, tries, narrow), most_writers(3 * count, tries, swap)]
        };
        assert_eq!(writers(PARALLEL, 1 << 21, 1000), [2, 2]);
        assert_eq!(writers(PARALLEL, 90_000, 10), [1, 1]);
        assert_eq!(writers(Converter::new(), 1 << 21, 10), [1, 1]);
    }

    #[test]
    fn large_matrices_are_shared() {
        let (ones, codes) = (vec![1f32; 1 << 21], vec![F8E4M3::ONE; 1 << 21]);
        for block in [[128, 128], [2048, 1024]] {
            let blocks = Blocks::new([2048, 1024], block).unwrap();
            let scales = &vec![1f32; blocks.scale_shape().iter().product()];
            let quantize = |dst: &mut [u8]| {
                PARALLEL
                    .quantize(&ones, blocks, F8E4M3::slice_from_bits_mut(dst), &mut scales.clone())
                    .unwrap();
            };
            let dequantize = |dst: &mut [u8]| {
                PARALLEL
                    .dequantize(&codes, scales, blocks, bytemuck::cast_slice_mut::<u8, f32>(dst))
                    .unwrap();
            };
            assert_eq!(
                [most_writers(2 << 20, 1000, quantize), most_writers(8 << 20, 1000, dequantize)],
                [2, 2]
            );
        }
    }
}
