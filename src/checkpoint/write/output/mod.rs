//! An OUT that appears whole or not at all: written beside its place, synced, and renamed.

mod draft;
mod file;
mod writer;

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::checkpoint::access::Access;
use crate::checkpoint::input::{is_standard_stream, is_windows_device};
use crate::checkpoint::model::paths::parent;
use crate::checkpoint::text::shown_path;
use draft::Draft;
pub(crate) use draft::Signals;
pub(crate) use file::OutputFile;
use file::{DiskFile, Medium};
pub(crate) use writer::Writer;

#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub(crate) path: &'a Path,
    /// The path may exist already.
    pub(crate) replace: bool,
    pub(crate) signals: Signals,
}

/// What OUT is.
pub(crate) enum Shape<'a> {
    File(Access),
    /// A set of files with these names, which lie where OUT would.
    Files(Vec<PathBuf>),
    /// The paths lie within it, and parents come first. Each folder has a namesake in the `source`.
    Folder {
        source: &'a Path,
        folders: Vec<PathBuf>,
    },
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", shown_path(path))
}

/// Where the bytes go until the output is whole.
enum Stage {
    /// A dry run writes nothing.
    Nowhere,
    StandardOutput,
    File(Draft, Arc<DiskFile>),
    /// The draft is a folder that holds files of these names.
    Files(Draft, Vec<PathBuf>),
    /// Holds the paths of all the folders in the draft.
    Folder(Draft, Vec<PathBuf>),
}

/// Dropping an output before `commit` deletes all that was written.
pub(crate) struct Output<'a> {
    destination: Destination<'a>,
    stage: Stage,
}

impl<'a> Output<'a> {
    /// A dry run refuses what the real run would.
    pub(crate) fn start(
        destination: Destination<'a>,
        shape: Shape<'_>,
        dry_run: bool,
    ) -> Result<Self> {
        let Destination { path, signals, .. } = destination;
        if let Shape::Files(names) = &shape {
            names.iter().try_for_each(|name| {
                check_place(Destination { path: &path.with_file_name(name), ..destination }, false)
            })?;
        } else if !is_standard_stream(path) {
            check_place(destination, matches!(shape, Shape::Folder { .. }))?;
        }
        let stage = match shape {
            _ if is_standard_stream(path) => Stage::StandardOutput,
            Shape::File(access) => {
                let (draft, file) =
                    Draft::file(parent(path), access, signals).context(cannot_write(path))?;
                Stage::File(draft, file)
            }
            Shape::Files(names) => Stage::Files(
                Draft::folder(parent(path), signals).context(cannot_write(path))?,
                names,
            ),
            Shape::Folder { source, folders } => {
                let access = |folder: &Path| {
                    let source = source.join(folder);
                    anyhow::Ok(Access::of(&source.metadata().with_context(|| shown_path(&source))?))
                };
                let draft = Draft::folder(parent(path), signals).context(cannot_write(path))?;
                access(Path::new(""))?.restrict(draft.path());
                for folder in &folders {
                    draft
                        .create_folder(folder, access(folder)?)
                        .context(cannot_write(&path.join(folder)))?;
                }
                Stage::Folder(draft, folders)
            }
        };
        // Only making the draft shows that it can be made.
        Ok(Self { destination, stage: if dry_run { Stage::Nowhere } else { stage } })
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        matches!(self.stage, Stage::Nowhere)
    }

    /// A stream takes its bytes only in order, from the first to the last.
    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.stage, Stage::StandardOutput)
    }

    /// The arguments matter only if there are several files.
    pub(crate) fn create(&self, relative: &Path, access: Access) -> Result<OutputFile> {
        match &self.stage {
            Stage::Nowhere => Ok(OutputFile { medium: Medium::Nowhere, failure: String::new() }),
            Stage::StandardOutput => Ok(OutputFile {
                medium: Medium::StandardOutput(Default::default()),
                failure: "cannot write standard output".into(),
            }),
            Stage::File(_, file) => Ok(OutputFile {
                medium: Medium::Disk(Arc::clone(file)),
                failure: cannot_write(self.destination.path),
            }),
            Stage::Files(draft, _) | Stage::Folder(draft, _) => {
                let path = self.destination.path;
                let failure = cannot_write(&if let Stage::Files(..) = self.stage {
                    path.with_file_name(relative)
                } else {
                    path.join(relative)
                });
                let file = draft.create_file(relative, access).context(failure.clone())?;
                Ok(OutputFile { medium: Medium::Disk(file), failure })
            }
        }
    }

    /// For a lone file with this content.
    pub(crate) fn commit_with(self, content: &[u8]) -> Result<()> {
        let file = self.create(Path::new(""), Access::OPEN)?;
        file.write_at(0, content).and_then(|()| file.finish()).and_then(|()| self.commit())
    }

    /// Every `OutputFile` must have finished.
    pub(crate) fn commit(self) -> Result<()> {
        let path = self.destination.path;
        let whole = |draft: &Draft| vec![[draft.path(), path].map(Path::to_owned)];
        let (moves, draft) = match self.stage {
            Stage::Nowhere | Stage::StandardOutput => return Ok(()),
            Stage::File(draft, _) => (whole(&draft), draft),
            // The first file stands for the set, so it comes last.
            Stage::Files(draft, names) => (
                names
                    .iter()
                    .rev()
                    .map(|name| [draft.path().join(name), path.with_file_name(name)])
                    .collect(),
                draft,
            ),
            Stage::Folder(draft, folders) => {
                folders.iter().for_each(|folder| sync_folder(&draft.path().join(folder)));
                sync_folder(draft.path());
                (whole(&draft), draft)
            }
        };
        let kept = || {
            format!(
                "{}, so the finished output is kept as {}",
                cannot_write(path),
                shown_path(draft.path())
            )
        };
        draft
            .rename(&moves, self.destination.replace, self.destination.signals)
            .with_context(kept)?;
        sync_folder(parent(path));
        Ok(())
    }
}

/// Refuses now what the final rename would destroy, and the usual causes of its failure.
fn check_place(destination: Destination<'_>, is_folder: bool) -> Result<()> {
    let (path, shown) = (destination.path, shown_path(destination.path));
    let no_file = format!("{shown} is not a regular file; use - for standard output");
    ensure!(!is_windows_device(path), no_file);
    // `components` drops a trailing slash, which would make the system follow a link.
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
            // The entry is named because it may be hidden, as Finder's `.DS_Store` is.
            if let Some(entry) = path.read_dir().context(cannot_write(path))?.next() {
                let name = entry.context(cannot_write(path))?.file_name();
                bail!(
                    "{shown} is a folder with content, which is never replaced; it holds {}",
                    name.display()
                );
            }
        }
    } else {
        // Renaming over /dev/null or /dev/stdout would destroy it.
        let special = path.exists() && !path.is_file()
            || parent(path) == Path::new("/dev") && path.is_symlink();
        ensure!(!path.is_dir(), "{shown} is a folder; OUT must name a file");
        ensure!(ends_in_name(&written), "'{shown}' does not end in a name; OUT must name a file");
        ensure!(!special, no_file);
    }
    ensure!(
        destination.replace || present.is_none(),
        "{shown} already exists; use --force to replace it"
    );
    Ok(())
}

/// Makes a folder's entries durable, on the systems that can.
fn sync_folder(path: &Path) {
    _ = File::open(path).and_then(|folder| folder.sync_all());
}
