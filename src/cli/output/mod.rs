//! An OUT that appears whole or not at all: written beside its place, synced, and renamed.

mod draft;
mod signals;

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::args::OutputArgs;
use super::input::is_standard_stream;
use draft::Draft;

/// The buffered bytes of one output file, or of standard output.
pub(super) struct Writer {
    buffer: BufWriter<Box<dyn Write>>,
    to_sync: Option<File>,
    failure: String,
}

impl Writer {
    fn new(stream: impl Write + 'static, to_sync: Option<File>, failure: String) -> Self {
        Self { buffer: BufWriter::with_capacity(64 << 10, Box::new(stream)), to_sync, failure }
    }

    fn of_file(file: io::Result<File>, shown: &Path) -> Result<Self> {
        let failure = cannot_write(shown);
        let file = file.context(failure.clone())?;
        Ok(Self::new(file.try_clone().context(failure.clone())?, Some(file), failure))
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.write_all(bytes).with_context(|| self.failure.clone())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        let flushed = self.buffer.flush();
        flushed.and_then(|()| self.to_sync.as_ref().map_or(Ok(()), sync)).context(self.failure)
    }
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

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

enum Target {
    /// A dry run.
    Nowhere,
    StandardOutput,
    File(Draft, File),
    /// With the paths of all the folders in it.
    Folder(Draft, Vec<PathBuf>),
}

/// Dropping it before `commit` deletes all that was written.
pub(super) struct Output<'a> {
    args: &'a OutputArgs,
    target: Target,
}

impl<'a> Output<'a> {
    /// `folders` are those inside OUT, parents first, or `None` if OUT is a file. A dry run refuses
    /// what the real one would.
    pub(super) fn start(
        args: &'a OutputArgs,
        folders: Option<&[PathBuf]>,
        dry_run: bool,
    ) -> Result<Self> {
        let path = &args.path;
        if !is_standard_stream(path) {
            check_place(args, folders.is_some())?;
        }
        let target = match folders {
            _ if dry_run => Target::Nowhere,
            _ if is_standard_stream(path) => Target::StandardOutput,
            None => {
                let (draft, file) = Draft::file(parent(path)).context(cannot_write(path))?;
                Target::File(draft, file)
            }
            Some(folders) => {
                let draft = Draft::folder(parent(path)).context(cannot_write(path))?;
                for folder in folders {
                    let made = draft.create_inside(folder, |path| fs::create_dir(path));
                    made.context(cannot_write(&path.join(folder)))?;
                }
                Target::Folder(draft, folders.to_vec())
            }
        };
        Ok(Self { args, target })
    }

    pub(super) fn is_dry_run(&self) -> bool {
        matches!(self.target, Target::Nowhere)
    }

    /// `relative` matters only in a folder.
    pub(super) fn writer(&self, relative: &Path) -> Result<Writer> {
        match &self.target {
            Target::Nowhere => Ok(Writer::new(io::sink(), None, String::new())),
            Target::StandardOutput => {
                Ok(Writer::new(io::stdout(), None, "cannot write standard output".into()))
            }
            Target::File(_, file) => Writer::of_file(file.try_clone(), &self.args.path),
            Target::Folder(draft, _) => {
                let file = draft.create_inside(relative, |path| File::create_new(path));
                Writer::of_file(file, &self.args.path.join(relative))
            }
        }
    }

    /// Every `Writer` must have finished.
    pub(super) fn commit(self) -> Result<()> {
        let path = &self.args.path;
        let draft = match self.target {
            Target::Nowhere | Target::StandardOutput => return Ok(()),
            Target::File(draft, _) => draft,
            Target::Folder(draft, folders) => {
                folders.iter().for_each(|folder| sync_folder(&draft.path().join(folder)));
                sync_folder(draft.path());
                draft
            }
        };
        draft.rename(path, self.args.force).context(cannot_write(path))?;
        sync_folder(parent(path));
        Ok(())
    }
}

/// Refuses now whatever would make the final rename fail, or destroy something.
fn check_place(args: &OutputArgs, is_folder: bool) -> Result<()> {
    let (path, shown) = (&args.path, args.path.display());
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
    ensure!(args.force || present.is_none(), "{shown} already exists; use --force to replace it");
    Ok(())
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a folder's entries durable, on the systems that can.
fn sync_folder(path: &Path) {
    _ = File::open(path).and_then(|folder| folder.sync_all());
}
