//! Every case under criterion. There are over a thousand, so give a filter:
//!
//! `cargo bench -p lanecast-benches --bench throughput -- 'f32 to bf16/2048/weights'`

mod cases;

use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};

fn main() {
    rayon::ThreadPoolBuilder::new().num_threads(2).build_global().unwrap();
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    for case in cases::all() {
        let mut group = criterion.benchmark_group(case.id("/"));
        group.sampling_mode(SamplingMode::Flat);
        // Allocated only if the filter keeps the case.
        let mut buffers = None;
        for contender in &case.contenders {
            group.throughput(Throughput::BytesDecimal(contender.bytes as u64));
            group.bench_function(&contender.name, |bencher| {
                let buffers = buffers.get_or_insert_with(|| case.buffers());
                bencher.iter_custom(|times| {
                    let start = Instant::now();
                    (contender.repeat)(buffers, times);
                    start.elapsed()
                });
            });
        }
        group.finish();
    }
    criterion.final_summary();
}
