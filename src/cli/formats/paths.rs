//! Which format a path promises.

use std::path::Path;

use crate::cli::args::{FileFormat, InputArgs, Usage};
use crate::cli::input::is_standard_stream;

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
