//! An OUT that appears whole or not at all: written beside its place, synced, and renamed.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use tempfile::{Builder, TempDir, TempPath};

use crate::cli::args::Paths;
use crate::cli::input::is_standard_stream;

/// The buffered bytes of one output file, or of standard output.
pub(crate) struct Writer {
    buffer: BufWriter<Box<dyn Write>>,
    to_sync: Option<File>,
    failure: String,
}

impl Writer {
    fn new(stream: Box<dyn Write>, to_sync: Option<File>, failure: String) -> Self {
        Self { buffer: BufWriter::with_capacity(64 << 10, stream), to_sync, failure }
    }

    fn of_file(file: io::Result<File>, shown: &Path) -> Result<Self> {
        let failure = cannot_write(shown);
        let file = file.context(failure.clone())?;
        Ok(Self::new(Box::new(file.try_clone()?), Some(file), failure))
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.write_all(bytes).with_context(|| self.failure.clone())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        let flushed = self.buffer.flush();
        flushed
            .and_then(|()| self.to_sync.as_ref().map_or(Ok(()), File::sync_all))
            .context(self.failure)
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

enum Draft {
    StandardOutput,
    File(TempPath),
    Folder(TempDir),
}

/// The unfinished output. It lives here so that a signal can delete it.
static DRAFT: Mutex<Option<Draft>> = Mutex::new(None);

fn replace_draft(draft: Option<Draft>) -> Option<Draft> {
    DRAFT.lock().ok().and_then(|mut slot| std::mem::replace(&mut slot, draft))
}

/// Dropping it before `commit` deletes all that was written.
pub(crate) struct Output<'a> {
    paths: &'a Paths,
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        replace_draft(None);
    }
}

impl<'a> Output<'a> {
    pub(crate) fn file(paths: &'a Paths) -> Result<(Self, Writer)> {
        let path = &paths.output;
        if is_standard_stream(path) {
            let writer =
                Writer::new(Box::new(io::stdout()), None, "cannot write standard output".into());
            return Ok((Self::start(paths, Draft::StandardOutput), writer));
        }
        // Renaming over /dev/null or /dev/stdout would destroy it.
        let special =
            path.exists() && !path.is_file() || parent(path) == "/dev" && path.is_symlink();
        ensure!(!path.is_dir(), "{} is a folder; OUT must name a file", path.display());
        ensure!(!special, "{} is not a regular file; use - for standard output", path.display());
        check_free(paths)?;

        // `File::create_new` takes its permissions from the umask; a temporary file's are private.
        let draft = builder().make_in(parent(path), |path| File::create_new(path));
        let (file, draft) = draft.context(cannot_write(path))?.into_parts();
        Ok((Self::start(paths, Draft::File(draft)), Writer::of_file(Ok(file), path)?))
    }

    pub(crate) fn folder(paths: &'a Paths) -> Result<(Self, Folder)> {
        let path = &paths.output;
        ensure!(
            path.file_name().is_some(),
            "{} cannot be replaced; name a new folder",
            path.display()
        );
        // Without a trailing slash, which would follow a link.
        if let Ok(metadata) = path.components().as_path().symlink_metadata() {
            ensure!(metadata.is_dir(), "{} exists and is not a folder", path.display());
            let empty = path.read_dir().context(cannot_write(path))?.next().is_none();
            ensure!(empty, "{} is a folder with content, which is never replaced", path.display());
        }
        check_free(paths)?;

        let draft = builder().tempdir_in(parent(path)).context(cannot_write(path))?;
        let folder = Folder { draft: draft.path().to_owned(), shown: path.clone() };
        Ok((Self::start(paths, Draft::Folder(draft)), folder))
    }

    fn start(paths: &'a Paths, draft: Draft) -> Self {
        replace_draft(Some(draft));
        // This fails if one of the signals is ignored, as under nohup. Overriding that would be worse
        // than a leftover draft.
        _ = ctrlc::try_set_handler(|| {
            // The lock stays held, so that `commit` cannot take a half-deleted draft.
            let mut slot = DRAFT.lock();
            if let Ok(draft) = &mut slot {
                **draft = None;
            }
            std::process::exit(130);
        });
        Self { paths }
    }

    /// Every `Writer` must have finished.
    pub(crate) fn commit(self) -> Result<()> {
        let path = &self.paths.output;
        match replace_draft(None).context("interrupted")? {
            Draft::StandardOutput => return Ok(()),
            Draft::File(draft) if self.paths.force => {
                draft.persist(path).map_err(|failure| failure.error)
            }
            Draft::File(draft) => draft.persist_noclobber(path).map_err(|failure| failure.error),
            // A rename replaces no folder but an empty one.
            Draft::Folder(draft) => fs::rename(&draft, path).map(|()| _ = draft.keep()),
        }
        .context(cannot_write(path))?;
        sync_folder(parent(path));
        Ok(())
    }
}

/// The inside of an unfinished output folder.
pub(crate) struct Folder {
    draft: PathBuf,
    shown: PathBuf,
}

impl Folder {
    pub(crate) fn create_folder(&self, relative: &Path) -> Result<()> {
        fs::create_dir(self.draft.join(relative)).context(cannot_write(&self.shown.join(relative)))
    }

    pub(crate) fn create_file(&self, relative: &Path) -> Result<Writer> {
        Writer::of_file(File::create_new(self.draft.join(relative)), &self.shown.join(relative))
    }

    pub(crate) fn sync(&self, relative: &Path) {
        sync_folder(&self.draft.join(relative));
    }
}

fn check_free(paths: &Paths) -> Result<()> {
    if !paths.force && paths.output.symlink_metadata().is_ok() {
        bail!("{} already exists; use --force to replace it", paths.output.display());
    }
    Ok(())
}

fn builder() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".lanecast-").suffix(".tmp");
    builder
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a folder's entries durable, on the systems that can.
fn sync_folder(path: &Path) {
    _ = File::open(path).and_then(|folder| folder.sync_all());
}
