//! What a path promises: its format, and its place.

use std::path::Path;

use anyhow::Result;

use super::folder::is_excluded;
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::is_standard_stream;
use crate::cli::args::{FileFormat, InputArgs, Usage};

/// How the name of an unfinished output starts and ends.
pub(crate) const DRAFT: [&str; 2] = [".lanecast-", ".tmp"];

pub(super) fn is_draft(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(DRAFT[0]) && name.ends_with(DRAFT[1])
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether a later run on the folder `input` would take `output` for some of its files.
pub(crate) fn is_read_back(input: &InputArgs, output: &Path) -> Result<bool> {
    // A path that cannot be resolved gets its own error later.
    let (Ok(root), Ok(place)) = (input.path.canonicalize(), parent(output).canonicalize()) else {
        return Ok(false);
    };
    let Ok(inside) = place.strip_prefix(root) else { return Ok(false) };
    let relative = inside.join(output.file_name().unwrap_or_default());
    let mut exclude = Globs::new("--exclude", &input.exclude)?;
    let mut folders = relative.ancestors().filter(|folder| *folder != Path::new(""));
    Ok(!folders.any(|folder| is_excluded(folder, true, &mut exclude)))
}

pub(crate) fn is_folder(path: &Path) -> bool {
    path.is_dir() && !is_standard_stream(path)
}

/// A file or a stream. What is missing is neither this nor a folder, and gets its own error.
pub(crate) fn is_lone(path: &Path) -> bool {
    is_standard_stream(path) || path.exists() && !path.is_dir()
}

pub(super) fn by_extension(path: &Path) -> FileFormat {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("safetensors" | "sft") => FileFormat::Safetensors,
        Some("npy") => FileFormat::Npy,
        _ => FileFormat::Raw,
    }
}

/// Refuses an OUT whose name promises another format than it would get.
pub(crate) fn check_output_name(input: &InputArgs, output: &Path) -> Result<(), Usage> {
    let describe = |format| match format {
        FileFormat::Safetensors => "a .safetensors file",
        FileFormat::Npy => "a .npy file",
        FileFormat::Raw => "raw data",
    };
    let (input_named, named) = (by_extension(&input.path), by_extension(output));
    let (from, fits) = match input.format {
        _ if is_folder(&input.path) => {
            ("a folder", named == FileFormat::Raw && !is_standard_stream(output))
        }
        Some(format) => (describe(format), [format, input_named, FileFormat::Raw].contains(&named)),
        None => (describe(input_named), named == input_named),
    };
    let to = describe(named);
    Usage::refuse([(
        !fits,
        &format!("IN is {from} but OUT names {to}; both must have the same format"),
    )])
}
