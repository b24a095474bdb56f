//! Slices on both sides of the sizes at which prefetching and streaming stores begin.

use lanecast::{Backend, Bf16, Converter, Endian};

use crate::support::calls::{Call, Expected, FOREIGN, Pair};
use crate::support::{Options, inputs, sampling_step};

const PREFETCHING_FROM: usize = 2 << 20;
const STREAMING_FROM: usize = 48 << 20;

/// The scalar and the portable backend have one loop for all sizes.
fn hand_written() -> impl Iterator<Item = Backend> {
    Backend::available().skip(2)
}

/// A prime number of values, so that a misplaced block shows.
fn expected(pair: Pair) -> Expected {
    Expected::by_oracle(pair, Options::default(), &inputs::mixed(pair, 10_007))
}

fn count_moving(bytes: usize, pair: Pair) -> usize {
    bytes / (pair.from.size() + pair.to.size())
}

fn check(pair: Pair, calls: &[Call], counts: &[usize]) {
    let expected = expected(pair);
    let mut memory = vec![0u64; counts.iter().max().unwrap() * 2 + 16];
    let (source, target) =
        bytemuck::cast_slice_mut(&mut memory).split_at_mut(counts.iter().max().unwrap() * 8 + 64);
    for (&call, &count) in
        calls.iter().flat_map(|call| counts.iter().map(move |count| (call, count)))
    {
        // A byte destination at an odd address can never be aligned for streaming.
        let offset = if matches!(call, Call::Encode(_)) { 1 } else { 8 };
        let src = &mut source[..count * pair.from.size()];
        let dst = &mut target[offset..][..count * pair.to.size()];
        for backend in hand_written() {
            expected.check_in(call, expected.options.on(backend), src, dst);
        }
    }
}

#[test]
fn conversions_around_the_start_of_prefetching() {
    for pair in Pair::all().step_by(sampling_step().min(7)) {
        let first = count_moving(PREFETCHING_FROM, pair);
        let calls = [Call::Convert, Call::Transcode(FOREIGN, FOREIGN), Call::Encode(FOREIGN)];
        check(pair, &calls, &[first - 1, first, first + 12_345]);
    }
}

#[test]
fn conversions_around_the_start_of_streaming() {
    let pair = Pair::of::<f32, Bf16>();
    let first = count_moving(STREAMING_FROM, pair);
    check(pair, &[Call::Convert], &[first + 77]);
    if sampling_step() == 1 {
        check(pair, &[Call::Convert, Call::Encode(Endian::NATIVE)], &[first - 1, first]);
        for pair in Pair::all() {
            check(
                pair,
                &[Call::Decode(FOREIGN), Call::WithReport],
                &[count_moving(STREAMING_FROM, pair) + 77],
            );
        }
    }
}

#[test]
fn swaps_in_place_beyond_the_caches() {
    let original: Vec<u8> = (0..PREFETCHING_FROM + 4803).map(|i| (i % 251) as u8).collect();
    for width in [2, 4, 8, 16] {
        let want: Vec<u8> =
            original[3..].chunks(width).flat_map(|e| e.iter().rev().copied()).collect();
        for (backend, start) in hand_written().flat_map(|backend| [(backend, 0), (backend, 3)]) {
            let mut bytes = original[3 - start..].to_vec();
            Converter::new()
                .with_backend(backend)
                .swap_raw_in_place(&mut bytes[start..], width)
                .unwrap();
            assert!(bytes[start..] == want, "width {width} on {backend}");
        }
    }
}

#[test]
#[ignore = "needs 9 GiB of memory"]
#[cfg(target_pointer_width = "64")]
fn slices_beyond_four_gibibytes() {
    let expected = expected(Pair::of::<lanecast::F16, Bf16>());
    let count = (1 << 31) + 12_345;
    for call in [Call::Transcode(FOREIGN, Endian::NATIVE), Call::Convert] {
        expected.check(call, Converter::new(), count);
    }
}
