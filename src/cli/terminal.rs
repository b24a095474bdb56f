//! Everything that is printed. Text from files and arguments cannot steer the terminal, and a
//! closed stream is an error or is ignored, never a panic.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::advice::word;
use crate::checkpoint::findings::Finding;
use crate::checkpoint::text::{elide, escape};

const LINE_LIMIT: usize = 1600;
const CANNOT_WRITE: &str = "cannot write standard output";

fn safe_line(line: impl Display) -> String {
    escape(&elide(&line.to_string(), LINE_LIMIT)) + "\n"
}

/// Prints one line on standard error.
pub(crate) fn note(line: impl Display) {
    _ = io::stderr().write_all(safe_line(line).as_bytes());
}

/// Prints findings that are not fatal, and returns their sentences.
pub(crate) fn warn(findings: &[Finding]) -> Vec<String> {
    findings.iter().map(word).inspect(|warning| note(format_args!("warning: {warning}"))).collect()
}

/// Prints one line on standard output.
pub(crate) fn print(line: impl Display) -> Result<()> {
    print_verbatim(safe_line(line).as_bytes())
}

/// Prints text of our own, which needs no escaping.
pub(crate) fn print_verbatim(text: &[u8]) -> Result<()> {
    io::stdout().write_all(text).context(CANNOT_WRITE)
}

/// Columns on standard output. The last one is not padded, so it suits names.
pub(crate) fn print_table<Cells: Into<Vec<String>>>(
    titles: &[&str],
    rows: impl Iterator<Item = Cells> + Clone,
) -> Result<()> {
    let first = Vec::from_iter(titles.iter().map(|&title| title.to_owned()));
    let rows = [first].into_iter().chain(rows.map(Into::into));
    let mut widths = vec![0; titles.len()];
    for row in rows.clone() {
        for (width, cell) in widths[..titles.len() - 1].iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    print_buffered(|out| {
        rows.into_iter().try_for_each(|row| {
            let cells = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:>width$}"));
            out.write_all(safe_line(cells.collect::<String>()).as_bytes())
        })
    })
}

/// Prints one line of JSON on standard output.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print_buffered(|out| {
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, EscapingJson))?;
        out.write_all(b"\n")
    })
}

fn print_buffered(write: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout());
    write(&mut out).and_then(|()| out.flush()).context(CANNOT_WRITE)
}

/// JSON itself needs only the C0 controls escaped.
struct EscapingJson;

impl serde_json::ser::Formatter for EscapingJson {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let is_hidden = |c: char| !matches!(c, ' '..='~') && c.escape_debug().len() > 1;
        for part in text.split_inclusive(is_hidden) {
            let (shown, hidden) = part.split_at(part.trim_end_matches(is_hidden).len());
            out.write_all(shown.as_bytes())?;
            hidden.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        }
        Ok(())
    }
}

/// Formats a number with four significant digits or more.
pub(crate) fn number(value: f64) -> String {
    if value == 0.0 || (1.0..1e6).contains(&value) {
        format!("{value:.3}")
    } else {
        format!("{value:.3e}")
    }
}

/// Drawn only on a terminal, and cleared when it is dropped.
pub(crate) fn progress(bytes: Option<u64>, quiet: bool) -> Result<ProgressBar> {
    let (bar, template) = match bytes {
        _ if quiet => return Ok(ProgressBar::hidden()),
        Some(bytes) => {
            (ProgressBar::new(bytes), "{wide_bar} {percent}% {decimal_bytes_per_sec} {eta}")
        }
        None => (ProgressBar::no_length(), "{spinner} {decimal_bytes} {decimal_bytes_per_sec}"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}

/// A bar for work that is counted in steps.
pub(crate) fn steps(count: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}")?;
    Ok(ProgressBar::new(count as u64).with_style(style).with_finish(ProgressFinish::AndClear))
}
