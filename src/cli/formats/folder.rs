//! A model folder: safetensors shards, their indexes, config.json, and anything else.
//!
//! The JSON files are edited as text. That keeps their layout, and Python writes configs with
//! values such as `Infinity` that are not JSON.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::Dtype;
use anyhow::{Context, Result, bail};
use regex::bytes::Regex;
use serde::Deserialize;
use walkdir::WalkDir;

use super::Kind;
use super::safetensors::{self, Keep};
use crate::cli::args::ConvertArgs;
use crate::cli::input::Input;
use crate::cli::output::Output;
use crate::cli::pump::{Action, Piece, Plan, Pump};
use crate::cli::summary::Summary;

/// Paths are relative to the folder, and parents come first.
#[derive(Default)]
struct Listing {
    folders: Vec<PathBuf>,
    files: Vec<PathBuf>,
    bytes: u64,
}

fn list(root: &Path) -> Result<Listing> {
    let mut listing = Listing::default();
    for entry in WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name() {
        // Its message includes its cause.
        let entry = entry.map_err(|error| anyhow::anyhow!("{error}"))?;
        let relative = entry.path().strip_prefix(root)?.to_owned();
        if entry.file_type().is_dir() {
            listing.folders.push(relative);
        } else if entry.file_type().is_file() {
            listing.files.push(relative);
            listing.bytes += entry.metadata()?.len();
        } else {
            bail!("{} is neither a file nor a folder", entry.path().display());
        }
    }
    Ok(listing)
}

#[derive(PartialEq)]
enum Role {
    Shard,
    Index,
    Config,
    Pickle,
    Other,
}

fn role(path: &Path) -> Role {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    match name.as_str() {
        // macOS puts such a file of attributes beside each real one.
        _ if name.starts_with("._") => Role::Other,
        _ if Kind::by_extension(path) == Kind::Safetensors => Role::Shard,
        _ if name.contains(".safetensors.index.") && name.ends_with(".json") => Role::Index,
        "config.json" => Role::Config,
        _ if [".bin", ".pt", ".pth", ".ckpt"].iter().any(|end| name.ends_with(end)) => Role::Pickle,
        _ => Role::Other,
    }
}

/// What the shards became, for the files that describe them.
#[derive(Default)]
struct Shards {
    tensor_bytes: HashMap<PathBuf, u64>,
    converted: HashSet<PathBuf>,
}

pub(crate) fn convert<'a>(
    args: &'a ConvertArgs,
    keep: &mut Keep<'_>,
) -> Result<(Output<'a>, Summary)> {
    let root = &args.paths.input;
    Kind::Folder.check_output(&args.paths)?;
    let Listing { folders, files, bytes } = list(root)?;
    if !files.iter().any(|file| role(file) == Role::Shard) {
        let pickle = files.iter().find(|file| role(file) == Role::Pickle);
        let hint = pickle
            .map(|file| format!("; {} is probably a pickle, which is not read", file.display()));
        bail!(
            "{}: the folder has no .safetensors file{}",
            root.display(),
            hint.unwrap_or_default()
        );
    }

    // Every header is checked before the first byte is written.
    let (mut shards, mut plans) = (Shards::default(), Vec::new());
    let (weights, others): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| role(file) == Role::Shard);
    for file in weights.into_iter().chain(others) {
        let plan = plan(root, file, args.to, keep, &mut shards);
        plans.push((file, plan.with_context(|| root.join(file).display().to_string())?));
    }

    let (output, draft) = Output::folder(&args.paths)?;
    let mut pump = Pump::new(args.converter(), Some(bytes))?;
    folders.iter().try_for_each(|folder| draft.create_folder(folder))?;
    for (file, plan) in plans {
        let path = root.join(file);
        let name = path.display().to_string();
        let mut input = Input::open(&path).context(name.clone())?;
        pump.run(&name, plan, &mut input, draft.create_file(file)?)?;
    }
    folders
        .iter()
        .map(PathBuf::as_path)
        .chain([Path::new("")])
        .for_each(|folder| draft.sync(folder));
    Ok((output, pump.finish()))
}

/// The shards must come first.
fn plan(
    root: &Path,
    file: &Path,
    to: Dtype,
    keep: &mut Keep<'_>,
    shards: &mut Shards,
) -> Result<Plan> {
    let (path, folder) = (root.join(file), file.parent().unwrap_or(Path::new("")));
    let mut input = Input::open(&path)?;
    let edited = match role(file) {
        Role::Shard => {
            let plan = safetensors::convert(&mut input, to, keep)?;
            shards
                .tensor_bytes
                .insert(file.to_owned(), plan.pieces.iter().map(Piece::output_len).sum());
            if plan.pieces.iter().any(|piece| matches!(piece.action, Action::Convert { .. })) {
                shards.converted.insert(folder.to_owned());
            }
            return Ok(plan);
        }
        Role::Index => update_index(&fs::read(path)?, folder, shards)?,
        Role::Config if shards.converted.contains(folder) => update_config(&fs::read(path)?, to)?,
        _ => return Plan::of_rest(Vec::new(), &input, 0, Action::Copy),
    };
    Ok(Plan { header: edited, pieces: Vec::new() })
}

fn update_index(text: &[u8], folder: &Path, shards: &Shards) -> Result<Vec<u8>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: HashMap<String, PathBuf>,
    }
    super::refuse_stand_in(text)?;
    let json = text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text);
    let index: Index = serde_json::from_slice(json).context("this is not a valid index")?;
    let mut total = 0;
    for shard in index.weight_map.values().collect::<HashSet<_>>() {
        let bytes = shards.tensor_bytes.get(&folder.join(shard.strip_prefix(".").unwrap_or(shard)));
        total += bytes.with_context(|| format!("the shard {} is missing", shard.display()))?;
    }
    let total_size = Regex::new(r#"("total_size"\s*:\s*"?)[0-9][0-9.eE+]*"#)?;
    Ok(total_size.replace_all(text, format!("${{1}}{total}").as_bytes()).into_owned())
}

/// Sets `torch_dtype` and its newer name `dtype`, in nested configs too.
fn update_config(text: &[u8], to: Dtype) -> Result<Vec<u8>> {
    let dtype = Regex::new(r#"("(?:torch_)?dtype"\s*:\s*"(?:torch\.)?)b?float(?:16|32|64)""#)?;
    let prefix = if to == Dtype::Bf16 { "b" } else { "" };
    Ok(dtype
        .replace_all(text, format!("${{1}}{prefix}float{}\"", 8 * to.size()).as_bytes())
        .into_owned())
}
