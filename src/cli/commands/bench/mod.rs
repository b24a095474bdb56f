//! `lanecast bench`. The benchmarks in `benches/` time the same workloads, beside other libraries.

mod blocks;
mod chart;
mod plain;
mod workload;

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::Backend;
use crate::checkpoint::access::Access;
use crate::checkpoint::findings::Patterns;
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::is_standard_stream;
use crate::checkpoint::write::output::{Destination, Output, Shape};
use crate::cli::args::{BenchArgs, Usage};
use crate::cli::signals::SIGNALS;
use crate::cli::terminal::{print, print_json, steps};
pub use workload::{Buffer, Family, Trial, Workload, weights};

/// One size for the L1 cache and one for memory.
const SIZES: [usize; 2] = [2048, 1 << 24];
const SIZES_OF_A_CHART: [usize; 9] =
    [1 << 8, 1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18, 1 << 20, 1 << 22, 1 << 24];
/// Unless more are asked for, since the scalar backend would take seconds.
const MOST_SEARCHED: usize = 1 << 18;
/// The rows share it.
const TIME: Duration = Duration::from_secs(10);
const TIME_FOR_A_ROW: Duration = Duration::from_millis(400);
/// A sample has as many calls as take about this long.
const SAMPLE: Duration = Duration::from_micros(200);

/// The serialised names are promised to scripts: never change one.
#[derive(Serialize)]
struct Row {
    operation: String,
    values: usize,
    /// memcpy, and then each backend.
    gb_per_second: Map<String, Value>,
}

impl Row {
    fn speeds(&self) -> impl Iterator<Item = f64> + Clone {
        self.gb_per_second.values().filter_map(Value::as_f64)
    }
}

/// Every operation that is timed on each backend.
pub fn workloads() -> impl Iterator<Item = Workload> {
    plain::all().chain(blocks::all())
}

/// Fails if a backend's result is not the scalar one's.
fn measure(workload: &Workload, values: usize, budget: Duration) -> Result<Row> {
    let Trial { values, lens: [read, written], pattern, repeat } = workload.with_values(values)?;
    // memcpy reads and writes as many bytes in all as the operation does.
    let (operation, half) = (workload.name.clone(), (read + written).div_ceil(2));
    // Half a page apart, so that loads do not wait on stores to the same page offset.
    let (mut src, mut dst) = (
        Buffer::new(&pattern()?, read.max(half), 0),
        Buffer::new(&[1; 4096], written.max(half), 2048),
    );
    let (src, dst) = (&*src.bytes(), dst.bytes());
    let seconds_for_a_call = |who: Option<Backend>, calls: u64, dst: &mut [u8]| {
        let start = Instant::now();
        match who {
            None => {
                (0..calls).for_each(|_| black_box(&mut dst[..half]).copy_from_slice(&src[..half]))
            }
            _ => repeat(who, &src[..read], &mut dst[..written], calls)?,
        }
        anyhow::Ok(start.elapsed().as_secs_f64().max(1e-9) / calls as f64)
    };
    let (mut best, mut wanted) = (vec![(None, seconds_for_a_call(None, 1, dst)?)], None);
    for backend in Backend::available() {
        dst.fill(0xA5);
        best.push((Some(backend), seconds_for_a_call(Some(backend), 1, dst)?));
        ensure!(
            wanted.get_or_insert_with(|| dst.to_vec()) == dst,
            "{backend} differs from the reference in {operation}"
        );
    }
    // Contenders take turns, so that other work on the machine disturbs them alike.
    let (start, share) = (Instant::now(), budget.as_secs_f64() / 4.0);
    while start.elapsed() < budget && best.iter().any(|&(_, seconds)| seconds < share) {
        for (who, best) in best.iter_mut().filter(|(_, seconds)| *seconds < share) {
            *best =
                best.min(seconds_for_a_call(*who, (SAMPLE.as_secs_f64() / *best) as u64 + 1, dst)?);
        }
    }
    let speed = |(who, seconds): (Option<Backend>, f64)| {
        (
            who.map_or("memcpy", Backend::name).into(),
            ((read + written) as f64 / seconds / 1e9).into(),
        )
    };
    Ok(Row { operation, values, gb_per_second: best.into_iter().map(speed).collect() })
}

fn chosen(args: &BenchArgs) -> Result<Vec<Workload>> {
    let mut only = Globs::new(Patterns::Only, &args.only)?;
    let chosen = Vec::from_iter(
        workloads().filter(|it| only.matches(&it.name) || args.only.is_empty() && it.is_usual),
    );
    let Some(unmatched) = only.unmatched("operation", &[]).pop() else { return Ok(chosen) };
    let names = Vec::from_iter(workloads().map(|workload| workload.name));
    Err(Usage(format!("--only {unmatched}; they are: {}", names.join("; "))).into())
}

pub(crate) fn run(args: &BenchArgs) -> Result<()> {
    Usage::refuse([(
        args.chart.as_deref().is_some_and(is_standard_stream),
        "--chart needs the name of a file",
    )])?;
    let workloads = chosen(args)?;
    let start_chart = |path| {
        Output::start(
            Destination { path, replace: args.force, signals: SIGNALS },
            Shape::File(Access::OPEN),
            false,
        )
    };
    let chart = args.chart.as_deref().map(start_chart).transpose()?;
    let mut sizes = Vec::from_iter(args.values.iter().map(|&values| values as usize));
    if sizes.is_empty() {
        sizes = if chart.is_some() { &SIZES_OF_A_CHART[..] } else { &SIZES }.into();
    }
    sizes.sort_unstable();
    let cases = workloads.iter().flat_map(|workload| {
        let most = if workload.family == Family::Search && args.values.is_empty() {
            MOST_SEARCHED
        } else {
            usize::MAX
        };
        sizes.iter().map(move |&values| (workload, values.min(most)))
    });
    let mut cases = Vec::from_iter(cases);
    cases.dedup_by_key(|(workload, values)| (&workload.name, *values));

    let (bar, width) = (
        steps(cases.len())?,
        workloads.iter().map(|it| it.name.chars().count()).fold(9, usize::max),
    );
    let table = |line: String| if args.json { Ok(()) } else { bar.suspend(|| print(line)) };
    let names: String = Backend::available().map(|backend| format!("{backend:>11}")).collect();
    table("GB/s, read plus written, on one thread".into())?;
    table(format!("{:<width$}{:>11}{:>11}{names}", "operation", "values", "memcpy"))?;
    let (budget, mut rows) = (TIME_FOR_A_ROW.min(TIME / cases.len().max(1) as u32), Vec::new());
    for (workload, values) in cases {
        let row = measure(workload, values, budget)?;
        let cells: String = row
            .speeds()
            .map(|speed| format!("{speed:>11.*}", if speed < 1.0 { 2 } else { 1 }))
            .collect();
        table(format!("{:<width$}{:>11}{cells}", row.operation, row.values))?;
        rows.push(row);
        bar.inc(1);
    }
    drop(bar);
    chart.map_or(Ok(()), |output| output.commit_with(chart::draw(&rows)?.as_bytes()))?;
    if args.json {
        print_json(&json!({ "best": Backend::best().name(), "results": rows }))
    } else {
        print(format_args!(
            "All backends gave the same bits. lanecast uses {} here.",
            Backend::best()
        ))
    }
}
