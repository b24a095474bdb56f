//! One file of the output, which several threads write at once.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};

use anyhow::{Context, Result};

/// A sync is started after this many bytes, unless one is still running.
const SYNC_BYTES: usize = 16 << 20;

pub(super) enum Medium {
    /// A dry run writes nothing.
    Nowhere,
    /// Holds the number of bytes that were written so far.
    StandardOutput(Mutex<u64>),
    Disk(Arc<DiskFile>),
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
            Medium::Disk(file) => file.write_at(position, bytes),
        }
        .with_context(|| self.failure.clone())
    }

    /// Returns once every byte is on the disk.
    pub(crate) fn finish(self) -> Result<()> {
        match self.medium {
            Medium::Nowhere => Ok(()),
            Medium::StandardOutput(_) => io::stdout().flush(),
            Medium::Disk(file) => file.finish(),
        }
        .context(self.failure)
    }
}

/// A file that any thread can close, because Windows removes no folder that holds an open file.
pub(super) struct DiskFile(Mutex<Option<OpenFile>>);

struct OpenFile {
    file: Arc<File>,
    /// This thread has the disk store the first bytes while the next ones are being made.
    syncing: Option<JoinHandle<io::Result<()>>>,
    unsynced: usize,
}

impl OpenFile {
    fn wait_for_sync(&mut self) -> io::Result<()> {
        let joined = self.syncing.take().map_or(Ok(Ok(())), JoinHandle::join);
        joined.unwrap_or_else(|_| Err(io::Error::other("a thread was cut short")))
    }
}

impl DiskFile {
    pub(super) fn new(file: File) -> Self {
        Self(Mutex::new(Some(OpenFile { file: Arc::new(file), syncing: None, unsynced: 0 })))
    }

    fn lock(&self) -> MutexGuard<'_, Option<OpenFile>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The threads take turns, as file systems would make them do anyway.
    fn write_at(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        let mut guard = self.lock();
        let open = guard.as_mut().ok_or(ErrorKind::Interrupted)?;
        open.file.seek(SeekFrom::Start(position))?;
        open.file.write_all(bytes)?;
        open.unsynced += bytes.len();
        if open.unsynced >= SYNC_BYTES && open.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            // The system reports a failure to one sync only, so no result may be dropped.
            open.wait_for_sync()?;
            let file = Arc::clone(&open.file);
            (open.syncing, open.unsynced) = (Some(Builder::new().spawn(move || sync(&file))?), 0);
        }
        Ok(())
    }

    fn finish(&self) -> io::Result<()> {
        // The lock is held to the end, so that `close` waits until the file is really closed.
        let mut guard = self.lock();
        let mut open = guard.take().ok_or(ErrorKind::Interrupted)?;
        open.wait_for_sync()?;
        sync(&open.file)
    }

    /// Gives up on the file. Every later write fails.
    pub(super) fn close(&self) {
        _ = self.lock().take().map(|mut open| open.wait_for_sync());
    }
}

/// A file system that cannot sync is no failure, but one that could not store the data is.
fn sync(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

fn is_unsupported(error: &io::Error) -> bool {
    #[cfg(unix)]
    let codes = [libc::ENOTSUP, libc::ENOTTY];
    #[cfg(windows)]
    let codes = {
        use windows_sys::Win32::Foundation::{ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED};
        [ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED].map(u32::cast_signed)
    };
    matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput)
        || error.raw_os_error().is_some_and(|code| codes.contains(&code))
}
