//! The bytes of one output file, or of standard output.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};

/// After this many bytes, the disk is set to work while more are made.
const SYNC_BYTES: u64 = 16 << 20;

pub(crate) struct Writer {
    buffer: BufWriter<Sink>,
    position: u64,
    failure: String,
}

pub(super) enum Sink {
    /// A dry run.
    Nowhere,
    StandardOutput,
    File(SyncedFile),
}

impl Writer {
    pub(super) fn new(sink: Sink, failure: String) -> Self {
        Self { buffer: BufWriter::with_capacity(128 << 10, sink), position: 0, failure }
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.position += bytes.len() as u64;
        self.buffer.write_all(bytes).with_context(|| self.failure.clone())
    }

    /// Standard output cannot move.
    pub(crate) fn seek(&mut self, position: u64) -> Result<()> {
        if std::mem::replace(&mut self.position, position) != position {
            self.buffer.seek(SeekFrom::Start(position)).with_context(|| self.failure.clone())?;
        }
        Ok(())
    }

    pub(crate) fn write_elsewhere(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        let back = self.position;
        self.seek(position).and_then(|()| self.write(bytes)).and_then(|()| self.seek(back))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.buffer
            .flush()
            .and_then(|()| match self.buffer.get_mut() {
                Sink::File(file) => file.wait().and_then(|()| sync(&file.file)),
                Sink::Nowhere | Sink::StandardOutput => Ok(()),
            })
            .context(self.failure)
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Nowhere => Ok(bytes.len()),
            Self::StandardOutput => io::stdout().write(bytes),
            Self::File(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Self::StandardOutput = self { io::stdout().flush() } else { Ok(()) }
    }
}

impl Seek for Sink {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        match self {
            Self::Nowhere => Ok(0),
            Self::StandardOutput => Err(ErrorKind::NotSeekable.into()),
            Self::File(SyncedFile { file, .. }) => file.seek(place),
        }
    }
}

/// A file that another thread syncs while it is written.
pub(super) struct SyncedFile {
    file: File,
    unsynced: u64,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl SyncedFile {
    pub(super) fn new(file: File) -> Self {
        Self { file, unsynced: 0, syncing: None }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= SYNC_BYTES && self.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.wait()?;
            let file = self.file.try_clone()?;
            // Where no thread can be had, the last sync does it all.
            self.syncing = thread::Builder::new().spawn(move || sync(&file)).ok();
            self.unsynced = 0;
        }
        self.file.write(bytes).inspect(|&written| self.unsynced += written as u64)
    }

    /// The system reports a failure to one sync only, so none may be missed.
    fn wait(&mut self) -> io::Result<()> {
        let joined = self.syncing.take().map_or(Ok(Ok(())), JoinHandle::join);
        joined.unwrap_or_else(|_| Err(io::Error::other("the sync was cut short")))
    }
}

/// A file system that cannot sync is no failure, but one that could not store the data is.
fn sync(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| {
        let unable = matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput);
        #[cfg(unix)]
        let unable = unable || matches!(error.raw_os_error(), Some(libc::ENOTSUP | libc::ENOTTY));
        if unable { Ok(()) } else { Err(error) }
    })
}
