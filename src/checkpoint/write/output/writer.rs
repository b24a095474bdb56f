//! One thread's bytes for an output file, gathered into chunks.

use anyhow::Result;

use super::file::{Medium, OutputFile};
use crate::checkpoint::memory::make_room;

/// Chunks end at multiples of this, which lets the system cache them in large pages.
const CHUNK_BYTES: u64 = 512 << 10;

pub(crate) struct Writer<'a> {
    file: &'a OutputFile,
    /// The bytes before `position` that the file has not had yet.
    chunk: &'a mut Vec<u8>,
    position: u64,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(file: &'a OutputFile, chunk: &'a mut Vec<u8>) -> Self {
        chunk.clear();
        Self { file, chunk, position: 0 }
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    pub(crate) fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let room = (CHUNK_BYTES - self.position % CHUNK_BYTES) as usize;
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            if !matches!(self.file.medium, Medium::Nowhere) {
                make_room(self.chunk, CHUNK_BYTES as usize)?;
                self.chunk.extend_from_slice(now);
            }
            (bytes, self.position) = (later, self.position + now.len() as u64);
            if now.len() == room {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub(crate) fn seek(&mut self, position: u64) -> Result<()> {
        if position != self.position {
            self.flush()?;
            self.position = position;
        }
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        if !self.chunk.is_empty() {
            self.file.write_at(self.position - self.chunk.len() as u64, self.chunk)?;
            self.chunk.clear();
        }
        Ok(())
    }
}
