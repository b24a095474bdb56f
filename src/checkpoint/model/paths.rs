//! What a path promises: its format, and its place.

use std::path::{Path, PathBuf};

use crate::Dtype;
use crate::checkpoint::container::Container;
use crate::checkpoint::families::files::{TORCH_STEMS, has_other_format};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::{is_standard_stream, is_windows_device};
use crate::checkpoint::json::config::ConfigFile;
use crate::checkpoint::text::shown_path;

/// How the name of an unfinished output starts and ends.
pub(crate) const DRAFT: [&str; 2] = [".lanecast-", ".tmp"];

/// Git's own folder can hold a token, and the history of all weights.
pub(super) fn is_never_read(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name == ".git" || name.starts_with(DRAFT[0]) && name.ends_with(DRAFT[1])
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether the path is a file or a stream. A missing path is neither, and gets its own error later.
pub(crate) fn is_lone(path: &Path) -> bool {
    is_standard_stream(path) || is_windows_device(path) || path.exists() && !path.is_dir()
}

/// The path that one of a model's PyTorch files, or their index, has once they are safetensors.
pub(crate) fn as_safetensors(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let (stem, rest) =
        TORCH_STEMS.iter().find_map(|(old, new)| Some((new, name.strip_prefix(old)?)))?;
    let (middle, end) = rest.split_once(".bin")?;
    let is_usual = (middle.is_empty() || middle.starts_with(['-', '.']))
        && (end.is_empty() || end.starts_with(".index.") && end.ends_with(".json"));
    is_usual.then(|| path.with_file_name(format!("{stem}{middle}.safetensors{end}")))
}

/// As `kind_of`, where PyTorch's files hold the model.
pub(super) fn kind_among_pickles(path: &Path) -> FileKind {
    match (as_safetensors(path), kind_of(path)) {
        (Some(path), _) => kind_of(&path),
        (_, FileKind::Shard | FileKind::Index) => FileKind::Other,
        (_, kind) => kind,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileKind {
    Shard,
    Index,
    Config(ConfigFile),
    /// Weights in another container than safetensors, or their index.
    OtherWeights,
    Other,
}

pub(crate) fn kind_of(path: &Path) -> FileKind {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    match name.as_str() {
        // macOS puts such a file of attributes beside each real one.
        _ if name.starts_with("._") => FileKind::Other,
        _ if Container::by_extension(path) == Container::Safetensors => FileKind::Shard,
        _ if name.contains(".safetensors.index.") && name.ends_with(".json") => FileKind::Index,
        "config.json" => FileKind::Config(ConfigFile::Main),
        "hf_quant_config.json" => FileKind::Config(ConfigFile::Sidecar("modelopt")),
        "quantize_config.json" | "quantization_config.json" => {
            FileKind::Config(ConfigFile::Sidecar("gptq"))
        }
        "quant_config.json" => FileKind::Config(ConfigFile::Sidecar("awq")),
        "params.json" => FileKind::Config(ConfigFile::Params),
        _ if has_other_format(path) || as_safetensors(path).is_some() => FileKind::OtherWeights,
        _ => FileKind::Other,
    }
}

/// Tries each way to write the path: whole, after `./`, as its last name, and a folder with a final `/`.
pub(super) fn is_matched(relative: &Path, is_folder: bool, patterns: &mut Globs<'_>) -> bool {
    let (path, name) = (shown_path(relative), relative.file_name().unwrap_or_default());
    let mut matched = false;
    for spelling in [&*path, &format!("./{path}"), &name.to_string_lossy()] {
        matched |= patterns.matches(spelling);
        matched |= is_folder && patterns.matches(&format!("{spelling}/"));
    }
    matched
}

/// Whether a pattern matches the path, or a folder that the path lies in.
pub(crate) fn lies_in_match(relative: &Path, is_folder: bool, patterns: &mut Globs<'_>) -> bool {
    let paths = relative.ancestors().filter(|path| *path != Path::new(""));
    paths.fold(false, |any, path| any | is_matched(path, is_folder || path != relative, patterns))
}

/// The folder of a relative path, which is empty at the top.
pub(crate) fn folder_of(relative: &Path) -> &Path {
    relative.parent().unwrap_or(Path::new(""))
}

/// The key under which paths that differ only in case are equal.
pub(crate) fn without_case(path: &Path) -> String {
    shown_path(path).to_lowercase()
}

/// `model-00001-of-00002.safetensors` gives `model.safetensors`, and 2.
pub(crate) fn without_shard_number(path: &Path) -> (String, Option<usize>) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let numbered = name.rsplit_once("-of-").and_then(|(head, tail)| {
        let stem = head.trim_end_matches(char::is_numeric).trim_end_matches('-');
        let end = tail.trim_start_matches(char::is_numeric);
        Some(([stem, end].concat(), Some(tail[..tail.len() - end.len()].parse().ok()?)))
    });
    numbered.unwrap_or_else(|| (name.into(), None))
}

/// The words of a file's name that are types, as `fp16` is in `model.fp16.safetensors`.
pub(crate) fn types_in(name: &str) -> impl Iterator<Item = (&str, Dtype)> {
    // Without a digit, such as `single`, it is an ordinary word.
    let words =
        name.split(|c: char| !c.is_alphanumeric()).filter(|word| word.contains(char::is_numeric));
    words.filter_map(|word| Some((word, word.parse().ok()?)))
}
