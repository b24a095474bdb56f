//! The numbers, strings and typed values of a GGUF's header, in either byte order.

use std::io::{Read, Take};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::Endian;
use crate::checkpoint::input::scan_error;

pub(super) const HEADER_LIMIT: u64 = 100_000_000;
/// Of arrays within arrays.
const MOST_LEVELS: usize = 8;
/// The items of an array that JSON shows.
const SHOWN: u64 = 16;

pub(crate) const U16: u32 = 2;
pub(crate) const U32: u32 = 4;
pub(crate) const I32: u32 = 5;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// For each type of value, the bytes of the number that it starts with, and what that means.
type ValueRow = (usize, fn(u64) -> Value);

const VALUE_TYPES: [ValueRow; 13] = [
    (1, Value::from),
    (1, |bits| (bits as i8).into()),
    (2, Value::from),
    (2, |bits| (bits as i16).into()),
    (4, Value::from),
    (4, |bits| (bits as i32).into()),
    (4, |bits| f32::from_bits(bits as u32).into()),
    (1, |bits| (bits != 0).into()),
    (8, Value::from),
    (4, Value::from),
    (8, Value::from),
    (8, |bits| (bits as i64).into()),
    (8, |bits| f64::from_bits(bits).into()),
];

fn row(kind: u32) -> Result<ValueRow> {
    VALUE_TYPES
        .get(kind as usize)
        .copied()
        .with_context(|| format!("a value has the unknown type {kind}"))
}

pub(super) struct Decoder<R> {
    pub(super) input: Take<R>,
    pub(super) endian: Endian,
    /// The input goes on beyond the limit.
    pub(super) is_cut: bool,
}

impl<'a> Decoder<&'a [u8]> {
    pub(super) fn of_little(bytes: &'a [u8]) -> Self {
        Self { input: bytes.take(bytes.len() as u64), endian: Endian::Little, is_cut: false }
    }
}

impl<R: Read> Decoder<R> {
    fn check_room(&self, len: u64) -> Result<()> {
        match (len <= self.input.limit(), self.is_cut) {
            (true, _) => Ok(()),
            (_, true) => Err(anyhow!("its header is over the limit of 100 MB")),
            (_, false) => Err(anyhow!("truncated: its header claims more than the file holds")),
        }
    }

    pub(super) fn number(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.check_room(width as u64)?;
        self.input.read_exact(&mut bytes[..width]).map_err(scan_error)?;
        if self.endian == Endian::Big {
            bytes[..width].reverse();
        }
        Ok(u64::from_le_bytes(bytes))
    }

    /// The number of things that follow, each of `least` bytes or more.
    pub(super) fn count(&mut self, least: usize) -> Result<u64> {
        let count = self.number(8)?;
        self.check_room(count.saturating_mul(least as u64)).map(|()| count)
    }

    /// It need not be UTF-8.
    pub(super) fn string(&mut self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.count(1)? as usize];
        self.input.read_exact(&mut bytes).map(|()| bytes).map_err(scan_error)
    }

    /// Copies a type, and a value of it.
    pub(super) fn copy_typed(&mut self, to: &mut Encoder) -> Result<()> {
        let kind = self.number(4)?;
        to.number(kind, 4);
        self.copy(kind as u32, to, 0)
    }

    fn copy(&mut self, kind: u32, to: &mut Encoder, level: usize) -> Result<()> {
        let (width, _) = row(kind)?;
        if kind == STRING {
            return self.string().map(|bytes| to.string(&bytes));
        }
        let number = self.number(width)?;
        to.number(number, width);
        if kind == ARRAY {
            ensure!(level < MOST_LEVELS, "its arrays lie more than {MOST_LEVELS} levels deep");
            let count = self.count(row(number as u32)?.0)?;
            to.number(count, 8);
            (0..count).try_for_each(|_| self.copy(number as u32, to, level + 1))?;
        }
        Ok(())
    }

    /// Takes a type, and a value of it that was copied before. A long array becomes its length and its first items.
    pub(super) fn typed_json(&mut self) -> Result<Value> {
        self.number(4).and_then(|kind| self.json(kind as u32))
    }

    fn json(&mut self, kind: u32) -> Result<Value> {
        if kind == STRING {
            return Ok(String::from_utf8_lossy(&self.string()?).into());
        } else if kind != ARRAY {
            return row(kind).and_then(|(width, meaning)| self.number(width).map(meaning));
        }
        let (kind, count) = (self.number(4)? as u32, self.number(8)?);
        let first = (0..count.min(SHOWN)).map(|_| self.json(kind)).collect::<Result<Value>>()?;
        (SHOWN..count).try_for_each(|_| self.json(kind).map(drop))?;
        Ok(if count > SHOWN { json!({"length": count, "first": first}) } else { first })
    }
}

pub(crate) struct Encoder {
    pub(crate) bytes: Vec<u8>,
    endian: Endian,
}

impl Encoder {
    pub(crate) fn new(endian: Endian) -> Self {
        Self { bytes: Vec::new(), endian }
    }

    pub(crate) fn number(&mut self, number: u64, width: usize) {
        match self.endian {
            Endian::Big => self.bytes.extend(&number.to_be_bytes()[8 - width..]),
            Endian::Little => self.bytes.extend(&number.to_le_bytes()[..width]),
        }
    }

    pub(crate) fn string(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64, 8);
        self.bytes.extend(bytes);
    }

    /// A type of integer, and a value of it.
    pub(super) fn typed_number(&mut self, kind: u32, number: u64) {
        self.number(kind.into(), 4);
        self.number(number, VALUE_TYPES[kind as usize].0);
    }

    pub(super) fn typed_string(&mut self, text: &str) {
        self.number(STRING.into(), 4);
        self.string(text.as_bytes());
    }
}
