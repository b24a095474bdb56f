//! `lanecast swap`.

use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail, ensure};

use super::job::{pump, start_output};
use crate::Converter;
use crate::checkpoint::container::Container;
use crate::checkpoint::container::gguf::GgmlType;
use crate::checkpoint::container::npy::NpyHeader;
use crate::checkpoint::container::npy_type::swap_width;
use crate::checkpoint::findings::Allowed;
use crate::checkpoint::input::is_folder;
use crate::checkpoint::model::{Content, File};
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::shown_path;
use crate::checkpoint::write::gguf;
use crate::checkpoint::write::output::Shape;
use crate::checkpoint::write::recipe::{Action, Quantization, Step};
use crate::cli::args::{SwapArgs, Usage};
use crate::cli::input::{output_container, read_model_or_records};
use crate::cli::summary::print_traffic;

pub(crate) fn run(args: &SwapArgs) -> Result<()> {
    let input = args.input();
    ensure!(
        !is_folder(&input.path),
        "{}: is a folder, where a file is needed",
        shown_path(&input.path)
    );
    let model = read_model_or_records(&input, &[])?;
    let file = &model.files[0];
    let claimed = args.width.map(NonZeroUsize::get);
    let widths = model.tensors.iter().map(|tensor| widths(file, tensor, claimed));
    let widths = widths.collect::<Result<Vec<_>>>().context(file.context())?;
    let steps = model.tensors.iter().zip(&widths);
    let recipe = Vec::from_iter(
        steps.map(|(tensor, widths)| Step { tensor, action: Action::Swap { widths } }),
    );
    let plan = match file.container {
        Container::Gguf => {
            gguf::plan(&model, &recipe, Quantization::Swap, (&args.output.path, None))?
        }
        Container::Raw | Container::Npy => {
            vec![model.plan_lone(file.container, &recipe, Quantization::Keep)?]
        }
        Container::Archive => bail!(
            "{}: PyTorch's files and .npz are not written; convert makes little-endian safetensors of them",
            file.name
        ),
        Container::Safetensors => bail!(
            "{}: safetensors is always little-endian, so no reader could use a swapped file",
            file.name
        ),
    };
    let is_other = output_container(&model, &input, &args.output.path)? != Some(file.container);
    Usage::refuse([(is_other, "swap needs IN and OUT in the same format")])?;

    let output = start_output(&args.output, Shape::File(plan[0].access), false)?;
    let mut summary =
        pump(&model, &plan, &output, (Converter::new(), Allowed::default()), &args.output)?;
    output.commit()?;
    summary.traffic.stop_clock();
    if !args.output.quiet {
        print_traffic(&summary.traffic, false);
    }
    Ok(())
}

fn widths(file: &File, tensor: &Tensor, claimed: Option<usize>) -> Result<Vec<usize>> {
    match (&file.content, claimed) {
        (Content::Npy(NpyHeader { fields: Some(fields), .. }), _) => {
            ensure!(
                claimed.is_none(),
                "--width does not go with a structured array: its header names the fields"
            );
            // Records with no bytes have nothing to swap.
            Ok(if fields.widths.is_empty() { vec![1] } else { fields.widths.clone() })
        }
        (Content::Npy(header), _) => {
            let (descr, width) = (&header.descr, swap_width(&header.descr)?);
            if let Some(claimed) = claimed.filter(|&claimed| claimed != width) {
                bail!(
                    "--width says {claimed}, but the header's '{descr}' is swapped in groups of {width}"
                );
            }
            Ok(vec![width])
        }
        (Content::Raw, Some(width)) => Ok(vec![width]),
        (Content::Raw, None) => {
            bail!(Usage("raw data needs --width, the bytes in each element".into()))
        }
        (Content::Gguf(_), Some(_)) => {
            bail!("--width does not go with a GGUF: its header names the types")
        }
        (Content::Gguf(_), None) => {
            let storage = &tensor.as_stored().storage;
            let fields = GgmlType::of(storage).and_then(GgmlType::fields).map(Vec::from);
            fields.with_context(|| {
                format!(
                    "{}: the fields of ggml's type {} are not known",
                    tensor.quoted(),
                    storage.name()
                )
            })
        }
        _ => Ok(Vec::new()),
    }
}
