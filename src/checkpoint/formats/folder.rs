//! A model folder: safetensors shards, their indexes, config.json, and anything else.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;

use super::config::{Config, ConfigFile};
use super::index::Index;
use super::json::Document;
use super::paths::is_draft;
use super::{Content, File, Model, by_extension, safetensors};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::Input;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::cli::args::FileFormat;

pub(super) fn read(root: &Path, exclude: &mut Globs<'_>) -> Result<(Model, Vec<Input>)> {
    let (folders, files) = list(root, exclude)?;
    let shards = files.iter().enumerate().filter(|(_, file)| role(file) == Role::Shard);
    let shards: HashMap<&Path, usize> = shards.map(|(index, file)| (&**file, index)).collect();
    if shards.is_empty() {
        let pickle = files.iter().find(|file| role(file) == Role::Pickle);
        let hint = pickle
            .map(|file| format!("; {} is probably a pickle, which is not read", file.display()));
        bail!(
            "{}: the folder has no .safetensors file{}",
            root.display(),
            hint.unwrap_or_default()
        );
    }

    let mut model = Model { folders: Some(folders), ..Model::default() };
    let inputs = files.iter().map(|file| {
        let path = root.join(file);
        add_file(&mut model, &path, file, &shards).with_context(|| path.display().to_string())
    });
    let mut inputs: Vec<Input> = inputs.collect::<Result<_>>()?;
    join_networks(&mut model.files);
    let networks: HashSet<PathBuf> =
        shards.values().map(|&shard| model.files[shard].network.clone()).collect();
    for (file, input) in model.files.iter_mut().zip(&mut inputs) {
        if let Role::Config(kind) = role(&file.relative)
            && networks.contains(&file.network)
        {
            read_config(file, kind, input, &mut model.warnings)
                .with_context(|| file.name.clone())?;
        }
    }
    Ok((model, inputs))
}

/// Returns the file's input, closed. A config is left for later.
fn add_file(
    model: &mut Model,
    path: &Path,
    relative: &Path,
    shards: &HashMap<&Path, usize>,
) -> Result<Input> {
    let mut input = Input::open(path)?;
    let (index, name, len) = (model.files.len(), path.display().to_string(), input.len());
    let folder = relative.parent().unwrap_or(Path::new(""));
    let other = Content::Other(Tensor::whole(index, len, Storage::Untyped));
    let content = match role(relative) {
        Role::Shard => {
            Content::Safetensors(safetensors::read(&mut input, index, &mut model.tensors)?)
        }
        Role::Index => match Index::parse(Document::read(&mut input)?, folder, shards)? {
            Some(index) => Content::Index(index),
            None => {
                model.warnings.push(format!(
                    "{name}: none of the shards that it names is there, so it is left as it is; \
                     delete it if it is stale"
                ));
                other
            }
        },
        Role::Config(_) | Role::Pickle | Role::Other => other,
    };
    input.close()?;
    let (relative, network) = (relative.to_owned(), folder.to_owned());
    model.files.push(File { name, relative, network, len, content });
    Ok(input)
}

/// A subfolder belongs to the network of the outermost index that names a shard in it.
fn join_networks(files: &mut [File]) {
    let mut indexes = Vec::from_iter(files.iter().filter_map(|file| match &file.content {
        Content::Index(index) => Some((&file.network, index)),
        _ => None,
    }));
    indexes.sort_by_key(|(folder, _)| folder.components().count());
    let mut joined = HashMap::<PathBuf, PathBuf>::new();
    for (folder, index) in indexes {
        let network = joined.get(folder).unwrap_or(folder).clone();
        for &shard in &index.shards {
            joined.entry(files[shard].network.clone()).or_insert_with(|| network.clone());
        }
    }
    for file in files {
        if let Some(network) = joined.get(&file.network) {
            file.network.clone_from(network);
        }
    }
}

fn read_config(
    file: &mut File,
    kind: ConfigFile,
    input: &mut Input,
    warnings: &mut Vec<String>,
) -> Result<()> {
    // Many programs have a `params.json`, and it matters only if it says that the model is quantised.
    let is_params = kind == ConfigFile::Params;
    if is_params && file.len > Some(Document::LIMIT) {
        return Ok(());
    }
    let config = Config::parse(Document::read(input)?, kind);
    if let (ConfigFile::Main, Some(cause)) = (kind, &config.fault) {
        let name = &file.name;
        warnings.push(format!("{name} cannot be read, so check the dtype in it yourself: {cause}"));
    }
    if !is_params || config.mentions_quantization() {
        file.content = Content::Config(config);
    }
    input.close()
}

/// The folders and the files, relative to `root`. Parents come first.
fn list(root: &Path, exclude: &mut Globs<'_>) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut folders, mut files) = (Vec::new(), Vec::new());
    let mut walk =
        WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let path =
            entry.as_ref().map_or_else(|error| error.path().unwrap_or(root), |entry| entry.path());
        let relative = path.strip_prefix(root)?.to_owned();
        let is_folder = entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir());
        if path != root && (is_excluded(&relative, is_folder, exclude) || is_draft(&relative)) {
            if is_folder {
                walk.skip_current_dir();
            }
            continue;
        }
        // Its message includes its cause.
        let entry = entry.map_err(|error| anyhow::anyhow!("{error}"))?;
        if is_folder {
            folders.push(relative);
        } else if entry.file_type().is_file() {
            files.push(relative);
        } else {
            bail!("{} is neither a file nor a folder", entry.path().display());
        }
    }
    Ok((folders, files))
}

/// Tries each way to write it: by path or by name, after `./`, and a folder before `/`.
pub(super) fn is_excluded(relative: &Path, is_folder: bool, exclude: &mut Globs<'_>) -> bool {
    let (path, name) = (relative.to_string_lossy(), relative.file_name().unwrap_or_default());
    let mut excluded = false;
    for spelling in [&*path, &format!("./{path}"), &name.to_string_lossy()] {
        excluded |= exclude.matches(spelling);
        excluded |= is_folder && exclude.matches(&format!("{spelling}/"));
    }
    excluded
}

#[derive(PartialEq)]
enum Role {
    Shard,
    Index,
    Config(ConfigFile),
    Pickle,
    Other,
}

fn role(path: &Path) -> Role {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    match name.as_str() {
        // macOS puts such a file of attributes beside each real one.
        _ if name.starts_with("._") => Role::Other,
        _ if by_extension(path) == FileFormat::Safetensors => Role::Shard,
        _ if name.contains(".safetensors.index.") && name.ends_with(".json") => Role::Index,
        "config.json" => Role::Config(ConfigFile::Main),
        "hf_quant_config.json" => Role::Config(ConfigFile::Sidecar),
        "params.json" => Role::Config(ConfigFile::Params),
        _ if [".bin", ".pt", ".pth", ".ckpt"].iter().any(|end| name.ends_with(end)) => Role::Pickle,
        _ => Role::Other,
    }
}
