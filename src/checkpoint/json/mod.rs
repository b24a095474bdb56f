//! JSON taken apart without building a tree, which costs fifty times the text.

pub(crate) mod config;
pub(crate) mod index;

use std::fmt;
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use regex::bytes::Regex;
use serde::Deserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::checkpoint::input::Handle;
use crate::checkpoint::signatures::refuse_other_format;

/// Calls `visit` with the key and the value's text of each member of an object, in order and
/// duplicates included. `what` names the object in errors.
pub(crate) fn for_each_member<'a>(
    what: &str,
    object: &'a [u8],
    mut visit: impl FnMut(String, &'a str) -> Result<()>,
) -> Result<()> {
    struct Members<F>(F);

    impl<'de, F: FnMut(String, &'de str) -> bool> Visitor<'de> for Members<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
                if !self.0(key, value.get()) {
                    return Err(A::Error::custom("stopped"));
                }
            }
            Ok(())
        }
    }

    let (mut json, mut visited) = (serde_json::Deserializer::from_slice(object), Ok(()));
    let parsed = json.deserialize_map(Members(|key, value| {
        visited = visit(key, value);
        visited.is_ok()
    }));
    visited?;
    parsed.and_then(|()| json.end()).map_err(|error| anyhow!("{what} is not valid JSON: {error}"))
}

/// A file that Python wrote, to be edited as text so that its layout and its values stay.
pub(crate) struct Document {
    pub(crate) text: Vec<u8>,
    /// The same length, without a byte-order mark and with numbers for `NaN` and `Infinity`.
    strict: Vec<u8>,
}

impl Document {
    pub(crate) const LIMIT: u64 = 100_000_000;

    pub(crate) fn read(input: &Handle<'_>) -> Result<Self> {
        let len = input.len().filter(|&len| len <= Self::LIMIT);
        let len = len.ok_or_else(|| anyhow!("it is over the limit of 100 MB"))?;
        Self::new(input.read_up_to(0, len)?)
    }

    pub(crate) fn new(text: Vec<u8>) -> Result<Self> {
        let mut strict = text.clone();
        for token in
            Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|NaN|Infinity|^\xEF\xBB\xBF"#)?.find_iter(&text)
        {
            match token.as_bytes()[0] {
                b'"' => {}
                0xEF => strict[token.range()].fill(b' '),
                _ => strict[token.range()].fill(b'1'),
            }
        }
        Ok(Self { text, strict })
    }

    /// Runs [`for_each_member`] on the whole document.
    pub(crate) fn for_each_member<'a>(
        &'a self,
        visit: impl FnMut(String, &'a str) -> Result<()>,
    ) -> Result<()> {
        let has_zero = self.text.iter().take(4).any(|&byte| byte == 0);
        ensure!(!has_zero, "it is UTF-16 or UTF-32 text; save it as UTF-8");
        if !self.strict.trim_ascii_start().starts_with(b"{") {
            refuse_other_format(&self.text[..self.text.len().min(1024)])?;
        }
        for_each_member("it", &self.strict, visit)
    }

    pub(crate) fn strict(&self) -> Result<&str> {
        Ok(str::from_utf8(&self.strict)?)
    }

    /// Where a value that was visited lies in the text.
    pub(crate) fn span(&self, value: &str) -> Range<usize> {
        let start = value.as_ptr().addr() - self.strict.as_ptr().addr();
        start..start + value.len()
    }
}

/// Where a value that was visited lies in its `object`.
pub(crate) fn span_in(object: &str, value: &str) -> Range<usize> {
    let start = value.as_ptr().addr() - object.as_ptr().addr();
    start..start + value.len()
}

/// `text` with each span replaced. The spans do not overlap.
pub(crate) fn edited(text: &[u8], mut edits: Vec<(Range<usize>, impl AsRef<str>)>) -> Vec<u8> {
    edits.sort_by_key(|(span, _)| span.start);
    let (mut result, mut done) = (Vec::with_capacity(text.len()), 0);
    for (span, replacement) in edits {
        result.extend(&text[done..span.start]);
        result.extend(replacement.as_ref().as_bytes());
        done = span.end;
    }
    result.extend(&text[done..]);
    result
}

/// The white space before an object's first key.
pub(crate) fn indent(object: &[u8]) -> String {
    let after_brace = object.iter().skip_while(|&&byte| byte != b'{').skip(1);
    after_brace.map(|&byte| char::from(byte)).take_while(char::is_ascii_whitespace).collect()
}

/// What to cut from an object so that it loses the members whose keys are `unwanted`.
pub(crate) fn members_to_cut(
    object: &str,
    unwanted: impl Fn(&str) -> bool,
) -> Result<Vec<Range<usize>>> {
    let (mut cuts, mut any_stays) = (Vec::new(), false);
    let mut start = object.find('{').map_or(0, |brace| brace + 1);
    for_each_member("it", object.as_bytes(), |key, value| {
        let mut end = span_in(object, value).end;
        any_stays |= !unwanted(&key);
        if unwanted(&key) {
            // A member goes with the comma before it, or with the one after it if it is the first.
            let rest = object[end..].trim_start().strip_prefix(',').filter(|_| !any_stays);
            end = rest.map_or(end, |rest| object.len() - rest.len());
            cuts.push(start..end);
        }
        start = end;
        Ok(())
    })?;
    Ok(cuts)
}
