//! Opening a model, and finding its tensors.

use std::collections::BTreeMap;
use std::path::{self, Path};
use std::{fmt, fs};

use anyhow::{Context, anyhow, ensure};
use globset::Glob;

use super::block::Block;
use super::catalog::{Catalog, check_stored_names};
use super::container::safetensors::describes_quantization;
use super::container::{Container, Stated};
use super::error::ReadErrorKind::{BadArgument, Damaged, NoSuchTensor, Refused};
use super::error::{ReadError, word};
use super::families::files::HASH_KEYS;
use super::families::tensors::split;
use super::findings::{Allowed, Finding, Patterns};
use super::globs::Globs;
use super::input::is_windows_device;
use super::layouts::Role;
use super::model::{Model, Scope};
use super::opened::{Need, Opened};
use super::place::{InFile, InTensor};
use super::tensor_view::{Contents, TensorView};
use super::text::{escape, shown_path};

/// An open model folder or file. Threads can share it.
///
/// It holds the headers, and no file stays open between reads. Reading a file that has changed
/// since the model was opened is an error.
pub struct Checkpoint {
    name: InFile,
    contents: Contents,
    catalog: Catalog,
    metadata: Option<BTreeMap<String, String>>,
    findings: Vec<Finding>,
}

/// How to open a [`Checkpoint`].
///
/// ```no_run
/// use lanecast::checkpoint::Checkpoint;
///
/// let model = Checkpoint::options().exclude("consolidated*").block(128, 128).open("model")?;
/// # Ok::<(), lanecast::checkpoint::ReadError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    exclude: Vec<String>,
    block: Option<[u64; 2]>,
    key: Option<String>,
    allowed: Allowed,
    needs_all_shards: bool,
}

impl OpenOptions {
    /// Leaves out a folder's files and subfolders whose path or name matches a glob. Each call adds
    /// one.
    #[must_use]
    pub fn exclude(mut self, glob: impl Into<String>) -> Self {
        self.exclude.push(glob.into());
        self
    }

    /// Gives the rows and the columns that share a scale, where no config says so. `usize::MAX` is a
    /// whole axis.
    #[must_use]
    pub fn block(self, rows: usize, columns: usize) -> Self {
        let extent = |extent| if extent == usize::MAX { Block::ALL } else { extent as u64 };
        Self { block: Some([rows, columns].map(extent)), ..self }
    }

    /// Names the entry of a PyTorch file that holds the weights, with dots between nested keys. An empty name
    /// takes all. Without it, a usual entry such as `state_dict` is taken if there is just one.
    #[must_use]
    pub fn key(self, name: impl Into<String>) -> Self {
        Self { key: Some(name.into()), ..self }
    }

    /// Reads a doubtful layout as the usual one, with a warning, instead of refusing it. A config with
    /// a key that is not known is an example.
    #[must_use]
    pub fn assume_layout(mut self, assume: bool) -> Self {
        self.allowed.assumed_layout = assume;
        self
    }

    /// Gives infinities, NaNs and zeros for values that the type cannot hold, instead of refusing the read.
    #[must_use]
    pub fn allow_overflow(mut self, allow: bool) -> Self {
        self.allowed.overflow = allow;
        self
    }

    /// Refuses a folder that lacks a numbered shard. Otherwise that is a warning, and the complete
    /// tensors can be read.
    #[must_use]
    pub fn require_all_shards(self, require: bool) -> Self {
        Self { needs_all_shards: require, ..self }
    }

    /// Does what [`Checkpoint::open`] does, with these options.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Checkpoint, ReadError> {
        let bad_argument = |cause| ReadError::new(BadArgument, cause);
        if self.block.is_some_and(|block| block.contains(&0)) {
            return Err(bad_argument(anyhow!("a block needs at least one row and one column")));
        }
        let globs = self.exclude.iter().map(|glob| Glob::new(glob)).collect::<Result<Vec<_>, _>>();
        let globs = globs.map_err(|cause| bad_argument(cause.into()))?;
        let exclude = Globs::new(Patterns::Exclude, &globs).map_err(bad_argument)?;
        let name = InFile(shown_path(path.as_ref()));
        let model = read_model(
            path.as_ref(),
            &name,
            Stated { key: self.key.clone(), ..Stated::default() },
            exclude,
        );
        let model = model.map_err(|cause| ReadError::new(Damaged, cause))?;
        let allowed = Allowed { missing_shards: !self.needs_all_shards, ..self.allowed };
        let checkpoint = Checkpoint::new(name, model, self.block.map(Block), allowed);
        checkpoint.map_err(|cause| ReadError::new(Refused, cause))
    }
}

fn read_model(
    path: &Path,
    name: &InFile,
    stated: Stated,
    mut exclude: Globs<'_>,
) -> anyhow::Result<Model> {
    let no_file = || anyhow!("is neither a file nor a folder").context(name.clone());
    ensure!(!is_windows_device(path), no_file());
    // The files are opened again for each read, and the working directory may change before that.
    let found = path::absolute(path).and_then(|path| Ok((fs::metadata(&path)?, path)));
    let (metadata, path) = found.context("cannot open").with_context(|| name.clone())?;
    let mut model = if metadata.is_dir() {
        Model::read_folder(
            &path,
            Scope::TopNetwork,
            stated,
            &mut exclude,
            &mut Globs::new(Patterns::KeepFile, &[])?,
        )?
    } else {
        ensure!(metadata.is_file(), no_file());
        Model::read_lone(&path, stated, Container::Safetensors)?
    };
    model.check_whole()?;
    model.findings.splice(..0, exclude.unmatched("file", &[]));
    Ok(model)
}

impl Checkpoint {
    /// Reads the headers and configs of a model folder, or of a file: safetensors, GGUF, .npz, or what `torch.save`
    /// writes. Nothing in a pickle is run.
    ///
    /// A subfolder counts only if an index at the top names a shard in it. A lone shard is read with
    /// the config and the shards beside it. What is wrong with the whole model is an error here, such as
    /// an unknown method of quantisation or a name that occurs twice. What is wrong with one module is
    /// an error when that module is read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Self::options().open(path)
    }

    /// The default options, to change before opening.
    pub fn options() -> OpenOptions {
        OpenOptions::default()
    }

    fn new(
        name: InFile,
        model: Model,
        block: Option<Block>,
        allowed: Allowed,
    ) -> anyhow::Result<Self> {
        check_stored_names(&model)?;
        let Opened { model, found, findings, .. } =
            Opened::new(model, Need::SomeValues, block, allowed)?;
        let is_plain = found.roles.iter().all(|&role| role == Role::Plain);
        let is_current = |(key, _): &(String, _)| {
            is_plain || !describes_quantization(key) && !HASH_KEYS.contains(&&**key)
        };
        let metadata = model.merged_metadata(0..model.own_files().len());
        let metadata = metadata.map(|it| it.members.into_iter().filter(is_current).collect());
        let catalog = Catalog::new(&model, &found)?;
        let contents = Contents::new(model, found, allowed);
        Ok(Self { name, contents, catalog, metadata, findings })
    }

    /// What is odd about the model, or has been assumed of it, as sentences.
    ///
    /// Nearly all are known once the model is open. One is added at the end when an 8-bit tensor is
    /// first read that has no scale but looks as if it had one.
    pub fn warnings(&self) -> Vec<String> {
        let findings = self.findings.iter().chain(self.contents.seemingly_scaled.get());
        findings.map(|finding| escape(&word(finding))).collect()
    }

    /// The `__metadata__` of all files, without what describes their quantisation. Where files
    /// disagree about a key, the first one counts. It is `None` if no file has any.
    pub fn metadata(&self) -> Option<&BTreeMap<String, String>> {
        self.metadata.as_ref()
    }

    /// Every tensor, in the order of the data, which is the fastest to read them in.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = TensorView<'_>> + Clone {
        self.catalog.entries.iter().map(|entry| TensorView::new(&self.contents, entry))
    }

    /// The tensor of this name.
    pub fn tensor(&self, name: &str) -> Result<TensorView<'_>, ReadError> {
        let entry = self.catalog.find(name).ok_or_else(|| self.explain_absence(name))?;
        Ok(TensorView::new(&self.contents, entry))
    }

    fn explain_absence(&self, name: &str) -> ReadError {
        let Contents { model, found, .. } = &self.contents;
        // A module in a layout that we do not know has its weight under some other name.
        let (module, leaf) = split(name);
        let mut refusals = found.refusals.iter().filter(|_| leaf == "weight");
        if let Some(refusal) =
            refusals.find(|it| split(model.tensors[it.tensor].name()).0 == module)
        {
            return ReadError::new(Refused, refusal.error(model));
        }
        let cause = if model.own_tensors().iter().any(|tensor| tensor.name() == name) {
            "it belongs to the quantisation, so the plain model has no such tensor"
        } else {
            "the model has no such tensor"
        };
        let cause = anyhow!(cause).context(InTensor(name.into())).context(self.name.clone());
        ReadError::new(NoSuchTensor, cause)
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Checkpoint");
        fields.field("path", &self.name.0).field("tensors", &self.tensors().len()).finish()
    }
}
