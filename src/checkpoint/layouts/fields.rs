//! One object of a config, taken apart key by key, so that every error can name its key.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::checkpoint::text::shorten;

pub(super) struct Fields<'a> {
    /// The keys that lead to the object, with dots between them.
    path: String,
    /// The members that have not been taken yet. A null says nothing, and is left out.
    members: BTreeMap<String, &'a RawValue>,
}

/// Refuses a `what` that is not among `known`.
pub(super) fn check_known(what: &str, name: &str, known: &[&str]) -> Result<()> {
    if !known.contains(&name) {
        bail!("the {what} \"{}\" is not one that dequantize reads", shorten(name));
    }
    Ok(())
}

/// Whether a value is neither false nor empty.
pub(super) fn is_on(json: &str) -> bool {
    let is_empty = json.strip_prefix(['[', '{']).is_some_and(|rest| rest.trim_start().len() == 1);
    !is_empty && !matches!(json, "false" | "\"\"")
}

fn parse<'a, T: Deserialize<'a>>(path: &str, json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        // The position counts from the start of the value, which would mislead.
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        anyhow!("{} cannot be read: {}", shorten(path), shorten(cause))
    })
}

impl<'a> Fields<'a> {
    pub(super) fn parse(path: String, json: &'a str) -> Result<Self> {
        let mut members: BTreeMap<_, &RawValue> = parse(&path, json)?;
        members.retain(|_, value| value.get() != "null");
        Ok(Self { path, members })
    }

    pub(super) fn path_of(&self, key: &str) -> String {
        let dot = if self.path.is_empty() { "" } else { "." };
        shorten(&[&self.path, dot, key].concat()).into()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.members.contains_key(key)
    }

    pub(super) fn has_text(&self, key: &str) -> bool {
        self.members.get(key).is_some_and(|value| value.get().starts_with('"'))
    }

    pub(super) fn take_text(&mut self, key: &str) -> Option<&'a str> {
        self.members.remove(key).map(RawValue::get)
    }

    pub(super) fn take<T: Deserialize<'a>>(&mut self, key: &str) -> Result<Option<T>> {
        self.take_text(key).map(|json| parse(&self.path_of(key), json)).transpose()
    }

    pub(super) fn take_object(&mut self, key: &str) -> Result<Option<Self>> {
        self.take_text(key).map(|json| Self::parse(self.path_of(key), json)).transpose()
    }

    pub(super) fn remove_starting_with(&mut self, start: &str) {
        self.members.retain(|key, _| !key.starts_with(start));
    }

    /// The name of a `what`, which must be among `known` in some letter case. It is spelled as there.
    pub(super) fn take_known(
        &mut self,
        key: &str,
        what: &str,
        known: &[&str],
    ) -> Result<Option<String>> {
        let Some(name) = self.take::<String>(key)? else { return Ok(None) };
        let name =
            known.iter().find(|it| it.eq_ignore_ascii_case(&name)).map_or(name, |&it| it.into());
        check_known(what, &name, known).with_context(|| self.path_of(key))?;
        Ok(Some(name))
    }

    /// The members that are left, each of which must be an object.
    pub(super) fn objects(&self) -> impl Iterator<Item = Result<Self>> {
        self.members.iter().map(|(key, value)| Self::parse(self.path_of(key), value.get()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The paths of the keys that are left, but for the `harmless` ones and those that turn nothing on.
    pub(super) fn unknown(&self, harmless: &[&[&str]]) -> impl Iterator<Item = String> {
        let is_harmless = |key: &str| harmless.iter().any(|keys| keys.contains(&key));
        let unknown =
            self.members.iter().filter(move |(key, value)| !is_harmless(key) && is_on(value.get()));
        unknown.map(|(key, _)| self.path_of(key))
    }
}
