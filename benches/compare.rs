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

/// Raises each contender's figure in `best` to the highest GB/s of its samples.
fn visit(case: &Case, backwards: bool, best: &mut [f64]) {
    let buffers = &mut case.buffers();
    let mut turns: Vec<_> = (case.contenders.iter().zip(best))
        .map(|(who, best)| (who, calls_in_a_sample(who, buffers), best))
        .collect();
    // Whoever allocates first pays for the machine's coldest pages.
    if backwards {
        turns.reverse();
    }
    let start = Instant::now();
    while start.elapsed() < TIME_FOR_A_VISIT {
        for (who, times, best) in &mut turns {
            // What the last contender left in the caches must not count.
            if who.bytes < BEYOND_THE_CACHES {
                (who.repeat)(buffers, 3);
            }
            let seconds = time(who, buffers, *times).as_secs_f64();
            **best = best.max(who.bytes as f64 * *times as f64 / seconds / 1e9);
        }
    }
}

fn main() {
    let filters: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    let wanted = |case: &Case| {
        filters.is_empty() || filters.iter().any(|filter| case.id("/").contains(filter))
    };
    rayon::ThreadPoolBuilder::new().num_threads(2).build_global().unwrap();
    let cases = cases::all().into_iter().filter(wanted);
    let mut results: Vec<_> = cases.map(|case| (vec![0.0; case.contenders.len()], case)).collect();
    for turn in 0..VISITS {
        results.iter_mut().for_each(|(best, case)| visit(case, turn % 2 == 1, best));
    }
    println!("operation\tvalues\tdata\tcontender\tGB/s");
    for (best, case) in results {
        for (who, speed) in case.contenders.iter().zip(best) {
            println!("{}\t{}\t{speed:.2}", case.id("\t"), who.name);
        }
    }
}
