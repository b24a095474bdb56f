//! An OUT that appears whole or not at all: written beside its place, synced, and renamed.

mod draft;
mod file;
mod writer;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::checkpoint::input::is_standard_stream;
use crate::checkpoint::model::paths::parent;
use draft::Draft;
pub(crate) use draft::Signals;
use file::Medium;
pub(crate) use file::OutputFile;
pub(crate) use writer::Writer;

#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub(crate) path: &'a Path,
    /// It may exist already.
    pub(crate) replace: bool,
    pub(crate) signals: Signals,
}

fn on_disk(file: io::Result<File>, shown: &Path) -> Result<OutputFile> {
    let failure = cannot_write(shown);
    let medium = Medium::Disk(file.context(failure.clone())?, Default::default());
    Ok(OutputFile { medium, failure })
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Where the bytes go until the output is whole.
enum Stage {
    /// A dry run.
    Nowhere,
    StandardOutput,
    File(Draft, File),
    /// With the paths of all the folders in it.
    Folder(Draft, Vec<PathBuf>),
}

/// Dropping it before `commit` deletes all that was written.
pub(crate) struct Output<'a> {
    destination: Destination<'a>,
    stage: Stage,
}

impl<'a> Output<'a> {
    /// `folders` are those inside OUT, parents first, or `None` if OUT is a file. A dry run refuses
    /// what the real one would.
    pub(crate) fn start(
        destination: Destination<'a>,
        folders: Option<&[PathBuf]>,
        dry_run: bool,
    ) -> Result<Self> {
        let path = destination.path;
        if !is_standard_stream(path) {
            check_place(destination, folders.is_some())?;
        }
        let stage = match folders {
            _ if is_standard_stream(path) => Stage::StandardOutput,
            None => {
                let (draft, file) =
                    Draft::file(parent(path), destination.signals).context(cannot_write(path))?;
                Stage::File(draft, file)
            }
            Some(folders) => {
                let draft =
                    Draft::folder(parent(path), destination.signals).context(cannot_write(path))?;
                for folder in folders {
                    let made = draft.create_inside(folder, |path| fs::create_dir(path));
                    made.context(cannot_write(&path.join(folder)))?;
                }
                Stage::Folder(draft, folders.to_vec())
            }
        };
        // Only making the draft shows that it can be made.
        Ok(Self { destination, stage: if dry_run { Stage::Nowhere } else { stage } })
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        matches!(self.stage, Stage::Nowhere)
    }

    /// It takes its bytes only from the first to the last.
    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.stage, Stage::StandardOutput)
    }

    /// `relative` matters only in a folder.
    pub(crate) fn create(&self, relative: &Path) -> Result<OutputFile> {
        match &self.stage {
            Stage::Nowhere => Ok(OutputFile { medium: Medium::Nowhere, failure: String::new() }),
            Stage::StandardOutput => Ok(OutputFile {
                medium: Medium::StandardOutput(Default::default()),
                failure: "cannot write standard output".into(),
            }),
            Stage::File(_, file) => on_disk(file.try_clone(), self.destination.path),
            Stage::Folder(draft, _) => {
                let file = draft.create_inside(relative, |path| File::create_new(path));
                on_disk(file, &self.destination.path.join(relative))
            }
        }
    }

    /// Every `OutputFile` must have finished.
    pub(crate) fn commit(self) -> Result<()> {
        let path = self.destination.path;
        let draft = match self.stage {
            Stage::Nowhere | Stage::StandardOutput => return Ok(()),
            Stage::File(draft, _) => draft,
            Stage::Folder(draft, folders) => {
                folders.iter().for_each(|folder| sync_folder(&draft.path().join(folder)));
                sync_folder(draft.path());
                draft
            }
        };
        draft
            .rename(path, self.destination.replace, self.destination.signals)
            .context(cannot_write(path))?;
        sync_folder(parent(path));
        Ok(())
    }
}

/// Refuses now whatever would make the final rename fail, or destroy something.
fn check_place(destination: Destination<'_>, is_folder: bool) -> Result<()> {
    let (path, shown) = (destination.path, destination.path.display());
    // Without a trailing slash, which would follow a link.
    let present = match path.components().as_path().symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound && parent(path).is_dir() => None,
        found => Some(found.context(cannot_write(path))?),
    };
    let written = path.to_string_lossy();
    let ends_in_name =
        |text: &str| path.file_name().is_some_and(|name| text.ends_with(&*name.to_string_lossy()));
    if is_folder {
        let named = ends_in_name(written.trim_end_matches(std::path::is_separator));
        ensure!(named, "{shown} cannot be replaced; name a new folder");
        if let Some(metadata) = &present {
            ensure!(metadata.is_dir(), "{shown} exists and is not a folder");
            let empty = path.read_dir().context(cannot_write(path))?.next().is_none();
            ensure!(empty, "{shown} is a folder with content, which is never replaced");
        }
    } else {
        // Renaming over /dev/null or /dev/stdout would destroy it.
        let special = path.exists() && !path.is_file()
            || parent(path) == Path::new("/dev") && path.is_symlink();
        ensure!(!path.is_dir(), "{shown} is a folder; OUT must name a file");
        ensure!(ends_in_name(&written), "'{shown}' does not end in a name; OUT must name a file");
        ensure!(!special, "{shown} is not a regular file; use - for standard output");
    }
    #[cfg(target_os = "linux")]
    ensure!(
        !is_mount_point(path),
        "{shown} is a mount point, which cannot be replaced; name a path within it"
    );
    ensure!(
        destination.replace || present.is_none(),
        "{shown} already exists; use --force to replace it"
    );
    Ok(())
}

#[cfg(target_os = "linux")]
fn is_mount_point(path: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
        .is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Makes a folder's entries durable, on the systems that can.
fn sync_folder(path: &Path) {
    _ = File::open(path).and_then(|folder| folder.sync_all());
}
