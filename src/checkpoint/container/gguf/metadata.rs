//! The keys and values at the start of a GGUF.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::codec::{Decoder, Encoder};
use crate::Endian;
use crate::checkpoint::text::shorten;

const USUAL_ALIGNMENT: u64 = 32;
const MOST_ALIGNMENT: u64 = 1 << 20;

/// A value's type and its bytes, in little-endian order whatever the file's is.
type TypedValue = Arc<[u8]>;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Metadata(Vec<(Box<[u8]>, TypedValue)>);

impl Metadata {
    pub(super) fn read(input: &mut Decoder<impl Read>, count: u64) -> Result<Self> {
        let entries = (0..count).map(|_| {
            let (key, mut value) = (input.string()?, Encoder::new(Endian::Little));
            input.copy_typed(&mut value).with_context(|| quoted(&key))?;
            Ok((key.into(), value.bytes.into()))
        });
        let (read, mut keys) = (Self(entries.collect::<Result<_>>()?), HashSet::new());
        read.0.iter().try_for_each(|(key, _)| {
            ensure!(keys.insert(key), "the header has {} twice", quoted(key));
            Ok(())
        })?;
        Ok(read)
    }

    /// Starts with their number.
    pub(crate) fn write(&self, to: &mut Encoder) -> Result<()> {
        to.number(self.0.len() as u64, 8);
        self.0.iter().try_for_each(|(key, value)| {
            to.string(key);
            Decoder::of_little(value).copy_typed(to)
        })
    }

    /// Those whose keys have this start, which is cut off. Long arrays are cut short.
    pub(crate) fn json(&self, start: &str) -> impl Iterator<Item = (Cow<'_, str>, Value)> {
        self.0.iter().filter_map(move |(key, value)| {
            let key = String::from_utf8_lossy(key.strip_prefix(start.as_bytes())?);
            Some((key, Decoder::of_little(value).typed_json().ok()?))
        })
    }

    /// All but the arrays.
    pub(crate) fn as_text(&self) -> Vec<(String, String)> {
        let members = self.json("").filter_map(|(key, value)| match value {
            Value::Array(_) | Value::Object(_) => None,
            Value::String(text) => Some((key.into(), text)),
            number => Some((key.into(), number.to_string())),
        });
        members.collect()
    }

    pub(crate) fn get(&self, key: &str) -> Option<Value> {
        Decoder::of_little(&self.0.iter().find(|(own, _)| **own == *key.as_bytes())?.1)
            .typed_json()
            .ok()
    }

    /// Where each layer has a number of its own, this is the first layer's.
    pub(crate) fn number(&self, key: &str) -> Option<u64> {
        let value = self.get(key)?;
        [&value, &value[0], &value["first"][0]].into_iter().find_map(Value::as_u64)
    }

    pub(crate) fn architecture(&self) -> Option<String> {
        self.get("general.architecture")?.as_str().map(String::from)
    }

    /// A number under the name of the architecture, such as `block_count`.
    pub(crate) fn size(&self, key: &str) -> Option<u64> {
        self.number(&format!("{}.{key}", self.architecture()?))
    }

    /// Of the data, and of each tensor in it.
    pub(crate) fn alignment(&self) -> Result<u64> {
        let stated =
            self.get("general.alignment").map_or(Some(USUAL_ALIGNMENT), |value| value.as_u64());
        let usable = stated.filter(|&bytes| bytes.is_power_of_two() && bytes <= MOST_ALIGNMENT);
        usable.context("its general.alignment is no power of two up to 1 MiB")
    }

    /// `kind` is a type of integer.
    pub(crate) fn set_number(&mut self, key: &str, kind: u32, number: u64) {
        self.set(key, |value| value.typed_number(kind, number));
    }

    pub(crate) fn set_text(&mut self, key: &str, text: &str) {
        self.set(key, |value| value.typed_string(text));
    }

    /// A key that is there keeps its place.
    fn set(&mut self, key: &str, write: impl FnOnce(&mut Encoder)) {
        let mut value = Encoder::new(Endian::Little);
        write(&mut value);
        match self.0.iter_mut().find(|(own, _)| **own == *key.as_bytes()) {
            Some((_, old)) => *old = value.bytes.into(),
            None => self.0.push((key.as_bytes().into(), value.bytes.into())),
        }
    }

    pub(crate) fn remove_all(&mut self, start: &str) {
        self.0.retain(|(key, _)| !key.starts_with(start.as_bytes()));
    }
}

fn quoted(key: &[u8]) -> String {
    format!("the key \"{}\"", shorten(&String::from_utf8_lossy(key)))
}
