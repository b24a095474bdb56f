//! Who may use a file, so that what is made from it is no more open.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::path::Path;

#[derive(Clone, Copy)]
pub(crate) struct Access {
    mode: u32,
    /// The group that the mode speaks of, if it is one group.
    group: Option<u32>,
}

impl Access {
    /// A stream sets no limit, and neither does a file on Windows.
    pub(crate) const OPEN: Self = Self { mode: 0o777, group: None };

    #[cfg_attr(not(unix), expect(unused_variables))]
    pub(crate) fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            Self { mode: metadata.mode(), group: Some(metadata.gid()) }
        }
        #[cfg(not(unix))]
        Self::OPEN
    }

    /// What both allow.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            mode: self.mode & other.mode,
            group: self.group.filter(|_| self.group == other.group),
        }
    }

    /// The umask applies too.
    pub(crate) fn create_file(self, path: &Path) -> io::Result<File> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, self.mode & 0o666);
        options.read(true).write(true).create_new(true).open(path).inspect(|_| self.restrict(path))
    }

    /// Takes rights from a new file or folder. The owner keeps those that filling a folder needs.
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub(crate) fn restrict(self, path: &Path) {
        #[cfg(unix)]
        if let Ok(new) = path.metadata().map(|metadata| Self::of(&metadata)) {
            // The members of another group were strangers to the source.
            let group = if new.group == self.group { 0o070 } else { (self.mode & 0o007) << 3 };
            let mode = new.mode & (self.mode & (0o007 | group) | 0o7700);
            // Some file systems have no modes.
            _ = std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode));
        }
    }
}
