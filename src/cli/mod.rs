//! The `lanecast` command.

mod args;
mod commands;
mod formats;
mod input;
mod output;
mod pump;
mod summary;
mod terminal;

use std::ffi::OsString;

use clap::Parser;

use args::{Command, Usage};

/// Runs the command and returns its exit status. The first argument is the program's name.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let result = match Command::try_parse_from(args.into_iter().map(Into::into)) {
        Ok(Command::Convert(args)) => commands::convert::run(&args),
        Ok(Command::Swap(args)) => commands::swap::run(&args),
        Ok(Command::Info) => commands::info::run(),
        Ok(Command::Verify { exhaustive }) => commands::verify::run(exhaustive),
        Ok(Command::Bench { json }) => commands::bench::run(json),
        Err(error) => {
            _ = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    let Err(error) = result else { return 0 };
    terminal::note(format_args!("error: {error:#}"));
    if error.is::<Usage>() { 2 } else { 1 }
}
