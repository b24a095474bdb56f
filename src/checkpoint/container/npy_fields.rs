//! The type of a structured .npy file, which is a list of `(name, type)` or `(name, type, shape)`.
//!
//! The parser of Python's literals takes exponential time over such nesting, and tells no positions.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use npyz::{Endianness, TypeChar};
use regex::bytes::Regex;

use super::npy_type;

/// The most bytes in a record, and the most levels of records within it.
const RECORD_LIMIT: usize = 1 << 20;
const DEPTH_LIMIT: usize = 32;
const MALFORMED: &str = "the header's 'descr' is not a list of fields as NumPy writes it";

/// What a byte swap needs to know of a record.
pub(crate) struct RecordType {
    /// The bytes that are reversed together, from the first field to the last.
    pub(crate) widths: Vec<usize>,
    /// The file's header with every byte order exchanged. The names keep their bytes.
    pub(crate) swapped_header: Vec<u8>,
}

struct Parser<'h> {
    header: &'h [u8],
    at: usize,
    token: Regex,
    fields: RecordType,
    /// The bytes of all fields so far, even of those in an empty sub-array.
    bytes: usize,
}

/// Takes a whole header, and also returns where the list lies in it. Gives `None` for a plain array.
pub(crate) fn read(header: &[u8]) -> Result<Option<(RecordType, Range<usize>)>> {
    let Some(key) = regex!(r#"['"]descr['"]\s*:\s*\["#)?.find(header) else { return Ok(None) };
    let mut parser = Parser {
        header,
        at: key.end(),
        token: Regex::new(
            r#"(?s-u)\A\s*[ub]?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+|[\[\](),])L?"#,
        )?,
        fields: RecordType { widths: Vec::new(), swapped_header: header.to_vec() },
        bytes: 0,
    };
    parser.record(0)?;
    Ok(Some((parser.fields, key.end() - 1..parser.at)))
}

impl<'h> Parser<'h> {
    /// Passes over commas.
    fn next(&mut self) -> Result<&'h [u8]> {
        loop {
            let found = self.token.captures(&self.header[self.at..]).context(MALFORMED)?;
            let (whole, [token]) = found.extract();
            self.at += whole.len();
            if token != b"," {
                return Ok(token);
            }
        }
    }

    /// Reads what follows a `[`.
    fn record(&mut self, depth: usize) -> Result<()> {
        loop {
            match self.next()? {
                b"]" => return Ok(()),
                b"(" => self.field(depth)?,
                _ => bail!(MALFORMED),
            }
        }
    }

    fn field(&mut self, depth: usize) -> Result<()> {
        // A name may come with a title.
        if self.next()? == b"(" {
            while self.next()? != b")" {}
        }
        self.shaped_type(depth + 1)
    }

    /// Reads a type, its shape if it has one, and the `)` after them.
    fn shaped_type(&mut self, depth: usize) -> Result<()> {
        ensure!(depth <= DEPTH_LIMIT, "its records are nested more than {DEPTH_LIMIT} deep");
        let first = self.fields.widths.len();
        match self.next()? {
            b"[" => self.record(depth)?,
            b"(" => self.shaped_type(depth + 1)?,
            [b'\'' | b'"', descr @ .., _] => self.plain(&String::from_utf8_lossy(descr))?,
            _ => bail!(MALFORMED),
        }
        match self.next()? {
            b")" => Ok(()),
            b"(" => self.sub_array(first),
            _ => bail!(MALFORMED),
        }
    }

    /// Takes the type that was read last.
    fn plain(&mut self, descr: &str) -> Result<()> {
        let (parsed, _) = npy_type::parse(descr)?;
        let is_opaque = parsed.type_char() == TypeChar::RawData && !npy_type::is_bf16(&parsed);
        let width = if is_opaque { 1 } else { npy_type::swap_width(&parsed)? };
        let bytes = parsed.num_bytes().unwrap_or(usize::MAX);
        self.grow(bytes)?;
        self.fields.widths.extend(std::iter::repeat_n(width, bytes / width));
        if width > 1 {
            ensure!(descr.starts_with(['<', '>']), "a field's type '{descr}' has no byte order");
            let mark = if parsed.endianness() == Endianness::Big { b'<' } else { b'>' };
            self.fields.swapped_header[self.at - 1 - descr.len()] = mark;
        }
        Ok(())
    }

    /// Reads a shape to the end of its field, and repeats the widths from the `first` on.
    fn sub_array(&mut self, first: usize) -> Result<()> {
        let mut count = 1usize;
        loop {
            let token = self.next()?;
            if token == b")" {
                break;
            }
            count =
                count.saturating_mul(String::from_utf8_lossy(token).parse().context(MALFORMED)?);
        }
        ensure!(self.next()? == b")", MALFORMED);
        let element = self.fields.widths.split_off(first);
        self.grow(count.saturating_sub(1).saturating_mul(element.iter().sum()))?;
        self.fields.widths.extend(element.repeat(count));
        Ok(())
    }

    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        ensure!(self.bytes <= RECORD_LIMIT, "its records have more than {RECORD_LIMIT} bytes each");
        Ok(())
    }
}
