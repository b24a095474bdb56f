//! The `lanecast` command. docs/cli.md is its manual.

fn main() -> std::process::ExitCode {
    lanecast::cli::run(std::env::args_os()).into()
}
