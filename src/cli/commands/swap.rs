//! `lanecast swap`.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail, ensure};

use super::job::{pump, start_output};
use crate::Converter;
use crate::checkpoint::findings::Allowed;
use crate::checkpoint::formats::npy::NpyHeader;
use crate::checkpoint::formats::npy_type::swap_width;
use crate::checkpoint::input::is_folder;
use crate::checkpoint::model::Content;
use crate::checkpoint::text::shown_path;
use crate::checkpoint::write::output::Shape;
use crate::checkpoint::write::recipe::{Action, Quantization, Step};
use crate::cli::args::{SwapArgs, Usage};
use crate::cli::input::{check_output_name, read_model_or_records};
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
    let widths =
        &widths(&file.content, args.width.map(NonZeroUsize::get)).context(file.context())?;
    let recipe = Vec::from_iter(
        model.tensors.iter().map(|tensor| Step { tensor, action: Action::Swap { widths } }),
    );
    let plan = model.plan(&recipe, |_| Quantization::Keep, HashMap::new())?;
    check_output_name(&input, &args.output.path)?;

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

fn widths(content: &Content, claimed: Option<usize>) -> Result<Vec<usize>> {
    match (content, claimed) {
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
        _ => bail!("safetensors is always little-endian, so no reader could use a swapped file"),
    }
}
