//! A model folder: safetensors shards, their indexes, config.json, and anything else.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;

use super::config::Config;
use super::index::Index;
use super::json::Document;
use super::{Content, File, Model, by_extension, safetensors};
use crate::cli::args::FileFormat;
use crate::cli::globs::Globs;
use crate::cli::input::Input;
use crate::cli::tensor::{Storage, Tensor};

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

    let shard_folders = shards.keys().filter_map(|shard| shard.parent()).collect();
    let mut model = Model { folders: Some(folders), ..Model::default() };
    let inputs = files.iter().map(|file| {
        let path = root.join(file);
        add_file(&mut model, &path, file, &shards, &shard_folders)
            .with_context(|| path.display().to_string())
    });
    let inputs = inputs.collect::<Result<_>>()?;
    Ok((model, inputs))
}

/// Returns the file's input, closed.
fn add_file(
    model: &mut Model,
    path: &Path,
    relative: &Path,
    shards: &HashMap<&Path, usize>,
    shard_folders: &HashSet<&Path>,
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
        Role::Config if shard_folders.contains(folder) => {
            let config = Config::parse(Document::read(&mut input)?);
            if let Some(cause) = &config.fault {
                model.warnings.push(format!(
                    "{name} cannot be read, so check the dtype in it yourself: {cause}"
                ));
            }
            Content::Config(config)
        }
        Role::Sidecar if shard_folders.contains(folder) => {
            Content::Config(Config::parse_sidecar(Document::read(&mut input)?))
        }
        Role::Config | Role::Sidecar | Role::Pickle | Role::Other => other,
    };
    input.close()?;
    model.files.push(File { name, relative: relative.to_owned(), len, content });
    Ok(input)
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
        if path != root && is_excluded(&relative, is_folder, exclude) {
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
fn is_excluded(relative: &Path, is_folder: bool, exclude: &mut Globs<'_>) -> bool {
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
    Config,
    Sidecar,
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
        "config.json" => Role::Config,
        "hf_quant_config.json" => Role::Sidecar,
        _ if [".bin", ".pt", ".pth", ".ckpt"].iter().any(|end| name.ends_with(end)) => Role::Pickle,
        _ => Role::Other,
    }
}
