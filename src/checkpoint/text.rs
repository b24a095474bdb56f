//! Names from files, made fit for a message.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::path::{MAIN_SEPARATOR, Path};

const NAME_LIMIT: usize = 160;
pub(crate) const NAMES_IN_A_LIST: usize = 8;

/// A path as messages, JSON and patterns write it: with `/` on every system.
pub(crate) fn shown_path(path: &Path) -> String {
    path.to_string_lossy().replace(MAIN_SEPARATOR, "/")
}

/// A name from a file, with its middle cut out if it is very long.
pub(crate) fn shorten(name: &str) -> Cow<'_, str> {
    elide(name, NAME_LIMIT)
}

pub(crate) fn elide(text: &str, limit: usize) -> Cow<'_, str> {
    let mut starts = text.char_indices().map(|(at, _)| at);
    match (starts.nth(limit / 2), starts.nth_back(limit / 2)) {
        (Some(head), Some(tail)) => format!("{}[...]{}", &text[..head], &text[tail..]).into(),
        _ => text.into(),
    }
}

/// Escapes control characters, bidi marks and whatever else is not printable.
pub(crate) fn escape(text: &str) -> String {
    const HARMLESS: [char; 3] = ['"', '\'', '\\'];
    let mut escaped = String::new();
    for part in text.split_inclusive(HARMLESS) {
        let text = part.trim_end_matches(HARMLESS);
        escaped.extend(text.escape_debug());
        escaped.push_str(&part[text.len()..]);
    }
    escaped
}

/// "1 tensor", "2 tensors".
pub(crate) fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A few of the names.
pub(crate) fn list(names: &[impl AsRef<str>]) -> String {
    short_list(names, NAMES_IN_A_LIST)
}

/// Names that differ only in their layers' numbers are folded into one, with `*` for each number.
/// Those that differ only in other digits come last.
pub(crate) fn short_list(names: &[impl AsRef<str>], most: usize) -> String {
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
