//! The `lanecast` command. docs/cli.md is its manual.

mod args;
mod commands;
mod formats;
mod input;
mod output;
mod pump;
mod summary;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

use args::{Command, Usage};

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Convert(args) => commands::convert::run(&args),
        Command::Swap(args) => commands::swap::run(&args),
        Command::Info => commands::info::run(),
        Command::Verify { exhaustive } => commands::verify::run(exhaustive),
        Command::Bench { json } => commands::bench::run(json),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    terminal::note(format_args!("error: {error:#}"));
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}
