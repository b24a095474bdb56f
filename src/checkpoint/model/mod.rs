//! A model: its files, and the tensors that their headers list.

mod completeness;
mod folder;
mod listing;
pub(crate) mod paths;
mod split;
mod surroundings;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::container::gguf::GgufHeader;
use super::container::{Container, Inventory, Parsed, Stated, npy, safetensors};
use super::findings::{Finding, Kind, Patterns};
use super::input::{self, Input};
use super::json::config::{Config, ConfigFile};
use super::json::index;
use super::place::{InFile, InTensor};
use super::source::{Sources, Store};
use super::tensor::{Storage, Tensor};
pub(crate) use listing::Scope;

/// A lone file or a folder, and the tensors in it.
#[derive(Default)]
pub(crate) struct Model {
    /// A lone file comes first. After it stand the files around it that it needs to be understood.
    pub(crate) files: Vec<File>,
    /// What the user says of them.
    stated: Stated,
    /// The subfolders, parents first, or `None` for a lone file.
    pub(crate) folders: Option<Vec<PathBuf>>,
    /// The tensors are sorted by file, and then in the order of that file's header.
    pub(crate) tensors: Vec<Tensor>,
    /// What was odd about the files.
    pub(crate) findings: Vec<Finding>,
    /// The tensors that an index names and no shard holds, each after the index's file.
    pub(crate) absent: Vec<(usize, Box<str>)>,
    /// For each network that may have scales which are not among these tensors, what suggests that.
    pub(crate) unseen_scales: HashMap<PathBuf, String>,
    /// Only a lone file's own name suggests that, so its values must too.
    pub(crate) is_stray_shard: bool,
}

pub(crate) struct File {
    /// What messages and JSON call it.
    pub(crate) name: String,
    /// The path within the model's folder, which is empty for a lone file.
    pub(crate) relative: PathBuf,
    /// The folder whose config describes it. Files with the same one belong to one network.
    network: PathBuf,
    pub(crate) input: Input,
    pub(crate) content: Content,
    /// This is `Raw` for a file that holds no tensors.
    pub(crate) container: Container,
    pub(crate) sources: Sources,
    /// All its bytes, for a step that copies them.
    pub(crate) whole: Tensor,
    /// The user wants it copied unchanged.
    pub(crate) is_kept: bool,
}

/// What a file is, and all that is needed beside its tensors to write it again.
pub(crate) enum Content {
    /// Its tensors have names, and are written as safetensors.
    Shard(safetensors::ShardHeader),
    Gguf(GgufHeader),
    Npy(npy::NpyHeader),
    Raw,
    Index(index::Index),
    Config(Config),
    /// Any other file in a folder. Its bytes are no tensor of the model.
    Other,
}

#[derive(Default)]
pub(crate) struct MergedMetadata {
    /// Every key, with its first value.
    pub(crate) members: Vec<(String, String)>,
    /// The keys that have other values too.
    pub(crate) disputed: BTreeSet<String>,
}

impl File {
    /// The folder that it lies in, or that of an index above which names a shard beside it.
    pub(crate) fn network(&self) -> &Path {
        &self.network
    }

    /// The last part of its path.
    pub(crate) fn own_name(&self) -> Cow<'_, str> {
        Path::new(&self.name).file_name().unwrap_or_default().to_string_lossy()
    }

    pub(crate) fn without_shard_number(&self) -> (String, Option<usize>) {
        paths::without_shard_number(Path::new(&self.name))
    }

    pub(crate) fn context(&self) -> InFile {
        InFile(self.name.clone())
    }
}

impl Model {
    /// Unless the user names its container, the file's name or content tells. `usual` is the last resort.
    pub(crate) fn read_lone(path: &Path, stated: Stated, usual: Container) -> Result<Self> {
        let (name, mut model) = (input::name(path), Self { stated, ..Self::default() });
        let read = Input::new(path).and_then(|input| {
            let container = match model.stated.container {
                Some(container) => container,
                None => Container::by_content(&input.open()?.peek()?).unwrap_or(
                    match Container::by_extension(path) {
                        named @ Container::Safetensors => named,
                        named @ Container::Npy if usual == Container::Raw => named,
                        Container::Raw | Container::Npy => usual,
                        named => {
                            if model.stated.dtype.is_none() {
                                named
                            } else {
                                usual
                            }
                        }
                    },
                ),
            };
            model.read_weights(input, container, name.clone(), Path::new(""))
        });
        model.files.push(read.context(InFile(name))?);
        if matches!(model.files[0].content, Content::Shard(_)) {
            model.add_surroundings(path)?;
        }
        model.add_splits(path)?;
        model.check_key();
        Ok(model)
    }

    /// Lists the tensors of the next of the model's files.
    fn read_weights(
        &mut self,
        input: Input,
        container: Container,
        name: String,
        relative: &Path,
    ) -> Result<File> {
        let (sources, findings) = Default::default();
        let mut found =
            Inventory { file: self.files.len(), tensors: &mut self.tensors, sources, findings };
        let handle = input.open()?;
        let content = match container.read(&handle, &self.stated, &mut found)? {
            Parsed::Shard(header) => Content::Shard(header),
            Parsed::Gguf(header) => Content::Gguf(header),
            Parsed::Npy(header) => Content::Npy(header),
            Parsed::Raw => Content::Raw,
        };
        handle.check_unchanged()?;
        let Inventory { sources, findings, .. } = found;
        self.findings.extend(
            findings
                .into_iter()
                .map(|Finding { kind, cause }| kind.because(format!("{name}: {cause}"))),
        );
        Ok(File { container, sources, ..self.next_file(input, content, name, relative) })
    }

    fn next_file(&self, input: Input, content: Content, name: String, relative: &Path) -> File {
        let whole = Tensor::whole(self.files.len(), input.len(), Storage::Untyped);
        let (relative, network) = (relative.to_owned(), paths::folder_of(relative).to_owned());
        File {
            name,
            relative,
            network,
            input,
            content,
            container: Container::Raw,
            sources: Sources::default(),
            whole,
            is_kept: false,
        }
    }

    fn check_key(&mut self) {
        let is_chosen = |file: &File| matches!(&file.content, Content::Shard(header) if header.choice.is_some());
        if self.stated.key.as_ref().is_some_and(|key| !key.is_empty())
            && !self.files.iter().any(is_chosen)
        {
            self.findings.push(
                Kind::Unmatched(Patterns::Key)
                    .because("is ignored, since it is only for PyTorch's files"),
            );
        }
    }

    /// Gives the one array of a .npy file or of raw data the shape and the bytes that it has in other containers.
    pub(crate) fn straighten(&mut self) -> Result<()> {
        let (Some(file), Some(tensor)) = (self.files.first_mut(), self.tensors.first_mut()) else {
            return Ok(());
        };
        let context = file.context();
        match &file.content {
            Content::Npy(header) => {
                let (storage, _, source) = header
                    .as_in_safetensors(tensor, Store::Plain { offset: 0 })
                    .context(context)?;
                (tensor.bytes, tensor.storage) =
                    (file.sources.add(0, tensor.bytes.len.unwrap_or(0), source)?, storage);
            }
            Content::Raw => {
                let len = tensor
                    .bytes
                    .len
                    .context("a header needs the length of the data; save it to a file first")
                    .context(context)?;
                tensor.shape = Some([len / tensor.storage.width() as u64].into());
            }
            _ => {}
        }
        Ok(())
    }

    /// No result counts until this has succeeded, even one that needed only a lone file's header.
    pub(crate) fn check_whole(&self) -> Result<()> {
        let lone = self.files.first().filter(|_| self.folders.is_none());
        lone.map_or(Ok(()), |file| file.input.check_whole().with_context(|| file.context()))
    }

    /// The header of its first file, if it is a GGUF.
    pub(crate) fn gguf(&self) -> Option<&GgufHeader> {
        if let Content::Gguf(header) = &self.files.first()?.content { Some(header) } else { None }
    }

    fn owns_all(&self) -> bool {
        self.folders.is_some() || self.gguf().is_some()
    }

    /// The files that the user has named.
    pub(crate) fn own_files(&self) -> &[File] {
        if self.owns_all() { &self.files } else { &self.files[..1] }
    }

    /// Their tensors, which come first.
    pub(crate) fn own_tensors(&self) -> &[Tensor] {
        if self.owns_all() { &self.tensors } else { self.tensors_in(0) }
    }

    pub(crate) fn has_names(&self) -> bool {
        self.tensors.first().is_none_or(|tensor| tensor.name.is_some())
    }

    pub(crate) fn file_of(&self, tensor: &Tensor) -> &File {
        &self.files[tensor.bytes.file]
    }

    /// The bytes in all files. `None` for a stream.
    pub(crate) fn len(&self) -> Option<u64> {
        self.own_files().iter().map(|file| file.input.len()).sum()
    }

    /// The bytes in all files, where a stream counts with all that was read of it.
    pub(crate) fn bytes_seen(&self) -> u64 {
        self.own_files().iter().map(|file| file.input.total_bytes()).sum()
    }

    pub(crate) fn tensors_in(&self, file: usize) -> &[Tensor] {
        let start_of = |file| self.tensors.partition_point(|tensor| tensor.bytes.file < file);
        &self.tensors[start_of(file)..start_of(file + 1)]
    }

    pub(crate) fn network_of(&self, tensor: &Tensor) -> &Path {
        self.file_of(tensor).network()
    }

    /// The shards that no index names, in sets whose names differ only in a number. Each set comes
    /// after the count of shards that those names give.
    pub(crate) fn unindexed_sets(&self) -> impl Iterator<Item = (Option<usize>, Vec<usize>)> {
        let mut indexed = HashSet::<usize>::new();
        for file in &self.files {
            if let Content::Index(index) = &file.content {
                indexed.extend(&index.shards);
            }
        }
        let mut sets = BTreeMap::<_, Vec<usize>>::new();
        for (at, file) in self.files.iter().enumerate() {
            if matches!(file.content, Content::Shard(_)) && !indexed.contains(&at) {
                sets.entry((file.relative.parent(), file.without_shard_number()))
                    .or_default()
                    .push(at);
            }
        }
        sets.into_iter().map(|((_, (_, count)), shards)| (count, shards))
    }

    /// Returns `None` if none of these `files` has any metadata.
    pub(crate) fn merged_metadata(
        &self,
        files: impl Iterator<Item = usize>,
    ) -> Option<MergedMetadata> {
        let (mut merged, mut places) = (None, HashMap::new());
        for file in files {
            let own = match &self.files[file].content {
                Content::Shard(header) => header.metadata_as_text(),
                Content::Gguf(header) => Some(header.metadata.as_text()),
                _ => None,
            };
            let Some(own) = own else { continue };
            let MergedMetadata { members, disputed } = merged.get_or_insert_default();
            for (key, value) in own {
                let place = *places.entry(key.clone()).or_insert(members.len());
                match members.get(place) {
                    None => members.push((key, value)),
                    Some((_, first)) => disputed.extend((*first != value).then_some(key)),
                }
            }
        }
        merged
    }

    /// Each `config.json` that lies beside weights.
    pub(crate) fn configs(&self) -> impl Iterator<Item = (&File, &Config)> {
        self.files.iter().filter_map(|file| match &file.content {
            Content::Config(config) if config.file == ConfigFile::Main => Some((file, config)),
            _ => None,
        })
    }

    /// What a message about the tensor starts with.
    pub(crate) fn describe(&self, tensor: &Tensor) -> String {
        format!("{}: {}", self.file_of(tensor).name, tensor.quoted())
    }

    /// Starts the message of `error` with the tensor and its file.
    pub(crate) fn blame(&self, tensor: &Tensor, error: anyhow::Error) -> anyhow::Error {
        error.context(InTensor::from(tensor)).context(self.file_of(tensor).context())
    }
}
