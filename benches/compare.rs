//! Times every case in a few minutes and prints tab-separated GB/s, for `perf/run`.
//!
//! The contenders of a case take turns, so that a noisy machine disturbs them alike. Arguments keep
//! the cases whose `operation/values/data` contains one of them.

mod cases;

use std::time::{Duration, Instant};

use cases::{Buffers, Contender};

const SAMPLE: Duration = Duration::from_millis(4);
const TIME_FOR_A_CASE: Duration = Duration::from_millis(800);
const LEAST_ROUNDS: usize = 5;

fn time(contender: &Contender, buffers: &mut Buffers, times: u64) -> Duration {
    let start = Instant::now();
    (contender.repeat)(buffers, times);
    start.elapsed()
}

fn calls_in_a_sample(contender: &Contender, buffers: &mut Buffers) -> u64 {
    let mut times = 1;
    while time(contender, buffers, times) < SAMPLE / 2 {
        times *= 2;
    }
    times
}

fn main() {
    let filters: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    rayon::ThreadPoolBuilder::new().num_threads(2).build_global().unwrap();
    println!("operation\tvalues\tdata\tcontender\tGB/s");
    for case in cases::all() {
        let columns = format!("{}\t{}\t{}", case.operation, case.values, case.data());
        let id = columns.replace('\t', "/");
        if !filters.is_empty() && !filters.iter().any(|filter| id.contains(filter)) {
            continue;
        }
        let buffers = &mut case.buffers();
        let mut entries: Vec<_> = case
            .contenders
            .iter()
            .map(|who| (who, calls_in_a_sample(who, buffers), 0f64))
            .collect();
        let (start, mut rounds) = (Instant::now(), 0);
        while rounds < LEAST_ROUNDS || start.elapsed() < TIME_FOR_A_CASE {
            for (who, times, best) in &mut entries {
                let seconds = time(who, buffers, *times).as_secs_f64();
                *best = best.max(who.bytes as f64 * *times as f64 / seconds / 1e9);
            }
            rounds += 1;
        }
        for (who, _, best) in entries {
            println!("{columns}\t{}\t{best:.2}", who.name);
        }
    }
}
