//! One file of the output, which several threads write at once.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};
use std::thread::{Builder, JoinHandle};

use anyhow::{Context, Result};

/// A sync is started after this many bytes, unless one is still running.
const SYNC_BYTES: usize = 16 << 20;

type SyncThread = Option<JoinHandle<io::Result<()>>>;

/// The disk stores a file's first bytes while the next ones are being made.
#[derive(Default)]
pub(super) struct Syncing {
    thread: SyncThread,
    unsynced: usize,
}

pub(super) enum Medium {
    /// A dry run.
    Nowhere,
    /// With the number of bytes that it has had.
    StandardOutput(Mutex<u64>),
    Disk(File, Mutex<Syncing>),
}

pub(crate) struct OutputFile {
    pub(super) medium: Medium,
    /// What the message of any error starts with.
    pub(super) failure: String,
}

impl OutputFile {
    pub(super) fn write_at(&self, position: u64, bytes: &[u8]) -> Result<()> {
        match &self.medium {
            Medium::Nowhere => Ok(()),
            Medium::StandardOutput(written) => {
                let mut written = written.lock().unwrap_or_else(PoisonError::into_inner);
                match std::mem::replace(&mut *written, position + bytes.len() as u64) == position {
                    true => io::stdout().write_all(bytes),
                    false => Err(ErrorKind::NotSeekable.into()),
                }
            }
            Medium::Disk(file, syncing) => write_at(file, position, bytes, syncing),
        }
        .with_context(|| self.failure.clone())
    }

    /// Returns once all is on the disk.
    pub(crate) fn finish(self) -> Result<()> {
        match self.medium {
            Medium::Nowhere => Ok(()),
            Medium::StandardOutput(_) => io::stdout().flush(),
            Medium::Disk(file, syncing) => {
                let mut syncing = syncing.into_inner().unwrap_or_else(PoisonError::into_inner);
                wait_for(&mut syncing.thread).and_then(|()| sync(&file))
            }
        }
        .context(self.failure)
    }
}

/// The threads take turns, as file systems would make them do anyway.
fn write_at(
    mut file: &File,
    position: u64,
    bytes: &[u8],
    syncing: &Mutex<Syncing>,
) -> io::Result<()> {
    let Syncing { thread, unsynced } = &mut *syncing.lock().unwrap_or_else(PoisonError::into_inner);
    file.seek(SeekFrom::Start(position))?;
    file.write_all(bytes)?;
    *unsynced += bytes.len();
    if *unsynced >= SYNC_BYTES && thread.as_ref().is_none_or(JoinHandle::is_finished) {
        // The system reports a failure to one sync only, so none may be missed.
        wait_for(thread)?;
        let file = file.try_clone()?;
        (*thread, *unsynced) = (Some(Builder::new().spawn(move || sync(&file))?), 0);
    }
    Ok(())
}

fn wait_for(thread: &mut SyncThread) -> io::Result<()> {
    let joined = thread.take().map_or(Ok(Ok(())), JoinHandle::join);
    joined.unwrap_or_else(|_| Err(io::Error::other("a thread was cut short")))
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
