//! The temporary file or folder that becomes OUT, and that a failure or a signal removes.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use tempfile::{Builder, TempDir, TempPath};

use super::file::DiskFile;
use crate::checkpoint::access::Access;
use crate::checkpoint::findings::Kind;
use crate::checkpoint::model::paths::{DRAFT, without_case};
use crate::checkpoint::text::shown_path;

const SAME_NAME: &str = "this file system takes the name for that of another file of the model, probably because it ignores case";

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

impl Temporary {
    fn remove_entries(&self) {
        for path in self.entries.iter().rev() {
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // Closing waits for the disk, and a second signal may not, so the names go first.
        self.remove_entries();
        self.root = None;
        // Windows and NFS keep a folder until the files that were in it are closed.
        self.files.iter().for_each(|file| file.close());
        self.remove_entries();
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
    pub(super) fn file(
        parent: &Path,
        access: Access,
        signals: Signals,
    ) -> io::Result<(Self, Arc<DiskFile>)> {
        let mut drafts = watched_drafts(signals)?;
        let (file, root) = builder().make_in(parent, |path| access.create_file(path))?.into_parts();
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

    pub(super) fn create_folder(&self, relative: &Path, access: Access) -> anyhow::Result<()> {
        self.create(relative, |path, _| fs::create_dir(path).map(|()| access.restrict(path)))
    }

    pub(super) fn create_file(
        &self,
        relative: &Path,
        access: Access,
    ) -> anyhow::Result<Arc<DiskFile>> {
        self.create(relative, |path, files| {
            let file = Arc::new(DiskFile::new(access.create_file(path)?));
            files.push(Arc::clone(&file));
            Ok(file)
        })
    }

    /// Fails now, instead of in the middle of the work, if two names are one to the file system.
    pub(super) fn check_distinct<'p>(
        &self,
        files: impl Iterator<Item = &'p Path>,
    ) -> anyhow::Result<()> {
        let mut seen = HashMap::new();
        for file in files {
            let Some(twin) = seen.insert(without_case(file), file) else { continue };
            for name in [twin, file] {
                self.create_file(name, Access::OPEN).with_context(|| shown_path(name))?.close();
            }
            [twin, file].iter().try_for_each(|name| fs::remove_file(self.0.join(name)))?;
        }
        Ok(())
    }

    fn create<T>(
        &self,
        relative: &Path,
        create: impl FnOnce(&Path, &mut Vec<Arc<DiskFile>>) -> io::Result<T>,
    ) -> anyhow::Result<T> {
        let (mut drafts, path) = (drafts(), self.0.join(relative));
        let temporary = drafts.get_mut(&self.0).ok_or(io::Error::from(ErrorKind::NotFound))?;
        let created = create(&path, &mut temporary.files).map_err(|error| match error.kind() {
            // The draft was empty, and no name is planned twice.
            ErrorKind::AlreadyExists => Kind::NameClash.because(SAME_NAME).into(),
            _ => anyhow::Error::from(error),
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
                let was_removed = cfg!(windows) && replace && fs::remove_dir(to).is_ok();
                rename(folder.path(), to)
                    .inspect_err(|_| _ = was_removed.then(|| fs::create_dir(to)))?;
                temporary.entries.clear();
                _ = folder.keep();
                Ok(())
            }
        }
    }
}

/// On Windows, `TempPath::persist` would fail on a path of more than 260 characters.
fn rename_file(mut file: TempPath, to: &Path) -> io::Result<()> {
    rename(&file, to).map(|()| file.disable_cleanup(true))
}

/// On Windows a virus scanner opens each new file, which forbids the rename for a moment.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let mut pauses = (0..12).map(|step| Duration::from_millis(1 << step)).filter(|_| cfg!(windows));
    loop {
        match (fs::rename(from, to), pauses.next()) {
            (Err(_), Some(pause)) => thread::sleep(pause),
            (result, _) => return result,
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
