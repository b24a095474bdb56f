//! What IN and the flags beside it mean.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use globset::Glob;

use super::args::{InputArgs, Usage};
use crate::Endian;
use crate::checkpoint::container::{Container, Stated, npy};
use crate::checkpoint::families::files::has_other_format;
use crate::checkpoint::findings::Patterns;
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::{is_folder, is_standard_stream};
use crate::checkpoint::model::paths::{lies_in_match, parent};
use crate::checkpoint::model::{Content, File, Model, Scope};
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::checkpoint::text::shown_path;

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
    let mut exclude = Globs::new(Patterns::Exclude, &args.part.exclude)?;
    let mut keep = Globs::new(Patterns::KeepFile, keep_files)?;
    let stated = Stated {
        container: args.format,
        dtype: args.from,
        endian: args.input_endian,
        key: args.part.key.clone(),
    };
    let mut model = if is_folder(&args.path) {
        let other_format = args.format.is_some_and(|format| format != Container::Safetensors);
        Usage::refuse([(other_format, "a folder's files tell their formats themselves")])?;
        Model::read_folder(&args.path, Scope::Everything, stated, &mut exclude, &mut keep)?
    } else {
        Model::read_lone(
            &args.path,
            stated,
            if args.is_model { Container::Safetensors } else { Container::Raw },
        )?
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
        // In an .npz file, as in a .npy file, some types are only bytes.
        Content::Shard(header)
            if file.container == Container::Archive && header.metadata.is_none() =>
        {
            Ok(())
        }
        _ if file.container != Container::Safetensors && model.folders.is_none() => {
            Ok(Usage::refuse([(
                args.from.is_some() || args.input_endian.is_some(),
                "this is a model, which names its own types and byte order. If it is raw data after all, say --format raw",
            )])?)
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
    Ok(!lies_in_match(&relative, true, &mut Globs::new(Patterns::Exclude, &input.part.exclude)?))
}

/// A GGUF needs each architecture's own names and tokenizer, which only llama.cpp knows.
pub(super) fn needs_converter(input: &Path) -> Usage {
    let folder = shown_path(if is_folder(input) { input } else { parent(input) });
    Usage(format!(
        "IN is no GGUF; make a plain one first, with llama.cpp's `python convert_hf_to_gguf.py {folder} --outtype bf16 --outfile model-bf16.gguf`"
    ))
}

/// The container that OUT's name asks for, or `None` for a folder.
pub(super) fn output_container(
    model: &Model,
    input: &InputArgs,
    output: &Path,
) -> Result<Option<Container>, Usage> {
    let (named, own) = (Container::by_extension(output), model.files[0].container);
    let is_as_input = output.extension() == input.path.extension();
    if named == Container::Gguf && own != named && !is_as_input {
        return Err(needs_converter(&input.path));
    } else if model.folders.is_some() {
        let is_file =
            named != Container::Raw || has_other_format(output) || is_standard_stream(output);
        let is_unwritten = has_other_format(output) && !is_as_input;
        Usage::refuse([
            (
                is_unwritten,
                "IN is a folder, and so OUT would be, but its name promises a format that is not written",
            ),
            (
                is_file && !has_other_format(output),
                "IN is a folder but OUT names a file; both must be folders",
            ),
        ])?;
        return Ok(None);
    }
    // Raw data is called `.bin` as often as PyTorch's files are.
    let is_foreign = has_other_format(output) && output.extension().is_none_or(|end| end != "bin");
    let is_told = input.format.is_some() || input.is_model || is_standard_stream(output);
    match (named, own) {
        (_, Container::Archive) if is_standard_stream(output) => Ok(Some(Container::Safetensors)),
        (Container::Raw | Container::Archive, Container::Archive) => Err(Usage(
            "PyTorch's files and .npz are not written; OUT must be a .safetensors or .npy file"
                .into(),
        )),
        // Both names may lie in the same way.
        (Container::Safetensors, Container::Gguf) => Ok(Some(named)),
        _ if is_as_input => Ok(Some(own)),
        (Container::Gguf, _) => Ok(Some(named)),
        _ if is_foreign => Err(Usage("OUT's name promises a format that is not written".into())),
        (Container::Raw, _) if own == Container::Raw || is_told => Ok(Some(own)),
        (Container::Raw, _) => {
            Err(Usage("OUT's name tells no format; end it in .safetensors or .npy".into()))
        }
        _ => Ok(Some(named)),
    }
}
