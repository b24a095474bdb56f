//! Everything that is printed. A closed stream is an error or is ignored, never a panic.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// One line on standard error. It may hold names from files, so control characters are escaped.
pub(crate) fn note(line: impl Display) {
    const HARMLESS: [char; 3] = ['"', '\'', '\\'];
    let mut escaped = String::new();
    for part in line.to_string().split_inclusive(HARMLESS) {
        let text = part.trim_end_matches(HARMLESS);
        escaped.extend(text.escape_debug());
        escaped.push_str(&part[text.len()..]);
    }
    escaped.push('\n');
    _ = io::stderr().write_all(escaped.as_bytes());
}

/// One line on standard output.
pub(crate) fn print(line: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{line}").context("cannot write standard output")
}

/// Drawn only on a terminal, and cleared when it is dropped.
pub(crate) fn progress(bytes: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match bytes {
        Some(bytes) => {
            (ProgressBar::new(bytes), "{wide_bar} {percent}% {decimal_bytes_per_sec} {eta}")
        }
        None => (ProgressBar::no_length(), "{spinner} {decimal_bytes} {decimal_bytes_per_sec}"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}
