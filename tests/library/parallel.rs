use std::sync::mpsc;
use std::time::Duration;

use lanecast::{Bf16, Converter, F16};
use rayon::ThreadPoolBuilder;

use crate::support::calls::{Expected, Pair};
use crate::support::{Options, inputs, sampling_step};

const PARALLEL: Converter = Converter::new().with_parallel(true);

#[test]
fn any_number_of_threads_gives_the_same_bits_and_counts() {
    for threads in [3, 1, 2, 7].into_iter().step_by(sampling_step()) {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        for pair in [Pair::of::<f64, F16>(), Pair::of::<Bf16, f32>(), Pair::of::<f32, f32>()] {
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
fn threads_split_swaps_between_elements() {
    let pool = ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for width in [3, 8, 4_000_008] {
        let mut bytes: Vec<u8> = (0..4_000_008).map(|i| (i % 251) as u8).collect();
        let want: Vec<u8> = bytes.chunks(width).flat_map(|e| e.iter().rev().copied()).collect();
        pool.install(|| PARALLEL.swap_raw_in_place(&mut bytes, width)).unwrap();
        assert!(bytes == want, "width {width}");
    }
}

#[test]
fn a_small_slice_needs_no_thread_of_the_pool() {
    let (release, released) = mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let (started, all_started) = mpsc::channel();
    rayon::spawn_broadcast(move |_| {
        started.send(()).unwrap();
        _ = released.lock().unwrap().recv();
    });
    all_started.iter().take(rayon::current_num_threads()).for_each(drop);

    let (done, result) = mpsc::channel();
    std::thread::spawn(move || {
        done.send(PARALLEL.convert_to_vec::<f32, Bf16>(&vec![1.0; 100_000]))
    });
    let converted = result.recv_timeout(Duration::from_secs(120));
    drop(release);
    assert!(converted.expect("waited for the busy pool").iter().all(|&x| x == Bf16::ONE));
}
