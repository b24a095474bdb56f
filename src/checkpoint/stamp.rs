//! Tells a file from its replacement, and from an earlier state of itself.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};

use super::access::Access;
use super::findings::Kind;

/// A stamp is always taken from an open file. Windows gives a file's identity in no other way, and
/// macOS describes the path `/dev/fd/N` differently from the file that it opens.
pub(crate) struct Stamp {
    /// The numbers of the volume, and of the file in that volume.
    identity: (u64, u64),
    pub(crate) len: u64,
    pub(crate) access: Access,
    modified: Option<SystemTime>,
    /// When its content or its name last changed, and when its content did, where the system tells both.
    times: Option<[(i64, i64); 2]>,
}

impl Stamp {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        #[cfg(unix)]
        let (identity, times) = {
            use std::os::unix::fs::MetadataExt;
            let times = [
                (metadata.ctime(), metadata.ctime_nsec()),
                (metadata.mtime(), metadata.mtime_nsec()),
            ];
            ((metadata.dev(), metadata.ino()), Some(times))
        };
        #[cfg(not(unix))]
        let times = None;
        #[cfg(windows)]
        let identity = winapi_util::file::information(file)
            .map(|information| (information.volume_serial_number(), information.file_index()))?;
        #[cfg(not(any(unix, windows)))]
        let identity = (0, 0);
        Ok(Self {
            identity,
            len: metadata.len(),
            access: Access::of(&metadata),
            modified: metadata.modified().ok(),
            times,
        })
    }

    /// Linux's exFAT gives a file a new number whenever it is loaded again, and then reports its
    /// modification as its last change. A replacement has changed later than that, by its renaming.
    fn is_state_of(&self, earlier: &Self) -> bool {
        let is_untouched =
            self.times.zip(earlier.times).is_some_and(|([changed, modified], [before, _])| {
                changed == before || changed == modified
            });
        (self.identity.0, self.len, self.modified)
            == (earlier.identity.0, earlier.len, earlier.modified)
            && (self.identity == earlier.identity || is_untouched)
    }

    /// Opens the file at `path`, and fails unless that file still has this stamp.
    pub(crate) fn reopen(&self, path: &Path) -> Result<File> {
        let changed = || Kind::Changed.because("the file changed");
        // Opening would wait for ever if a named pipe had taken the file's place.
        match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => bail!(changed()),
            found => ensure!(found.context("cannot open it again")?.is_file(), changed()),
        }
        let file = File::open(path).context("cannot open it again")?;
        ensure!(Self::of(&file).context("cannot open it again")?.is_state_of(self), changed());
        Ok(file)
    }
}

pub(crate) fn is_same_file(regular_file: &Path, other: &Path) -> bool {
    let identity = |path| Some(Stamp::of(&File::open(path).ok()?).ok()?.identity);
    other.is_file() && identity(regular_file).is_some_and(|own| Some(own) == identity(other))
}
