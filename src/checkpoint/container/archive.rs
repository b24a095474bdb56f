//! The members of a zip archive.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use crate::checkpoint::input::{Handle, scan_error};
use crate::checkpoint::memory::resize;
use crate::checkpoint::source::{Deflated, Inflater, Store};
use crate::checkpoint::text::shorten;

/// The record that ends an archive. Only a comment of up to 64 KiB may follow it.
const END: &[u8] = b"PK\x05\x06";

pub(super) fn is_zip(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04") || start.starts_with(END) && start.len() == 22
}

pub(super) struct Member {
    pub(super) name: String,
    pub(super) store: Store,
    pub(super) len: u64,
}

pub(super) struct Archive<'a> {
    input: &'a Handle<'a>,
    pub(super) members: Vec<Member>,
    by_name: HashMap<String, usize>,
}

fn explain(error: ZipError) -> anyhow::Error {
    match error {
        ZipError::Io(error) => scan_error(error),
        _ => anyhow!("the zip archive is damaged: {error}"),
    }
}

impl<'a> Archive<'a> {
    pub(super) fn read(input: &'a Handle<'a>) -> Result<Self> {
        let scan =
            input.scan().context("this is a zip archive, as PyTorch's files and .npz are")?;
        let file_len = input.len().unwrap_or(0);
        // The crate would search the whole file for that record.
        let tail = input.read_up_to(file_len.saturating_sub(66_000), 66_000)?;
        ensure!(
            tail.windows(END.len()).rev().any(|bytes| bytes == END),
            "truncated: this is a zip archive, as PyTorch's files and .npz are, but its directory is missing"
        );
        let (mut zip, mut members) = (ZipArchive::new(scan).map_err(explain)?, Vec::new());
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).map_err(explain)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let (compressed_len, len, shown) =
                (entry.compressed_size(), entry.size(), shorten(&name));
            let offset =
                entry.data_start().filter(|start| start.saturating_add(compressed_len) <= file_len);
            let offset = offset.with_context(|| {
                format!("truncated: the archive's {shown} ends beyond the file")
            })?;
            let store = match entry.compression() {
                _ if entry.encrypted() => bail!("the archive's {shown} is encrypted"),
                CompressionMethod::STORE if compressed_len == len => Store::Plain { offset },
                CompressionMethod::DEFLATE => {
                    Store::Deflated(Deflated { offset, compressed_len, len, crc: entry.crc32() })
                }
                _ => bail!("the archive's {shown} is neither stored nor deflated"),
            };
            members.push(Member { name, store, len });
        }
        let by_name =
            members.iter().zip(0..).map(|(member, at)| (member.name.clone(), at)).collect();
        Ok(Self { input, members, by_name })
    }

    pub(super) fn find(&self, name: &str) -> Option<&Member> {
        self.by_name.get(name).map(|&at| &self.members[at])
    }

    /// Its first `len` bytes, or all if it has fewer.
    pub(super) fn start_of(&self, member: &Member, len: u64) -> Result<Vec<u8>> {
        let (mut bytes, len) = (Vec::new(), len.min(member.len));
        match member.store {
            Store::Plain { offset } => self.input.read_up_to(offset, len),
            Store::Deflated(deflated) => {
                resize(&mut bytes, len as usize)?;
                Inflater::new(deflated).read(self.input, &mut bytes).map(|()| bytes)
            }
        }
    }
}
