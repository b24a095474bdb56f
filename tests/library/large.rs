//! Slices on both sides of every size at which a CPU's tuning picks another loop.

use lanecast::{Backend, Bf16, Converter, Endian, F16, Tuning};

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
    let Tuning { lighter: [short, long], far_from, streaming_from, streams_widenings: _ } = tuning;
    let thresholds = [short.start, short.end, long.start, long.end, *far_from, *streaming_from];
    let firsts =
        thresholds.into_iter().filter(|&bytes| bytes > 0).map(|bytes| bytes.div_ceil(bytes_each));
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

#[test]
fn every_cpus_tuning() {
    // An emulator has time for one row.
    for tuning in Tuning::ALL.iter().step_by(if sampling_step() > 1 { usize::MAX } else { 1 }) {
        check(tuning, Pair::of::<f32, F16>(), &[Call::Convert]);
        if sampling_step() == 1 {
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
    for call in [Call::Transcode(FOREIGN, Endian::NATIVE), Call::Convert] {
        expected.check(call, Converter::new(), count);
    }
}
