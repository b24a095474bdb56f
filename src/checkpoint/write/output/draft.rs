//! The temporary file or folder that becomes OUT, and that a failure or a signal removes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use tempfile::{Builder, TempDir, TempPath};

use crate::checkpoint::model::paths::DRAFT;

/// How to learn of the signals that end the process.
#[derive(Clone, Copy)]
pub(crate) struct Signals {
    /// It is called once, with what a signal is to run.
    pub(crate) watch: fn(fn()) -> io::Result<()>,
    pub(crate) arrived: fn() -> bool,
}

enum Temporary {
    File(TempPath),
    Folder(Entries, TempDir),
}

/// A folder and all that was made in it, parents first. Removing them by name takes no file
/// descriptor, so it works when the run has failed for lack of those.
struct Entries(Vec<PathBuf>);

impl Drop for Entries {
    fn drop(&mut self) {
        for path in self.0.iter().rev() {
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}

type Drafts = BTreeMap<PathBuf, Temporary>;

/// Every entry of a draft is made, renamed and removed under this lock. So nothing is added to a
/// draft while a signal removes it.
fn drafts() -> MutexGuard<'static, Drafts> {
    static DRAFTS: Mutex<Drafts> = Mutex::new(BTreeMap::new());
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove_all_and_exit(mut drafts: MutexGuard<'_, Drafts>) -> ! {
    drafts.clear();
    std::process::exit(130)
}

pub(super) struct Draft(PathBuf);

impl Drop for Draft {
    fn drop(&mut self) {
        drafts().remove(&self.0);
    }
}

impl Draft {
    pub(super) fn file(parent: &Path, signals: Signals) -> io::Result<(Self, File)> {
        let mut drafts = watched_drafts(signals)?;
        // `File::create_new` takes its permissions from the umask; a temporary file's are private.
        let (file, temporary) =
            builder().make_in(parent, |path| File::create_new(path))?.into_parts();
        let draft = Self(temporary.to_path_buf());
        drafts.insert(draft.0.clone(), Temporary::File(temporary));
        Ok((draft, file))
    }

    pub(super) fn folder(parent: &Path, signals: Signals) -> io::Result<Self> {
        let mut drafts = watched_drafts(signals)?;
        let temporary = builder().tempdir_in(parent)?;
        let draft = Self(temporary.path().to_owned());
        drafts
            .insert(draft.0.clone(), Temporary::Folder(Entries(vec![draft.0.clone()]), temporary));
        Ok(draft)
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn create_inside<T>(&self, relative: &Path, create: impl FnOnce(&Path) -> T) -> T {
        let (mut drafts, path) = (drafts(), self.0.join(relative));
        if let Some(Temporary::Folder(entries, _)) = drafts.get_mut(&self.0) {
            entries.0.push(path.clone());
        }
        create(&path)
    }

    pub(super) fn rename(&self, to: &Path, replace: bool, signals: Signals) -> io::Result<()> {
        let mut drafts = drafts();
        // Ctrl-C also ends whatever feeds a pipe, which looks like the end of the input.
        if (signals.arrived)() {
            remove_all_and_exit(drafts);
        }
        match drafts.remove(&self.0).ok_or(io::ErrorKind::NotFound)? {
            Temporary::File(file) if replace => Ok(file.persist(to)?),
            Temporary::File(file) => file.persist_noclobber(to).or_else(|failure| {
                // Some file systems have no way to rename only if the name is free.
                match to.symlink_metadata() {
                    Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
                    Err(_) => Ok(failure.path.persist(to)?),
                }
            }),
            // A rename replaces no folder but an empty one.
            Temporary::Folder(mut entries, folder) => fs::rename(&folder, to).map(|()| {
                entries.0.clear();
                _ = folder.keep();
            }),
        }
    }
}

fn watched_drafts(signals: Signals) -> io::Result<MutexGuard<'static, Drafts>> {
    static WATCH: Once = Once::new();
    let mut watching = Ok(());
    WATCH.call_once(|| watching = (signals.watch)(|| remove_all_and_exit(drafts())));
    watching.map(|()| drafts())
}

fn builder() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(DRAFT[0]).suffix(DRAFT[1]);
    builder
}
