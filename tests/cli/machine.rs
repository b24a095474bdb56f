//! The subcommands that describe and test this machine.

use lanecast::Backend;

use crate::support::Scratch;

fn backends() -> Vec<&'static str> {
    Backend::available().map(Backend::name).collect()
}

#[test]
fn info_lists_the_backends_and_the_chosen_one() {
    let text = String::from_utf8(Scratch::new().succeeds("info").stdout).unwrap();
    assert!(
        text.ends_with(&format!(
            "backends: {}\nchosen:   {}\n",
            backends().join(" "),
            Backend::best()
        )),
        "{text}"
    );
}

#[test]
#[cfg(feature = "__tuning")]
fn info_names_the_row_of_the_tuning_table() {
    use lanecast::{CpuModel, Tuning};

    let text = String::from_utf8(Scratch::new().succeeds("info").stdout).unwrap();
    // What the kernel made of CPUID.
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let mut fields = cpu.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value)
    };
    let row = match [field("vendor_id"), field("cpu family"), field("model")] {
        [Some(vendor), Some(family), Some(model)] if cfg!(x86_simd) => {
            let vendor = vendor.as_bytes().try_into().unwrap();
            let (family, model) = (family.parse().unwrap(), model.parse().unwrap());
            let name = Tuning::of(CpuModel { vendor, family, model, l2: None, l3: None }).name;
            format!("{name} (far walk from ")
        }
        _ if cpu.is_empty() => String::new(),
        _ => "default (far walk from 2.00 MiB moved, streaming from 48.00 MiB)".to_owned(),
    };
    assert!(text.contains(&format!("\ntuning:   {row}")), "{text}");
}

#[test]
fn verify_covers_every_pair_and_backend() {
    let text = String::from_utf8(Scratch::new().succeeds("verify").stdout).unwrap();
    assert_eq!(text.lines().filter(|line| line.starts_with("ok ")).count(), 64 + 5);
    assert!(text.ends_with(&format!("same bits: {}\n", backends().join(" "))), "{text}");
}

#[test]
fn bench_gives_a_figure_for_memcpy_and_each_backend_in_every_operation() {
    let json = Scratch::new().succeeds("bench --only * --values 1001 --json").json();
    assert_eq!(json["best"], Backend::best().name());
    let rows = json["results"].as_array().unwrap();
    assert_eq!((&rows[0]["operation"], &rows[0]["values"]), (&"f32 to bf16".into(), &1001.into()));
    for family in ["swap", "fields", "samples", "transposed", "blocks", "ggml"] {
        assert!(rows.iter().any(|row| row["operation"].as_str().unwrap().contains(family)));
    }
    for speeds in rows.iter().map(|row| row["gb_per_second"].as_object().unwrap()) {
        assert!(speeds.keys().eq(["memcpy"].iter().chain(&backends())));
        assert!(speeds.values().all(|speed| speed.as_f64().unwrap() > 0.0));
    }
}

#[test]
fn bench_draws_the_operations_that_it_is_told() {
    let (scratch, command) =
        (Scratch::new(), "bench --only 16-bit* --values 4096,1 --chart out.svg");
    assert_eq!(scratch.succeeds(command).text().matches("16-bit swap").count(), 2);
    let chart = String::from_utf8(scratch.read("out.svg")).unwrap();
    assert!(
        ["<svg", "16-bit swap", "memcpy"]
            .iter()
            .chain(&backends())
            .all(|text| chart.contains(text))
    );
    scratch.fails(command, 1, "already exists");
    scratch.fails("bench --only swap", 2, "'swap' matches no operation; they are: f32 to bf16;");
}

/// A CPU that is set to round upward gives other bits than the reference, as a faulty one would.
/// Starting a program resets that mode, so a copy of this test calls the command as a function.
#[test]
#[cfg(all(x86_simd, target_arch = "x86_64"))]
#[expect(unsafe_code)]
fn verify_fails_if_a_backend_gives_other_bits() {
    if std::env::var_os("ROUND_UPWARD").is_some() {
        let control: u32 = 0x1F80 | 0x4000;
        // SAFETY: changes only how this thread rounds, and the process ends with the call.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const control) };
        std::process::exit(lanecast::cli::run(["lanecast", "verify"]).into());
    }
    let mut copy = std::process::Command::new(std::env::current_exe().unwrap());
    copy.arg("verify_fails_if_a_backend_gives_other_bits").env("ROUND_UPWARD", "1");
    let run = crate::support::Run::from(copy.output().unwrap());
    run.assert_failed(1, "differs from the reference in f64 to f32, at byte");
}
