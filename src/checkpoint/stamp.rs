//! Tells a file from its replacement, and from an earlier state of itself.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::fault::{Advised, Remedy};

/// A stamp is always taken from an open file. Windows gives a file's identity in no other way, and
/// macOS describes the path `/dev/fd/N` differently from the file that it opens.
#[derive(PartialEq)]
pub(crate) struct Stamp {
    /// The numbers of the volume, and of the file in that volume.
    identity: (u64, u64),
    pub(crate) len: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        #[cfg(unix)]
        let identity = {
            use std::os::unix::fs::MetadataExt;
            (metadata.dev(), metadata.ino())
        };
        #[cfg(windows)]
        let identity = winapi_util::file::information(file)
            .map(|information| (information.volume_serial_number(), information.file_index()))?;
        #[cfg(not(any(unix, windows)))]
        let identity = (0, 0);
        Ok(Self { identity, len: metadata.len(), modified: metadata.modified().ok() })
    }

    /// Opens the file at `path`, and fails unless that file still has this stamp.
    pub(crate) fn reopen(&self, path: &Path) -> Result<File> {
        let changed = || Advised("the file changed".into(), Remedy::StartAgain);
        // Opening would wait for ever if a named pipe had taken the file's place.
        ensure!(fs::metadata(path).with_context(changed)?.is_file(), changed());
        let file = File::open(path).context("cannot open it again")?;
        ensure!(Self::of(&file).with_context(changed)? == *self, changed());
        Ok(file)
    }
}

pub(crate) fn is_same_file(regular_file: &Path, other: &Path) -> bool {
    let stamp = File::open(regular_file).and_then(|file| Stamp::of(&file));
    stamp.is_ok_and(|stamp| stamp.reopen(other).is_ok())
}
