//! Everything that is printed. Text from files and arguments cannot steer the terminal, and a
//! closed stream is an error or is ignored, never a panic.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

const NAME_LIMIT: usize = 160;
const LINE_LIMIT: usize = 1600;
pub(super) const NAMES_IN_A_LIST: usize = 8;
const CANNOT_WRITE: &str = "cannot write standard output";

/// A name from a file, with its middle cut out if it is very long.
pub(super) fn shorten(name: &str) -> Cow<'_, str> {
    elide(name, NAME_LIMIT)
}

fn elide(text: &str, limit: usize) -> Cow<'_, str> {
    let mut starts = text.char_indices().map(|(at, _)| at);
    match (starts.nth(limit / 2), starts.nth_back(limit / 2)) {
        (Some(head), Some(tail)) => format!("{}[...]{}", &text[..head], &text[tail..]).into(),
        _ => text.into(),
    }
}

/// Escapes control characters, bidi marks and whatever else is not printable.
pub(super) fn escape(text: &str) -> String {
    const HARMLESS: [char; 3] = ['"', '\'', '\\'];
    let mut escaped = String::new();
    for part in text.split_inclusive(HARMLESS) {
        let text = part.trim_end_matches(HARMLESS);
        escaped.extend(text.escape_debug());
        escaped.push_str(&part[text.len()..]);
    }
    escaped
}

fn safe_line(line: impl Display) -> String {
    escape(&elide(&line.to_string(), LINE_LIMIT)) + "\n"
}

/// One line on standard error.
pub(super) fn note(line: impl Display) {
    _ = io::stderr().write_all(safe_line(line).as_bytes());
}

pub(super) fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
}

/// One line on standard output.
pub(super) fn print(line: impl Display) -> Result<()> {
    print_verbatim(safe_line(line).as_bytes())
}

/// For text of our own.
pub(super) fn print_verbatim(text: &[u8]) -> Result<()> {
    io::stdout().write_all(text).context(CANNOT_WRITE)
}

/// Columns on standard output. The last one is not padded, so it suits names.
pub(super) fn print_table<Cells: Into<Vec<String>>>(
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

/// One line of JSON on standard output.
pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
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

/// "1 tensor", "2 tensors".
pub(super) fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A few of the names.
pub(super) fn list(names: &[impl AsRef<str>]) -> String {
    short_list(names, NAMES_IN_A_LIST)
}

/// Names that differ only in their layers' numbers are folded into one, with `*` for each number.
/// Those that differ only in other digits come last.
pub(super) fn short_list(names: &[impl AsRef<str>], most: usize) -> String {
    // Each is a name, or a pattern and how many names it stands for.
    let (mut entries, mut places) = (Vec::<(Cow<'_, str>, usize)>::new(), HashMap::new());
    for name in names.iter().map(AsRef::as_ref) {
        let words =
            name.split('.').map(|word| if word.parse::<u64>().is_ok() { "*" } else { word });
        match places.entry(Vec::from_iter(words).join(".")) {
            Entry::Vacant(place) => {
                place.insert(entries.len());
                entries.push((name.into(), 1));
            }
            Entry::Occupied(place) => {
                let (shown, count) = &mut entries[*place.get()];
                if shown != name {
                    *shown = place.key().clone().into();
                }
                *count += 1;
            }
        }
    }
    let mut seen = HashSet::new();
    let (first, repeats): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|(name, _)| seen.insert(name.replace(char::is_numeric, "")));
    let entries = Vec::from_iter(first.into_iter().chain(repeats).take(most));
    let shown = entries.iter().map(|(name, count)| match count {
        1 => shorten(name),
        _ => format!("{} ({count})", shorten(name)).into(),
    });
    let shown = Vec::from_iter(shown).join(", ");
    match names.len() - entries.iter().map(|(_, count)| count).sum::<usize>() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// With four significant digits or more.
pub(super) fn number(value: f64) -> String {
    if value == 0.0 || (1.0..1e6).contains(&value) {
        format!("{value:.3}")
    } else {
        format!("{value:.3e}")
    }
}

/// Drawn only on a terminal, and cleared when it is dropped.
pub(super) fn progress(bytes: Option<u64>, quiet: bool) -> Result<ProgressBar> {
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
