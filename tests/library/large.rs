//! Slices on both sides of every size at which a CPU's tuning picks another loop.

use std::sync::LazyLock;

use lanecast::{Backend, Bf16, Converter, CpuModel, F16, Tuning};

use crate::support::calls::{Call, Expected, FOREIGN, Pair};
use crate::support::{EAGER, Options, inputs, sampling_step};

/// The scalar and the portable backend have one loop for all sizes.
fn hand_written() -> impl Iterator<Item = Backend> {
    Backend::available().skip(2)
}

/// A prime number of values, so that a misplaced batch shows.
fn expected(pair: Pair) -> Expected {
    Expected::by_oracle(pair, Options::default(), &inputs::mixed(pair, 10_007))
}

/// The last count below each threshold, the first at it, and one well beyond.
fn counts_around(tuning: &Tuning, bytes_each: usize) -> Vec<usize> {
    let ranges = tuning.lighter.iter().chain([&tuning.bf16_by_integers]);
    let thresholds = [tuning.all_lighter_from, tuning.far_from, tuning.streaming_from];
    let firsts = (ranges.flat_map(|range| [range.start, range.end]).chain(thresholds))
        .filter(|bytes| (1..usize::MAX).contains(bytes))
        .map(|bytes| bytes.div_ceil(bytes_each));
    firsts.flat_map(|first| [first - 1, first, first + 1237]).collect()
}

fn check(tuning: &'static Tuning, pair: Pair, calls: &[Call]) {
    let (expected, counts) =
        (expected(pair), counts_around(tuning, pair.from.size() + pair.to.size()));
    let most = counts.iter().max().unwrap();
    let (mut source, mut target) =
        (vec![0u64; most * pair.from.size() / 8 + 1], vec![0u64; most * pair.to.size() / 8 + 2]);
    for (&call, &count) in
        calls.iter().flat_map(|call| counts.iter().map(move |count| (call, count)))
    {
        // A byte destination at an odd address can never be aligned for streaming.
        let offset = if matches!(call, Call::Encode(_)) { 1 } else { 8 };
        let src = &mut bytemuck::cast_slice_mut(&mut source)[..count * pair.from.size()];
        let dst = &mut bytemuck::cast_slice_mut(&mut target)[offset..][..count * pair.to.size()];
        for backend in hand_written() {
            expected.check_in(call, expected.options.on(backend).with_tuning(tuning), src, dst);
        }
    }
}

#[test]
fn every_call_on_every_walk() {
    for pair in Pair::all().step_by(sampling_step().min(3)) {
        check(&EAGER, pair, &pair.calls().collect::<Vec<_>>());
    }
}

const INTEL: &[u8; 12] = b"GenuineIntel";
const AMD: &[u8; 12] = b"AuthenticAMD";

/// Cache sizes are in KiB, or 0 if they are hidden.
fn tuning_of(vendor: &[u8; 12], family: u32, model: u32, caches: [usize; 2]) -> Tuning {
    let [l2, l3] = caches.map(|size| (size > 0).then_some(size << 10));
    Tuning::of(CpuModel { vendor: *vendor, family, model, l2, l3 })
}

fn rows() -> &'static [Tuning; 5] {
    static ROWS: LazyLock<[Tuning; 5]> = LazyLock::new(|| {
        [
            tuning_of(AMD, 26, 2, [0; 2]),
            tuning_of(AMD, 25, 17, [0; 2]),
            tuning_of(AMD, 25, 1, [0; 2]),
            tuning_of(INTEL, 6, 85, [0; 2]),
            Tuning::of(CpuModel::default()),
        ]
    });
    &ROWS
}

#[test]
fn the_row_follows_the_model_and_its_sizes_the_caches() {
    for (cpu, tuning, want) in [
        ("Skylake or Cooper Lake", tuning_of(INTEL, 6, 85, [1024, 39_424]), ("skylake", 2, 48)),
        ("Ice Lake", tuning_of(INTEL, 6, 106, [1280, 55_296]), ("default", 2, 48)),
        ("Emerald Rapids", tuning_of(INTEL, 6, 207, [2048, 266_240]), ("default", 4, 48)),
        ("a laptop", tuning_of(INTEL, 6, 142, [256, 6144]), ("default", 1, 12)),
        ("Zen 2", tuning_of(AMD, 23, 49, [512, 16_384]), ("default", 1, 24)),
        ("Zen 3", tuning_of(AMD, 25, 1, [512, 32_768]), ("zen3", 24, 24)),
        ("Zen 3 in a desktop", tuning_of(AMD, 25, 33, [512, 32_768]), ("zen3", 24, 24)),
        ("Zen 4", tuning_of(AMD, 25, 17, [1024, 32_768]), ("zen4", 24, 24)),
        ("Zen 4 in a laptop", tuning_of(AMD, 25, 116, [1024, 16_384]), ("zen4", 12, 12)),
        ("Zen 4 in an MI300C", tuning_of(AMD, 25, 0x80, [1024, 32_768]), ("zen4", 24, 24)),
        ("Zen 4 in an MI300A", tuning_of(AMD, 25, 0x9F, [1024, 32_768]), ("zen4", 24, 24)),
        ("Zen 5", tuning_of(AMD, 26, 2, [1024, 32_768]), ("zen5", 24, 24)),
        ("Zen 5 with more cache", tuning_of(AMD, 26, 68, [1024, 98_304]), ("zen5", 72, 72)),
        ("Zen 5 with hidden caches", tuning_of(AMD, 26, 2, [0; 2]), ("zen5", 24, 24)),
        ("another vendor's model 85", tuning_of(AMD, 6, 85, [0; 2]), ("default", 2, 48)),
        ("made-up caches", tuning_of(&[0; 12], 0, 0, [1, usize::MAX >> 10]), ("default", 1, 48)),
    ] {
        assert_eq!(
            (tuning.name, tuning.far_from >> 20, tuning.streaming_from >> 20),
            want,
            "{cpu}"
        );
    }
}

#[test]
fn every_cpus_tuning() {
    // An emulator has time for one row.
    for tuning in rows().iter().take(if sampling_step() > 1 { 1 } else { usize::MAX }) {
        check(tuning, Pair::of::<f32, F16>(), &[Call::Convert]);
        if sampling_step() == 1 {
            check(tuning, Pair::of::<f32, Bf16>(), &[Call::Convert]);
            check(tuning, Pair::of::<Bf16, f32>(), &[Call::Convert]);
            check(tuning, Pair::of::<f64, f64>(), &[Call::Decode(FOREIGN)]);
        }
    }
}

/// Its runs grow, so only a slice of several times the threshold has any that stream.
#[test]
fn narrowing_in_place_with_streaming() {
    for pair in [Pair::of::<f32, Bf16>(), Pair::of::<f64, F16>(), Pair::of::<f64, f32>()] {
        let expected = expected(pair);
        for converter in hand_written().map(|backend| expected.options.on(backend)) {
            expected.check(
                Call::InPlace,
                converter.with_tuning(&EAGER),
                2 * EAGER.streaming_from + 77,
            );
        }
    }
}

#[test]
fn swaps_in_place_on_every_walk() {
    for (width, count) in [2, 4, 8, 16].into_iter().flat_map(|width| {
        counts_around(&EAGER, 2 * width).into_iter().map(move |count| (width, count))
    }) {
        let original: Vec<u8> = (0..3 + width * count).map(|i| (i % 251) as u8).collect();
        let want: Vec<u8> =
            original[3..].chunks(width).flat_map(|e| e.iter().rev().copied()).collect();
        for (backend, start) in hand_written().flat_map(|backend| [(backend, 0), (backend, 3)]) {
            let mut bytes = original[3 - start..].to_vec();
            let converter = Converter::new().with_backend(backend).with_tuning(&EAGER);
            converter.swap_raw_in_place(&mut bytes[start..], width).unwrap();
            assert!(bytes[start..] == want, "{count} × {width} bytes on {backend}");
        }
    }
}

#[test]
#[ignore = "needs 9 GiB of memory"]
#[cfg(target_pointer_width = "64")]
fn slices_beyond_four_gibibytes() {
    let expected = expected(Pair::of::<F16, Bf16>());
    let count = (1 << 31) + 12_345;
    for call in [Call::Transcode(FOREIGN, lanecast::Endian::NATIVE), Call::Convert] {
        expected.check(call, Converter::new(), count);
    }
}
