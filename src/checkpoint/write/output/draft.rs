//! The temporary file or folder that becomes OUT, and that a failure or a signal removes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use tempfile::{Builder, TempDir, TempPath};

use super::file::DiskFile;
use crate::checkpoint::model::paths::DRAFT;

const SAME_NAME: &str = "this file system takes the name for that of another file of the model, \
    probably because it ignores case; --exclude one of the two";

/// How to learn of the signals that end the process.
#[derive(Clone, Copy)]
pub(crate) struct Signals {
    /// Called once, with the function that a signal is to run.
    pub(crate) watch: fn(fn()) -> io::Result<()>,
    pub(crate) arrived: fn() -> bool,
}

enum Root {
    File(TempPath),
    Folder(TempDir),
}

/// Dropping this closes the draft's files and removes the draft.
struct Temporary {
    files: Vec<Arc<DiskFile>>,
    /// A folder and all that was made in it, parents first. Removing them by name takes no file
    /// descriptor, so it works when the run has failed for lack of those.
    entries: Vec<PathBuf>,
    root: Option<Root>,
}

impl Drop for Temporary {
    fn drop(&mut self) {
        self.files.iter().for_each(|file| file.close());
        for path in self.entries.iter().rev() {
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
    pub(super) fn file(parent: &Path, signals: Signals) -> io::Result<(Self, Arc<DiskFile>)> {
        let mut drafts = watched_drafts(signals)?;
        // `File::create_new` takes its permissions from the umask; a temporary file's are private.
        let (file, root) = builder().make_in(parent, |path| File::create_new(path))?.into_parts();
        let (file, path) = (Arc::new(DiskFile::new(file)), root.to_path_buf());
        let (files, root) = (vec![Arc::clone(&file)], Some(Root::File(root)));
        drafts.insert(path.clone(), Temporary { files, entries: Vec::new(), root });
        Ok((Self(path), file))
    }

    pub(super) fn folder(parent: &Path, signals: Signals) -> io::Result<Self> {
        let mut drafts = watched_drafts(signals)?;
        let root = builder().tempdir_in(parent)?;
        let path = root.path().to_owned();
        let (entries, root) = (vec![path.clone()], Some(Root::Folder(root)));
        drafts.insert(path.clone(), Temporary { files: Vec::new(), entries, root });
        Ok(Self(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn create_folder(&self, relative: &Path) -> io::Result<()> {
        self.create(relative, |path, _| fs::create_dir(path))
    }

    pub(super) fn create_file(&self, relative: &Path) -> io::Result<Arc<DiskFile>> {
        self.create(relative, |path, files| {
            let file = Arc::new(DiskFile::new(File::create_new(path)?));
            files.push(Arc::clone(&file));
            Ok(file)
        })
    }

    fn create<T>(
        &self,
        relative: &Path,
        create: impl FnOnce(&Path, &mut Vec<Arc<DiskFile>>) -> io::Result<T>,
    ) -> io::Result<T> {
        let (mut drafts, path) = (drafts(), self.0.join(relative));
        let temporary = drafts.get_mut(&self.0).ok_or(ErrorKind::NotFound)?;
        let created = create(&path, &mut temporary.files).map_err(|error| match error.kind() {
            // The draft was empty, and no name is planned twice.
            ErrorKind::AlreadyExists => io::Error::other(SAME_NAME),
            _ => error,
        })?;
        temporary.entries.push(path);
        Ok(created)
    }

    pub(super) fn rename(&self, to: &Path, replace: bool, signals: Signals) -> io::Result<()> {
        let mut drafts = drafts();
        // Ctrl-C also ends whatever feeds a pipe, which looks like the end of the input.
        if (signals.arrived)() {
            remove_all_and_exit(drafts);
        }
        let mut temporary = drafts.remove(&self.0).ok_or(ErrorKind::NotFound)?;
        match temporary.root.take().ok_or(ErrorKind::NotFound)? {
            Root::File(file) if replace => rename_file(file, to),
            Root::File(file) => file.persist_noclobber(to).or_else(|failure| {
                // Some file systems have no way to rename only if the name is free.
                match to.symlink_metadata() {
                    Ok(_) => Err(ErrorKind::AlreadyExists.into()),
                    Err(_) => rename_file(failure.path, to),
                }
            }),
            Root::Folder(folder) => {
                // A rename replaces an empty folder on Unix, but on few of Windows's file systems.
                if cfg!(windows) && replace {
                    _ = fs::remove_dir(to);
                }
                fs::rename(&folder, to)?;
                temporary.entries.clear();
                _ = folder.keep();
                Ok(())
            }
        }
    }
}

/// On Windows, `TempPath::persist` would fail on a path of more than 260 characters.
fn rename_file(mut file: TempPath, to: &Path) -> io::Result<()> {
    fs::rename(&file, to).map(|()| file.disable_cleanup(true))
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
