//! The type of a .npy file, in any of the spellings that NumPy reads.

use std::fmt;

use anyhow::{Result, anyhow, bail, ensure};
use npyz::{Endianness, TypeChar, TypeStr};
use regex::Regex;

use crate::Endian;

/// What ml_dtypes writes for this type. NumPy has no such code, and neither has npyz.
pub(crate) const E5M2: &str = "f1";

/// A kind and a size, after NumPy's letter and names for them.
const CODES: &[(&[&str], &str)] = &[
    (&["e", "float16", "half"], "f2"),
    (&["f", "float32", "single"], "f4"),
    (&["d", "float64", "double", "float"], "f8"),
    (&["F", "complex64", "csingle"], "c8"),
    (&["D", "complex128", "cdouble", "complex"], "c16"),
    (&["?", "bool"], "b1"),
    (&["b", "int8", "byte"], "i1"),
    (&["B", "uint8", "ubyte"], "u1"),
    (&["h", "int16", "short"], "i2"),
    (&["H", "uint16", "ushort"], "u2"),
    (&["i", "int32", "intc"], "i4"),
    (&["I", "uint32", "uintc"], "u4"),
    (&["q", "l", "int64", "longlong", "long", "int"], "i8"),
    (&["Q", "L", "uint64", "ulonglong", "ulong", "uint"], "u8"),
];

#[derive(Debug)]
pub(super) struct ObjectArray;

impl fmt::Display for ObjectArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this is an object array, which is stored as a pickle; only plain numbers are supported")
    }
}

pub(crate) fn order_mark(endian: Option<Endian>) -> char {
    match endian {
        Some(Endian::Little) => '<',
        Some(Endian::Big) => '>',
        None => '|',
    }
}

/// The type, and its code without a byte order.
pub(crate) fn parse(descr: &str) -> Result<(TypeStr, &str)> {
    let written = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
    ensure!(!written.starts_with('O') && written != "object", ObjectArray);
    let code =
        CODES.iter().find(|(names, _)| names.contains(&written)).map_or(written, |row| row.1);
    // npyz lacks some units of time, such as 10ms, and the unit does not matter here.
    let plain = regex!(r"^([Mm]8)(\[[0-9A-Za-z]+\])?$")?.replace(code, "${1}[s]");
    let plain = if code == E5M2 { "V1" } else { &plain };
    let with_order = |endian| format!("{}{plain}", order_mark(endian)).parse::<TypeStr>();
    let parsed = match descr.chars().next() {
        Some('<') => with_order(Some(Endian::Little)),
        Some('>') => with_order(Some(Endian::Big)),
        // Any other mark, or none, means this machine's order, if the type has one at all.
        _ => with_order(None).or_else(|_| with_order(Some(Endian::NATIVE))),
    };
    Ok((parsed.map_err(|_| anyhow!("the type '{descr}' is unknown"))?, code))
}

/// Whether it is bf16, as ml_dtypes saves it.
pub(crate) fn is_bf16(descr: &TypeStr) -> bool {
    descr.type_char() == TypeChar::RawData
        && descr.size_field() == 2
        && descr.endianness() != Endianness::Irrelevant
}

/// The bytes that a change of byte order reverses at a time.
pub(crate) fn swap_width(descr: &TypeStr) -> Result<usize> {
    let size = descr.size_field() as usize;
    Ok(match descr.type_char() {
        TypeChar::Complex => size / 2,
        TypeChar::UnicodeStr => 4,
        TypeChar::ByteStr => 1,
        TypeChar::RawData if !is_bf16(descr) => {
            bail!("its type '{descr}' is opaque bytes, which have no byte order")
        }
        _ => size,
    })
}
