//! What a path promises: its format, and its place.

use std::path::Path;

use crate::checkpoint::formats::config::ConfigFile;
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::{is_standard_stream, is_windows_device};
use crate::checkpoint::text::shown_path;

/// How the name of an unfinished output starts and ends.
pub(crate) const DRAFT: [&str; 2] = [".lanecast-", ".tmp"];

pub(super) fn is_draft(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(DRAFT[0]) && name.ends_with(DRAFT[1])
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether the path is a file or a stream. A missing path is neither, and gets its own error later.
pub(crate) fn is_lone(path: &Path) -> bool {
    is_standard_stream(path) || is_windows_device(path) || path.exists() && !path.is_dir()
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileFormat {
    Raw,
    Npy,
    Safetensors,
}

pub(crate) fn by_extension(path: &Path) -> FileFormat {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("safetensors" | "sft") => FileFormat::Safetensors,
        Some("npy") => FileFormat::Npy,
        _ => FileFormat::Raw,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileKind {
    Shard,
    Index,
    Config(ConfigFile),
    Pickle,
    Other,
}

pub(super) fn kind_of(path: &Path) -> FileKind {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    match name.as_str() {
        // macOS puts such a file of attributes beside each real one.
        _ if name.starts_with("._") => FileKind::Other,
        _ if by_extension(path) == FileFormat::Safetensors => FileKind::Shard,
        _ if name.contains(".safetensors.index.") && name.ends_with(".json") => FileKind::Index,
        "config.json" => FileKind::Config(ConfigFile::Main),
        "hf_quant_config.json" => FileKind::Config(ConfigFile::Sidecar("modelopt")),
        "quantize_config.json" | "quantization_config.json" => {
            FileKind::Config(ConfigFile::Sidecar("gptq"))
        }
        "quant_config.json" => FileKind::Config(ConfigFile::Sidecar("awq")),
        "params.json" => FileKind::Config(ConfigFile::Params),
        _ if [".bin", ".pt", ".pth", ".ckpt"].iter().any(|end| name.ends_with(end)) => {
            FileKind::Pickle
        }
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
