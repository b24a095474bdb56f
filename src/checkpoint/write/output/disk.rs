//! A file that is written and synced by threads of its own, while its next bytes are being made.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::{Builder, JoinHandle};

/// The most chunks that wait to be written.
const QUEUE: usize = 4;
/// A sync is started after this many bytes, unless one is still running.
const SYNC_BYTES: usize = 16 << 20;

type Worker = Option<JoinHandle<io::Result<()>>>;

pub(super) struct Disk {
    chunks: SyncSender<(u64, Vec<u8>)>,
    spent: Receiver<Vec<u8>>,
    writing: Worker,
}

impl Disk {
    pub(super) fn new(file: File) -> io::Result<Self> {
        let ((chunks, waiting), (written, spent)) = (sync_channel(QUEUE), channel());
        let writing = Builder::new().spawn(move || write_all(file, waiting, &written))?;
        Ok(Self { chunks, spent, writing: Some(writing) })
    }

    /// Leaves another buffer in the place of `chunk`. An error may be an earlier chunk's.
    pub(super) fn store(&mut self, position: u64, chunk: &mut Vec<u8>) -> io::Result<()> {
        let chunk = std::mem::replace(chunk, self.spent.try_recv().unwrap_or_default());
        let sent = self.chunks.send((position, chunk));
        sent.or_else(|_| wait_for(&mut self.writing).and(Err(ErrorKind::BrokenPipe.into())))
    }

    /// Returns once all is on the disk.
    pub(super) fn finish(mut self) -> io::Result<()> {
        drop(self.chunks);
        wait_for(&mut self.writing)
    }
}

fn write_all(
    mut file: File,
    chunks: Receiver<(u64, Vec<u8>)>,
    written: &Sender<Vec<u8>>,
) -> io::Result<()> {
    let (mut syncing, mut unsynced): (Worker, _) = (None, 0);
    for (position, chunk) in chunks {
        file.seek(SeekFrom::Start(position))?;
        file.write_all(&chunk)?;
        unsynced += chunk.len();
        _ = written.send(chunk);
        if unsynced >= SYNC_BYTES && syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            // The system reports a failure to one sync only, so none may be missed.
            wait_for(&mut syncing)?;
            let file = file.try_clone()?;
            (syncing, unsynced) = (Some(Builder::new().spawn(move || sync(&file))?), 0);
        }
    }
    wait_for(&mut syncing).and_then(|()| sync(&file))
}

fn wait_for(worker: &mut Worker) -> io::Result<()> {
    let joined = worker.take().map_or(Ok(Ok(())), JoinHandle::join);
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
