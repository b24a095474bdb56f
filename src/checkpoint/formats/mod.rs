//! A format reads its files' headers into a model, and writes the headers that a recipe calls for.

mod config;
mod folder;
mod index;
mod json;
mod npy;
mod npy_type;
mod paths;
mod plan;
mod raw;
mod safetensors;
mod signatures;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub(crate) use self::safetensors::{CONFIG_METADATA, QUANTIZATION_METADATA};
use crate::Endian;
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::{self, Input, Inputs};
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::cli::args::{FileFormat, InputArgs, Usage};
pub(crate) use config::{Config, ConfigFile, QuantizationText};
use paths::by_extension;
pub(crate) use paths::{DRAFT, check_output_name, is_folder, is_lone, is_read_back, parent};
pub(crate) use plan::{FilePlan, Quantization, steps_in_file};

/// A lone file or a folder, and the tensors in it.
#[derive(Default)]
pub(crate) struct Model {
    pub(crate) files: Vec<File>,
    /// The subfolders, parents first, or `None` for a lone file.
    pub(crate) folders: Option<Vec<PathBuf>>,
    /// By file, and then in the order of its header.
    pub(crate) tensors: Vec<Tensor>,
    /// What was odd about the files.
    pub(crate) warnings: Vec<String>,
    /// A warning for each `--exclude` that left nothing out.
    pub(crate) unmatched: Vec<String>,
}

pub(crate) struct File {
    /// What messages and JSON call it.
    pub(crate) name: String,
    /// Within the folder. Empty for a lone file.
    pub(crate) relative: PathBuf,
    /// The folder whose config describes it. Files with the same one belong to one network.
    network: PathBuf,
    /// `None` for a stream.
    pub(crate) len: Option<u64>,
    pub(crate) content: Content,
}

/// What a file is, and all that is needed beside its tensors to write it again.
pub(crate) enum Content {
    Safetensors(safetensors::Header),
    Npy(npy::Header),
    Raw,
    Index(index::Index),
    Config(Config),
    /// Any other file in a folder. Its bytes are no tensor of the model.
    Other(Tensor),
}

impl File {
    /// The folder that it lies in, or that of an index above which names a shard beside it.
    pub(crate) fn network(&self) -> &Path {
        &self.network
    }
}

impl Model {
    /// Reads and checks every header. `--from` and `--input-endian` fill in what a file leaves open.
    pub(crate) fn read(args: &InputArgs) -> Result<(Self, Inputs)> {
        let mut exclude = Globs::new("--exclude", &args.exclude)?;
        let (mut model, inputs) = if is_folder(&args.path) {
            let other_format = args.format.is_some_and(|format| format != FileFormat::Safetensors);
            Usage::refuse([(other_format, "a folder's format can only be safetensors")])?;
            folder::read(&args.path, &mut exclude)?
        } else {
            Self::read_file(args).with_context(|| input::name(&args.path))?
        };
        model.unmatched.extend(exclude.unmatched("file", &[]));
        Ok((model, Inputs::new(inputs)))
    }

    fn read_file(args: &InputArgs) -> Result<(Self, Vec<Input>)> {
        let mut input = Input::open(&args.path)?;
        let mut tensors = Vec::new();
        let content = match args.format.unwrap_or_else(|| by_extension(&args.path)) {
            FileFormat::Safetensors => {
                Content::Safetensors(safetensors::read(&mut input, 0, &mut tensors)?)
            }
            FileFormat::Npy => Content::Npy(npy::read(&mut input, args, &mut tensors)?),
            FileFormat::Raw => {
                tensors.push(raw::read(&mut input, args)?);
                Content::Raw
            }
        };
        let name = input::name(&args.path);
        let (relative, network) = Default::default();
        let file = File { name, relative, network, len: input.len(), content };
        Ok((Self { files: vec![file], tensors, ..Self::default() }, vec![input]))
    }

    /// Refuses a `--from` or an `--input-endian` that the files contradict.
    pub(crate) fn check_claims(&self, args: &InputArgs) -> Result<()> {
        let file = &self.files[0];
        match &file.content {
            Content::Raw => Ok(()),
            Content::Npy(header) => {
                header.check_claims(&self.tensors[0].storage, args).context(file.name.clone())
            }
            _ => Ok(Usage::refuse([
                (
                    args.from.is_some(),
                    "--from does not go with safetensors: its header names the types",
                ),
                (args.input_endian == Some(Endian::Big), "safetensors is always little-endian"),
            ])?),
        }
    }

    /// Asks for `--from` if the type of the values is still unknown.
    pub(crate) fn check_typed(&self) -> Result<()> {
        let Some(Tensor { storage: Storage::Untyped, .. }) = self.tensors.first() else {
            return Ok(());
        };
        let File { name, content, .. } = &self.files[0];
        match content {
            Content::Npy(npy::Header { descr, .. }) if descr.size_field() == 1 => bail!(
                "{name}: its type '{descr}' is any one byte; if it is an 8-bit float, say which, \
                 such as --from f8e4m3"
            ),
            Content::Npy(npy::Header { descr, .. }) => {
                bail!(
                    "{name}: its type '{descr}' is any two bytes; if they are bf16, say --from bf16"
                )
            }
            _ => bail!(Usage(format!("{name}: raw data needs --from, the type of its values"))),
        }
    }

    /// Its `warnings`, after those about `--exclude`.
    pub(crate) fn all_warnings(&self) -> impl Iterator<Item = String> {
        self.unmatched.iter().chain(&self.warnings).cloned()
    }

    pub(crate) fn has_names(&self) -> bool {
        !matches!(self.files[0].content, Content::Npy(_) | Content::Raw)
    }

    pub(crate) fn file_of(&self, tensor: &Tensor) -> &File {
        &self.files[tensor.bytes.file]
    }

    /// The bytes in all files. `None` for a stream.
    pub(crate) fn len(&self) -> Option<u64> {
        self.files.iter().map(|file| file.len).sum()
    }

    pub(crate) fn tensors_in(&self, file: usize) -> &[Tensor] {
        let start_of = |file| self.tensors.partition_point(|tensor| tensor.bytes.file < file);
        &self.tensors[start_of(file)..start_of(file + 1)]
    }

    pub(crate) fn network_of(&self, tensor: &Tensor) -> &Path {
        self.file_of(tensor).network()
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
}

/// Reads the `len` bytes of a header that starts at `offset`, if it is within `limit` and the file.
fn read_header(input: &mut Input, offset: u64, len: u64, limit: u64) -> Result<Vec<u8>> {
    ensure!(
        len <= limit,
        "the header claims {len} bytes, over the limit of {} MB",
        limit / 1_000_000
    );
    let mut header = Vec::with_capacity(len.min(input.len().unwrap_or(0)) as usize);
    input.read_up_to(offset, len, &mut header)?;
    let (end, present) = (offset + len, offset + header.len() as u64);
    ensure!(present == end, "truncated: the header ends at byte {end}, but there are {present}");
    Ok(header)
}
