//! The bytes of one output file, or of standard output, gathered into chunks.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};

use super::disk::Disk;

/// Chunks end at multiples of this, which lets the system cache them in large pages.
const CHUNK_BYTES: u64 = 512 << 10;

pub(super) enum Sink {
    /// A dry run.
    Nowhere,
    StandardOutput,
    File(Disk),
}

pub(crate) struct Writer {
    sink: Sink,
    /// The bytes before `position` that the sink has not had yet.
    chunk: Vec<u8>,
    position: u64,
    failure: String,
}

impl Writer {
    pub(super) fn new(sink: Sink, failure: String) -> Self {
        Self { sink, chunk: Vec::new(), position: 0, failure }
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    pub(crate) fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let room = (CHUNK_BYTES - self.position % CHUNK_BYTES) as usize;
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            if !matches!(self.sink, Sink::Nowhere) {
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
            if let Sink::StandardOutput = self.sink {
                return Err(io::Error::from(ErrorKind::NotSeekable)).context(self.failure.clone());
            }
            self.flush()?;
            self.position = position;
        }
        Ok(())
    }

    /// Leaves the position as it is.
    pub(crate) fn write_elsewhere(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        let back = self.position;
        self.seek(position).and_then(|()| self.write(bytes)).and_then(|()| self.seek(back))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.flush()?;
        match self.sink {
            Sink::Nowhere => Ok(()),
            Sink::StandardOutput => io::stdout().flush(),
            Sink::File(disk) => disk.finish(),
        }
        .context(self.failure)
    }

    fn flush(&mut self) -> Result<()> {
        let Self { sink, chunk, position, failure } = self;
        let flushed = match sink {
            Sink::File(disk) if !chunk.is_empty() => {
                disk.store(*position - chunk.len() as u64, chunk)
            }
            Sink::StandardOutput => io::stdout().write_all(chunk),
            Sink::File(_) | Sink::Nowhere => Ok(()),
        };
        chunk.clear();
        flushed.with_context(|| failure.clone())
    }
}
