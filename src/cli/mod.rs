//! The `lanecast` command: it reads the arguments, has `checkpoint` do the work, and words the result.

mod advice;
mod args;
mod commands;
mod input;
mod names;
mod signals;
mod summary;
mod terminal;

use std::ffi::OsString;

use anyhow::Result;
use clap::FromArgMatches;

use args::{Command, Usage};
pub use commands::bench::{Buffer, Family, Trial, Workload, weights, workloads};
use terminal::{note, print_verbatim};

use crate::checkpoint::text::escape;

/// Runs the command and returns its exit status. The first argument is the program's name.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let matches = Command::grammar().try_get_matches_from(&args);
    let result = match matches.and_then(|matches| Command::from_arg_matches(&matches)) {
        Ok(command) => execute(command),
        Err(error) => return explain(&error, &args),
    };
    let Err(error) = result else { return 0 };
    note(format_args!("error: {}", advice::explain(&error)));
    if error.is::<Usage>() { 2 } else { 1 }
}

fn execute(command: Command) -> Result<()> {
    match command {
        Command::Convert(args) => commands::convert::run(&args),
        Command::Dequantize(args) => commands::dequantize::run(&args),
        Command::Quantize(args) => commands::quantize::run(&args),
        Command::Swap(args) => commands::swap::run(&args),
        Command::Inspect(args) => commands::inspect::run(&args),
        Command::Diff(args) => commands::diff::run(&args),
        Command::Info => commands::info::run(),
        Command::Verify { exhaustive } => commands::verify::run(exhaustive),
        Command::Bench(args) => commands::bench::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::grammar(), "lanecast", &mut script);
            print_verbatim(&script)
        }
    }
}

/// Prints the help, or what is wrong with the arguments, and returns the exit status.
fn explain(error: &clap::Error, args: &[OsString]) -> u8 {
    if !error.use_stderr() {
        _ = error.print();
        return 0;
    }
    // clap quotes arguments as they are, so it is asked again about escaped ones.
    let escaped = args.iter().map(|arg| escape(&arg.to_string_lossy()));
    let safe = Command::grammar().try_get_matches_from(escaped).err();
    safe.as_ref().unwrap_or(error).to_string().lines().for_each(note);
    2
}
