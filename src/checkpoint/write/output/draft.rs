//! The temporary file or folder that becomes OUT, and that a failure or a signal removes.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use tempfile::Builder;

use super::file::DiskFile;
use crate::checkpoint::access::Access;
use crate::checkpoint::findings::Kind;
use crate::checkpoint::model::paths::DRAFT;

const SAME_NAME: &str = "this file system takes the name for that of another file of the model, probably because it ignores case";

/// How to learn of the signals that end the process.
#[derive(Clone, Copy)]
pub(crate) struct Signals {
    /// Called once, with the function that a signal is to run.
    pub(crate) watch: fn(fn()) -> io::Result<()>,
    pub(crate) arrived: fn() -> bool,
}

/// Dropping this closes the draft's files and removes the draft.
struct Temporary {
    files: Vec<Arc<DiskFile>>,
    /// A file, or a folder and all that was made in it, parents first. Removing them by name takes no file
    /// descriptor, so it works when the run has failed for lack of those.
    entries: Vec<PathBuf>,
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
        let (file, path) = builder().make_in(parent, |path| access.create_file(path))?.into_parts();
        let (file, path) = (Arc::new(DiskFile::new(file)), path.to_path_buf());
        drafts.insert(
            path.clone(),
            Temporary { files: vec![Arc::clone(&file)], entries: vec![path.clone()] },
        );
        Ok((Self(path), file))
    }

    pub(super) fn folder(parent: &Path, signals: Signals) -> io::Result<Self> {
        let mut drafts = watched_drafts(signals)?;
        let path = builder().tempdir_in(parent)?.keep();
        drafts.insert(path.clone(), Temporary { files: Vec::new(), entries: vec![path.clone()] });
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

    /// Moves the draft, or each of its files, from the first path to the second. It is finished, so it is kept even if this fails.
    pub(super) fn rename(
        &self,
        moves: &[[PathBuf; 2]],
        replace: bool,
        signals: Signals,
    ) -> io::Result<()> {
        let mut drafts = drafts();
        // Ctrl-C also ends whatever feeds a pipe, which looks like the end of the input.
        if (signals.arrived)() {
            remove_all_and_exit(drafts);
        }
        drafts.get_mut(&self.0).ok_or(ErrorKind::NotFound)?.entries.clear();
        for [from, to] in moves {
            match to.symlink_metadata() {
                Ok(_) if !replace => return Err(ErrorKind::AlreadyExists.into()),
                // Windows renames over no folder, even an empty one.
                Ok(old) if old.is_dir() && cfg!(windows) => fs::remove_dir(to)?,
                _ => {}
            }
            fs::rename(from, to)?;
        }
        _ = fs::remove_dir(&self.0);
        Ok(())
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
    builder.prefix(DRAFT[0]).suffix(DRAFT[1]).disable_cleanup(true);
    builder
}
