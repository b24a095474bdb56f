//! The command line itself, and what is printed of untrusted text.

use crate::support::{Scratch, halves, singles, vectors};

#[test]
fn names_may_have_any_letter_case_and_their_usual_spellings() {
    let scratch = Scratch::with("in", singles(&[1.0]));
    for (names, want) in [
        ("BF16 bfloat16 torch.bfloat16", halves(&[0x3F80])),
        ("F16 float16 FP16 Half", halves(&[0x3C00])),
        ("float32 fp32 single", singles(&[1.0])),
        ("Float64 fp64 double", 1f64.to_le_bytes().into()),
    ] {
        for name in names.split(' ') {
            let command = format!(
                "convert in - --from FLOAT32 --to {name} --backend Scalar --nan CUDA --format RAW"
            );
            assert_eq!(scratch.succeeds(&command).stdout, want, "{name}");
        }
    }
    assert_eq!(scratch.run("convert in - --from float --to f16").status, Some(2));
    scratch.fails("convert in - --from f32 --to f16 --keep-type f32", 2, "--keep-type");
}

#[test]
fn help_has_examples_and_shells_have_completions() {
    let scratch = Scratch::new();
    for command in ["", "convert ", "swap ", "inspect ", "diff ", "completions "] {
        let help = scratch.succeeds(&format!("{command}--help"));
        let examples = help.text().split_once("Examples:\n").unwrap().1;
        assert!(examples.contains(&format!("lanecast {command}")), "{examples}");
    }
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(scratch.succeeds(&format!("completions {shell}")).text().contains("keep-type"));
    }
}

#[test]
fn it_can_be_called_as_a_function_from_several_threads() {
    let scratch = Scratch::with("in", vec![1; 1 << 20]);
    let swap = |out: &str| {
        let [input, out] = ["in", out].map(|name| scratch.path(name).display().to_string());
        lanecast::cli::run(["lanecast", "swap", &input, &out, "--width=2", "--quiet"])
    };
    std::thread::scope(|scope| {
        for out in ["a", "b", "c", "d"] {
            scope.spawn(move || assert_eq!(swap(out), 0));
        }
    });
    assert_eq!(scratch.names(), ["a", "b", "c", "d", "in"]);
    assert_eq!(
        [
            swap("a"),
            lanecast::cli::run(["lanecast", "swap"]),
            lanecast::cli::run(["lanecast", "-V"])
        ],
        [1, 2, 0]
    );
}

const HOSTILE: &str = "a\u{9b}2J\u{202e}\u{2066}\u{61c}\u{7f}\u{1b}[0m\u{e0001}\nfake";

#[track_caller]
fn assert_harmless(text: &str) {
    assert!(text.contains("fake"), "{text}");
    assert!(
        text.lines()
            .all(|line| line.chars().all(|c| matches!(c, ' '..='~')) && !line.starts_with("fake")),
        "{text:?}"
    );
}

#[test]
fn controls_and_bidi_marks_are_escaped_everywhere() {
    let scratch = Scratch::with("a.sft", vectors(&[(HOSTILE, &[1e-9])]));
    for command in
        ["convert a.sft b.sft --to f16 --allow-overflow", "inspect a.sft", "diff a.sft b.sft"]
    {
        let run = scratch.succeeds(command);
        assert_harmless(&format!("{}{}", run.stderr, run.text()));
        let run = scratch.succeeds(&format!("{command} --json").replace("--to", "--force --to"));
        assert_harmless(run.text());
        assert_eq!(run.json()["tensors"][0]["name"], HOSTILE);
    }
    for usage in [
        "X",
        "convert a b --to X",
        "convert a b --to=X",
        "convert a b X",
        "convert a b --to f16 --keep [X",
    ] {
        let run = scratch.run(&usage.replace('X', HOSTILE));
        assert_eq!(run.status, Some(2));
        assert_harmless(&run.stderr);
    }
}

#[test]
fn very_long_names_are_shortened_in_messages_but_not_in_json() {
    let name = format!("start{}end", "é ".repeat(100_000));
    let scratch = Scratch::with("a.sft", vectors(&[(&name, &[1e-9])]));
    scratch
        .write("twice.sft", vectors(&[(&name, &[1.0]), ("b", &[])]).strip_suffix(&[0x3F]).unwrap());
    for command in [
        "convert a.sft b.sft --to f16 --allow-overflow",
        "inspect a.sft",
        "diff a.sft b.sft",
        "inspect twice.sft",
    ] {
        let run = scratch.run(command);
        let text = format!("{}{}", run.stderr, run.text());
        assert!(text.len() < 2000 && text.contains("starté") && text.contains("é end"), "{text}");
    }
    assert_eq!(scratch.succeeds("inspect a.sft --json").json()["tensors"][0]["name"], name);
}
