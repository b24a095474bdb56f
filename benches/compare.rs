//! Times every case in a few minutes and prints tab-separated GB/s, for `perf/run`.
//!
//! The contenders of a case take turns, so that a noisy machine disturbs them alike. Arguments keep
//! the cases whose `operation/values/data` contains one of them.

mod cases;

use std::time::{Duration, Instant};

use cases::{Buffers, Case, Contender};

const SAMPLE: Duration = Duration::from_millis(3);
/// Neighbours on a shared machine come and go within seconds, so each case is visited again.
const VISITS: usize = 4;
const TIME_FOR_A_VISIT: Duration = Duration::from_millis(200);
const PRIVATE_CACHES: usize = 1 << 20;
const BEYOND_THE_CACHES: usize = 100 << 20;

fn time(contender: &Contender, buffers: &mut Buffers, times: u64) -> Duration {
    let start = Instant::now();
    (contender.repeat)(buffers, times);
    start.elapsed()
}

fn calls_in_a_sample(contender: &Contender, buffers: &mut Buffers) -> u64 {
    let mut times = 1;
    while contender.bytes < BEYOND_THE_CACHES && time(contender, buffers, times) < SAMPLE / 2 {
        times *= 2;
    }
    times
}

/// Adds to each contender's samples, in GB/s.
fn visit(case: &Case, backwards: bool, samples: &mut [Vec<f64>]) {
    let buffers = &mut case.buffers();
    let mut turns: Vec<_> = (case.contenders.iter().zip(samples))
        .map(|(who, samples)| (who, calls_in_a_sample(who, buffers), samples))
        .collect();
    // Whoever allocates first pays for the machine's coldest pages.
    if backwards {
        turns.reverse();
    }
    let start = Instant::now();
    while start.elapsed() < TIME_FOR_A_VISIT {
        for (who, times, samples) in &mut turns {
            // What the last contender left in the caches must not count.
            if who.bytes < BEYOND_THE_CACHES {
                (who.repeat)(buffers, 3);
            }
            let seconds = time(who, buffers, *times).as_secs_f64();
            samples.push(who.bytes as f64 * *times as f64 / seconds / 1e9);
        }
    }
}

/// In a core's own caches noise only takes time, so the best sample counts. The L3 cache and memory
/// are shared with neighbours: the best sample there is a lucky moment, and the median counts.
fn figure(who: &Contender, mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[if who.bytes <= PRIVATE_CACHES { samples.len() - 1 } else { samples.len() / 2 }]
}

fn main() {
    let filters: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    let wanted = |case: &Case| {
        filters.is_empty() || filters.iter().any(|filter| case.id("/").contains(filter))
    };
    rayon::ThreadPoolBuilder::new().num_threads(2).build_global().unwrap();
    let cases = cases::all().into_iter().filter(wanted);
    let mut results: Vec<_> =
        cases.map(|case| (vec![Vec::new(); case.contenders.len()], case)).collect();
    for turn in 0..VISITS {
        results.iter_mut().for_each(|(samples, case)| visit(case, turn % 2 == 1, samples));
    }
    println!("operation\tvalues\tdata\tcontender\tGB/s");
    for (samples, case) in results {
        for (who, samples) in case.contenders.iter().zip(samples) {
            println!("{}\t{}\t{:.2}", case.id("\t"), who.name, figure(who, samples));
        }
    }
}
