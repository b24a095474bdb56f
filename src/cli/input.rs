//! What IN and the flags beside it mean.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use globset::Glob;

use super::args::{InputArgs, Usage};
use crate::Endian;
use crate::checkpoint::families::files::has_other_format;
use crate::checkpoint::findings::Patterns;
use crate::checkpoint::formats::{Stated, npy};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::{is_folder, is_standard_stream};
use crate::checkpoint::model::paths::{FileFormat, by_extension, lies_in_match, parent};
use crate::checkpoint::model::{Content, File, Model, Scope};
use crate::checkpoint::tensor::{Storage, Tensor};

/// Reads and checks every header. `--from` and `--input-endian` fill in what a file leaves open.
pub(super) fn read_model(args: &InputArgs, keep_files: &[Glob]) -> Result<Model> {
    let model = read_model_or_records(args, keep_files)?;
    match model.files.first() {
        Some(File { name, content: Content::Npy(header), .. }) if header.fields.is_some() => {
            bail!("{name}: this is a structured array, which only swap takes")
        }
        _ => Ok(model),
    }
}

/// Also takes a structured .npy file.
pub(super) fn read_model_or_records(args: &InputArgs, keep_files: &[Glob]) -> Result<Model> {
    let mut exclude = Globs::new(Patterns::Exclude, &args.exclude)?;
    let mut keep = Globs::new(Patterns::KeepFile, keep_files)?;
    let (path, stated) = (&args.path, Stated { dtype: args.from, endian: args.input_endian });
    let mut model = if is_folder(path) {
        let other_format = args.format.is_some_and(|format| format != FileFormat::Safetensors);
        Usage::refuse([(other_format, "a folder's format can only be safetensors")])?;
        Model::read_folder(path, Scope::Everything, &mut exclude, &mut keep)?
    } else {
        match args.format.unwrap_or_else(|| by_extension(path)) {
            FileFormat::Safetensors => Model::read_safetensors(path)?,
            FileFormat::Npy => Model::read_npy(path, stated)?,
            FileFormat::Raw => Model::read_raw(path, stated, args.format.is_some())?,
        }
    };
    model
        .findings
        .splice(..0, [exclude, keep].iter().flat_map(|globs| globs.unmatched("file", &[])));
    Ok(model)
}

/// Refuses a `--from` or an `--input-endian` that the files contradict.
pub(super) fn check_claims(model: &Model, args: &InputArgs) -> Result<()> {
    let file = &model.files[0];
    match &file.content {
        Content::Raw => Ok(()),
        Content::Npy(header) => {
            check_npy_claims(header, &model.tensors[0].storage, args).context(file.context())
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

fn check_npy_claims(header: &npy::NpyHeader, storage: &Storage, args: &InputArgs) -> Result<()> {
    let (descr, Storage::Float(format)) = (header.written_type(), storage) else { return Ok(()) };
    if let Some(claimed) = args.from.filter(|&claimed| claimed != format.dtype()) {
        bail!("--from says {claimed}, but the header says '{descr}'");
    }
    ensure!(
        args.input_endian.is_none_or(|claimed| claimed == format.endian()),
        "--input-endian contradicts the header's '{descr}'"
    );
    Ok(())
}

/// Asks for `--from` if the type of the values is still unknown.
pub(super) fn check_typed(model: &Model) -> Result<()> {
    let Some(Tensor { storage: Storage::Untyped, .. }) = model.tensors.first() else {
        return Ok(());
    };
    let File { name, content, .. } = &model.files[0];
    match content {
        Content::Npy(npy::NpyHeader { descr, .. }) if descr.size_field() == 1 => bail!(
            "{name}: its type '{descr}' is any one byte; if it is an 8-bit float, say which, \
             such as --from f8e4m3"
        ),
        Content::Npy(npy::NpyHeader { descr, .. }) => {
            bail!("{name}: its type '{descr}' is any two bytes; if they are bf16, say --from bf16")
        }
        _ => bail!(Usage(format!("{name}: raw data needs --from, the type of its values"))),
    }
}

/// Whether a later run on the folder `input` would take `output` for some of its files.
pub(super) fn is_read_back(input: &InputArgs, output: &Path) -> Result<bool> {
    // A path that cannot be resolved gets its own error later.
    let (Ok(root), Ok(place)) = (input.path.canonicalize(), parent(output).canonicalize()) else {
        return Ok(false);
    };
    let Ok(inside) = place.strip_prefix(root) else { return Ok(false) };
    let relative = inside.join(output.file_name().unwrap_or_default());
    Ok(!lies_in_match(&relative, true, &mut Globs::new(Patterns::Exclude, &input.exclude)?))
}

/// Refuses an OUT whose name promises another format than it would get.
pub(super) fn check_output_name(input: &InputArgs, output: &Path) -> Result<(), Usage> {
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
    // Raw data is called `.bin` as often as PyTorch's files are.
    let is_lone_bin = output.extension().is_some_and(|end| end == "bin") && !is_folder(&input.path);
    let is_foreign =
        has_other_format(output) && !is_lone_bin && output.extension() != input.path.extension();
    Usage::refuse([
        (
            is_foreign,
            &format!(
                "IN is {from}, and so OUT would be, but its name promises a format that is not written"
            ),
        ),
        (!fits, &format!("IN is {from} but OUT names {to}; both must have the same format")),
    ])
}
